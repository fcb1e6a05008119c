"""Show which trials are finished, running, failed or not started."""

import argparse

from wanderlust.utils.files import expand_path, prepare_output_path, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIRECTORY", type=expand_path, nargs="?", default="runs", help="(default: runs)"
    )
    parser.add_argument(
        "--output", metavar="FILE.csv", type=expand_path, help="also write the configurations, ranked by score"
    )


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.plots.tabulation.formats import format_csv, format_text
    from wanderlust.plots.tabulation.status import (
        build_progress_table,
        build_ranking_table,
        read_statuses,
        summarise_states,
    )

    statuses = read_statuses(arguments.directory)
    print(format_text(build_progress_table(statuses, arguments.directory)), *summarise_states(statuses), sep="\n")
    if arguments.output:
        prepare_output_path(arguments.output, (".csv",))
        table, notes = build_ranking_table(statuses)
        write_text(arguments.output, format_csv(table))
        print(*(f"Note: {note}" for note in notes), f"Wrote {arguments.output}", sep="\n")
