"""Matplotlib figures and their styles."""
