"""A run's training and evaluation scores as a function of the step budget."""

import math
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from wanderlust.plots.analysis.runs import Run
from wanderlust.utils.run_format import SCORE_WINDOW


class EvaluationTask(NamedTuple):
    """The conditions of an evaluation. Scores are comparable only within one task."""

    level: str  # empty for the training environment
    level_file: str | None  # the path of a custom level, since two files can have the same stem
    max_steps: int | None


class TaskScore(NamedTuple):
    mean_score: float
    solved_fraction: float


ScoresByTask = dict[EvaluationTask, TaskScore]


@dataclass(frozen=True, eq=False)
class ScoreHistory:
    """A summary of a run's logs that is small enough to stay in memory for all runs.

    All steps and budgets include the run's source steps. As in training, a budget is rounded up to full iterations.
    """

    run: Run
    last_step: int
    steps_per_iteration: int
    training_scores: pd.Series  # the mean of the last SCORE_WINDOW episodes, indexed by each iteration's last step
    has_all_episodes: bool  # False if the episode log is subsampled
    evaluations: dict[int, ScoresByTask]  # by step, excluding the evaluation of the untrained agent

    @classmethod
    def from_logs(cls, run: Run, episodes: pd.DataFrame, updates: pd.DataFrame, has_all_episodes: bool) -> ScoreHistory:
        """Build the history of `run` from its `episodes` and `updates` logs."""
        last_step = max((int(log["step"].max()) for log in (episodes, updates) if len(log)), default=0)
        steps_per_iteration = int(np.gcd.reduce(updates["step"].to_numpy(int))) or 1
        rolling_means = episodes["score"].astype(float).rolling(SCORE_WINDOW, min_periods=1).mean()
        iteration_ends = -(-episodes["step"] // steps_per_iteration) * steps_per_iteration
        scores = rolling_means.groupby(iteration_ends).last()
        start_step = run.source_steps or 0
        scores = scores.set_axis(scores.index + start_step)
        return cls(run, start_step + last_step, steps_per_iteration, scores, has_all_episodes, _read_evaluations(run))

    @property
    def start_step(self) -> int:
        """The step at which this run's training starts, after its source steps."""
        return self.run.source_steps or 0

    @property
    def budget(self) -> int:
        """The configured number of steps, or the last step if that is smaller."""
        return int(min(self.last_step, self.start_step + self.run.settings.get("run.steps", self.last_step)))

    def get_stop_step(self, budget: float) -> int:
        """Return the step at which training with `budget` steps would have stopped."""
        iteration_count = math.ceil((min(budget, self.last_step) - self.start_step) / self.steps_per_iteration)
        return self.start_step + iteration_count * self.steps_per_iteration

    def get_training_score(self, budget: float) -> float | None:
        """Return the score at `budget` steps; None before the first episode or before the end of a subsampled log."""
        stop_step = self.get_stop_step(budget)
        scores = self.training_scores[self.training_scores.index <= stop_step]
        if len(scores) and (self.has_all_episodes or stop_step >= self.last_step):
            return float(scores.iloc[-1])
        return None

    def get_evaluation(self, budget: int) -> ScoresByTask:
        """Return the evaluation at the stop step of `budget`, or an empty dictionary if there is none."""
        return self.evaluations.get(self.get_stop_step(budget), {})

    def list_evaluated_budgets(self) -> list[int]:
        """Return the scheduled step of each evaluation, before it was rounded up to a full iteration."""
        period = self.run.settings.get("run.eval_every") or 1
        budgets = []
        for step in self.evaluations:
            scheduled_step = self.start_step + (step - self.start_step) // period * period
            budgets.append(scheduled_step if self.get_stop_step(scheduled_step) == step else step)
        return budgets


def _read_evaluations(run: Run) -> dict[int, ScoresByTask]:
    episodes = run.read_evaluations()
    episodes = episodes.assign(level=episodes["level"].fillna("") if "level" in episodes else "")
    episodes = run.add_source_steps(episodes[episodes["step"] > 0])
    means = episodes.groupby(["step", "level"], sort=False)[["evaluation", "solved"]].mean()
    level_files = {PurePath(name).stem: name for name in run.settings.get("env.eval_levels", ())}
    evaluations: dict[int, ScoresByTask] = {}
    for step, level, mean_score, solved_fraction in means.reset_index().itertuples(index=False):
        level_file = level_files[level] if level_files.get(level, level) != level else None
        task = EvaluationTask(level, level_file, run.settings.get("env.eval_max_steps"))
        evaluations.setdefault(int(step), {})[task] = TaskScore(mean_score, solved_fraction)
    return evaluations
