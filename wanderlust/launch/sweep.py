"""Expands a sweep file into validated trials, each with a stable index and run directory."""

import json
from pathlib import Path
from typing import Any

from wanderlust.config.config import Config, make_trial_config, sanitise_name
from wanderlust.config.overrides import SECTIONS, Overrides, format_origin, make_overrides
from wanderlust.config.resolve import resolve_config
from wanderlust.launch import grid
from wanderlust.launch.labels import assign_label
from wanderlust.launch.resume_config import merge_stored_config, print_inherited_settings
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path, wrap_write_errors, write_text
from wanderlust.utils.run_format import FORMAT_VERSION, SWEEPS_DIRECTORY
from wanderlust.utils.yaml_io import Document, KeyPath, read_document

MAX_POINTS = 10_000
MAX_TRIALS = 100_000


class Sweep:
    """The trials of the sweep file at `path`. `overrides` take precedence over the file.

    With C points, the 1-based index K is trial ⌊(K − 1) / C⌋ of point (K − 1) mod C.
    """

    def __init__(self, path: Path, overrides: Overrides) -> None:
        self._path = path
        self.points = self._read_points(overrides)
        if (trial_count := sum(point.run.trials for point in self.points)) > MAX_TRIALS:
            raise UserError(f"{path} has {trial_count:,} trials, and the limit is {MAX_TRIALS:,}. Reduce run.trials.")
        if len(output_directories := {point.run.out for point in self.points}) > 1:
            raise UserError(f"{path} must have one value of run.out, got {', '.join(sorted(output_directories))}")
        indices = sorted(
            1 + point_index + len(self.points) * trial_index
            for point_index, point in enumerate(self.points)
            for trial_index in range(point.run.trials)
        )
        self.trials = {index: self.get_trial(index) for index in indices}
        for index, point in enumerate(self.points, start=1):
            print_inherited_settings(point, [self.trials[index]])
        self._check_unique_directories()

    def get_trial(self, index: int) -> Config:
        """Return the trial with the 1-based `index`. Indices beyond `trials` select further seeds."""
        if index < 1:
            raise UserError(f"index must be >= 1, got {index}")
        trial_index, point_index = divmod(index - 1, len(self.points))
        return merge_stored_config(make_trial_config(self.points[point_index], trial_index))

    def write_manifest(self) -> None:
        """Write the list of trials to the output directory, so that `status` also reports unstarted trials."""
        output_directory = expand_path(self.points[0].run.out)
        entries = [
            {
                "index": index,
                "folder": config.directory.relative_to(output_directory).as_posix(),
                "steps": config.run.steps,
            }
            for index, config in self.trials.items()
        ]
        with wrap_write_errors(output_directory):
            (output_directory / SWEEPS_DIRECTORY).mkdir(parents=True, exist_ok=True)
        text = json.dumps({"format": FORMAT_VERSION, "trials": entries}, indent=1)
        write_text(output_directory / SWEEPS_DIRECTORY / f"{sanitise_name(self._path.stem)}.json", text + "\n")

    def _read_points(self, overrides: Overrides) -> list[Config]:
        document = read_document(self._path)
        if not isinstance(document.value, dict):
            raise UserError(f"{self._path} must contain a YAML mapping of `key: value` lines")
        point_count = grid.count_points(document.value)
        if not 0 < point_count <= MAX_POINTS:
            hint = "Split it into several files." if point_count else "One of its lists is empty."
            raise UserError(
                f"{self._path} has {point_count:,} points, and a sweep needs from 1 to {MAX_POINTS:,}. {hint}"
            )
        points = []
        for point_index in range(point_count):
            try:
                point_overrides = self._build_overrides(grid.get_point(document.value, point_index), document, ())
                points.append(assign_label(resolve_config(point_overrides, overrides)))
            except UserError as error:
                raise UserError(f"point {point_index + 1}: {error}") from error
        return points

    def _build_overrides(self, values: dict[str, Any], document: Document, key_path: KeyPath) -> Overrides:
        """A mapping whose key is not a section name contains nested settings, which override the enclosing ones."""
        nested_values = {key: value for key, value in values.items() if isinstance(value, dict) and key not in SECTIONS}
        direct_values = {key: value for key, value in values.items() if key not in nested_values}
        overrides = make_overrides(direct_values, lambda keys: format_origin(self._path, document, (*key_path, *keys)))
        for key, value in nested_values.items():
            overrides |= self._build_overrides(value, document, (*key_path, key))
        return overrides

    def _check_unique_directories(self) -> None:
        index_by_directory: dict[str, int] = {}
        for index, config in self.trials.items():
            first_index = index_by_directory.setdefault(str(config.directory).casefold(), index)
            if first_index != index:
                raise UserError(
                    f"indices {first_index} and {index} of {self._path} have the same run directory "
                    f"{config.directory}. Remove one, or set a distinct name for each."
                )
