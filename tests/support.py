"""Helpers that several test files use."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import METHODS, compute_fingerprint, read_rows  # noqa: F401
from tests import toy_envs  # noqa: F401
from wanderlust import load_config
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.experiment.trial import Trial
from wanderlust.utils.devices import ComputeConfig

ROOT = Path(__file__).parents[1]
CPU = ComputeConfig(torch.device("cpu"), bf16=False)
_FAMILY_ENVS = {"control": "Pendulum-v1", "tabular": "Taxi-v4", "curriculum": "Maze"}
AGENTS = {name: _FAMILY_ENVS.get(spec.family, "CartPole-v1") for name, spec in get_agent_specs().items()}
del AGENTS["go_explore"]  # Go-Explore needs snapshots, and has separate tests
SMALL_FRAMES = {"env.frame_size": 28}  # for Atari tests that do not test the networks


def make_smoke_config(out="unused", env="SparseMaze", **overrides):
    defaults = {"preset": "smoke", "out": out, "device": "cpu", "run.threads": 1, "jobs": 1, "env.workers": 0}
    return load_config(env, **defaults | overrides)


@contextlib.contextmanager
def start_trial(config, compute=CPU):
    with contextlib.closing(Trial(config, compute)) as trial:
        trial.start_training()
        yield trial


def make_transitions(observations, actions=None, env_count=1, ended=()):
    """Return time-major transitions for `observations` ((T + 1) × env_count, ...). Rows in `ended` end an episode."""
    store = observations.permute(0, 2, 3, 1).contiguous() if observations.ndim == 4 else observations
    ended_flags = np.isin(np.arange(len(observations) - env_count), list(ended))
    return Transitions.from_observation_store(
        store, 0 if actions is None else np.asarray(actions), env_count, ended_flags
    )


def make_context(frame_size=64, action_count=18, env_count=1, encoder=None):
    return EnvContext((4, frame_size, frame_size), (1, frame_size, frame_size), action_count, env_count, encoder)


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.name != ".lock"}


@contextlib.contextmanager
def start_cli(*arguments, **options):
    """Start run.py in a subprocess, which is killed if the test fails."""
    command = [sys.executable, ROOT / "run.py", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def run_python(code):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    completed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env, timeout=300)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)
