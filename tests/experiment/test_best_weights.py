"""The selection of best.safetensors, and the report of a score regression."""

import pytest
import torch

from tests.support import compute_fingerprint, make_smoke_config, start_trial
from wanderlust import Experiment
from wanderlust.cli import main
from wanderlust.experiment.recording.episode_tracker import EpisodeTracker
from wanderlust.experiment.trial import Trial
from wanderlust.storage.best_score import BEST_SCORE_KEY, describe_regression
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.tensor_files import load_state

ITERATION_STEPS = 128


def make_config(output_directory, steps, **run_settings):
    """Each iteration has 64 episodes, so the score window of 100 is full from the second iteration."""
    run_settings = {"checkpoint_every": ITERATION_STEPS, "keep_checkpoints": 9, "precision": "fp32"} | run_settings
    return make_smoke_config(
        output_directory, "CartPole-v1", model="baseline", steps=steps, run=run_settings, **{"env.max_steps": 2}
    )


def train_run(output_directory, steps, **run_settings):
    return Experiment(make_config(output_directory, steps, **run_settings)).run().folder


@pytest.fixture
def mock_scores(monkeypatch):
    """A function that sets the mean training score of each iteration, and the evaluation scores from step 0."""
    process_rollout = EpisodeTracker.process_rollout

    def install_mocks(training_scores, evaluation_scores=()):
        def override_scores(tracker, outcomes, intrinsic_rewards, start_step, *arguments):
            rows = process_rollout(tracker, outcomes, intrinsic_rewards, start_step, *arguments)
            score = training_scores[start_step // ITERATION_STEPS]
            if start_step > 0:
                tracker._recent_scores.extend([score] * len(tracker._recent_scores))
            # Duplicate rows make each iteration fill the window that is computed from episodes.csv.
            return rows | {"episodes": [row | {"score": score} for row in rows["episodes"] for _ in range(2)]}

        def run_evaluation(trial, episode_count, on_step):
            score = evaluation_scores[trial.step // ITERATION_STEPS]
            return [{"step": trial.step, "seconds": 0, "policy": "agent", "score": score}]

        monkeypatch.setattr(EpisodeTracker, "process_rollout", override_scores)
        monkeypatch.setattr(Trial, "run_evaluation", run_evaluation)

    return install_mocks


def assert_best_weights(run_directory, expected_weights, **expected_record):
    weights = load_state(run_directory / "best.safetensors")
    score_record = weights.pop(BEST_SCORE_KEY)
    torch.testing.assert_close(weights, dict(expected_weights), rtol=0, atol=0)
    assert {key: score_record[key] for key in expected_record} == expected_record


def assert_best_step(run_directory, step):
    checkpoint = load_state(run_directory / "checkpoints" / f"step-{step:012}.safetensors")
    assert_best_weights(run_directory, checkpoint["agent"]["weights"], step=step)


def test_best_weights_are_saved_and_reported(tmp_path, mock_scores, capsys):
    mock_scores([0.1, 0.1, 0.349, 0.2, 0.055])
    result = Experiment(make_config(tmp_path, 640)).run()
    assert_best_step(result.folder, 384)
    assert result.score == pytest.approx(0.055)
    assert "regressed from its best of 0.35 at step 3" in capsys.readouterr().out
    assert main(["test", str(result.folder), "--episodes", "1"]) == 0
    assert "--best" in capsys.readouterr().out
    assert main(["test", str(result.folder), "--episodes", "1", "--best"]) == 0
    assert capsys.readouterr().out.startswith(str(result.folder / "best.safetensors"))


def test_best_weights_survive_resume(tmp_path, mock_scores):
    mock_scores([0, 1, 9, 2, 3])
    expected_directory = train_run(tmp_path / "uninterrupted", 640)
    train_run(tmp_path, 512, checkpoint_every=None)
    actual_directory = train_run(tmp_path, 640, checkpoint_every=None)
    assert compute_fingerprint(actual_directory) == compute_fingerprint(expected_directory)
    assert_best_step(expected_directory, 384)


def test_evaluations_after_step_0_take_priority(tmp_path, mock_scores):
    mock_scores([0, 0, 99, 0], evaluation_scores=[50, None, 7, None, 3])
    run_directory = train_run(tmp_path, 512, eval_every=256, eval_at_start=True)
    assert_best_step(run_directory, 256)
    assert "evaluation, 3.00, has regressed" in describe_regression(RunDirectory(run_directory))


def test_failed_run_saves_best_weights(tmp_path, mock_scores):
    mock_scores([0, 5, 1])  # the fourth iteration raises IndexError
    config = make_config(tmp_path, 640, checkpoint_every=None)
    with pytest.raises(IndexError):
        Experiment(config).run()
    with start_trial(config) as trial:
        for _ in range(2):
            trial.run_iteration()
    assert_best_weights(config.directory, trial.agent.state_dict(), by="score", score=5, step=256)


def test_partial_score_window_is_ignored(tmp_path, mock_scores):
    mock_scores([0, 0.5])  # the first iteration has its real mean score of 2
    assert_best_step(train_run(tmp_path, 256), 256)


def test_best_score_after_disabling_evaluations(tmp_path, mock_scores):
    mock_scores([0, 0, 0, 1, 9], evaluation_scores=[None, None, 7, 2])
    run_directory = train_run(tmp_path, 384, eval_every=256)
    (run_directory / "meta.json").unlink()  # the best score is stored with the weights
    assert_best_step(train_run(tmp_path, 512, eval_every=None), 256)
    assert_best_step(train_run(tmp_path, 640), 640)
    assert main(["test", str(run_directory / "superseded" / "step-384"), "--episodes", "1"]) == 0


def test_regression_without_best_weights(tmp_path, mock_scores):
    def describe_scores(directory_name, training_scores):
        mock_scores(training_scores)
        run_directory = train_run(tmp_path / directory_name, 384)
        (run_directory / "best.safetensors").unlink()
        return describe_regression(RunDirectory(run_directory))

    description = describe_scores("regressed", [0, 9, 1])
    assert description.startswith("Its last training score, 1.00, has regressed from its best of 9.00")
    assert "--best" not in description
    assert describe_scores("stable", [0, 9, 8]) is None
