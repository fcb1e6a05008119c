"""The observations that the collector stores in the rollout buffer, especially at episode boundaries."""

from unittest import mock

import numpy as np
import pytest
import torch

from tests.support import CPU, SMALL_FRAMES, make_smoke_config, start_trial
from wanderlust import MultiEnvParallel
from wanderlust.agents.on_policy.gae import estimate_values


def test_transitions_stay_within_episodes():
    with start_trial(make_smoke_config(env="Counter-v0", model="rnd", **{"env.max_steps": 3})) as trial:
        motivation = trial.agent.curiosity.motivation
        motivation.price = mock.Mock(wraps=motivation.price)
        for _ in range(2):
            motivation.price.reset_mock()
            trial.run_iteration()
            motivation.price.assert_called_once()
            (batch,) = motivation.price.call_args.args
            assert (batch.next_observations - batch.observations == torch.tensor([0, 0, 1])).all()
            assert batch.ended.any()
            assert not batch.ended.all()
            assert (batch.ended == (batch.actions == 1) | (batch.next_observations[:, 2] == 3)).all()
            assert (batch.first == (batch.observations[:, 2] == 0)).all()


def test_observations_match_emulator():
    settings = SMALL_FRAMES | {"env.max_steps": 20, "env.patience": None, "env.count": 3}  # all episodes end together
    config = make_smoke_config(env="MontezumaRevenge", model="baseline", **settings)
    with (
        start_trial(config) as trial,
        MultiEnvParallel("MontezumaRevenge", 3, workers=0, **config.env.get_options()) as envs,
    ):
        observations, _ = envs.reset(seed=0)
        trial.collector.collect(trial.agent.act)
        for step in trial.rollout.get_transitions().iter_chunks(3):
            np.testing.assert_array_equal(step.observations, observations)
            observations, *_, info = envs.step(step.actions.numpy())
            np.testing.assert_array_equal(step.next_observations, np.stack(info.get("final_obs", observations)))


@pytest.mark.parametrize("bootstrap", [False, True])
def test_only_truncations_are_bootstrapped(bootstrap):
    settings = {"env.max_steps": 2, "ppo.bootstrap_timeouts": bootstrap}
    config = make_smoke_config(env="Counter-v0", model="baseline", **settings)
    with start_trial(config) as trial:
        trial.collector.collect(trial.agent.act)
    # This critic returns the episode's step count, which is 2 in the final observation of a truncated episode.
    estimates = estimate_values(trial.rollout, lambda observations, *_: observations[:, 2:], config.ppo, CPU)
    outcomes = trial.rollout.outcomes
    assert (outcomes["truncated"] & outcomes["terminated"]).any()
    expected = 2 * bootstrap * (outcomes["truncated"] & ~outcomes["terminated"])
    np.testing.assert_array_equal(estimates.timeout_values[..., 0], expected)


def test_unique_observations_are_deduplicated():
    with start_trial(make_smoke_config(env="Endless-v0", model="baseline", **{"env.max_steps": 1000})) as trial:
        trial.collector.collect(trial.agent.act)
    batch = trial.rollout.get_transitions()
    observations, observation_indices, next_observation_indices = batch.get_unique_observations()
    assert len(observations) < 1.3 * len(batch)
    assert (observations[observation_indices] == batch.observations).all()
    assert (observations[next_observation_indices] == batch.next_observations).all()
