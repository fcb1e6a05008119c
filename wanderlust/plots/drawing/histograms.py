"""Histograms of evaluation scores, for runs that have a single evaluation and therefore no curve."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from wanderlust.plots.analysis.runs import RunsByEnv
from wanderlust.plots.drawing.display_names import DisplayNames, escape_mathtext
from wanderlust.plots.drawing.legends import add_legend
from wanderlust.plots.drawing.line_styles import LineStyles
from wanderlust.plots.drawing.styled_figure import StyledFigure, create_panels, get_panel_size
from wanderlust.plots.tabulation.formats import format_number

_BIN_COUNT = 20


def draw_histograms(runs_by_env: RunsByEnv, names: DisplayNames, line_styles: LineStyles) -> StyledFigure:
    """Draw a histogram of the pooled seeds of each method in `runs_by_env`, with a vertical line at the mean.

    `names` and `line_styles` give each method's legend text and colour.
    """
    figure, panels = create_panels(len(runs_by_env), get_panel_size(len(runs_by_env)))
    legend_entries = {}
    for panel, (env_id, methods) in zip(panels, runs_by_env.items(), strict=True):
        episodes_by_method = {
            label: pd.concat([run.add_source_steps(run.read_evaluations()) for run in runs])
            for label, runs in methods.items()
        }
        edges = np.histogram_bin_edges(pd.concat(episodes_by_method.values())["score"], _BIN_COUNT)
        for label, episodes in episodes_by_method.items():
            style = line_styles[names[label]]
            mean_score = episodes["score"].mean()
            panel.stairs(np.histogram(episodes["score"], edges)[0], edges, fill=True, color=style["color"], alpha=0.35)
            panel.axvline(mean_score, **style)
            env_suffix = f" on {env_id}" if len(runs_by_env) > 1 else ""
            details = f"{env_suffix}: {format_number(mean_score)} at step {episodes['step'].max():,}"
            legend_entries[names[label] + escape_mathtext(details)] = style
        panel.set(title=escape_mathtext(env_id), xlabel="raw score in evaluation", ylabel="episodes")
        panel.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    add_legend(figure, legend_entries, "mean score", "below", resize_figure=True)
    return figure
