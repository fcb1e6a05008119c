"""Hyperparameter schedules."""


def linear_schedule(start: float, end: float, step: int, steps: int) -> float:
    """Interpolate from `start` at step 0 to `end` at step `steps`. The value is constant outside that range."""
    return start if step < 0 else end if step >= steps else start + (end - start) * step / steps
