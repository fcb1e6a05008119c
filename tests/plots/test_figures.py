import re
import shlex
import shutil

import numpy as np
import pytest

from tests.support import ROOT
from wanderlust.cli import main
from wanderlust.plots.analysis.metrics import find_metric, read_curve
from wanderlust.plots.analysis.runs import flatten_runs, read_grouped_runs
from wanderlust.plots.drawing.plot import plot


def get_legend_texts(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def read_single_curve(directory, metric, axis="steps"):
    runs_by_env = read_grouped_runs([directory])
    (run,) = flatten_runs(runs_by_env)
    return read_curve(run, find_metric(runs_by_env, metric), axis)


def get_aggregate_lines(panel):
    return [line for line in panel.lines if line.get_linewidth() > 1]


def test_curve_is_moving_average(make_run, tmp_path):
    make_run(list(range(1, 201)))
    np.testing.assert_array_equal(
        read_single_curve(tmp_path, "score").interpolate(np.array([5, 25, 2000, 2001])), [np.nan, 1.5, 150.5, np.nan]
    )
    assert (
        read_single_curve(tmp_path, "score", "frames").x_end,
        read_single_curve(tmp_path, "score", "time").x_end,
    ) == (8000, 20)
    assert read_single_curve(tmp_path, "entropy").y.tolist() == [1.5]


def test_evaluation_curve_excludes_antagonist(make_run, tmp_path):
    rows = ["0,0,protagonist,0", "0,0,antagonist,1", "80,1,protagonist,0.5", "80,1,protagonist,0"]
    (make_run([1] * 10) / "evaluations.csv").write_text("\n".join(["step,seconds,policy,score", *rows, ""]))
    np.testing.assert_array_equal(
        read_single_curve(tmp_path, "solved").interpolate(np.array([0, 40, 80, 90])), [0, 0.25, 0.5, np.nan]
    )


def test_statistics_with_outlier_seed(make_run, tmp_path):
    for seed, score in enumerate([0, 0, 0, 0, 2500]):
        make_run([score] * 3, seed=seed)
    for statistic, aggregate in (("mean", 500), ("median", 0), ("iqm", 0)):
        figure = plot(tmp_path, statistic=statistic)
        (panel,) = figure.axes
        assert [line.get_ydata()[-1] for line in panel.lines] == [0, 0, 0, 0, 2500, aggregate]
    assert get_legend_texts(figure) == ["ppo-rnd-quick"]
    assert figure.legends[0].get_title().get_text().startswith("interquartile mean of 5 seeds")
    assert (panel.get_xlabel(), panel.get_ylabel()) == (
        "agent steps",
        "raw training score\n(mean of the last 100 episodes)",
    )


def test_method_colour_is_stable(make_run, tmp_path):
    make_run([1, 1], "cnd", output_directory="a")
    for env_id in ("Pong", "Venture"):
        make_run([1, 1], "baseline", env_id=env_id, output_directory="b")
        make_run([1, 1], "cnd", env_id=env_id, output_directory="b")
    make_run([1, 1], "cnd", env_id="Venture", output_directory="b", label="another")
    (single_panel,), (pong, venture) = (plot(tmp_path / subdirectory).axes for subdirectory in "ab")
    assert (
        len(
            {
                get_aggregate_lines(panel)[index].get_color()
                for panel, index in ((single_panel, 0), (pong, 1), (venture, 1))
            }
        )
        == 1
    )
    assert len({line.get_color() for line in get_aggregate_lines(venture)}) == 3


def test_notes_list_incomplete_runs(make_run, tmp_path):
    make_run([1] * 10)
    short_run = make_run([3] * 4, seed=1, state="running")
    empty_run = make_run([], seed=2)
    figure = plot(tmp_path)
    notes = figure.notes
    assert notes[:2] == [f"{short_run} is unfinished (running).", f"{empty_run} has no score."]
    assert "40 and 100" in notes[2]
    (aggregate,) = get_aggregate_lines(figure.axes[0])
    assert aggregate.get_xdata()[-1] == 40
    assert set(aggregate.get_ydata()) == {2}
    assert get_legend_texts(figure) == ["ppo-rnd-quick (1 unfinished)"]


def test_until_truncates_curves(make_run, tmp_path):
    make_run([1, 3, 5, 900, 900])
    make_run([3] * 4, seed=1)
    runs_by_env = read_grouped_runs([tmp_path])
    figure = plot(tmp_path, until=35)
    notes = figure.notes
    (aggregate,) = get_aggregate_lines(figure.axes[0])
    assert (aggregate.get_xdata()[-1], aggregate.get_ydata()[-1], notes) == (35, 3, [])
    assert max(np.nanmax(line.get_ydata()) for line in figure.axes[0].lines) == 3
    assert plot(tmp_path, until=5).notes == [
        f"{run.directory} has no score up to 5." for run in flatten_runs(runs_by_env)
    ]
    assert "40 and 50" in plot(tmp_path, until="1k").notes[0]


@pytest.mark.parametrize("flags", [["0"], ["text"], [""], ["1.5"], ["1k", "--kind", "levels"]])
def test_invalid_until_is_rejected(make_run, tmp_path, capsys, flags):
    make_run([1, 1])
    assert main(["plot", str(tmp_path), "--output", str(tmp_path / "plot.png"), "--until", *flags]) != 0
    assert "--until" in capsys.readouterr().err
    assert not (tmp_path / "plot.png").exists()


def test_same_label_directories_are_separate(make_run, tmp_path):
    make_run([1], output_directory="first")
    make_run([2], output_directory="second")
    assert len(read_grouped_runs([tmp_path, tmp_path / "first"])["MontezumaRevenge"]) == 2


@pytest.mark.parametrize(("command", "file_name"), [("plot", "a.png"), ("table", "a.md"), ("report", "a.html")])
def test_mixed_protocols_require_flag(make_run, tmp_path, capsys, command, file_name):
    make_run([1], env_id="Pong", rooms=())
    make_run([1], "cnd", env_id="Pong", rooms=(), protocol="rnd2018")
    arguments = [command, str(tmp_path), "--output", str(tmp_path / file_name)]
    assert main(arguments) == 2
    assert "differ in protocol" in capsys.readouterr().err
    assert main([*arguments, "--mix-protocols"]) == 0
    assert "ppo-cnd-quick [rnd2018]" in read_grouped_runs([tmp_path], mix_protocols=True)["Pong"]


@pytest.mark.parametrize(
    ("env", "description"),
    [
        ({"mode": 0}, "mode 0"),
        ({"difficulty": 1}, "difficulty 1"),
        ({"full_actions": True}, "full actions"),
        ({"colour": True}, "colour"),
    ],
)
def test_atari_settings_extend_protocol(make_run, read_table, tmp_path, env, description):
    default_settings = {"mode": None, "difficulty": None, "full_actions": False, "colour": False}
    make_run([1])
    make_run([1], seed=1, env=default_settings)
    assert list(read_grouped_runs([tmp_path])["MontezumaRevenge"]) == ["ppo-rnd-quick"]
    modified_run = make_run([1], seed=2, env=default_settings | env)
    with pytest.raises(ValueError, match=f"differ in protocol: snd2023 .* and snd2023, {description}"):
        read_grouped_runs([tmp_path])
    assert get_legend_texts(plot(tmp_path, mix_protocols=True))[1] == f"ppo-rnd-quick [snd2023, {description}] (1 seed)"
    assert read_table(modified_run, "scores", "Method", "--published") == [("ppo-rnd-quick",)]
    assert len(read_table(modified_run, "aggregates", "Method")) == ("mode" not in env and "difficulty" not in env)


def test_protocol_may_differ_across_games(make_run, tmp_path, capsys):
    make_run([1], env_id="Pong")
    make_run([1], env_id="Venture", protocol="atari100k")
    assert [panel.get_title() for panel in plot(tmp_path).axes] == ["Pong (snd2023)", "Venture (atari100k)"]
    assert main(["table", str(tmp_path)]) == 0
    assert "combine games with the protocols atari100k and snd2023" in capsys.readouterr().out


@pytest.mark.parametrize("column", ["is_success", "solved", "entropy"])
def test_custom_episode_column_is_metric(make_run, tmp_path, column):
    log_path = make_run([5] * 4) / "episodes.csv"
    cells = [column, "", "1", "0.5", "0"]
    log_path.write_text(
        "".join(f"{row},{cell}\n" for row, cell in zip(log_path.read_text().split(), cells, strict=True))
    )
    assert read_single_curve(tmp_path, column).y.tolist() == [1, 0.75, 0.5]


def test_env_without_metric_has_no_panel(make_run, tmp_path):
    make_run([1], env_id="Pong", rooms=())
    make_run([1], env_id="Venture")
    assert [panel.get_title() for panel in plot(tmp_path, metric="rooms_total").axes] == ["Venture (snd2023)"]


def test_eighth_line_enables_dashes(make_run, tmp_path):
    def get_dashed_labels():
        figure_legend = plot(tmp_path).legends[0]
        lines = zip(figure_legend.get_lines(), figure_legend.get_texts(), strict=True)
        return [text.get_text() for line, text in lines if line.get_linestyle() != "-"]

    for model in ("baseline", "rnd", "cnd", "pixel_count", "icm", "snd_std", "byol_explore"):
        make_run([1, 1], model)
    assert get_dashed_labels() == []
    make_run([1, 1], "qrnd")
    assert get_dashed_labels() == ["ppo-byol_explore-quick"]


def test_dashes_resolve_colour_conflicts(make_run, tmp_path):
    for model, env_id in (
        ("rnd", "Pong"),
        ("drnd", "Pong"),
        ("noveld", "Pong"),
        ("qrnd", "Venture"),
        ("custom", "Qbert"),
    ):
        make_run([1, 1], model, env_id=env_id)
    make_run([1, 1], env_id="Seaquest", label="another")
    lines = plot(tmp_path).legends[0].get_lines()
    assert [line.get_linestyle() for line in lines] == ["--", "--", "-", "-", "-", "-"]
    assert len({(line.get_color(), line.get_linestyle()) for line in lines}) == 6


@pytest.mark.parametrize(("file_name", "magic_bytes"), [("a.png", b"\x89PNG"), ("b.SVG", b"<?xml"), ("c.pdf", b"%PDF")])
def test_output_formats_escape_labels(make_run, tmp_path, file_name, magic_bytes):
    make_run([1, 2], label=r"_$\bad{$ <b>")
    assert main(["plot", str(tmp_path), "--output", str(tmp_path / file_name)]) == 0
    assert (tmp_path / file_name).read_bytes().startswith(magic_bytes)
    assert get_legend_texts(plot(tmp_path)) == [r"_\$\bad{\$ <b>"]


def test_documented_figure_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = "".join(path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    commands = re.findall(r"^python run\.py (\w+ results.*) docs/figures/(\S+)$", manual, re.MULTILINE)
    embedded_figures = set(re.findall(r"!\[.*?\]\((?:docs/)?figures/(.*?)\)", manual))
    assert (
        embedded_figures
        == {file_name for _, file_name in commands}
        == {path.name for path in ROOT.glob("docs/figures/*")}
        != set()
    )
    for command, file_name in commands:
        step_limit_flags = ["--max-steps", "4"] if command.startswith("test") else []
        assert main([*shlex.split(command), str(tmp_path / file_name), *step_limit_flags]) == 0
        assert (tmp_path / file_name).stat().st_size > 10_000


def test_seed_grouping_and_duplicates(make_run, tmp_path):
    directory = make_run([1])
    make_run([2], seed=1, lr=0.5)
    assert list(read_grouped_runs([tmp_path])["MontezumaRevenge"]) == [
        f"ppo-rnd-quick (ppo.lr={lr})" for lr in (0.1, 0.5)
    ]
    shutil.copytree(directory, directory.with_name("seed-0.bak"))
    with pytest.raises(ValueError, match="same seed"):
        read_grouped_runs([tmp_path])


def test_symlinks_and_missing_visits(make_run, tmp_path):
    make_run([1], output_directory="root")
    (make_run([1], "cnd", output_directory="external") / "visits.csv").unlink()
    (tmp_path / "root" / "link").symlink_to(tmp_path / "external")
    (tmp_path / "root" / "loop").symlink_to(tmp_path / "root")
    runs_by_env = read_grouped_runs([tmp_path / "root"])
    assert len(flatten_runs(runs_by_env)) == 2
    assert "has no positions" in plot(tmp_path / "root", kind="heatmap").notes[0]


def test_single_common_evaluation_has_marker(make_checkpointed_run, tmp_path):
    make_checkpointed_run([1], evaluations={10: {"": 2}})
    make_checkpointed_run([1, 1, 1], seed=1, evaluations={10: {"": 4}, 30: {"": 8}})
    *seed_lines, aggregate = plot(tmp_path, metric="evaluation").axes[0].lines
    assert aggregate.get_xydata().tolist() == [[10, 3]]
    assert [line.get_xydata()[line.get_markevery()].tolist() for line in seed_lines] == [[[10, 2]], [[10, 4]]]
