"""Merges a preset with a user's overrides, and validates the result."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.config import Config, RunLocation, format_value, replace_run_settings, sanitise_name
from wanderlust.config.defaults import get_presets
from wanderlust.config.keys import (
    TOP_LEVEL_KEYS,
    ExperimentIdentity,
    SectionClasses,
    explain_unknown_key,
    get_section_classes,
    list_accepted_keys,
)
from wanderlust.config.model_registry import get_model_spec, resolve_model_name
from wanderlust.config.overrides import Override, Overrides, make_overrides, read_overrides
from wanderlust.config.presets import compute_preset_values
from wanderlust.config.run_settings import UpdateBudget
from wanderlust.envs.factory import get_env_traits
from wanderlust.envs.names import resolve_env_id
from wanderlust.envs.settings import get_settings_class
from wanderlust.motivation.base import MotivationSettings
from wanderlust.utils.errors import UserError, resolve_name
from wanderlust.utils.files import expand_path
from wanderlust.utils.run_format import check_format
from wanderlust.utils.settings import Settings, describe_validation_error

_KWARGS_KEY = "env.kwargs"
_MAX_STEPS = 10**15  # the upper bound of `run.steps`


def load_config(
    env: Any = None,
    model: str | None = None,
    preset: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **overrides: Any,
) -> Config:
    """Return a validated configuration. `preset` applies first, then the file `config`, then the other arguments.

    `env` is an environment id, or the complete section: `{"id": "Venture", "count": 8}`. `model` is the name of the
    intrinsic reward. `overrides` are command-line flags (`steps="2M"`, `seed=1`), sections (`ppo={"lr": 3e-4}`) or
    dotted keys (`**{"ppo.lr": 3e-4}`). An invalid setting raises `ValueError`.
    """
    arguments = {"env": env, "model": model, "preset": preset}
    values = {key: value for key, value in arguments.items() if value is not None} | overrides
    return build_config(expand_path(config) if config else None, make_overrides(values))


def build_config(config_path: Path | None, argument_overrides: Overrides) -> Config:
    """Resolve `argument_overrides` on top of the file at `config_path`.

    The config.yaml of a run directory refers to that directory at its current path, unless `run.out` is overridden.
    """
    file_overrides = read_overrides(config_path) if config_path else {}
    config = resolve_config(file_overrides, argument_overrides)
    if not config_path or "run.out" in argument_overrides:
        return config
    if "format" not in file_overrides or not _is_run_directory(config_path.parent):
        return config

    stored_config = resolve_config(file_overrides, {})
    run_directory = Path(os.path.abspath(config_path.parent))  # noqa: PTH100 (Path.resolve would follow symlinks)
    has_standard_layout = run_directory.parent.parent.name == sanitise_name(stored_config.env.id)
    output_directory = run_directory.parents[2] if has_standard_layout else run_directory.parent
    config = resolve_config(file_overrides, argument_overrides | {"run.out": Override(str(output_directory))})
    if config.env.id == stored_config.env.id and config.label == stored_config.label:
        return replace(config, location=RunLocation(stored_config.run.seed, run_directory))
    return config


def resolve_config(file_overrides: Overrides, argument_overrides: Overrides) -> Config:
    """Apply the preset, then `file_overrides`, then `argument_overrides`, and validate the result."""
    user_overrides = _merge_overrides(file_overrides, argument_overrides)
    if "env.id" not in user_overrides:
        raise UserError("no environment is specified. Pass one, such as --env MontezumaRevenge.")
    identity = _resolve_identity(user_overrides)
    section_classes = get_section_classes(get_settings_class(identity.env_id), identity.agent, identity.model)
    _check_keys(user_overrides, identity, section_classes)
    overrides = _add_fixed_values(user_overrides, identity, section_classes)
    if "format" in overrides:
        check_format(overrides["format"].value, overrides["format"].origin or "the configuration")

    # A stored config, which has the key `format`, is complete. A key that it lacks was added in a later version, and
    # takes the field's default rather than the current value of the preset.
    is_stored = "format" in file_overrides and "env.id" in file_overrides
    stored_identity = _resolve_identity(file_overrides) if is_stored else None
    if stored_identity and stored_identity.preset != identity.preset:
        raise file_overrides["format"].make_error(
            f"this file is complete, so the preset {identity.preset} would change nothing. Omit the file or the preset."
        )
    preset_overrides: Overrides = {}
    if stored_identity != identity:
        env_traits = _compute_env_traits(identity.env_id, overrides)
        preset_overrides = _make_preset_overrides(overrides, identity, env_traits, section_classes)

    update_count = _find_update_budget(argument_overrides, file_overrides, preset_overrides)
    merged = preset_overrides | overrides | {"env.id": Override(identity.env_id)}
    merged.pop("run.updates", None)
    user_overrides.pop("run.steps" if update_count else "run.updates", None)  # the superseded form of the budget
    sections: list[Any] = [cls and _validate_section(name, cls, merged) for name, cls in section_classes.items()]
    env, learner, motivation, run = sections
    config = Config(identity.agent, identity.model, identity.preset, env, learner, motivation, run, user_overrides)
    if update_count:
        return replace_run_settings(config, steps=min(update_count * config.iteration_steps, _MAX_STEPS))
    return config


def resolve_motivation_settings(model: str, preset: str, env_type: str, overrides: Overrides) -> MotivationSettings:
    """Return the `motivation` section of `model` under `preset` and `overrides`, as for ppo on an `env_type`."""
    identity = ExperimentIdentity("ppo", model, resolve_name("preset", preset, get_presets()), env_type)
    section_classes = get_section_classes(None, "ppo", model)
    _check_keys(overrides, identity, section_classes)
    overrides = _add_fixed_values(overrides, identity, section_classes)
    preset_overrides = _make_preset_overrides(overrides, identity, {env_type}, section_classes)
    settings_class = section_classes["motivation"]
    assert settings_class and issubclass(settings_class, MotivationSettings)
    return _validate_section("motivation", settings_class, preset_overrides | overrides)


def replace_model(config: Config, model: str) -> Config:
    """Resolve the overrides of `config` again for another `model`, with that model's preset values."""
    if model in (config.model, get_model_spec(config.model).variant_of):
        return replace(config, overrides=config.overrides | {"model": Override(config.model)})
    return resolve_config(config.overrides, {"model": Override(model)})


def _is_run_directory(directory: Path) -> bool:
    return any((directory / name).exists() for name in ("meta.json", "updates.csv", "checkpoints"))


def _merge_overrides(*sources: Overrides) -> Overrides:
    """Merge `sources`, of which later ones take precedence. A key `env.kwargs.<name>` updates only that keyword."""
    merged: Overrides = {}
    for source in sources:
        for key, override in source.items():
            if key.startswith(f"{_KWARGS_KEY}."):
                previous_kwargs = merged.get(_KWARGS_KEY, Override({})).value
                kwargs = dict(previous_kwargs) if isinstance(previous_kwargs, dict) else {}
                kwargs[key.removeprefix(f"{_KWARGS_KEY}.")] = override.value
                merged[_KWARGS_KEY] = Override(kwargs, override.origin)
            else:
                merged[key] = override
    return merged


def _resolve_identity(overrides: Overrides) -> ExperimentIdentity:
    def resolve_key(key: str, default: str, resolver: Callable[[Any], str]) -> str:
        override = overrides.get(key, Override(default))
        try:
            return resolver(override.value)
        except UserError as error:
            raise override.make_error(str(error)) from error

    agent = resolve_key("agent", "ppo", lambda name: resolve_name("agent", name, get_agent_specs()))
    return ExperimentIdentity(
        agent,
        resolve_key("model", "cnd" if agent == "ppo" else "baseline", resolve_model_name),
        resolve_key("preset", "quick", lambda name: resolve_name("preset", name, get_presets())),
        resolve_key("env.id", "", resolve_env_id),
    )


def _check_keys(overrides: Overrides, identity: ExperimentIdentity, section_classes: SectionClasses) -> None:
    accepted_keys = {*list_accepted_keys(section_classes), *TOP_LEVEL_KEYS}
    for key, override in overrides.items():
        if key not in accepted_keys:
            raise override.make_error(explain_unknown_key(key, section_classes, identity))


def _add_fixed_values(overrides: Overrides, identity: ExperimentIdentity, section_classes: SectionClasses) -> Overrides:
    """Return a copy of `overrides` with the values that the model and the agent fix. A conflict raises `UserError`."""
    overrides = dict(overrides)
    model_spec = get_model_spec(identity.model)
    for key, value in model_spec.fixed.items():
        override = overrides.setdefault(key, Override(value))
        if override.value != value:
            base_model = model_spec.variant_of or model_spec.components[key.split(".")[1]].variant_of
            raise override.make_error(
                f"{identity.model} means {key}={value}, got {format_value(override.value):.100}. "
                f"For another value, use the model {base_model}."
            )
    accepted_keys = list_accepted_keys(section_classes)
    for name, value in get_agent_specs()[identity.agent].fixed.items():
        key = f"{identity.agent}.{name}"
        if key in accepted_keys and (override := overrides.setdefault(key, Override(value))).value != value:
            raise override.make_error(
                f"{identity.agent} means {key}={format_value(value)}, got {format_value(override.value):.100}. "
                "For another value, use another agent."
            )
    return overrides


def _compute_env_traits(env_id: str, overrides: Overrides) -> set[str]:
    """Return the traits of `env_id` under `overrides`.

    The traits select the preset's overlays, so the keys that affect them default to the values that all presets share.
    """
    settings_class = get_settings_class(env_id)
    defaults = {"keep_images": True, "channel_axis": "auto", "kwargs": {}}
    names = defaults.keys() & settings_class.model_fields
    env_overrides = {f"env.{name}": overrides.get(f"env.{name}", Override(defaults[name])) for name in names}
    settings = _validate_section("env", settings_class, env_overrides | {"env.id": Override(env_id)})
    return get_env_traits(env_id, **settings.model_dump(include=names))


def _make_preset_overrides(
    overrides: Overrides, identity: ExperimentIdentity, env_traits: set[str], section_classes: SectionClasses
) -> Overrides:
    agent, model, preset, _ = identity
    user_values = {key: override.value for key, override in overrides.items()}
    values = compute_preset_values(preset, agent, model, get_model_spec(model), env_traits, user_values)
    if user_values.get(f"{agent}.game_weight") == 0:
        # The no-progress timeout depends on the score, so it would leak the extrinsic reward to this agent.
        values.pop("env.patience", None)
    accepted_keys = set(list_accepted_keys(section_classes))
    return {key: Override(value, f"preset {preset}") for key, value in values.items() if key in accepted_keys}


def _find_update_budget(*sources: Overrides) -> int | None:
    """Return `run.updates` from the first of `sources` that has a budget, or None if that budget is `run.steps`."""
    for source in sources:
        if "run.updates" in source and "run.steps" in source:
            raise source["run.updates"].make_error("set either run.steps or run.updates, not both")
        if "run.updates" in source:
            return _validate_section("run", UpdateBudget, {"run.updates": source["run.updates"]}).updates
        if "run.steps" in source:
            break
    return None


def _validate_section[Section: Settings](section: str, settings_class: type[Section], overrides: Overrides) -> Section:
    fields = {key.partition(".")[2]: override for key, override in overrides.items() if key.startswith(f"{section}.")}
    try:
        return settings_class(**{name: override.value for name, override in fields.items()})
    except ValidationError as error:
        name, message = describe_validation_error(error)
        if name not in fields:
            raise UserError(f"{section}.{name} {message}" if name else f"{section}.{message}") from error
        raise fields[name].make_error(f"{section}.{name} {message}, got {fields[name].value!r:.100}") from error
