"""A selector or key in configs.yaml that matches no experiment is silently ignored, so these tests detect it."""

import functools
import itertools

import pytest

from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.builtin_models import MODELS
from wanderlust.config.defaults import get_groups, get_presets
from wanderlust.config.keys import get_section_classes, list_keys
from wanderlust.config.presets import get_experiment_tags, parse_selector
from wanderlust.envs.factory import get_env_traits
from wanderlust.envs.names import HARD_GAMES
from wanderlust.envs.settings import GymnasiumSettings, get_settings_class
from wanderlust.motivation.components.cnd_targets import CND_TARGETS

ENVS = [
    *HARD_GAMES,
    *("SparseMaze", "Maze", "MinAtar/Breakout-v1", "Pixels/CartPole-v1", "Collect-v0", "MemoryGame-v0"),
    *("CartPole-v1", "CartPole-v0", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Taxi-v4"),
    "MiniGrid-DoorKey-8x8-v0",
]
MODEL_TARGET_PAIRS = [(model, "") for model in MODELS] + [("cnd", target) for target in CND_TARGETS]


@functools.cache
def list_env_cases():
    """Return (traits, settings class) for each of `ENVS`, and for each trait of a third-party image environment."""
    image_traits = ("small_images", "uneven_images", "mixed")
    third_party_cases = [({"pixels", "third_party", trait}, GymnasiumSettings) for trait in image_traits]
    return [(get_env_traits(env_id), get_settings_class(env_id)) for env_id in ENVS] + third_party_cases


@functools.cache
def get_overlay_keys(env_class, agent, model):
    """Return the keys that an experiment accepts, with `agent` as the name of the agent's section."""
    keys = list_keys(get_section_classes(env_class, agent, model))
    return {f"agent{key.removeprefix(agent)}" if key.startswith(f"{agent}.") else key for key in keys}


def find_unused_entries(group, selector, overlay):
    """Return the names in `selector` and the keys in `overlay` that no matching experiment of `group` has."""
    selector_tags = parse_selector(selector)
    names = set().union(*selector_tags) - {"custom", "combination"}
    keys = {f"{section}.{key}" for section, settings in overlay.items() for key in settings} - {"run.updates"}
    for agent, (model, target) in itertools.product(group.get("agents") or get_agent_specs(), MODEL_TARGET_PAIRS):
        if MODELS[model].make_agent and agent != "ppo":
            continue
        for env_traits, env_class in list_env_cases():
            if selector_tags.env and selector_tags.env.isdisjoint(env_traits):
                continue
            tags = get_experiment_tags(agent, model, MODELS[model], env_traits, target)
            if not tags.match_selector(selector):  # the mismatch does not depend on the environment
                break
            names -= tags.learner | tags.env
            keys -= get_overlay_keys(env_class, agent, model)
            if not names | keys:
                return set()
    return names | keys


@pytest.mark.parametrize("group_name", get_groups())
def test_overlays_have_no_unused_entries(group_name):
    group = get_groups()[group_name]
    assert group.keys() <= {"agents", *get_presets()}
    for preset in get_presets():
        for selector, overlay in group.get(preset, {}).items():
            assert find_unused_entries(group, selector, overlay) == set(), f"{group_name}, {preset}, {selector}"


def test_agent_entries_use_valid_keys():
    for spec in get_agent_specs().values():
        settings_class = spec.agent_type.intrinsic_settings_class or spec.agent_type.settings_class
        assert {*spec.settings, *spec.fixed} <= set(settings_class.model_fields)


@pytest.mark.parametrize(
    ("selector", "overlay", "expected"),
    [
        ("ddpg", {"agent": {"temperature": 1}}, "agent.temperature"),
        ("sac on vector", {"env": {"protocol": "snd2023"}}, "env.protocol"),
        ("sac with rnd, rdn", {"agent": {"lr": 1}}, "rdn"),
        ("sac, dqn", {"agent": {"lr": 1}}, "dqn"),
        ("sac on Pendulum-v1, Pendulum", {"agent": {"lr": 1}}, "Pendulum"),
    ],
)
def test_unused_entry_is_detected(selector, overlay, expected):
    assert find_unused_entries(get_groups()["control"], selector, overlay) == {expected}
