"""The built-in intrinsic rewards, one per module.

Each docstring gives the raw (unscaled) reward of a transition (s, a, s′).
"""
