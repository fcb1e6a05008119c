"""Every method on both mazes, under `quick`:  python -m benchmarks.mazes

A run stops when it has solved the maze, that is when half of its last 100 episodes reach the goal. Each run adds a
row to the output file and is not repeated, so with the stored file this only prints the table.
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import METHODS, format_markdown_table, run_missing_cases, start_single_thread_trial
from wanderlust import load_config
from wanderlust.envs.mazes.levels import MAZES
from wanderlust.envs.mazes.sparse_maze import SWITCH_CHANNEL
from wanderlust.utils.host import count_usable_cores

Case = tuple[str, str, str, int]
KEY_COLUMNS = ["precision", "maze", "method", "seed"]


def run_case(case: Case, **settings: Any) -> dict[str, Any]:
    precision, maze, method, seed = case
    config = load_config(maze, seed=seed, **METHODS[method] | settings)
    solved = False
    first_reward_step = None
    switch_fractions = []
    with start_single_thread_trial(config, precision) as trial:
        start_time = time.process_time()  # CPU time is independent of other load
        while trial.step < config.run.steps and not solved:
            rows = trial.run_iteration()
            first_reward_step = first_reward_step or next(
                (row["step"] for row in rows["episodes"] if row["score"]), None
            )
            switch_fractions.append((trial.rollout.outputs["action"] == SWITCH_CHANNEL).float().mean().item())
            solved = trial.episodes.window_is_full and (trial.episodes.score or 0) >= 0.5
    return dict(zip(KEY_COLUMNS, case, strict=True)) | {
        "solved": int(solved),
        "steps": trial.step,
        "first_reward_step": first_reward_step,
        "rooms": trial.episodes.room_count,
        "switch_fraction": round(sum(switch_fractions) / len(switch_fractions), 3),
        "seconds": round(time.process_time() - start_time, 1),
    }


def format_table(runs: pd.DataFrame) -> str:
    def format_cells(seed_runs: pd.DataFrame) -> list[str]:
        if seed_runs.empty:
            return [""] * 4
        solved_runs = seed_runs[seed_runs.solved == 1]
        steps_cell = f"{solved_runs.steps.median() / 1000:.0f}k" if len(solved_runs) else "–"
        return [
            f"{len(solved_runs)}/{len(seed_runs)}",
            steps_cell,
            f"{seed_runs.rooms.mean():.1f}",
            f"{seed_runs.switch_fraction.mean():.0%}",
        ]

    header = ["Method", *(name for maze in MAZES for name in (f"{maze} solved", "steps", "rooms", "switch"))]
    rows = [
        [
            f"`{method}`",
            *(cell for maze in MAZES for cell in format_cells(runs[(runs.method == method) & (runs.maze == maze)])),
        ]
        for method in METHODS
        if (runs.method == method).any()
    ]
    return format_markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS, metavar="NAME")
    parser.add_argument("--mazes", nargs="+", default=list(MAZES), choices=MAZES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--jobs", type=int, default=count_usable_cores())
    parser.add_argument("--output", type=Path, default=Path("results/mazes.csv"))
    options = parser.parse_args()

    cases = [*itertools.product([options.precision], options.mazes, options.methods, options.seeds)]
    print(format_table(run_missing_cases(cases, KEY_COLUMNS, run_case, options.output, options.jobs)))


if __name__ == "__main__":
    main()
