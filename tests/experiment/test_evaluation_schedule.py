"""The final evaluation, and signals that arrive during an evaluation."""

import os
import signal

import pytest

from tests.support import compute_fingerprint, make_smoke_config, read_rows
from wanderlust import Experiment, load_runs
from wanderlust.experiment.evaluation.episodes import EpisodeQuota
from wanderlust.experiment.trial import Trial
from wanderlust.storage.best_score import read_best_score
from wanderlust.storage.run_directory import RunDirectory


def train_run(output_directory, steps, callback=None, eval_every=256):
    run_settings = {"eval_every": eval_every, "eval_episodes": 2}
    config = make_smoke_config(output_directory, "CartPole-v1", model="baseline", steps=steps, run=run_settings)
    return Experiment(config, callback=callback).run().folder


def read_evaluation_steps(run_directory):
    return sorted({int(row["step"]) for row in read_rows(run_directory / "evaluations.csv")})


def send_signal_during_evaluation(monkeypatch, signal_number):
    """Send `signal_number` in the third evaluation step. Return a list that gets one entry per evaluation step."""
    calls = []
    add_step = EpisodeQuota.add_step

    def add_step_and_signal(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            os.kill(os.getpid(), signal_number)
        return add_step(*arguments)

    monkeypatch.setattr(EpisodeQuota, "add_step", add_step_and_signal)
    return calls


def test_extension_discards_final_evaluation(tmp_path, monkeypatch, capsys):
    scores = {256: 63, 384: 148, 512: 20}

    def run_evaluation(trial, *_):
        return [{"step": trial.step, "seconds": 0, "policy": "agent", "score": scores[trial.step]}]

    monkeypatch.setattr(Trial, "run_evaluation", run_evaluation)
    run_directory = train_run(tmp_path / "extended", 384)
    assert read_evaluation_steps(run_directory) == [256, 384]
    assert read_best_score(RunDirectory(run_directory)) == {"by": "evaluation", "score": 148, "step": 384}
    assert "evaluation score 148.00 at step 384, training score " in capsys.readouterr().out

    train_run(tmp_path / "extended", 512, callback=lambda iteration: load_runs(run_directory))
    assert compute_fingerprint(run_directory) == compute_fingerprint(train_run(tmp_path / "uninterrupted", 512))


@pytest.mark.parametrize(
    ("steps", "eval_every"), [(512, 256), (256, 256), (256, 1024)], ids=["scheduled", "last", "final"]
)
def test_resume_repeats_aborted_evaluation(tmp_path, monkeypatch, steps, eval_every):
    expected = []
    expected_directory = train_run(tmp_path / "uninterrupted", steps, expected.append, eval_every)

    evaluation_steps = send_signal_during_evaluation(monkeypatch, signal.SIGTERM)
    actual = []
    with pytest.raises(KeyboardInterrupt):
        train_run(tmp_path / "stopped", steps, actual.append, eval_every)
    (run_directory,) = tmp_path.glob("stopped/*/*/seed-0")
    assert len(evaluation_steps) == 3
    assert RunDirectory(run_directory).checkpoints.load_latest_checkpoint()["step"] == 256

    train_run(tmp_path / "stopped", steps, actual.append, eval_every)
    assert compute_fingerprint(run_directory) == compute_fingerprint(expected_directory)
    assert 256 in read_evaluation_steps(run_directory)
    assert [(iteration.step, iteration.evaluation) for iteration in actual] == [
        (iteration.step, iteration.evaluation) for iteration in expected
    ]


def test_resume_from_mid_evaluation_checkpoint(tmp_path, monkeypatch):
    expected = compute_fingerprint(train_run(tmp_path / "uninterrupted", 512))
    send_signal_during_evaluation(monkeypatch, signal.SIGUSR1)

    def exit_at_step_384(iteration):
        if iteration.step == 384:
            raise SystemExit

    with pytest.raises(SystemExit):
        train_run(tmp_path / "crashed", 512, exit_at_step_384)
    (run_directory,) = tmp_path.glob("crashed/*/*/seed-0")
    assert RunDirectory(run_directory).checkpoints.load_latest_checkpoint()["logs"]["evaluations"] == 0
    assert read_evaluation_steps(run_directory) == [256]
    assert compute_fingerprint(train_run(tmp_path / "crashed", 512)) == expected
