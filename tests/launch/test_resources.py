"""Device selection and resource allocation, with mock GPUs, schedulers and file systems."""

import errno
import fcntl
import os
import runpy
import subprocess
import sys
import tempfile
import time
import tomllib
from types import SimpleNamespace

import pytest
import torch
from packaging.requirements import Requirement

from tests.support import CPU, ROOT, make_smoke_config
from wanderlust import Experiment
from wanderlust.cli import main
from wanderlust.experiment.setup import preflight
from wanderlust.launch import job_count, trials
from wanderlust.launch.executors import base, local
from wanderlust.launch.executors.base import ExecutorConfig, TrialJob
from wanderlust.launch.executors.slurm import SlurmExecutor
from wanderlust.utils import host
from wanderlust.utils.devices import ComputeConfig, configure_torch
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.processes import spawn_process
from wanderlust.utils.run_format import read_meta

# CUDA compute capabilities, relative to the default architectures of `mock_gpus`.
TOO_OLD = (6, 1)
SUPPORTED = (8, 6)
TOO_NEW = (13, 0)


def mock_gpus(
    monkeypatch, *capabilities, has_driver=True, architectures=("sm_75", "sm_80", "sm_100"), gigabytes=(10, 10, 10)
):
    """Make torch report one CUDA device per entry of `capabilities`, and a build for `architectures`."""

    def get_index(device):
        return device if isinstance(device, int) else device.index or 0

    def get_properties(device):
        return SimpleNamespace(total_memory=gigabytes[get_index(device)] * 10**9)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_driver)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(architectures))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capabilities[get_index(device)])
    monkeypatch.setattr(torch.cuda, "get_device_properties", get_properties)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


@pytest.mark.parametrize(
    ("capabilities", "options", "expected_device"),
    [
        ([SUPPORTED], {}, "cuda"),
        ([SUPPORTED], {"has_driver": False}, "cpu"),
        ([TOO_OLD], {}, "cpu"),
        ([TOO_NEW], {}, "cpu"),
        ([TOO_NEW], {"architectures": ["sm_90a", "compute_120"]}, "cuda"),
        ([(9, 4)], {"architectures": ["gfx90a", "gfx942"]}, "cuda"),
        ([TOO_OLD, SUPPORTED], {}, "cuda:1"),
    ],
)
def test_auto_device_selects_usable_gpu(monkeypatch, capabilities, options, expected_device):
    mock_gpus(monkeypatch, *capabilities, **options)
    assert str(ComputeConfig.resolve("auto").device) == expected_device
    if expected_device != "cuda":
        with pytest.raises(UserError, match="finds no usable device"):
            ComputeConfig.resolve("cuda:0")


def test_auto_device_skips_unusable_mps(monkeypatch):
    def raise_out_of_memory(*args, **kwargs):
        raise RuntimeError("MPS backend out of memory")

    mock_gpus(monkeypatch)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_out_of_memory)
    assert ComputeConfig.resolve("auto").device.type == "cpu"


def test_sweep_assigns_job_per_usable_gpu(monkeypatch, tmp_path):
    devices = []

    def record_device(config, core_count, is_remote, device):
        devices.append(device)

    def start_jobs(configs, executor_config, key_name):
        executor = local.SubprocessExecutor(executor_config.job_count)
        for slot in range(executor_config.job_count):
            executor._start_process(slot, configs[1], slot)
        executor._exit_stack.close()

    mock_gpus(monkeypatch, SUPPORTED, TOO_OLD, SUPPORTED)
    monkeypatch.setattr(local, "TrialJob", record_device)
    monkeypatch.setattr(local, "spawn_process", lambda *args, daemon: None)
    monkeypatch.setattr(trials, "execute_trials", start_jobs)
    monkeypatch.setattr(job_count, "count_usable_cores", lambda: 2)
    sweep_file = tmp_path / "grid.yaml"
    sweep_file.write_text("env: SparseMaze\npreset: smoke\ntrials: 4")
    assert main(["sweep", str(sweep_file), "--out", str(tmp_path)]) == 0
    assert devices == ["cuda:0", "cuda:2"]


@pytest.mark.parametrize(
    ("gpu_count", "core_count", "thread_count", "job_gigabytes", "expected"),
    [
        (0, 2, None, (1, 1), 2),
        (0, 64, None, (1, 1), 12),  # all trials
        (0, 16, 4, (1, 1), 4),
        (0, 16, None, (10, 10), 3),  # 60% of 100 GB
        (0, 16, None, (50, 50), 1),
        (1, 16, None, (1, 0.1), 8),
        (1, 16, None, (1, 2), 3),  # 60% of 10 GB
        (2, 16, None, (1, 2), 6),
        (3, 2, None, (1, 1), 3),
    ],
)
def test_auto_job_count(monkeypatch, gpu_count, core_count, thread_count, job_gigabytes, expected):
    mock_gpus(monkeypatch, *[SUPPORTED] * gpu_count)
    monkeypatch.setattr(job_count, "count_usable_cores", lambda: core_count)
    monkeypatch.setattr(job_count, "estimate_memory", lambda *_: [size * 10**9 for size in job_gigabytes])
    monkeypatch.setattr(preflight, "get_usable_memory", lambda: 100 * 10**9)
    config = make_smoke_config(device="auto", **{"run.threads": thread_count})
    assert job_count.choose_job_count([config], trial_count=12) == expected


def test_job_count_includes_finished_trials(monkeypatch, tmp_path):
    monkeypatch.setattr(job_count, "count_usable_cores", lambda: 2)
    configs = {seed: make_smoke_config(tmp_path, "CartPole-v1", seed=seed, steps=128) for seed in range(2)}
    Experiment(configs[0]).run()
    assert trials.check_trials(configs, ExecutorConfig(), "auto").job_count == 2


@pytest.mark.parametrize(
    ("device", "parallel_jobs", "gigabytes", "exhausted_gpu"),
    [("auto", 2, (10, 10), None), ("auto", 3, (10, 20), "0"), ("auto", 2, (20, 5), "1"), ("cuda:1", 2, (10, 10), "1")],
)
def test_memory_is_checked_per_gpu(monkeypatch, device, parallel_jobs, gigabytes, exhausted_gpu):
    mock_gpus(monkeypatch, SUPPORTED, SUPPORTED, gigabytes=gigabytes)
    monkeypatch.setattr(preflight, "estimate_memory", lambda *_: (0, 6 * 10**9))
    config = make_smoke_config(device=device)
    if exhausted_gpu:
        with pytest.raises(UserError, match=f"GPU memory on cuda:{exhausted_gpu}"):
            preflight.check_feasibility(config, parallel_jobs)
    else:
        preflight.check_feasibility(config, parallel_jobs)


@pytest.mark.parametrize(("gpu_count", "expected_devices"), [(0, ""), (0.5, "3")])
def test_ray_task_hides_unrequested_gpus(monkeypatch, tmp_path, gpu_count, expected_devices):
    def make_remote_decorator(**options):
        return lambda function: SimpleNamespace(remote=function)

    # Ray is mocked, because an import would read its network settings before the cluster test has set them.
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(is_initialized=lambda: True, remote=make_remote_decorator))
    monkeypatch.setitem(
        sys.modules, "ray.util.scheduling_strategies", SimpleNamespace(NodeAffinitySchedulingStrategy=0)
    )
    executor_class = runpy.run_path(ROOT / "wanderlust/launch/executors/ray_cluster.py")["RayExecutor"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(executor_class, "_check_nodes", lambda *_: None)
    monkeypatch.setattr(base, "attempt_trial", lambda *_: os.environ["CUDA_VISIBLE_DEVICES"])
    executor = executor_class(ExecutorConfig("ray", gpus=gpu_count), tmp_path)
    executor.submit_trials({1: make_smoke_config(tmp_path)})
    assert list(executor._running_tasks) == [(expected_devices,)]


def test_srun_inherits_cpus_per_task(monkeypatch, tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "${SRUN_CPUS_PER_TASK:-1}"')  # as in Slurm 22.05
    (tmp_path / "srun").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(SlurmExecutor, "_check_shared_storage", lambda *_: None)
    executor = SlurmExecutor(ExecutorConfig("slurm", cpus=16), tmp_path)
    script = executor._executor._executor._make_submission_file_text("trial", "id")
    assert "#SBATCH --cpus-per-task=16" in script
    environment = os.environ | {"SLURM_CPUS_PER_TASK": "16"}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True) == "16\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"slurm": {"time": "2"}}, "> 2, got 2"), ({"slurm": {"time": "1:00"}}, "got 1:00"), ({"gpus": 0.5}, "got 0.5")],
)
def test_invalid_slurm_options(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        SlurmExecutor(ExecutorConfig("slurm", **options), tmp_path)


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK])
def test_file_system_requires_flock(monkeypatch, tmp_path, error_number):
    def raise_os_error(*args):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", raise_os_error)
    with pytest.raises(UserError, match="flock"):
        Experiment(make_smoke_config(tmp_path, steps=128)).run()
    with pytest.raises(RunError, match="flock"):
        SlurmExecutor(ExecutorConfig("slurm"), tmp_path, cluster="debug")
    assert not list(tmp_path.glob(".probe*"))


def test_run_respects_omp_num_threads(monkeypatch, tmp_path):
    monkeypatch.setattr(host, "count_usable_cores", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    run_directory = Experiment(make_smoke_config(tmp_path, steps=128, **{"run.threads": None})).run().folder
    assert read_meta(run_directory)["hardware"]["threads"] == 1
    for value, expected in {"8": 8, "2,1": 2, "": 3, "0": 3, "many": 3}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert host.get_default_threads() == expected


@pytest.mark.parametrize(
    ("submitter_limit", "node_limit", "thread_setting", "expected"),
    [("", "", None, 4), ("2", "", None, 2), ("", "3", None, 3), ("64", "64", None, 4), ("2", "2", 6, 6)],
)
def test_job_thread_count(monkeypatch, submitter_limit, node_limit, thread_setting, expected):
    monkeypatch.setattr(base, "attempt_trial", lambda config, resources: resources.apply_to_config(config).run.threads)
    monkeypatch.setenv("OMP_NUM_THREADS", submitter_limit)
    job = TrialJob(make_smoke_config(**{"run.threads": thread_setting}), core_count=4, is_remote=True)
    monkeypatch.setenv("OMP_NUM_THREADS", node_limit)
    assert job() == expected


def test_only_one_pool_pins_workers(monkeypatch, tmp_path):
    affinities = {1: {0}}  # by process id; process 1 represents a pinned system service
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: affinities.get(pid, {0, 1}), raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", affinities.__setitem__, raising=False)
    workers = [spawn_process(time.sleep, 600, daemon=True) for _ in range(4)]
    first_pool_pids = [worker.pid for worker in workers[:2]]
    second_pool_pids = [worker.pid for worker in workers[2:]]
    try:
        host.pin_processes(first_pool_pids)
        host.pin_processes(second_pool_pids)
        assert [affinities.get(pid) for pid in first_pool_pids + second_pool_pids] == [{0}, {1}, None, None]
        for worker in workers[:2]:
            worker.kill()
            worker.join()
        host.pin_processes(second_pool_pids)
        assert [affinities[pid] for pid in second_pool_pids] == [{0}, {1}]
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


@pytest.mark.parametrize("precision", ["tf32", "ieee"])
def test_fp32_precision_is_set_and_restored(monkeypatch, precision):
    backends = torch.backends

    def get_cuda_precisions():
        return [backend.fp32_precision for backend in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)]

    monkeypatch.setattr(backends, "fp32_precision", precision)
    with configure_torch(CPU, 1):
        assert backends.mkldnn.matmul.fp32_precision == backends.mkldnn.conv.fp32_precision == "ieee"
    assert backends.mkldnn.matmul.fp32_precision == precision

    mock_gpus(monkeypatch, SUPPORTED)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: None)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: None)
    monkeypatch.setattr(torch.cuda, "device", lambda device: torch.device("cpu"))
    original_precisions = get_cuda_precisions()
    for bf16, expected in ((True, "tf32"), (False, "ieee")):
        with configure_torch(ComputeConfig(torch.device("cuda"), bf16), 1):
            assert get_cuda_precisions() == [expected] * 3
            assert torch.get_float32_matmul_precision() == ("high" if bf16 else "highest")
            assert backends.cudnn.allow_tf32 == backends.cuda.matmul.allow_tf32 == bf16
        assert get_cuda_precisions() == original_precisions


def test_dependency_version_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    specifiers = {requirement.name: requirement.specifier for requirement in map(Requirement, project["dependencies"])}
    assert all(">=" in str(specifier) for specifier in specifiers.values())
    incompatible_versions = {
        "gymnasium": "1.3",
        "torch": "2.6",
        "filelock": "3.29",
        "opencv-python-headless": "4.10.0.82",
    }
    assert not [name for name, version in incompatible_versions.items() if version in specifiers[name]]
    assert "2.11" in specifiers["torch"]
