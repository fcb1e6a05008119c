"""Collect the features and intrinsic rewards of a saved run on its agent's episodes."""

import contextlib
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from wanderlust.playback.agent_runner import AgentRunner
from wanderlust.utils.devices import ComputeConfig, configure_torch
from wanderlust.utils.errors import UserError

_MAX_STEPS = 20_000  # limits memory, since each step stores a rendered frame


class FeatureSample(NamedTuple):
    """N steps, in the argument order of `draw_features`."""

    title: str
    features: np.ndarray | None  # (N, D), or None if the motivation does not define `features`
    intrinsic_rewards: np.ndarray  # (N,)
    rooms: np.ndarray  # (N,)
    frames: list[np.ndarray]


@torch.no_grad()
def sample_features(
    directory: Path, weights_path: Path | None = None, step_count: int = 2000, seed: int = 0
) -> FeatureSample:
    """Run the trial in `directory` for `step_count` steps from `seed`, with `weights_path` or its latest weights."""
    if not 2 <= step_count <= _MAX_STEPS:
        raise UserError(f"steps must be from 2 to {_MAX_STEPS:,}, got {step_count}")
    if seed < 0:
        raise UserError(f"seed must be at least 0, got {seed}")
    compute = ComputeConfig.resolve("cpu", "fp32")
    rows = []
    with (
        configure_torch(compute, 1),
        contextlib.closing(AgentRunner(directory, weights_path, compute, render=True)) as runner,
    ):
        if (motivation := runner.motivation) is None:
            raise UserError(f"{directory} is a run of {runner.config.model}, which has no motivation to analyse")
        episodes = (runner.play_episode(seed, number) for number in itertools.count(1))
        for step in itertools.islice(itertools.chain.from_iterable(episodes), step_count):
            intrinsic_reward = runner.compute_intrinsic_reward(step)
            features = motivation.features(step.transition)
            if not step.outcome["game_over"]:  # the automatic reset has replaced the terminal frame
                rows.append((features, intrinsic_reward, step.outcome["room"], runner.env.render()))
    if not rows:
        raise UserError(f"every episode of {directory} ends at its first step, so there are no frames to analyse")
    feature_rows, intrinsic_rewards, rooms, frames = zip(*rows, strict=True)
    feature_matrix = None if feature_rows[0] is None else torch.cat(feature_rows).float().numpy()
    return FeatureSample(runner.title, feature_matrix, np.array(intrinsic_rewards), np.array(rooms), list(frames))
