"""The config keys that an experiment accepts, and the error messages for unknown keys."""

from typing import NamedTuple

from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.model_registry import get_model_spec, get_model_specs
from wanderlust.config.overrides import SECTIONS, SHORT_KEYS
from wanderlust.config.run_settings import RunSettings
from wanderlust.envs.settings import AtariSettings, GymnasiumSettings
from wanderlust.utils.errors import UserError, suggest_name
from wanderlust.utils.settings import Settings

TOP_LEVEL_KEYS = ("format", "agent", "model", "preset")
SectionClasses = dict[str, type[Settings] | None]  # keyed by "env", the agent's name, "motivation" and "run"


class ExperimentIdentity(NamedTuple):
    """The names that determine which preset values apply."""

    agent: str
    model: str
    preset: str
    env_id: str


def get_section_classes(env_class: type[Settings] | None, agent: str, model: str) -> SectionClasses:
    """Return the settings class of each section for `agent` and `model`. `env_class` is that of the section `env`."""
    model_spec = get_model_spec(model)
    if model_spec.make_agent and agent != "ppo":
        raise UserError(f"the model {model} is a variant of ppo, but the agent is {agent}. Use the model rnd or qrnd.")
    agent_type = get_agent_specs()[agent].agent_type
    motivation_class = model_spec.motivation.Settings if model_spec.motivation else None
    intrinsic_class = agent_type.intrinsic_settings_class if motivation_class else None
    agent_class = model_spec.agent_settings_class or intrinsic_class or agent_type.settings_class
    return {"env": env_class, agent: agent_class, "motivation": motivation_class, "run": RunSettings}


def list_keys(section_classes: SectionClasses) -> list[str]:
    """Return the dotted key of every field of `section_classes`."""
    return [f"{section}.{name}" for section, cls in section_classes.items() if cls for name in cls.model_fields]


def list_accepted_keys(section_classes: SectionClasses) -> list[str]:
    """Return the keys of `section_classes`, and `run.updates`, which is accepted but converted to `run.steps`."""
    return [*list_keys(section_classes), "run.updates"]


def explain_unknown_key(key: str, section_classes: SectionClasses, identity: ExperimentIdentity) -> str:
    """Return the error message for a `key` that `section_classes` lack in the experiment `identity`."""
    section, _, name = key.partition(".")
    agent = identity.agent
    accepted_keys = list_accepted_keys(section_classes)
    if key in SECTIONS:
        return f"{key} is a section, and must contain `key: value` lines"
    if section == "env" and name in AtariSettings.model_fields:
        return f"{key} applies to Atari games, and {identity.env_id} is not one"
    if section == "env" and name in GymnasiumSettings.model_fields:
        return f"{key} does not apply to {identity.env_id}. `list --env {identity.env_id}` shows its keys."
    if section in get_agent_specs() and section != agent:
        hint = f"Did you mean {agent}.{name}?" if f"{agent}.{name}" in accepted_keys else f"Its section is {agent}."
        return f"{key} does not apply to the agent {agent}. {hint}"

    candidates = [candidate for candidate in accepted_keys if candidate.rpartition(".")[2] == key.rpartition(".")[2]]
    component_keys = [candidate for candidate in candidates if candidate.count(".") > 1]
    if section == "motivation" and component_keys:
        candidates = component_keys
    elif models := _find_models_with_key(key, agent):
        return f"{key} does not apply to the model {identity.model}. It applies to {', '.join(models)}."
    if candidates:
        hint = f"Did you mean {' or '.join(candidates)}?"
    else:
        hint = suggest_name(key, [*accepted_keys, *TOP_LEVEL_KEYS, *SHORT_KEYS])
    return f"unknown setting {key:.100}. {hint}"


def _find_models_with_key(key: str, agent: str) -> list[str]:
    compatible_models = [model for model, spec in get_model_specs().items() if agent == "ppo" or not spec.make_agent]
    return [model for model in compatible_models if key in list_keys(get_section_classes(None, agent, model))]
