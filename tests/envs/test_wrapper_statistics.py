"""The statistics of normalising wrappers are saved with the weights, and scores use the raw rewards."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward

from tests.support import compute_fingerprint, make_smoke_config, read_rows, start_trial
from tests.toy_envs import ConfigurableEnv
from wanderlust import Experiment, load_policy
from wanderlust.envs.wrappers.normalizers import merge_moments
from wanderlust.storage.tensor_files import load_state, save_state


class AlternatingEnv(gym.Env):
    """Observes 100 and then 300, so the mean is 200 and the std 100. The only step has the reward 7."""

    observation_space = gym.spaces.Box(0, 300, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([100]), {}

    def step(self, action):
        return np.float32([300]), 7.0, True, False, {}


class ObservationAsReward(gym.Wrapper):
    """Makes the score equal to the first normalised observation, which is -1 under the training statistics."""

    def reset(self, *, seed=None, options=None):
        self.first_observation, info = self.env.reset(seed=seed, options=options)
        return self.first_observation, info

    def step(self, action):
        observation, _, *remaining = self.env.step(action)
        return observation, float(self.first_observation[0]), *remaining


def make_normalized_env():
    return ObservationAsReward(NormalizeObservation(AlternatingEnv()))


def create_experiment(output_directory, env_id, **overrides):
    return Experiment(
        make_smoke_config(
            output_directory,
            env_id,
            **{"model": "baseline", "steps": 256, "ppo.epochs": 1, "ppo.minibatch": None} | overrides,
        )
    )


def get_first_observation(run, **options):
    with load_policy(run, **options).make_env() as env:
        return env.reset()[0].item()


def test_evaluation_uses_training_statistics(register_env, tmp_path):
    experiment = create_experiment(
        tmp_path, register_env(make_normalized_env), run={"eval_every": 256, "eval_episodes": 2}
    )
    result = experiment.run()
    scores = [float(row["score"]) for row in read_rows(result.folder / "evaluations.csv")]
    scores += experiment.test(result, episodes=2).scores
    scores += experiment.test(result, episodes=2, record=tmp_path / "steps.npz").scores
    assert scores == pytest.approx([-1] * 6, abs=0.02)


def test_loaded_statistics_are_frozen(register_env, tmp_path):
    run_directory = create_experiment(tmp_path, register_env(make_normalized_env)).run().folder
    for weights_path in (
        run_directory / "agent.safetensors",
        run_directory / "best.safetensors",
        max(run_directory.glob("*/step-*")),
    ):
        with load_policy(weights_path).make_env() as env:
            observations = [env.reset()[0].item() for _ in range(5)]
        assert observations == [observations[0]] * 5
        assert observations[0] == pytest.approx(-1, abs=0.04)


def test_weights_without_statistics_load(register_env, tmp_path):
    weights_path = create_experiment(tmp_path, register_env(make_normalized_env)).run().folder / "agent.safetensors"
    save_state(
        weights_path,
        {name: value for name, value in load_state(weights_path).items() if "wrapper_statistics" not in name},
    )
    assert get_first_observation(weights_path) == pytest.approx(0, abs=0.02)


def test_init_from_continues_statistics(register_env, tmp_path):
    env_id = register_env(make_normalized_env)
    source = create_experiment(tmp_path / "source", env_id).run().folder
    run_directory = create_experiment(tmp_path / "target", env_id, init_from=source).run().folder
    assert float(read_rows(run_directory / "episodes.csv")[0]["score"]) == pytest.approx(-1, abs=0.02)


def test_frozen_statistics_are_unchanged(register_env, tmp_path):
    def make_frozen_env():
        env = NormalizeObservation(AlternatingEnv())
        env.obs_rms.mean += 90
        env.update_running_mean = False
        return env

    assert get_first_observation(create_experiment(tmp_path, register_env(make_frozen_env)).run()) == pytest.approx(10)


def test_scores_use_raw_rewards(register_env, tmp_path):
    env_id = register_env(lambda: ClipReward(NormalizeReward(AlternatingEnv()), -3, 3))
    experiment = create_experiment(tmp_path, env_id, run={"eval_every": 256, "eval_episodes": 2})
    result = experiment.run()
    assert {(row["score"], row["reward"]) for row in read_rows(result.folder / "episodes.csv")} == {("7", "3")}
    assert [row["score"] for row in read_rows(result.folder / "evaluations.csv")] == ["7", "7"]
    assert experiment.test(result, episodes=2).scores == [7, 7]


def test_score_includes_skipped_frames(register_env):
    env_id = register_env(lambda: gym.wrappers.MaxAndSkipObservation(NormalizeReward(ConfigurableEnv()), skip=2))
    with start_trial(make_smoke_config(env=env_id, model="baseline")) as trial:
        assert {row["score"] for row in trial.run_iteration()["episodes"]} == {10}


def test_resume_is_exact(register_env, tmp_path):
    env_id = register_env(lambda: NormalizeReward(NormalizeObservation(ConfigurableEnv())))
    create_experiment(tmp_path / "resumed", env_id, steps=128).run()
    resumed_directory = create_experiment(tmp_path / "resumed", env_id).run().folder
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(
        create_experiment(tmp_path / "uninterrupted", env_id).run().folder
    )


def test_merge_moments_matches_pooled_samples():
    samples = [np.array([1.0, 3.0]), np.array([4.0, 8.0, 9.0, 11.0])]
    merged = merge_moments([{"mean": values.mean(), "var": values.var(), "count": len(values)} for values in samples])
    assert merged == pytest.approx({"mean": 6, "var": np.concatenate(samples).var(), "count": 3})
