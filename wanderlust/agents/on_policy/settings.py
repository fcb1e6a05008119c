"""Settings of the on-policy agents."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wanderlust.agents.settings import AgentSettings, EpochCount, InputSettings, LayerWidth, StepCount
from wanderlust.models.encoders import EncoderName
from wanderlust.utils.settings import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Settings,
    UnitInterval,
)

# The keys of `PPOSettings` that have an effect only if `path` is set.
DEMONSTRATION_KEYS = (
    "shortcuts",
    "restarts",
    "lookahead",
    "start_delay",
    "progress_reward",
    "death_penalty",
    "path_patience",
    "cloning",
    "cloning_steps",
)


class PolicyGradientSettings(AgentSettings):
    gamma: UnitInterval = 0.998
    """Discount factor of the extrinsic reward."""
    head_gain: PositiveFloat | None = None
    """Initialisation gain of the heads' hidden layers; null uses the published 0.01 (actor) and 0.1 (critic)."""
    epochs: EpochCount = 4
    """Training epochs on each rollout."""
    minibatch: PositiveInt | None = 512
    """Maximum minibatch size, in steps; null uses the full batch. A recurrent policy rounds it to sequences."""
    lr: PositiveFloat = 1e-4
    """Learning rate of Adam."""
    gae_lambda: UnitInterval = 0.95
    """λ of generalised advantage estimation (GAE)."""
    clip: PositiveFloat | None = 0.1
    """Clip range of the probability ratio; null uses the vanilla policy gradient."""
    entropy: NonNegativeFloat = 0.001
    """Entropy coefficient."""
    value_weight: NonNegativeFloat = 0.5
    """Value loss coefficient."""
    max_grad_norm: PositiveFloat | None = 0.5
    """Maximum gradient norm; null disables clipping."""
    game_weight: NonNegativeFloat = 2.0
    """Coefficient of the extrinsic advantage; 0 trains on the intrinsic reward alone."""
    standardise: bool = False
    """Normalise each rollout's advantages to mean 0 and standard deviation 1."""
    bootstrap_timeouts: bool = False
    """Bootstrap from the final observation of a truncated episode, instead of treating truncation as termination."""


class PPOSettings(InputSettings, PolicyGradientSettings):
    encoder: Literal[EncoderName, "view"] = "small"
    """Architecture of the policy's encoder; view is for the environment Maze."""
    head_width: LayerWidth | None = None
    """Units in the heads' hidden layers; null uses the width of their input."""
    memory: Literal["gru", "lstm", "lookup"] | None = None
    """Recurrent core: gru or lstm after the encoder; or lookup, attention over the episode's latest observations,
    before the encoder."""
    memory_size: LayerWidth = 256
    """Hidden size of gru or lstm, or the number of observations that lookup stores."""
    separate: bool = False
    """Use a separate encoder for the critic."""
    critic_lr: PositiveFloat | None = None
    """Learning rate of the parameters that only the critic uses; null uses `lr`."""
    adam_epsilon: PositiveFloat = 1e-8
    """The ε in the denominator of Adam."""
    anneal_updates: PositiveInt | None = None
    """Iterations over which the learning rates decay linearly to 0; the run must not be longer. Null disables decay."""
    clip_values: bool = False
    """Value clipping: use the larger of the unclipped error and the error with the value's change limited to `clip`."""
    greedy: bool = False
    """Evaluate deterministically, with the most probable action instead of a sampled one."""
    imitation_updates: Annotated[NonNegativeInt, Field(le=1000)] = 0
    """Self-imitation gradient steps after each policy update; 0 disables self-imitation."""
    imitation_minibatch: Annotated[PositiveInt, Field(le=16_384)] = 128
    """Minibatch size of self-imitation and of behaviour cloning."""
    imitation_weight: PositiveFloat = 1.0
    """Coefficient of the self-imitation loss."""
    imitation_floor: UnitInterval = 0.0
    """Minimum advantage in the self-imitation policy loss, which applies even if the value exceeds the return."""
    imitation_centring: bool = False
    """Subtract each rollout's mean advantage once self-imitation has started, since it biases the critic upwards."""
    imitation_capacity: StepCount = 8192
    """Size of the self-imitation buffer, in steps."""
    path: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")] | None = None
    """Demonstration trajectory: the path.json of a Go-Explore run, or that run's directory."""
    shortcuts: bool = False
    """Remove loops, in which the demonstration returns to a cell without a reward. Needs `path`."""
    restarts: UnitInterval = 0.75
    """Fraction of the environments whose episodes start from snapshots along the demonstration. Needs `path`."""
    lookahead: PositiveInt | None = None
    """Soft limit on the waypoints by which a snapshot start may lead the full episodes; null is none. Needs `path`."""
    start_delay: NonNegativeInt = 0
    """Maximum no-op steps before a snapshot start, which vary the phase of moving hazards. Needs `path`."""
    progress_reward: NonNegativeFloat = 0.25
    """Reward for each new waypoint of the demonstration. Needs `path`."""
    death_penalty: NonNegativeFloat = 0.0
    """Penalty for losing a life, in the same units as `progress_reward`. Needs `path`."""
    path_patience: PositiveInt = 60
    """No-progress timeout: steps without a reward or a new waypoint, beyond those that the demonstration took, after
    which a training episode is truncated. Needs `path`."""
    cloning: NonNegativeFloat = 0.2
    """Initial coefficient of the behaviour cloning loss. Needs `path`."""
    cloning_steps: PositiveInt = 200_000
    """Steps over which `cloning` decays to 0, counted from when a full episode last reached a new waypoint. Needs
    `path`."""

    @model_validator(mode="after")
    def _check_compatibility(self) -> Self:
        if self.separate and self.memory in ("gru", "lstm"):
            raise ValueError(f"separate must be false with memory={self.memory}, which the actor and critic share")
        if self.clip_values and self.clip is None:
            raise ValueError("clip_values=true needs a clip range, got clip=null")
        if self.path and self.memory:
            raise ValueError(
                f"path must be null with memory={self.memory}, since a demonstration has no recurrent states; "
                f"got {self.path!r}"
            )
        return self


class IntrinsicStreamSettings(Settings):
    bonus_weight: NonNegativeFloat = 1.0
    """Coefficient of the intrinsic advantage."""
    bonus_gamma: UnitInterval = 0.99
    """Discount factor of the intrinsic reward."""
    bonus_episodic: bool = True
    """Stop the intrinsic return at the end of an episode."""


class IntrinsicPPOSettings(IntrinsicStreamSettings, PPOSettings):
    pass


class RepresentationSettings(IntrinsicStreamSettings, PolicyGradientSettings):
    encoder: EncoderName = "small"
    """Architecture of the policy's encoder."""
    minibatch: PositiveInt = 512
    """Maximum minibatch size, in steps."""
    encoder_lr: PositiveFloat = 1e-5
    """Learning rate of the encoder, which only ST-DIM trains."""


class DOPSettings(RepresentationSettings):
    heads: Annotated[PositiveInt, Field(ge=2, le=64)] = 2
    """Number of policy heads."""
    stint: PositiveInt = 128
    """Option length: steps for which the selected head acts, unless the episode ends earlier."""
    controller_batch: Annotated[PositiveInt, Field(le=10**6)] = 512
    """Batch size of the controller's update, in finished options."""
    encoder_every: PositiveInt = 16
    """Time steps between updates of the encoder."""
