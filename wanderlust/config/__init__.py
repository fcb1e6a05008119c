"""Resolves presets and user overrides into a validated configuration."""
