"""A single trial: its setup, training loop, evaluation and output."""
