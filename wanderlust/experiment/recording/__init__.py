"""The output of a trial: logs, checkpoints, external loggers and console progress."""
