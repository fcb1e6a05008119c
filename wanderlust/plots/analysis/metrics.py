"""The metrics that can be plotted, and the learning curve of one metric for one run."""

from typing import Literal, NamedTuple

import numpy as np

from wanderlust.plots.analysis.runs import Run, RunsByEnv, flatten_runs
from wanderlust.utils.errors import resolve_name
from wanderlust.utils.run_format import SCORE_WINDOW

X_AXIS_LABELS = {"steps": "agent steps", "frames": "environment frames", "time": "training time (minutes)"}
_ATARI_FRAME_SKIP = 4


class Metric(NamedTuple):
    name: str
    log_name: Literal["episodes", "updates", "evaluations", "search"]
    description: str
    window: int = 1  # the number of rows in the moving average

    @property
    def axis_label(self) -> str:
        if self.window <= 1:
            return self.description
        row_name = "updates" if self.log_name == "search" else self.log_name
        return f"{self.description}\n(mean of the last {self.window:,} {row_name})"


BUILTIN_METRICS = {
    metric.name: metric
    for metric in (
        Metric("score", "episodes", "raw training score", SCORE_WINDOW),
        Metric("reward", "episodes", "reward as trained on", SCORE_WINDOW),
        Metric("intrinsic", "episodes", "intrinsic reward per episode", SCORE_WINDOW),
        Metric("length", "episodes", "steps per episode", SCORE_WINDOW),
        Metric("rooms", "episodes", "rooms per episode", SCORE_WINDOW),
        Metric("truncated", "episodes", "share that timed out", SCORE_WINDOW),
        Metric("rooms_total", "updates", "rooms found so far"),
        Metric("evaluation", "evaluations", "mean raw score in evaluation"),
        Metric("solved", "evaluations", "fraction solved in evaluation"),
        Metric("best_score", "search", "best trajectory's score\n(not of a policy)"),
        Metric("cells", "search", "cells in the archive"),
        Metric("path_length", "search", "steps in the best trajectory"),
    )
}


def find_metric(runs_by_env: RunsByEnv, name: str) -> Metric:
    """Resolve `name` to a built-in metric or to a column logged by a run in `runs_by_env`.

    Columns of episodes.csv take precedence, since an environment's `info` dictionary may use any key.
    """
    if name in BUILTIN_METRICS and BUILTIN_METRICS[name].log_name == "episodes":
        return BUILTIN_METRICS[name]
    runs = flatten_runs(runs_by_env)
    update_metrics = {
        column: Metric(column, "updates", column) for run in runs for column in run.read_column_names("updates")
    }
    episode_metrics = {
        column: Metric(column, "episodes", column, SCORE_WINDOW)
        for run in runs
        for column in run.read_column_names("episodes")
    }
    builtin_metrics = {
        key: metric
        for key, metric in BUILTIN_METRICS.items()
        if metric.log_name == "episodes" or key not in episode_metrics
    }
    metrics = update_metrics | episode_metrics | builtin_metrics
    choices = {key: metric for key, metric in metrics.items() if key not in ("step", "seconds")}
    return choices[name if name in choices else resolve_name("metric", name, choices)]


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    x_end: float  # the end of the run, which may be after the last element of `x`
    is_linear: bool = False  # True for linear interpolation between sparse values, False for a step function
    has_all_episodes: bool = True  # False if the episode log is subsampled

    def interpolate(self, x: np.ndarray) -> np.ndarray:
        """Return the values at `x`, with NaN before the first value and after the end of the curve."""
        if self.is_linear:
            return np.interp(x, self.x, self.y, left=np.nan, right=np.nan)
        latest_values = np.append(np.nan, self.y)[np.searchsorted(self.x, x, side="right")]
        return np.where(x <= self.x_end, latest_values, np.nan)

    def truncate(self, x_end: float) -> Curve:
        """Return the curve as if the run had stopped at `x_end`."""
        mask = self.x <= x_end
        return self._replace(x=self.x[mask], y=self.y[mask], x_end=min(self.x_end, x_end))


def read_curve(run: Run, metric: Metric, axis: str = "steps") -> Curve:
    """Return the moving average of `metric` in `run`. `axis` is "steps", "frames" or "time" (in minutes)."""
    if axis == "time":
        x_column = "seconds"
        x_scale = 1 / 60
    else:
        x_column = "step"
        x_scale = _ATARI_FRAME_SKIP if axis == "frames" and run.protocol else 1
    columns = [x_column, metric.name]
    iteration_log = run.read_log("search" if metric.log_name == "search" else "updates", columns)
    metric_log, has_all_episodes = (
        run.read_episodes(columns) if metric.log_name == "episodes" else (iteration_log, True)
    )
    is_evaluation = metric.log_name == "evaluations"
    if is_evaluation:
        metric_log = run.read_evaluations().groupby(x_column, as_index=False)[[metric.name]].mean()
    x_end = max((log[x_column].max() for log in (metric_log, iteration_log) if len(log)), default=0)
    points = metric_log.reindex(columns=columns).dropna().astype(float)
    y = points[metric.name].rolling(metric.window, min_periods=1).mean().to_numpy()
    x_offset = 0 if axis == "time" else run.source_steps or 0
    x = x_scale * (x_offset + points[x_column].to_numpy())
    return Curve(x, y, x_scale * (x_offset + x_end), is_evaluation, has_all_episodes)
