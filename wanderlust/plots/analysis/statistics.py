"""Estimates over seeds, with 95% percentile bootstrap intervals (after Agarwal et al., arXiv 2108.13264).

Seeds are on the last axis of each array. Resampling is seeded, so the intervals are deterministic.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

_RESAMPLE_COUNT = 2000
_MAX_BATCH_INDICES = 10_000_000  # bounds the memory for large samples


class Estimate(NamedTuple):
    value: Any
    low: Any = np.nan  # the bounds are NaN for a single seed
    high: Any = np.nan


def compute_mean(values: np.ndarray) -> Any:
    """Return the mean of `values` over the last axis."""
    return values.mean(-1)


def compute_median(values: np.ndarray) -> Any:
    """Return the median of `values` over the last axis."""
    return np.median(values, axis=-1)


def compute_iqm(values: np.ndarray) -> Any:
    """Return the interquartile mean of `values` over the last axis, dropping floor(N / 4) values at each end."""
    return stats.trim_mean(values, 0.25, axis=-1)


STATISTICS = {"mean": compute_mean, "median": compute_median, "iqm": compute_iqm}


def bootstrap_estimate(
    statistic: Callable[..., Any], *samples: np.ndarray, sample_indices: Callable[..., np.ndarray] | None = None
) -> Estimate:
    """Return `statistic(*samples)` with its 95% interval.

    Each of `samples` is resampled independently, so one sample per environment gives the stratified bootstrap.
    `sample_indices(high, size=shape)` generates the random indices, and defaults to a generator with seed 0.
    SciPy's bootstrap is not used because it rejects a sample of size 1.
    """
    value = statistic(*samples)
    sizes = [sample.shape[-1] for sample in samples]
    if max(sizes) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    sample_indices = sample_indices or np.random.default_rng(0).integers
    batch_size = max(1, _MAX_BATCH_INDICES // sum(sizes))
    batches = []
    for start in range(0, _RESAMPLE_COUNT, batch_size):
        resample_count = min(batch_size, _RESAMPLE_COUNT - start)
        resamples = [
            sample[..., sample_indices(size, size=(resample_count, size))]
            for sample, size in zip(samples, sizes, strict=True)
        ]
        batches.append(statistic(*resamples))
    return Estimate(value, *np.percentile(np.concatenate(batches, axis=-1), [2.5, 97.5], axis=-1))


def aggregate_scores(scores: Sequence[np.ndarray]) -> dict[str, Estimate]:
    """Return the mean and the median of the per-game means, and the interquartile mean of all runs.

    `scores` has one array of shape (seeds,) per game.
    """

    def stack_means(samples: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([compute_mean(sample) for sample in samples], axis=-1)

    return {
        "Mean": bootstrap_estimate(lambda *samples: compute_mean(stack_means(samples)), *scores),
        "Median": bootstrap_estimate(lambda *samples: compute_median(stack_means(samples)), *scores),
        "IQM": bootstrap_estimate(lambda *samples: compute_iqm(np.concatenate(samples, axis=-1)), *scores),
    }


def compute_probability_of_improvement(candidate: Sequence[np.ndarray], baseline: Sequence[np.ndarray]) -> Estimate:
    """Return P(candidate > baseline) + P(tie) / 2 over pairs of runs, averaged over environments.

    `candidate` and `baseline` each have one array of shape (seeds,) per environment.
    """

    def compute_probability(*samples: np.ndarray) -> Any:
        probabilities = []
        for candidate_scores, baseline_scores in zip(samples[: len(candidate)], samples[len(candidate) :], strict=True):
            signs = np.sign(candidate_scores[..., :, None] - baseline_scores[..., None, :])
            probabilities.append((signs.mean((-2, -1)) + 1) / 2)
        return np.mean(probabilities, axis=0)

    return bootstrap_estimate(compute_probability, *candidate, *baseline)
