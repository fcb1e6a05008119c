"""Kills training with SIGKILL at random times, and compares with uninterrupted runs:  python -m benchmarks.soak

The cases cycle through the models and the hard games. Each writes a checkpoint after every iteration, so that SIGKILL
often interrupts a checkpoint write. The exit status is 1 if any result differs, or if a run ended before the signal.
"""

import argparse
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.common import METHODS, compute_fingerprint
from wanderlust import Experiment, load_config
from wanderlust.envs.names import HARD_GAMES
from wanderlust.utils.run_format import read_meta

SETTINGS: dict[str, Any] = {"preset": "smoke", "device": "cpu", "env.count": 2, "env.max_steps": 90, "run.threads": 1}
ITERATION_STEPS = 64
TOTAL_STEPS = 640


def check_kill_and_resume(method: str, game: str, seed: int, output_directory: Path) -> bool:
    settings: dict[str, Any] = SETTINGS | METHODS[method] | {"seed": seed, "steps": TOTAL_STEPS, "env.workers": 0}
    with contextlib.redirect_stdout(None):
        reference_directory = Experiment(load_config(game, out=output_directory / "reference", **settings)).run().folder
    config = load_config(game, out=output_directory / "killed", **settings)
    rng = random.Random(seed)

    command = [
        sys.executable,
        "-m",
        "wanderlust",
        "--config",
        str(reference_directory / "config.yaml"),
        "--out",
        config.run.out,
    ]
    command += ["--set", f"run.checkpoint_every={ITERATION_STEPS}", f"env.workers={seed % 3}"]
    log_path = config.directory / "updates.csv"
    row_count = rng.randrange(TOTAL_STEPS // ITERATION_STEPS - 3)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log_path.exists() and log_path.read_text().count("\n") > row_count):
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.15))
        process.kill()
    killed = process.returncode < 0 and (
        not (config.directory / "meta.json").exists() or _is_unfinished(config.directory)
    )
    was_saving = any(config.directory.rglob(".partial-*"))

    with contextlib.redirect_stdout(None):
        is_identical = compute_fingerprint(Experiment(config).run().folder) == compute_fingerprint(reference_directory)
    kill_description = "NOT KILLED" if not killed else "killed in a write" if was_saving else "killed"
    print(
        f"{seed:3} {method:12} {game:17} {kill_description:17} {'identical' if is_identical else 'DIFFERENT'}",
        flush=True,
    )
    return is_identical and killed


def _is_unfinished(directory: Path) -> bool:
    return bool(read_meta(directory)["state"] != "finished")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kill_count = parser.parse_args().kills
    methods = list(METHODS)
    identical_count = 0
    for case_index in range(kill_count):
        with tempfile.TemporaryDirectory() as output_directory:
            # The second term pairs a method with a different game in each round.
            game = HARD_GAMES[(case_index + 2 * (case_index // len(methods))) % len(HARD_GAMES)]
            identical_count += check_kill_and_resume(
                methods[case_index % len(methods)], game, case_index, Path(output_directory)
            )
    print(f"{identical_count} of {kill_count} killed runs ended identical to uninterrupted runs")
    return int(identical_count < kill_count)


if __name__ == "__main__":
    sys.exit(main())
