import csv
import html.parser
import io

import pytest

from wanderlust.cli import main
from wanderlust.plots.analysis.runs import read_grouped_runs
from wanderlust.plots.analysis.statistics import Estimate
from wanderlust.plots.tabulation.formats import (
    Table,
    format_csv,
    format_html,
    format_latex,
    format_markdown,
    format_text,
)
from wanderlust.plots.tabulation.result_tables import ResultTableBuilder

LABEL = "=1+1 <script>alert(1)</script> & 5% _x_ | \\input{y}\nz"


def build_rows(directory, table_name, **options):
    table = ResultTableBuilder(read_grouped_runs([directory])).build_tables(**options)[table_name]
    return [dict(zip(table.header, [getattr(cell, "value", cell) for cell in row], strict=True)) for row in table.rows]


def test_scores_table_columns(make_run, tmp_path):
    make_run([900] + [0] * 99 + [100] * 100, rooms=(1, 0, 2))
    make_run([0] * 200, seed=1)
    make_run([], seed=2)
    assert build_rows(tmp_path, "scores") == [
        {"Game": "MontezumaRevenge", "Method": "ppo-rnd-quick", "Seeds": 2, "Steps": 2000, "Final": 50, "Final IQM": 50}
        | {"Whole training": 10_900 / 400, "Best episode": 450, "Rewards per episode": 101 / 400, "Rooms": 2}
        | {"Peak": 50, "Measure": "training"}
    ]
    assert "seed-2 has no finished episode" in ResultTableBuilder(read_grouped_runs([tmp_path])).notes[0]


def test_milestone_requires_full_window(make_run, tmp_path):
    make_run([0] * 50 + [400] * 150)
    make_run([2500] + [0] * 199, seed=1)
    actual = [(row["Score"], row["Share"], row["Steps"]) for row in build_rows(tmp_path, "milestones")]
    assert actual == [(100, 0.5, 1000), (380, 0.5, 1450), (2500, 0, None)]


def test_aggregates_and_pairwise_comparisons(make_run, tmp_path):
    make_run([1187.5], env_id="Venture")
    make_run([(173 + 3351.4) / 2], env_id="Gravitar")
    make_run([1], env_id="SparseMaze")
    make_run([0], "cnd", env_id="Venture")
    assert {row["Method"]: (row["Games"], row["Mean"]) for row in build_rows(tmp_path, "aggregates")} == {
        "ppo-rnd-quick": (2, pytest.approx(0.75)),
        "ppo-cnd-quick": (1, 0),
    }
    assert build_rows(tmp_path, "comparisons") == [
        {"Method": "ppo-rnd-quick", "Against": "ppo-cnd-quick", "Games": 1, "Probability": 1}
        | {"Budget": 10, "Measure": "training"}
    ]


@pytest.mark.parametrize(
    ("protocol", "arxiv_id", "final_score", "best_score"),
    [("snd2023", "2302.11563", None, None), ("rnd2018", "1810.12894", 8152, None)],
)
def test_published_scores_match_protocol(make_run, tmp_path, protocol, arxiv_id, final_score, best_score):
    make_run([1], protocol=protocol)
    _, *reference_rows = build_rows(tmp_path, "scores", with_published=True)
    assert all(arxiv_id in row["Method"] for row in reference_rows)
    assert [(row["Final"], row["Best episode"]) for row in reference_rows if row["Method"].startswith("RND")] == [
        (final_score, best_score)
    ]


def test_formats_escape_labels():
    table = Table("Title", ["Method", "Score"], [[LABEL, Estimate(-1234.5, -2000, 0.12345)], ["b", None]])
    assert list(csv.reader(io.StringIO(format_csv(table)))) == [
        ["Method", "Score", "Score low", "Score high"],
        ["'" + LABEL, "-1234.5", "-2000", "0.12345"],
        ["b", "", "", ""],
    ]
    assert format_text(table).splitlines()[2].endswith("z  -1,234 (-2,000 to 0.123)")
    assert r"\<script\>alert(1)\</script\> \& 5% \_x\_ \| \\input{y} z |" in format_markdown(table)
    assert r"\& 5\% \_x\_ \textbar{} \textbackslash{}input\{y\} z & " in format_latex(table)
    assert "&lt;script&gt;" in format_html(table)
    assert "<script" not in format_html(table)


@pytest.mark.parametrize(("file_name", "table_count"), [("a.md", 4), ("a.tex", 4), ("a.txt", 4), ("a.csv", 1)])
def test_suffix_selects_format(make_run, tmp_path, file_name, table_count):
    make_run([1], label="custom", state="failed")
    assert main(["table", str(tmp_path), "--output", str(tmp_path / file_name)]) == 0
    assert (tmp_path / file_name).read_text().count("Method") == table_count
    assert ("is unfinished" in (tmp_path / file_name).read_text()) == (file_name != "a.csv")


def test_report_is_self_contained(make_run, tmp_path):
    directory = make_run([1, 2], label=LABEL, output_directory="my runs")
    make_run([1], "cnd", lr=0.5)
    make_run([], env_id="Solaris", rooms=(), state="running")
    assert main(["report", str(tmp_path), "--output", str(tmp_path / "page.html")]) == 0
    tags = []
    texts = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in tags}
    assert [attributes["src"][:22] for _, attributes in tags if "src" in attributes] == ["data:image/png;base64,"] * 4
    assert "model=cnd, ppo.lr=0.5" in texts
    assert LABEL.replace("\n", " ") in texts
    assert f"wanderlust --config '{directory.relative_to(tmp_path.parent)}/config.yaml' --out repeated" in texts
    assert any("is unfinished" in text for text in texts)
