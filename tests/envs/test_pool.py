"""The environment pool: results, worker failures and process cleanup."""

import functools
import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from tests.support import ROOT, run_python, wait_until
from wanderlust import MultiEnvParallel
from wanderlust.envs.pool import EnvPool
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.seeds import derive_seed

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the memory maps of processes")
ATARI_GAME = "MontezumaRevenge"
ATARI_OPTIONS = {"frame_size": 32, "max_steps": 20}


@pytest.fixture(scope="module")
def atari_envs():
    """Four Atari environments in three workers. The tests share them, because each worker takes seconds to start."""
    with MultiEnvParallel(ATARI_GAME, 4, workers=3, **ATARI_OPTIONS) as envs:
        yield envs


def run_random_steps(envs, step_count, seed=0):
    """Return the results of `step_count` steps with random actions, in a form that supports `==`."""
    rng = np.random.default_rng(seed)
    results = []
    for _ in range(step_count):
        actions = rng.integers(envs.single_action_space.n, size=envs.num_envs)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        final_observations = [array.tobytes() for array in info.get("final_obs", []) if array is not None]
        results.append(
            (observations.tobytes(), rewards.tolist(), terminated.tolist(), truncated.tolist(), final_observations)
        )
    return results


def assert_same_results(envs, reference):
    """Assert that both vector environments agree after the same reset, and after a state transfer."""
    envs.reset(seed=0)
    reference.reset(seed=0)
    assert run_random_steps(envs, 40) == run_random_steps(reference, 40)
    run_random_steps(envs, 7)  # so that the states differ, and the transfer is in the middle of an episode
    reference.load_state_dict(envs.state_dict())
    assert run_random_steps(envs, 50, seed=1) == run_random_steps(reference, 50, seed=1)


def test_autoreset_affects_only_done_envs(atari_envs):
    actions = [3, 4, 5, 11]
    initial_observations, _ = atari_envs.reset(seed=0)
    for _ in range(10):
        atari_envs.step(actions)
    state = atari_envs.state_dict()
    for row in (1, 3):
        state["envs"][row]["steps"] = ATARI_OPTIONS["max_steps"] - 1
    atari_envs.load_state_dict(state)
    previous_observations = state["observations"]

    observations, _, terminated, truncated, info = atari_envs.step(actions)
    assert truncated.tolist() == info["_final_obs"].tolist() == [False, True, False, True]
    assert not terminated.any()
    for row in (0, 2):
        np.testing.assert_array_equal(observations[row, :3], previous_observations[row, 1:])
    for row in (1, 3):
        np.testing.assert_array_equal(observations[row], initial_observations[row])
        np.testing.assert_array_equal(info["final_obs"][row][:3], previous_observations[row, 1:])
        assert (previous_observations[row, -1] != initial_observations[row, -1]).any()


def test_atari_is_independent_of_worker_count(atari_envs):
    with MultiEnvParallel(ATARI_GAME, 4, workers=0, **ATARI_OPTIONS) as reference:
        assert_same_results(atari_envs, reference)


def test_pool_matches_single_envs(atari_envs, atari_factory):
    single_envs = [atari_factory(ATARI_GAME, **ATARI_OPTIONS) for _ in range(4)]
    atari_envs.reset(seed=5)
    for index, env in enumerate(single_envs):
        env.reset(seed=derive_seed(5, "env", index))
    for actions in np.random.default_rng(0).integers(18, size=(60, 4)):
        observations = atari_envs.step(actions)[0]
        for env, action, actual in zip(single_envs, actions, observations, strict=True):
            expected, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                expected, _ = env.reset()
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("env_id", "env_count", "worker_count"),
    [("CartPole-v1", 2, 7), ("NoisyMaze", 5, 2)],
    ids=["more workers than environments", "uneven shards"],
)
def test_results_are_independent_of_workers(env_id, env_count, worker_count):
    with (
        MultiEnvParallel(env_id, env_count, workers=worker_count, max_steps=15) as envs,
        MultiEnvParallel(env_id, env_count, workers=0, max_steps=15) as reference,
    ):
        assert_same_results(envs, reference)


# With 6 environments, most workers have rows in one group. With 11, all have rows in both.
@pytest.mark.parametrize("env_count", [6, 11])
def test_overlapping_groups_match_serial_steps(env_count):
    with (
        closing(EnvPool("ActionReward-v0", env_count, workers=5, timeout=120)) as pool,
        closing(EnvPool("ActionReward-v0", env_count, workers=0, timeout=120)) as reference,
    ):
        pool.reset(0)
        reference.reset(0)
        for step, actions in enumerate(np.random.default_rng(0).integers(3, size=(100, env_count))):
            reference.set_actions(slice(None), actions)
            reference.step()
            for group, rows in enumerate(pool.groups):
                pool.set_actions(rows, actions[rows])
                pool.start_step(group)
            if step % 10 == 9:  # skips `finish_step`, as a KeyboardInterrupt would
                np.testing.assert_array_equal(pool.state_dict()["observations"], reference.buffers.observations)
                continue
            for group, rows in enumerate(pool.groups):
                pool.finish_step(group)
                assert pool.buffers.outcomes["reward"][rows].tolist() == actions[rows].tolist()
                np.testing.assert_array_equal(pool.buffers.observations[rows], reference.buffers.observations[rows])


def test_env_seeds_are_reproducible_and_unique():
    with MultiEnvParallel("Counter-v0", 8, workers=0) as envs:
        random_ids = [envs.reset(seed=seed)[0][:, 0].tolist() for seed in (0, 1, 2, 3, 4, 0)]
    assert random_ids[0] == random_ids[5]
    assert len(set(np.ravel(random_ids[:5]))) == 40


def test_observation_formats():
    with MultiEnvParallel("Colours-v0", 2, workers=0) as envs:
        observations, _ = envs.reset(seed=0)
        assert observations.shape == (2, 3, 40, 48)
        assert observations[0, :, 5, 5].tolist() == [10, 20, 30]
    with MultiEnvParallel("FrozenLake-v1", 2, workers=0) as envs:
        assert envs.reset(seed=0)[0].tolist() == [[1] + [0] * 15] * 2
    with MultiEnvParallel("Pendulum-v1", 2, workers=0) as envs:
        envs.reset(seed=0)
        assert envs.step(np.ones((2, 1)))[0] in envs.observation_space


@pytest.mark.parametrize(
    ("env_count", "worker_count", "message"), [(0, 0, "count must be >= 1, got 0"), (1, -1, "workers must .* got -1")]
)
def test_invalid_counts_are_rejected(env_count, worker_count, message):
    with pytest.raises(UserError, match=message):
        MultiEnvParallel("Counter-v0", env_count, workers=worker_count)


@pytest.mark.parametrize("actions", [[0], [0, 2], [0.5, 1]])
def test_invalid_actions_are_rejected(actions):
    with MultiEnvParallel("Counter-v0", 2, workers=0) as envs, pytest.raises(ValueError, match="actions must be 2"):
        envs.step(actions)


def test_workers_do_not_import_torch():
    assert "torch" in sys.modules
    with MultiEnvParallel("Counter-v0", 1, workers=1, fault="report torch") as envs:
        envs.reset(seed=0)
        assert envs.step([0])[1].tolist() == [0]


def test_script_env_without_main_guard(tmp_path):
    path = tmp_path / "script.py"
    path.write_text("""
import gymnasium as gym
import wanderlust

class ScriptEnv(gym.Env):
    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 1, {}

gym.register("Script-v0", ScriptEnv)
print(wanderlust.MultiEnvParallel("Script-v0", 1, workers=1).reset()[0].tolist())
""")
    assert run_python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')") == "[[0.0, 1.0]]\n"


@pytest.mark.parametrize(
    ("fault", "timeout", "message"),
    [("raise", 120, "ZeroDivisionError"), ("exit", 120, "exit status 7"), ("hang", 0.3, "hung")],
)
def test_worker_failure_is_reported(monkeypatch, fault, timeout, message):
    monkeypatch.setattr("wanderlust.envs.workers._STOP_TIMEOUT_SECONDS", 0.1)
    with MultiEnvParallel("Counter-v0", 2, workers=2, timeout=timeout, fault=fault) as envs:
        envs.reset(seed=0)
        processes = [worker.process for worker in envs._pool._backend._workers]
        with pytest.raises(RuntimeError, match=message):
            envs.step([0, 0])
    assert not any(process.is_alive() for process in processes)


@pytest.mark.parametrize("killed_index", [0, 4])  # in the barrier's broadcast tree, worker 0 wakes worker 4
def test_killed_worker_is_reported(killed_index):
    with closing(EnvPool("Counter-v0", 5, workers=5, timeout=3600)) as pool:
        pool.reset(0)
        processes = [worker.process for worker in pool._backend._workers]
        processes[killed_index].kill()
        processes[killed_index].join()
        for method in (pool.step, pool.step, pool.render):
            with pytest.raises(RunError, match="worker died"):
                method()
    assert [process.exitcode == 0 for process in processes] == [index != killed_index for index in range(5)]


@requires_linux
@pytest.mark.parametrize("direction", ["request", "reply"])
def test_transfer_with_stopped_worker_times_out(direction):
    payload = bytes(10**7)  # larger than the socket's buffer
    with closing(EnvPool("SparseMaze", 1, workers=1, timeout=0.5)) as pool:
        pool.reset(0)
        (worker,) = pool._backend._workers
        if direction == "reply":
            job = functools.partial(slice, payload)  # its result contains the payload
            worker.send_request(60, 0, "run_jobs", [job])
            assert worker.poll_result(60)
            transfer = functools.partial(worker.receive_result, 0.5)
        else:
            transfer = functools.partial(pool.run_jobs, [payload])
        os.kill(worker.process.pid, signal.SIGSTOP)
        with pytest.raises(RunError, match=r"hung.*0\.5 s"):
            transfer()
    assert worker.process.exitcode == -signal.SIGKILL


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@requires_linux
def test_killed_parent_leaks_no_resources():
    script = """
import tests.toy_envs
import wanderlust

envs = wanderlust.MultiEnvParallel("Counter-v0", 2, workers=2, fault="hang")
envs.reset(seed=0)
print(flush=True)
envs.step([0, 0])
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        shared_paths = [entry.path for entry in psutil.Process(parent.pid).memory_maps() if "pym-" in entry.path]
        os.kill(parent.pid, signal.SIGKILL)
        _, stderr = parent.communicate(timeout=20)
    assert stderr == b""  # the resource tracker prints a warning for each leaked resource
    wait_until(lambda: all(map(has_exited, children)), timeout=20)
    assert len(children) >= 2
    assert shared_paths
    assert not any(map(os.path.exists, shared_paths))


@requires_linux
def test_full_dev_shm_and_exit_without_close():
    script = """
import os, types
import psutil
import wanderlust

os.statvfs = lambda path: types.SimpleNamespace(f_bavail=0, f_frsize=4096)
envs = wanderlust.MultiEnvParallel("SparseMaze", 64, workers=1)
print(envs.reset(seed=0)[0].max())
for entry in psutil.Process().memory_maps():
    if "pym-" in entry.path:
        print(entry.path)
"""
    max_pixel, *shared_paths = run_python(script).splitlines()
    assert max_pixel == "255"
    assert shared_paths
    assert not any(path.startswith("/dev/shm") for path in shared_paths)
