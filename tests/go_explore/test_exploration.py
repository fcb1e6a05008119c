"""Exploration jobs and retries, on simulators that are small enough to compute the expected values by hand."""

import numpy as np
import pytest

from wanderlust.go_explore import exploration
from wanderlust.go_explore.cells import CellMapper, PlayerPosition
from wanderlust.go_explore.exploration import ArchiveState, ExplorationJob, _Explorer
from wanderlust.go_explore.player_detection import PlayerColour

STAY, RIGHT = range(2)
START_STATE = ArchiveState(bytes([0, 0, 0]), b"", PlayerPosition(0, 0))


class GateSimulator:
    """The player moves right by one tile in a step, and dies at x = 6 unless `time_step` is in `open_steps`.

    The screen then freezes for `freeze_steps` before `get_lives` decreases. Until the death, one pixel blinks.
    """

    def __init__(self, open_steps=range(20, 28), freeze_steps=0):
        self.open_steps = open_steps
        self.freeze_steps = freeze_steps

    def restore_snapshot(self, snapshot):
        self.x, self.time_step, self.dead_steps = snapshot

    def save_snapshot(self):
        return bytes([self.x, self.time_step, self.dead_steps])

    def apply_action(self, action):
        if not self.dead_steps:
            self.x = min(self.x + action, 19)
            self.time_step += 1
        if self.dead_steps or (self.x == 6 and self.time_step not in self.open_steps):
            self.dead_steps += 1
        return 0, False

    def get_lives(self):
        return 3 - (self.dead_steps > self.freeze_steps)

    def get_palette_screens(self):
        screens = np.zeros((1, 21, 20), np.uint8)
        screens[0, 0, self.x] = 7
        screens[0, 20, 0] = self.time_step % 2
        return screens

    def get_position(self):
        return 0, self.x, 0


class LevelExitSimulator(GateSimulator):
    """At x = 6 the scene changes, and the screen freezes for longer than a job."""

    def __init__(self):
        super().__init__(open_steps=(), freeze_steps=200)

    def get_palette_screens(self):
        return super().get_palette_screens() + bool(self.dead_steps)


class StaticRoomSimulator(GateSimulator):
    """From x = 6, the player is in a second scene that has no other moving pixels."""

    def __init__(self):
        super().__init__(open_steps=range(256))

    def get_palette_screens(self):
        screens = super().get_palette_screens()
        return np.where(screens == 7, screens, 2) if self.x >= 6 else screens


def make_job(**overrides):
    defaults = {
        "step_count": 64,
        "action_count": 2,
        "repeat_probability": 0.85,
        "max_noop_steps": 32,
        "max_episode_steps": 250,
        "seed": 0,
    }
    return ExplorationJob(CellMapper([PlayerColour(7)], (21, 20)), [START_STATE], **defaults | overrides)


def run_retry(monkeypatch, **job_overrides):
    """Run into the closed gate, and retry from x = 3 at time step 3 with waits in increments of 6 steps."""
    monkeypatch.setattr(exploration, "_REWIND_STEPS_RANGE", (3, 3))
    monkeypatch.setattr(exploration, "_WAIT_INCREMENT_RANGE", (6, 6))
    explorer = _Explorer(make_job(**job_overrides), GateSimulator())
    visits = []
    segment = explorer._retry_segment(explorer._run_segment(START_STATE, bytes([RIGHT] * 64)), visits)
    return segment, visits, explorer.logged_positions


def test_retry_increases_wait_until_success(monkeypatch):
    segment, visits, positions = run_retry(monkeypatch)  # the player reaches the gate at time steps 6, 12, 18 and 24
    assert segment.start_state.actions == bytes([RIGHT] * 3 + [STAY] * 18)
    assert not segment.died
    assert [x for _, x, _ in positions[:30]] == [1, 2, 3, 4, 5, 6] + 2 * ([3] * 6 + [4, 5, 6]) + [3] * 6
    safe_visits = [(visit.state.position.x, len(visit.state.actions)) for visit in visits if visit.is_safe]
    assert safe_visits == [(3, 3)] + [(x, x + 18) for x in range(4, 20)]  # the wait verifies that x = 3 is safe


@pytest.mark.parametrize(
    ("job_overrides", "expected_steps"),
    [
        ({"max_noop_steps": 17}, 24),
        ({"max_noop_steps": 0}, 6),
        ({"step_count": 35}, 24),
        ({"max_episode_steps": 26}, 24),
    ],
)
def test_retry_stops_at_step_limits(monkeypatch, job_overrides, expected_steps):
    segment, _, positions = run_retry(monkeypatch, **job_overrides)
    assert segment is None
    assert len(positions) == expected_steps


@pytest.mark.parametrize(("freeze_steps", "step_count", "died"), [(0, 64, True), (30, 64, True), (30, 32, False)])
def test_frozen_steps_do_not_count_as_survived(freeze_steps, step_count, died):
    actions = bytes([RIGHT] * 3 + [STAY] * 6 + [RIGHT] * 55)  # reaches x = 3 at step 3, and the gate at step 12
    explorer = _Explorer(make_job(step_count=step_count), GateSimulator(freeze_steps=freeze_steps))
    segment = explorer._run_segment(START_STATE, actions)
    assert [visit.state.position.x for visit in segment.visits if visit.is_safe] == [1, 2, 3]
    assert segment.died == died


@pytest.mark.parametrize(
    ("simulator", "delay", "expected_steps"),
    [
        (LevelExitSimulator(), 0, [56]),
        (LevelExitSimulator(), 18, [56]),
        (LevelExitSimulator(), 19, []),
        (GateSimulator(open_steps=(), freeze_steps=200), 0, []),
    ],
)
def test_pause_cell_requires_level_transition(simulator, delay, expected_steps):
    actions = bytes([STAY] * delay + [RIGHT] * (64 - delay))  # freezes at step delay + 6; the check is at step 56
    visits = _Explorer(make_job(), simulator)._run_segment(START_STATE, actions).visits
    assert [len(visit.state.actions) for visit in visits if visit.is_safe and visit.state.pause_count] == expected_steps


def test_static_room_is_not_a_pause():
    explorer = _Explorer(make_job(), StaticRoomSimulator())
    segment = explorer._run_segment(START_STATE, bytes([RIGHT] * 6 + [STAY] * 58))
    assert segment.survived_steps == 6
    assert not any(visit.state.pause_count for visit in segment.visits)
    # The pause check changes neither the state nor the step count.
    assert segment.end_state.snapshot == bytes([6, 64, 0])
    assert len(explorer.logged_positions) == 64


@pytest.mark.parametrize("freeze_steps", [0, 10])
def test_safe_states_replay_from_their_actions(freeze_steps):
    simulator = GateSimulator(freeze_steps=freeze_steps)
    max_x = 0
    for seed in range(30):
        results, positions = make_job(seed=seed)(simulator)
        assert len(positions) == 64
        for state in (visit.state for result in results for visit in result.visits if visit.is_safe):
            simulator.restore_snapshot(START_STATE.snapshot)
            for action in state.actions:
                simulator.apply_action(action)
            assert simulator.save_snapshot() == state.snapshot
            assert not simulator.dead_steps
            max_x = max(max_x, simulator.x)
    assert max_x == 19
