"""Tests that each reported score names its measure, its algorithm variant and its step count."""

import html
import json
import re
import shlex
import shutil

import pandas as pd
import pytest

from tests.support import ROOT, make_smoke_config
from wanderlust import Experiment, load_runs, plot
from wanderlust.cli import main
from wanderlust.experiment.result import Result, describe_result
from wanderlust.utils.imports import imported_modules
from wanderlust.utils.run_format import read_meta
from wanderlust.utils.yaml_io import dump_document, read_document

MONTEZUMA_DIRECTORY = ROOT / "results" / "MontezumaRevenge"
GO_EXPLORE_DIRECTORY = MONTEZUMA_DIRECTORY / "go_explore-baseline-quick"


def get_legend_texts(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def make_origin(step, parent=None):
    return {"init_from": {"file": "/deleted/agent.safetensors", "step": step, "init_from": parent}}


def test_outputs_name_ppo_modifications(read_table):
    directory = MONTEZUMA_DIRECTORY / "ppo-rnd-quick"
    assert read_table(directory, "scores", "Method, Variant") == [("ppo-rnd-quick", "SIL, timeout, reshaped")]
    assert read_table(directory, "status", "Variant") == [("SIL, timeout, reshaped",)]
    figure = plot(directory)
    assert get_legend_texts(figure) == ["ppo-rnd-quick [SIL, timeout, reshaped]"]
    assert "SIL: self-imitation learning" in figure.legends[0].get_title().get_text()
    assert set(load_runs(directory).runs["label"]) == {"ppo-rnd-quick"}


def test_rename_preserves_variant_tag(make_checkpointed_run, tmp_path):
    make_checkpointed_run([1], "a", env={"patience": 5})
    assert get_legend_texts(plot(tmp_path, labels={"a": "PPO"})) == ["PPO [timeout]"]
    assert get_legend_texts(plot(tmp_path, labels={"a [timeout]": "Ours"})) == ["Ours"]
    make_checkpointed_run([1], "a", env_id="Pong")
    assert get_legend_texts(plot(tmp_path)) == ["a [timeout on Venture]"]


def test_budget_includes_source_steps(make_checkpointed_run, read_table, tmp_path):
    make_checkpointed_run([1] * 5 + [7], "scratch")
    make_checkpointed_run([2, 4, 90], "tuned", meta=make_origin(30, make_origin(10)["init_from"]))
    assert read_table(tmp_path, "ranking", "Method, Score, Budget") == [("tuned", 3, 60), ("scratch", 2, 60)]
    assert read_table(tmp_path, "scores", "Steps, Variant") == [(60, ""), (70, "after 40 source steps")]
    assert read_table(tmp_path, "milestones", "Budget") == [(60,)] * 6
    assert plot(tmp_path / "runs/Venture/tuned").axes[0].lines[0].get_xdata()[[0, -1]] == pytest.approx([50, 70], abs=1)


@pytest.mark.parametrize(("source_steps", "budget"), [(1000, 1040), (None, 40)])
def test_incomparable_budget_is_ranked_separately(make_checkpointed_run, read_table, tmp_path, source_steps, budget):
    make_checkpointed_run([33] * 4, "scratch")
    make_checkpointed_run([500] * 4, "tuned", meta=make_origin(source_steps))
    expected = [(33, 40), (500, budget)]
    assert read_table(tmp_path, "ranking", "Score, Budget") == expected
    assert read_table(tmp_path, "status", "Score, Budget") == expected
    assert read_table(tmp_path, "comparisons", "Probability") == []


def test_search_steps_persist_after_directory_move(make_checkpointed_run, read_table, tmp_path):
    search_directory = make_checkpointed_run([0], "search", meta={"has_policy": False})
    (search_directory / "search.csv").write_text("step,seconds,best_score,cells\n500,1,1,9\n")
    (search_directory / "path.json").touch()
    config_file = make_checkpointed_run([1, 1], "follower") / "config.yaml"
    config = read_document(config_file).value
    config["ppo"]["path"] = str(search_directory / "path.json")
    config_file.write_text(dump_document(config))
    moved_directory = (tmp_path / "runs").rename(tmp_path / "moved")
    assert read_table(moved_directory / "Venture" / "follower", "ranking", "Budget") == [(520,)]


def test_training_records_source_steps(read_table, tmp_path, capsys):
    source_directory = (
        Experiment(make_smoke_config(tmp_path / "source", "CartPole-v1", model="baseline", steps=256)).run().folder
    )
    tuned_directory = (
        Experiment(
            make_smoke_config(tmp_path, "CartPole-v1", model="baseline", steps=128, init_from=str(source_directory))
        )
        .run()
        .folder
    )
    assert "at step 128, after 256 source steps" in capsys.readouterr().out
    shutil.rmtree(source_directory)
    assert read_meta(tuned_directory)["source_steps"] == 256
    assert read_table(tuned_directory, "ranking", "Budget") == [(384,)]


def test_summary_reports_evaluation_step(capsys):
    line = describe_result(Result(GO_EXPLORE_DIRECTORY / "seed-2", 6_000_640, 6961, 22))
    assert line.startswith("evaluation score 9,670.00 at step 6,000,640, training score 6,961.00 at step 6,000,640")
    assert main(["status", str(GO_EXPLORE_DIRECTORY / "seed-2")]) == 0
    assert re.search(r"9,670 +evaluation +6,000,640", capsys.readouterr().out)


def test_scores_table_uses_common_step(read_table):
    ((step_count, final_score, measure),) = read_table(GO_EXPLORE_DIRECTORY, "scores", "Steps, Final, Measure")
    assert (step_count, round(final_score), measure) == (4_001_792, 5270, "training")


def test_search_table_uses_common_step(make_checkpointed_run, read_table, tmp_path):
    header = "step,seconds,best_score,cells\n"
    (make_checkpointed_run([0]) / "search.csv").write_text(header + "10,1,100,5\n")
    (make_checkpointed_run([0, 0], seed=1) / "search.csv").write_text(header + "10,1,300,5\n20,2,9000,5\n")
    assert read_table(tmp_path, "search", "Steps, Best path") == [(10, 200)]


def test_published_snd_v_score_is_peak(make_run, read_table, tmp_path):
    make_run([1])
    rows = read_table(tmp_path, "scores", "Method, Final, Best episode, Peak", "--published")
    assert [row[1:] for row in rows if row[0].startswith("SND-V ")] == [(11588, "", 21565)]


def test_until_truncates_heat_map(tmp_path):
    def draw_heat_map(directory, **options):
        panel = plot(directory, kind="heatmap", **options).axes[0]
        histograms = [image.get_array().filled(0).tolist() for image in panel.images if image.get_label().isdigit()]
        return panel.get_title(), histograms

    options = {"model": "baseline", "env.count": 16, "ppo.encoder": "tiny", "ppo.epochs": 1}
    long_run = Experiment(make_smoke_config(tmp_path, steps=1000, **options)).run().folder
    short_run = shutil.copytree(long_run, tmp_path / "short")
    Experiment(make_smoke_config(tmp_path, steps=1200, **options)).run()
    assert draw_heat_map(long_run)[0].endswith("1 seed, 1.54k steps")
    assert draw_heat_map(long_run, until="1k") == draw_heat_map(short_run) == draw_heat_map(short_run, until="1k")
    with pytest.raises(ValueError, match="positions up to step 500"):
        draw_heat_map(long_run, until=500)


def test_until_truncates_pyramid(make_run, tmp_path):
    make_run([1] * 40, rooms=(1, 0, 4))
    panel = plot(tmp_path, kind="pyramid", until=250).axes[0]
    assert {text.get_text() for text in panel.texts} & {"200", "300"} == {"200"}
    assert panel.get_title().endswith("250 steps")


def test_load_runs_prefixes_seed_column(make_run):
    directory = make_run([1, 2], seed=3)
    pd.read_csv(directory / "episodes.csv").assign(seed=[70, 71]).to_csv(directory / "episodes.csv", index=False)
    episodes = load_runs(directory).episodes
    assert episodes[["seed", "info_seed"]].to_numpy().tolist() == [[3, 70], [3, 71]]


@pytest.mark.parametrize(("table_name", "reason"), [("aggregates", "human score"), ("milestones", "--milestones")])
def test_empty_table_reports_reason(make_checkpointed_run, capsys, table_name, reason):
    assert main(["table", str(make_checkpointed_run([1], env_id="CartPole-v1")), "--kind", table_name]) == 0
    assert re.search(f"The table {table_name} is empty: .*{reason}", capsys.readouterr().out)


def test_repeat_command_includes_imports(tmp_path, monkeypatch):
    def read_command():
        assert main(["report", "runs", "--no-play"]) == 0
        page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
        return shlex.split(re.search(r"<pre>wanderlust (.*)</pre>", page)[1])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wanderlust.plots.html_report.page.draw_figures", lambda runs_by_env: {"scores": {}})
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "repeated_code.py").touch()
    options = ["--env", "CartPole-v1", "--model", "baseline", "--preset", "smoke", "--steps", "1"]
    assert main(["--import", "code/repeated_code.py", *options]) == 0
    imported_modules.clear()
    command = read_command()
    assert command[:2] == ["--import", "code/repeated_code.py"]
    assert main(command) == 0

    imported_modules.clear()
    (meta_file,) = tmp_path.glob("runs/*/*/*/meta.json")
    meta = read_meta(meta_file.parent) | {"own_models": {"custom": None}}
    del meta["imports"]
    meta_file.write_text(json.dumps(meta))
    assert read_command()[:2] == ["--import", "YOUR_FILE.py"]
