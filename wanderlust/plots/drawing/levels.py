"""Plot the maze levels that PAIRED's adversary generates during training."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.ticker import EngFormatter

from wanderlust.plots.analysis.runs import Run, RunsByEnv, flatten_runs
from wanderlust.plots.drawing.display_names import DisplayNames
from wanderlust.plots.drawing.styled_figure import StyledFigure, make_si_formatter
from wanderlust.utils.errors import UserError

_LEVELS_PER_RUN = 8
_MAX_RUNS = 12
_METRIC_LABELS = {
    "regret": "regret",
    "walls": "walls",
    "shortest_path": "shortest path",
    "solvable": "fraction solvable",
}
_CELL_COLORMAP = ListedColormap(["#f0f0f0", "#464646", "#009E73"])  # floor, wall, goal


def select_runs_with_levels(runs_by_env: RunsByEnv) -> list[Run]:
    """Return the runs in `runs_by_env` that logged generated levels."""
    return [run for run in flatten_runs(runs_by_env) if len(run.read_log("levels"))]


def draw_levels(runs_by_env: RunsByEnv, names: DisplayNames | None = None) -> StyledFigure:
    """Draw evenly spaced levels and the mean level metrics for each run in `runs_by_env`, titled from `names`."""
    if not (runs := select_runs_with_levels(runs_by_env)):
        raise UserError("none of these runs has generated levels. --kind levels requires a run of --agent paired.")
    notes = [f"Only the first {_MAX_RUNS} of {len(runs)} runs' levels are drawn."] if len(runs) > _MAX_RUNS else []
    runs = runs[:_MAX_RUNS]
    names = names or DisplayNames()
    figure = StyledFigure((12, 4 * len(runs)), notes)
    for run, (subfigure,) in zip(runs, np.asarray(figure.subfigures(len(runs), squeeze=False)), strict=True):
        subfigure.suptitle(f"{names[run.label]}, seed {run.seed}")
        _draw_run(subfigure, run)
    return figure


def _draw_run(subfigure: SubFigure, run: Run) -> None:
    level_row, metric_row = np.asarray(subfigure.subfigures(2, height_ratios=(5, 4)))
    levels = run.read_log("levels")
    updates = run.read_log("updates")
    selected_levels = levels.iloc[np.unique(np.linspace(0, len(levels) - 1, _LEVELS_PER_RUN).round().astype(int))]
    panels = level_row.subplots(1, _LEVELS_PER_RUN)
    for panel in panels:
        panel.set_axis_off()
    for panel, (_, level) in zip(panels, selected_levels.iterrows(), strict=False):
        _draw_level(panel, level)
    for panel, (column, label) in zip(metric_row.subplots(1, len(_METRIC_LABELS)), _METRIC_LABELS.items(), strict=True):
        if column in updates:
            panel.plot(updates["step"], updates[column], color="#0072B2", alpha=0.25, linewidth=0.6)
            moving_average = updates[column].rolling(len(updates) // 25 + 1, min_periods=1, center=True).mean()
            panel.plot(updates["step"], moving_average, color="#0072B2")
        panel.set(xlabel="agent steps", ylabel=label)
        panel.xaxis.set_major_formatter(make_si_formatter())


def _draw_level(panel: Axes, level: pd.Series) -> None:
    cells = np.array([list(row) for row in level["layout"].split("/")])
    colour_indices = np.pad((cells == "#") + 2 * (cells == "G"), 1, constant_values=1)
    panel.imshow(colour_indices, cmap=_CELL_COLORMAP, vmin=0, vmax=2)
    for y, x in np.argwhere(np.isin(cells, list(">v<^"))):
        panel.plot(x + 1, y + 1, marker=cells[y, x], color="#D55E00", markersize=70 / (len(cells) + 2))
    path_text = "no path" if pd.isna(level["shortest_path"]) else f"path {level['shortest_path']:.0f}"
    step_text = EngFormatter(places=1, sep="")(level["step"])
    title = f"step {step_text}\n{level['walls']:.0f} walls, {path_text}\nregret {level['regret']:z.2f}"
    panel.set_title(title, fontsize="small")
