"""Render all figures and tables as one HTML page without scripts, external resources or absolute paths."""

import base64
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jinja2

from wanderlust import __version__
from wanderlust.plots.analysis.metrics import BUILTIN_METRICS
from wanderlust.plots.analysis.runs import Run, RunsByEnv, find_differing_keys, flatten_runs
from wanderlust.plots.drawing.curves import CurveOptions, draw_curves
from wanderlust.plots.drawing.display_names import DisplayNames
from wanderlust.plots.drawing.heat_maps import draw_heat_maps
from wanderlust.plots.drawing.histograms import draw_histograms
from wanderlust.plots.drawing.levels import draw_levels, select_runs_with_levels
from wanderlust.plots.drawing.line_styles import assign_line_styles
from wanderlust.plots.drawing.pyramids import draw_pyramids
from wanderlust.plots.drawing.room_maps import MONTEZUMA
from wanderlust.plots.drawing.styled_figure import StyledFigure, use_style
from wanderlust.plots.html_report.path_redaction import PathRedactor, make_relative_paths
from wanderlust.plots.html_report.repeat_command import build_repeat_command
from wanderlust.plots.tabulation.formats import Table, TableCell, format_html
from wanderlust.plots.tabulation.result_tables import ResultTableBuilder


class EmbeddedImage(NamedTuple):
    caption: str
    data: bytes
    image_format: str = "png"

    @classmethod
    def from_figure(cls, caption: str, figure: StyledFigure) -> EmbeddedImage:
        """Render `figure` as a PNG image with `caption`."""
        return cls(caption, figure.render_png())

    @property
    def data_uri(self) -> str:
        return f"data:image/{self.image_format};base64,{base64.b64encode(self.data).decode()}"


def render_report(
    runs_by_env: RunsByEnv,
    directories: Sequence[Path],
    playback_images: Sequence[EmbeddedImage] = (),
    notes: Sequence[str] = (),
) -> str:
    """Return the HTML report for `runs_by_env`, which were read from `directories`.

    `playback_images` are the clips and feature analyses of saved agents. `notes` are appended to the page's notes.
    """
    runs = flatten_runs(runs_by_env)
    relative_paths = make_relative_paths([run.directory for run in runs], directories)
    redactor = PathRedactor(relative_paths, [value for run in runs for value in run.settings.values()])
    runs_by_env = _redact_labels(runs_by_env, redactor)  # must precede drawing, which rasterises the labels
    builder = ResultTableBuilder(runs_by_env)
    tables = {
        name: format_html(table) for name, table in builder.build_tables(with_published=True).items() if table.rows
    }
    with use_style():
        sections = draw_figures(runs_by_env)
    figure_notes = [note for figures in sections.values() for figure in figures.values() for note in figure.notes]
    trials = [
        {
            "name": f"{run.env_id}, {run.label}, seed {run.seed}",
            "command": build_repeat_command(run, relative_paths[run.directory]),
            "metadata": {key: redactor.redact_paths(value) for key, value in _get_metadata(run).items()},
        }
        for run in flatten_runs(runs_by_env)
    ]
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        version=__version__,
        env_ids=list(runs_by_env),
        notes=list(dict.fromkeys(map(redactor.redact_paths, [*builder.notes, *figure_notes, *notes]))),
        figures={
            section: [EmbeddedImage.from_figure(caption, figure) for caption, figure in figures.items()]
            for section, figures in sections.items()
        },
        search_table=tables.pop("search", None),
        tables=tables.values(),
        playback_images=[image._replace(caption=redactor.redact_paths(image.caption)) for image in playback_images],
        settings_table=format_html(_build_settings_table(runs_by_env, redactor)),
        trials=trials,
    )


def draw_figures(runs_by_env: RunsByEnv) -> dict[str, dict[str, StyledFigure]]:
    """Return the figures for `runs_by_env` by section and caption. Each includes only the methods with data for it."""
    names = DisplayNames.from_runs(runs_by_env, {})
    line_styles = assign_line_styles(runs_by_env, names)  # shared, so that a method has one style in all figures

    def draw_metric(metric_name: str, selected_runs: RunsByEnv) -> StyledFigure | None:
        figure = draw_curves(selected_runs, CurveOptions(BUILTIN_METRICS[metric_name]), names, line_styles)
        return figure if figure.axes else None

    evaluated_runs = _filter_methods(runs_by_env, lambda run: len(run.read_log("evaluations")) > 0)
    runs_on_levels = _filter_methods(evaluated_runs, _has_level_evaluations)
    runs_evaluated_repeatedly = _filter_methods(
        evaluated_runs, lambda run: run.read_log("evaluations")["step"].nunique() > 1
    )
    runs_on_training_env = {
        env_id: methods for env_id, methods in evaluated_runs.items() if env_id not in runs_on_levels
    }
    runs_evaluated_once = {
        env_id: runs_on_training_env.pop(env_id)
        for env_id in list(runs_on_training_env)
        if env_id not in runs_evaluated_repeatedly
    }
    runs_with_policy = _filter_methods(runs_by_env, lambda run: not run.is_exploration_only)
    runs_with_search = _filter_methods(runs_by_env, lambda run: len(run.read_log("search")) > 0)
    runs_with_visits = _filter_methods(runs_by_env, lambda run: len(run.read_log("visits")) > 0)
    # MiniGrid logs all positions in a single room.
    runs_with_rooms = {
        env_id: methods for env_id, methods in runs_with_visits.items() if not env_id.startswith("MiniGrid-")
    }
    sections = {
        "scores": {
            "Evaluation phases on held-out levels.": draw_metric("solved", runs_on_levels),
            "Evaluation phases.": draw_metric("evaluation", runs_on_training_env),
            "Evaluation phases, where each run made only one.": (
                draw_histograms(runs_evaluated_once, names, line_styles) if runs_evaluated_once else None
            ),
            "Scores in training. Faint lines are single seeds.": draw_metric("score", runs_with_policy),
        },
        "search": {
            "The best trajectory of each exploration phase. Its score is not a policy's.": (
                draw_metric("best_score", runs_with_search)
            ),
            "The cell count of each archive.": draw_metric("cells", runs_with_search),
        },
        "exploration": {
            "Rooms found.": draw_metric("rooms_total", runs_with_rooms),
            "The first level of Montezuma's Revenge. Under each room are the step of the first visit, and "
            "the seeds that found it.": draw_pyramids(runs_by_env) if MONTEZUMA in runs_by_env else None,
            "Positions in each room. Pale rooms were never entered.": (
                draw_heat_maps(runs_with_visits) if runs_with_visits else None
            ),
            "The adversary's levels over time, and the means of each update's levels.": (
                draw_levels(runs_by_env) if select_runs_with_levels(runs_by_env) else None
            ),
        },
    }
    return {
        section: {caption: figure for caption, figure in figures.items() if figure}
        for section, figures in sections.items()
    }


def _has_level_evaluations(run: Run) -> bool:
    log = run.read_log("evaluations")
    return "level" in log and log["level"].count() > 0


def _filter_methods(runs_by_env: RunsByEnv, predicate: Callable[[Run], bool]) -> RunsByEnv:
    """Return the methods with at least one run that satisfies `predicate`."""
    filtered_runs = {
        env_id: {label: runs for label, runs in methods.items() if any(map(predicate, runs))}
        for env_id, methods in runs_by_env.items()
    }
    return {env_id: methods for env_id, methods in filtered_runs.items() if methods}


def _build_settings_table(runs_by_env: RunsByEnv, redactor: PathRedactor) -> Table:
    """Return one row per method, with its values for the keys that differ among all runs."""
    differing_keys = find_differing_keys(flatten_runs(runs_by_env))
    rows: list[list[TableCell]] = []
    for env_id, methods in runs_by_env.items():
        for label, runs in methods.items():
            assignments = []
            for key in differing_keys:
                values = dict.fromkeys(redactor.redact_paths(run.settings[key]) for run in runs if key in run.settings)
                if values:
                    assignments.append(f"{key}={' or '.join(values)}")
            rows.append([env_id, label, ", ".join(assignments)])
    return Table("The settings in which these runs differ.", ["Game", "Method", "Settings"], rows)


def _redact_labels(runs_by_env: RunsByEnv, redactor: PathRedactor) -> RunsByEnv:
    """Redact the paths in all labels, and number the labels that become duplicates."""
    new_labels: dict[str, str] = {}
    for label in dict.fromkeys(label for methods in runs_by_env.values() for label in methods):
        candidates = (redactor.redact_paths(label) + f" ({number})" * (number > 1) for number in itertools.count(1))
        new_labels[label] = next(candidate for candidate in candidates if candidate not in new_labels.values())
    return {
        env_id: {
            new_labels[label]: [replace(run, label=redactor.redact_paths(run.label)) for run in runs]
            for label, runs in methods.items()
        }
        for env_id, methods in runs_by_env.items()
    }


def _get_metadata(run: Run) -> dict[str, object]:
    """Return the provenance and the settings of `run`, except for `run.out`, which does not affect results."""
    settings = {key: value for key, value in run.settings.items() if key != "run.out"}
    return {key: run.meta.get(key) for key in ("state", "commit", "versions", "hardware")} | settings
