"""Train every configuration of a grid; repeating the command resumes incomplete trials."""

import argparse

from wanderlust.cli.options import add_executor_arguments, parse_executor_config
from wanderlust.utils.files import expand_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", type=expand_path, help="a config file in which each list is a grid axis"
    )
    parser.add_argument("--out", metavar="DIRECTORY", help="the output directory (default: runs)")
    parser.add_argument("--index", metavar="K", type=int, help="run only the K-th trial (1-based), in this process")
    parser.add_argument("--dry-run", action="store_true", help="validate and list the grid points without training")
    parser.add_argument(
        "--jobs", metavar="N", help="the number of parallel trials (default: auto, based on the hardware)"
    )
    add_executor_arguments(parser, default_retries_text="2, but 0 with --index")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.config.overrides import make_overrides
    from wanderlust.launch.sweep import Sweep
    from wanderlust.launch.trials import check_trials, execute_trials
    from wanderlust.utils.console import print_message

    executor_config = parse_executor_config(arguments, default_retry_count=2 if arguments.index is None else 0)
    flags = {name: value for name in ("out", "jobs") if (value := getattr(arguments, name)) is not None}
    sweep = Sweep(arguments.file, make_overrides(flags))
    trials = sweep.trials if arguments.index is None else {arguments.index: sweep.get_trial(arguments.index)}
    run_settings = sweep.points[0].run
    # A dry run often happens on a different host from the sweep, so it skips the check of this host's memory.
    executor_config = check_trials(trials, executor_config, run_settings.jobs, runs_on_this_host=not arguments.dry_run)

    if arguments.dry_run:
        for index, point in enumerate(sweep.points, start=1):
            print_message(f"{index:6}  {point.env.id}  {point.label}")
    total_steps = sum(trial.run.steps for trial in sweep.trials.values())
    print_message(
        f"{len(sweep.points):,} points, {len(sweep.trials):,} trials, {total_steps:,} steps, in {run_settings.out}"
    )
    if not arguments.dry_run:
        sweep.write_manifest()
        execute_trials(trials, executor_config, "index")
