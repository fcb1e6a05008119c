import csv
import json

import pandas as pd

from wanderlust.cli import main
from wanderlust.plots.tabulation.status import build_ranking_table, format_index_ranges, read_statuses
from wanderlust.utils.run_format import read_meta


def test_ranking_has_standard_errors(tmp_path):
    sweep_path = tmp_path / "a.yaml"
    sweep_path.write_text(
        "env: {id: SparseMaze, max_steps: 8}\npreset: smoke\nsteps: 1\nmodel: [baseline, rnd, icm]\ntrials: 2"
    )
    for index, score in ((1, 1.0), (4, 3.0), (2, 7.0)):
        assert main(["sweep", str(sweep_path), "--out", str(tmp_path), "--index", str(index)]) == 0
        meta_path = max(tmp_path.rglob("meta.json"), key=lambda path: path.stat().st_mtime_ns)
        assert read_meta(meta_path.parent)["peak_memory_mb"] > 100
        meta_path.write_text(json.dumps(read_meta(meta_path.parent) | {"score": score}))
        episodes_path = meta_path.with_name("episodes.csv")
        pd.read_csv(episodes_path).assign(score=score).to_csv(episodes_path, index=False)
    assert main(["status", str(tmp_path), "--output", str(tmp_path / "ranks.csv")]) == 0
    assert list(csv.reader((tmp_path / "ranks.csv").read_text().splitlines()))[1:] == [
        ["SparseMaze", "ppo-rnd-smoke,env.max_steps=8", "2", "1", "2", "7", "", "1", "training"],
        ["SparseMaze", "ppo-baseline-smoke,env.max_steps=8", "1", "2", "2", "2", "1", "1", "training"],
        ["SparseMaze", "ppo-icm-smoke,env.max_steps=8", "3", "0", "2", "", "", "", ""],
    ]


def test_index_ranges_use_slurm_syntax():
    assert format_index_ranges([9, 1, 2, 3, 5]) == "1-3,5,9"


def test_different_settings_are_ranked_separately(make_run, tmp_path):
    make_run([1, 1])
    make_run([3, 3], seed=1, lr=0.5)
    table, _ = build_ranking_table(read_statuses(tmp_path))
    assert [(row[1], row[5]) for row in table.rows] == [("rnd-0 (ppo.lr=0.5)", 3), ("rnd-0 (ppo.lr=0.1)", 1)]
