"""Checkpoint migration: adds the keys that earlier releases did not store, with the values that they implied.

Every `load_state_dict` can therefore assume the current layout. Settings need no migration, because a key that is
added later defaults to the earlier behaviour.
"""

from typing import Any

import numpy as np

StateDict = dict[str, Any]


def migrate_checkpoint(state: StateDict) -> StateDict:
    """Upgrade the checkpoint `state` in place, and return it."""
    if "blocks" in state:
        state.setdefault("blocks_name", "replay")
    for name in ("evaluations", "levels", "search", "restarts"):  # row counts of the logs that were added later
        state["logs"].setdefault(name, 0)
    state["episodes"].setdefault("info_columns", [])
    for env_state in state["envs"]["envs"] if state["envs"] else ():
        if isinstance(env_state, dict):
            migrate_atari_state(env_state)
    for name, component in state["agent"]["learners"].items():
        if name.rpartition(".")[2] == "following":
            component.setdefault("record", 0)
        elif name == "search" and component:
            _migrate_exploration_phase(component)
    return state


def migrate_atari_state(state: StateDict) -> StateDict:
    """Upgrade the `state` of an Atari environment in place, and return it."""
    if "emulator" in state:  # without a keyframe, the snapshot is assumed to lie between two frames
        state.setdefault("lead_up", {"emulator": state["emulator"], "new_game": False, "actions": []})
    if "stalls" in state:  # the third episode is past the random truncation
        state.setdefault("stagger", {"games": 3, "has_lives": False, "cut": 0})
    return state


def _migrate_exploration_phase(state: StateDict) -> None:
    """Upgrade the `state` of Go-Explore's exploration phase in place."""
    state.setdefault("timed", False)
    state.setdefault("watched", [])
    state.setdefault("turns", {"shunned": 0.0, "progress": 0.0, "since": None})
    columns = state["archive"]["cells"]
    missing_names = [name for name in ("waited", "shunned", "spent") if name not in columns]
    for name in missing_names:
        columns[name] = np.zeros(len(columns["record"]), np.int64)
    if winners := state["winners"]:  # an entry is [cell fields, *state fields], and both end with the same columns
        for entries in (winners["walkers"], *winners["ancestors"]):
            for entry in entries:
                entry[0] += [0] * len(missing_names)
                entry += [0] * len(missing_names)
