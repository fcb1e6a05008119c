"""Evaluate a saved agent, and optionally render or record its episodes."""

import argparse

from wanderlust.utils.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory, a directory of trials, or a checkpoint file")
    parser.add_argument("--best", action="store_true", help="use each trial's best weights instead of its final ones")
    parser.add_argument("--path", action="store_true", help="replay Go-Explore's best trajectory instead of a policy")
    parser.add_argument("--episodes", metavar="N", type=int, default=10, help="episodes per trial (default: 10)")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="the seed of the episodes (default: 0)")
    parser.add_argument(
        "--greedy",
        action=argparse.BooleanOptionalAction,
        help="select greedy actions instead of sampling (default: as in the run's evaluations)",
    )
    parser.add_argument("--output", metavar="FILE.csv", help="write one row per episode")
    parser.add_argument("--record", metavar="FILE.npz", help="save every step's observation, action and reward")
    parser.add_argument("--render", action="store_true", help="show a live window")
    parser.add_argument("--video", metavar="FILE", help="record all episodes as an MP4 or a GIF")
    parser.add_argument("--max-steps", metavar="N", type=int, help="the episode time limit in agent steps")
    parser.add_argument(
        "--levels", metavar="LEVEL", nargs="+", help="in Maze: names of held-out levels, or files (default: the run's)"
    )
    parser.add_argument(
        "--policy", metavar="NAME", help="a secondary policy: passive (tandem_dqn), antagonist (paired)"
    )
    parser.add_argument("--workers", metavar="N", type=int, help="worker processes (default: the run's env.workers)")
    parser.add_argument("--device", metavar="NAME", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.playback.evaluation import evaluate_run
    from wanderlust.playback.trajectory_playback import play_trajectories

    options = dict(vars(arguments))
    if options.pop("path"):
        for name in ("output", "record", "greedy", "best", "policy", "levels", "max_steps"):
            if options[name] is not None and (name != "best" or options[name]):
                raise UserError(f"--{name.replace('_', '-')} requires a policy, so it cannot be combined with --path")
        play_trajectories(arguments.run, arguments.render, arguments.video)
    else:
        evaluate_run(**options)
