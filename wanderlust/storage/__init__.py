"""The files of a run directory: checkpoints, weights, logs and metadata.

`log_reader` must not import torch, since plotting uses it.
"""
