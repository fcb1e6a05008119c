"""Environments and the pool that steps them. This package does not import torch."""
