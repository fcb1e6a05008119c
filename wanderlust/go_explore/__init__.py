"""Go-Explore's exploration phase, and the curriculum that trains a policy along the best trajectory.

Worker processes import this package, so it must not import torch.
"""
