"""PAIRED's regret, training loop and settings."""

from typing import NamedTuple

import numpy as np
import pytest
from torch import Tensor

from tests.support import make_smoke_config, read_rows, start_trial
from wanderlust import Experiment, load_config
from wanderlust.agents.on_policy.paired import compute_regret
from wanderlust.agents.on_policy.ppo import PPO
from wanderlust.envs.buffers import OUTCOME_DTYPE


def make_outcomes(*rewards_by_level):
    """Each argument lists one level's steps: the reward if the step ends an episode, and None otherwise."""
    rewards = np.array(rewards_by_level, float).T
    outcomes = np.zeros(rewards.shape, OUTCOME_DTYPE)
    outcomes["game_over"] = ~np.isnan(rewards)
    outcomes["reward"] = np.nan_to_num(rewards)
    return outcomes


def test_regret_uses_completed_episodes():
    antagonist = make_outcomes([0.5, None, 0.9, None], [None, None, None, 0], [None, 0.6, None, None])
    protagonist = make_outcomes([None, 0.6, 0, None], [None, 0.4, None, None], [None] * 4)
    assert compute_regret(antagonist, protagonist) == pytest.approx([0.9 - 0.3, -0.4, 0.6])


class RecordedUpdate(NamedTuple):
    agent: PPO
    outcomes: np.ndarray
    observations: Tensor
    episode_starts: np.ndarray


def test_shared_levels_and_adversary_reward(monkeypatch):
    updates = []
    update_policy = PPO.update_policy

    def record_update(agent, rollout, *args):
        observations = rollout.get_transitions().observations
        updates.append(RecordedUpdate(agent, rollout.outcomes.copy(), observations, rollout.episode_starts.copy()))
        update_policy(agent, rollout, *args)

    monkeypatch.setattr(PPO, "update_policy", record_update)
    settings = {"epochs": 1, "minibatch": None, "memory_size": 8, "adversary_epochs": 1, "adversary_memory_size": 8}
    env_settings = {"env.size": 3, "env.max_steps": 15, "env.count": 16}
    with start_trial(make_smoke_config(env="Maze", agent="paired", paired=settings, **env_settings)) as trial:
        trial.run_iteration()
        updates.clear()
        logs = trial.run_iteration()
        levels = [state[0] for state in trial.envs.state_dict()["envs"]]
    agent = trial.agent
    assert [update.agent for update in updates] == [agent.antagonist, agent.protagonist, agent.adversary]
    assert levels == [str(level) for level in agent._editor.get_levels()]
    assert trial.step == 2 * 2 * 16 * 32
    assert max(row["length"] for row in logs["episodes"]) == 15

    antagonist, protagonist, adversary = updates
    for student in (antagonist, protagonist):
        matches_initial_observation = student.observations.view(32, 16, -1) == antagonist.observations[:16]
        assert student.episode_starts[0].all()
        assert student.episode_starts[1:].any()
        assert matches_initial_observation[student.episode_starts].all()

    rewards = adversary.outcomes["reward"]
    assert adversary.outcomes["terminated"][-1].all()
    assert rewards[-1].any()
    assert not rewards[:-1].any()
    assert rewards[-1].tolist() == compute_regret(antagonist.outcomes, protagonist.outcomes).tolist()
    assert logs["updates"][0]["regret"] == pytest.approx(rewards[-1].mean())


def test_paper_preset_values():
    config = load_config("Maze", agent="paired", preset="paper")
    expected = {"lr": 1e-4, "max_grad_norm": 0.5, "minibatch": None, "epochs": 5, "memory_size": 256}
    expected |= {"gamma": 0.995, "gae_lambda": 0.98, "clip": 0.2, "entropy": 1e-3, "value_weight": 0.25}
    for settings in (config.learner, config.learner.make_adversary_settings()):
        assert {key: getattr(settings, key) for key in expected} == expected
    assert (config.env.count, config.env.size, config.env.view, config.env.walls) == (32, 13, 5, 25)
    assert (config.learner.rollout, config.learner.adversary_rollout, config.run.eval_episodes) == (256, 50, 10)
    assert (config.run.steps, config.run.eval_every) == (30_000 * 2 * 32 * 256, 250 * 2 * 32 * 256)


def test_budget_in_updates_or_steps(tmp_path):
    settings = {"epochs": 1, "memory_size": 8, "adversary_epochs": 1, "adversary_memory_size": 8}
    config = make_smoke_config(tmp_path, "Maze", agent="paired", paired=settings, run={"updates": 2})
    run_directory = Experiment(config).run().folder
    assert [row["step"] for row in read_rows(run_directory / "levels.csv")] == ["256", "512"]
    assert load_config(config=run_directory / "config.yaml", run={"updates": 3}).run.steps == 768
    assert load_config("Maze", agent="dr", preset="paper", steps=5).run.steps == 5
    with pytest.raises(ValueError, match="not both"):
        make_smoke_config(env="Maze", agent="paired", steps=9, run={"updates": 2})
