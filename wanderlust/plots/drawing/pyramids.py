"""Plot the pyramid of rooms in the first level of Montezuma's Revenge, with the step of each room's first visit."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator

from wanderlust.plots.analysis.runs import Run, RunsByEnv, collect_caveats, explain_variants
from wanderlust.plots.drawing.display_names import DisplayNames, describe_seed_count, describe_steps
from wanderlust.plots.drawing.room_maps import MONTEZUMA, PYRAMID_LAYOUT, RoomMap, build_atari_room_map
from wanderlust.plots.drawing.styled_figure import StyledFigure, create_panels, make_si_formatter
from wanderlust.utils.errors import UserError

_START_ROOM = 1
# These lengths are in data coordinates, where adjacent rooms are 1 apart.
_ROOM_WIDTH = 0.96
_SCREENSHOT_HEIGHT = 0.72
_CAPTION_HEIGHT = 0.22


def draw_pyramids(runs_by_env: RunsByEnv, names: DisplayNames | None = None, until: float = math.inf) -> StyledFigure:
    """Draw one pyramid per method in `runs_by_env`, titled from `names`, for the visits up to step `until`.

    A room's step is the median first-visit step among the seeds that visited it.
    """
    if MONTEZUMA not in runs_by_env:
        raise UserError(f"--kind pyramid requires a run on {MONTEZUMA}, got runs on {', '.join(runs_by_env)}")
    methods = runs_by_env[MONTEZUMA]
    names = names or DisplayNames.from_runs(runs_by_env, {})
    first_visits_by_method = {label: _aggregate_first_visits(runs, until) for label, runs in methods.items()}
    non_start_rooms = set(range(len(PYRAMID_LAYOUT))) - {_START_ROOM}
    first_visit_steps = [
        step
        for first_visits in first_visits_by_method.values()
        for room, step in first_visits["median"].items()
        if room in non_start_rooms
    ]
    min_step = min(first_visit_steps, default=1)
    max_step = max(first_visit_steps, default=10)
    norm_class = LogNorm if max_step >= 10 * min_step else Normalize
    colour_scale = ScalarMappable(norm_class(min_step, max(max_step, min_step + 1), clip=True), "plasma")

    figure, panels = create_panels(len(methods), (11, 5) if len(methods) == 1 else (6.2, 3.3), min(len(methods), 2))
    figure.notes = collect_caveats({MONTEZUMA: methods})
    room_map = build_atari_room_map(MONTEZUMA, [_START_ROOM])
    font_size = "medium" if len(methods) == 1 else "x-small"
    for panel, (label, first_visits) in zip(panels, first_visits_by_method.items(), strict=True):
        seed_count = len(methods[label])
        _draw_pyramid(panel, room_map, first_visits, seed_count, colour_scale, font_size)
        step_counts = [int(min(until, _get_last_step(run))) for run in methods[label]]
        subtitle = f"{describe_seed_count(seed_count)}, {describe_steps(step_counts)}"
        panel.set_title(f"{names[label]}\n{subtitle}", size="medium")
        if omitted_count := int((first_visits.index >= len(PYRAMID_LAYOUT)).sum()):
            figure.notes.append(f"{label} also found {omitted_count} room{'s' * (omitted_count > 1)} on later levels.")
    has_multiple_seeds = any(len(runs) > 1 for runs in methods.values())
    label = "median step of the first visit" if has_multiple_seeds else "step of the first visit"
    colorbar = figure.colorbar(
        colour_scale, ax=panels, label=label, format=make_si_formatter(), pad=0.01, fraction=0.02, aspect=25
    )
    if norm_class is LogNorm:
        colorbar.locator = LogLocator(subs=(1, 2, 5))
    colorbar.minorticks_off()
    figure.add_footnote(explain_variants({MONTEZUMA: methods}))
    return figure


def _aggregate_first_visits(runs: list[Run], until: float) -> pd.DataFrame:
    """Return the `median` first-visit step and the number of visiting seeds (`size`), indexed by room."""
    log = pd.concat([run.add_source_steps(run.read_log("rooms")) for run in runs])
    return log[log["step"] <= until].groupby("room")["step"].agg(["median", "size"])


def _get_last_step(run: Run) -> int:
    return int(max(run.add_source_steps(run.read_log("updates", ["step"]))["step"], default=0))


def _draw_pyramid(
    panel: Axes,
    room_map: RoomMap,
    first_visits: pd.DataFrame,
    seed_count: int,
    colour_scale: ScalarMappable,
    font_size: str,
) -> None:
    for room, (row, column) in enumerate(PYRAMID_LAYOUT):
        bottom = row + _SCREENSHOT_HEIGHT
        extent = (column, column + _ROOM_WIDTH, bottom, row)
        screenshot = room_map.screenshots[room]
        is_visited = room in first_visits.index
        if is_visited:
            step = first_visits["median"][room]
            fill_colour = colour_scale.to_rgba(np.array([step]))[0, :3]
            text_colour = "white" if fill_colour[1] < 0.45 else "black"
            caption = "start" if room == _START_ROOM else _format_caption(step, first_visits["size"][room], seed_count)
            panel.imshow(screenshot, extent=extent)
        else:
            fill_colour = np.array([0.94] * 3)
            text_colour = "#999999"
            caption = ""
            panel.imshow(0.96 - 0.25 * screenshot.mean(axis=-1) / 255, "gray", vmin=0, vmax=1, extent=extent)
        caption_box = Rectangle(
            (column, bottom), _ROOM_WIDTH, _CAPTION_HEIGHT, facecolor=tuple(fill_colour), linewidth=0
        )
        panel.add_patch(caption_box)
        number_box = {"facecolor": "black" if is_visited else "none", "edgecolor": "none", "alpha": 0.6, "pad": 1}
        number_colour = "white" if is_visited else text_colour
        number_position = column + 0.04, bottom - 0.05
        panel.text(*number_position, str(room), va="bottom", color=number_colour, size=font_size, bbox=number_box)
        caption_position = column + _ROOM_WIDTH / 2, bottom + _CAPTION_HEIGHT / 2
        panel.text(*caption_position, caption, ha="center", va="center_baseline", color=text_colour, size=font_size)
    panel.set(xlim=(0, 9), ylim=(4, 0))
    panel.set_axis_off()


def _format_caption(step: float, visiting_seed_count: int, seed_count: int) -> str:
    if seed_count == 1:
        return make_si_formatter()(float(f"{step:.3g}"))
    return f"{make_si_formatter()(float(f'{step:.2g}'))}, {visiting_seed_count:.0f}/{seed_count}"
