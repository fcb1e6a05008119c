"""Train an agent; repeating the command resumes or extends the run."""

import argparse

from wanderlust.cli.options import add_executor_arguments, parse_executor_config
from wanderlust.utils.files import expand_path

_FLAGS = {  # name: (metavar, help)
    "env": ("NAME", "an Atari game, a maze, a small task or a Gymnasium id; `list` shows them"),
    "model": ("NAME", "the intrinsic reward, or a sum or product of several (default: cnd for ppo, else baseline)"),
    "agent": ("NAME", "the learning algorithm, such as dqn, sac or q_learning (default: ppo)"),
    "preset": ("NAME", "quick (default), paper, rnd2018, atari100k or smoke"),
    "steps": ("N", "the budget in agent steps, such as 500k or 2M (default: the preset's)"),
    "trials": ("N", "the number of independent trials (default: 1)"),
    "seed": ("N", "the first trial's seed; trial k has seed + k (default: 0)"),
    "jobs": ("N", "the number of parallel trials (default: auto, based on the hardware)"),
    "device": ("NAME", "auto (default), cpu, cuda, cuda:N or mps"),
    "out": ("DIRECTORY", "the output directory (default: runs)"),
    "name": ("LABEL", "the run's label (default: agent-model-preset)"),
    "init_from": ("RUN", "initial weights: a run directory, a directory of trials (matched by seed), or a file"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (metavar, help_text) in _FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=help_text)
    parser.add_argument(
        "--log", choices=["tensorboard", "wandb"], nargs="+", action="extend", help="additional loggers"
    )
    parser.add_argument(
        "--config", metavar="FILE", type=expand_path, help="a YAML or JSON config file, such as a run's config.yaml"
    )
    parser.add_argument(
        "--set", metavar="KEY=VALUE", nargs="+", action="extend", default=[], help="any setting, such as ppo.lr=3e-4"
    )
    add_executor_arguments(parser, default_retries_text="0")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.config.overrides import make_overrides, parse_assignment

    flags = {name: value for name in (*_FLAGS, "log") if (value := getattr(arguments, name)) is not None}
    overrides = make_overrides(flags)
    for assignment in arguments.set:
        overrides |= parse_assignment(assignment)

    # These imports load torch, so they come after the syntax check of `--set`.
    from wanderlust.config.resolve import build_config
    from wanderlust.launch.trials import run_trials

    config = build_config(arguments.config, overrides)
    run_trials(config, range(config.run.trials), parse_executor_config(arguments, default_retry_count=0))
