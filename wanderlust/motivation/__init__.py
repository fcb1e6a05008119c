"""Intrinsic rewards: their base class, training, scaling and combination."""
