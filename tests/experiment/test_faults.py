"""Fault injection: corrupt files, write errors, divergence and killed processes."""

import contextlib
import errno
import functools
import json
import multiprocessing
import resource
import shutil
import signal

import pytest
import torch

from tests.experiment.helpers import fork_cli, train_smoke_run
from tests.support import compute_fingerprint, read_all_files, read_rows, start_cli, wait_until
from wanderlust import Experiment, load_config, load_runs
from wanderlust.cli import main
from wanderlust.experiment.trial import Trial
from wanderlust.motivation.methods.cnd import CND
from wanderlust.utils.run_format import read_meta

# An iteration has 32 steps, and is followed by a checkpoint.
SETTINGS = {"ppo.rollout": 8, "run.checkpoint_every": 32, "env.max_steps": 5}
CLI_ARGUMENTS = ["--env", "SparseMaze", "--preset", "smoke", "--set", "run.threads=1"]


def train_run(output_directory, steps, **settings):
    return train_smoke_run(output_directory, steps=steps, **SETTINGS | settings)


@pytest.fixture(scope="module")
def run_cache(tmp_path_factory):
    """A function that returns the directory of a finished run, which is trained once for each number of steps."""
    return functools.cache(lambda steps: train_run(tmp_path_factory.mktemp("cached"), steps))


@pytest.fixture
def run_factory(run_cache, tmp_path):
    """A function that copies a finished run of `steps` steps into `tmp_path`, and returns its directory."""

    def copy_run(steps):
        source = run_cache(steps)
        return shutil.copytree(source, tmp_path / source.relative_to(source.parents[2]))

    return copy_run


@pytest.fixture
def expected_fingerprint(run_cache):
    return compute_fingerprint(run_cache(128))


def list_checkpoints(run_directory):
    return sorted((run_directory / "checkpoints").glob("*.safetensors"))


def read_relative_files(directory):
    return {path.relative_to(directory): data for path, data in read_all_files(directory).items()}


@contextlib.contextmanager
def limit_file_size(max_bytes):
    """Make writes fail after `max_bytes` bytes of a file, as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def flip_bit(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "tensor_bit": lambda data: flip_bit(data, len(data) // 2),
    "step_digit": lambda data: flip_bit(data, data.index(b" 96,") + 1),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_checkpoint_falls_back(tmp_path, capsys, run_factory, expected_fingerprint, corruption):
    latest_path = list_checkpoints(run_factory(96))[-1]
    latest_path.write_bytes(CORRUPTIONS[corruption](latest_path.read_bytes()))
    assert compute_fingerprint(train_run(tmp_path, 128)) == expected_fingerprint
    output = capsys.readouterr().out
    assert "Trying the previous checkpoint" in output
    assert "continuing from step 64" in output
    assert latest_path.with_suffix(".damaged").exists()


def assert_resume_is_rejected(output_directory, message):
    original_files = read_all_files(output_directory)
    with pytest.raises(ValueError, match=message):
        train_run(output_directory, 128)
    assert read_all_files(output_directory) == original_files


@pytest.mark.parametrize("fault", ["corrupt", "deleted"])
def test_resume_requires_valid_checkpoint(tmp_path, run_factory, fault):
    for path in list_checkpoints(run_factory(64)):
        if fault == "corrupt":
            path.write_bytes(b"no")
        else:
            path.unlink()
    assert_resume_is_rejected(tmp_path, "another --name")


def test_resume_drops_partial_line(tmp_path, run_factory, expected_fingerprint):
    """The files also get a byte order mark and CRLF line endings, as from a text editor."""
    run_directory = run_factory(64)
    for file_name in ("episodes.csv", "updates.csv"):
        path = run_directory / file_name
        path.write_text(path.read_text() + "80,1.", encoding="utf-8-sig", newline="\r\n")
    assert compute_fingerprint(train_run(tmp_path, 128)) == expected_fingerprint


def test_resume_rejects_missing_log_rows(tmp_path, run_factory):
    (run_factory(64) / "updates.csv").write_text("step,seconds\n")
    assert_resume_is_rejected(tmp_path, r"updates\.csv does not contain the 2")


@pytest.mark.parametrize("separator", [",", ";"])
def test_resume_restores_row_order(tmp_path, run_factory, expected_fingerprint, separator):
    run_directory = run_factory(96)
    list_checkpoints(run_directory)[-1].unlink()
    for file_name in ("episodes.csv", "updates.csv"):
        header, *rows = (run_directory / file_name).read_text().replace(",", separator).splitlines()
        (run_directory / file_name).write_text("\n".join([header, *reversed(rows), ""]))
    assert compute_fingerprint(train_run(tmp_path, 128)) == expected_fingerprint


def test_resume_preserves_user_columns(tmp_path, run_factory):
    log_path = run_factory(32) / "updates.csv"
    header, line = log_path.read_text().splitlines()
    log_path.write_text(f'{header},remark\n{line},"good, like run 2"\n')
    train_run(tmp_path, 64)
    assert [row["remark"] for row in read_rows(log_path)] == ["good, like run 2", ""]


def test_rollback_backs_up_run(tmp_path, capsys, run_factory):
    run_directory = run_factory(128)
    for path in [*list_checkpoints(run_directory)[1:], run_directory / "agent.safetensors"]:
        path.unlink()
    original_files = read_relative_files(run_directory)
    train_run(tmp_path, 160)
    backup_directory = run_directory / "superseded" / "step-128"
    assert read_relative_files(backup_directory) == original_files
    assert str(backup_directory) in capsys.readouterr().out
    assert main(["test", str(backup_directory), "--episodes", "1"]) == 0
    assert len(load_runs(tmp_path).runs) == 1


@pytest.mark.parametrize("steps", [96, 128])
def test_backup_only_for_rows_past_budget(tmp_path, run_cache, run_factory, steps):
    # Simulate a kill at step 128, with the last checkpoint at step 64.
    run_directory = run_factory(128)
    for path in list_checkpoints(run_directory)[-2:]:
        path.unlink()
    (run_directory / "meta.json").write_text(json.dumps(read_meta(run_cache(64)) | {"state": "running"}))
    train_run(tmp_path, steps)
    if steps < 128:
        assert len(read_rows(run_directory / "superseded" / "step-128" / "updates.csv")) == 4
    else:
        assert not (run_directory / "superseded").exists()


def test_orphaned_logs_are_not_overwritten(tmp_path, run_factory):
    run_directory = run_factory(64)
    shutil.rmtree(run_directory / "checkpoints")
    for file_name in ("meta.json", "config.yaml", "agent.safetensors", "best.safetensors"):
        (run_directory / file_name).unlink()
    assert_resume_is_rejected(tmp_path, "no checkpoint to resume")


@pytest.mark.parametrize("file_name", ["play.mp4", "play.gif"])
def test_full_disk_preserves_existing_video(tmp_path, capsys, run_cache, file_name):
    run_directory = run_cache(32)
    video_path = tmp_path / file_name
    video_path.write_bytes(b"existing video")
    capsys.readouterr()
    with limit_file_size(3000):
        exit_status = main(
            ["test", str(run_directory), "--episodes", "1", "--max-steps", "3", "--video", str(video_path)]
        )
    output = capsys.readouterr()
    assert exit_status == 1
    assert "cannot write" in output.err
    assert str(video_path) not in output.out  # it is not reported as written
    assert video_path.read_bytes() == b"existing video"


def test_full_disk_preserves_checkpoints(tmp_path, run_factory, expected_fingerprint):
    run_directory = run_factory(64)
    original_checkpoints = read_all_files(run_directory / "checkpoints")
    with limit_file_size(500_000), pytest.raises(RuntimeError, match=r"cannot write .*\.safetensors"):
        train_run(tmp_path, 128)
    assert read_all_files(run_directory / "checkpoints") == original_checkpoints
    assert read_meta(run_directory)["state"] == "failed"
    assert compute_fingerprint(train_run(tmp_path, 128)) == expected_fingerprint


def test_unwritable_output_directory(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    assert main([*CLI_ARGUMENTS, "--out", str(tmp_path / "file")]) == 2
    assert "Choose another --out" in capsys.readouterr().err

    def raise_read_only_error(*args, **kwargs):  # file permissions have no effect if the tests run as root
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.mkdtemp", raise_read_only_error)
    assert main([*CLI_ARGUMENTS, "--out", str(tmp_path)]) == 1
    assert "Read-only file system" in capsys.readouterr().err


@pytest.mark.parametrize("quantity", ["loss", "weights"])
def test_divergence_keeps_last_checkpoint(tmp_path, monkeypatch, run_factory, expected_fingerprint, quantity):
    run_directory = run_factory(64)
    run_iteration = Trial.run_iteration

    def run_iteration_and_inject_nan(trial):
        rows = run_iteration(trial)
        next(trial.agent.parameters()).data.fill_(torch.nan)
        return rows

    with monkeypatch.context() as patch:
        if quantity == "loss":
            patch.setattr(CND, "losses", lambda self, batch: {"loss": next(self.parameters()).sum() * torch.inf})
        else:
            patch.setattr(Trial, "run_iteration", run_iteration_and_inject_nan)
        with pytest.raises(RuntimeError, match=f"{quantity}.* became non-finite"):
            train_run(tmp_path, 128)
    assert list_checkpoints(run_directory)[-1].stem.endswith("064")
    assert "non-finite" in read_meta(run_directory)["error"]
    assert compute_fingerprint(train_run(tmp_path, 128)) == expected_fingerprint


def test_resume_after_worker_is_killed(tmp_path, monkeypatch, expected_fingerprint):
    run_iteration = Trial.run_iteration
    existing_children = set(multiprocessing.active_children())

    def kill_worker_and_run_iteration(trial):
        if trial.step == 64:
            worker, _ = set(multiprocessing.active_children()) - existing_children
            worker.kill()
        return run_iteration(trial)

    with monkeypatch.context() as patch:
        patch.setattr(Trial, "run_iteration", kill_worker_and_run_iteration)
        with pytest.raises(RuntimeError, match=r"worker .*\(signal 9"):
            train_run(tmp_path, 128, **{"env.workers": 2})
    assert compute_fingerprint(train_run(tmp_path, 128)) == expected_fingerprint


@pytest.mark.usefixtures("forked_jobs")
def test_lock_is_held_until_process_exits(tmp_path, capsys):
    arguments = [*CLI_ARGUMENTS, "--model", "baseline", "--out", str(tmp_path)]
    with fork_cli(*arguments, "--steps", "100M"):
        wait_until(lambda: any(tmp_path.rglob("checkpoints/step-*")))
        assert main(arguments) == 2
        assert "another command is training" in capsys.readouterr().err
    assert any(tmp_path.rglob(".lock"))
    assert main([*arguments, "--steps", "128"]) == 0


@pytest.mark.parametrize("job_count", ["1", "2"])
@pytest.mark.usefixtures("forked_jobs")
def test_failed_trial_does_not_stop_others(tmp_path, capfd, job_count):
    label_directory = tmp_path / "SparseMaze" / "ppo-baseline-smoke"
    (label_directory / "seed-1").mkdir(parents=True)
    (label_directory / "seed-1" / "checkpoints").touch()  # a file prevents the creation of the directory
    arguments = [*CLI_ARGUMENTS, "--model", "baseline", "--steps", "128", "--trials", "3", "--out", str(tmp_path)]
    assert main([*arguments, "--jobs", job_count]) == 1
    assert "1 of 3 trials failed:\n  seed 1: cannot write" in capfd.readouterr().err
    states = [read_meta(label_directory / f"seed-{seed}")["state"] for seed in range(3)]
    assert states == ["finished", "failed", "finished"]
    shutil.rmtree(label_directory / "seed-1")
    assert main([*arguments, "--jobs", job_count]) == 0


def test_resume_rejects_edited_config(tmp_path, run_factory):
    config_path = run_factory(32) / "config.yaml"
    config_path.write_text(config_path.read_text().replace("count: 4", "count: 2"))
    original_files = read_all_files(tmp_path)
    with pytest.raises(ValueError, match="count is 2 but was stored as 4"):
        Experiment(load_config(config=config_path, steps=64)).run()
    assert read_all_files(tmp_path) == original_files


def test_sigint_saves_with_closed_stdout(tmp_path):
    with start_cli(*CLI_ARGUMENTS, "--model", "baseline", "--steps", "100M", "--out", tmp_path) as process:
        while "steps/s" not in process.stdout.readline():
            process.send_signal(signal.SIGUSR1)  # must not terminate the process at any stage
            assert process.poll() is None
        process.stdout.close()
        process.send_signal(signal.SIGINT)
    (run_directory,) = tmp_path.glob("*/*/*")
    meta = read_meta(run_directory)
    assert meta["state"] == "interrupted"
    assert meta["step"] == int(read_rows(run_directory / "updates.csv")[-1]["step"])
