"""Draw learning curves, heat maps, Montezuma's pyramid or an adversary's levels."""

import argparse
from typing import Any

from wanderlust.cli.options import add_directory_arguments
from wanderlust.utils.files import expand_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_directory_arguments(parser)
    parser.add_argument(
        "--output", metavar="FILE", type=expand_path, default="plot.png", help="PNG, SVG or PDF (default: plot.png)"
    )
    parser.add_argument(
        "--kind", choices=["curves", "heatmap", "pyramid", "levels"], default="curves", help="(default: curves)"
    )
    parser.add_argument("--title", metavar="TEXT", help="the figure's title")
    parser.add_argument(
        "--label",
        dest="labels",
        metavar=("OLD", "NEW"),
        nargs=2,
        action="append",
        default=[],
        help="rename a method or an environment; can be repeated",
    )
    parser.add_argument("--size", metavar=("WIDTH", "HEIGHT"), type=float, nargs=2, help="the figure size in inches")
    parser.add_argument("--style", metavar="FILE", help="a matplotlib style file, or the name of a built-in style")
    parser.add_argument("--until", metavar="N", help="truncate runs at N steps (or units of --x), such as 600k")

    curves_group = parser.add_argument_group("curves")
    curves_group.add_argument(
        "--metric", metavar="NAME", help="evaluation, solved, or any logged column (default: score)"
    )
    curves_group.add_argument("--x", choices=["steps", "frames", "time"], help="(default: steps)")
    curves_group.add_argument(
        "--statistic", choices=["mean", "median", "iqm"], help="the aggregate over seeds (default: mean)"
    )
    curves_group.add_argument(
        "--smooth", metavar="N", help="the moving-average window (default: 100 episodes, or else 1)"
    )
    curves_group.add_argument(
        "--no-seeds", dest="seeds", action="store_false", help="omit the curves of individual seeds"
    )
    curves_group.add_argument(
        "--legend", metavar="POSITION", help="below, right, none, best, or a corner such as upper-left (default: below)"
    )
    curves_group.add_argument("--columns", metavar="N", help="the number of panels per row (default: up to 3)")
    curves_group.add_argument("--xlabel", metavar="TEXT", help="the x-axis label")
    curves_group.add_argument("--ylabel", metavar="TEXT", help="the y-axis label")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.plots.drawing.plot import plot

    options: dict[str, Any] = vars(arguments) | {"labels": dict(arguments.labels)}
    figure = plot(*options.pop("directories"), **options)
    print(*(f"Note: {note}" for note in figure.notes), f"Wrote {arguments.output}", sep="\n")
