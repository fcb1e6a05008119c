"""A run's best score, and the warning that its final score has regressed from it."""

import contextlib
from typing import Any

import pandas as pd

from wanderlust.storage.log_reader import read_log
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.tensor_files import CorruptFileError, load_json_value
from wanderlust.utils.errors import UserError
from wanderlust.utils.run_format import SCORE_WINDOW

# The entry of best.safetensors with the weights' `score`, their `step`, and the metric that selected them (`by`).
BEST_SCORE_KEY = "$peak"
_REGRESSION_FRACTION = 0.3  # of the best score's magnitude


def read_best_score(run_directory: RunDirectory) -> dict[str, Any] | None:
    """Return the `BEST_SCORE_KEY` entry of the best weights in `run_directory`, or None if it cannot be read."""
    with contextlib.suppress(CorruptFileError):
        return load_json_value(run_directory.best_weights_path, BEST_SCORE_KEY)
    return None


def describe_regression(run_directory: RunDirectory) -> str | None:
    """Return a warning if the last score in `run_directory` has regressed from the best one, and otherwise None.

    The scores come from the logs, since runs of earlier releases have no best weights.
    """
    try:
        metric_name, scores = _read_selection_scores(run_directory)
    except UserError:  # weights are often distributed without their logs
        return None
    if scores.empty or scores.max() - scores.iloc[-1] <= _REGRESSION_FRACTION * abs(scores.max()):
        return None
    best_text = f"{scores.max():,.2f} at step {scores.idxmax():,}"
    best_entry = read_best_score(run_directory)
    hint = f" `test --best` plays the weights of step {best_entry['step']:,}." if best_entry else ""
    return f"Its last {metric_name}, {scores.iloc[-1]:,.2f}, has regressed from its best of {best_text}.{hint}"


def read_evaluation_means(run_directory: RunDirectory) -> pd.Series:
    """Return the main policy's mean score in `run_directory` by step, without the untrained agent's evaluation."""
    path = run_directory.path / "evaluations.csv"
    if not path.exists() or (episodes := read_log(path, ["policy", "score"]).query("step > 0")).empty:
        return pd.Series(dtype=float)
    return episodes[episodes["policy"] == episodes["policy"].iloc[0]].groupby("step")["score"].mean()


def _read_selection_scores(run_directory: RunDirectory) -> tuple[str, pd.Series]:
    """Return the name of the metric that selects the best weights, and its values by step."""
    if run_directory.read_config().run.eval_every and len(evaluation_means := read_evaluation_means(run_directory)):
        return "evaluation", evaluation_means
    episodes = read_log(run_directory.path / "episodes.csv", ["score"]).set_index("step")
    return "training score", episodes["score"].astype(float).rolling(SCORE_WINDOW).mean().dropna()
