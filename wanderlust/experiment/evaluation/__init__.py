"""Evaluation episodes, for the evaluation phases of training and for the `test` command."""
