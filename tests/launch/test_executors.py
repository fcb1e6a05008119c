"""Sweeps on the local, Ray and Slurm executors, with killed trials and retries."""

import contextlib
import os
import threading

import psutil
import pytest

from tests.experiment.helpers import fork_cli
from tests.support import compute_fingerprint, make_smoke_config, read_all_files, read_rows, wait_until
from wanderlust import __version__
from wanderlust.cli import main
from wanderlust.launch import trials
from wanderlust.launch.executors.base import ExecutorConfig
from wanderlust.launch.executors.shared_filesystem import create_storage_probe, inspect_storage
from wanderlust.utils.imports import import_code

SWEEP_YAML = """
env: NoisyMaze
model: [baseline, icm]
preset: smoke
steps: 160
env.max_steps: 25
ppo.rollout: 8
run: {checkpoint_every: 64, threads: 1}
"""
ICM_RUN = "NoisyMaze/ppo-icm-smoke,env.max_steps=25,ppo.rollout=8/seed-0"
# In every process except the test's, this module blocks a trial one iteration after its checkpoint at step 64.
BARRIER_MODULE = """
import os, pathlib, time
from wanderlust.experiment.trial import Trial

def wait_and_run_iteration(trial, run_iteration=Trial.run_iteration):
    while trial.step == 96 and not pathlib.Path(__file__).with_suffix(".released").exists():
        pathlib.Path(__file__).with_name(f"{os.getpid()}.blocked").write_text(str(trial._config.directory))
        time.sleep(0.1)
    return run_iteration(trial)

if os.getpid() != TEST_PID:
    Trial.run_iteration = wait_and_run_iteration
"""


@pytest.fixture(scope="module")
def sweep_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "grid.yaml"
    path.write_text(SWEEP_YAML)
    return path


def compute_fingerprints(output_directory):
    return {
        run_directory.relative_to(output_directory): compute_fingerprint(run_directory)
        for run_directory in output_directory.glob("*/*/seed-*")
    }


@pytest.fixture(scope="module")
def expected_fingerprints(sweep_file):
    """The fingerprints of the sweep's trials, when they run sequentially in this process."""
    for index in ("1", "2"):
        assert main(["sweep", str(sweep_file), "--out", str(sweep_file.parent), "--index", index]) == 0
    return compute_fingerprints(sweep_file.parent)


@pytest.fixture
def trial_killer(tmp_path_factory):
    """A function that kills trials at the barrier of `BARRIER_MODULE`, from a background thread.

    Its argument `select_processes(process, run_directory)` is called for each blocked trial until it returns processes
    to kill. The barrier is then released.
    """
    directory = tmp_path_factory.mktemp("barrier")
    module_path = directory / f"{directory.name}.py"
    module_path.write_text(BARRIER_MODULE.replace("TEST_PID", str(os.getpid())))
    import_code(str(module_path))

    def kill_and_release(select_processes):
        targets = []

        def collect_targets():
            for marker in directory.glob("*.blocked"):
                targets.extend(select_processes(psutil.Process(int(marker.stem)), marker.read_text()))
            return targets

        try:
            wait_until(collect_targets, timeout=600)
            for process in targets:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        finally:
            module_path.with_suffix(".released").touch()

    def start_thread(select_processes):
        threading.Thread(target=kill_and_release, args=[select_processes], daemon=True).start()

    return start_thread


@pytest.mark.usefixtures("forked_jobs")
def test_local_executor_retries_killed_trial(sweep_file, expected_fingerprints, trial_killer, tmp_path, capfd):
    trial_killer(lambda process, run_directory: [process] if run_directory.endswith(ICM_RUN) else [])
    command = ["sweep", str(sweep_file), "--out", str(tmp_path), "--jobs", "2"]
    assert main(command) == 0
    assert "Retry 1 of 2 for index 2, after: the trial process exited" in capfd.readouterr().out
    assert compute_fingerprints(tmp_path) == expected_fingerprints
    assert len(expected_fingerprints) == 2
    original_files = read_all_files(tmp_path)
    assert main(command) == 0
    assert read_all_files(tmp_path) == original_files


def test_retry_limit_and_failure_status(sweep_file, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(trials, "SubprocessExecutor", lambda job_count: trials.InProcessExecutor())  # faster to start
    (tmp_path / ICM_RUN).mkdir(parents=True)
    (tmp_path / ICM_RUN / "checkpoints").touch()
    assert main(["sweep", str(sweep_file), "--out", str(tmp_path), "--index", "2", "--retries", "1"]) == 1
    assert capfd.readouterr().out.count("failed: cannot write") == 2
    assert main(["status", str(tmp_path)]) == 0
    output = capfd.readouterr().out
    assert "cannot write" in output
    assert output.endswith("failed: 1; grid 2\nunstarted: 1; grid 1\n")


def test_ray_executor_survives_node_failure(
    sweep_file, expected_fingerprints, trial_killer, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # restricts Ray to loopback on every platform
    # Even with usage statistics disabled, a head node reports that setting, and queries the metadata services of cloud
    # providers unless it has a cluster config file. The test must make no external requests.
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "file:///nowhere")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER
    from ray.cluster_utils import Cluster

    assert not ENABLE_RAY_CLUSTER, "Ray was imported before these settings, and would not be restricted to loopback"
    node_options = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    system_config = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 500,
        "worker_niceness": 0,  # otherwise concurrent tests would starve the workers of CPU time
    }
    cluster = Cluster(True, head_node_args=node_options | {"include_dashboard": False, "_system_config": system_config})
    try:
        second_node = cluster.add_node(**node_options)
        raylet = psutil.Process(second_node.all_processes["raylet"][0].process.pid)
        trial_killer(
            lambda process, _: [raylet, *raylet.children(recursive=True)] if raylet in process.parents() else []
        )
        executor_arguments = ["--executor", "ray", "--address", cluster.address]
        exit_status = main(["sweep", str(sweep_file), "--out", str(tmp_path), *executor_arguments])
    finally:
        cluster.shutdown()
    assert exit_status == 0
    assert "after: the Ray task failed" in capfd.readouterr().out
    assert compute_fingerprints(tmp_path) == expected_fingerprints


def test_slurm_executor_with_local_backend(tmp_path):
    from wanderlust.launch.executors.slurm import SlurmExecutor

    outcomes = {}
    with contextlib.closing(SlurmExecutor(ExecutorConfig("slurm"), tmp_path, cluster="local")) as executor:
        executor.submit_trials({7: make_smoke_config(tmp_path, "Taxi-v4", agent="q_learning", steps=128)})
        wait_until(lambda: outcomes.update(executor.poll_outcomes()) or outcomes)
    assert outcomes[7].steps == 128
    assert len(read_rows(outcomes[7].folder / "updates.csv")) == 1


def test_inspect_storage_reports_mismatches(tmp_path):
    with create_storage_probe(tmp_path) as probe_path:
        assert inspect_storage(probe_path, __version__) is None
        assert "not 0.0" in inspect_storage(probe_path, "0.0")
    assert "must share" in inspect_storage(probe_path, __version__)
    probe_path.touch()
    assert "locks" in inspect_storage(probe_path, __version__)


def test_invalid_sweep_and_dry_run_write_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "grid.yaml"
    path.write_text("env: [SparseMaze, CartPole-v1]\nmodel: [rnd, fwd]")
    assert main(["sweep", path.name]) == 2
    assert "needs images" in capsys.readouterr().err
    path.write_text("env: [SparseMaze, CartPole-v1]\nmodel: [rnd, icm]\ntrials: 3")
    assert main(["sweep", path.name, "--dry-run"]) == 0
    assert "     4  CartPole-v1  ppo-icm-quick\n4 points, 12 trials" in capsys.readouterr().out
    assert main(["sweep", path.name, "--address", "somewhere"]) == 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.usefixtures("forked_jobs")
def test_status_detects_killed_trial(tmp_path, capsys):
    def run_status_command():
        assert main(["status", str(tmp_path)]) == 0
        return capsys.readouterr().out

    arguments = ["--env", "SparseMaze", "--model", "baseline", "--preset", "smoke", "--steps", "100M"]
    with fork_cli(*arguments, "--out", tmp_path):
        wait_until(lambda: any(tmp_path.rglob("visits.csv")))
        assert run_status_command().endswith("running: 1\n")
    assert "its process no longer exists" in run_status_command()
    next(tmp_path.rglob("updates.csv")).unlink()
    assert "cannot read" in run_status_command()
