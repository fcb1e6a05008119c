"""Environments that share an instance, or that allow only one instance in a process."""

import threading

import gymnasium as gym
import pytest

from tests.support import make_smoke_config, start_trial
from tests.toy_envs import ConfigurableEnv, ExclusiveEnv, GlobalStateEnv
from wanderlust import Experiment, MultiEnvParallel
from wanderlust.utils.errors import UserError


@pytest.mark.parametrize("wrap_env", [lambda env: env, gym.Wrapper], ids=["bare", "wrapped"])
def test_shared_instance_is_rejected(register_env, wrap_env):
    instance = ConfigurableEnv()
    env_id = register_env(lambda: wrap_env(instance))
    with pytest.raises(UserError, match="instance that is already in use"):
        MultiEnvParallel(env_id, 2, workers=0)
    with MultiEnvParallel(env_id, 1, workers=0), pytest.raises(UserError, match="instance that is already in use"):
        MultiEnvParallel(env_id, 1, workers=0)


@pytest.mark.parametrize("acquire_in", ["__init__", "reset"])
def test_evaluation_with_exclusive_env(register_env, acquire_in):
    env_id = register_env(ExclusiveEnv, acquire_in=acquire_in)
    with start_trial(make_smoke_config(env=env_id, model="baseline", **{"env.count": 1})) as trial:
        assert [row["score"] for row in trial.run_evaluation(2)] == [10, 10]
        assert {row["score"] for row in trial.run_iteration()["episodes"]} == {10}


@pytest.mark.parametrize(("env_class", "record"), [(ExclusiveEnv, True), (GlobalStateEnv, False)])
def test_playback_isolates_instances(register_env, tmp_path, env_class, record):
    settings = {"env.count": 1, "env.workers": 1, "steps": 32}
    experiment = Experiment(make_smoke_config(tmp_path, register_env(env_class), model="baseline", **settings))
    record_path = tmp_path / "steps.npz" if record else None
    assert experiment.test(experiment.run(), episodes=2, record=record_path).scores == [10, 10]


def test_unpicklable_env_evaluates_in_process(register_env):
    lock = threading.Lock()
    env_id = register_env(lambda: ConfigurableEnv(frame=lock))
    with start_trial(make_smoke_config(env=env_id, model="baseline", **{"env.count": 1})) as trial:
        assert [row["score"] for row in trial.run_evaluation(2)] == [10, 10]
