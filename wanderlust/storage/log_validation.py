"""Detect truncated or edited CSV logs by comparing them with meta.json.

meta.json describes the last checkpoint, so only rows up to its step are validated. Later rows are accepted unchecked.
In this module, `meta` is the content of meta.json and `settings` is the run's configuration by dotted key.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wanderlust.envs.atari.protocols import PROTOCOLS
from wanderlust.utils.errors import UserError
from wanderlust.utils.run_format import SCORE_WINDOW

VALIDATED_COLUMNS = {"episodes": ("score", "env", "length")}  # by log name, in addition to `step`
_RELATIVE_TOLERANCE = 1e-6  # logs have 7 significant digits


def validate_log(path: Path, log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Raise `UserError` if `log`, which was read from `path`, has fewer rows than `meta` and `settings` imply."""
    if "step" not in meta:  # no checkpoint yet
        return
    checkpointed_rows = log[log["step"] <= meta["step"]] if "step" in log else log
    reason = _VALIDATORS[path.stem](checkpointed_rows, meta, settings)
    expected_row_count = meta.get("rows", {}).get(path.stem, 0)
    if not reason and len(checkpointed_rows) < expected_row_count and not is_subsampled(checkpointed_rows, settings):
        reason = (
            f"it has {len(checkpointed_rows):,} rows up to step {meta['step']:,}, "
            f"but meta.json counts {expected_row_count:,}"
        )
    if reason:
        raise UserError(f"{path} is truncated or was modified: {reason}. Restore the file, or exclude this run.")


def is_subsampled(episodes: pd.DataFrame, settings: Mapping[str, Any]) -> bool:
    """Return whether the `episodes` log was subsampled to save space, so that it gives only the final score."""
    return 2 * len(_find_discontinuities(episodes, settings)) > len(episodes)


def drop_partial_evaluation(log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> pd.DataFrame:
    """Return the evaluation `log` without a last phase that is still being written or was interrupted by a kill."""
    last_step = _get_last_step(log)
    is_partial = last_step > meta.get("step", -1) and _is_last_phase_partial(log, settings)
    return log[log["step"] < last_step] if is_partial else log


def _is_last_phase_partial(log: pd.DataFrame, settings: Mapping[str, Any]) -> bool:
    phase_sizes = log.groupby("step").size().tolist()
    policy_count = log["policy"].nunique() if "policy" in log else 1
    expected_size = settings.get("run.eval_episodes", 0) * len(settings.get("env.eval_levels", [None])) * policy_count
    # The settings may have changed on resume, so a phase of the same size as the previous one is complete.
    return bool(phase_sizes) and phase_sizes[-1] < expected_size and phase_sizes[-1:] != phase_sizes[-2:-1]


def _validate_episodes(log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    if "score" in meta and (reason := _validate_final_score(log, meta)):
        return reason
    if len(log) == meta.get("rows", {}).get("episodes"):  # the row count is more reliable than the heuristics below
        return None
    if meta.get("snapshots"):  # exploration steps are not in this log, so gaps are expected
        return None
    last_step = _get_last_step(log)
    if (meta["step"] - last_step) / settings.get("env.count", np.inf) > _get_max_episode_gap(settings):
        return f"the gap from its last row at step {last_step:,} to step {meta['step']:,} exceeds the episode limit"
    if len(steps := _find_discontinuities(log, settings)) and not is_subsampled(log, settings):
        return f"the episode that ends at step {steps.iloc[0]:,} does not start at the end of the previous episode"
    return None


def _validate_final_score(log: pd.DataFrame, meta: Mapping[str, Any]) -> str | None:
    scores = log["score"].tail(SCORE_WINDOW)
    expected_mean = meta["score"]
    if expected_mean is None:
        return "it has episodes, but meta.json records none" if len(scores) else None
    if abs(scores.mean() - expected_mean) <= _RELATIVE_TOLERANCE * scores.abs().mean():
        return None
    actual_text = "it has no episodes"
    if len(scores):
        actual_text = f"its final mean score is {scores.mean():,.7g} at step {_get_last_step(log):,}"
    return f"{actual_text}, but meta.json records {expected_mean:,.7g} at step {meta['step']:,}"


def _get_max_episode_gap(settings: Mapping[str, Any]) -> float:
    """Return the maximum number of steps that one environment can take without completing an episode."""
    max_steps = settings.get("env.max_steps")
    if protocol := PROTOCOLS.get(settings.get("env.protocol", "")):
        return max_steps or protocol.max_steps
    # An environment that cannot be restored on resume discards its current episode, hence the factor of 2.
    return 2 * (max_steps or np.inf)


def _find_discontinuities(log: pd.DataFrame, settings: Mapping[str, Any]) -> pd.Series:
    """Return the end steps of episodes that start neither at the previous episode's end nor on a rollout boundary."""
    if "env.count" not in settings or not {"env", "length"} <= set(log):
        return log["step"].iloc[:0]
    env_count = settings["env.count"]
    steps_per_rollout = env_count * settings.get(f"{settings.get('agent')}.rollout", 1)
    start_steps = log["step"] - env_count * log["length"]
    previous_end_steps = log.groupby("env")["step"].shift(fill_value=0)
    return log["step"][
        (start_steps < previous_end_steps) | (start_steps > previous_end_steps) & (start_steps % steps_per_rollout != 0)
    ]


def _validate_last_step(log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    if (last_step := _get_last_step(log)) < meta["step"]:
        return f"it ends at step {last_step:,}, but meta.json is at step {meta['step']:,}"
    return None


def _validate_evaluations(log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    if "rows" in meta:  # the row count is more reliable than settings, which may have changed on resume
        return None
    last_step = _get_last_step(log)
    if _is_last_phase_partial(log, settings):
        return f"the evaluation at step {last_step:,} has missing episodes"
    period = settings.get("run.eval_every")
    steps = log["step"].unique()
    # The period may have changed on resume, so it is checked only if the last two evaluations match it.
    if period and len(steps) > 1 and steps[-2] // period + 1 == steps[-1] // period < meta["step"] // period:
        return f"its last evaluation is at step {last_step:,}, but more were scheduled up to step {meta['step']:,}"
    return None


def _validate_rooms(log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    room_count = meta.get("rooms") or 0
    return f"it has {len(log)} rooms, but meta.json records {room_count}" if len(log) < room_count else None


def _validate_visits(log: pd.DataFrame, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    step_count = int(log["steps"].sum())
    if (meta.get("rooms") or step_count) and step_count < meta["step"]:
        return f"it covers {step_count:,} of {meta['step']:,} steps"
    return None


def _get_last_step(log: pd.DataFrame) -> int:
    return int(log["step"].iloc[-1]) if len(log) else 0


# Each validator returns the reason why the log is invalid, or None.
_VALIDATORS = {
    "episodes": _validate_episodes,
    "updates": _validate_last_step,
    "levels": _validate_last_step,
    "evaluations": _validate_evaluations,
    "search": lambda *_: None,  # it ends with the exploration phase, so only its row count can be checked
    "rooms": _validate_rooms,
    "visits": _validate_visits,
}
