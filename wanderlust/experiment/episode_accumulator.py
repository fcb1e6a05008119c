"""Per-environment totals of the episodes in progress, for training, evaluation and playback."""

from typing import Any, NamedTuple

import numpy as np

from wanderlust.envs.buffers import NO_ROOM

_SCORE, _REWARD, _INTRINSIC_REWARD, _LENGTH = range(4)  # columns of the checkpoint array "totals"


class EpisodeTotals(NamedTuple):
    """Sums over the steps of one episode."""

    score: float  # raw rewards
    reward: float  # training rewards, which may be clipped
    intrinsic_reward: float
    length: int
    room_count: int  # distinct rooms; 0 if the environment reports none


class EpisodeAccumulator:
    """Sums the steps of the current episode in each of `env_count` environments."""

    def __init__(self, env_count: int) -> None:
        self._totals = np.zeros((env_count, 4))
        self._visited_rooms: list[set[int]] = [set() for _ in range(env_count)]

    def add_step(
        self, outcomes: np.ndarray, env_slice: slice = slice(None), intrinsic_rewards: np.ndarray | float = 0.0
    ) -> None:
        """Add one step of the N environments in `env_slice`. `outcomes` and `intrinsic_rewards` have shape (N,)."""
        totals = self._totals[env_slice]
        totals[:, _SCORE] += outcomes["score"]
        totals[:, _REWARD] += outcomes["reward"]
        totals[:, _INTRINSIC_REWARD] += intrinsic_rewards
        totals[:, _LENGTH] += 1
        if outcomes["room"][0] != NO_ROOM:
            for visited_rooms, room in zip(self._visited_rooms[env_slice], outcomes["room"].tolist(), strict=True):
                visited_rooms.add(room)

    def get_totals(self, env_index: int) -> EpisodeTotals:
        """Return the totals of the current episode in environment `env_index`."""
        score, reward, intrinsic_reward, length = self._totals[env_index].tolist()
        return EpisodeTotals(score, reward, intrinsic_reward, int(length), len(self._visited_rooms[env_index]))

    def pop_totals(self, env_index: int) -> EpisodeTotals:
        """Return the totals of environment `env_index`, and reset them for its next episode."""
        totals = self.get_totals(env_index)
        self._totals[env_index] = 0
        self._visited_rooms[env_index].clear()
        return totals

    def reset(self) -> None:
        """Discard the totals of all environments."""
        self._totals[:] = 0
        for visited_rooms in self._visited_rooms:
            visited_rooms.clear()

    def state_dict(self) -> dict[str, Any]:
        return {"totals": self._totals, "visited": [sorted(rooms) for rooms in self._visited_rooms]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._totals[:] = np.asarray(state["totals"])
        self._visited_rooms = [set(rooms) for rooms in state["visited"]]
