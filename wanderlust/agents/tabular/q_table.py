"""The Q-table, and the encoders that map an observation to its rows."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from wanderlust.agents.base import ActionDiagnostics
from wanderlust.agents.tabular.settings import QTableSettings
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyOutputs
from wanderlust.models.input_normalisation import ObservationBounds
from wanderlust.utils.errors import UserError

MAX_TABLE_SIZE = 2**24  # rows × actions
TIE_TOLERANCE = 1e-6  # Q-values that differ by at most this are equal for action selection


def select_greedy_actions(q_values: np.ndarray) -> np.ndarray:
    """Return the argmax of `q_values` (..., actions). Ties go to the lowest index."""
    return np.asarray((q_values >= q_values.max(-1, keepdims=True) - TIE_TOLERANCE).argmax(-1))


class DiscreteIndexer:
    """Maps a discrete observation, which consists of one-hot groups of `category_sizes`, to one row."""

    tiling_count = 1

    def __init__(self, category_sizes: tuple[int, ...]) -> None:
        self._category_sizes = category_sizes
        self.row_count = math.prod(category_sizes)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """Return the rows (B, 1) of `observations` (B, size)."""
        groups = np.split(observations, np.cumsum(self._category_sizes[:-1], dtype=int), axis=1)
        return np.ravel_multi_index([group.argmax(1) for group in groups], self._category_sizes)[:, None]


class TileCoder:
    """Tile coding with T tilings. With T = 1 it is uniform discretisation.

    Tiling t offsets dimension i by (t (2i + 1) mod T) / T of a bin, so each dimension needs an additional bin if T > 1.
    """

    def __init__(self, settings: QTableSettings, context: EnvContext) -> None:
        (size,) = context.observation_shape
        low, high = _resolve_bounds(settings, context.observation_bounds, size)
        if len(settings.bins) not in (1, size):
            raise UserError(f"bins must have 1 or {size} values, one for each dimension, got {settings.bins}")
        bin_counts = np.broadcast_to(settings.bins, size)
        self.tiling_count = settings.tilings
        self._low = low
        self._bin_widths = (high - low) / bin_counts
        self._grid_shape = bin_counts + (self.tiling_count > 1)
        displacements = np.outer(np.arange(self.tiling_count), 2 * np.arange(size) + 1)
        self._offsets = displacements % self.tiling_count / self.tiling_count
        self.row_count = self.tiling_count * math.prod(self._grid_shape.tolist())

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """Return the rows (B, tilings) of `observations` (B, size)."""
        positions = ((observations - self._low) / self._bin_widths)[:, None] + self._offsets
        bin_indices = positions.clip(0, self._grid_shape - 1).astype(np.int64).transpose(2, 0, 1)
        return np.ravel_multi_index(
            (np.arange(self.tiling_count), *bin_indices), (self.tiling_count, *self._grid_shape)
        )


def _resolve_bounds(settings: QTableSettings, bounds: ObservationBounds, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `settings.low` and `settings.high`, which default to the `bounds` of the `size` dimensions."""
    edges = []
    for index, (name, values) in enumerate({"low": settings.low, "high": settings.high}.items()):
        if values is None:
            if not (bounds and all(bounds)):
                raise UserError(
                    f"some observation dimensions have no bounds, so low and high must be set; got {name}=null"
                )
            values = [pair[index] for pair in bounds if pair]
        if len(values) != size:
            raise UserError(f"{name} must have {size} values, one for each dimension, got {values}")
        edges.append(np.array(values))
    low, high = edges
    if not (low < high).all():
        raise UserError(f"low must be below high in every dimension, got low={low.tolist()} and high={high.tolist()}")
    return low, high


class QTable(nn.Module):
    """Q(s, ·) is the sum of one row of `weights` for each tiling."""

    weights: Tensor

    def __init__(self, encoder: DiscreteIndexer | TileCoder, action_count: int, initial_value: float = 0.0) -> None:
        super().__init__()
        table_size = encoder.row_count * action_count
        if table_size > MAX_TABLE_SIZE:
            raise UserError(
                f"the Q-table must have at most {MAX_TABLE_SIZE:,} values, got {table_size:,}. Use fewer bins, or dqn."
            )
        self._encoder = encoder
        initial_weight = initial_value / encoder.tiling_count
        weights = torch.full((encoder.row_count, action_count), initial_weight, dtype=torch.float64, device="cpu")
        self.register_buffer("weights", weights)
        self.array = weights.numpy()  # shares memory with `weights`

    @classmethod
    def from_settings(cls, settings: QTableSettings, context: EnvContext) -> QTable:
        """Index the observations of `context` directly if they are discrete, and tile them by `settings` otherwise."""
        if not context.category_sizes:
            return cls(TileCoder(settings, context), context.action_size, settings.initial_value)
        if settings.tilings > 1:
            raise UserError(f"tilings must be 1 for discrete observations, got {settings.tilings}")
        for name in ("low", "high"):
            if values := getattr(settings, name):
                raise UserError(f"{name} must be null for discrete observations, got {values}")
        return cls(DiscreteIndexer(context.category_sizes), context.action_size, settings.initial_value)

    def encode_states(self, observations: Tensor) -> np.ndarray:
        """Return the rows (B, tilings) of `observations` (B, size)."""
        return self._encoder(observations.cpu().numpy())

    def compute_q_values(self, states: np.ndarray) -> np.ndarray:
        """Return the Q-values (..., actions) of the encoded `states` (..., tilings)."""
        return np.asarray(self.array[states].sum(-2))

    def select_actions(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        """Return the greedy actions for `observations`. The other parameters make this method a `PolicyFn`."""
        q_values = self.compute_q_values(self.encode_states(observations))
        return {"action": torch.from_numpy(select_greedy_actions(q_values))}

    def compute_action_diagnostics(self, observations: Tensor) -> ActionDiagnostics:
        """Return the Q-values of `observations` (1, size)."""
        (q_values,) = self.compute_q_values(self.encode_states(observations)).tolist()
        return ActionDiagnostics({"best value": max(q_values)}, "action values", q_values)
