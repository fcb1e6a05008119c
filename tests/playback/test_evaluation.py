import re
import resource
import shlex
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, make_smoke_config, read_all_files
from wanderlust import Experiment, load_policy
from wanderlust.cli import main
from wanderlust.playback.evaluation import evaluate_run
from wanderlust.playback.evaluation_result import EvaluationResult

STORED_DIRECTORY = ROOT / "tests" / "stored" / "format-1"


@pytest.fixture(scope="module")
def cartpole_runs(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("runs")
    Experiment(
        make_smoke_config(output_directory, "CartPole-v1", model="baseline", steps=128, trials=2, ppo={"greedy": False})
    ).run_all()
    return output_directory


def test_interval_resamples_episodes_or_trials():
    scores = np.random.default_rng(0).normal(10, 2, 400)
    low, high = EvaluationResult({Path("a"): scores.tolist()}).interval
    margin = 1.96 * scores.std() / 20
    assert (low, high) == pytest.approx((scores.mean() - margin, scores.mean() + margin), abs=0.02)
    assert EvaluationResult({Path("a"): [0, 2] * 50, Path("b"): [4, 6] * 50}).interval == (1, 5)
    assert EvaluationResult({Path("a"): [3.0]}).interval is None


def test_documented_output_and_record_command(cartpole_runs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs" / "usage.md").read_text(encoding="utf-8").split("### Scores and trajectories")[1]
    _, _, *flags = shlex.split(re.search(r"python run.py (.*)", section)[1])
    original_files = read_all_files(cartpole_runs)
    assert main(["test", str(cartpole_runs), *flags]) == 0
    stdout = capsys.readouterr().out
    table = pd.read_csv("scores.csv")
    recording = np.load("steps.npz")
    result = evaluate_run(cartpole_runs, len(table) // 2, greedy=True)
    assert table["score"].tolist() == result.scores == np.bincount(recording["games"], recording["scores"]).tolist()
    assert table["length"].tolist() == np.bincount(recording["games"]).tolist()
    assert set(table["seed"]) == {0, 1}
    assert "of 2 trials (95% interval {:.2f} to {:.2f})".format(*result.interval) in stdout
    assert read_all_files(cartpole_runs) == original_files
    assert {path.name for path in tmp_path.iterdir()} == {"scores.csv", "steps.npz"}

    is_first_trial = recording["games"] < len(table) // 2
    policy = load_policy(table["trial"][0])
    assert np.array_equal(
        policy.act(recording["observations"][is_first_trial], greedy=True), recording["actions"][is_first_trial]
    )
    assert evaluate_run(cartpole_runs, len(table) // 2).scores != result.scores

    namespace = {}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], namespace)
    position, velocity = namespace["observations"][:, :2].T
    # CartPole's Euler integration step gives the next position.
    assert namespace["following"][:, 0] == pytest.approx(position + 0.02 * velocity, abs=1e-6)


def test_recorded_actions_match_env_actions(tmp_path):
    config = make_smoke_config(tmp_path, "Pendulum-v1", model="baseline", steps=128, **{"env.max_steps": 30})
    Experiment(config).run()
    Experiment(config).test(episodes=2, greedy=False, record=tmp_path / "steps.npz")
    recording = np.load(tmp_path / "steps.npz")
    (cosine, sine, angular_velocity) = recording["observations"].T
    torque = recording["actions"][:, 0]
    cost = np.arctan2(sine, cosine) ** 2 + 0.1 * angular_velocity**2 + 0.001 * torque**2
    assert recording["rewards"] == pytest.approx(-cost, abs=1e-4)
    assert 1 < abs(torque).max() <= 2
    assert np.flatnonzero(recording["truncated"]).tolist() == [29, 59]
    assert len(recording["final_observations"]) == 2


def test_recording_of_images_and_levels(tmp_path):
    output_paths = {"output": tmp_path / "a.csv", "record": tmp_path / "a.npz"}
    evaluate_run(STORED_DIRECTORY / "Maze", 2, levels=["Rooms", "Comb"], max_steps=3, **output_paths)
    assert pd.read_csv(output_paths["output"])["level"].tolist() == ["Rooms", "Rooms", "Comb", "Comb"]
    assert set(np.load(output_paths["record"])["games"]) == {0, 1, 2, 3}
    evaluate_run(STORED_DIRECTORY / "Venture", 1, max_steps=20, **output_paths)
    frames = np.load(output_paths["record"])["observations"]
    assert frames.dtype == np.uint8
    assert len(frames) == 20
    assert np.array_equal(frames[1:, :3], frames[:-1, 1:])


def test_invalid_arguments_fail_before_playback(cartpole_runs, tmp_path, capsys, monkeypatch):
    runner_class = mock.Mock()
    monkeypatch.setattr("wanderlust.playback.evaluation.AgentRunner", runner_class)
    shutil.copytree(STORED_DIRECTORY / "Maze", tmp_path / "Maze")
    shutil.copytree(cartpole_runs, tmp_path / "CartPole")
    original_files = read_all_files(tmp_path)
    trial_directory = next(tmp_path.glob("Maze/*/seed-0"))
    for arguments, message in [
        (["--output", tmp_path / "scores.txt"], "must end in .csv"),
        (["--output", trial_directory / "episodes.csv"], "the run's logs"),
        (["--record", tmp_path / "steps.npz"], "different shapes"),
        (["--path", "--greedy"], "--greedy requires a policy"),
        (["--path", "--max-steps", "5"], "--max-steps requires a policy"),
    ]:
        assert main(["test", str(tmp_path), *map(str, arguments)]) == 2
        assert message in capsys.readouterr().err
    runner_class.assert_not_called()
    assert read_all_files(tmp_path) == original_files


def test_mean_is_per_env_and_method(cartpole_runs, tmp_path, capsys):
    shutil.copytree(cartpole_runs, tmp_path, dirs_exist_ok=True)
    Experiment(make_smoke_config(tmp_path, "Acrobot-v1", model="baseline", steps=256)).run()
    result = evaluate_run(tmp_path, 1, max_steps=5)
    assert [line for line in capsys.readouterr().out.splitlines() if line.startswith("Mean")] == [
        "Mean -5.00 over 1 episodes of 1 trial: Acrobot-v1, ppo-baseline-smoke, weights of step 256",
        "Mean 5.00 over 2 episodes of 2 trials (95% interval 5.00 to 5.00): "
        "CartPole-v1, ppo-baseline-smoke, weights of step 128",
    ]
    assert result.by_method["CartPole-v1", "ppo-baseline-smoke"].mean == 5
    with pytest.raises(ValueError, match="by_method"):
        _ = result.mean


def test_output_has_step_and_escapes_formula(tmp_path):
    directory = (
        Experiment(make_smoke_config(tmp_path, "CartPole-v1", model="baseline", steps=128, name="=1+1")).run().folder
    )
    evaluate_run(directory, 1, output=tmp_path / "scores.csv")
    table = pd.read_csv(tmp_path / "scores.csv")
    assert table["label"].tolist() == ["'=1+1"]
    assert table[["step", "source_steps"]].to_numpy().tolist() == [[128, 0]]


@pytest.mark.parametrize(
    ("option", "file_name", "episode_count"),
    [("--record", "steps.npz", 2), ("--record", "steps.npz", 30), ("--video", "play.mp4", 2)],
    ids=["while saving", "while playing", "video"],
)
def test_write_error_preserves_scores(cartpole_runs, tmp_path, capsys, option, file_name, episode_count):
    trial_directory = next(cartpole_runs.glob("*/*/seed-0"))
    expected = evaluate_run(trial_directory, episode_count).scores
    output_flags = ["--output", str(tmp_path / "scores.csv"), option, str(tmp_path / file_name)]
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The file size limit makes writes fail, as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (250 * episode_count + 500, original_limits[1]))
    try:
        exit_status = main(["test", str(trial_directory), "--episodes", str(episode_count), *output_flags])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert exit_status == 1
    assert f"cannot write {tmp_path / file_name}" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "scores.csv")["score"].tolist() == expected
    assert [path.name for path in tmp_path.iterdir()] == ["scores.csv"]


@pytest.mark.parametrize(("name", "value"), [("episodes", 0), ("seed", -1), ("max_steps", 0), ("workers", -1)])
def test_out_of_range_argument_is_rejected(tmp_path, name, value):
    with pytest.raises(ValueError, match=f"{name} must be at least {value + 1}, got {value}"):
        evaluate_run(tmp_path, **{name: value})
