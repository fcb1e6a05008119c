import fnmatch

import pytest

from wanderlust.cli import main
from wanderlust.cli.setting_groups import COMMON_HEADING, GROUP_PATTERNS, group_keys
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.builtin_models import MODELS
from wanderlust.config.keys import get_section_classes, list_keys
from wanderlust.envs.settings import AtariSettings


def parse_listing(output):
    """Return the keys that `list NAME` printed, by heading."""
    blocks = [block.splitlines() for block in output.strip().split("\n\n")]
    return {heading: [line.strip().partition("=")[0] for line in lines] for heading, *lines in blocks}


def test_list_groups_settings(capsys):
    assert main(["list", "ppo"]) == 0
    groups = parse_listing(capsys.readouterr().out)
    assert next(iter(groups)) == COMMON_HEADING
    assert {"env.count", "ppo.lr", "motivation.scale", "run.steps"} <= set(groups[COMMON_HEADING])
    assert "ppo.imitation_updates" in groups["Self-imitation learning"]
    assert "Replay buffer" not in groups
    assert max(map(len, groups.values())) <= 20


@pytest.mark.parametrize(
    ("agent", "model"), [("ppo", "dop"), ("ppo", "e3b+rnd"), ("memory", "baseline"), ("sac", "rnd")]
)
def test_each_key_is_in_one_group(agent, model):
    keys = list_keys(get_section_classes(AtariSettings, agent, model))
    assert sorted(key for group in group_keys(keys, agent).values() for key in group) == sorted(keys)


def test_each_pattern_matches_a_key():
    combinations = [(agent, "rnd") for agent in get_agent_specs()] + [("ppo", model) for model in MODELS]
    keys = {
        f"agent{key.removeprefix(agent)}" if key.startswith(f"{agent}.") else key
        for agent, model in combinations
        for key in list_keys(get_section_classes(AtariSettings, agent, model))
    }
    patterns = " ".join(GROUP_PATTERNS.values()).split()
    assert [pattern for pattern in patterns if not fnmatch.filter(keys, pattern)] == []
