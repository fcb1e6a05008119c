"""Times `plot` on 50 synthetic runs, at two lengths:  python -m benchmarks.plotting"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from wanderlust import load_config
from wanderlust.utils.run_format import FORMAT_VERSION
from wanderlust.utils.yaml_io import dump_document


def measure_plot_seconds(episode_count: int, root: Path) -> float:
    rng = np.random.default_rng(0)
    steps = 640 * np.arange(1, episode_count + 1)
    columns = {"step": steps, "seconds": (steps / 1500).round(2), "env": np.arange(episode_count) % 128}
    columns |= {"score": 100 * rng.integers(60, size=episode_count), "reward": rng.integers(9, size=episode_count)}
    columns |= {"intrinsic": rng.random(episode_count).round(6), "length": np.minimum(steps // 128, 640)}
    pd.DataFrame(columns).assign(rooms=3, truncated=0).to_csv(root / "episodes.csv", index=False)
    (root / "updates.csv").write_text(f"step,seconds,rooms_total\n{steps[-1]},1,3\n")
    for model in ("baseline", "rnd", "cnd", "icm", "dop"):
        for seed in range(10):
            config = load_config("MontezumaRevenge", model, seed=seed, out=root)
            config.directory.mkdir(parents=True)
            (config.directory / "config.yaml").write_text(dump_document(config.to_dict()))
            (config.directory / "meta.json").write_text(json.dumps({"format": FORMAT_VERSION, "state": "finished"}))
            for file_name in ("episodes.csv", "updates.csv"):
                os.link(root / file_name, config.directory / file_name)
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "wanderlust", "plot", str(root), "--output", str(root / "plot.png")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, nargs="+", default=[200_000, 2_000_000])
    for episode_count in parser.parse_args().episodes:
        with tempfile.TemporaryDirectory() as root:
            print(
                f"50 runs of {episode_count:,} episodes: {measure_plot_seconds(episode_count, Path(root)):.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
