"""Plot a trained intrinsic reward model's features on its agent's trajectories."""

import argparse

from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory, or a checkpoint file")
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=expand_path,
        default="features.png",
        help="PNG, SVG or PDF (default: features.png)",
    )
    parser.add_argument(
        "--steps", metavar="N", type=int, default=2000, help="the number of steps to sample (default: 2000)"
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="the seed of the episodes (default: 0)")


def run_command(arguments: argparse.Namespace) -> None:
    from wanderlust.playback.agent_loader import find_trials
    from wanderlust.playback.feature_sampling import sample_features
    from wanderlust.plots.drawing.features import draw_features
    from wanderlust.plots.drawing.styled_figure import save_figure

    directories, weights_path = find_trials(arguments.run)
    if len(directories) > 1:
        raise UserError(
            f"{arguments.run} contains {len(directories)} trials. Pass one run directory, such as {directories[0]}"
        )
    samples = sample_features(directories[0], weights_path, arguments.steps, arguments.seed)
    save_figure(draw_features(*samples), arguments.output)
    print(f"Wrote {arguments.output}")
