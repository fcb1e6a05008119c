"""Helpers for the tests of experiment/ and launch/."""

import contextlib

from tests.support import make_smoke_config
from wanderlust import Experiment
from wanderlust.cli import main
from wanderlust.launch.executors import local

# For Atari tests that do not depend on the network architecture.
SMALL_ATARI = {"env.frame_size": 28, "ppo.encoder": "tiny"}


def train_smoke_run(output_directory, env="SparseMaze", **settings):
    """Start or resume a trial with the smoke preset, and return its run directory."""
    return Experiment(make_smoke_config(output_directory, env, **settings)).run().folder


@contextlib.contextmanager
def fork_cli(*arguments):
    """Yield a child process that runs the CLI, and kill it on exit. With `forked_jobs`, it does not reimport torch."""
    process = local.spawn_process(main, list(map(str, arguments)), daemon=False)
    try:
        yield process
    finally:
        process.kill()
        process.join()
