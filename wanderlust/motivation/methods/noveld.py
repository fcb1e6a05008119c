"""NovelD (Zhang et al., first published as BeBold, arXiv 2012.08621).

    reward = max(n(s′) − α n(s), 0) on an episode's first visit to s′,  n = ‖f − g‖, the unsquared RND error

It rewards transitions from low to high novelty, once per state and episode.
"""

from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.components.episodic_memory import EpisodicCounter, EpisodicCountSettings
from wanderlust.motivation.components.transition_encoding import encode_transitions
from wanderlust.motivation.methods.rnd import Distillation, DistillationSettings
from wanderlust.utils.settings import UnitInterval


class NovelDSettings(EpisodicCountSettings, DistillationSettings):
    alpha: UnitInterval = 0.5
    """α, the fraction of the novelty of s that is subtracted from the novelty of s′."""


class NovelD(Distillation):
    Settings = NovelDSettings
    settings: NovelDSettings
    supports_cuda_graphs = True

    def __init__(self, settings: NovelDSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.visits = EpisodicCounter(settings, context)

    def price(self, batch: Transitions) -> Tensor:
        return batch.once(self._compute_novelty_difference) * (self.visits(batch) == 1)

    def remember(self, batch: Transitions) -> None:
        self.visits.record_visits(batch)

    def _compute_novelty_difference(self, batch: Transitions) -> Tensor:
        novelty, next_novelty = encode_transitions(self._compute_novelty, batch)
        return (next_novelty - self.settings.alpha * novelty).clamp(min=0)

    def _compute_novelty(self, observations: Tensor) -> Tensor:
        return self.compute_squared_errors(observations).sum(1).sqrt()
