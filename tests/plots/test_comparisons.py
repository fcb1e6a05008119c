import pytest

from tests.support import ROOT
from wanderlust.cli import main

RESULTS_DIRECTORY = ROOT / "results"


def test_pairs_use_their_common_budget(read_table):
    rows = read_table(
        RESULTS_DIRECTORY / "MontezumaRevenge", "comparisons", "Method, Against, Probability, Budget, Measure"
    )
    assert ("ppo-cnd-quick", "ppo-pixel_count-quick", 0.444, 5_000_000, "evaluation") in rows
    assert ("ppo-pixel_count-quick", "ppo-rnd-quick", 0.333, 2_000_000, "evaluation") in rows


def test_status_ranking_matches_table(read_table):
    rows = read_table(RESULTS_DIRECTORY / "MontezumaRevenge", "status", "Label, Score, Budget")
    for search in ("search", "downscale"):  # search-only runs have no policy to rank
        assert rows.pop() == (f"go_explore-{search} [snapshots]", "", "")
    assert rows == read_table(RESULTS_DIRECTORY / "MontezumaRevenge", "ranking", "Method, Score, Budget")
    assert rows == [
        ("go_explore-baseline-quick [snapshots]", 3243, 2_000_000),
        ("ppo-rnd-quick", 1612, 2_000_000),
        ("ppo-pixel_count-quick", 1590.667, 2_000_000),
        ("ppo-cnd-quick", 1400, 2_000_000),
        ("ppo-baseline-quick", 0, 2_000_000),
    ]


def test_ranking_on_held_out_levels(read_table):
    conditions = 3_000_000, "evaluation on 8 levels"
    assert read_table(RESULTS_DIRECTORY / "Maze", "status", "Label, Score, Budget, Measure") == [
        ("dr-baseline-quick", 0.337, *conditions),
        ("paired-baseline-quick", 0.143, *conditions),
    ]
    assert read_table(RESULTS_DIRECTORY / "Maze", "comparisons", "Method, Probability") == [
        ("dr-baseline-quick", 0.889)
    ]
    assert read_table(RESULTS_DIRECTORY / "Maze", "ranking", "Score, Budget", "--until", "1100k") == [
        (0.27, 1e6),
        (0.065, 1e6),
    ]


def test_report_lists_evaluations_first(make_checkpointed_run, tmp_path):
    make_checkpointed_run([9], "trained", evaluations={10: {"": 1}})
    make_checkpointed_run([1], "general", evaluations={10: {"": 2}})
    assert main(["report", str(tmp_path), "--no-play", "--output", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index("Evaluation phases") < page.index("Scores in training")
    assert page.index("best first") < page.index("<td>general") < page.index("<td>trained")


def test_shortest_method_sets_budget(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([0] * 100 + [1187.5] * 100, "long")
    make_checkpointed_run([475] * 100, "short")
    assert read_table(tmp_path, "aggregates", "Method, Mean, Budget") == [("long", 0, 1000), ("short", 0.4, 1000)]
    milestones = read_table(tmp_path, "milestones", "Method, Share, Budget", "--milestones", "400")
    assert milestones == [("long", 0, 1000), ("short", 1, 1000)]
    assert read_table(tmp_path, "scores", "Final, Steps") == [(1187.5, 2000), (475, 1000)]


def test_until_truncates_runs(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([1, 2, 3, 6, 900, 900], rollout_length=20)
    assert read_table(tmp_path, "scores", "Final, Best episode, Steps", "--until", "25") == [(3, 6, 40)]
    assert read_table(tmp_path, "ranking", "Score, Budget", "--until", "25") == [(3, 25)]
    assert read_table(tmp_path, "ranking", "Score, Budget", "--until", "1M") == [(302, 60)]


@pytest.mark.parametrize("value", ["0", "text", "1.5"])
def test_invalid_until_is_rejected(make_checkpointed_run, capsys, value):
    assert main(["table", str(make_checkpointed_run([1])), "--until", value]) == 2
    assert "--until must" in capsys.readouterr().err


def test_budget_ignores_iteration_rounding(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([1] * 5, "a", total_steps=50)
    make_checkpointed_run([0] * 7 + [16], "b", rollout_length=40, total_steps=50)
    assert read_table(tmp_path, "status", "Label, Score, Budget") == [("b", 2, 50), ("a", 1, 50)]


def test_budget_is_per_environment(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([1, 1], "a")
    make_checkpointed_run([0, 0, 9], "b")
    make_checkpointed_run([1, 1, 1, 1], "a", env_id="Pong")
    make_checkpointed_run([0, 0, 9], "b", env_id="Pong")
    assert read_table(tmp_path, "comparisons", "Probability, Budget, Measure") == [
        (0.5, "Pong 30; Venture 20", "training")
    ]


def test_unfinished_seed_does_not_set_budget(make_checkpointed_run, read_table, tmp_path, capsys):
    make_checkpointed_run([1, 1, 1, 99], "a")
    make_checkpointed_run([3, 3, 3], "a", seed=1)
    make_checkpointed_run([4, 4, 4, 4], "b")
    short_run = make_checkpointed_run([50], "b", seed=1, state="running", total_steps=90)
    make_checkpointed_run([6, 6, 6, 99], "b", seed=2, state="running", total_steps=90)
    assert read_table(tmp_path, "ranking", "Method, Seeds, Score, Budget") == [("b", 2, 5, 30), ("a", 2, 2, 30)]
    assert f"{short_run} has not reached 30 steps" in capsys.readouterr().out


def test_unfinished_method_sets_budget(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([1, 1, 99], "a")
    make_checkpointed_run([2, 2], "b", state="interrupted", total_steps=90)
    assert read_table(tmp_path, "comparisons", "Probability, Budget") == [(0, 20)]


def test_measures_are_not_mixed(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([1, 1], "a", evaluations={20: {"": 9}})
    make_checkpointed_run([2, 2], "b", evaluations={20: {"": 8}})
    make_checkpointed_run([3, 3], "c", evaluations={0: {"": 0}})
    assert read_table(tmp_path, "comparisons", "Method, Against, Probability, Measure") == [
        ("a", "b", 1, "evaluation"),
        ("a", "c", 0, "training"),
        ("b", "c", 0, "training"),
    ]
    assert read_table(tmp_path, "status", "Score, Measure") == [(3, "training"), (2, "training"), (1, "training")]


def test_latest_common_evaluation_is_used(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run(
        [0] * 7, "a", eval_every=20, evaluations={20: {"X": 0, "Y": 0}, 40: {"X": 2, "Y": 0}, 60: {"X": 0, "Y": 0}}
    )
    make_checkpointed_run([5] * 7, "b", eval_every=40, evaluations={40: {"X": 1, "Z": 9}})
    assert read_table(tmp_path, "comparisons", "Probability, Budget, Measure") == [(1, 40, "evaluation on 1 level")]
    assert read_table(tmp_path, "levels", "Level, Return, Budget")[::2] == [("X", 2, 40), ("X", 1, 40)]


@pytest.mark.parametrize(
    ("level", "env"), [("Y", {}), ("X", {"eval_max_steps": 9}), ("X", {"eval_levels": ["another/X.txt"]})]
)
def test_different_tasks_use_training_scores(make_checkpointed_run, read_table, tmp_path, capsys, level, env):
    make_checkpointed_run([1], "a", evaluations={10: {"X": 9}})
    make_checkpointed_run([2], "b", evaluations={10: {level: 0}}, env=env)
    assert read_table(tmp_path, "comparisons", "Probability, Measure") == [(0, "training")]
    assert "share no evaluation" in capsys.readouterr().out


def test_short_run_and_early_evaluation_notes(make_checkpointed_run, tmp_path, read_table, capsys):
    make_checkpointed_run([1], "smoke")
    for model, score in (("rnd", 3), ("cnd", 5)):
        log_path = make_checkpointed_run([score] * 9, model, evaluations={20: {"": score}}) / "episodes.csv"
        header, _, second_row, *remaining_rows = log_path.read_text().splitlines()
        # Merge the first two episodes, so that none ends by step 10.
        log_path.write_text("\n".join([header, second_row.replace(",10,0", ",20,0"), *remaining_rows, ""]))
    assert read_table(tmp_path, "ranking", "Method, Score, Budget") == [("cnd", 5, 20), ("rnd", 3, 20)]
    stdout = capsys.readouterr().out
    assert "has not reached 90 steps" in stdout
    assert "the last common evaluation is at step 20 of 90" in stdout
