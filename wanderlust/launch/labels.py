"""Derives the label of a sweep point, which determines its directory name."""

import glob
import hashlib
import itertools
import json
from dataclasses import replace
from typing import Any

from wanderlust.config.config import Config, replace_run_settings, sanitise_name
from wanderlust.config.overrides import Override
from wanderlust.config.resolve import resolve_config
from wanderlust.launch.resume_config import is_compatible, iterate_stored_configs
from wanderlust.utils.files import expand_path, read_text
from wanderlust.utils.run_format import OPERATIONAL_KEYS, SWEEPS_DIRECTORY, flatten_config

_MAX_LABEL_BYTES = 120


def assign_label(point: Config) -> Config:
    """Return `point` with a label that lists the settings that differ from the preset, independently of other points.

    The preset may have changed since the point's runs started, so existing labels are searched first. If the label is
    used by other runs, it also lists the settings that differ from those runs.
    """
    settings = _get_experiment_settings(point)
    base_directory = point.directory.parent
    changed_keys = {key for key, value in _get_preset_settings(point).items() if settings[key] != value}
    default_candidate = _append_label_keys(point, sorted(changed_keys))
    existing_candidates = (
        _append_label_keys(point, [key for key in sorted(settings) if f",{sanitise_name(key)}=" in directory.name])
        for directory in sorted(base_directory.parent.glob(glob.escape(base_directory.name) + "*"))
    )
    for candidate in itertools.chain([default_candidate], existing_candidates):
        if _has_matching_run(candidate):
            return candidate
    if conflicting_config := next(iterate_stored_configs(default_candidate.directory.parent), None):
        conflicting_settings = _get_experiment_settings(conflicting_config)
        changed_keys |= {key for key, value in conflicting_settings.items() if settings.get(key, value) != value}
    return _append_label_keys(point, sorted(changed_keys))


def _has_matching_run(point: Config) -> bool:
    """A run that no sweep lists matches only if all its settings equal those of `point`, to avoid confounding."""
    return any(
        _get_experiment_settings(stored_config) == _get_experiment_settings(point)
        or (is_compatible(stored_config, point) and _is_in_manifest(point))
        for stored_config in iterate_stored_configs(point.directory.parent)
    )


def _is_in_manifest(point: Config) -> bool:
    output_directory = expand_path(point.run.out)
    json_prefix = json.dumps(point.directory.parent.relative_to(output_directory).as_posix() + "/").removesuffix('"')
    return any(json_prefix in read_text(path) for path in output_directory.glob(f"{SWEEPS_DIRECTORY}/*.json"))


def _get_experiment_settings(config: Config) -> dict[str, Any]:
    """Return the flat settings of `config`, excluding the seed and the operational keys."""
    excluded_keys = (*OPERATIONAL_KEYS, "run.seed")
    return {key: value for key, value in flatten_config(config.to_dict()).items() if key not in excluded_keys}


def _get_preset_settings(config: Config) -> dict[str, Any]:
    """Return the default settings for the agent, model, preset and environment of `config`."""
    identity = {"agent": config.agent, "model": config.model, "preset": config.preset, "env.id": config.env.id}
    overrides = {key: Override(value) for key, value in identity.items()}
    default_settings = _get_experiment_settings(resolve_config({}, overrides))
    settings = flatten_config(config.to_dict())
    target_key = "motivation.target"
    if target_key not in settings:
        return default_settings
    # Presets have overlays for each target. The default target is restored, so that a label names any other one.
    target_settings = _get_experiment_settings(
        resolve_config({}, overrides | {target_key: Override(settings[target_key])})
    )
    return target_settings | {target_key: default_settings[target_key]}


def _append_label_keys(config: Config, keys: list[str]) -> Config:
    """Append `key=value` for each of `keys` to the label. A long label is truncated, and suffixed with its hash."""
    if not keys:
        return config
    settings = flatten_config(config.to_dict())
    label = ",".join([config.label, *(f"{key}={settings[key]}" for key in keys)])
    if len(label.encode()) > _MAX_LABEL_BYTES:
        suffix = f"~{hashlib.sha256(label.encode()).hexdigest()[:8]}"
        label = label.encode()[: _MAX_LABEL_BYTES - len(suffix)].decode(errors="ignore") + suffix
    return replace(replace_run_settings(config, name=label), overrides=config.overrides | {"run.name": Override(label)})
