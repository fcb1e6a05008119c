"""Settings of the tabular agents."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from wanderlust.agents.settings import AgentSettings
from wanderlust.utils.settings import NonNegativeInt, Number, PositiveFloat, PositiveInt, UnitInterval, coerce_to_list

BinCounts = Annotated[list[Annotated[PositiveInt, Field(le=10**6)]], BeforeValidator(coerce_to_list)]


class QTableSettings(AgentSettings):
    bins: BinCounts = [8]  # noqa: RUF012
    """Number of equal-width bins for each dimension of a continuous observation; a single value applies to all."""
    low: list[Number] | None = None
    """Lower edge of each dimension's bins; null uses the environment's bounds. The outermost bins are unbounded."""
    high: list[Number] | None = None
    """Upper edge of each dimension's bins; null uses the environment's bounds."""
    tilings: Annotated[PositiveInt, Field(le=256)] = 1
    """Tile coding: the number of offset grids, whose values are summed."""
    epsilon: UnitInterval = 0.1
    """Final probability ε of a random action during training."""
    epsilon_start: UnitInterval = 1.0
    """Initial probability of a random action."""
    epsilon_steps: NonNegativeInt = 0
    """Steps over which ε changes linearly from `epsilon_start` to `epsilon`."""
    initial_value: Number = 0.0
    """Initial Q-value of every action. An optimistic value encourages exploration."""


class MonteCarloSettings(QTableSettings):
    most_visits: PositiveInt | None = None
    """Maximum visit count in the running mean, so that returns of earlier policies decay; null sets no maximum."""


class NStepSettings(QTableSettings):
    rule: Literal["sarsa", "expected_sarsa", "tree_backup"] = "sarsa"
    """Update rule that defines the target."""
    alpha: Annotated[PositiveFloat, Field(le=1)] = 0.1
    """Step size α, which is divided by the number of tilings."""
    n_step: Annotated[PositiveInt, Field(le=1000)] = 1
    """Number of rewards in the n-step return."""
    off_policy: bool = False
    """Learn the values of the greedy policy, instead of those of the ε-greedy behaviour policy."""


class ValueIterationSettings(AgentSettings):
    backups: Annotated[PositiveInt, Field(le=10**6)] = 100
    """Bellman backups of the entire table in each iteration."""
