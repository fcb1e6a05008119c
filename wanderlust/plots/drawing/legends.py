"""A single legend for all panels of a figure."""

import math
from collections.abc import Mapping
from typing import Any

from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from wanderlust.plots.drawing.styled_figure import StyledFigure

_INSIDE_POSITIONS = ("best", "upper left", "upper right", "lower left", "lower right")
LEGEND_POSITIONS = ("below", "right", "none", *_INSIDE_POSITIONS)


def add_legend(
    figure: StyledFigure, entries: Mapping[str, dict[str, Any]], title: str, position: str, resize_figure: bool
) -> None:
    """Add a legend with `title` to `figure`, at `position` (one of `LEGEND_POSITIONS`).

    `entries` maps each text to its Line2D keyword arguments. `resize_figure` enlarges the figure by the legend's size.
    """
    lines = [Line2D([], [], **style) for style in entries.values()]
    texts = list(entries)
    width, height = figure.get_size_inches()
    wrapped_title = title.replace(", with", ",\nwith")

    def measure_inches(legend: Legend) -> tuple[float, float]:
        box = legend.get_window_extent()
        return box.width / figure.dpi, box.height / figure.dpi

    options: dict[str, Any] = {"title_fontsize": "small"}
    if position in _INSIDE_POSITIONS:
        options |= {"loc": position, "fontsize": "small", "alignment": "left"}
        figure.axes[0].legend(lines, texts, title=wrapped_title, **options)
    elif position == "right":
        options |= {"loc": "outside right center", "alignment": "left"}
        width += measure_inches(figure.legend(lines, texts, title=wrapped_title, **options))[0]
    elif position == "below":
        options |= {"loc": "outside lower center", "columnspacing": 1.5}
        for row_count in range(1, len(lines) + 1):  # find the smallest row count that fits the figure's width
            figure.legends.clear()
            legend = figure.legend(lines, texts, title=title, ncols=math.ceil(len(lines) / row_count), **options)
            legend.get_title().set_multialignment("center")
            legend_width, legend_height = measure_inches(legend)
            if legend_width < width:
                break
        width = max(width, legend_width + 0.2)
        height += legend_height
    if resize_figure:
        figure.set_size_inches(width, height)
