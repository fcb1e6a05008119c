"""The `wanderlust` command. Each subcommand defers its slow imports until it runs, so that `--help` is fast."""

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from wanderlust import __version__
from wanderlust.cli import features, listing, plot, report, status, sweep, table, test, train
from wanderlust.cli.options import add_import_argument
from wanderlust.utils.errors import RunError, UserError, resolve_name, suggest_name
from wanderlust.utils.imports import import_code
from wanderlust.utils.processes import CHECKPOINT_SIGNALS, install_signal_handlers, limit_openmp_spinning

COMMANDS = {
    "train": train,
    "test": test,
    "plot": plot,
    "table": table,
    "features": features,
    "report": report,
    "sweep": sweep,
    "status": status,
    "list": listing,
}


class _ArgumentParser(argparse.ArgumentParser):
    """Raises `UserError` instead of exiting, and suggests the closest flag for an unknown one."""

    def error(self, message: str) -> NoReturn:
        if flag := re.match(r"unrecognized arguments: .*?(--?[A-Za-z][\w-]*)", message):
            message = f"unknown option {flag[1]}. {suggest_name(flag[1], self._option_string_actions)}"
        raise UserError(message)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` (default: `sys.argv[1:]`), and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that stdout cannot encode must not abort a run
    limit_openmp_spinning()
    try:
        _dispatch_command(list(sys.argv[1:] if arguments is None else arguments))
    except (UserError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt as interruption:
        return 128 + int(getattr(interruption, "signal", 2))
    except BrokenPipeError:  # the reader has exited, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _dispatch_command(arguments: list[str]) -> None:
    has_command = bool(arguments) and not arguments[0].startswith("-")
    name = resolve_name("command", arguments.pop(0), COMMANDS) if has_command else "train"
    command = COMMANDS[name]
    command_help = "\n".join(f"  {command_name:9} {module.__doc__}" for command_name, module in COMMANDS.items())
    parser = _ArgumentParser(
        prog=f"wanderlust {name}" if has_command else "wanderlust",
        description=command.__doc__,
        epilog=None
        if has_command
        else f"commands (train is the default, and each one accepts --help):\n{command_help}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a new flag could make an abbreviation in a user's script ambiguous
    )
    parser.add_argument("--version", action="version", version=f"wanderlust {__version__}")
    command.add_arguments(parser)
    add_import_argument(parser)
    parsed = parser.parse_args(arguments if arguments or has_command else ["--help"])
    with install_signal_handlers(CHECKPOINT_SIGNALS, signal.SIG_IGN):  # also covers the import of torch
        for module_name in vars(parsed).pop("imports") or ():
            import_code(module_name)
        command.run_command(parsed)
