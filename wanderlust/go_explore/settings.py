"""The settings of Go-Explore's exploration phase."""

from typing import Annotated, Literal

from pydantic import Field

from wanderlust.go_explore.exploration import SAFETY_STEPS
from wanderlust.utils.settings import NonNegativeInt, PositiveInt, Settings, UnitInterval

CellRepresentation = Literal["player", "time", "downscale"]


class ExplorationPhaseSettings(Settings):
    search_steps: PositiveInt = 1_000_000
    """The length of the exploration phase in steps, rounded up to a multiple of the iteration length."""
    cells: CellRepresentation = "player"
    """The cell representation: the player's position and the score, the time and the score, or the published downscaled
    screen. `player` falls back to `time` if the screen scrolls, and to `downscale` if no player is detected."""
    selection: Literal["weights", "winner"] = "weights"
    """How start states are selected: by sampling cells by weight, or by Go-With-The-Winners."""
    try_steps: Annotated[PositiveInt, Field(gt=SAFETY_STEPS)] = 64
    """The exploration length: steps of each environment between two selections of start states."""
    repeat: UnitInterval = 0.85
    """The probability that random exploration repeats the previous action."""
    longest_wait: NonNegativeInt = 0
    """The maximum no-op steps (action 0) before the actions that led to a death are retried. 0 disables retries."""
    thrift_after: NonNegativeInt | None = None
    """The step at which reward avoidance and no-op probes start. Exploration then avoids one reward value at a time,
    such as that of a door that consumes a key. It requires `cells=player` and `selection=weights`."""
    archive_bytes: PositiveInt = 2_000_000_000
    """The maximum size of the archive, in bytes."""
