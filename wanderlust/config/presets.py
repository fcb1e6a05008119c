"""Computes the values of a preset for one experiment. The header of configs.yaml describes the overlay syntax."""

from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.builtin_models import ModelSpec
from wanderlust.config.defaults import get_groups, get_presets
from wanderlust.config.model_registry import make_component_key
from wanderlust.utils.errors import UserError

_TARGET_KEY = "motivation.target"
_DEFAULT_TARGET = "vicreg"
_BUDGET_KEYS = ("run.steps", "run.updates")  # mutually exclusive


class Tags(NamedTuple):
    """The names for each clause of the overlay selector `<learner> with <model> on <env>`."""

    learner: Set[str]  # agents, agent families, models and cnd targets
    model: Set[str]  # the same names as `learner`, as a second condition
    env: Set[str]

    def match_selector(self, selector: str) -> bool:
        """Return whether these tags contain at least one name from each clause that `selector` has."""
        clauses = zip(self, parse_selector(selector), strict=True)
        return all(not alternatives or tags & alternatives for tags, alternatives in clauses)


def parse_selector(selector: str) -> Tags:
    """Split an overlay's `selector`, such as `ppo with rnd on atari`, into the names in each clause."""
    learner, _, env = f" {selector}".removeprefix(" defaults").partition(" on ")
    learner, _, model = learner.partition(" with ")
    return Tags(*(set(clause.replace(",", " ").split()) for clause in (learner, model, env)))


def get_experiment_tags(
    agent: str, model: str, model_spec: ModelSpec, env_traits: Set[str], target: str = _DEFAULT_TARGET
) -> Tags:
    """Return the names by which a selector can match `agent`, `model`, `env_traits` and, for cnd, `target`."""
    if model_spec.is_custom:
        model_tag = "custom"
    elif model_spec.components:
        model_tag = "combination"
    else:
        model_tag = model_spec.variant_of or model
    learner_tags = {agent, get_agent_specs()[agent].family, model_tag}
    if model_tag == "cnd":
        learner_tags.add(target)
    return Tags(learner_tags, learner_tags, env_traits)


def compute_preset_values(
    preset: str, agent: str, model: str, model_spec: ModelSpec, env_traits: Set[str], user_values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the values of `preset` by dotted key, for `agent` and `model` in an environment with `env_traits`.

    `user_values` is read only for the cnd target, on which overlays can depend.
    """
    tags = get_experiment_tags(agent, model, model_spec, env_traits, str(user_values.get(_TARGET_KEY, _DEFAULT_TARGET)))
    preset_names = [name for name, entry in get_presets().items() if tags.match_selector(entry.get("only", "defaults"))]
    if preset not in preset_names:
        raise UserError(f"the preset {preset} has no settings for {agent} here. Choose from {', '.join(preset_names)}.")

    values = {f"{agent}.{name}": value for name, value in get_agent_specs()[agent].settings.items()}
    user_declared_keys = model_spec.get_user_declared_keys()
    for section, name, value in _iterate_overlay_values(preset, tags):
        key = f"{agent if section == 'agent' else section}.{name}"
        if key in _BUDGET_KEYS:
            for budget_key in _BUDGET_KEYS:
                values.pop(budget_key, None)
        if key not in user_declared_keys:
            values[key] = value
    for component, spec in model_spec.components.items():
        target = user_values.get(make_component_key(component, _TARGET_KEY), _DEFAULT_TARGET)
        component_values = compute_preset_values(preset, agent, component, spec, env_traits, {_TARGET_KEY: target})
        for key, value in component_values.items():
            if key.startswith("motivation."):
                values[make_component_key(component, key)] = value
    return values


def _iterate_overlay_values(preset: str, tags: Tags) -> Iterator[tuple[str, str, Any]]:
    """Yield (section, field name, value) from every overlay that matches `tags`, in increasing precedence."""
    if base_preset := get_presets()[preset].get("extends"):
        yield from _iterate_overlay_values(base_preset, tags)
    for group_name, group in get_groups().items():
        if "agents" in group and group_name not in tags.learner:
            continue
        for selector, overlay in group.get(preset, {}).items():
            if tags.match_selector(selector):
                for section, settings in overlay.items():
                    yield from ((section, name, value) for name, value in settings.items())
