"""Arguments that several commands share."""

import argparse
from typing import TYPE_CHECKING

from wanderlust.utils.errors import UserError

if TYPE_CHECKING:
    from wanderlust.launch.executors.base import ExecutorConfig


_EXECUTORS_BY_FLAG = {
    "jobs": ["local"],
    "cpus": ["ray", "slurm"],
    "gpus": ["ray", "slurm"],
    "address": ["ray"],
    "slurm": ["slurm"],
}


def add_directory_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that select stored runs to `parser`."""
    parser.add_argument("directories", metavar="DIRECTORY", nargs="+", help="run directories, or their parents")
    parser.add_argument("--mix-protocols", action="store_true", help="allow runs whose scores are not comparable")


def add_import_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--import` to `parser`. `main` imports the modules before the command runs."""
    parser.add_argument(
        "--import",
        dest="imports",
        metavar="FILE.py",
        action="append",
        help="a file or module that registers custom models or environments; can be repeated",
    )


def add_executor_arguments(parser: argparse.ArgumentParser, default_retries_text: str) -> None:
    """Add the flags that `parse_executor_config` reads to `parser`. `default_retries_text` appears in the help."""
    group = parser.add_argument_group("executor options")
    group.add_argument("--executor", choices=["local", "ray", "slurm"], default="local", help="(default: local)")
    group.add_argument(
        "--retries", metavar="N", type=int, help=f"retries per lost or failed trial (default: {default_retries_text})"
    )
    group.add_argument("--cpus", metavar="N", type=int, help="CPUs per trial on ray or slurm (default: 1)")
    group.add_argument("--gpus", metavar="N", type=float, help="GPUs per trial; ray accepts fractions (default: 0)")
    group.add_argument("--address", metavar="HOST:PORT", help="the Ray cluster's address (default: the local cluster)")
    group.add_argument(
        "--slurm", metavar="KEY=VALUE", nargs="+", action="extend", help="options for sbatch; time is in minutes"
    )


def parse_executor_config(arguments: argparse.Namespace, default_retry_count: int) -> ExecutorConfig:
    """Validate the executor flags in `arguments`. `default_retry_count` applies if `--retries` is absent."""
    from wanderlust.launch.executors.base import ExecutorConfig

    for flag, executors in _EXECUTORS_BY_FLAG.items():
        if getattr(arguments, flag) is not None and arguments.executor not in executors:
            raise UserError(f"--{flag} applies to --executor {' or '.join(executors)}, got {arguments.executor}")
    retry_count = default_retry_count if arguments.retries is None else arguments.retries
    cpu_count = 1 if arguments.cpus is None else arguments.cpus
    gpu_count = arguments.gpus or 0.0
    _check_range("--retries", retry_count, 0, 100)
    _check_range("--cpus", cpu_count, 1, 1024)
    _check_range("--gpus", gpu_count, 0, 1)
    slurm_options = {}
    for assignment in arguments.slurm or ():
        key, _, value = assignment.partition("=")
        if not (key and value):
            raise UserError(f"--slurm takes key=value, such as partition=gpu, got {assignment!r:.100}")
        slurm_options[key] = value
    return ExecutorConfig(
        arguments.executor,
        retries=retry_count,
        cpus=cpu_count,
        gpus=gpu_count,
        address=arguments.address,
        slurm=slurm_options,
    )


def parse_positive_int(flag: str, text: str) -> int:
    """Parse `text`, the value of `flag`, which may have a suffix as in 600k."""
    from pydantic import TypeAdapter, ValidationError

    from wanderlust.utils.settings import PositiveInt, describe_validation_error

    try:
        return TypeAdapter(PositiveInt).validate_python(text)
    except ValidationError as error:
        raise UserError(f"{flag} {describe_validation_error(error)[1]}, got {text!r:.100}") from None


def _check_range(flag: str, value: float, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise UserError(f"{flag} must be between {minimum} and {maximum}, got {value}")
