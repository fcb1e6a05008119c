"""The interface of the learners that train PPO's network on further losses after each policy update."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor

from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.models.distributions import ActionDistribution
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.optimiser import Adam

# (observations, recurrent state, episode starts) -> (action distribution, values, next recurrent state)
ActorCriticFn = Callable[[Tensor, Tensor, Tensor], tuple[ActionDistribution, Tensor, Tensor]]


class AuxiliaryLearner:
    """An auxiliary learner uses PPO's network and optimiser, and has no parameters."""

    checkpoint_key: ClassVar[str]  # the key of `state_dict` in a checkpoint

    @property
    def max_buffer_bytes(self) -> int:
        """The maximum size of the learner's stored experience, for the memory estimate."""
        return 0

    @property
    def requires_centred_advantages(self) -> bool:
        """Whether the next policy update must subtract the mean advantage."""
        return False

    def get_metadata(self) -> dict[str, Any]:
        """Return the learner's entries of meta.json."""
        return {}

    def wrap_collection(self, collector: RolloutCollector, metrics: Metrics) -> contextlib.AbstractContextManager[None]:
        """Return a context manager that is active while `collector` collects a rollout."""
        return contextlib.nullcontext()

    def learn(self, rollout: RolloutBuffer, network: ActorCriticFn, optimiser: Adam, metrics: Metrics) -> None:
        """Train `network` with `optimiser`, after the policy update on `rollout`."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError
