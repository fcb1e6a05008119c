"""The self-imitation loss and buffer, and their use in training."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.support import (
    CPU,
    SMALL_FRAMES,
    compute_fingerprint,
    make_smoke_config,
    make_transitions,
    read_rows,
    start_trial,
)
from wanderlust import Experiment
from wanderlust.agents.on_policy.self_imitation import compute_self_imitation_loss
from wanderlust.experience.context import EnvContext
from wanderlust.experience.self_imitation_buffer import SelfImitationBuffer


def make_buffer(capacity, gamma=1):
    return SelfImitationBuffer(EnvContext((1,), (1,), 2, 1), capacity, gamma, CPU.device)


def add_rollout(buffer, rewards, done_rows=(), start_step=0):
    """Add one environment's rollout. Its observations and its column `step` count the steps from `start_step`."""
    steps = start_step + np.arange(len(rewards) + 1)
    transitions = make_transitions(torch.tensor(steps, dtype=torch.float32)[:, None], ended=done_rows)
    transitions.records["first"][0] = start_step == 0
    buffer.add(transitions, {"step": torch.tensor(steps[:-1, None]), "reward": torch.tensor(rewards).float()[:, None]})


def sample_returns_by_step(buffer):
    sample = buffer.sample(500)
    steps = sample.columns["step"].tolist()
    assert buffer.frame_store.read_stacks(sample.frame_slots)[:, 0].tolist() == steps
    return dict(zip(steps, sample.returns.tolist(), strict=True))


@pytest.mark.parametrize("floor", [0, 0.2])
def test_loss_gradients(floor):
    log_prob = torch.tensor([-1.0, -2.0, -3.0], requires_grad=True)
    values = torch.tensor([0.5, 2.0, 0.0], requires_grad=True)
    loss, advantages = compute_self_imitation_loss(log_prob, values, torch.tensor([1.0, 1.0, 5.0]), floor)
    loss.backward()
    assert advantages.tolist() == [0.5, 0, 1]
    assert_close(log_prob.grad, torch.tensor([-0.5, -floor, -1]) / 3)
    assert_close(values.grad, 0.01 * torch.tensor([-0.5, 0, -1]) / 3)  # the clipped gradient of 0.01 × ½ (R − V)²


def test_episode_is_stored_up_to_last_reward():
    buffer = make_buffer(100, gamma=0.5)
    add_rollout(buffer, [0, 1])
    assert len(buffer) == 0
    # The second episode has no reward, and the third is unfinished.
    add_rollout(buffer, [0, 2, -4, 0, 0, 1], done_rows=[2, 4], start_step=2)
    assert sample_returns_by_step(buffer) == {0: 0.5, 1: 1, 2: 0, 3: 0}  # the return of step 3 is 2 − 4 / 2


def test_reset_discards_unfinished_episode():
    buffer = make_buffer(100)
    add_rollout(buffer, [1, 1, 1])
    add_rollout(buffer, [0, 1], done_rows=[1])
    assert sample_returns_by_step(buffer) == {0: 1, 1: 1}


def test_evicts_lowest_reward_then_longest():
    buffer = make_buffer(7)
    add_rollout(buffer, [0, 3, 0, 1, 0, 2, 0, 0, 2], done_rows=[1, 3, 5, 8])
    assert sorted(sample_returns_by_step(buffer)) == [0, 1, 4, 5, 6, 7, 8]
    add_rollout(buffer, [0, 2, 0, 1], done_rows=[1, 3], start_step=9)
    assert sorted(sample_returns_by_step(buffer)) == [0, 1, 4, 5, 9, 10]
    assert buffer.min_episode_reward == 2


def test_long_episode_retains_last_steps():
    buffer = make_buffer(3)
    add_rollout(buffer, [0] * 9 + [1], done_rows=[9])
    assert sorted(sample_returns_by_step(buffer)) == [7, 8, 9]


def test_sampling_follows_priorities():
    buffer = make_buffer(9)
    add_rollout(buffer, [0, 0, 1], done_rows=[2])
    buffer.update_priorities(np.arange(3), np.array([1, 0.25, 0]))
    priorities = np.array([1, 0.25**0.6, 0.02**0.6])
    frequencies = np.bincount(buffer.sample(20_000).columns["step"]) / 20_000
    assert frequencies == pytest.approx(priorities / priorities.sum(), abs=0.01)


def test_sampled_stacks_match_observations():
    settings = SMALL_FRAMES | {"env.max_steps": 20, "env.patience": None, "ppo.rollout": 8}
    expected_stacks = []
    with start_trial(make_smoke_config(env="Breakout", model="baseline", **settings)) as trial:
        buffer = SelfImitationBuffer(trial.agent.context, 999, 1, CPU.device)
        for iteration in range(5):
            trial.collector.collect(trial.agent.act)
            transitions = trial.rollout.get_transitions()
            expected_stacks.extend(transitions.observations.permute(0, 2, 3, 1).numpy())
            buffer.add(transitions, {"step": 32 * iteration + torch.arange(32).view(8, 4), "reward": torch.ones(8, 4)})
    assert len(buffer) == 160
    sample = buffer.sample(400)
    actual_stacks = buffer.frame_store.read_stacks(sample.frame_slots)
    assert np.array_equal(actual_stacks, np.stack(expected_stacks)[sample.columns["step"]])


@pytest.mark.parametrize(
    ("env", "agent", "overrides"),
    [
        ("CartPole-v1", "reinforce", {}),
        (
            "Collect",
            "ppo",
            {"env.agents": 2, "ppo.memory": "gru", "ppo.memory_size": 8, "ppo.separate": False, "ppo.epochs": 1},
        ),
        (
            "Pixels/CartPole-v1",
            "a2c",
            {"env.frame_size": 16, "a2c.encoder": "tiny", "env.max_steps": 5, "a2c.rollout": 8},
        ),
    ],
)
def test_resume_is_exact(tmp_path, env, agent, overrides):
    settings = {
        "env.count": 2,
        "env.max_steps": 25,
        f"{agent}.imitation_updates": 2,
        f"{agent}.imitation_capacity": 40,
        f"{agent}.imitation_minibatch": 8,
    }

    def train_run(directory_name, iteration_count):
        config_values = {"agent": agent, "model": "baseline"} | settings | overrides
        step_count = iteration_count * 2 * config_values.get(f"{agent}.rollout", 32)
        config = make_smoke_config(tmp_path / directory_name, env, steps=step_count, **config_values)
        return Experiment(config).run().folder

    train_run("resumed", 1)
    uninterrupted_directory = train_run("uninterrupted", 3)
    assert compute_fingerprint(train_run("resumed", 3)) == compute_fingerprint(uninterrupted_directory)
    assert -math.inf < float(read_rows(uninterrupted_directory / "updates.csv")[-1]["imitation_log_prob"]) < 0


@pytest.mark.parametrize("layer_type", ["lstm", "lookup"])
def test_stored_state_reproduces_log_prob(layer_type):
    settings = {"memory": layer_type, "memory_size": 4, "imitation_updates": 1}
    with start_trial(make_smoke_config(env="CartPole-v1", model="baseline", ppo=settings)) as trial, torch.no_grad():
        (learner,) = trial.agent.auxiliary_learners
        trial.collector.collect(trial.agent.act)
        # A positive reward that encodes `log_prob`.
        learner.store_rollout(trial.rollout, trial.rollout.outputs["log_prob"] + 9)
        sample = learner.buffer.sample(200)
        columns = {name: torch.from_numpy(column) for name, column in sample.columns.items()}
        observations = torch.from_numpy(learner.buffer.frame_store.read_stacks(sample.frame_slots))
        distribution, _, _ = trial.agent(observations, columns["memory"], columns["first"])
    assert columns["memory"].any()
    assert_close(distribution.log_prob(columns["action"]) + 9, columns["reward"], rtol=0, atol=2e-6)


@pytest.mark.parametrize("agent", ["ppo", "reinforce_baseline"])
def test_centring_starts_with_first_episode(agent):
    """With one full-batch gradient step the probability ratios are 1, so the loss is minus the mean advantage."""

    def compute_policy_losses(centring):
        settings = {"imitation_updates": 1, "imitation_centring": centring, "standardise": False, "rollout": 8}
        if agent == "ppo":
            settings |= {"epochs": 1, "minibatch": None, "clip": 0.2}
        config = make_smoke_config(
            env="CartPole-v1", agent=agent, model="baseline", **{agent: settings, "env.max_steps": 4}
        )
        with start_trial(config) as trial:
            return [trial.run_iteration()["updates"][0]["policy_loss"] for _ in range(2)]

    centred_losses = compute_policy_losses(True)
    uncentred_losses = compute_policy_losses(False)
    assert centred_losses[0] == uncentred_losses[0] != 0
    assert abs(centred_losses[1]) < 0.05 * abs(uncentred_losses[1])
