"""Count-based exploration with SimHash (Tang et al., arXiv 1611.04717).

    reward = 1 / √(visit count of the code of s′, including this visit),  code = sign(A [x, 1]), with A random

x is the last frame, or the observation vector. Similar states get the same code, and one-hot discrete states get
distinct codes. The counts are stored in a count-min sketch of fixed size, which can overestimate but not underestimate.
"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.base import Losses, Motivation, MotivationSettings
from wanderlust.motivation.components.episodic_memory import sample_hash_factors
from wanderlust.motivation.components.frame_normalisation import scale_to_unit_range
from wanderlust.utils.devices import disable_autocast
from wanderlust.utils.settings import PositiveInt

_TABLE_COUNT = 4


class HashCountSettings(MotivationSettings):
    bits: Annotated[PositiveInt, Field(le=4096)] = 256
    """Length of the SimHash code. More bits distinguish more states."""
    slots: Annotated[PositiveInt, Field(le=2**28)] = 2**18
    """Size of each of the count-min sketch's four tables. Increase it if the logged `used_slots` approaches 1."""


class HashCount(Motivation):
    Settings = HashCountSettings
    projection: Tensor  # Aᵀ, (inputs + 1, bits)
    factors: Tensor  # hash factors, (tables, bits)
    counts: Tensor  # (tables, slots)

    def __init__(self, settings: HashCountSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.register_buffer("projection", torch.randn(math.prod(context.frame_shape) + 1, settings.bits))
        self.register_buffer("factors", sample_hash_factors(_TABLE_COUNT, settings.bits))
        self.register_buffer("counts", torch.zeros((_TABLE_COUNT, settings.slots), dtype=torch.int32))

    def price(self, batch: Transitions) -> Tensor:
        visit_counts = self.counts.gather(1, batch.once(self._compute_slots).T).amin(0)
        return (1.0 + visit_counts).rsqrt()

    def remember(self, batch: Transitions) -> None:
        slots = batch.once(self._compute_slots).T
        self.counts.scatter_add_(1, slots, torch.ones_like(slots, dtype=torch.int32))

    def features(self, batch: Transitions) -> Tensor:
        states = scale_to_unit_range(self.context.newest(batch.next_observations)).flatten(1)
        with disable_autocast(states):
            return torch.addmm(self.projection[-1], states, self.projection[:-1]).sign()

    def diagnose(self, batch: Transitions) -> Losses:
        return {"used_slots": (self.counts > 0).float().mean()}

    def _compute_slots(self, batch: Transitions) -> Tensor:
        """Return the slot of each s′ in each table, (B, tables)."""
        return ((self.features(batch) > 0)[:, None] * self.factors).sum(2) % self.counts.shape[1]
