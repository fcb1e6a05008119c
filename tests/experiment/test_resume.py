"""Checkpoints, signals, and the bitwise equality of resumed and uninterrupted runs."""

import json
import os
import random
import shutil
import signal
import time

import pytest
from safetensors import safe_open

from tests.experiment.helpers import SMALL_ATARI, fork_cli, train_smoke_run
from tests.support import (
    METHODS,
    ROOT,
    SMALL_FRAMES,
    compute_fingerprint,
    make_smoke_config,
    read_all_files,
    read_rows,
    start_cli,
    wait_until,
)
from wanderlust import Experiment, load_config
from wanderlust.cli import main
from wanderlust.envs.names import HARD_GAMES
from wanderlust.experiment.trial import EPISODE_RESTART_NOTE, Trial
from wanderlust.utils.run_format import read_meta

STORED_RUNS = ROOT / "tests" / "stored" / "format-1"
RESUME_ENVS = (*HARD_GAMES, "NoisyMaze")
CLI_ARGUMENTS = ["--env", "SparseMaze", "--model", "baseline", "--preset", "smoke"]


def train_run(output_directory, steps, env="SparseMaze", **settings):
    return train_smoke_run(output_directory, env, steps=steps, **{"model": "baseline"} | settings)


def list_checkpoint_steps(run_directory):
    paths = sorted((run_directory / "checkpoints").glob("*.safetensors"))
    return [int(path.stem.removeprefix("step-")) for path in paths]


def count_updates(run_directory):
    log_path = run_directory / "updates.csv"
    return len(read_rows(log_path)) if log_path.exists() else 0


@pytest.mark.parametrize(("index", "method"), list(enumerate(METHODS)))
def test_resume_is_exact(tmp_path, index, method):
    env = RESUME_ENVS[index % len(RESUME_ENVS)]
    settings = METHODS[method] | {"env.count": 2, "env.max_steps": 13, "ppo.rollout": 16}
    if env in HARD_GAMES:
        settings |= SMALL_ATARI
    if method == "dop":
        settings["ppo.controller_batch"] = 8  # the controller is updated once, after the resume
    resumed_worker_count = 1 if index == 1 else 0
    train_run(tmp_path / "resumed", 32, env, **settings)
    run_directory = train_run(tmp_path / "resumed", 64, env, **settings | {"env.workers": resumed_worker_count})
    expected = compute_fingerprint(train_run(tmp_path / "uninterrupted", 64, env, **settings))
    assert compute_fingerprint(run_directory) == expected
    seconds = [float(row["seconds"]) for row in read_rows(run_directory / "updates.csv")]
    assert seconds == sorted(seconds)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_resume_with_threads_and_warmup(tmp_path, precision):
    settings = {"model": "rnd", "motivation.warmup": 10, "ppo.rollout": 8, "run.threads": 2, "run.precision": precision}
    train_run(tmp_path / "resumed", 32, **settings)
    actual = compute_fingerprint(train_run(tmp_path / "resumed", 96, **settings))
    assert actual == compute_fingerprint(train_run(tmp_path / "uninterrupted", 96, **settings))


def test_finished_trial_is_skipped(tmp_path, capsys):
    train_run(tmp_path, 256)
    original_files = read_all_files(tmp_path)
    train_run(tmp_path, 256)
    train_run(tmp_path, 128)
    assert read_all_files(tmp_path) == original_files
    assert capsys.readouterr().out.count("already finished at step 256") == 2


def test_conflicting_settings_are_listed(tmp_path):
    train_run(tmp_path, 128)
    original_files = read_all_files(tmp_path)
    with pytest.raises(ValueError, match=r"env.count is 2 but was stored as 4; ppo.lr is 0.5 but was stored as .*"):
        train_run(tmp_path, 256, ppo={"lr": 0.5}, **{"env.count": 2})
    assert read_all_files(tmp_path) == original_files


def test_checkpoint_step_interval(tmp_path):
    run_directory = train_run(tmp_path, 1024, "CartPole-v1", run={"checkpoint_every": 300, "keep_checkpoints": 9})
    assert list_checkpoint_steps(run_directory) == [0, 384, 640, 1024]


def test_checkpoint_time_interval_and_retention(tmp_path):
    run_directory = train_run(tmp_path, 640, "CartPole-v1", run={"checkpoint_seconds": 1e-9})
    assert list_checkpoint_steps(run_directory) == [384, 512, 640]
    with safe_open(next((run_directory / "checkpoints").iterdir()), "pt") as file:
        assert "envs" in json.loads(json.loads(file.metadata()["wanderlust"])["tree"])


def test_unrestorable_env_restarts_episodes(tmp_path, capsys):
    settings = {"env.count": 1, "env.max_steps": 5}
    train_run(tmp_path, 32, "Endless-v0", **settings)
    run_directory = train_run(tmp_path, 64, "Endless-v0", **settings)
    assert EPISODE_RESTART_NOTE in capsys.readouterr().out
    assert [row["score"] for row in read_rows(run_directory / "episodes.csv")] == ["15"] * 12


def test_provenance_changes_are_recorded(tmp_path, capsys):
    settings = SMALL_ATARI | {"env.count": 1}
    run_directory = train_run(tmp_path, 32, "Pong", **settings)
    meta = read_meta(run_directory)
    meta["versions"]["ale-py"] = "0.1"
    meta["rom_sha256"] = "another"
    (run_directory / "meta.json").write_text(json.dumps(meta))
    train_run(tmp_path, 64, "Pong", **settings)
    output = capsys.readouterr().out
    assert "ale-py 0.1 →" in output
    assert "ROM another →" in output
    assert [change["step"] for change in read_meta(run_directory)["changes"]] == [32]


@pytest.mark.parametrize(
    ("signal_number", "expect_stop"), [(signal.SIGINT, True), (signal.SIGTERM, True), (signal.SIGUSR1, False)]
)
def test_signal_saves_checkpoint(tmp_path, monkeypatch, capsys, signal_number, expect_stop):
    run_iteration = Trial.run_iteration

    def signal_and_run_iteration(trial):
        if trial.step == 128:
            os.kill(os.getpid(), signal_number)
        return run_iteration(trial)

    monkeypatch.setattr(Trial, "run_iteration", signal_and_run_iteration)
    original_handler = signal.getsignal(signal_number)
    exit_status = main([*CLI_ARGUMENTS, "--set", "run.threads=1", "--out", str(tmp_path)])
    (run_directory,) = tmp_path.glob("*/*/*")
    assert signal.getsignal(signal_number) == original_handler
    if expect_stop:
        assert exit_status == 128 + signal_number
        assert read_meta(run_directory)["state"] == "interrupted"
        assert list_checkpoint_steps(run_directory) == [0, 256]
        assert "seed 0: stopped at step 256" in capsys.readouterr().out
        assert main(["test", str(run_directory), "--episodes", "1"]) == 0
    else:
        assert exit_status == 0
        assert list_checkpoint_steps(run_directory) == [0, 256, 512]


@pytest.mark.parametrize("job_count", [1, 2])
def test_process_group_sigint_saves_all_trials(tmp_path, job_count):
    arguments = ["--env", "CartPole-v1", "--model", "baseline", "--preset", "smoke", "--steps", "100M", "--trials", 3]
    arguments += ["--jobs", job_count, "--out", tmp_path, "--set", "env.workers=1", "run.threads=1"]
    with start_cli(*arguments, start_new_session=True) as process:
        wait_until(lambda: sum(count_updates(path) > 0 for path in tmp_path.glob("*/*/seed-*")) == job_count)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130, output
    assert "Traceback" not in output
    run_directories = list(tmp_path.glob("*/*/*"))
    assert len(run_directories) == job_count
    for run_directory in run_directories:
        assert list_checkpoint_steps(run_directory)[-1] == int(read_rows(run_directory / "updates.csv")[-1]["step"])


@pytest.mark.usefixtures("forked_jobs")
def test_resume_after_sigkill_is_exact(tmp_path):
    """Kill the process twice after a random delay, and once while it writes a checkpoint."""
    settings = SMALL_FRAMES | {"model": "cnd", "run.checkpoint_every": 32, "env.count": 1}
    steps = 20 * 32
    expected_directory = train_run(tmp_path / "uninterrupted", steps, "MontezumaRevenge", **settings)
    run_directory = tmp_path / expected_directory.relative_to(tmp_path / "uninterrupted")
    rng = random.Random(0)
    for update_count, during_save in ((1, False), (4, True), (7, False)):
        with fork_cli("--config", expected_directory / "config.yaml", "--out", tmp_path) as process:
            wait_until(lambda: count_updates(run_directory) >= update_count)  # noqa: B023
            if during_save:
                while process.is_alive() and not any(run_directory.glob("checkpoints/.partial-*")):
                    pass
            else:
                time.sleep(rng.uniform(0, 0.05))
        assert process.exitcode == -signal.SIGKILL
    train_run(tmp_path, steps, "MontezumaRevenge", **settings)
    assert compute_fingerprint(run_directory) == compute_fingerprint(expected_directory)
    assert not list(run_directory.rglob(".partial-*"))


def test_selected_checkpoint_is_evaluated(tmp_path):
    run_directory = train_run(tmp_path, 2048, "CartPole-v1", **{"ppo.lr": 0.01})
    experiment = Experiment(make_smoke_config())
    initial_path, final_path = sorted((run_directory / "checkpoints").iterdir())
    final_scores = experiment.test(final_path, episodes=5).scores
    assert final_scores != experiment.test(initial_path, episodes=5).scores
    assert final_scores == experiment.test(run_directory, episodes=5).scores


@pytest.mark.parametrize("stored_run", sorted(STORED_RUNS.glob("*/*/seed-0")), ids=lambda path: path.parent.name)
def test_format_1_run_plays_plots_and_resumes(tmp_path, capsys, stored_run):
    run_directory = shutil.copytree(stored_run, tmp_path / stored_run.relative_to(STORED_RUNS))
    original_logs = {path.name: read_rows(path) for path in run_directory.glob("*.csv")}
    stored_step = read_meta(run_directory)["step"]
    assert main(["test", str(run_directory), "--episodes", "1"]) == 0
    assert main(["plot", str(run_directory), "--output", str(tmp_path / "plot.png")]) == 0
    result = Experiment(load_config(config=run_directory / "config.yaml", steps=stored_step + 128, device="cpu")).run()
    assert result.folder == run_directory
    assert result.steps >= stored_step + 128
    assert EPISODE_RESTART_NOTE not in capsys.readouterr().out
    for file_name in original_logs.keys() - {"visits.csv"}:
        assert read_rows(run_directory / file_name)[: len(original_logs[file_name])] == original_logs[file_name]
    # The episode lengths account for every step, so the episodes in progress at the checkpoint were not restarted.
    episodes = [row for row in read_rows(run_directory / "episodes.csv") if row["env"] == "0"]
    assert int(episodes[-1]["step"]) > stored_step
    assert "Maze" in stored_run.parts or 2 * sum(int(row["length"]) for row in episodes) == int(episodes[-1]["step"])


def test_missing_stored_key_uses_field_default(tmp_path):
    config_path = train_run(tmp_path, 128) / "config.yaml"
    config_path.write_text("\n".join(line for line in config_path.read_text().splitlines() if "clip:" not in line))
    assert load_config(config=config_path).ppo.clip == 0.1
    assert make_smoke_config(model="baseline").ppo.clip != 0.1


def test_newer_format_is_rejected(tmp_path, capsys):
    run_directory = train_run(tmp_path, 128)
    (run_directory / "meta.json").write_text(json.dumps(read_meta(run_directory) | {"format": 7}))
    for command in (["train", *CLI_ARGUMENTS, "--out"], ["test"], ["plot"]):
        assert main([*command, str(tmp_path)]) == 2
        assert "has format 7" in capsys.readouterr().err


def test_stored_config_rejects_other_preset(tmp_path):
    config_path = train_run(tmp_path, 128) / "config.yaml"
    with pytest.raises(ValueError, match="paper would change nothing"):
        load_config(config=config_path, preset="paper")
