"""The checks that run before a trial allocates memory or writes files."""

import pytest

from tests.support import AGENTS, make_smoke_config, start_trial
from wanderlust import Experiment, load_config
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.experiment.setup import preflight
from wanderlust.experiment.setup.memory_estimate import SupportsPairwiseBytes, SupportsTrainingBytes

EXTRA_ENVS_BY_FAMILY = {
    "value": ["Pong", "MinAtar/Freeway-v1"],
    "on_policy": ["Pendulum-v1"],
    "control": ["Pixels/Pendulum-v1"],
}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pong", {"agent": "q_learning"}, "not images.*The compatible agents are ppo, a2c,.*ot_rainbow.$"),
        (
            "CartPole-v1",
            {"agent": "td3"},
            "td3 needs bounded continuous actions.*compatible agents are ppo,.*tree_backup.$",
        ),
        ("Pendulum-v1", {"agent": "dqn"}, "dqn needs discrete.*memory, ddpg, td3, sac.$"),
        ("Pendulum-v1", {"model": "dop"}, "needs discrete actions"),
        (
            "Collect-v0",
            {"agent": "dqn", "env.agents": 2},
            "compatible agents are ppo, a2c, paac, actor_critic, memory.$",
        ),
        ("SparseMaze", {"agent": "paired"}, "needs --env Maze"),
        ("FrozenLake-v1", {"agent": "value_iteration"}, "deterministic transition table"),
        ("Taxi-v4", {"agent": "value_iteration", "model": "count"}, "cannot use an intrinsic reward"),
        ("Collect-v0", {"agent": "sarsa"}, "no bounds"),
        ("Acrobot-v1", {"agent": "sarsa", "sarsa.bins": 100}, "Use fewer bins"),
        ("CartPole-v1", {"agent": "sarsa", "sarsa.bins": [2, 2]}, "1 or 4 values"),
        ("Pong", {"agent": "dqn", "model": "sr_rnd"}, "variant of ppo"),
        ("Pong", {"agent": "dqn", "ppo.lr": 1}, "Did you mean dqn.lr"),
        ("Pong", {"agent": "dqn", "dqn.atoms": 3}, "unknown setting dqn.atoms"),
        ("Pong", {"agent": "a2c", "a2c.epochs": 3}, "a2c means a2c.epochs=1"),
        ("Pong", {"agent": "dqn", "dqn.capacity": 9}, "two rollouts"),
        ("Pong", {"agent": "dqn", "dqn.capacity": "5b", "steps": "5b"}, "GB of memory"),
        ("Pong", {"agent": "dqn", "preset": "rnd2018"}, "no settings for dqn here. Choose from quick, paper"),
        ("Pong", {"agent": "memory"}, "memory needs observations that are not images"),
        ("CartPole-v1", {"agent": "dqn", "dqn.augment": True}, "augment needs images"),
        ("Maze", {"agent": "dr", "env.eval_levels": ["Room"]}, "Did you mean Rooms"),
        ("Maze", {"agent": "sarsa"}, "at most 16 dimensions"),
        ("Maze", {"agent": "paired", "env.max_steps": 33}, "must be at least env.max_steps"),
        ("Pong", {"agent": "reinforce", "env.count": 512, "env.max_steps": 27_000}, "GB of memory"),
        ("Maze", {"agent": "dr", "env.view": 4}, "odd"),
        ("Pixels/Pong", {}, "needs a Gymnasium id"),
    ],
)
def test_invalid_config_writes_nothing(tmp_path, env, settings, message):
    with pytest.raises(ValueError, match=message):
        Experiment(make_smoke_config(tmp_path, env, **settings)).run()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_presets_are_feasible_for_all_agents(preset, monkeypatch):
    monkeypatch.setattr(preflight, "get_usable_memory", lambda: 16 * 10**9)
    for agent, default_env in AGENTS.items():
        for env in (default_env, *EXTRA_ENVS_BY_FAMILY.get(get_agent_specs()[agent].family, ())):
            config = load_config(env, agent=agent, preset=preset, device="cpu")
            preflight.check_feasibility(config)
            assert config.model == ("cnd" if agent == "ppo" else "baseline")


@pytest.mark.parametrize("protocol", [SupportsTrainingBytes, SupportsPairwiseBytes])
def test_modules_implement_memory_protocols(protocol):
    with start_trial(make_smoke_config(model="snd_std")) as trial:
        assert any(isinstance(module, protocol) for module in trial.agent.modules())
