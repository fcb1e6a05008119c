"""Correlates intrinsic rewards with true novelty in Montezuma's Revenge:  python -m benchmarks.novelty

Every model trains on the same recorded transitions, the first steps of a pixel_count run, so the policy is no
confounder. The ground truth is the visit count of the player's cell in earlier rollouts, read from RAM.
"""

import argparse
import collections
import contextlib
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.common import GAME, format_markdown_table
from wanderlust import StandaloneBonus, load_config
from wanderlust.experiment.trial import Trial
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.host import disable_malloc_trimming
from wanderlust.utils.yaml_io import parse_document

SEED = 100
CELL_SIZE = 4  # side length in RAM coordinates; the player is about 8 × 20
RARE_FRACTION = 0.05  # the fraction of a rollout's steps that count as rare


def record_rollouts(directory: Path, step_count: int, frame_size: int) -> None:
    """Write a file for each rollout to `directory`."""
    env = {"id": GAME, "frame_size": frame_size, "workers": 0, "patience": None}
    # Without quick's tuning for Atari, so that the transitions stay the same when that changes.
    motivation_settings = {"scaling": "deviation", "scale": 0.3, "square_bonus": False, "excess": False}
    motivation_settings |= {"scenes": 1, "most_features": None}
    ppo = {"inputs": "raw", "imitation_updates": 0, "bonus_episodic": True}
    config = load_config(env, "pixel_count", seed=SEED, ppo=ppo, motivation=motivation_settings)
    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Trial(config, ComputeConfig.resolve("cpu", "fp32"))) as trial:
        trial.start_training()
        while trial.step < step_count:
            trial.run_iteration()
            batch = trial.rollout.get_transitions()
            outcomes = trial.rollout.outcomes
            frames, next_frames = (
                stack[:, -1:].unflatten(0, outcomes.shape).numpy()
                for stack in (batch.observations, batch.next_observations)
            )
            path = directory / f"{trial.step:09}.npz"
            np.savez_compressed(
                path,
                observations=frames,
                next_observations=next_frames,
                records=batch.records.reshape(outcomes.shape),
                outcomes=outcomes,
            )


def evaluate_model(directory: Path, model: str, settings: dict[str, Any]) -> list[str]:
    """Return the formatted metrics of `model`, averaged over the second half of the rollouts in `directory`."""
    torch.manual_seed(SEED)
    visits: collections.Counter[tuple[int, int, int]] = collections.Counter()
    module = None
    metric_rows = []
    for path in sorted(directory.glob("*.npz")):
        rollout = dict(np.load(path))
        records = rollout["records"]
        outcomes = rollout["outcomes"].ravel()
        spaces = gym.spaces.Box(0, 255, rollout["next_observations"].shape[2:], np.uint8), gym.spaces.Discrete(18)
        module = module or StandaloneBonus(model, *spaces, records.shape[1], settings=settings)
        rewards = module.update(
            rollout["observations"], records["action"], rollout["next_observations"], records["ended"]
        ).ravel()
        cells = list(zip(outcomes["room"], outcomes["x"] // CELL_SIZE, outcomes["y"] // CELL_SIZE, strict=True))
        visit_counts = np.array([visits[cell] for cell in cells])
        visits.update(cells)
        if visit_counts.any():
            is_rare = visit_counts <= np.quantile(visit_counts, RARE_FRACTION)
            is_common = visit_counts >= np.median(visit_counts)
            rank = module.metrics.get("motivation_effective_rank", np.nan)
            metric_rows.append(
                (spearmanr(rewards, -visit_counts).statistic, rewards[is_rare].mean() / rewards[is_common].mean(), rank)
            )
    correlation, contrast, rank = np.mean(metric_rows[len(metric_rows) // 2 :], axis=0)
    return [f"{correlation:.2f}", f"{contrast:.1f}×", "" if np.isnan(rank) else f"{rank:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="'MODEL KEY=VALUE ...'", help="with keys of `motivation`")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--frame-size", type=int, default=64)
    parser.add_argument("--play", type=Path, help="a directory that caches the rollouts")
    options = parser.parse_args()
    disable_malloc_trimming()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.play or Path(temporary_directory)) / f"{options.frame_size}-{options.steps}"
        if not directory.exists():
            record_rollouts(directory.with_suffix(".part"), options.steps, options.frame_size)
            directory.with_suffix(".part").rename(directory)
        print(format_markdown_table(["Intrinsic reward", "Rank correlation", "Rare over common", "Effective rank"], []))
        for model_spec in options.models:
            model, *pairs = model_spec.split()
            settings = {
                key: parse_document(value, key).value for key, _, value in (pair.partition("=") for pair in pairs)
            }
            print(f"| `{model_spec}` |", " | ".join(evaluate_model(directory, model, settings)), "|", flush=True)


if __name__ == "__main__":
    main()
