"""End-to-end runs of Go-Explore, and of PPO with a stored demonstration."""

import json
import shutil

import pytest

from tests.support import SMALL_FRAMES, compute_fingerprint, make_smoke_config, read_rows, start_trial
from wanderlust import Experiment, load_runs
from wanderlust.cli import main
from wanderlust.envs.factory import describe_env
from wanderlust.envs.mazes.levels import MAZES
from wanderlust.go_explore.trajectory import read_trajectory
from wanderlust.utils.run_format import read_meta


def train_agent(output_directory, steps, env="SparseMaze", **settings):
    config = make_smoke_config(output_directory, env, **{"agent": "go_explore", "steps": steps} | settings)
    return Experiment(config).run()


def format_trajectory(score, actions):
    return json.dumps({"format": 1, "player": [], "score": score, "actions": actions})


@pytest.fixture(scope="module")
def maze_result(tmp_path_factory):
    settings = {"preset": "quick", "run.precision": "fp32", "run.eval_every": 16_000, "run.eval_episodes": 20}
    return train_agent(tmp_path_factory.mktemp("maze"), 48_000, **settings)


def test_both_phases_solve_the_maze(maze_result):
    last_row = read_rows(maze_result.folder / "search.csv")[-1]
    assert list(last_row) == ["step", "seconds", "best_score", "cells", "path_length", "rooms"]
    assert (last_row["step"], last_row["best_score"], last_row["rooms"]) == ("16000", "1", "5")
    assert MAZES["SparseMaze"].compute_shortest_path_length() <= int(last_row["path_length"]) <= 100

    episodes = read_rows(maze_result.folder / "evaluations.csv")
    assert {row["step"] for row in episodes} == {"32000", "48000"}  # the exploration phase has no policy to evaluate
    assert max(sum(row["score"] == "1" for row in evaluation) for evaluation in (episodes[:20], episodes[20:])) >= 10


def test_restored_episodes_are_logged_separately(maze_result):
    episodes = read_rows(maze_result.folder / "episodes.csv")
    restored_episodes = read_rows(maze_result.folder / "restarts.csv")
    assert {int(row["env"]) for row in episodes} == set(range(4))
    assert {int(row["env"]) for row in restored_episodes} == set(range(4, 16))
    assert min(int(row["step"]) - 16 * int(row["length"]) for row in episodes + restored_episodes) == 16_000
    assert maze_result.score == pytest.approx(sum(float(row["score"]) for row in episodes[-100:]) / 100)


def test_labels_mark_snapshot_runs(maze_result, tmp_path, capsys):
    runs = load_runs(maze_result.folder)
    assert set(runs.search["label"]) == set(runs.episodes["label"]) == {"go_explore-baseline-quick [snapshots]"}
    assert main(["table", str(maze_result.folder)]) == 0
    output = "".join(capsys.readouterr())
    assert "[snapshots]" in output
    assert "were truncated by the no-progress timeout" in output
    assert main(["plot", str(maze_result.folder), "--metric", "best_score", "--output", str(tmp_path / "a.svg")]) == 0


def test_trajectory_playback(maze_result, tmp_path, capsys):
    assert main(["test", str(maze_result.folder), "--path", "--video", str(tmp_path / "path.mp4")]) == 0
    assert "without sticky actions: score 1 in" in capsys.readouterr().out
    assert (tmp_path / "path.mp4").stat().st_size > 1000


def test_ppo_resumes_without_trajectory_file(maze_result, tmp_path):
    trajectory_file = shutil.copy(maze_result.folder / "path.json", tmp_path)
    settings = {"agent": "ppo", "model": "rnd", "ppo.path": str(trajectory_file), "ppo.path_patience": 5}
    uninterrupted_directory = train_agent(tmp_path / "uninterrupted", 384, **settings).folder
    train_agent(tmp_path / "resumed", 128, **settings)
    (tmp_path / "path.json").unlink()
    resumed_directory = train_agent(tmp_path / "resumed", 384, **settings).folder
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(uninterrupted_directory)
    assert read_rows(uninterrupted_directory / "restarts.csv")
    assert read_meta(uninterrupted_directory)["snapshots"]


@pytest.mark.parametrize(
    ("env", "text", "message"),
    [
        ("SparseMaze", None, "cannot read|no such|does not exist"),
        ("SparseMaze", "[1]", "is not a trajectory file"),
        ("SparseMaze", format_trajectory(1, [999]), "is not a trajectory file"),
        ("SparseMaze", format_trajectory(1, [0]), "has score 1, but its replay scores 0"),
        ("SparseMaze", format_trajectory(0, []), "has no positive score"),
        ("CartPole-v1", format_trajectory(1, [0]), "needs an environment with snapshots"),
    ],
    ids=["missing", "wrong type", "wrong action", "wrong score", "zero score", "no snapshots"],
)
def test_invalid_trajectory_is_rejected_early(tmp_path, env, text, message):
    if text:
        (tmp_path / "path.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        train_agent(tmp_path / "runs", 128, env, agent="ppo", **{"ppo.path": str(tmp_path / "path.json")})
    assert not (tmp_path / "runs").exists()


@pytest.mark.usefixtures("few_probes")
@pytest.mark.parametrize(
    ("cells", "selection", "worker_count"),
    [("player", "weights", 2), ("time", "weights", 0), ("downscale", "winner", 0)],
)
def test_atari_run_resumes_exactly(tmp_path, cells, selection, worker_count):
    """The run is interrupted in each phase, and uses `worker_count` workers before the first interruption."""
    phase_settings = {"cells": cells, "selection": selection, "search_steps": 256, "rollout": 64, "try_steps": 32}
    curriculum_settings = {"path_patience": 10, "lookahead": 5, "start_delay": 8}
    settings = {
        "go_explore": phase_settings | curriculum_settings,
        "env.count": 2,
        "env.max_steps": 200,
        **SMALL_FRAMES,
    }
    uninterrupted_directory = train_agent(tmp_path / "uninterrupted", 512, "Alien", **settings).folder
    for steps, current_worker_count in ((128, worker_count), (384, 0), (512, 0)):
        resumed_directory = train_agent(
            tmp_path / "resumed", steps, "Alien", **settings, **{"env.workers": current_worker_count}
        ).folder
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(uninterrupted_directory)
    assert read_rows(uninterrupted_directory / "restarts.csv")

    trajectory = read_trajectory(uninterrupted_directory)
    assert read_trajectory(resumed_directory) == trajectory
    assert trajectory.score > 0
    assert bool(trajectory.player_colours) == (cells == "player")
    with describe_env("Alien").open_simulator() as simulator:
        trajectory.check_replay(simulator, 18)


def test_exploration_continues_until_it_scores(tmp_path, capsys):
    result = train_agent(tmp_path, 512, **{"env.max_steps": 20})
    assert result.score is None
    assert result.path_score == 0
    assert len(read_rows(result.folder / "search.csv")) == 4
    assert main(["test", str(result.folder)]) == 2
    assert "`test --path`" in capsys.readouterr().err


@pytest.mark.usefixtures("few_probes")
def test_search_steps_can_grow_before_policy(tmp_path):
    def train_alien(directory_name, steps, search_steps):
        phase_settings = {"search_steps": search_steps, "rollout": 64, "try_steps": 32}
        return train_agent(
            tmp_path / directory_name, steps, "Alien", go_explore=phase_settings, **{"env.count": 2}, **SMALL_FRAMES
        ).folder

    assert read_trajectory(train_alien("extended", 256, 256)).score > 0
    with pytest.raises(ValueError, match="search_steps is 128 but was stored as 256"):
        train_alien("extended", 512, 128)
    extended = train_alien("extended", 512, 384)
    assert compute_fingerprint(extended) == compute_fingerprint(train_alien("uninterrupted", 512, 384))
    with pytest.raises(ValueError, match="search_steps is 640 but was stored as 384"):
        train_alien("extended", 640, 640)


def test_archive_is_independent_of_the_ram(monkeypatch):
    def build_archive_columns():
        config = make_smoke_config(env="MontezumaRevenge", agent="go_explore", go_explore={"cells": "downscale"})
        with start_trial(config) as trial:
            trial.run_iteration()
            columns = trial.state_dict()["agent"]["learners"]["search"]["archive"]["cells"]
        return {name: column.tolist() for name, column in columns.items()}

    expected = build_archive_columns()
    assert len(expected["scene"]) > 1
    monkeypatch.setattr("wanderlust.envs.atari.core.PROBES", {})
    assert build_archive_columns() == expected


def test_exploration_continues_after_initial_pause():
    """The opening music of Ms. Pac-Man is longer than `try_steps`."""
    settings = {"go_explore": {"rollout": 320, "try_steps": 40}, "env.count": 2, "env.max_steps": 300}
    with start_trial(make_smoke_config(env="MsPacman", agent="go_explore", **settings)) as trial:
        while not trial.agent.best_trajectory.score:
            assert trial.step < 5000
            trial.run_iteration()
    assert len(trial.agent.best_trajectory.actions) > 64


def test_new_max_waypoint_resets_cloning_decay(maze_result):
    settings = {"agent": "ppo", "model": "baseline", "ppo.path": str(maze_result.folder), "ppo.restarts": 0}
    max_progress = 0
    expected_steps = 0
    progress_flags = set()
    with start_trial(make_smoke_config(**settings)) as trial:
        learner = trial.agent.auxiliary_learners[-1]
        for _ in range(6):
            start_step = trial.step
            (row,) = trial.run_iteration()["updates"]
            has_progressed = row["path_record"] > max_progress
            progress_flags.add(has_progressed)
            max_progress = row["path_record"]
            expected_steps = 0 if has_progressed else expected_steps + trial.step - start_step
            assert learner.state_dict()["steps"] == expected_steps
            assert row["path_progress"] <= max_progress <= 1
    assert progress_flags == {True, False}
