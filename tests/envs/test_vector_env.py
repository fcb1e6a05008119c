"""`MultiEnvParallel` implements Gymnasium's `VectorEnv` interface."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from wanderlust import MultiEnvParallel
from wanderlust.utils.errors import UserError

ADDED_INFO_KEYS = {"score", "game_over", "_score", "_game_over"}


def assert_same_taxi_result(actual, expected):
    """Compare results of `reset` or `step`, after decoding the one-hot observations and removing the added keys."""
    observations, *other_arrays, info = actual
    *expected_arrays, expected_info = expected
    info = {key: value for key, value in info.items() if key not in ADDED_INFO_KEYS}
    if "final_obs" in info:
        states = [None if one_hot is None else int(one_hot.argmax()) for one_hot in info["final_obs"]]
        info["final_obs"] = np.array(states, object)
    assert data_equivalence(info, expected_info, exact=True)
    for array, expected_array in zip([observations.argmax(1), *other_arrays], expected_arrays, strict=True):
        np.testing.assert_array_equal(array, expected_array)


@pytest.mark.parametrize("worker_count", [0, 2])
def test_matches_sync_vector_env(worker_count):
    vector_options = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    reference = gym.make_vec("Taxi-v4", 3, "sync", vector_options, max_episode_steps=4)
    masked_resets = {1: ([1, 2, None], [False, True, False]), 6: (None, [True, True, False])}  # step: (seed, mask)
    with MultiEnvParallel("Taxi-v4", 3, workers=worker_count, max_steps=4) as envs:
        observations, info = envs.reset(seed=[7, 7, 8])
        assert_same_taxi_result((observations, info), reference.reset(seed=[7, 7, 8]))
        assert info["action_mask"].shape == (3, 6)
        np.testing.assert_array_equal(observations[0], observations[1])
        for step, actions in enumerate(np.random.default_rng(0).integers(6, size=(14, 3))):
            assert_same_taxi_result(envs.step(actions), reference.step(actions))
            if step in masked_resets:
                seed, mask = masked_resets[step]
                actual = envs.reset(seed=seed, options={"reset_mask": np.array(mask)})
                expected = reference.reset(seed=seed, options={"reset_mask": np.array(mask)})
                assert_same_taxi_result(actual, expected)


def test_atari_lives_and_final_info(atari_factory):
    reference = atari_factory("Breakout")
    with MultiEnvParallel("Breakout", 1, workers=0, frame_size=16) as envs:
        assert envs.reset(seed=[3])[1]["lives"].tolist() == [reference.reset(seed=3)[1]["lives"]] == [5]
        lives = []
        while "final_info" not in (info := envs.step([1])[-1]):
            lives.append(info["lives"][0])
            assert lives[-1] == reference.step(1)[-1]["lives"]
    assert set(lives) == {5, 4, 3, 2, 1}
    assert info["game_over"][0]
    assert info["lives"][0] == 5
    assert info["final_info"]["lives"][0] == 0


@pytest.mark.parametrize("env_id", ["NoisyMaze", "Maze", "Pong"])
def test_reset_mask_skips_other_envs(env_id):
    action_sequence = np.random.default_rng(0).integers(3, size=(20, 2))
    with (
        MultiEnvParallel(env_id, 2, workers=0, max_steps=15) as envs,
        MultiEnvParallel(env_id, 2, workers=0, max_steps=15) as reference,
    ):
        initial_observations, _ = envs.reset(seed=[1, 2])
        reference.reset(seed=[1, 2])
        for actions in action_sequence[:10]:
            envs.step(actions)
            reference.step(actions)
        observations, info = envs.reset(seed=[1, 9], options={"reset_mask": np.array([True, False])})
        np.testing.assert_array_equal(observations[0], initial_observations[0])
        assert info["_score"].tolist() == [True, False]

        infos = []
        for actions in action_sequence[10:]:
            observations, *_, info = envs.step(actions)
            np.testing.assert_array_equal(observations[1], reference.step(actions)[0][1])
            infos.append(info)
    time_limit_info = infos[4]  # step 15 of the environment that was not reset
    assert time_limit_info["_final_info"].tolist() == [False, True]
    assert time_limit_info["final_info"]["game_over"].tolist() == [False, True]


def test_dict_info_to_list_preserves_env_score():
    with MultiEnvParallel("Echo-v0", 2, workers=0, length=1, info={"score": 9}) as envs:
        wrapped_envs = gym.wrappers.vector.DictInfoToList(envs)
        wrapped_envs.reset(seed=0)
        assert [info["final_info"] for info in wrapped_envs.step([0, 0])[-1]] == [{"score": 9}] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": [1]}, "seed must have 2 entries, got 1"),
        ({"seed": [1, -1]}, "entry of seed must be .* got -1"),
        ({"options": {"reset_mask": [0, 1]}}, "reset_mask must be 2 booleans"),
        ({"options": {"reset_mask": [False, True]}}, "reset_mask must select all environments"),
        ({"options": {"low": 0}}, "only reset_mask, got 'low'"),
    ],
)
def test_invalid_reset_is_rejected(arguments, message):
    with MultiEnvParallel("CartPole-v1", 2, workers=0) as envs, pytest.raises(UserError, match=message):
        envs.reset(**arguments)
