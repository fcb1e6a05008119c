"""Tabulate rankings, scores, milestones, aggregates and comparisons."""

import argparse
import math

from wanderlust.cli.options import add_directory_arguments, parse_positive_int
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path

_TABLE_NAMES = ["ranking", "scores", "milestones", "aggregates", "comparisons", "levels", "search"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_directory_arguments(parser)
    parser.add_argument(
        "--output", metavar="FILE", type=expand_path, help="a .md, .csv, .tex or .txt file (default: stdout)"
    )
    parser.add_argument("--kind", choices=_TABLE_NAMES, help="one table only (default: all; for CSV, scores)")
    parser.add_argument(
        "--milestones", metavar="SCORE", type=float, nargs="+", default=[], help="score thresholds (default: per game)"
    )
    parser.add_argument("--until", metavar="STEPS", help="truncate runs at this step, such as 600k")
    parser.add_argument("--published", action="store_true", help="add published scores for the same protocol")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.plots.analysis.runs import read_grouped_runs
    from wanderlust.plots.tabulation.formats import FORMATTERS, append_notes
    from wanderlust.plots.tabulation.result_tables import EMPTY_REASONS, ResultTableBuilder
    from wanderlust.utils.files import prepare_output_path, write_text

    if not all(map(math.isfinite, arguments.milestones)):
        raise UserError(f"--milestones must be finite, got {arguments.milestones}")
    last_step = math.inf if arguments.until is None else parse_positive_int("--until", arguments.until)
    grouped_runs = read_grouped_runs(arguments.directories, arguments.mix_protocols)
    builder = ResultTableBuilder(grouped_runs, arguments.milestones, last_step)
    output_path = arguments.output
    suffix = output_path.suffix.lower() if output_path else ".txt"
    if output_path:
        prepare_output_path(output_path, tuple(FORMATTERS))

    tables = builder.build_tables(arguments.published)
    table_name = arguments.kind or ("scores" if suffix == ".csv" else None)
    selected_tables = [tables[table_name]] if table_name else [table for table in tables.values() if table.rows]
    if not any(table.rows for table in selected_tables):
        empty_table_name = table_name or "ranking"
        builder.notes.insert(0, f"The table {empty_table_name} is empty: {EMPTY_REASONS[empty_table_name]}.")
    text = "\n".join(map(FORMATTERS[suffix], selected_tables))
    if output_path:
        write_text(output_path, append_notes(text, builder.notes, suffix))
    print(f"Wrote {output_path}" if output_path else text, *(f"Note: {note}" for note in builder.notes), sep="\n")
