"""The Python API: experiments, trained policies, standalone intrinsic rewards and the `Motivation` checker."""
