"""The scores of evaluated trials, with their mean and confidence interval."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wanderlust.plots.analysis.statistics import bootstrap_estimate, compute_mean
from wanderlust.utils.errors import UserError


@dataclass(frozen=True)
class EvaluationResult:
    by_trial: dict[Path, list[float]]  # the raw score of each episode, by trial directory
    methods: dict[Path, tuple[str, str]] = field(default_factory=dict)  # (environment id, label), by trial directory

    @property
    def by_method(self) -> dict[tuple[str, str], EvaluationResult]:
        """The result for each (environment id, label)."""
        groups: dict[tuple[str, str], EvaluationResult] = {}
        for trial, method in self.methods.items():
            if not self.by_trial.get(trial):  # the window was closed before this trial completed an episode
                continue
            group = groups.setdefault(method, EvaluationResult({}))
            group.by_trial[trial] = self.by_trial[trial]
            group.methods[trial] = method
        return groups

    @property
    def scores(self) -> list[float]:
        """The raw scores of all episodes of all trials."""
        return [score for scores in self.by_trial.values() for score in scores]

    @property
    def mean(self) -> float:
        """The mean of `scores`, or NaN if there are none."""
        self._check_single_method()
        return statistics.fmean(self.scores) if self.scores else float("nan")

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% bootstrap interval of the mean.

        With several trials it resamples their means, since one trial's episodes do not reflect variance across seeds.
        """
        self._check_single_method()
        trial_means = [statistics.fmean(scores) for scores in self.by_trial.values() if scores]
        return compute_mean_interval(trial_means if len(trial_means) > 1 else self.scores)

    def _check_single_method(self) -> None:
        if (method_count := len(self.by_method)) > 1:
            raise UserError(
                f"these trials belong to {method_count} environments or methods, which have no joint mean. "
                "Use by_method."
            )


def compute_mean_interval(values: list[float]) -> tuple[float, float] | None:
    """Return the 95% bootstrap interval of the mean of `values`, or None for fewer than two values."""
    if len(values) < 2:
        return None
    # The default generator has a different random stream, which would change the intervals that `test` reports.
    _, low, high = bootstrap_estimate(compute_mean, np.array(values), sample_indices=np.random.RandomState(0).randint)
    return float(low), float(high)
