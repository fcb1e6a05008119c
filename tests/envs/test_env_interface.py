"""The interface to a user's environment: seeds, resets, observations and `info`."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from tests.support import ROOT, compute_fingerprint, make_smoke_config, read_rows
from tests.toy_envs import ActionRecorderEnv, ConfigurableEnv
from wanderlust import Experiment, MultiEnvParallel, load_config, load_policy
from wanderlust.cli import main
from wanderlust.envs import tasks
from wanderlust.utils.errors import RunError, UserError

FIXTURE_DIRECTORY = ROOT / "tests" / "envs" / "fixtures"
IMAGE_SPACE = Box(0, 255, (4, 6, 3), np.uint8)


def create_experiment(output_directory, env_id, **overrides):
    return Experiment(
        make_smoke_config(
            output_directory,
            env_id,
            **{"model": "baseline", "steps": 128, "ppo.epochs": 1, "ppo.minibatch": None} | overrides,
        )
    )


class Int32SeedEnv(ConfigurableEnv):
    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 2**31
        return super().reset(seed=seed)


def test_seeds_fit_int32(register_env, tmp_path):
    env_id = register_env(Int32SeedEnv)
    experiment = create_experiment(tmp_path, env_id, model="rnd", run={"eval_every": 128, "eval_episodes": 2})
    result = experiment.run()
    assert experiment.test(result, episodes=2, record=tmp_path / "steps.npz").scores == [10, 10]
    with load_policy(result).make_env() as env, MultiEnvParallel(env_id, 8, workers=0) as envs:
        env.reset(seed=0)
        assert len(np.unique(envs.reset(seed=0)[0], axis=0)) == 8


@pytest.mark.parametrize("preset", ["quick", "paper", "rnd2018"])
def test_seed_bits_by_preset(register_env, preset):
    assert [load_config(env_id, "baseline", preset).env.seed_bits for env_id in (register_env(), "CartPole-v1")] == [
        31,
        63,
    ]


def test_pixel_env_seeds_fit_int32(register_env):
    env_id = tasks.register_pixels(register_env(Int32SeedEnv, frame=np.full((8, 8, 3), 9, np.uint8)))
    try:
        with MultiEnvParallel(env_id, 4, workers=0) as envs:
            assert (envs.reset(seed=0)[0] == 9).all()
    finally:
        del gym.registry[env_id]


def test_resume_run_with_63_bit_seeds(tmp_path):
    """Commit b5af4b0 wrote the run, and produced the expected logs by resuming it.
    Dice-v0 ignores actions, so those logs depend on the seeds and not on the CPU."""
    directory = shutil.copytree(FIXTURE_DIRECTORY / "dice_run", tmp_path / "run")
    assert main(["--config", str(directory / "config.yaml"), "--steps", "64"]) == 0
    for log_name in ("episodes", "evaluations"):
        expected_rows = read_rows(FIXTURE_DIRECTORY / f"dice_{log_name}.csv")
        assert compute_fingerprint(directory)[log_name] == [
            {key: row[key] for key in row if key != "seconds"} for row in expected_rows
        ]


@pytest.mark.parametrize("seed", [None, 3])
def test_make_env_does_not_autoreset(register_env, tmp_path, seed):
    class ResetCountEnv(ActionRecorderEnv):
        reset_count = 0

        def reset(self, *, seed=None, options=None):
            self.reset_count += 1
            return super().reset(seed=seed)[0], {"reset_count": self.reset_count}

    reset_counts = []
    with load_policy(create_experiment(tmp_path, register_env(ResetCountEnv, length=1)).run()).make_env() as env:
        for _ in range(3):
            reset_counts.append(env.reset(seed=seed)[1]["reset_count"])
            assert env.step(0)[2]
    assert reset_counts == [1, 2, 3]


def reset_with_observation(register_env, space, observation):
    class ConstantEnv(ActionRecorderEnv):
        def get_observation(self):
            return observation

    with MultiEnvParallel(register_env(ConstantEnv, observation_space=space), 1, workers=0, keep_images=True) as envs:
        return envs.reset(seed=0)[0][0]


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (IMAGE_SPACE, np.full((4, 6, 3), 0.5), "float64 value 0.5"),
        (IMAGE_SPACE, np.full((4, 6, 3), 256), "int64 value 256"),
        (IMAGE_SPACE, np.full((4, 6, 3), np.nan), "float64 value nan"),
        (IMAGE_SPACE, np.zeros((4, 6), np.uint8), r"shape \(4, 6\)"),
        (IMAGE_SPACE, np.zeros((6, 4, 3), np.uint8), r"shape \(6, 4, 3\)"),
        (Box(0, 9, (2,), np.int64), [1.0, 2.5], "float64 value 2.5"),
        (Box(0, 1, (3,)), 0.5, r"shape \(\)"),
        (Discrete(4), -1, "value -1"),
        (MultiDiscrete([2, 3]), np.array([2, 1]), r"value array\(\[2, 1\]\)"),
        (Dict(image=IMAGE_SPACE, state=Discrete(2)), {"image": np.full((4, 6, 3), -1), "state": 0}, "int64 value -1"),
    ],
)
def test_lossy_observation_is_rejected(register_env, space, observation, message):
    with pytest.raises(RunError, match=message):
        reset_with_observation(register_env, space, observation)


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (IMAGE_SPACE, np.full((4, 6, 3), 200.0), np.full((3, 4, 6), 200)),
        (IMAGE_SPACE, np.full((3, 4, 6), 200), np.full((3, 4, 6), 200)),
        (Box(0, 1, (2,)), [[0.5], [2]], [0.5, 2]),
        (Discrete(3, start=-1), np.array([-1]), [1, 0, 0]),
    ],
)
def test_lossless_observation_is_accepted(register_env, space, observation, expected):
    np.testing.assert_array_equal(reset_with_observation(register_env, space, observation), expected)


def test_policy_rejects_raw_discrete_states(register_env, tmp_path):
    policy = load_policy(
        create_experiment(tmp_path, register_env(ActionRecorderEnv, observation_space=Discrete(3))).run()
    )
    for raw_states in ([0, 0, 0], [0, 1, 0], [2.0, 0.0, 1.0], [[0, 1, 2]]):
        with pytest.raises(ValueError, match="one-hot"):
            policy.act(raw_states)
    assert np.shape(policy.act([0.0, 1.0, 0.0])) == ()
    assert policy.act(np.eye(3, dtype=int)).shape == (3,)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 1.75], float),
        ([True, 3], int),
        ([np.float32(1), 0.1], float),
        ([np.uint8([1]), np.array([-300])], int),
        ([0.5, 2**60 + 1], object),
        ([1, "text"], object),
        ([1, None], object),
        ([{"a": 1}, 2], object),
        ([np.zeros(2), np.ones(1)], object),
    ],
)
def test_vector_info_preserves_values(register_env, values, dtype):
    class InfoEnv(ActionRecorderEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], {"value": values[seed], "nested": {"value": values[seed]}}

    with MultiEnvParallel(register_env(InfoEnv), 2, workers=0) as envs:
        info = envs.reset(seed=[0, 1])[1]
    for column in (info["value"], info["nested"]["value"]):
        assert column.dtype == dtype
        np.testing.assert_equal(list(column), values)


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"reward+": 1, "reward-": 2}, {"reward_plus": "1", "reward_minus": "2"}),
        ({"reward+": 1}, {"info_reward": "1"}),
        ({"Hits": 1, "hits": 2}, {"hits_2": "1", "hits": "2"}),
        ({"a": {"b": 1}, "a b": 2, "a_b": 3}, {"a_b_2": "1", "a_space_b": "2", "a_b": "3"}),
        ({"score": 1, "info_score": 2, "%": 3}, {"info_score_2": "1", "info_score": "2", "percent_sign": "3"}),
    ],
)
def test_info_keys_get_distinct_columns(register_env, tmp_path, info, expected):
    row = read_rows(
        create_experiment(tmp_path, register_env(ActionRecorderEnv, info=info)).run().folder / "episodes.csv"
    )[0]
    assert dict(list(row.items())[9:]) == expected


def test_info_columns_persist_after_resume(register_env, tmp_path):
    info = {"gain+": 1}
    env_id = register_env(lambda: ActionRecorderEnv(info=info))
    create_experiment(tmp_path, env_id).run()
    info.clear()
    info["gain-"] = 2
    rows = read_rows(create_experiment(tmp_path, env_id, steps=256).run().folder / "episodes.csv")
    assert {(row["gain"], row["gain_minus"]) for row in rows} == {("1", ""), ("", "2")}


class LegacyResetSignatureEnv(ConfigurableEnv):
    def reset(self):
        return self.get_observation()


class LegacyResetResultEnv(ConfigurableEnv):
    def reset(self, **kwargs):
        return 0.0, 1.0


class LegacyStepEnv(ConfigurableEnv):
    def step(self, action):
        return self.get_observation(), 1.0, True, {}


class LegacyBaseClassEnv:
    pass


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        (LegacyResetSignatureEnv, "keywords seed and options"),
        (LegacyResetResultEnv, r"must return \(observation, info\)"),
        (LegacyStepEnv, "terminated, truncated"),
        (lambda: gym.wrappers.NormalizeReward(LegacyStepEnv()), "terminated, truncated"),
        (LegacyBaseClassEnv, "inherit from gymnasium.Env"),
    ],
)
def test_legacy_gym_interface_is_reported(register_env, tmp_path, entry_point, message):
    with pytest.raises(UserError, match=f"legacy Gym.*{message}"):
        create_experiment(tmp_path, register_env(entry_point), **{"env.max_steps": 5}).run()


def test_wrapper_can_convert_legacy_interface(register_env, tmp_path):
    class StepConverter(gym.Wrapper):
        def step(self, action):
            observation, reward, done, info = self.env.step(action)
            return observation, reward, done, False, info

    assert create_experiment(tmp_path, register_env(lambda: StepConverter(LegacyStepEnv()))).run().score == 1
