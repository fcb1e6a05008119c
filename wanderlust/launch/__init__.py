"""Launching multiple trials: sweeps, configuration merging and executors."""
