import html
import re

from tests.support import ROOT
from wanderlust.cli import main
from wanderlust.playback.report_media import record_report_media
from wanderlust.plots.analysis.runs import TRAINING_TIMEOUT_NOTE, read_grouped_runs
from wanderlust.plots.html_report.page import draw_figures


def test_stored_results_have_no_empty_panel():
    sections = draw_figures(read_grouped_runs([ROOT / "results"]))
    figures = [figure for section in sections.values() for figure in section.values()]
    assert all(panel.has_data() for figure in figures for panel in figure.axes)
    panels = [panel for figure in sections["scores"].values() for panel in figure.axes]
    assert [panel.get_title() for panel in panels if "solved" in panel.get_ylabel()] == ["Maze"]
    (road_runner,) = (panel for panel in panels if panel.get_title() == "RoadRunner")
    assert round(road_runner.lines[0].get_xdata()[0]) == 5242


def test_search_only_run_has_no_scores(make_run, read_table, tmp_path):
    directory = make_run([], env_id="Pong", rooms=(), meta={"snapshots": True, "has_policy": False, "path_score": 6600})
    (directory / "search.csv").write_text("step,seconds,best_score,cells\n5,1,0,10\n10,2,6600,40\n")
    (directory / "agent.safetensors").write_text("untrained")
    sections = draw_figures(read_grouped_runs([tmp_path]))
    assert [figure.axes[0].lines[0].get_ydata()[-1] for figure in sections["search"].values()] == [6600, 40]
    assert not sections["scores"]
    assert not sections["exploration"]
    assert read_table(tmp_path, "search", "Method, Best path, Cells") == [("ppo-rnd-quick [snapshots]", 6600, 40)]
    assert read_table(tmp_path, "ranking", "Score") == []
    assert main(["report", str(tmp_path), "--output", str(tmp_path / "page.html")]) == 0
    page = html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))
    first_heading = re.findall(r"<h2>(.*)</h2>", page)[0]
    assert first_heading == "Searches"
    assert "not a policy's" in page
    assert record_report_media(read_grouped_runs([tmp_path])) == ([], [])
    assert TRAINING_TIMEOUT_NOTE.format("ppo-rnd-quick") not in page
