"""A batch of transitions, as a view of stored observations."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wanderlust.utils.devices import to_device
from wanderlust.utils.errors import UserError

CHUNK_SIZE = 512  # transitions in one forward pass without gradients
_MAX_CACHED_FUNCTIONS = 16  # the cache size of `Transitions.once`; each entry costs a pass over the entire rollout

# Returns a tensor with a row for each transition.
TransitionsFn = Callable[["Transitions"], Tensor]


def make_record_dtype(action_size: int | None = None) -> np.dtype[np.void]:
    """Return the dtype of `Transitions.records`, whose row fields index the observation store.

    A continuous or factored action is stored as `action_size` floats. With None, an action is one integer.
    """
    action_dtype = np.dtype("i8") if action_size is None else np.dtype(("f4", (action_size,)))
    fields = [
        ("observation_row", "i8"),
        ("next_observation_row", "i8"),
        ("action", action_dtype),
        ("reward", "f4"),
        ("env", "i8"),
    ]
    return np.dtype([*fields, ("first", "?"), ("ended", "?")])


@dataclass(frozen=True, eq=False)
class Transitions:
    """B transitions (s, a, s′), none of which spans two episodes. Every tensor is on the training device.

    Images are uint8 (B, channels, height, width), and vectors are float32 (B, size). Observations are gathered from
    the store on first access. `records` stays on the host, so that selecting rows never synchronises with a GPU.
    """

    _store: Tensor
    records: np.ndarray
    _rollout_records: np.ndarray  # the records of the entire rollout that this batch belongs to
    # For `once`: a function that returns cached results for the entire rollout, and this batch's rows in them.
    _cache: tuple[Callable[[TransitionsFn], Tensor], slice] | None = None
    length: int = 1  # the sequence length; above 1, the batch consists of sequences in time-major order
    _tensors: Mapping[str, Tensor] | None = None  # replaces `records` in a CUDA graph; see `from_index_tensors`

    @classmethod
    def from_index_tensors(cls, store: Tensor, tensors: Mapping[str, Tensor], length: int) -> Transitions:
        """Rebuild a batch of `store` with sequence `length` from `tensors`, its uploaded `get_index_arrays`.

        The result has no records, so methods that select rows on the host fail.
        """
        empty_records = np.empty(len(tensors["observation_row"]), np.dtype([]))
        return cls(store, empty_records, empty_records, length=length, _tensors=tensors)

    @classmethod
    def from_observation_store(
        cls,
        store: Tensor,
        actions: ArrayLike = 0,
        env_count: int = 1,
        ended: ArrayLike = False,
        first: ArrayLike = True,
        rewards: ArrayLike = 0,
    ) -> Transitions:
        """Build a rollout from a time-major, channels-last `store` of (T + 1) × `env_count` observations.

        `actions`, `ended` and `rewards` are scalars or have T × `env_count` rows. `first` applies to time step 0.
        """
        rows = np.arange(len(store) - env_count)
        records = np.zeros(len(rows), make_record_dtype(np.shape(actions)[1] if np.ndim(actions) == 2 else None))
        records["observation_row"] = rows
        records["next_observation_row"] = rows + env_count
        records["env"] = rows % env_count
        records["action"] = actions
        records["reward"] = rewards
        records["ended"] = ended
        records["first"][:env_count] = first
        records["first"][env_count:] = records["ended"][:-env_count]
        return cls(store, records, records)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice | np.ndarray) -> Transitions:
        return self._replace_records(self.records[rows])

    @functools.cached_property
    def observations(self) -> Tensor:
        return self._gather_observations(self._get_column("observation_row"))

    @functools.cached_property
    def next_observations(self) -> Tensor:
        """At the end of an episode this is its final observation, and not the first one of the next episode."""
        return self._gather_observations(self._get_column("next_observation_row"))

    @functools.cached_property
    def actions(self) -> Tensor:
        """int64 (B,) if they are discrete, and float32 (B, size) if they are continuous or factored."""
        return self._get_column("action")

    @property
    def rewards(self) -> Tensor:
        """The extrinsic rewards (B,), after the protocol's clipping and before the agent's `reward_scale`."""
        if not self._tensors and np.isnan(self.records["reward"]).any():
            raise UserError("this model reads batch.rewards, so pass rewards to update; got rewards=None")
        return self._get_column("reward")

    @property
    def envs(self) -> Tensor:
        """The index of each transition's environment, (B,)."""
        return self._get_column("env")

    @property
    def first(self) -> Tensor:
        """Whether s is the first observation of an episode, (B,)."""
        return self._get_column("first")

    @property
    def ended(self) -> Tensor:
        """Whether s′ is the final observation of an episode (the done flag), (B,)."""
        return self._get_column("ended")

    def get_index_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields of `records`, and the indices that `get_unique_observations` uses."""
        return {name: self.records[name] for name in self.records.dtype.names or ()} | self._find_unique_rows()

    def get_unique_observations(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the deduplicated observations, and the indices (B,) of s and of s′ in them.

        Duplicates arise because one step's s′ is the next step's s.
        """
        indices = self._tensors or {
            name: to_device(array, self._store.device) for name, array in self._find_unique_rows().items()
        }
        observation_indices, next_observation_indices = indices["unique_indices"].chunk(2)
        return self._gather_observations(indices["unique_rows"]), observation_indices, next_observation_indices

    def sample_from_rollout(self, sample_count: int) -> Transitions:
        """Sample `sample_count` transitions uniformly, with replacement, from the rollout of this batch."""
        rows = torch.randint(len(self._rollout_records), (sample_count,)).numpy()
        return self._replace_records(self._rollout_records[rows])

    def later(self, discount: float) -> Transitions:
        """For each transition, sample a future one from the same episode and rollout.

        The probability of an offset of k ≥ 0 steps is proportional to `discount`ᵏ.
        """
        if not 0 < discount < 1:
            raise UserError(f"batch.later: discount must be in (0, 1), got {discount}")
        records = self._rollout_records
        env_count = int(records["env"].max()) + 1
        time_steps = np.arange(len(records) // env_count)[:, None]
        end_time_steps = np.where(records["ended"].reshape(-1, env_count), time_steps, time_steps[-1])
        rows = self.records["observation_row"] - records["observation_row"][0]
        max_offsets = (np.minimum.accumulate(end_time_steps[::-1])[::-1] - time_steps).ravel()[rows]
        # Inverse transform sampling of a truncated geometric distribution.
        quantiles = torch.rand(len(self), dtype=torch.float64).numpy() * (1 - discount ** (max_offsets + 1))
        offsets = np.minimum(np.log1p(-quantiles) // math.log(discount), max_offsets).astype(np.int64)
        return Transitions(self._store, records[rows + env_count * offsets], records, length=self.length)

    def select_sequences(self, start_rows: np.ndarray, length: int, env_count: int) -> Transitions:
        """From a time-major rollout of `env_count` environments, select `length` steps from each of `start_rows`."""
        rows = (start_rows + env_count * np.arange(length)[:, None]).ravel()
        return Transitions(self._store, self.records[rows], self._rollout_records, length=length)

    def by_time(self, tensor: Tensor) -> Tensor:
        """Unflatten `tensor` (B, ...) to (length, sequences, ...)."""
        return tensor.unflatten(0, (self.length, -1))

    def sample_fraction(self, fraction: float) -> Transitions:
        """Sample `fraction` of the transitions without replacement, rounding their number up."""
        return self if fraction == 1 else self[torch.randperm(len(self)).numpy()[: math.ceil(fraction * len(self))]]

    def replace_actions(self, actions: np.ndarray) -> Transitions:
        """Return a copy with other `actions` (B, ...). Its `next_observations` are not valid for these actions."""
        records = self.records.copy()
        records["action"] = actions
        return self._replace_records(records)

    def iter_chunks(self, chunk_size: int = CHUNK_SIZE) -> Iterator[Transitions]:
        """Yield consecutive batches of at most `chunk_size` transitions."""
        return (self[start : start + chunk_size] for start in range(0, len(self), chunk_size))

    def iter_time_steps(self, env_count: int) -> Iterator[Transitions]:
        """Yield a batch for each time step of a time-major rollout of `env_count` environments."""
        results: dict[TransitionsFn, Tensor] = {}

        def compute_cached(function: TransitionsFn) -> Tensor:
            if function not in results:
                if len(results) >= _MAX_CACHED_FUNCTIONS:
                    raise UserError(
                        f"batch.once needs the same function at every step, got more than {_MAX_CACHED_FUNCTIONS} "
                        "different ones: pass a method, not a new lambda"
                    )
                results[function] = torch.cat([function(chunk) for chunk in self.iter_chunks()])
            return results[function]

        for start in range(0, len(self), env_count):
            rows = slice(start, start + env_count)
            yield Transitions(self._store, self.records[rows], self._rollout_records, (compute_cached, rows))

    def once(self, method: TransitionsFn) -> Tensor:
        """Return `method(self)` with caching. `method` returns (B, ...), and must not read what `remember` changes.

        Episodic memories process one time step at a time, but networks are much faster on large batches. For a batch
        from `iter_time_steps`, the first call therefore evaluates the entire rollout, and later calls index the result.
        """
        if self._cache is None:
            return method(self)
        compute_cached, rows = self._cache
        return compute_cached(method)[rows]

    def select_env_rows(self, per_env_tensor: Tensor) -> Tensor:
        """Return `per_env_tensor[self.envs]`. Do not modify it: for one step of all environments it is no copy."""
        return (
            per_env_tensor
            if np.array_equal(self.records["env"], np.arange(len(per_env_tensor)))
            else per_env_tensor[self.envs]
        )

    def _replace_records(self, records: np.ndarray) -> Transitions:
        return Transitions(self._store, records, self._rollout_records)

    def _find_unique_rows(self) -> dict[str, np.ndarray]:
        rows, indices = np.unique(
            np.concatenate([self.records["observation_row"], self.records["next_observation_row"]]), return_inverse=True
        )
        rows = np.resize(rows, math.ceil(len(rows) / 32) * 32)  # pad, since each batch size compiles new kernels
        return {"unique_rows": rows, "unique_indices": indices}

    def _get_column(self, name: str) -> Tensor:
        return self._tensors[name] if self._tensors else to_device(self.records[name].copy(), self._store.device)

    def _gather_observations(self, rows: Tensor) -> Tensor:
        return to_channels_first(self._store.index_select(0, rows))


def to_channels_first(observations: Tensor) -> Tensor:
    """View `observations` (B, height, width, channels) as (B, channels, height, width). Vectors are unchanged."""
    return observations.permute(0, 3, 1, 2) if observations.ndim == 4 else observations


def to_channels_last(observations: np.ndarray) -> np.ndarray:
    """View `observations` (B, channels, height, width) as (B, height, width, channels). Vectors are unchanged."""
    return observations.transpose(0, 2, 3, 1) if observations.ndim == 4 else observations


def select_rows(observations: Tensor, rows: Tensor) -> Tensor:
    """Return `observations[rows]`. Images keep the channels-last memory format, so each is one contiguous copy."""
    channels_last = observations.permute(0, 2, 3, 1) if observations.ndim == 4 else observations
    return to_channels_first(channels_last.index_select(0, rows))


def split_minibatches(row_count: int, max_size: int, shuffle: bool = True) -> list[np.ndarray]:
    """Split `range(row_count)` evenly into minibatches of at most `max_size`, in a random order if `shuffle`."""
    rows = torch.randperm(row_count).numpy() if shuffle else np.arange(row_count)
    return np.array_split(rows, math.ceil(row_count / max_size))
