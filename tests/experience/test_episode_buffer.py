"""The Monte Carlo returns of episodes that span several rollouts."""

import numpy as np
import pytest
import torch

from wanderlust.experience.episode_buffer import EpisodeBuffer


def test_returns_match_reference_loop():
    rng = np.random.default_rng(0)
    gammas = [0.5, 0.9]
    rewards = rng.random((60, 3, 2))
    dones = rng.random((60, 3)) < 0.1
    episode_starts = np.vstack([np.ones((1, 3), bool), dones[:-1]])
    episode_starts[25] = True  # an external reset, which leaves some episodes unfinished

    buffer = EpisodeBuffer(gammas)
    actual = {}
    for start in range(0, 60, 5):
        time_slice = slice(start, start + 5)
        columns = {"index": torch.arange(3 * start, 3 * start + 15)}
        completed, returns = buffer.add_and_pop_completed(
            columns, rewards[time_slice], episode_starts[time_slice], dones[time_slice]
        )
        assert not actual.keys() & set(completed["index"].tolist())
        actual |= dict(zip(completed["index"].tolist(), returns.tolist(), strict=True))

    expected = {}
    for time_step, env_index in np.ndindex(60, 3):
        end_step = next((candidate for candidate in range(time_step, 60) if dones[candidate, env_index]), None)
        if end_step is not None and not time_step < 25 <= end_step:
            discounts = np.array(gammas) ** np.arange(end_step - time_step + 1)[:, None]
            expected[3 * time_step + env_index] = pytest.approx(
                (discounts * rewards[time_step : end_step + 1, env_index]).sum(0).tolist()
            )
    assert actual == expected
