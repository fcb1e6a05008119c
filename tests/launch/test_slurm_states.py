"""The Slurm executor against mock Slurm commands, each of which prints the contents of a file."""

import os
import pickle

import pytest
from submitit.core.core import InfoWatcher, Job
from submitit.slurm.slurm import SlurmJob

from tests.support import make_smoke_config
from wanderlust.launch.executors.base import ExecutorConfig
from wanderlust.launch.executors.slurm import SlurmExecutor
from wanderlust.utils.errors import RunError

JOB_ID = "41_0"


@pytest.fixture
def job_state_setter(tmp_path, monkeypatch):
    """Install the mock commands, and return a function that sets the state that they report for a job."""
    for command in ("sbatch", "srun", "scancel", "sacct", "squeue"):
        (tmp_path / command).write_text(f'#!/bin/sh\ncat "{tmp_path / command}.txt"\n')
        (tmp_path / command).chmod(0o755)
        (tmp_path / f"{command}.txt").touch()
    (tmp_path / "sbatch.txt").write_text("Submitted batch job 41\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr(Job, "_results_timeout_s", 0)
    monkeypatch.setattr(InfoWatcher, "update_if_long_enough", lambda self, mode: mode == "cache" or self.update())
    SlurmJob.watcher.clear()

    def write_outputs(state, is_queued=False, job_id=JOB_ID):
        (tmp_path / "sacct.txt").write_text(f"JobID|State|NodeList\n{job_id}|{state}|node\n41_1|PENDING|node\n")
        (tmp_path / "squeue.txt").write_text(f"41_1\n{job_id}\n" if is_queued else "41_1\n")

    return write_outputs


@pytest.fixture
def executor(tmp_path, monkeypatch, job_state_setter):
    monkeypatch.setattr(SlurmExecutor, "_check_shared_storage", lambda self, output_directory: None)
    slurm_executor = SlurmExecutor(ExecutorConfig("slurm"), tmp_path)
    slurm_executor.submit_trials({7: make_smoke_config(tmp_path), 8: make_smoke_config(tmp_path, seed=1)})
    return slurm_executor


@pytest.mark.parametrize(
    "state",
    ["PREEMPTED", "NODE_FAIL", "TIMEOUT", "BOOT_FAIL", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "CANCELLED by 1000"],
)
def test_terminal_state_is_retryable(executor, job_state_setter, state):
    job_state_setter(state)
    outcomes = executor.poll_outcomes()
    assert outcomes.keys() == {7}
    assert isinstance(outcomes[7], RunError)
    assert f"ended as {state}" in str(outcomes[7])


@pytest.mark.parametrize(
    "state", ["PREEMPTED", "NODE_FAIL", "TIMEOUT", "SUSPENDED", "STOPPED", "CONFIGURING", "RESIZING", "REQUEUE_HOLD"]
)
def test_queued_job_is_still_active(executor, job_state_setter, tmp_path, state):
    job_state_setter(state, is_queued=True)
    assert executor.poll_outcomes() == {}
    job_state_setter("COMPLETED")
    (tmp_path / "slurm" / f"{JOB_ID}_0_result.pkl").write_bytes(pickle.dumps(("success", ("the result",))))
    assert executor.poll_outcomes() == {7: "the result"}


def test_job_is_active_while_squeue_fails(executor, job_state_setter, tmp_path):
    job_state_setter("PREEMPTED")
    (tmp_path / "squeue.txt").unlink()
    assert executor.poll_outcomes() == {}
    job_state_setter("PREEMPTED")
    assert executor.poll_outcomes().keys() == {7}


def test_preempted_storage_check_fails(job_state_setter, tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "wait", lambda job: job.done() or pytest.fail("`wait` would block indefinitely"))
    job_state_setter("PREEMPTED", job_id="41")
    with pytest.raises(ValueError, match="state: PREEMPTED"):
        SlurmExecutor(ExecutorConfig("slurm"), tmp_path)
