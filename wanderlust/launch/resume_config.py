"""Merges a requested configuration with stored ones.

A resumed run uses its config.yaml, and a new seed inherits the settings of a sibling, a trial with the same label. Only
explicit overrides are compared or applied, so a later change of a preset does not affect an existing run.
"""

import contextlib
import hashlib
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from wanderlust.agents.settings import InputSettings
from wanderlust.config.config import Config, RunLocation, format_value, sanitise_name
from wanderlust.config.overrides import make_overrides
from wanderlust.config.prerequisites import check_path_settings
from wanderlust.config.resolve import resolve_config
from wanderlust.experiment.setup.warm_start import find_required_input_normalisation
from wanderlust.storage.run_directory import ConfigDifferences, RunDirectory
from wanderlust.utils.console import print_message
from wanderlust.utils.errors import UserError
from wanderlust.utils.run_format import OPERATIONAL_KEYS, flatten_config

_COMMAND_KEYS = ("seed", "trials", "jobs", "out")  # keys of `run` that are never inherited from a stored trial
_PER_TRIAL_KEYS = ("run.seed", "run.trials")
_IDENTITY_KEYS = ("agent", "model", "preset", "env.id", "motivation.target")  # these select the preset's overlays


def merge_stored_config(config: Config) -> Config:
    """Return the effective configuration of the trial `config`, with its run directory resolved.

    Raises `UserError` if that directory contains a run whose settings conflict with `config.overrides`.
    """
    config = resolve_run_directory(config)
    run_directory = RunDirectory(config.directory)
    if run_directory.has_config():
        stored_config = run_directory.read_config()
        run_directory.check_differences(_find_conflicts(stored_config, config))
        return _merge_configs(stored_config, config)
    is_complete = "format" in config.overrides  # a complete config.yaml inherits nothing
    sibling = None if is_complete else _find_sibling(config)
    config = _merge_configs(sibling, config) if sibling else _inherit_input_normalisation(config)
    check_path_settings(config, sibling)
    return config


def resolve_run_directory(config: Config) -> Config:
    """Return `config` with a hash suffix on its label directory, if another label already uses that directory.

    For example, the labels lr/2 and lr*2 have the same sanitised name.
    """
    if config.location:
        return config
    label = unicodedata.normalize("NFC", config.label)
    label_directory = config.directory.parent
    label_hash = hashlib.sha256(ascii(label).encode()).hexdigest()[:8]
    hashed_directory = label_directory.with_name(f"{label_directory.name}~{label_hash}")
    existing_config = next(iterate_stored_configs(label_directory), None)
    has_collision = existing_config and _has_name_collision(existing_config.label, label)
    if has_collision or any(iterate_stored_configs(hashed_directory)):
        return replace(config, location=RunLocation(config.run.seed, hashed_directory / config.directory.name))
    return config


def print_inherited_settings(requested_config: Config, trial_configs: Iterable[Config]) -> None:
    """Print the settings of `trial_configs` that differ from those of a new run of `requested_config`."""
    requested_settings = flatten_config(requested_config.to_dict())
    differences = {
        f"{key}={format_value(value)}"
        for config in trial_configs
        for key, value in flatten_config(config.to_dict()).items()
        if key not in _PER_TRIAL_KEYS and requested_settings.get(key) != value
    }
    prefix = f"Note: the runs of {requested_config.label}"
    warm_start_differences = {
        assignment
        for assignment in differences
        if requested_config.run.init_from and assignment.startswith(f"{requested_config.agent}.inputs=")
    }
    if warm_start_differences:
        print_message(f"{prefix} have {', '.join(sorted(warm_start_differences))}, which their initial weights need.")
    if stored_differences := sorted(differences - warm_start_differences):
        print_message(f"{prefix} keep their stored {', '.join(stored_differences)}. A new --name starts a new run.")


def is_compatible(stored_config: Config, requested_config: Config) -> bool:
    """Return whether no override of `requested_config` conflicts with `stored_config`."""
    return not _find_conflicts(stored_config, requested_config)


def iterate_stored_configs(label_directory: Path) -> Iterator[Config]:
    """Yield the configuration of each trial in `label_directory`. Unreadable ones are skipped, and fail when used."""
    with contextlib.suppress(OSError):
        for path in sorted(label_directory.glob("seed-*/config.yaml")):
            with contextlib.suppress(UserError):
                yield RunDirectory(path.parent).read_config()


def _find_sibling(config: Config) -> Config | None:
    """Return the first sibling that is compatible with `config`, or else the first with the same `_IDENTITY_KEYS`."""
    label_directory = config.directory.parent
    compatible_siblings = (
        sibling for sibling in iterate_stored_configs(label_directory) if is_compatible(sibling, config)
    )
    same_identity_siblings = (
        sibling
        for sibling in iterate_stored_configs(label_directory)
        if not _find_conflicts(sibling, config).keys() & _IDENTITY_KEYS
    )
    return next(itertools.chain(compatible_siblings, same_identity_siblings), None)


def _inherit_input_normalisation(config: Config) -> Config:
    """Use the `inputs` setting of the encoder in `run.init_from`, unless `config` overrides that key."""
    if not config.run.init_from or not isinstance(config.learner, InputSettings):
        return config
    if f"{config.agent}.inputs" in config.overrides:
        return config
    with contextlib.suppress(UserError):  # `check_source` reports an unusable source when this trial is launched
        if normalisation := find_required_input_normalisation(config):
            return replace(config, learner=config.learner.model_copy(update={"inputs": normalisation}))
    return config


def _find_conflicts(stored_config: Config, requested_config: Config) -> ConfigDifferences:
    """Return (stored value, requested value) for each override that would change the experiment."""
    stored_settings = flatten_config(stored_config.to_dict())
    ignored_keys = (*OPERATIONAL_KEYS, "format", "run.seed")
    return {
        key: (stored_settings.get(key), value)
        for key, value in flatten_config(requested_config.to_dict()).items()
        if key in requested_config.overrides and key not in ignored_keys and stored_settings.get(key) != value
    }


def _merge_configs(stored_config: Config, config: Config) -> Config:
    command_overrides = make_overrides({f"run.{key}": getattr(config.run, key) for key in _COMMAND_KEYS})
    merged_config = resolve_config(make_overrides(stored_config.to_dict()), config.overrides | command_overrides)
    return replace(merged_config, overrides=config.overrides, location=config.location)


def _has_name_collision(existing_label: str, label: str) -> bool:
    """The comparison is case-insensitive, as on the default file systems of macOS and Windows."""
    return (
        unicodedata.normalize("NFC", existing_label) != label
        and sanitise_name(existing_label).casefold() == sanitise_name(label).casefold()
    )
