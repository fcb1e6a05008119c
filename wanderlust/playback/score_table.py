"""The CSV file that `test --output` writes, with one row per episode."""

import csv
from pathlib import Path
from typing import Any

from wanderlust.experiment.evaluation.episodes import EpisodeResult
from wanderlust.playback.agent_runner import AgentRunner
from wanderlust.plots.tabulation.formats import escape_formula
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import prepare_output_path, write_atomically
from wanderlust.utils.run_format import is_trial

_TRIAL_COLUMNS = ("trial", "env", "label", "seed", "policy", "level")
_EPISODE_COLUMNS = ("episode", "score", "length", "rooms", "truncated")
_WEIGHT_COLUMNS = ("step", "source_steps")


class ScoreTable:
    """Collects rows in memory, and writes them to `path` in `save`."""

    def __init__(self, path: Path) -> None:
        if is_trial(path.parent):
            raise UserError(f"output {path} is in a trial directory, whose CSV files are the run's logs")
        prepare_output_path(path, (".csv",))
        self._path = path
        self._rows: list[tuple[Any, ...]] = []

    def add_row(
        self, directory: Path, runner: AgentRunner, episode: EpisodeResult, step: int | None, source_steps: int | None
    ) -> None:
        """Add an `episode` of `runner` for the trial in `directory`. The weights' `step` excludes `source_steps`."""
        config = runner.config
        trial_cells = str(directory), config.env.id, config.label, config.run.seed, runner.policy, runner.level
        episode_cells = (
            episode.number,
            episode.score,
            episode.length,
            episode.room_count or None,
            int(episode.truncated),
        )
        row = (*trial_cells, *episode_cells, step, source_steps)
        self._rows.append(tuple(escape_formula(cell) if isinstance(cell, str) else cell for cell in row))

    def save(self) -> None:
        header = _TRIAL_COLUMNS + _EPISODE_COLUMNS + _WEIGHT_COLUMNS
        with write_atomically(self._path) as path, path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *self._rows])
