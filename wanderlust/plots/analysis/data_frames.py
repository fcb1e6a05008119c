"""`load_runs`: the settings and logs of stored trials as pandas DataFrames."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from wanderlust.plots.analysis.runs import DirectoryPath, Run, describe_variant, read_grouped_runs


@dataclass(frozen=True)
class RunDataFrames:
    """DataFrames in which the columns `game`, `label` and `seed` identify each row's trial."""

    runs: pd.DataFrame  # one row per trial: its directory, its state, all settings and `all_episodes`
    episodes: pd.DataFrame
    updates: pd.DataFrame
    rooms: pd.DataFrame
    visits: pd.DataFrame
    evaluations: pd.DataFrame
    search: pd.DataFrame


def load_runs(folder: DirectoryPath, *other_directories: DirectoryPath) -> RunDataFrames:
    """Load all trials under the directories `folder` and `other_directories`: `runs`, and one DataFrame per log."""
    identifiers: dict[Run, dict[str, Any]] = {
        run: {"game": env_id, "label": label, "seed": run.seed}
        for env_id, methods in read_grouped_runs([folder, *other_directories], mix_protocols=True).items()
        for label, runs in methods.items()
        for run in runs
    }
    trial_rows = []
    logs: dict[str, list[pd.DataFrame]] = {"episodes": []}
    for run in identifiers:
        episodes, has_all_episodes = run.read_episodes()
        metadata = {
            "folder": str(run.directory),
            "state": run.meta.get("state"),
            "all_episodes": has_all_episodes,
            "variant": describe_variant([run]),
            "source_steps": run.source_steps,
        }
        trial_rows.append(identifiers[run] | metadata | run.settings)
        logs["episodes"].append(_add_identifiers(episodes, identifiers[run]))
    for log_name in ("updates", "rooms", "visits", "evaluations", "search"):
        logs[log_name] = [_add_identifiers(run.read_log(log_name), identifiers[run]) for run in identifiers]
    merged_logs = {log_name: pd.concat(tables, ignore_index=True).infer_objects() for log_name, tables in logs.items()}
    return RunDataFrames(pd.DataFrame(trial_rows), **merged_logs)


def _add_identifiers(log: pd.DataFrame, identifiers: dict[str, Any]) -> pd.DataFrame:
    """Add `identifiers` as columns of `log`. An existing column of the same name gets the prefix `info_`."""
    for name in log.columns.intersection(list(identifiers)):
        new_name = f"info_{name}"
        while new_name in log:
            new_name = f"info_{new_name}"
        log = log.rename(columns={name: new_name})
    return log.assign(**identifiers)
