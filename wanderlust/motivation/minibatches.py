"""Split a rollout into the minibatches, of transitions or of sequences, on which an intrinsic reward trains."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from wanderlust.experience.transitions import Transitions, split_minibatches
from wanderlust.motivation.base import LearnedSettings, SequenceSettings


def iter_minibatches(rollout: Transitions, settings: LearnedSettings, env_count: int) -> Iterator[Transitions]:
    """Yield the minibatches of all `settings.epochs` from the time-ordered `rollout` of `env_count` environments."""
    for _ in range(settings.epochs):
        if isinstance(settings, SequenceSettings):
            yield from _iter_sequence_minibatches(rollout, settings, env_count)
        else:
            for rows in split_minibatches(len(rollout), settings.minibatch, settings.shuffle):
                yield rollout[rows].sample_fraction(settings.share)


def estimate_minibatch_size(settings: LearnedSettings, transition_count: int) -> int:
    """Estimate the size of the largest minibatch that `settings` give for a rollout of `transition_count` rows."""
    min_size = settings.sequence if isinstance(settings, SequenceSettings) else 1
    subsampled_size = math.ceil(settings.share * min(transition_count, settings.minibatch))
    return min(transition_count, max(min_size, subsampled_size))


def _iter_sequence_minibatches(
    rollout: Transitions, settings: SequenceSettings, env_count: int
) -> Iterator[Transitions]:
    """Yield one epoch. If the sequence length does not divide the rollout length, the last two sequences overlap."""
    step_count = len(rollout) // env_count
    sequence_length = min(settings.sequence, step_count)
    start_steps = np.minimum(np.arange(0, step_count, sequence_length), step_count - sequence_length)
    start_rows = (env_count * start_steps[:, None] + np.arange(env_count)).ravel()
    sequences_per_minibatch = max(settings.minibatch // sequence_length, 1)
    for indices in split_minibatches(len(start_rows), sequences_per_minibatch, settings.shuffle):
        if settings.share < 1:
            sample_size = math.ceil(settings.share * len(indices))
            indices = indices[torch.randperm(len(indices)).numpy()[:sample_size]]
        yield rollout.select_sequences(start_rows[indices], sequence_length, env_count)
