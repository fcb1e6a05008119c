"""Learning curves: one panel per environment, with each method's seeds, their aggregate and a bootstrap band."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wanderlust.plots.analysis.metrics import BUILTIN_METRICS, X_AXIS_LABELS, Curve, Metric, read_curve
from wanderlust.plots.analysis.runs import Run, RunsByEnv, collect_caveats, explain_variants
from wanderlust.plots.analysis.statistics import STATISTICS, bootstrap_estimate
from wanderlust.plots.drawing.display_names import DisplayNames, describe_seed_count, escape_mathtext
from wanderlust.plots.drawing.legends import add_legend
from wanderlust.plots.drawing.line_styles import LineStyles, assign_line_styles
from wanderlust.plots.drawing.styled_figure import StyledFigure, create_panels, get_panel_size, make_si_formatter

_GRID_POINT_COUNT = 300
_MIN_UNWRAPPED_WIDTH_INCHES = 8  # narrower figures define each variant tag on a separate line


@dataclass(frozen=True)
class CurveOptions:
    """The curve options of `plot`, named after its keyword arguments."""

    metric: Metric = BUILTIN_METRICS["score"]
    x: str = "steps"
    statistic: str = "mean"
    until: float = math.inf
    seeds: bool = True  # whether to draw a line for each seed
    legend: str = "below"
    columns: int | None = None
    size: tuple[float, float] | None = None
    xlabel: str | None = None
    ylabel: str | None = None

    def describe_missing_data(self) -> str:
        return f"no {self.metric.name}" + f" up to {self.until:,.0f}" * (self.until < math.inf)


class MethodCurves(NamedTuple):
    curves: list[Curve]  # one for each seed that has data
    unfinished_count: int


def draw_curves(
    runs_by_env: RunsByEnv,
    options: CurveOptions | None = None,
    names: DisplayNames | None = None,
    line_styles: LineStyles | None = None,
) -> StyledFigure:
    """Draw `options.metric` for each environment in `runs_by_env` that has data. Without data, draw only a message.

    `names` and `line_styles` default to those derived from `runs_by_env`.
    """
    options = options or CurveOptions()
    names = names or DisplayNames.from_runs(runs_by_env, {})
    notes = collect_caveats(runs_by_env)
    curves_by_env: dict[str, dict[str, MethodCurves]] = {}
    for env_id, methods in runs_by_env.items():
        for label, runs in methods.items():
            if (method := _read_method_curves(f"{env_id}, {label}", runs, options, notes)).curves:
                curves_by_env.setdefault(env_id, {})[label] = method
    if not curves_by_env:
        figure = StyledFigure(options.size or (6, 2), notes)
        figure.text(0.5, 0.5, escape_mathtext(f"{options.describe_missing_data()} logged"), ha="center")
        return figure

    figure, panels = create_panels(len(curves_by_env), get_panel_size(len(curves_by_env)), options.columns)
    figure.notes = notes
    line_styles = line_styles or assign_line_styles(runs_by_env, names)
    if options.size:
        figure.set_size_inches(options.size)
    column_count = panels[0].get_gridspec().ncols  # type: ignore[union-attr]
    plotted_runs: RunsByEnv = {}
    for index, (panel, (env_id, curves_by_method)) in enumerate(zip(panels, curves_by_env.items(), strict=True)):
        plotted_runs[env_id] = {label: runs_by_env[env_id][label] for label in curves_by_method}
        for label, method in curves_by_method.items():
            _draw_method(panel, method.curves, options, line_styles[names[label]])
        protocols = {run.protocol_description for runs in plotted_runs[env_id].values() for run in runs} - {None, ""}
        show_protocol = len(protocols) == 1 and env_id not in names
        panel.set_title(f"{names[env_id]} ({protocols.pop()})" if show_protocol else names[env_id])
        _format_axes(panel, options, is_left=index % column_count == 0, is_bottom=index + column_count >= len(panels))
    _add_method_legend(figure, curves_by_env, options, names, line_styles, explain_variants(plotted_runs))
    return figure


def _read_method_curves(method_name: str, runs: list[Run], options: CurveOptions, notes: list[str]) -> MethodCurves:
    """Read the curves of `runs`, and append any warnings to `notes`."""
    curves = []
    for run in runs:
        curve = read_curve(run, options.metric, options.x).truncate(options.until)
        if len(curve.y):
            curves.append(curve)
        elif run.is_exploration_only and options.metric.log_name != "search":
            notes.append(
                f"{run.directory} has {options.describe_missing_data()}, because it ran only the exploration phase. "
                "See the metric best_score."
            )
        else:
            notes.append(f"{run.directory} has {options.describe_missing_data()}.")
    x_ends = [curve.x_end for curve in curves]
    if len(set(x_ends)) > 1 and options.x != "time":
        end_range = f"between {min(x_ends):,.0f} and {max(x_ends):,.0f} {options.x}"
        notes.append(f"{method_name}: seeds end {end_range}. The aggregate ends with the shortest.")
    if not all(curve.has_all_episodes for curve in curves):
        notes.append(
            f"{method_name}: the curve averages {options.metric.window} sampled episodes, so it lags behind training."
        )
    return MethodCurves(curves, sum(not run.is_finished for run in runs))


def _draw_method(panel: Axes, curves: list[Curve], options: CurveOptions, line_style: dict[str, Any]) -> None:
    x_ends = [curve.x_end for curve in curves]
    colour = line_style["color"]
    x = np.union1d(np.linspace(0, max(x_ends), _GRID_POINT_COUNT), min(x_ends))
    x = np.unique(np.concatenate([x, *(curve.x for curve in curves if curve.is_linear)]))
    values = np.stack([curve.interpolate(x) for curve in curves], axis=-1)
    # Aggregate only where all seeds have a value. Otherwise the line would jump wherever a seed starts or ends.
    has_all_seeds = ~np.isnan(values).any(axis=1)
    is_single_point = bool(has_all_seeds.sum() == 1)
    marker_style: dict[str, Any] = {"marker": "o", "clip_on": False} if is_single_point else {}
    if (options.seeds and len(curves) > 1) or not has_all_seeds.any():
        seed_style = {"alpha": 0.35, "linewidth": rcParams["lines.linewidth"] / 3, "markersize": 3} | marker_style
        panel.plot(x, values, color=colour, markevery=np.flatnonzero(has_all_seeds).tolist(), **seed_style)
    if has_all_seeds.any():
        aggregate, low, high = bootstrap_estimate(STATISTICS[options.statistic], values[has_all_seeds])
        panel.fill_between(x[has_all_seeds], low, high, color=colour, alpha=0.15, linewidth=6 * is_single_point)
        panel.plot(x[has_all_seeds], aggregate, zorder=3, **line_style | marker_style)
    if is_single_point:  # include the origin, since one point does not define a scale
        panel.update_datalim([(0, 0)])
        panel.autoscale_view()


def _format_axes(panel: Axes, options: CurveOptions, is_left: bool, is_bottom: bool) -> None:
    if is_bottom:
        panel.set_xlabel(X_AXIS_LABELS[options.x] if options.xlabel is None else options.xlabel)
    if is_left:
        panel.set_ylabel(escape_mathtext(options.metric.axis_label) if options.ylabel is None else options.ylabel)
    panel.set_xlim(left=0)
    if options.x != "time":
        panel.xaxis.set_major_formatter(make_si_formatter())
    if panel.dataLim.ymin == panel.dataLim.ymax == 0:  # autoscaling would give all-zero data a range of ±0.05
        panel.set_ylim(-0.05, 1)
    if options.metric.name == "rooms_total":
        panel.set_ylim(bottom=0)
        panel.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def _add_method_legend(
    figure: StyledFigure,
    curves_by_env: dict[str, dict[str, MethodCurves]],
    options: CurveOptions,
    names: DisplayNames,
    line_styles: LineStyles,
    tag_definitions: str,
) -> None:
    """List renamed methods first. The seed count is in the title if it is the same for all methods."""
    curves_by_name: dict[str, list[MethodCurves]] = {name: [] for name in names.values()}
    for curves_by_method in curves_by_env.values():
        for label, method in curves_by_method.items():
            curves_by_name.setdefault(names[label], []).append(method)
    seed_counts = {len(method.curves) for methods in curves_by_name.values() for method in methods}
    entries = {
        name + _format_legend_suffix(methods, with_seed_count=len(seed_counts) > 1): line_styles[name]
        for name, methods in curves_by_name.items()
        if methods
    }
    statistic_name = {"iqm": "interquartile mean"}.get(options.statistic, options.statistic)
    seed_text = "over seeds" if len(seed_counts) > 1 else f"of {describe_seed_count(max(seed_counts))}"
    title = "1 seed" if seed_counts == {1} else f"{statistic_name} {seed_text}, with 95% bootstrap band"
    if tag_definitions and options.legend == "below":
        is_narrow = figure.get_figwidth() < _MIN_UNWRAPPED_WIDTH_INCHES
        title += "\n" + (tag_definitions.replace("; ", "\n") if is_narrow else tag_definitions)
    add_legend(figure, entries, title, options.legend, resize_figure=not options.size)


def _format_legend_suffix(methods: list[MethodCurves], with_seed_count: bool) -> str:
    details = []
    if with_seed_count:
        seed_counts = [len(method.curves) for method in methods]
        lower_bound = f"{min(seed_counts)} to " if min(seed_counts) < max(seed_counts) else ""
        details.append(lower_bound + describe_seed_count(max(seed_counts)))
    if unfinished_count := sum(method.unfinished_count for method in methods):
        details.append(f"{unfinished_count} unfinished")
    if not all(curve.has_all_episodes for method in methods for curve in method.curves):
        details.append("a sample of the episodes")
    return f" ({', '.join(details)})" if details else ""
