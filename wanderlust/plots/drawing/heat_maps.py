"""Heat maps of visit counts, drawn over screenshots of the rooms."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm

from wanderlust.plots.analysis.runs import Run, RunsByEnv, RunsByMethod, collect_caveats, explain_variants
from wanderlust.plots.drawing.display_names import DisplayNames, describe_seed_count, describe_steps
from wanderlust.plots.drawing.room_maps import RoomMap, build_room_map
from wanderlust.plots.drawing.styled_figure import StyledFigure, make_si_formatter
from wanderlust.storage.visit_history import load_visits
from wanderlust.utils.errors import UserError

_MAX_ROOMS = 36
_MAX_ROOMS_PER_ROW = 9
_COLORMAP = "plasma"
_ROOM_GAP = 0.03  # in room widths


class HeatMap(NamedTuple):
    """The visit counts of one method in one environment. Lengths are in room widths."""

    title: str
    room_map: RoomMap
    layout: dict[int, tuple[int, int]]  # the (row, column) of each displayed room
    histograms: dict[int, np.ndarray]  # the mean steps per bin, for each visited room

    @property
    def room_height(self) -> float:
        return self.room_map.bin_shape[0] / self.room_map.bin_shape[1]

    @property
    def width(self) -> int:
        columns = [column for _, column in self.layout.values()]
        return max(columns) - min(columns) + 1

    @property
    def height(self) -> float:
        return (max(row for row, _ in self.layout.values()) + 1) * self.room_height


def draw_heat_maps(runs_by_env: RunsByEnv, names: DisplayNames | None = None, until: float = math.inf) -> StyledFigure:
    """Draw one heat map per method in `runs_by_env`, titled from `names`, for the visits up to step `until`.

    Counts are averaged over seeds, so that methods with different numbers of seeds share one colour scale.
    """
    notes = collect_caveats(runs_by_env)
    names = names or DisplayNames.from_runs(runs_by_env, {})
    heat_maps = [
        heat_map
        for env_id, methods in runs_by_env.items()
        for heat_map in _build_heat_maps(env_id, methods, names, notes, until)
    ]
    runs = (run for methods in runs_by_env.values() for method_runs in methods.values() for run in method_runs)
    if not heat_maps and until < math.inf and any(not run.read_log("visits").empty for run in runs):
        raise UserError(f"none of these runs has stored its positions up to step {until:,.0f}. Increase --until.")
    if not heat_maps:
        raise UserError(
            "none of these runs has positions. Only mazes, MiniGrid and games with RAM annotations have them."
        )
    max_count = max(histogram.max() for heat_map in heat_maps for histogram in heat_map.histograms.values())
    norm = LogNorm(1, max(10, max_count), clip=True)

    max_width = max(heat_map.width for heat_map in heat_maps)
    column_count = min(len(heat_maps), 4, max(1, _MAX_ROOMS_PER_ROW // max_width))
    rows = [heat_maps[start : start + column_count] for start in range(0, len(heat_maps), column_count)]
    inches_per_room = min(12 / (column_count * max_width), 3.5 if max_width == 1 else 2)
    row_heights = [inches_per_room * max(heat_map.height for heat_map in row) for row in rows]
    title_height = 0.35 if max_width > 4 else 0.7
    figure_width = max(5, inches_per_room * column_count * max_width + 0.2)
    figure = StyledFigure((figure_width, sum(row_heights) + title_height * len(rows) + 0.75), notes)
    grid = figure.add_gridspec(len(rows) + 1, column_count, height_ratios=[*row_heights, 0.14], hspace=0)
    for index, heat_map in enumerate(heat_maps):
        _draw_heat_map(figure.add_subplot(grid[divmod(index, column_count)]), heat_map, max_width, norm)
    colorbar_axes = figure.add_subplot(grid[-1, :])
    colorbar_axes.set_box_aspect(1 / 30)
    figure.colorbar(
        ScalarMappable(norm, _COLORMAP),
        colorbar_axes,
        orientation="horizontal",
        label="steps spent, per seed",
        format=make_si_formatter(),
    )
    figure.add_footnote(explain_variants(runs_by_env))
    colorbar_axes.minorticks_off()
    return figure


def _read_visits(run: Run, until: float, notes: list[str]) -> pd.DataFrame | None:
    """Return the latest visit counts of `run` within the budget `until`, which is rounded up to full iterations."""
    if (visits := run.read_log("visits")).empty:
        notes.append(f"{run.directory} has no positions: its environment reports none, or it has no checkpoint yet.")
        return None
    if until == math.inf:
        return visits
    steps = run.read_log("updates", ["step"])["step"]
    last_step = min(steps[steps >= until - (run.source_steps or 0)], default=math.inf)
    if last_step >= run.meta.get("step", steps.max()):
        return visits
    if (earlier_visits := load_visits(run.directory, last_step)) is None:
        notes.append(f"{run.directory} stored no positions up to step {until:,.0f}, and is excluded.")
    return earlier_visits


def _build_heat_maps(
    env_id: str, methods: RunsByMethod, names: DisplayNames, notes: list[str], until: float
) -> list[HeatMap]:
    visits_by_method = {}
    step_counts = {}  # by label, with the total visit count of each seed
    for label, runs in methods.items():
        if logs := [log for run in runs if (log := _read_visits(run, until, notes)) is not None]:
            visits_by_method[label] = pd.concat(logs)
            step_counts[label] = [int(log["steps"].sum()) for log in logs]
    if not visits_by_method:
        return []
    has_default_mode = all(run.has_default_mode for runs in methods.values() for run in runs)
    room_map = build_room_map(env_id, pd.concat(visits_by_method.values()), with_screenshots=has_default_mode)
    heat_maps = []
    for label, visits in visits_by_method.items():
        visited_rooms = visits.groupby("room")["steps"].sum().sort_values(ascending=False).index.tolist()
        layout = _arrange_rooms(room_map, visited_rooms)
        if not room_map.layout and len(visited_rooms) > _MAX_ROOMS:
            notes.append(f"{env_id}, {label}: showing the {_MAX_ROOMS} most visited of {len(visited_rooms)} rooms.")
        seed_count = len(step_counts[label])
        histograms = {
            room: room_map.compute_histogram(room, visits) / seed_count for room in layout if room in visited_rooms
        }
        subtitle = f"{describe_seed_count(seed_count)}, {describe_steps(step_counts[label])}"
        heat_maps.append(HeatMap(f"{names[env_id]}\n{names[label]}\n{subtitle}", room_map, layout, histograms))
    return heat_maps


def _arrange_rooms(room_map: RoomMap, visited_rooms: list[int]) -> dict[int, tuple[int, int]]:
    """Return the (row, column) of each room to display. `visited_rooms` is sorted by descending visit count."""
    if room_map.layout:
        last_row = max((room_map.layout[room][0] for room in visited_rooms if room in room_map.layout), default=0)
        return {room: (row, column) for room, (row, column) in room_map.layout.items() if row <= last_row}
    rooms = [room for room in room_map.room_order if room in visited_rooms[:_MAX_ROOMS]]
    row_count = math.ceil(len(rooms) / (_MAX_ROOMS_PER_ROW if len(rooms) > 12 else 6))
    column_count = math.ceil(len(rooms) / row_count)
    return {room: divmod(index, column_count) for index, room in enumerate(rooms)}


def _draw_heat_map(panel: Axes, heat_map: HeatMap, panel_width: float, norm: LogNorm) -> None:
    room_height = heat_map.room_height
    for room, (row, column) in heat_map.layout.items():
        left = column + _ROOM_GAP / 2
        top = row * room_height
        bottom = top + room_height - _ROOM_GAP * room_height
        extent = (left, left + 1 - _ROOM_GAP, bottom, top)
        histogram = heat_map.histograms.get(room)
        background = _make_background(heat_map.room_map.screenshots.get(room), is_visited=histogram is not None)
        panel.imshow(background, "gray", vmin=0, vmax=1, extent=extent)
        if histogram is not None:
            nonzero_counts = np.ma.masked_equal(histogram, 0)
            panel.imshow(nonzero_counts, _COLORMAP, norm, alpha=0.8, extent=extent, interpolation="nearest", label=room)
        if len(heat_map.room_map.room_order) > 1:
            box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
            text_colour = "#999999" if histogram is None else "black"
            panel.text(left + 0.03, bottom - 0.03, str(room), size="small", color=text_colour, va="bottom", bbox=box)
    centre_x = min(column for _, column in heat_map.layout.values()) + heat_map.width / 2
    panel.set(xlim=(centre_x - panel_width / 2, centre_x + panel_width / 2), ylim=(heat_map.height, 0), anchor="N")
    panel.set_title(heat_map.title.replace("\n", ", ") if panel_width > 4 else heat_map.title, size="medium", wrap=True)
    panel.set_axis_off()


def _make_background(screenshot: np.ndarray | None, is_visited: bool) -> np.ndarray:
    """Convert `screenshot` to light greyscale, so that colour encodes only visit counts. A dark image is inverted."""
    brightness = np.zeros((1, 1)) if screenshot is None else screenshot.mean(axis=-1) / 255
    darkness = 0.6 * (1 - brightness) if np.median(brightness) > 0.5 else (0.08 + 0.85 * brightness).clip(max=0.75)
    return np.asarray(1 - darkness * (1 if is_visited else 0.25))
