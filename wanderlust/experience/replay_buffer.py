"""The replay buffer: a circular buffer of slots in host memory, which all environments share.

A slot stores one frame, the action and reward that led to it, and the index of the previous frame's slot. An episode's
first frame also has a slot, which links to itself. Frame stacks and n-step returns follow these links, so they never
cross an episode boundary. A slot is immutable until it is overwritten, so checkpoints write each block of slots once.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.frame_store import FrameStore, get_frame_dtype
from wanderlust.experience.sum_tree import SumTree
from wanderlust.experience.transitions import Transitions, to_channels_last
from wanderlust.utils.append_only_blocks import AppendOnlyBlocks

BLOCK_SIZE = 4096  # slots


class ReplaySample(NamedTuple):
    """B n-step transitions on the host."""

    slots: np.ndarray
    frame_slots: np.ndarray  # (2 × B, stack size): the B observations, and then the B bootstrap observations
    actions: np.ndarray
    returns: np.ndarray  # the discounted sum of k ≤ n rewards
    discounts: np.ndarray  # γᵏ, or 0 after a termination
    weights: np.ndarray | None  # importance-sampling weights, for prioritised replay


class ReplayBuffer:
    frame_store: FrameStore  # allocated by the first `add`

    def __init__(self, context: EnvContext, capacity: int, prioritised: bool, device: torch.device) -> None:
        """The latest `capacity` slots can be sampled. `device` may hold a copy of the frames."""
        self._context = context
        self._capacity = capacity
        self._prioritised = prioritised
        self._device = device
        self._stack_size = context.observation_shape[0] // context.frame_shape[0]
        # The stacks of the oldest transitions need earlier frames, and the buffer consists of complete blocks.
        self._retained_count = capacity + 2 * context.env_count * self._stack_size
        self.slot_count = (math.ceil(self._retained_count / BLOCK_SIZE) + 1) * BLOCK_SIZE
        self._dtypes = {
            "frame": get_frame_dtype(context),
            "action": np.dtype(("f4", (context.action_size,)) if context.continuous else "i8"),
            "reward": np.dtype("f4"),
            "terminated": np.dtype("?"),
            "previous": np.dtype("i8"),
            "next": np.dtype("i8"),  # the slot itself if it has no successor; not saved, since `previous` implies it
        }
        self.slot_bytes = sum(dtype.itemsize for dtype in self._dtypes.values()) + 9 * prioritised
        self._columns: dict[str, np.ndarray] = {}
        self._max_priority = 1.0
        self._written_count = 0  # including overwritten slots
        self._latest_slots = np.zeros(context.env_count, np.int64)  # the slot of each environment's newest frame

    def add(self, transitions: Transitions, rewards: np.ndarray, terminated: np.ndarray) -> None:
        """Add a rollout's `transitions` in time order. `rewards` and `terminated` are (T × N,)."""
        episode_starts = transitions.records["first"]
        env_count = self._context.env_count
        start = self._written_count
        # The new slots have a row for each step, and an additional row before each episode's first step.
        step_rows = np.cumsum(1 + episode_starts) - 1
        start_rows = step_rows[episode_starts] - 1
        slots = (start + np.arange(step_rows[-1] + 1)) % self.slot_count
        columns = {name: np.zeros(len(slots), dtype) for name, dtype in self._dtypes.items() if name != "next"}
        columns["frame"][step_rows] = self._download_newest_frames(transitions.next_observations)
        columns["frame"][start_rows] = self._download_newest_frames(transitions[episode_starts].observations)
        columns["action"][step_rows] = transitions.records["action"]
        columns["reward"][step_rows] = rewards
        columns["terminated"][step_rows] = terminated
        columns["previous"][step_rows] = np.concatenate([self._latest_slots, slots[step_rows[:-env_count]]])
        columns["previous"][start_rows] = slots[start_rows]
        columns["previous"][start_rows + 1] = slots[start_rows]
        self._latest_slots = slots[step_rows[-env_count:]]
        self._append_slots(columns)
        if self._prioritised:
            expired_slots = (np.arange(start, self._written_count) - self._capacity) % self.slot_count
            self._tree.set_priorities(expired_slots, 0)
            self._tree.set_priorities(slots[step_rows], self._max_priority)  # last, since the two sets may overlap

    def sample(self, batch_size: int, n_step: int, gamma: float, rng: np.random.Generator) -> ReplaySample:
        """Sample `batch_size` transitions with `rng`, and compute their `n_step` returns with the discount `gamma`.

        A return has fewer than `n_step` rewards if its episode ended, or if the later steps are not yet stored.
        """
        columns = self._columns
        if self._prioritised:
            slots = self._tree.sample_indices(batch_size, rng)
            priorities = self._tree.leaves[slots]
            weights = np.sqrt(priorities.min() / priorities).astype(np.float32)
        else:
            slots = self._sample_uniform_slots(batch_size, rng)
            weights = None
        last_slots = slots
        returns = columns["reward"][slots]
        discounts = np.full(batch_size, gamma, np.float32)
        for _ in range(n_step - 1):
            next_slots = columns["next"][last_slots]
            has_next = next_slots != last_slots
            returns += has_next * discounts * columns["reward"][next_slots]
            discounts[has_next] *= gamma
            last_slots = next_slots
        discounts[columns["terminated"][last_slots]] = 0
        frame_slots = self._find_frame_slots(np.concatenate([columns["previous"][slots], last_slots]))
        return ReplaySample(slots, frame_slots, columns["action"][slots], returns, discounts, weights)

    def update_priorities(self, slots: np.ndarray, losses: np.ndarray) -> None:
        """Set the priorities of `slots` (B,) to the square roots of `losses` (B,)."""
        priorities = np.sqrt(np.nan_to_num(losses).clip(0).astype(float) + 1e-10)
        self._tree.set_priorities(slots, priorities)
        self._max_priority = max(self._max_priority, float(priorities.max()))

    def state_dict(self) -> dict[str, Any]:
        if not self._written_count:
            return {}
        oldest_position = max(self._written_count - self._retained_count, 0)
        block_indices = range(oldest_position // BLOCK_SIZE, self._written_count // BLOCK_SIZE)
        state = {
            "blocks": AppendOnlyBlocks("replay", block_indices, self._read_block),
            "tail": self._read_block(block_indices.stop),
            "latest": self._latest_slots,
        }
        if self._prioritised:
            state |= {"priorities": self._tree.leaves[: self._written_count], "highest": self._max_priority}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state:
            return
        blocks = state["blocks"]
        self._latest_slots = np.asarray(state["latest"])
        self._written_count = blocks.indices.start * BLOCK_SIZE
        for block_index in blocks.indices:
            self._append_slots(blocks.read_block(block_index))
        self._append_slots(state["tail"])
        if self._prioritised:
            self._tree.set_priorities(np.arange(len(state["priorities"])), np.asarray(state["priorities"]))
            self._max_priority = state["highest"]

    def _download_newest_frames(self, observations: Tensor) -> np.ndarray:
        return to_channels_last(self._context.newest(observations).cpu().numpy())

    def _allocate_columns(self) -> None:
        """Allocate the columns and the sum tree. The operating system commits each page on its first write."""
        self.frame_store = FrameStore(self._context, self.slot_count, self._device)
        self._columns = {
            name: self.frame_store.frames if name == "frame" else np.empty(self.slot_count, dtype)
            for name, dtype in self._dtypes.items()
        }
        self._tree = SumTree(self.slot_count if self._prioritised else 1)

    def _append_slots(self, columns: Mapping[str, Any]) -> None:
        if not self._columns:
            self._allocate_columns()
        previous_slots = np.asarray(columns["previous"])
        slots = (self._written_count + np.arange(len(previous_slots))) % self.slot_count
        self.frame_store.write_frames(slots, np.asarray(columns["frame"]))
        for name in columns.keys() - {"frame"}:
            self._columns[name][slots] = np.asarray(columns[name])
        has_previous = previous_slots != slots
        self._columns["next"][slots] = slots
        self._columns["next"][previous_slots[has_previous]] = slots[has_previous]
        self._written_count += len(slots)

    def _read_block(self, index: int) -> dict[str, np.ndarray]:
        start = index * BLOCK_SIZE % self.slot_count
        rows = slice(start, start + min(BLOCK_SIZE, self._written_count - index * BLOCK_SIZE))
        return {name: column[rows] for name, column in self._columns.items() if name != "next"}

    def _sample_uniform_slots(self, batch_size: int, rng: np.random.Generator) -> np.ndarray:
        """Sample `batch_size` slots by rejection, since the slot of an episode's first frame is not a transition."""
        slots = np.zeros(0, np.int64)
        while len(slots) < batch_size:
            ages = rng.integers(min(self._written_count, self._capacity), size=2 * batch_size)
            candidates = (self._written_count - 1 - ages) % self.slot_count
            slots = np.concatenate([slots, candidates[self._columns["previous"][candidates] != candidates]])
        return slots[:batch_size]

    def _find_frame_slots(self, newest_slots: np.ndarray) -> np.ndarray:
        slots = [newest_slots]
        while len(slots) < self._stack_size:
            slots.insert(0, self._columns["previous"][slots[0]])
        return np.stack(slots, axis=1)
