"""Read stored trials, and group them by environment and method. A method's runs differ only in their seed."""

import collections
import functools
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wanderlust.plots.analysis.path_suffixes import find_unique_suffixes
from wanderlust.storage.log_reader import read_log, read_log_columns
from wanderlust.storage.log_validation import VALIDATED_COLUMNS, drop_partial_evaluation, is_subsampled, validate_log
from wanderlust.storage.source_steps import describe_source_steps, get_source_steps
from wanderlust.utils.errors import UserError
from wanderlust.utils.run_format import OPERATIONAL_KEYS, find_runs, flatten_config, read_meta
from wanderlust.utils.variants import explain_tags, get_modifications
from wanderlust.utils.yaml_io import read_document

DirectoryPath = str | os.PathLike[str]
SNAPSHOTS_TAG = " [snapshots]"
TRAINING_TIMEOUT_NOTE = "Training episodes of {} were truncated by the no-progress timeout. Evaluations were not."
_OPTIONAL_LOG_COLUMNS = {
    "visits": ["room", "x", "y", "steps"],
    "evaluations": ["step", "seconds", "score"],
    "levels": ["step"],
    "search": ["step", "seconds", "best_score", "cells"],
}
_SECONDARY_POLICIES = ("passive", "antagonist")
_PROTOCOL_KEYS = ("env.protocol", "env.mode", "env.difficulty", "env.full_actions", "env.colour")


@dataclass(frozen=True, eq=False)
class Run:
    """One stored trial. Logs are read on demand and not cached, since the logs of all runs may not fit in memory."""

    directory: Path
    meta: dict[str, Any]
    settings: dict[str, Any]  # by dotted key
    env_id: str
    model: str
    label: str
    seed: int

    def read_log(self, name: str, columns: Collection[str] | None = None) -> pd.DataFrame:
        """Read and validate `<name>.csv`. The result has at least those `columns` that were logged (default: all)."""
        path = self.directory / f"{name}.csv"
        if name in _OPTIONAL_LOG_COLUMNS and not path.exists():
            return pd.DataFrame(columns=_OPTIONAL_LOG_COLUMNS[name], dtype=int)
        log = read_log(path, None if columns is None else [*columns, *VALIDATED_COLUMNS.get(name, ())])
        validate_log(path, log, self.meta, self.settings)
        return drop_partial_evaluation(log, self.meta, self.settings) if name == "evaluations" else log

    def read_column_names(self, name: str) -> list[str]:
        """Return the header of `<name>.csv`."""
        return read_log_columns(self.directory / f"{name}.csv")

    def read_episodes(self, columns: Collection[str] | None = None) -> tuple[pd.DataFrame, bool]:
        """Return `columns` of the episode log, and whether the log has all episodes rather than a subsample."""
        log = self.read_log("episodes", columns)
        return log, not is_subsampled(log, self.settings)

    def read_evaluations(self) -> pd.DataFrame:
        """Return the main policy's evaluation episodes, with the columns `evaluation` (score) and `solved` (> 0)."""
        log = self.read_log("evaluations")
        if "policy" in log:
            log = log[~log["policy"].isin(_SECONDARY_POLICIES)]
        return log.assign(evaluation=log["score"], solved=(log["score"] > 0).astype(float))

    @functools.cached_property
    def source_steps(self) -> int | None:
        """The step count of the runs that produced the initial weights and the demonstration, or None if unknown."""
        return get_source_steps(self.directory, self.meta, self.settings)

    def add_source_steps(self, log: pd.DataFrame) -> pd.DataFrame:
        """Return `log` with `source_steps` added to its `step` column."""
        return log.assign(step=log["step"] + (self.source_steps or 0))

    @property
    def protocol(self) -> str | None:
        return self.settings.get("env.protocol")

    @property
    def protocol_description(self) -> str | None:
        """The Atari protocol and the non-default game settings. Scores are comparable only if these are equal."""
        values = {key.removeprefix("env.").replace("_", " "): self.settings.get(key) for key in _PROTOCOL_KEYS[1:]}
        overrides = {name: value for name, value in values.items() if value is not None and value is not False}
        details = [name if value is True else f"{name} {value}" for name, value in overrides.items()]
        return self.protocol and ", ".join([self.protocol, *details])

    @property
    def has_default_mode(self) -> bool:
        """Whether the Atari game has its default mode and difficulty."""
        return self.settings.get("env.mode") is None and self.settings.get("env.difficulty") is None

    @property
    def agent(self) -> str:
        return str(self.settings.get("agent"))

    @property
    def is_exploration_only(self) -> bool:
        """Whether this is a Go-Explore run that has not trained a policy yet."""
        return self.meta.get("has_policy") is False

    @property
    def uses_demonstration(self) -> bool:
        return "path_score" in self.meta or bool(self.settings.get(f"{self.agent}.path"))

    @property
    def is_finished(self) -> bool:
        return self.meta.get("state") == "finished"


RunsByMethod = dict[str, list[Run]]  # by label, with one run per seed
RunsByEnv = dict[str, RunsByMethod]


def read_run(directory: Path) -> Run:
    """Read the metadata and the configuration of the trial in `directory`."""
    meta = read_meta(directory)
    config_path = directory / "config.yaml"
    config = read_document(config_path).value
    settings = flatten_config(config) if isinstance(config, dict) else {}
    try:
        label = str(settings["run.name"] or "{agent}-{model}-{preset}".format(**settings))
        return Run(directory, meta, settings, str(settings["env.id"]), settings["model"], label, settings["run.seed"])
    except KeyError as error:
        raise UserError(f"{config_path} is not a complete run configuration: the key {error} is missing") from error


def read_grouped_runs(directories: Iterable[DirectoryPath], mix_protocols: bool = False) -> RunsByEnv:
    """Read and group all trials under `directories`. `mix_protocols` allows several protocols for one game."""
    runs = [read_run(directory) for directory in find_runs(directories)]
    if (conflict := describe_protocol_conflict(runs)) and not mix_protocols:
        raise UserError(f"{conflict} --mix-protocols allows it.")
    runs_by_env = group_runs(runs)
    for methods in runs_by_env.values():
        for method_runs in methods.values():
            _check_unique_seeds(method_runs)
    return runs_by_env


def _check_unique_seeds(runs: list[Run]) -> None:
    runs_by_seed: dict[int, Run] = {}
    for run in runs:
        if (duplicate := runs_by_seed.setdefault(run.seed, run)) is not run:
            raise UserError(
                f"{duplicate.directory} and {run.directory} have the same seed, {run.seed}, "
                "which must not count twice. Move one of them."
            )


def group_runs(runs: Sequence[Run]) -> RunsByEnv:
    """Group `runs` under unique labels. Runs share a label only if they share their parent directory and settings."""
    has_protocol_conflict = bool(describe_protocol_conflict(runs))
    runs_by_parent: dict[tuple[str, str, Path], list[Run]] = collections.defaultdict(list)
    for run in runs:
        runs_by_parent[run.env_id, run.label, run.directory.absolute().parent].append(run)
    label_counts = collections.Counter((env_id, label) for env_id, label, _ in runs_by_parent)
    ambiguous_labels = {label for (_, label), count in label_counts.items() if count > 1}
    suffixes = find_unique_suffixes(
        (_get_method_glob(run) for run in runs if run.label in ambiguous_labels), min_depth=3
    )

    runs_by_env: RunsByEnv = collections.defaultdict(dict)
    for (env_id, label, _), siblings in runs_by_parent.items():
        differing_keys = [key for key in find_differing_keys(siblings) if key not in ("run.steps", *_PROTOCOL_KEYS)]
        for run in siblings:
            qualifiers = [str(suffixes[_get_method_glob(run)])] if label in ambiguous_labels else []
            qualifiers += [f"{key}={run.settings.get(key)}" for key in differing_keys]
            unique_label = f"{label} ({', '.join(qualifiers)})" if qualifiers else label
            if has_protocol_conflict and run.protocol_description:
                unique_label += f" [{run.protocol_description}]"
            if run.meta.get("snapshots"):
                unique_label += SNAPSHOTS_TAG
            runs_by_env[env_id].setdefault(unique_label, []).append(run)
    return dict(runs_by_env)


def _get_method_glob(run: Run) -> Path:
    """Return the parent directory of `run`, with `*` substituted for the environment."""
    method_directory = run.directory.absolute().parent
    return method_directory.parent.parent / "*" / method_directory.name


def describe_protocol_conflict(runs: Iterable[Run]) -> str | None:
    """Return a message about the first game for which `runs` use several protocols, or None."""
    protocols_by_game: dict[str, dict[str, Run]] = collections.defaultdict(dict)
    for run in runs:
        if run.protocol_description:
            protocols_by_game[run.env_id][run.protocol_description] = run
    for game, protocols in protocols_by_game.items():
        if len(protocols) > 1:
            examples = " and ".join(f"{protocol} ({run.directory})" for protocol, run in protocols.items())
            return f"the runs on {game} differ in protocol: {examples}. Their scores are not comparable."
    return None


def find_differing_keys(runs: Iterable[Run]) -> list[str]:
    """Return the keys whose values differ among `runs`, ignoring the seed, the environment and operational keys."""
    values_by_key: dict[str, list[Any]] = collections.defaultdict(list)
    for run in runs:
        for key, value in run.settings.items():
            values_by_key[key].append(value)
    ignored_keys = {*OPERATIONAL_KEYS, "format", "env.id", "run.seed"} - {"run.steps"}
    return [
        key
        for key, values in values_by_key.items()
        if key not in ignored_keys and any(value != values[0] for value in values[1:])
    ]


def flatten_runs(runs_by_env: RunsByEnv) -> list[Run]:
    """Return all runs in `runs_by_env` as one list."""
    return [run for methods in runs_by_env.values() for runs in methods.values() for run in runs]


def describe_variant(runs: Iterable[Run]) -> str:
    """Return the modifications and source steps of one method's `runs`, per environment if they differ."""
    runs_by_env_id: dict[str, list[Run]] = collections.defaultdict(list)
    for run in runs:
        runs_by_env_id[run.env_id].append(run)
    env_ids_by_text: dict[str, list[str]] = collections.defaultdict(list)
    for env_id, env_runs in runs_by_env_id.items():
        tags = list(dict.fromkeys(tag for run in env_runs for tag in get_modifications(run.settings)))
        step_counts = {run.source_steps for run in env_runs}
        max_steps = None if None in step_counts else max(filter(None, step_counts), default=0)
        if source_text := describe_source_steps(max_steps):
            is_upper_bound = len(step_counts) > 1 and max_steps is not None
            tags.append(f"after up to {source_text}" if is_upper_bound else f"after {source_text}")
        env_ids_by_text[", ".join(tags)].append(env_id)
    if len(env_ids_by_text) == 1:
        return next(iter(env_ids_by_text))
    return "; ".join(f"{text} on {', '.join(env_ids)}" for text, env_ids in env_ids_by_text.items() if text)


def explain_variants(runs_by_env: RunsByEnv) -> str:
    """Return the definition of each tag that `describe_variant` generates for `runs_by_env`."""
    return explain_tags(tag for run in flatten_runs(runs_by_env) for tag in get_modifications(run.settings))


def collect_caveats(runs_by_env: RunsByEnv) -> list[str]:
    """Return the notes that accompany every figure and table of `runs_by_env`."""
    runs = flatten_runs(runs_by_env)
    notes = [f"{run.directory} is unfinished ({run.meta.get('state')})." for run in runs if not run.is_finished]
    timeout_labels = {
        run.label
        for run in runs
        if not run.is_exploration_only and (run.settings.get("env.patience") or run.uses_demonstration)
    }
    if timeout_labels:
        notes.append(TRAINING_TIMEOUT_NOTE.format(", ".join(sorted(timeout_labels))))
    if explanation := explain_variants(runs_by_env):
        notes.append(f"Some agents are modified. {explanation}.")
    if any(run.source_steps for run in runs):
        notes.append("Source steps are those of the runs that produced a method's initial weights or demonstration.")
    if any(run.meta.get("snapshots") for run in runs):
        notes.append("A method marked [snapshots] restored the emulator in training, or began from a run that did.")
    for env_id, methods in runs_by_env.items():
        for label, method_runs in methods.items():
            if len({str(run.meta.get("own_models") or None) for run in method_runs}) > 1:
                notes.append(f"The seeds of {label} on {env_id} ran on different versions of your own code.")
    return notes
