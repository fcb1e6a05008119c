"""The base class of all intrinsic rewards, and its settings."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import EncoderName
from wanderlust.models.self_supervised import compute_collapse_metrics
from wanderlust.motivation.validation import validate_raw_rewards
from wanderlust.utils.errors import UserError
from wanderlust.utils.settings import NonNegativeFloat, PositiveFloat, PositiveInt, Settings

Losses = dict[str, Tensor]


class MotivationSettings(Settings):
    """Settings that every intrinsic reward has: its scaling and its weight schedule."""

    scale: PositiveFloat = 1.0
    """η, the coefficient of the intrinsic reward."""
    scaling: Literal["clip", "deviation", "recent", "standard"] = "clip"
    """Reward normalisation. `clip` clips η × reward to [−1, 1]. `deviation` divides it by the running standard
    deviation of the intrinsic return. `recent` divides it by 100 times the reward's moving root mean square, and clips
    it to ±η / 10. `standard` is a z-score with moving statistics, so below-average rewards become negative."""
    square_bonus: bool = False
    """Square the raw reward, keeping its sign, before scaling. This gives rare transitions more weight."""
    excess: bool = False
    """Subtract the rollout's mean from the scaled reward and clip at 0, so that familiar states get no reward."""
    schedule: Literal["constant", "linear", "exponential"] = "constant"
    """Interpolation of the scaled reward's weight from 1 to `schedule_end`."""
    schedule_steps: PositiveInt | None = None
    """Duration of the schedule in steps. It is independent of the budget, so extending a run does not change it."""
    schedule_end: NonNegativeFloat | None = None
    """The weight after `schedule_steps` steps."""

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        for name in ("schedule_steps", "schedule_end"):
            value = getattr(self, name)
            if self.schedule == "constant" and value is not None:
                raise ValueError(
                    f"schedule is constant, so {name} must be null, got {value}. Set schedule to linear to use it."
                )
            if self.schedule != "constant" and value is None:
                raise ValueError(f"{name} is required for the {self.schedule} schedule, got null")
        if self.schedule == "exponential" and self.schedule_end == 0:
            raise ValueError("schedule_end must be > 0 for the exponential schedule, got 0")
        return self


class LearnedSettings(MotivationSettings):
    """Settings of an intrinsic reward that has trainable parameters."""

    lr: PositiveFloat = 1e-4
    """Adam's learning rate for the intrinsic reward's networks."""
    max_grad_norm: PositiveFloat | None = None
    """Maximum gradient norm of those networks; null disables gradient clipping."""
    epochs: Annotated[PositiveInt, Field(le=1000)] = 1
    """Training epochs per rollout."""
    minibatch: PositiveInt = 512
    """Minibatch size in transitions, before subsampling by `share`."""
    share: Annotated[PositiveFloat, Field(le=1)] = 1.0
    """Update proportion: the randomly sampled fraction of each minibatch that is used for training."""
    shuffle: bool = True
    """Shuffle the rollout before splitting it into minibatches; false keeps the time order."""


class NetworkSettings(LearnedSettings):
    """Settings of an intrinsic reward that trains encoders separate from the policy's."""

    encoder: EncoderName = "small"
    """Architecture of the intrinsic reward's encoders."""


class SequenceSettings(NetworkSettings):
    """Settings of an intrinsic reward whose `losses` method needs consecutive steps."""

    sequence: Annotated[PositiveInt, Field(le=10**6)] = 16
    """Sequence length in steps; capped at the rollout length."""


class Motivation(nn.Module):
    """An intrinsic reward, with separate methods to compute it, to update its memory and to train it.

    For runs to be reproducible and resumable, keep all persistent state in parameters and buffers, and sample only
    from torch's global generator. `MotivationTrainer` scales and clips the reward. Each `batch` holds B transitions.
    """

    Settings: ClassVar[type[MotivationSettings]] = MotivationSettings

    def __init__(self, settings: MotivationSettings, context: EnvContext) -> None:
        """Store `settings`, an instance of `Settings`, and `context`, which describes the environment."""
        super().__init__()
        self.settings = settings
        self.context = context

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # A parent's fused `_price_and_remember` would bypass this subclass's `price` or `remember`.
        if {"price", "remember"} & vars(cls).keys() and "_price_and_remember" not in vars(cls):
            cls._price_and_remember = Motivation._price_and_remember  # type: ignore[method-assign]

    def price(self, batch: Transitions) -> Tensor:
        """Compute the raw intrinsic rewards of `batch`, float32 (B,), without side effects. They may be negative."""
        raise UserError(f"{type(self).__name__} must implement price(batch)")

    def observe(self, batch: Transitions) -> None:
        """Update running statistics with `batch`.

        Receives every transition once, in time order, after the rewards of its entire rollout have been computed.
        """

    def remember(self, batch: Transitions) -> None:
        """Update a memory on which the next step's reward depends, such as an episodic memory.

        Called directly after `price(batch)`. `batch` is one time step, with at most one transition per environment.
        """

    def losses(self, batch: Transitions) -> Losses:
        """Compute the scalars to log for the minibatch `batch`. The entry `loss` is minimised.

        Called only if the settings derive from `LearnedSettings`.
        """
        raise UserError(f"{type(self).__name__} has trainable parameters, so it must implement losses(batch)")

    def after_optimiser_step(self) -> None:
        """Update state that is derived from the trained weights, such as a target network."""

    def features(self, batch: Transitions) -> Tensor | None:
        """Extract the features of `batch`, (B, width), for analysis. Return None if the method has no features."""
        return None

    def diagnose(self, batch: Transitions) -> Losses:
        """Compute diagnostic scalars on `batch`, without side effects. Called once per rollout, not per minibatch."""
        features = self.features(batch) if isinstance(self.settings, LearnedSettings) else None
        return {} if features is None else compute_collapse_metrics(features)

    def trainable(self) -> Iterator[tuple[str, nn.Parameter]]:
        """Yield the name and tensor of each parameter that the optimiser updates."""
        return ((name, parameter) for name, parameter in self.named_parameters() if parameter.requires_grad)

    def follow(self, rollout: Transitions, observed: bool = False) -> Tensor:
        """Process the time-ordered `rollout`, and return its raw rewards, (T × env_count,).

        Calls `price` and `remember`, and then `observe` unless `observed` is true.
        """
        batches = rollout.iter_time_steps(self.context.env_count) if has_memory(self) else rollout.iter_chunks()
        raw_rewards = [self._price_and_remember(batch) for batch in batches]
        if not observed:
            for chunk in rollout.iter_chunks():
                self.observe(chunk)
        return torch.cat(raw_rewards)

    def learners(self) -> dict[str, Motivation]:
        """Return the modules that are trained and logged separately, by log prefix. Only a combination has several."""
        return {"motivation": self}

    def _price_and_remember(self, batch: Transitions) -> Tensor:
        """Call `price` and `remember`. Built-in methods override this to share computation between the two."""
        raw_rewards = validate_raw_rewards(self, self.price(batch), len(batch))
        self.remember(batch)
        return raw_rewards


def has_memory(motivation: Motivation) -> bool:
    """Return whether `motivation` overrides `remember`, so that its rewards must be computed one step at a time."""
    return type(motivation).remember is not Motivation.remember
