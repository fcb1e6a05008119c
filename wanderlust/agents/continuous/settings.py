"""Settings of `ddpg`, `td3` and `sac`. Actions and their noise are scaled so that the action bounds are ±1."""

from typing import Annotated

from pydantic import Field

from wanderlust.agents.settings import OffPolicySettings
from wanderlust.utils.settings import NonNegativeFloat, PositiveFloat, PositiveInt, UnitInterval


class ContinuousControlSettings(OffPolicySettings):
    critic_lr: PositiveFloat = 1e-3
    """Learning rate of the critics and of any convolutions."""
    critics: Annotated[PositiveInt, Field(le=64)] = 2
    """Number of critics. The target uses their minimum."""
    tau: Annotated[PositiveFloat, Field(le=1)] = 0.005
    """Polyak coefficient of the soft target update."""
    actor_every: PositiveInt = 1
    """Policy delay: critic updates for each update of the actor and the target networks."""


class DeterministicActorSettings(ContinuousControlSettings):
    noise: NonNegativeFloat = 0.1
    """Standard deviation of the exploration noise."""
    noise_decay: UnitInterval = 1.0
    """θ of the Ornstein–Uhlenbeck noise: the fraction that decays in each step. 1 gives uncorrelated noise."""
    target_noise: NonNegativeFloat = 0.0
    """Standard deviation of the target policy smoothing noise."""
    target_noise_clip: NonNegativeFloat = 0.5
    """Maximum absolute value of the target policy smoothing noise."""


class SACSettings(ContinuousControlSettings):
    temperature: PositiveFloat = 1.0
    """Initial entropy coefficient α."""
    learn_temperature: bool = True
    """Learn α, with a target entropy of −½ for each action dimension."""
