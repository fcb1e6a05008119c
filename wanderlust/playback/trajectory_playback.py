"""Replay the best trajectory of Go-Explore's exploration phase from the environment's initial state."""

import contextlib
import os
from pathlib import Path

import numpy as np

from wanderlust.envs.buffers import NO_ROOM
from wanderlust.envs.factory import describe_env
from wanderlust.go_explore.trajectory import TRAJECTORY_FILE, read_trajectory
from wanderlust.playback.overlay import draw_captioned_frame
from wanderlust.playback.video import FrameSink
from wanderlust.playback.window import open_frame_sinks
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.console import print_message
from wanderlust.utils.errors import UserError
from wanderlust.utils.run_format import find_runs

_CAPTION = "The best trajectory, replayed\nwithout sticky actions.\n\nThis is not a policy's score."


def play_trajectories(
    run: str | os.PathLike[str], render: bool = False, video: str | os.PathLike[str] | None = None
) -> None:
    """Replay the trajectory of each trial under `run`. `render` opens a window, and `video` is a file to write."""
    if not (directories := [directory for directory in find_runs([run]) if (directory / TRAJECTORY_FILE).exists()]):
        raise UserError(f"no trial in {run} has a {TRAJECTORY_FILE}. The agent go_explore writes one.")
    with contextlib.ExitStack() as stack:
        sinks = open_frame_sinks(stack, render, video)
        for directory in directories:
            print_message(str(directory))
            _play_trajectory(directory, sinks)
    if video:
        print_message(f"Wrote {video}")


def _play_trajectory(directory: Path, sinks: list[FrameSink]) -> None:
    config = RunDirectory(directory).read_config()
    trajectory = read_trajectory(directory)
    descriptor = describe_env(config.env.id, **config.env.get_options())
    score = 0.0
    visited_rooms = set()

    def write_frame(step: int, screen: np.ndarray) -> None:
        heading = f"{config.env.id}, step {step}\n{config.label}, seed {config.run.seed}"
        for sink in sinks:
            sink(
                draw_captioned_frame(screen, heading, f"trajectory score {score:,.10g}", _CAPTION),
                descriptor.render_fps,
            )

    with descriptor.open_simulator() as simulator:
        trajectory.check_replay(simulator, len(descriptor.action_names))
        simulator.restore_initial_state()
        write_frame(0, simulator.render_frame())
        for step, action in enumerate(trajectory.actions, start=1):
            score += simulator.apply_action(action)[0]
            visited_rooms |= {simulator.get_position()[0]} - {NO_ROOM}
            write_frame(step, simulator.render_frame())
    room_text = f", rooms {len(visited_rooms)}" if visited_rooms else ""
    print_message(
        f"  best trajectory, without sticky actions: score {score:,.10g} "
        f"in {len(trajectory.actions):,} steps{room_text}"
    )
