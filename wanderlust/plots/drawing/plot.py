"""`plot`: validate the plotting options, read the runs and draw the requested figure."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from wanderlust.plots.analysis.metrics import X_AXIS_LABELS, find_metric
from wanderlust.plots.analysis.runs import DirectoryPath, read_grouped_runs
from wanderlust.plots.analysis.statistics import STATISTICS
from wanderlust.plots.drawing.curves import CurveOptions, draw_curves
from wanderlust.plots.drawing.display_names import DisplayNames
from wanderlust.plots.drawing.heat_maps import draw_heat_maps
from wanderlust.plots.drawing.legends import LEGEND_POSITIONS
from wanderlust.plots.drawing.levels import draw_levels
from wanderlust.plots.drawing.pyramids import draw_pyramids
from wanderlust.plots.drawing.styled_figure import FIGURE_SUFFIXES, StyledFigure, read_style, save_figure, use_style
from wanderlust.utils.errors import UserError, resolve_name
from wanderlust.utils.files import expand_path, prepare_output_path
from wanderlust.utils.settings import PositiveInt, describe_validation_error

_ROOM_PLOTTERS = {"heatmap": draw_heat_maps, "pyramid": draw_pyramids}
_Inches = Annotated[float, Field(ge=1, le=50)]


def plot(
    folder: DirectoryPath,
    *other_directories: DirectoryPath,
    output: str | os.PathLike[str] | None = None,
    kind: str = "curves",
    metric: str | None = None,
    x: str | None = None,
    statistic: str | None = None,
    until: int | str | None = None,
    smooth: int | str | None = None,
    seeds: bool = True,
    legend: str | None = None,
    columns: int | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    size: Sequence[float] | None = None,
    style: str | os.PathLike[str] | None = None,
    mix_protocols: bool = False,
) -> StyledFigure:
    """Plot the trials under the directories `folder` and `other_directories`, and return the matplotlib figure.

    The keyword arguments are the flags of the `plot` command. The figure's `notes` list omitted or approximated data.

    Args:
        output: A PNG, SVG or PDF file to write.
        kind: The plot type: "curves", "heatmap", "pyramid" or "levels".
        metric: A built-in metric or a logged column (default: "score").
        x: The horizontal axis: "steps" (default), "frames" or "time" in minutes.
        statistic: The aggregate over seeds: "mean" (default), "median" or "iqm".
        until: The step, or the value of `x`, at which to truncate all runs.
        smooth: The window of the moving average, in log rows.
        seeds: Whether to draw a line for each seed.
        legend: The legend's position, such as "below" (default), "right", "upper left" or "none".
        columns: The number of panels per row.
        xlabel, ylabel, title: Replacements for the default texts.
        labels: Display names, by method label or environment id.
        size: The figure's (width, height) in inches.
        style: A matplotlib style file or the name of a built-in style.
        mix_protocols: Whether to allow runs of one Atari game under different protocols.
    """
    kind = resolve_name("kind", kind, ["curves", *_ROOM_PLOTTERS, "levels"])
    options = _validate_curve_options(
        kind,
        metric=metric,
        x=x,
        statistic=statistic,
        until=until,
        smooth=smooth,
        legend=legend,
        columns=columns,
        xlabel=xlabel,
        ylabel=ylabel,
        seeds=None if seeds else False,
    )
    rc_params = {} if style is None else read_style(style)
    size = rc_params.get("figure.figsize") if size is None else size
    size_inches = None if size is None else _validate_option("size", size, tuple[_Inches, _Inches])
    if output is not None:
        prepare_output_path(expand_path(output), FIGURE_SUFFIXES)

    runs_by_env = read_grouped_runs([folder, *other_directories], mix_protocols)
    names = DisplayNames.from_runs(runs_by_env, _validate_option("label", labels or {}, dict[str, str]))
    try:
        with use_style(rc_params):
            if kind == "curves":
                curve_metric = find_metric(runs_by_env, options.pop("metric", "score"))
                curve_metric = curve_metric._replace(window=options.pop("smooth", curve_metric.window))
                figure = draw_curves(runs_by_env, CurveOptions(curve_metric, size=size_inches, **options), names)
            elif kind == "levels":
                figure = draw_levels(runs_by_env, names)
            else:
                figure = _ROOM_PLOTTERS[kind](runs_by_env, names, **options)
            if size_inches:
                figure.set_size_inches(size_inches)
            if title is not None and kind == "curves" and len(figure.axes) == 1:
                figure.axes[0].set_title(title)
            elif title:
                figure.suptitle(title)
        if output is not None:
            save_figure(figure, expand_path(output))
    except (ValueError, RuntimeError) as error:
        # Matplotlib raises these exact types for invalid text. Subclasses, such as UserError, propagate unchanged.
        if type(error) not in (ValueError, RuntimeError) or not any((title, xlabel, ylabel, labels, style)):
            raise
        raise UserError(f"matplotlib cannot draw these labels in this style: {str(error).strip()}") from error
    return figure


def _validate_curve_options(plot_type: str, **arguments: object) -> dict[str, Any]:
    """Return the parsed `arguments` that are not None. Reject those that do not apply to `plot_type`."""
    options: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    curve_only_names = [name for name in options if not (name == "until" and plot_type in _ROOM_PLOTTERS)]
    if curve_only_names and plot_type != "curves":
        flag = curve_only_names[0].replace("seeds", "no-seeds")
        raise UserError(f"--{flag} applies to curves, not to --kind {plot_type}")
    for name, choices in (("x", X_AXIS_LABELS), ("statistic", STATISTICS), ("legend", LEGEND_POSITIONS)):
        if name in options:
            options[name] = resolve_name(f"--{name}", options[name], choices)
    for name in ("until", "smooth", "columns"):
        if name in options:
            options[name] = _validate_option(name, options[name], PositiveInt)
    return options


def _validate_option(name: str, value: object, annotation: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise UserError(f"--{name} {describe_validation_error(error)[1]}") from None
