"""Assign a colour and a dash pattern to each method's line."""

import zlib
from typing import Any

from matplotlib import rcParams, rcParamsDefault

from wanderlust.plots.analysis.runs import Run, RunsByEnv
from wanderlust.plots.drawing.display_names import DisplayNames

LineStyles = dict[str, dict[str, Any]]  # Line2D keyword arguments, by display name
_MAX_SOLID_LINES = 7  # a panel with more lines needs dash patterns as well as colours
_DASH_PATTERNS = ("-", ":", (0, (4, 1, 1, 1, 1, 1)))
# (colour, dash pattern) by model. The colours are from the colour-blind-safe palettes of Okabe and Ito and of Paul Tol.
_MODEL_STYLES = {
    "baseline": ("#000000", "-"),
    "rnd": ("#0072B2", "-"),
    "cnd": ("#D55E00", "-"),
    "pixel_count": ("#009E73", "-"),
    "icm": ("#CC79A7", "-"),
    "snd_std": ("#E69F00", "-"),
    "qrnd": ("#56B4E9", "-"),
    "snd_v": ("#882255", "--"),
    "snd_vic": ("#CC6677", "--"),
    "sr_rnd": ("#332288", "--"),
    "fed_ref": ("#999933", "--"),
    "forward": ("#44AA99", "-."),
    "fwd": ("#AA4499", "-."),
    "dop": ("#777777", "-."),
    "drnd": ("#0072B2", "--"),
    "noveld": ("#56B4E9", "--"),
    "disagreement": ("#CC79A7", "--"),
    "ngu": ("#E69F00", "--"),
    "e3b": ("#D55E00", "-."),
    "ride": ("#882255", "-."),
    "re3": ("#332288", "-."),
    "count": ("#009E73", "--"),
    "cfn": ("#999933", "-."),
    "byol_explore": ("#332288", ":"),
    "deir": ("#E69F00", "-."),
    "etd": ("#0072B2", "-."),
    "go_explore": ("#AA4499", "-"),
}
_PALETTE = list(dict.fromkeys(colour for colour, _ in _MODEL_STYLES.values()))


def assign_line_styles(runs_by_env: RunsByEnv, names: DisplayNames) -> LineStyles:
    """Return a line style for each method in `runs_by_env`, keyed by its text in `names`.

    A model has the same colour in every figure, and its additional labels get unused colours. A line is dashed only if
    its colour is in use or a panel has more than `_MAX_SOLID_LINES` lines. The only line of a panel gets another colour
    instead of dashes.
    """
    runs_by_name = {names[label]: runs[0] for methods in runs_by_env.values() for label, runs in methods.items()}
    if (cycle := rcParams["axes.prop_cycle"]) != rcParamsDefault["axes.prop_cycle"]:  # set by a custom style
        ordered_names = dict.fromkeys(name for name in (*names.values(), *runs_by_name) if name in runs_by_name)
        return {name: {"color": "black", **style} for name, style in zip(ordered_names, cycle(), strict=False)}

    single_line_names = {names[label] for methods in runs_by_env.values() if len(methods) == 1 for label in methods}
    needs_dashes = max(map(len, runs_by_env.values())) > _MAX_SOLID_LINES
    default_styles = {name: _get_default_style(run) for name, run in runs_by_name.items()}
    reserved_colours = {colour for colour, _ in default_styles.values()}
    colours = sorted(_PALETTE, key=lambda colour: colour in reserved_colours)
    fallback_styles = [(colour, dashes) for dashes in _DASH_PATTERNS for colour in colours]

    def get_sort_key(name: str) -> tuple[bool, bool, bool, bool, str]:
        run = runs_by_name[name]
        is_custom_model = run.model not in _MODEL_STYLES
        has_custom_label = f"-{run.model}-" not in run.label
        return is_custom_model, has_custom_label, default_styles[name][1] != "-", run.agent != "ppo", name

    styles: dict[str, tuple[str, Any]] = {}
    for name in sorted(runs_by_name, key=get_sort_key):
        solid_style = (default_styles[name][0], "-")
        if name in single_line_names:
            preferred_styles = [solid_style]
        elif needs_dashes:
            preferred_styles = [default_styles[name]]
        else:
            preferred_styles = [solid_style, default_styles[name]]
        unused_styles = (style for style in (*preferred_styles, *fallback_styles) if style not in styles.values())
        styles[name] = next(unused_styles, preferred_styles[0])
    return {name: {"color": colour, "linestyle": dashes} for name, (colour, dashes) in styles.items()}


def _get_default_style(run: Run) -> tuple[str, str]:
    if run.model == "baseline" and run.agent in _MODEL_STYLES:
        return _MODEL_STYLES[run.agent]
    return _MODEL_STYLES.get(run.model) or (_PALETTE[zlib.crc32(run.model.encode()) % len(_PALETTE)], ":")
