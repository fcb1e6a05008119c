import json
import shutil

import pandas as pd
import pytest

from tests.support import ROOT
from wanderlust import load_runs
from wanderlust.cli import main
from wanderlust.plots.analysis.runs import flatten_runs, read_grouped_runs
from wanderlust.plots.drawing.curves import draw_curves

PIXEL_COUNT_RUN = "MontezumaRevenge/ppo-pixel_count-quick/seed-0"
PAIRED_RUN = "Maze/paired-baseline-quick/seed-0"


def copy_stored_run(run_path, tmp_path):
    """Copy a run without the row counts in meta.json, as in older runs, so that only the heuristics apply."""
    directory = shutil.copytree(
        ROOT / "results" / run_path, tmp_path / run_path, ignore=shutil.ignore_patterns("*.safetensors")
    )
    meta = json.loads((directory / "meta.json").read_text())
    (directory / "meta.json").write_text(json.dumps({key: value for key, value in meta.items() if key != "rows"}))
    return directory


def delete_rows(path, row_slice):
    header, *lines = path.read_text().splitlines(keepends=True)
    del lines[row_slice]
    path.write_text("".join([header, *lines]))


@pytest.mark.parametrize(("command", "file_name"), [("table", "a.md"), ("plot", "a.png"), ("report", "a.html")])
def test_truncated_episode_log_is_rejected(tmp_path, capsys, command, file_name):
    delete_rows(copy_stored_run(PIXEL_COUNT_RUN, tmp_path) / "episodes.csv", slice(3500, None))
    assert main([command, str(tmp_path), "--output", str(tmp_path / file_name)]) == 2
    stderr = capsys.readouterr().err
    assert "episodes.csv is truncated" in stderr
    assert "meta.json records 3,082 at step 5,001,216" in stderr
    assert not (tmp_path / file_name).exists()


def test_status_excludes_truncated_run(make_checkpointed_run, read_table, tmp_path, capsys):
    make_checkpointed_run([1, 3])
    delete_rows(make_checkpointed_run([9, 1], seed=1) / "episodes.csv", slice(1, None))
    assert read_table(tmp_path, "status", "Scored seeds, Seeds, Score") == [(1, 2, 2)]
    assert "episodes.csv is truncated" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("run_path", "log_name", "row_slice", "reason"),
    [
        (PIXEL_COUNT_RUN, "episodes", slice(None), "it has no episodes"),
        (PIXEL_COUNT_RUN, "episodes", slice(2000, 2001), "does not start at the end"),
        (PIXEL_COUNT_RUN, "episodes", slice(2000), "does not start at the end"),
        (PIXEL_COUNT_RUN, "updates", slice(-1, None), "it ends at step 4,997,120"),
        (PIXEL_COUNT_RUN, "rooms", slice(-1, None), "it has 11 rooms"),
        (PIXEL_COUNT_RUN, "visits", slice(-1, None), "of 5,001,216 steps"),
        (PAIRED_RUN, "episodes", slice(-1, None), "meta.json records 0.8648281"),
        (PAIRED_RUN, "levels", slice(-1, None), "it ends at step 2,998,272"),
        (PAIRED_RUN, "evaluations", slice(-20, None), "has missing episodes"),
        (PAIRED_RUN, "evaluations", slice(-160, None), "more were scheduled"),
        ("RoadRunner/der-baseline-quick/seed-0", "evaluations", slice(50, None), "has missing episodes"),
    ],
)
def test_missing_rows_are_detected(tmp_path, run_path, log_name, row_slice, reason):
    delete_rows(copy_stored_run(run_path, tmp_path) / f"{log_name}.csv", row_slice)
    (run,) = flatten_runs(read_grouped_runs([tmp_path]))
    with pytest.raises(ValueError, match=f"{log_name}.csv is truncated.*{reason}"):
        run.read_log(log_name)


def test_gap_beyond_episode_limit_is_detected(make_checkpointed_run):
    directory = make_checkpointed_run([0] * 5, env={"max_steps": 10})
    delete_rows(directory / "episodes.csv", slice(2, None))
    with pytest.raises(ValueError, match="gap from its last row at step 20 to step 50 exceeds"):
        load_runs(directory)


def test_row_count_mismatch_is_detected(make_checkpointed_run):
    directory = make_checkpointed_run([0] * 5, meta={"rows": {"episodes": 5}})
    delete_rows(directory / "episodes.csv", slice(4, None))
    with pytest.raises(ValueError, match=r"it has 4 rows up to step 50, but meta\.json counts 5"):
        load_runs(directory)


def test_partial_evaluation_is_dropped(make_checkpointed_run, read_table, tmp_path):
    evaluations = {10: {"X": 1, "Y": 3}, 30: {"X": 9}}
    env = {"eval_levels": ["X", "Y"]}
    make_checkpointed_run([1, 2, 6], state="running", checkpoint_step=20, evaluations=evaluations, env=env)
    assert read_table(tmp_path, "scores", "Final, Steps") == [(3, 30)]
    assert read_table(tmp_path, "ranking", "Score, Budget") == [(2, 10)]


def test_tolerance_allows_cancelling_scores(make_checkpointed_run):
    assert len(load_runs(make_checkpointed_run([1000 + 1 / 3, -1000.0, -1 / 3])).episodes) == 3


def test_changed_eval_period_is_accepted(make_checkpointed_run):
    assert (
        len(
            load_runs(make_checkpointed_run([1] * 9, eval_every=30, evaluations={20: {"": 1}, 80: {"": 1}})).evaluations
        )
        == 2
    )


def test_sorted_log_gives_same_score(read_table, tmp_path):
    path = copy_stored_run(PIXEL_COUNT_RUN, tmp_path) / "episodes.csv"
    pd.read_csv(path).sort_values("score").to_csv(path, index=False, sep=";")
    assert read_table(tmp_path, "scores", "Final") == [(3082,)]


def test_subsampled_log_gives_only_final_score(read_table):
    directory = ROOT / "results/Maze/dr-baseline-quick"
    assert read_table(directory, "scores", "Final, Whole training, Best episode, Rewards per episode") == [
        (0.67, "", "", "")
    ]
    assert read_table(directory, "milestones", "Steps", "--milestones", "0.5") == []
    assert read_table(directory, "scores", "Final", "--until", "1M") == []
    (legend,) = draw_curves(read_grouped_runs([directory])).legends[0].get_texts()
    assert legend.get_text() == "dr-baseline-quick (a sample of the episodes)"


def test_stored_runs_pass_validation():
    runs = load_runs(ROOT / "results").runs
    assert runs["game"][~runs["all_episodes"]].tolist() == ["Maze"] * 6
    assert load_runs(ROOT / "tests/stored").runs["all_episodes"].all()


def test_unbounded_last_episode_is_accepted(make_checkpointed_run, tmp_path):
    directory = make_checkpointed_run([1] * 99, meta={"score": 1})
    (directory / "episodes.csv").write_text("step,seconds,env,score,reward,length,truncated\n10,1,0,1,0,10,1\n")
    (run,) = flatten_runs(read_grouped_runs([tmp_path]))
    assert len(run.read_log("episodes")) == 1
