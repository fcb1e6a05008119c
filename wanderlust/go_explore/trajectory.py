"""A trajectory as the actions from the initial state, and its file format. It replays only without sticky actions."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from wanderlust.envs.simulator import Simulator
from wanderlust.go_explore.player_detection import PlayerColour
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import read_text, write_text
from wanderlust.utils.run_format import FORMAT_VERSION, check_format

TRAJECTORY_FILE = "path.json"
_MAX_FILE_BYTES = 2**24


class Trajectory(NamedTuple):
    score: float
    actions: bytes  # one action index for each step
    player_colours: list[PlayerColour]  # of the cell representation; empty if no player was detected

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Trajectory:
        player_colours = [PlayerColour(int(index), bool(shared)) for index, shared in fields["player"]]
        return cls(float(fields["score"]), bytes(list(fields["actions"])), player_colours)

    def to_dict(self) -> dict[str, Any]:
        return {"score": self.score, "player": [*map(list, self.player_colours)], "actions": list(self.actions)}

    def replay_rewards(self, simulator: Simulator) -> list[float]:
        """Replay the actions from the initial state of `simulator`, and return the reward of each step."""
        simulator.restore_initial_state()
        return [simulator.apply_action(action)[0] for action in self.actions]

    def check_replay(self, simulator: Simulator, action_count: int) -> None:
        """Raise `UserError` unless every action is below `action_count`, and `simulator` reproduces the score."""
        if max(self.actions, default=0) >= action_count:
            raise UserError(
                f"the trajectory contains action {max(self.actions)}, but the environment has {action_count} actions"
            )
        if (replayed_score := sum(self.replay_rewards(simulator))) != self.score:
            raise UserError(
                f"the trajectory has score {self.score:g}, but its replay scores {replayed_score:g}. "
                "Check that it was recorded in this environment."
            )


def read_trajectory(path: Path) -> Trajectory:
    """Read the trajectory at `path`, which is a file or the trial directory that contains it."""
    file_path = path / TRAJECTORY_FILE if path.is_dir() else path
    try:
        fields = json.loads(read_text(file_path, _MAX_FILE_BYTES))
        check_format(fields["format"], file_path)
        return Trajectory.from_dict(fields)
    except UserError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise UserError(
            f"{file_path} is not a trajectory file: expected JSON with the keys format, score, player and actions "
            f"({error})"
        ) from error


def write_trajectory(directory: Path, trajectory: Trajectory, env_id: str) -> None:
    fields = {"format": FORMAT_VERSION, "env": env_id, **trajectory.to_dict()}
    write_text(directory / TRAJECTORY_FILE, json.dumps(fields) + "\n")
