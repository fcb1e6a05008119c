"""Timed training workloads. Run each function in a separate process."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import read_rows
from wanderlust import Experiment, MultiEnvParallel, load_config
from wanderlust.config.config import Config
from wanderlust.experiment.trial import Trial
from wanderlust.storage.checkpoints import CheckpointStore
from wanderlust.utils.devices import ComputeConfig, configure_torch
from wanderlust.utils.graph_function import WARMUP_CALLS
from wanderlust.utils.host import count_usable_cores, disable_malloc_trimming


@contextlib.contextmanager
def _start_trial(config: Config) -> Iterator[Trial]:
    compute = ComputeConfig.resolve(config.run.device, config.run.precision, config.run.cuda_graphs)
    disable_malloc_trimming()
    with configure_torch(compute, count_usable_cores()), contextlib.closing(Trial(config, compute)) as trial:
        trial.start_training()
        yield trial


def measure_training(config: Config, repeat_count: int, seconds: float) -> dict[str, float]:
    """Return the median `rate` in steps per second, and each phase's seconds, over up to `repeat_count` iterations."""
    with _start_trial(config) as trial:
        trial.run_iteration()  # warm-up
        iteration_steps = trial.step
        for _ in range(WARMUP_CALLS if trial.agent.compute.graph_backend else 0):  # until every graph is captured
            trial.run_iteration()
        rows: list[dict[str, float]] = []
        deadline = time.perf_counter() + seconds
        while not rows or (len(rows) < repeat_count and time.perf_counter() < deadline):
            start_time = time.perf_counter()
            (update,) = trial.run_iteration()["updates"]
            phases = {key.removesuffix("_seconds"): update[key] or 0 for key in update if key.endswith("_seconds")}
            rows.append(phases | {"rate": iteration_steps / (time.perf_counter() - start_time)})
    medians = {key: statistics.median(row[key] for row in rows) for key in rows[0]}
    return medians | {"size": iteration_steps, "timed": len(rows)}


def measure_checkpoint_seconds(config: Config) -> float:
    """Run one iteration, so that memory reaches its peak, and return the duration of a checkpoint."""
    with _start_trial(config) as trial, tempfile.TemporaryDirectory(dir=".") as directory:
        trial.run_iteration()
        start_time = time.perf_counter()
        CheckpointStore(Path(directory)).save_checkpoint(trial.step, trial.state_dict(), keep_count=2)
        return time.perf_counter() - start_time


def measure_maze_rate(env_count: int, repeat_count: int) -> float:
    """Return the steps per second of `env_count` mazes under random actions, with a new level in each episode."""
    rates = []
    with MultiEnvParallel("Maze", env_count) as envs:
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(7, size=(repeat_count, 2000, env_count)):
            start_time = time.perf_counter()
            for step_actions in actions:
                envs.step(step_actions)
            rates.append(actions.size / (time.perf_counter() - start_time))
    return statistics.median(rates)


def measure_total_rate(settings: dict[str, Any], warmup_iterations: int = 1) -> float:
    """Steps per second of all trials together, from their logs, without each one's first `warmup_iterations`.

    The trials must train all concurrently, or with `jobs` 1.
    """
    with tempfile.TemporaryDirectory() as output_directory:
        config = load_config(out=output_directory, **settings)
        logs = [read_rows(result.folder / "updates.csv") for result in Experiment(config).run_all()]
    spans = [
        [float(log[-1][key]) - float(log[warmup_iterations - 1][key]) for key in ("step", "seconds")] for log in logs
    ]
    return (1 if config.run.jobs == 1 else len(logs)) * statistics.fmean(
        step_count / seconds for step_count, seconds in spans
    )
