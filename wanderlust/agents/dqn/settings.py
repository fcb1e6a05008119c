"""Settings of the DQN family."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wanderlust.agents.settings import OffPolicySettings
from wanderlust.utils.settings import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, UnitInterval

SupportSize = Annotated[PositiveInt, Field(le=4096)]


class DQNSettings(OffPolicySettings):
    target_every: PositiveInt | None = 8000
    """Target update period, in environment steps; null disables the target network."""
    double: bool = False
    """Double Q-learning: the online network selects the action that the target network evaluates."""
    dueling: bool = False
    """Dueling architecture: separate streams for the state value and the action advantages."""
    noise: PositiveFloat | None = None
    """σ₀ of noisy linear layers, whose initial σ is σ₀ / √inputs. ε then stays at its final value."""
    epsilon: UnitInterval = 0.01
    """Final probability ε of a random action."""
    epsilon_steps: NonNegativeInt = 250_000
    """Steps after `warmup` over which ε decays linearly from 1."""
    eval_epsilon: UnitInterval = 0.001
    """Probability of a random action during evaluation."""
    max_grad_norm: PositiveFloat | None = None
    """Maximum gradient norm; null disables clipping."""
    mu: NonNegativeFloat = 0.0
    """Proximal step size: each update moves the weights towards the target's by the fraction lr / mu; 0 disables it."""
    nu: NonNegativeFloat = 0.0
    """Proximal coefficient: each sample's loss includes nu / 2 times the squared distance to the target's weights."""

    @model_validator(mode="after")
    def _check_proximal_settings(self) -> Self:
        for name in ("mu", "nu"):
            if getattr(self, name) and self.target_every is None:
                raise ValueError(f"{name}={getattr(self, name)} needs a target network, got target_every=null")
        if 0 < self.mu < self.lr:
            raise ValueError(
                f"mu must be 0 or at least lr ({self.lr}), or the proximal step would overshoot; got {self.mu}"
            )
        return self


class ScalarDQNSettings(DQNSettings):
    loss: Literal["huber", "squared"] = "huber"
    """Loss function for the temporal-difference error."""


class EnsembleDQNSettings(ScalarDQNSettings):
    members: Annotated[PositiveInt, Field(le=64)] = 2
    """Ensemble size: the number of networks whose Q-values are combined."""
    combine: Literal["min", "mean", "history"] = "mean"
    """min or mean combines several online networks; history averages the latest target copies of one network."""


class CategoricalDQNSettings(DQNSettings):
    atoms: Annotated[SupportSize, Field(ge=2)] = 51
    """Number of evenly spaced atoms from −vmax to vmax."""
    vmax: PositiveFloat = 10.0
    """Maximum return in the distribution's support."""


class QuantileDQNSettings(DQNSettings):
    quantiles: SupportSize = 200
    """Number of quantiles of each action's return."""


class IQNSettings(DQNSettings):
    quantiles: SupportSize = 64
    """Number of quantile fractions sampled for the online network's loss."""
    target_quantiles: SupportSize = 64
    """Number of quantile fractions sampled for the target."""
    choice_quantiles: SupportSize = 32
    """Number of quantile fractions sampled for action selection."""
