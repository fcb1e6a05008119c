"""An executor that runs each trial as a task on a Ray cluster."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wanderlust import __version__
from wanderlust.config.config import Config
from wanderlust.launch.executors.base import ExecutorConfig, TrialJob, TrialOutcome
from wanderlust.launch.executors.shared_filesystem import create_storage_probe, inspect_storage
from wanderlust.utils.errors import RunError, UserError


class RayExecutor:
    def __init__(self, executor_config: ExecutorConfig, output_directory: Path) -> None:
        self._cpu_count = executor_config.cpus
        self._gpu_count = executor_config.gpus
        self._running_tasks = dict[Any, int]()
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            try:
                ray.init(executor_config.address or "auto")  # connects to an existing cluster, and never starts one
            except (ConnectionError, ValueError) as error:
                hint = "Start one with `ray start --head`, or specify one with --address."
                raise UserError(f"cannot reach a Ray cluster. {hint} ({error})") from error
        # The caller handles retries. Each task gets a new process, because a trial disables malloc trimming.
        self._remote_function = ray.remote(
            max_retries=0, max_calls=1, num_cpus=executor_config.cpus, num_gpus=executor_config.gpus
        )(_run_job)
        try:
            self._check_nodes(executor_config, output_directory)
        except BaseException:
            self.close()
            raise

    def submit_trials(self, trials: Mapping[int, Config]) -> None:
        for index, config in trials.items():
            job = TrialJob(config, self._cpu_count, is_remote=True)
            task = self._remote_function.remote(job, self._gpu_count)
            self._running_tasks[task] = index

    def poll_outcomes(self) -> dict[int, TrialOutcome]:
        outcomes: dict[int, TrialOutcome] = {}
        for task in ray.wait(list(self._running_tasks), timeout=1)[0]:
            index = self._running_tasks.pop(task)
            try:
                (outcomes[index],) = ray.get(task)
            except ray.exceptions.RayError as error:
                outcomes[index] = RunError(f"the Ray task failed ({type(error).__name__})")
        return outcomes

    def close(self) -> None:
        for task in self._running_tasks:
            ray.cancel(task, force=True)
        if self._owns_connection:
            ray.shutdown()

    def _check_nodes(self, executor_config: ExecutorConfig, output_directory: Path) -> None:
        def has_resources(resources: dict[str, float]) -> bool:
            return resources.get("CPU", 0) >= executor_config.cpus and resources.get("GPU", 0) >= executor_config.gpus

        nodes = [node for node in ray.nodes() if node["Alive"] and has_resources(node["Resources"])]
        if not nodes:
            raise UserError(
                f"no node of this Ray cluster has {executor_config.cpus} CPUs and {executor_config.gpus:g} GPUs"
            )
        remote_inspection = ray.remote(num_cpus=0, max_calls=1)(inspect_storage)
        with create_storage_probe(output_directory) as probe_path:
            strategies = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
            futures = [
                remote_inspection.options(scheduling_strategy=strategy).remote(probe_path, __version__)
                for strategy in strategies
            ]
            for node, future in zip(nodes, futures, strict=True):
                try:
                    error_message = ray.get(future)
                except ray.exceptions.RayError as error:
                    error_message = f"cannot run Wanderlust: {str(error).strip().splitlines()[-1]}"
                if error_message:
                    raise UserError(f"the node {node['NodeManagerHostname']} {error_message}")


def _run_job(job: TrialJob, gpu_count: float) -> tuple[TrialOutcome]:
    if not gpu_count:  # otherwise the task could access all GPUs of the node, including those allocated to other tasks
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return (job(),)  # wrapped in a tuple, so that Ray does not treat a returned exception as a task failure
