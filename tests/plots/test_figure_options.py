import re
import shlex

import matplotlib
import pytest

from tests.support import ROOT
from wanderlust.cli import main
from wanderlust.plots.drawing.plot import plot

MANUAL = (ROOT / "docs" / "figures.md").read_text(encoding="utf-8")
SECTION = MANUAL.partition("## A figure for a paper")[2].partition("\n## ")[0]


def extract_code_block(language):
    return re.search(rf"```{language}\n(.*?)```", SECTION, re.DOTALL)[1]


@pytest.fixture
def repository_layout(tmp_path, monkeypatch):
    (tmp_path / "results").symlink_to(ROOT / "results")
    (tmp_path / "paper.mplstyle").write_text(extract_code_block("ini"))
    monkeypatch.chdir(tmp_path)


def test_documented_command_writes_type_42_pdf(repository_layout, tmp_path):
    assert main(shlex.split(extract_code_block("sh").replace("\\\n", ""))[2:]) == 0
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"DejaVuSerif" in pdf
    assert b"/MediaBox [ 0 0 234 270 ]" in pdf


def test_documented_script_preserves_rc_params(repository_layout, tmp_path):
    original_params = matplotlib.rcParams.copy()
    exec(extract_code_block("python"), {})
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert all(matplotlib.rcParams[key] == original_params[key] for key in ("pdf.fonttype", "font.size", "axes.grid"))


def test_median_smoothing_without_seed_lines(make_run, tmp_path):
    for seed, scores in enumerate([[0, 0, 0], [100, 2, 4], [900, 900, 900]]):
        make_run(scores, seed=seed)
    (panel,) = plot(tmp_path, statistic="median", smooth=2, seeds=False).axes
    assert [line.get_ydata()[-1] for line in panel.lines] == [3]
    assert "last 2 episodes" in panel.get_ylabel()


def test_labels_rename_and_order_methods(make_run, tmp_path):
    make_run([1], "cnd", meta={"snapshots": True})
    make_run([1], "icm")
    make_run([1], "rnd")
    labels = {"ppo-rnd-quick": r"$\beta$", "ppo-cnd-quick": "Ours", "MontezumaRevenge": "Montezuma"}
    figure = plot(tmp_path, labels=labels, xlabel="x", ylabel="")
    assert [text.get_text() for text in figure.legends[0].texts] == [r"$\beta$", "Ours [snapshots]", "ppo-icm-quick"]
    assert [(panel.get_title(), panel.get_xlabel(), panel.get_ylabel()) for panel in figure.axes] == [
        ("Montezuma", "x", "")
    ]
    assert plot(tmp_path, title="T").axes[0].get_title() == "T"


@pytest.mark.parametrize("position", ["below", "right"])
def test_legend_does_not_overlap_panels(make_run, tmp_path, position):
    for index, model in enumerate(["rnd", "cnd", "icm", "ngu", "e3b", "baseline"]):
        make_run([1, 2], model, env_id=["Pong", "Venture"][index % 2], label=model + "-long" * 6)
    figure = plot(tmp_path, legend=position)
    figure.draw_without_rendering()
    legend_bbox = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*legend_bbox.min)
    assert figure.bbox.contains(*legend_bbox.max)
    assert not any(legend_bbox.overlaps(panel.get_tightbbox()) for panel in figure.axes)


def test_inside_legend_and_custom_style(make_run, tmp_path):
    make_run([1, 2], env_id="Pong")
    make_run([1, 2], env_id="Venture")
    style_path = tmp_path / "custom.mplstyle"
    style_path.write_text("axes.prop_cycle: cycler(color=['red'])\nfigure.figsize: 3, 4")
    figure = plot(tmp_path, legend="upper-left", style=style_path, columns=1)
    assert figure.axes[0].get_legend()
    assert not figure.legends
    assert figure.axes[1].lines[0].get_color() == "red"
    assert figure.get_size_inches().tolist() == [3, 4]
    assert figure.axes[0].get_gridspec().get_geometry() == (2, 1)
    figure = plot(tmp_path, legend="none", style="ggplot")
    assert not figure.legends
    assert not figure.axes[0].get_legend()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--size 0 3", "--size must"),
        ("--size nan 3", "--size must"),
        ("--smooth 0", "--smooth must"),
        ("--legend belw", "Did you mean below?"),
        ("--style missing.mplstyle", "no style file"),
        ("--style bad.mplstyle", "is not a matplotlib style"),
        ("--label ppo-rnd-quik RND", "Did you mean ppo-rnd-quick?"),
        ("--label ppo-rnd-quick ppo-cnd-quick", "the same name"),
        (r"--title '$\nothing$'", "cannot draw these labels"),
        ("--kind pyramid --no-seeds", "--no-seeds applies to curves"),
    ],
)
def test_invalid_option_is_rejected(make_run, tmp_path, monkeypatch, capsys, flags, message):
    make_run([1])
    make_run([1], "cnd")
    (tmp_path / "bad.mplstyle").write_text("lines.linewidth: thick")
    monkeypatch.chdir(tmp_path)
    assert main(["plot", "runs", *shlex.split(flags)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "plot.png").exists()
