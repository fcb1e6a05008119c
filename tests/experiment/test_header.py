"""The console header of a training command."""

import pytest

from wanderlust import load_config
from wanderlust.launch.executors.base import ExecutorConfig
from wanderlust.launch.trials import _print_header
from wanderlust.utils.variants import MODIFICATIONS


def capture_header(capsys, env, **overrides):
    _print_header([load_config(env, device="cpu", **overrides)], ExecutorConfig())
    return capsys.readouterr().out


def test_header_lists_modifications(capsys):
    modifications = "self-imitation learning, a no-progress timeout in training"
    assert f"ppo modified by: {modifications}, a reshaped intrinsic reward\n" in capture_header(capsys, "Venture")
    assert f"ppo modified by: {modifications}\n" in capture_header(capsys, "Venture", model="baseline")


@pytest.mark.parametrize(
    "overrides", [{"preset": "paper"}, {"model": "baseline", "env.patience": None, "ppo.imitation_updates": 0}]
)
def test_header_without_modifications(capsys, overrides):
    header = capture_header(capsys, "Venture", **overrides)
    assert not any(description in header for description in MODIFICATIONS.values())
    assert len(header.splitlines()) == 3  # experiment, device and budget


@pytest.mark.parametrize(
    ("env", "agent", "expected"),
    [
        ("Venture", "ppo", True),
        ("Pong", "dqn", True),
        ("Maze", "paired", True),
        ("Venture", "go_explore", False),
        ("SparseMaze", "ppo", False),
        ("CartPole-v1", "ppo", False),
    ],
)
def test_header_mentions_published_configuration(capsys, env, agent, expected):
    assert ("published configuration" in capture_header(capsys, env, agent=agent)) == expected
