"""Rejects settings that have no effect because the setting on which they depend is unset."""

from wanderlust.agents.on_policy.settings import DEMONSTRATION_KEYS, PPOSettings
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.config import Config, format_value
from wanderlust.go_explore.settings import ExplorationPhaseSettings


def check_path_settings(config: Config, sibling: Config | None) -> None:
    """Raise `UserError` if the `config` of a new trial changes a demonstration key without setting `path`.

    Older runs may contain such values, so a value is accepted if it comes from a stored config.yaml or equals that of
    `sibling`, which is another seed of the same run.
    """
    learner = config.learner
    if not isinstance(learner, PPOSettings) or learner.path or isinstance(learner, ExplorationPhaseSettings):
        return
    format_override = config.overrides.get("format")
    for name in DEMONSTRATION_KEYS:
        key = f"{config.agent}.{name}"
        value = getattr(learner, name)
        override = config.overrides.get(key)
        if override is None or value == PPOSettings.model_fields[name].default:
            continue
        if sibling and value == getattr(sibling.learner, name):
            continue
        if format_override and override.source == format_override.source:
            continue
        hint = "Use the agent ppo" if "path" in get_agent_specs()[config.agent].fixed else f"Set {config.agent}.path"
        raise override.make_error(f"{key}={format_value(value)} has no effect without a path. {hint}, or remove {key}.")
