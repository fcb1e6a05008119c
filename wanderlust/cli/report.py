"""Write every figure and table to one self-contained HTML page."""

import argparse

from wanderlust.cli.options import add_directory_arguments
from wanderlust.utils.files import expand_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_directory_arguments(parser)
    parser.add_argument(
        "--output", metavar="FILE.html", type=expand_path, default="report.html", help="(default: report.html)"
    )
    parser.add_argument("--no-play", action="store_true", help="use only the logs: omit videos and feature analysis")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.plots.analysis.runs import read_grouped_runs
    from wanderlust.plots.html_report.page import render_report
    from wanderlust.utils.files import prepare_output_path, write_text

    directories = [expand_path(directory) for directory in arguments.directories]
    grouped_runs = read_grouped_runs(directories, arguments.mix_protocols)
    prepare_output_path(arguments.output, (".html", ".htm"))
    if arguments.no_play:
        page = render_report(grouped_runs, directories)
    else:
        from wanderlust.playback.report_media import record_report_media  # imports torch

        page = render_report(grouped_runs, directories, *record_report_media(grouped_runs))
    write_text(arguments.output, page)
    print(f"Wrote {arguments.output}")
