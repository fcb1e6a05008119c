"""Settings that several agent families share."""

from typing import Annotated, ClassVar

from pydantic import Field

from wanderlust.models.encoders import EncoderName
from wanderlust.models.input_normalisation import InputNormalisation
from wanderlust.utils.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings, UnitInterval

StepCount = Annotated[PositiveInt, Field(le=10**6)]
EpochCount = Annotated[PositiveInt, Field(le=1000)]
LayerWidth = Annotated[PositiveInt, Field(le=16_384)]


class AgentSettings(Settings):
    rollouts_per_iteration: ClassVar[int] = 1
    extendable_keys: ClassVar[tuple[str, ...]] = ()  # a resumed run may increase these while it has no policy

    rollout: StepCount = 128
    """Rollout length: steps per environment in one iteration."""
    gamma: UnitInterval = 0.99
    """Discount factor."""


class InputSettings(Settings):
    inputs: InputNormalisation = "raw"
    """Observation normalisation: raw is none; bounded maps a vector's bounds to ±1; running standardises vectors with
    running statistics; centred subtracts the running mean image."""
    reward_scale: PositiveFloat = 1.0
    """Factor by which the extrinsic reward is multiplied for training."""


class OffPolicySettings(InputSettings, AgentSettings):
    encoder: EncoderName = "nature"
    """Convolutional architecture for images; mlp for vectors."""
    width: LayerWidth = 512
    """Units in each hidden linear layer."""
    depth: Annotated[NonNegativeInt, Field(le=16)] = 1
    """Number of hidden linear layers."""
    capacity: Annotated[PositiveInt, Field(le=10**10)] = 1_000_000
    """Replay buffer size, in steps. The first observation of an episode counts as one step."""
    warmup: NonNegativeInt = 20_000
    """Steps before learning starts, rounded up to a multiple of the rollout size."""
    minibatch: Annotated[PositiveInt, Field(le=10**6)] = 32
    """Minibatch size: transitions sampled for each gradient step."""
    update_every: PositiveInt = 4
    """Update period, in steps summed over all environments."""
    updates: Annotated[PositiveInt, Field(le=1000)] = 1
    """Gradient steps in each update period."""
    n_step: Annotated[PositiveInt, Field(le=1000)] = 1
    """Number of rewards in the n-step return."""
    prioritised: bool = False
    """Prioritised replay: sample transitions in proportion to the square root of their loss."""
    augment: bool = False
    """Apply random shifts and intensity changes to sampled images."""
    lr: PositiveFloat = 6.25e-5
    """Learning rate of Adam."""
    adam_epsilon: PositiveFloat = 1e-8
    """The ε in the denominator of Adam."""
