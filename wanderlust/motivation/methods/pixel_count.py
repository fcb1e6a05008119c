"""Pixel feature counts: an intrinsic reward without networks, introduced by this project.

    reward = min(1, √(Σ 1/n) / 3), over the features of s′ that occur for the first time in this episode

A feature is a pair of a pixel index and its grey level, quantised into 8 bins. n is the number of episodes in which the
feature has occurred, including this one. Pixels are counted independently, so the reward for a periodically moving
enemy decays regardless of the player's position. The last step of an episode has reward 0.

With `scenes` > 1, frames are clustered into scenes with separate counts, so a player position is novel in a new room
even if it was frequent in another. With `most_features`, a sum with more terms is rescaled to that number of terms,
so that the thousands of frequent features of a revisited room do not sum to a high reward.
"""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.base import Losses, Motivation, MotivationSettings
from wanderlust.motivation.components.frame_clustering import FrameClusterer
from wanderlust.utils.settings import PositiveInt, UnitInterval

_BIN_COUNT = 8


class PixelCountSettings(MotivationSettings):
    scenes: Annotated[PositiveInt, Field(le=4096)] = 1
    """Maximum number of frame clusters (scenes, such as rooms) with separate counts."""
    scene_change: UnitInterval = 0.05
    """A frame creates a scene if more than this fraction of its pixels differ from every existing scene."""
    most_features: PositiveInt | None = None
    """Maximum number of features per step. Above it, Σ 1/n becomes this number times the mean 1/n; null is no limit."""


class PixelFeatures(NamedTuple):
    """The features of the s′ of B transitions, at C candidate pixels that include every pixel with a new feature."""

    scene_indices: Tensor  # (B,)
    visited_bins: Tensor  # (B, pixels): the episode's bitmasks for the scene, including s′
    pixel_indices: Tensor  # (C,): indices into the flattened (B, pixels) frames
    count_indices: Tensor  # (C,): indices into the flattened `PixelCount.counts`
    is_new: Tensor  # (C,): whether the feature is new in this episode


class PixelCount(Motivation):
    Settings = PixelCountSettings
    settings: PixelCountSettings
    seen: Tensor  # (env_count, scenes × pixels): a bitmask of the bins that have occurred in this episode
    counts: Tensor  # (bins, scenes × pixels): n of each feature

    def __init__(self, settings: PixelCountSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        context.require_images("pixel_count")
        self._pixel_count = math.prod(context.frame_shape)
        self.scenes = (
            FrameClusterer(settings.scenes, self._pixel_count, settings.scene_change) if settings.scenes > 1 else None
        )
        column_count = settings.scenes * self._pixel_count
        self.register_buffer("seen", torch.zeros((context.env_count, column_count), dtype=torch.uint8))
        self.register_buffer("counts", torch.zeros((_BIN_COUNT, column_count), dtype=torch.int32))

    def price(self, batch: Transitions) -> Tensor:
        return self._compute_rewards(batch, self._find_new_features(batch, self.scenes))

    def remember(self, batch: Transitions) -> None:
        assign_scenes = self.scenes.update_clusters if self.scenes else None
        self._update_counts(batch, self._find_new_features(batch, assign_scenes))

    def features(self, batch: Transitions) -> Tensor:
        """Return the grey-level bin of each pixel of the s′ in `batch`, (B, pixels)."""
        return self._quantise_frames(batch.next_observations).float()

    def diagnose(self, batch: Transitions) -> Losses:
        return {"features": (self.counts > 0).sum()} | ({"scenes": self.scenes.known.clone()} if self.scenes else {})

    def _price_and_remember(self, batch: Transitions) -> Tensor:
        features = self._find_new_features(batch, self.scenes)
        rewards = self._compute_rewards(batch, features)
        # `features` can be reused only if no frame creates a scene. On a GPU, that test would synchronise.
        if not self.scenes or (features.scene_indices.is_cpu and features.scene_indices.max() < self.scenes.known):
            self._update_counts(batch, features)
        else:
            self.remember(batch)
        return rewards

    def _compute_rewards(self, batch: Transitions, features: PixelFeatures) -> Tensor:
        inverse_counts = torch.zeros(features.visited_bins.shape, device=features.visited_bins.device)
        episode_counts = self.counts.view(-1)[features.count_indices] + 1
        inverse_counts.view(-1)[features.pixel_indices] = features.is_new / episode_counts
        inverse_count_sums = inverse_counts.sum(1)
        if max_features := self.settings.most_features:
            inverse_count_sums *= max_features / inverse_counts.count_nonzero(1).clamp(min=max_features)
        return (inverse_count_sums.sqrt() / 3).clamp(max=1) * ~batch.ended

    def _update_counts(self, batch: Transitions, features: PixelFeatures) -> None:
        self.counts.view(-1).scatter_add_(0, features.count_indices, features.is_new.int())
        self.seen.index_fill_(0, batch[batch.records["first"]].envs, 0)
        rows = self._compute_bitmask_rows(batch, features.scene_indices)
        self.seen.view(-1, self._pixel_count).index_copy_(0, rows, features.visited_bins)

    def _find_new_features(self, batch: Transitions, assign_scenes: Callable[[Tensor], Tensor] | None) -> PixelFeatures:
        """Compare s′ with the episode's bitmasks. `assign_scenes` maps frames to scene indices; None means scene 0."""
        pixel_count = self._pixel_count
        bins = self._quantise_frames(batch.next_observations)
        scene_indices = assign_scenes(bins) if assign_scenes else torch.zeros_like(batch.envs)
        rows = self._compute_bitmask_rows(batch, scene_indices)
        previous_bins = self.seen.view(-1, pixel_count).index_select(0, rows).mul_(~batch.first[:, None])
        # The bitmasks lack s if it started the episode or belonged to another scene.
        previous_bins |= 1 << self._quantise_frames(batch.observations)
        visited_bins = previous_bins | 1 << bins
        is_new = (visited_bins ^ previous_bins).bool().flatten()
        # Few features are new, but selecting them on a GPU would synchronise, so there all pixels are candidates.
        if is_new.is_cpu:
            pixel_indices = torch.from_numpy(is_new.numpy().nonzero()[0])
        else:
            pixel_indices = torch.arange(len(is_new), device=is_new.device)
        count_indices = scene_indices[pixel_indices // pixel_count] * pixel_count + pixel_indices % pixel_count
        count_indices.add_(bins.flatten()[pixel_indices], alpha=self.counts.shape[1])
        return PixelFeatures(scene_indices, visited_bins, pixel_indices, count_indices, is_new[pixel_indices])

    def _compute_bitmask_rows(self, batch: Transitions, scene_indices: Tensor) -> Tensor:
        """Return each transition's row in `seen`, viewed as (env_count × scenes, pixels)."""
        return batch.envs * self.settings.scenes + scene_indices

    def _quantise_frames(self, observations: Tensor) -> Tensor:
        """Return the bin of each pixel of the last frames, uint8 (B, pixels). The bin is the top three bits."""
        return self.context.newest(observations).flatten(1).contiguous() >> 5
