"""Go-With-The-Winners (Aldous and Vazirani, 1994), an alternative to sampling start states from the archive."""

from typing import Any

import numpy as np

from wanderlust.go_explore.archive import Archive, ArchiveEntry, Cell
from wanderlust.go_explore.cells import PlayerPosition
from wanderlust.go_explore.exploration import ArchiveState

_GROUP_SIZE = 8  # particles that share a winner; separate groups keep the population diverse
_RESAMPLING_PERIOD = 4  # in rounds; after each period, all particles of a group move to its winner
_MAX_ANCESTORS = 16  # earlier winners that a group stores for backtracking
_MAX_BACKTRACK_DEPTH = 3  # in winners; the depth is random, since a death can be inevitable for several rounds


class GoWithTheWinners:
    """Each environment is a particle, which continues from the last safe state of its exploration.

    A particle that dies moves to its group's winner: the particle with the highest score, with ties broken by the
    lowest visit count. If all particles of a group die, the group backtracks to an earlier winner.
    """

    def __init__(self) -> None:
        self._particles: list[ArchiveEntry] = []
        self._ancestors: list[list[ArchiveEntry]] = []  # the winners of each group, oldest first
        self._round_count = 0

    def reset_particles(self, start: ArchiveEntry, env_count: int) -> None:
        """Initialise `env_count` particles at the entry `start`."""
        self._particles = [start] * env_count
        self._ancestors = [[start] for _ in range(0, env_count, _GROUP_SIZE)]

    def get_starts(self) -> list[list[ArchiveEntry]]:
        """Return two start entries for each environment: its particle, and its group's winner for use after a death."""
        return [[particle, self._ancestors[index // _GROUP_SIZE][-1]] for index, particle in enumerate(self._particles)]

    def update_particles(
        self, survivors: list[ArchiveEntry | None], archive: Archive, rng: np.random.Generator
    ) -> None:
        """Finish a round. `survivors` has the last safe entry of each particle, or None if it died. `archive` supplies
        the visit counts."""
        self._round_count += 1
        resamples_all = self._round_count % _RESAMPLING_PERIOD == 0
        for group_index, ancestors in enumerate(self._ancestors):
            group = slice(group_index * _GROUP_SIZE, (group_index + 1) * _GROUP_SIZE)
            if candidates := [entry for entry in survivors[group] if entry]:
                ancestors.append(
                    max(candidates, key=lambda entry: (entry[1].score, -archive.get_visit_count(entry[0])))
                )
                del ancestors[:-_MAX_ANCESTORS]
            else:
                backtrack_depth = int(rng.integers(1, _MAX_BACKTRACK_DEPTH + 1))
                del ancestors[max(len(ancestors) - backtrack_depth, 1) :]
            winner = ancestors[-1]
            self._particles[group] = [winner if resamples_all or not entry else entry for entry in survivors[group]]

    def state_dict(self) -> dict[str, Any]:
        return {
            "walkers": [*map(_serialise_entry, self._particles)],
            "ancestors": [[*map(_serialise_entry, entries)] for entries in self._ancestors],
            "round": self._round_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._particles = [*map(_deserialise_entry, state["walkers"])]
        self._ancestors = [[*map(_deserialise_entry, entries)] for entries in state["ancestors"]]
        self._round_count = state["round"]


def _serialise_entry(entry: ArchiveEntry) -> list[Any]:
    cell, (snapshot, actions, position, *scalars) = entry
    return [list(cell), np.frombuffer(snapshot, np.uint8), np.frombuffer(actions, np.uint8), list(position), *scalars]


def _deserialise_entry(fields: list[Any]) -> ArchiveEntry:
    cell_fields, snapshot, actions, position_fields, *scalars = fields
    position = PlayerPosition(*position_fields)
    state = ArchiveState(np.asarray(snapshot).tobytes(), np.asarray(actions).tobytes(), position, *scalars)
    return Cell(*cell_fields), state
