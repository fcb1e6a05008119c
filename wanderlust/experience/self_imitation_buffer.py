"""The self-imitation buffer: a bounded, prioritised store of an agent's highest-reward episodes."""

import functools
import itertools
import math
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.frame_store import FrameStore
from wanderlust.experience.transitions import Transitions, to_channels_last
from wanderlust.utils.devices import copy_to_host

MAX_EPISODE_LENGTH = 4_500  # only the last steps of a longer episode are stored
_MIN_ADVANTAGE = 0.02  # so that a step is still sampled after its advantage has reached 0
_PRIORITY_EXPONENT = 0.6

Columns = dict[str, np.ndarray]  # a row for each step: `reward`, `first`, and any columns of the caller


@dataclass
class _Episode:
    """An episode, or a segment of one."""

    frames: np.ndarray  # the older frames of the first stack, and then the newest frame of each step's observation
    columns: Columns

    def __len__(self) -> int:
        return len(self.columns["reward"])

    def slice_steps(self, start: int, stop: int) -> _Episode:
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return _Episode(self.frames[start : stop + len(self.frames) - len(self)], columns)


def _concatenate_segments(segments: list[_Episode]) -> _Episode:
    """Join consecutive segments of one episode."""
    first_segment, *later_segments = segments
    frames = np.concatenate([first_segment.frames, *(segment.frames[-len(segment) :] for segment in later_segments)])
    columns = {name: np.concatenate([segment.columns[name] for segment in segments]) for name in first_segment.columns}
    return _Episode(frames, columns)


class ImitationSample(NamedTuple):
    """B steps on the host."""

    indices: np.ndarray
    frame_slots: np.ndarray  # (B, stack size), in the `frame_store`
    columns: Columns
    returns: np.ndarray


class SelfImitationBuffer:
    """Stores each episode that has a positive reward, up to its last positive reward.

    Above `capacity` steps, it evicts the episode with the lowest total reward, and among those the longest one.
    """

    def __init__(self, context: EnvContext, capacity: int, gamma: float, device: torch.device) -> None:
        self._context = context
        self._capacity = capacity
        self._gamma = gamma
        self._device = device
        self._stack_size = context.observation_shape[0] // context.frame_shape[0]
        self._max_length = min(MAX_EPISODE_LENGTH, capacity)
        self._pending_segments: dict[int, list[_Episode]] = {}  # by environment, with a segment for each rollout
        self._clear_episodes()

    @functools.cached_property
    def frame_store(self) -> FrameStore:
        """The stored frames, sized for the worst case: every step is an episode and needs a full frame stack."""
        return FrameStore(self._context, self._stack_size * (self._capacity + self._max_length), self._device)

    def __len__(self) -> int:
        return len(self._returns)

    @property
    def max_bytes(self) -> int:
        """The size of a full buffer, with an unfinished episode of the maximum length in every environment."""
        step_count = self._capacity + self._context.env_count * self._max_length
        shape = self._context.frame_shape
        return step_count * (math.prod(shape) * (1 if len(shape) == 3 else 4) + 32)

    @property
    def min_episode_reward(self) -> float:
        """The lowest total reward of any stored episode."""
        return min(self._episode_rewards)

    def add(self, transitions: Transitions, device_columns: dict[str, Tensor]) -> None:
        """Add a rollout's `transitions` in time order. `device_columns` are (T, N, ...), and include `reward`."""
        length, env_count = device_columns["reward"].shape
        episode_starts = transitions.records["first"].reshape(length, env_count)
        dones = transitions.records["ended"].reshape(length, env_count)
        segment_starts = episode_starts | (np.arange(length) == 0)[:, None]
        newest_frames = self._context.newest(transitions.observations).contiguous()
        start_stacks = transitions[np.flatnonzero(segment_starts)].observations.contiguous()
        columns = copy_to_host(device_columns | {"newest_frames": newest_frames, "start_stacks": start_stacks})
        columns["first"] = episode_starts
        frames = columns.pop("newest_frames").reshape(length, env_count, *self._context.frame_shape)
        stacks = columns.pop("start_stacks").reshape(-1, self._stack_size, *self._context.frame_shape)
        stack_indices = segment_starts.cumsum().reshape(length, env_count) - 1
        for env_index in range(env_count):
            for start, stop in itertools.pairwise([*np.flatnonzero(segment_starts[:, env_index]).tolist(), length]):
                segment = _Episode(
                    np.concatenate([stacks[stack_indices[start, env_index], :-1], frames[start:stop, env_index]]),
                    {name: column[start:stop, env_index].copy() for name, column in columns.items()},
                )
                earlier_segments = self._pending_segments.pop(env_index, [])
                segments = [segment] if episode_starts[start, env_index] else [*earlier_segments, segment]
                while sum(map(len, segments[1:])) >= self._max_length:
                    del segments[0]
                if not dones[stop - 1, env_index]:
                    self._pending_segments[env_index] = segments
                elif any((segment.columns["reward"] > 0).any() for segment in segments):
                    self._insert_episode(self._join_latest_steps(segments))

    def sample(self, batch_size: int) -> ImitationSample:
        """Sample `batch_size` steps in proportion to their priorities, with torch's global generator."""
        indices = torch.multinomial(torch.from_numpy(self._priorities), batch_size, replacement=True).numpy()
        columns = {name: column[indices] for name, column in self._columns.items()}
        return ImitationSample(indices, self._frame_slots[indices], columns, self._returns[indices])

    def update_priorities(self, indices: np.ndarray, advantages: np.ndarray) -> None:
        """Set the priorities of the steps `indices` (B,) from their `advantages` (B,)."""
        self._priorities[indices] = np.nan_to_num(advantages).clip(_MIN_ADVANTAGE, 1) ** _PRIORITY_EXPONENT

    def state_dict(self) -> dict[str, Any]:
        pending_episodes = {
            str(env_index): _compress_episode(self._join_latest_steps(segments))
            for env_index, segments in self._pending_segments.items()
        }
        bounds = itertools.pairwise(itertools.accumulate(self._episode_lengths, initial=0))
        return {
            "running": pending_episodes,
            "kept": [_compress_episode(self._read_episode(start, stop)) for start, stop in bounds],
            "totals": self._episode_rewards,
            "returns": self._returns,
            "priorities": self._priorities,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        shape = self._context.frame_shape
        self._pending_segments = {
            int(env_index): [_decompress_episode(compressed, shape)]
            for env_index, compressed in state["running"].items()
        }
        self._clear_episodes()
        for compressed in state["kept"]:
            self._write_episode(_decompress_episode(compressed, shape))
        self._episode_rewards.extend(state["totals"])
        self._returns = np.asarray(state["returns"]).copy()
        self._priorities = np.asarray(state["priorities"]).copy()

    def _clear_episodes(self) -> None:
        self._episode_lengths: list[int] = []
        self._episode_rewards: list[float] = []  # totals, including negative rewards after the last positive one
        # These arrays have a row for each step of the concatenated episodes.
        self._columns: Columns = {}
        self._frame_slots = np.zeros((0, self._stack_size), np.int64)
        self._returns = np.zeros(0, np.float32)
        self._priorities = np.zeros(0)

    def _join_latest_steps(self, segments: list[_Episode]) -> _Episode:
        episode = _concatenate_segments(segments)
        return episode.slice_steps(max(len(episode) - self._max_length, 0), len(episode))

    def _write_episode(self, episode: _Episode) -> None:
        is_free = np.ones(len(self.frame_store.frames), bool)
        is_free[self._frame_slots] = False
        slots = np.flatnonzero(is_free)[: len(episode.frames)]
        self.frame_store.write_frames(slots, to_channels_last(episode.frames))
        stack_slots = np.lib.stride_tricks.sliding_window_view(slots, self._stack_size)
        self._frame_slots = np.concatenate([self._frame_slots, stack_slots])
        self._columns = {
            name: np.concatenate([self._columns.get(name, column[:0]), column])
            for name, column in episode.columns.items()
        }
        self._episode_lengths.append(len(episode))

    def _read_episode(self, start: int, stop: int) -> _Episode:
        slots = np.concatenate([self._frame_slots[start, :-1], self._frame_slots[start:stop, -1]])
        frames = np.moveaxis(self.frame_store.frames[slots], -1, 1)
        return _Episode(frames, {name: column[start:stop] for name, column in self._columns.items()})

    def _insert_episode(self, episode: _Episode) -> None:
        rewards = episode.columns["reward"]
        rewarded_steps = np.flatnonzero(rewards > 0)
        if not len(rewarded_steps):
            return
        returns = np.zeros(len(episode), np.float32)
        discounted_return = 0.0
        for step, reward in reversed(list(enumerate(rewards.tolist()))):
            discounted_return = reward + self._gamma * discounted_return
            returns[step] = discounted_return
        stop = int(rewarded_steps[-1]) + 1
        self._write_episode(episode.slice_steps(0, stop))
        self._episode_rewards.append(float(rewards.sum()))
        self._returns = np.append(self._returns, returns[:stop])
        self._priorities = np.append(self._priorities, np.ones(stop))
        while len(self) > self._capacity:
            self._evict_worst_episode()

    def _evict_worst_episode(self) -> None:
        lengths = self._episode_lengths
        worst_index = min(range(len(lengths)), key=lambda index: (self._episode_rewards[index], -lengths[index]))
        start = sum(lengths[:worst_index])
        rows = slice(start, start + lengths[worst_index])
        self._returns = np.delete(self._returns, rows)
        self._priorities = np.delete(self._priorities, rows)
        self._frame_slots = np.delete(self._frame_slots, rows, axis=0)
        self._columns = {name: np.delete(column, rows, axis=0) for name, column in self._columns.items()}
        del self._episode_lengths[worst_index]
        del self._episode_rewards[worst_index]


def _compress_episode(episode: _Episode) -> dict[str, Any]:
    """Compress the frames of `episode`, which are highly redundant and would dominate the size of a checkpoint."""
    return {"frames": np.frombuffer(zlib.compress(episode.frames.tobytes(), 1), np.uint8), "columns": episode.columns}


def _decompress_episode(compressed: dict[str, Any], frame_shape: tuple[int, ...]) -> _Episode:
    frame_bytes = zlib.decompress(np.asarray(compressed["frames"]).data)
    frames = np.frombuffer(frame_bytes, "u1" if len(frame_shape) == 3 else "f4").reshape(-1, *frame_shape)
    return _Episode(frames, {name: np.asarray(column) for name, column in compressed["columns"].items()})
