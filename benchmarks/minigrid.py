"""Intrinsic rewards on three hard MiniGrid tasks, under `quick`:  python -m benchmarks.minigrid

A run stops when it has solved its task, that is when the mean return of its last 100 episodes is 0.9 of the best
possible. Each run adds a row to the output file and is not repeated, so with the stored file this only prints
the table.
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import METHODS, format_markdown_table, run_missing_cases, start_single_thread_trial
from benchmarks.minigrid_plans import compute_best_return
from wanderlust import load_config
from wanderlust.utils.host import count_usable_cores

TASKS = ("DoorKey-8x8", "KeyCorridorS3R3", "MultiRoom-N7-S4")
COMPARED_METHODS = ("baseline", "rnd", "noveld", "ride", "e3b", "deir", "etd")
KEY_COLUMNS = ["task", "method", "seed"]
SOLVED_FRACTION = 0.9


def run_case(case: tuple[str, str, int], **settings: Any) -> dict[str, Any]:
    task, method, seed = case
    config = load_config(f"MiniGrid-{task}-v0", seed=seed, **METHODS[method] | settings)
    best_return = compute_best_return(config.env.id)
    solved = False
    score = 0.0
    with start_single_thread_trial(config) as trial:
        start_time = time.process_time()  # CPU time is independent of other load
        while trial.step < config.run.steps and not solved:
            trial.run_iteration()
            score = trial.episodes.score or 0.0
            solved = trial.episodes.window_is_full and score >= SOLVED_FRACTION * best_return
    return dict(zip(KEY_COLUMNS, case, strict=True)) | {
        "solved": int(solved),
        "steps": trial.step,
        "return": round(score, 3),
        "best_return": round(best_return, 3),
        "seconds": round(time.process_time() - start_time, 1),
    }


def format_table(runs: pd.DataFrame) -> str:
    """Tabulate each seed's steps to solve the task, or its last return in brackets if it did not."""
    step_cells = (runs["steps"] / 1000).map("{:.0f}k".format)
    return_cells = runs["return"].map("({:.2f})".format)
    cells = (
        runs.assign(cell=step_cells.where(runs["solved"] == 1, return_cells))
        .groupby(["method", "task"])["cell"]
        .agg(", ".join)
    )
    best_returns = runs.groupby("task", sort=False)["best_return"].first()
    rows = [
        [f"`{method}`", *(cells[method, task] for task in best_returns.index)] for method in runs["method"].unique()
    ]
    return format_markdown_table(["Method", *best_returns.index], [*rows, ["The best possible return", *best_returns]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=COMPARED_METHODS, choices=METHODS, metavar="NAME")
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--jobs", type=int, default=count_usable_cores())
    parser.add_argument("--output", type=Path, default=Path("results/minigrid.csv"))
    options = parser.parse_args()

    cases = [*itertools.product(options.tasks, options.methods, options.seeds)]
    print(format_table(run_missing_cases(cases, KEY_COLUMNS, run_case, options.output, options.jobs)))


if __name__ == "__main__":
    main()
