"""Evaluation episodes run in parallel, and their results are independent of worker processes and rendering."""

import contextlib
import multiprocessing

import gymnasium as gym
import numpy as np
import pytest
import torch

from tests.experiment.helpers import SMALL_ATARI, train_smoke_run
from tests.support import compute_fingerprint, make_smoke_config, start_trial
from tests.toy_envs import ActionRewardEnv
from wanderlust import Experiment
from wanderlust.cli import main
from wanderlust.envs.buffers import OUTCOME_DTYPE
from wanderlust.experiment.evaluation import active_envs, episodes
from wanderlust.experiment.evaluation.episodes import EnvPoolCache, EpisodeQuota, EpisodeResult
from wanderlust.experiment.evaluation.phase import run_evaluation_phase
from wanderlust.experiment.setup.resources import ResourceAllocation
from wanderlust.playback.agent_runner import AgentRunner
from wanderlust.playback.evaluation import evaluate_run

# Under this protocol, a lost life sets `terminated` but not `game_over`. Episodes of Breakout vary in length.
BREAKOUT_SETTINGS = SMALL_ATARI | {
    "motivation.encoder": "tiny",
    "env.protocol": "atari100k",
    "env.max_steps": 200,
    "env.count": 2,
    "steps": 64,
}


@pytest.fixture
def worker_counts(monkeypatch):
    """The worker count of each evaluation pool that has been created."""
    counts = []
    pool_class = episodes.EnvPool

    def create_pool(env_id, env_count, worker_count, timeout, **options):
        counts.append(worker_count)
        return pool_class(env_id, env_count, worker_count, timeout, **options)

    monkeypatch.setattr(episodes, "EnvPool", create_pool)
    return counts


@pytest.fixture
def rendered_frames(monkeypatch):
    """The shape of each frame that `--render` has sent to the window."""
    shapes = []
    window = contextlib.nullcontext(lambda frame, fps: shapes.append(frame.shape))
    monkeypatch.setattr("wanderlust.playback.window.open_window", lambda: window)
    return shapes


def run_test_command(capsys, path, *arguments):
    """Return the output of the `test` command."""
    capsys.readouterr()
    assert main(["test", str(path), *arguments]) == 0
    return capsys.readouterr().out


def test_quota_does_not_favour_short_episodes():
    quota = EpisodeQuota(env_count=2, episode_count=3)
    outcomes = np.zeros(2, OUTCOME_DTYPE)
    actual = []
    for step in range(1, 5):
        outcomes["score"] = step, 10
        outcomes["room"] = 1, step // 2
        outcomes["game_over"] = True, step == 4
        actual += quota.add_step(slice(0, 2), outcomes)
    assert actual == [
        EpisodeResult(number=1, score=1, length=1, room_count=1, truncated=False),
        EpisodeResult(number=2, score=2, length=1, room_count=1, truncated=False),
        EpisodeResult(number=3, score=40, length=4, room_count=3, truncated=False),
    ]


@pytest.mark.parametrize(
    ("env", "worker_setting", "episode_count", "expected"),
    [
        ("Pong", None, 10, None),
        ("Pong", 3, 10, 3),
        ("Pong", 0, 10, 0),
        ("Pong", 3, 1, 0),
        ("CartPole-v1", None, 10, 0),
        ("CartPole-v1", 3, 10, 3),
        ("SparseMaze", 3, 10, 0),
        ("Maze", 3, 10, 0),
    ],
)
def test_evaluation_worker_count(monkeypatch, env, worker_setting, episode_count, expected):
    monkeypatch.setattr(episodes, "EnvPool", lambda env_id, env_count, worker_count, timeout: worker_count)
    env_settings = make_smoke_config(env=env, **{"env.workers": worker_setting}).env
    assert EnvPoolCache().get_pool(env_settings, {}, episode_count) == expected


def test_evaluation_respects_core_allocation(worker_counts):
    config = make_smoke_config(env="Pong", **SMALL_ATARI | {"env.workers": None, "env.max_steps": 3, "env.count": 1})
    resources = ResourceAllocation(core_count=1, thread_count=1, device="cpu", lock_timeout=1)
    with start_trial(resources.apply_to_config(config)) as trial:
        assert len(trial.run_evaluation(2)) == 2
    assert worker_counts == [0]


def test_evaluation_reuses_workers(tmp_path, worker_counts):
    def train_run(directory_name, worker_count, **run_settings):
        settings = BREAKOUT_SETTINGS | {"env.workers": worker_count, "ppo.rollout": 16}
        return compute_fingerprint(train_smoke_run(tmp_path / directory_name, "Breakout", run=run_settings, **settings))

    existing_children = set(multiprocessing.active_children())
    in_process = train_run("in_process", 0, eval_every=32, eval_episodes=2)
    with_workers = train_run("with_workers", 1, eval_every=32, eval_episodes=2)
    without_evaluation = train_run("without_evaluation", 0)
    assert worker_counts == [0, 0, 1]
    assert set(multiprocessing.active_children()) <= existing_children
    assert in_process == with_workers
    assert len({row["length"] for row in with_workers["evaluations"]}) > 1
    assert all(with_workers[key] == without_evaluation[key] for key in ("weights", "updates", "episodes"))


@pytest.mark.parametrize("worker_count", [0, 1])
def test_env_migration_preserves_episodes(monkeypatch, worker_count):
    migrated_indices = []
    env_class = active_envs.SingleEnv

    def create_env(env_descriptor, env_index):
        migrated_indices.append(env_index)
        return env_class(env_descriptor, env_index)

    monkeypatch.setattr(active_envs, "SingleEnv", create_env)
    monkeypatch.setattr(episodes, "MAX_ENV_COUNT", 4)  # environment 0 runs two of the five episodes
    config = make_smoke_config(env="Breakout", **BREAKOUT_SETTINGS)
    env_settings = config.env.model_copy(update={"workers": worker_count})
    with start_trial(config) as trial, contextlib.closing(EnvPoolCache()) as pool_cache:
        monkeypatch.setattr(active_envs, "MIGRATION_COST_STEPS", 10**9)
        expected = run_evaluation_phase(trial.agent, env_settings, 5, 0, pool_cache)
        assert not migrated_indices
        monkeypatch.setattr(active_envs, "MIGRATION_COST_STEPS", 0)
        for _ in range(2):  # the pool is reusable after a migration
            assert run_evaluation_phase(trial.agent, env_settings, 5, 0, pool_cache) == expected
    assert 0 in migrated_indices


def test_temporary_pool_stops_its_workers():
    config = make_smoke_config(env="CartPole-v1")
    existing_children = set(multiprocessing.active_children())
    with start_trial(config) as trial:
        expected = run_evaluation_phase(trial.agent, config.env, 30, 0)
        actual = run_evaluation_phase(trial.agent, config.env.model_copy(update={"workers": 1}), 30, 0)
    assert actual == expected
    assert len(actual) == 30
    assert set(multiprocessing.active_children()) <= existing_children


def test_cli_scores_are_independent_of_workers(tmp_path, capsys, worker_counts):
    Experiment(make_smoke_config(tmp_path, "CartPole-v1", model="baseline", trials=2, steps=128)).run_all()
    expected = run_test_command(capsys, tmp_path, "--episodes", "3")
    assert run_test_command(capsys, tmp_path, "--episodes", "3", "--workers", "2") == expected
    assert worker_counts == [0, 0, 2]
    assert expected.count("episode 3:") == 2
    assert main(["test", str(tmp_path), "--workers", "-1"]) == 2


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Breakout", BREAKOUT_SETTINGS | {"ppo.memory": "gru", "ppo.memory_size": 16, "env.max_steps": 40}),
        ("CartPole-v1", {"agent": "iqn", "iqn.eval_epsilon": 0.5}),
        ("Collect-v0", {"env.max_steps": 10}),
        ("NoisyMaze", {"model": "dop", "env.max_steps": 10}),
        ("Pendulum-v1", {"env.max_steps": 5}),
    ],
)
def test_rendering_preserves_episodes(tmp_path, capsys, monkeypatch, rendered_frames, env, settings):
    monkeypatch.setattr(episodes, "MAX_ENV_COUNT", 2)  # environment 0 runs two of the three episodes
    # An intrinsic reward may advance the global RNG.
    monkeypatch.setattr(AgentRunner, "compute_intrinsic_reward", lambda *_: torch.rand(()).item())
    run_directory = train_smoke_run(tmp_path, env, **{"steps": 64} | settings)
    expected = run_test_command(capsys, run_directory, "--episodes", "3")
    assert run_test_command(capsys, run_directory, "--episodes", "3", "--render") == expected
    assert len(rendered_frames) == sum(int(text.split()[0]) for text in expected.split(" in ")[1:])


class UnseededEnv(ActionRewardEnv):
    """The observations do not depend on the seed."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.rng = np.random.default_rng()

    def step(self, action):
        return self.render(), 1.0, False, False, {}

    def render(self):
        return self.rng.integers(256, size=(40, 48, 3), dtype=np.uint8)


class RandomRewardEnv(UnseededEnv):
    """The constructor samples the reward from the global RNG, so it differs between the environments of a pool."""

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        self.reward = np.random.random()

    def step(self, action):
        return np.zeros((40, 48, 3), np.uint8), self.reward, False, False, {}


def train_in_custom_env(env_class, output_directory, monkeypatch):
    monkeypatch.setitem(gym.registry, "Custom-v0", gym.envs.registration.EnvSpec("Custom-v0", env_class))
    return train_smoke_run(output_directory, "Custom-v0", steps=32, **{"env.max_steps": 4, "ppo.rollout": 8})


def test_rendered_env_is_seeded_like_pool(tmp_path, monkeypatch, rendered_frames):
    run_directory = train_in_custom_env(RandomRewardEnv, tmp_path, monkeypatch)
    expected = evaluate_run(run_directory, 3, device="cpu").scores
    assert evaluate_run(run_directory, 3, render=True, device="cpu").scores == expected
    assert len(set(expected)) == 3


def test_unseeded_env_renders_with_warning(tmp_path, capsys, monkeypatch, rendered_frames):
    run_directory = train_in_custom_env(UnseededEnv, tmp_path, monkeypatch)
    output = run_test_command(capsys, run_directory, "--episodes", "2", "--render")
    assert output.count("is not deterministic") == 1
    assert output.count("score 4 in 4 steps") == 2
    assert len(rendered_frames) == 8
