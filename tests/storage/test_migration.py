"""Loads checkpoints from which the keys that earlier releases did not store have been removed."""

import numpy as np
import pytest

from tests.storage.test_stored_runs import RUNS, STORED_DIRECTORY, flatten_state
from tests.support import make_smoke_config, start_trial
from wanderlust.storage.migration import migrate_checkpoint
from wanderlust.storage.run_directory import RunDirectory


@pytest.mark.parametrize("selection", ["weights", "winner"])
@pytest.mark.parametrize("missing_columns", [("shunned", "spent"), ("waited", "shunned", "spent")])
def test_legacy_exploration_phase_state_loads(monkeypatch, selection, missing_columns):
    monkeypatch.setattr("wanderlust.go_explore.exploration._MAX_PAUSE_COUNT", 0)  # earlier releases had no pause cells
    config = make_smoke_config(agent="go_explore", go_explore={"selection": selection})
    with start_trial(config) as trial:
        trial.run_iteration()
        expected = flatten_state(trial.state_dict()["agent"]["learners"]["search"])
        state = trial.state_dict() | {"logs": {}}
        old_state = state["agent"]["learners"]["search"]
        for key in ("timed", "watched", "turns"):
            del old_state[key]
        for name in missing_columns:
            del old_state["archive"]["cells"][name]
        if winners := old_state["winners"]:
            for entries in (winners["walkers"], *winners["ancestors"]):
                for entry in entries:
                    del entry[0][-len(missing_columns) :]
                    del entry[-len(missing_columns) :]

        migrate_checkpoint(state)
        assert flatten_state(old_state).keys() == expected.keys()
        trial.load_state_dict(state)

        np.testing.assert_equal(flatten_state(trial.state_dict()["agent"]["learners"]["search"]), expected)


@pytest.fixture
def stored_state():
    return RunDirectory(STORED_DIRECTORY / RUNS["go_explore"]).checkpoints.load_latest_checkpoint()


def test_missing_max_waypoint_defaults_to_zero(stored_state):
    demonstration_state = stored_state["agent"]["learners"]["policy.following"]
    del demonstration_state["record"]
    migrate_checkpoint(stored_state)
    assert demonstration_state["record"] == 0


def test_missing_row_count_defaults_to_zero(stored_state):
    expected = stored_state["logs"] | {"levels": 0}
    del stored_state["logs"]["levels"]
    assert migrate_checkpoint(stored_state)["logs"] == expected
