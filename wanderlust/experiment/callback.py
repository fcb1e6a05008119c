"""The argument that a user callback receives after each iteration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from wanderlust.storage.log_writer import LogRow


@dataclass
class Iteration:
    """A training iteration whose rows have been written to the logs."""

    folder: Path  # the run directory
    seed: int
    step: int  # total environment steps
    score: float | None  # mean of the last 100 training episodes; None until an episode ends
    evaluation: float | None  # mean evaluation score; None if no evaluation followed this iteration
    metrics: LogRow  # the row of updates.csv
    episodes: list[LogRow]  # the rows of episodes.csv
    stopped: bool = field(default=False, init=False)

    def stop(self) -> None:
        """Stop the trial after this iteration, and save a checkpoint from which it can be resumed."""
        self.stopped = True


Callback = Callable[[Iteration], object]
