"""Fixed-capacity episodic memories and visit counts, with one episode per environment."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.utils.devices import disable_autocast
from wanderlust.utils.settings import PositiveInt, Settings

_GREY_LEVEL_COUNT = 8
_MAX_RESOLUTION = 1024


class EpisodicMemorySettings(Settings):
    memory: Annotated[PositiveInt, Field(le=10**6)] = 4500
    """Capacity of the episodic memory, which keeps the most recent states of the episode."""


class EpisodicCountSettings(EpisodicMemorySettings):
    resolution: Annotated[PositiveInt, Field(le=_MAX_RESOLUTION)] = 16
    """Side length to which frames are downsampled for counting; vectors are quantised in steps of 1 / resolution."""


class EpisodicMemory(nn.Module):
    """One ring buffer for each of `env_count` environments, with `capacity` entries of `entry_shape` and `dtype`.

    Each step writes the entry of s, not of s′, so the first state of an episode needs no special case. The reward
    of s′ must therefore compare it with s as well as with the stored entries.
    """

    entries: Tensor  # (env_count, capacity, *entry_shape)
    written: Tensor  # (env_count,): the number of writes in the current episode

    def __init__(self, env_count: int, capacity: int, entry_shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__()
        self._capacity = capacity
        self.register_buffer("entries", torch.zeros((env_count, capacity, *entry_shape), dtype=dtype))
        self.register_buffer("written", torch.zeros(env_count, dtype=torch.int64))

    def read_entries(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """Return the entries for `batch`, (B, capacity, ...), and a mask of the current episode's, (B, capacity)."""
        slots = torch.arange(self._capacity, device=self.written.device)
        return batch.select_env_rows(self.entries), slots < self._count_writes(batch)[:, None]

    def read_with_current(self, batch: Transitions, current_entries: Tensor) -> tuple[Tensor, Tensor]:
        """Return `read_entries(batch)` with `current_entries`, the entries of s, (B, ...), prepended on axis 1.

        On a CPU, trailing slots that are unused in every environment are omitted.
        """
        entries, is_valid = self.read_entries(batch)
        slot_count = int(self._count_writes(batch).max()) if current_entries.is_cpu else self._capacity
        entries = torch.cat([current_entries[:, None], entries[:, :slot_count]], dim=1)
        return entries, F.pad(is_valid[:, :slot_count], (1, 0), value=True)

    def write_entries(self, batch: Transitions, entries: Tensor) -> None:
        """Append `entries`, (B, ...), to the ring buffers of `batch`, clearing those in which an episode starts."""
        env_indices = batch.envs
        write_counts = self._count_writes(batch)
        self.entries[env_indices, write_counts % self._capacity] = entries
        self.written[env_indices] = write_counts + 1

    def _count_writes(self, batch: Transitions) -> Tensor:
        return batch.select_env_rows(self.written) * ~batch.first


class EpisodicCounter(nn.Module):
    """Counts the visits to each state within an episode.

    States are downsampled and quantised before hashing, because an on-screen timer would make every frame unique.
    """

    factors: Tensor  # hash factors
    rows: Tensor  # the pooling matrix of the vertical axis
    columns: Tensor  # the pooling matrix of the horizontal axis

    def __init__(self, settings: EpisodicCountSettings, context: EnvContext) -> None:
        super().__init__()
        self._context = context
        self._resolution = settings.resolution
        channel_count, *frame_sizes = context.frame_shape
        self._pooled_sizes = [min(size, settings.resolution) for size in frame_sizes]  # empty for vectors
        self.register_buffer("factors", sample_hash_factors(channel_count * math.prod(self._pooled_sizes)))
        for name, size, pooled_size in zip(("rows", "columns"), frame_sizes, self._pooled_sizes, strict=False):
            self.register_buffer(name, _build_pooling_matrix(size, pooled_size), persistent=False)
        self.memory = EpisodicMemory(context.env_count, settings.memory, (), torch.int64)

    def forward(self, batch: Transitions) -> Tensor:
        """Return the episodic visit count of each s′ in `batch`, (B,), including the current visit."""
        hashes, next_hashes = batch.once(self._hash_states).unbind(1)
        stored_hashes, is_valid = self.memory.read_entries(batch)
        return 1.0 + (hashes == next_hashes) + ((stored_hashes == next_hashes[:, None]) & is_valid).sum(1)

    def record_visits(self, batch: Transitions) -> None:
        """Record a visit to each s in `batch`, which is one time step."""
        self.memory.write_entries(batch, batch.once(self._hash_states)[:, 0])

    def _hash_states(self, batch: Transitions) -> Tensor:
        """Return the hashes of s and s′, (B, 2)."""
        observations, indices, next_indices = batch.get_unique_observations()
        frames = self._context.newest(observations)
        if self._pooled_sizes:
            levels = self._downsample_frames(frames) * (_GREY_LEVEL_COUNT / 256)
        else:
            levels = frames * self._resolution
        hashes = (levels.floor().flatten(1).long() * self.factors).sum(1)
        return torch.stack([hashes[indices], hashes[next_indices]], dim=1)

    def _downsample_frames(self, frames: Tensor) -> Tensor:
        """Area-pool `frames` with matrix products, because pooling on MPS needs sizes that divide the frame's."""
        with disable_autocast(frames):
            window_sums = self.rows @ (frames.float() @ self.columns.T)
        return window_sums / self.rows.sum(1, keepdim=True) / self.columns.sum(1)


class FirstVisitMask(EpisodicCounter):
    """Detects the first visit to a state within an episode, at full resolution.

    Stored embeddings were computed with older weights, so a state's distance to its stored embedding grows with every
    update. Distance-based rewards are multiplied by this mask so that they do not reward revisits.
    """

    def __init__(self, settings: EpisodicMemorySettings, context: EnvContext) -> None:
        super().__init__(EpisodicCountSettings(memory=settings.memory, resolution=_MAX_RESOLUTION), context)

    def forward(self, batch: Transitions) -> Tensor:
        """Return 1 for each s′ in `batch` that is new in its episode and 0 otherwise, as float32 (B,)."""
        return (super().forward(batch) == 1).float()


def _build_pooling_matrix(input_size: int, output_size: int) -> Tensor:
    """Return an (`output_size`, `input_size`) matrix that is 1 where an output pixel overlaps an input pixel."""
    output_indices = torch.arange(output_size)[:, None]
    input_indices = torch.arange(input_size)
    ends_after_window_start = (input_indices + 1) * output_size > output_indices * input_size
    starts_before_window_end = input_indices * output_size < (output_indices + 1) * input_size
    return (ends_after_window_start & starts_before_window_end).float()


def sample_hash_factors(*shape: int) -> Tensor:
    """Sample int64 factors of `shape`. An integer vector's hash is its dot product with them, modulo 2⁶⁴."""
    return torch.randint(2**62, shape)
