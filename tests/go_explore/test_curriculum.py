"""Waypoints and the curriculum, on a simulator that is small enough to compute the expected values by hand."""

import numpy as np
import pytest

from wanderlust.envs.buffers import OUTCOME_DTYPE
from wanderlust.go_explore import waypoints
from wanderlust.go_explore.curriculum import EpisodeProgress, WaypointCurriculum
from wanderlust.go_explore.player_detection import PlayerColour
from wanderlust.go_explore.trajectory import Trajectory
from wanderlust.go_explore.waypoints import WaypointPosition, WaypointSequence

LEFT, STAY, RIGHT = range(3)


class CorridorSimulator:
    """20 pixels wide, so that each pixel is a tile. The key at x = 5 gives 100, and opens the door at x = 1 for 300."""

    def __init__(self):
        self.restore_initial_state()

    def restore_initial_state(self):
        self.x = 3
        self.reward_count = 0
        self.lives = 3

    reset_with_noops = restore_initial_state

    def apply_action(self, action):
        self.x += action - 1
        takes_key = self.x == 5 and self.reward_count == 0
        opens_door = self.x == 1 and self.reward_count == 1
        self.reward_count += takes_key or opens_door
        return 100.0 * takes_key + 300.0 * opens_door, False

    def get_palette_screens(self):
        screens = np.zeros((1, 21, 20), np.uint8)
        screens[0, 0, self.x] = 7
        return screens

    start_episode = get_palette_screens
    compute_observation = get_palette_screens

    def get_grayscale_screen(self):
        return self.get_palette_screens()[0]

    def get_lives(self):
        return self.lives

    def save_snapshot(self):
        return bytes([self.x, self.reward_count])

    def restore_snapshot(self, snapshot):
        self.x, self.reward_count = snapshot


def build_demonstration(score, actions, remove_loops, simulator_class=CorridorSimulator):
    trajectory = Trajectory(score, bytes(actions), [PlayerColour(7)])
    return WaypointSequence.build_demonstration(trajectory, simulator_class(), 3, remove_loops)


@pytest.fixture
def sequence(monkeypatch):
    monkeypatch.setattr(waypoints, "_START_INTERVAL", 4)
    demonstration = build_demonstration(400, [RIGHT, STAY, RIGHT, LEFT, LEFT, LEFT, LEFT], remove_loops=False)
    assert demonstration.observations[:, 0, 0].argmax(1).tolist() == [3, 4, 4, 5, 4, 3, 2]
    assert demonstration.waypoint_indices.tolist() == [0, 1, 1, 3, 4, 5, 6]
    return demonstration.waypoint_sequence


def run_curriculum(sequence, actions, start_probabilities=None, timeout_steps=9, simulator=None, progress=None):
    simulator = simulator or CorridorSimulator()
    curriculum = WaypointCurriculum(
        sequence,
        start_probabilities,
        waypoint_reward=0.25,
        death_penalty=0.5,
        timeout_steps=timeout_steps,
        rng=np.random.default_rng(0),
        progress=progress or EpisodeProgress(lives=3),
    )
    outcomes = np.zeros(len(actions), OUTCOME_DTYPE)
    for action, outcome in zip(actions, outcomes, strict=True):
        outcome["score"], _ = simulator.apply_action(action)
        outcome["reward"] = outcome["score"] > 0
        curriculum.process_step(simulator, outcome)
    return outcomes, curriculum


def test_waypoints_are_cells_and_rewards(sequence):
    assert sequence.waypoint_count == 8  # x = 3, 4, the key, 5, 4, 3, 2, the door
    assert [state.position for state in sequence.start_states] == [WaypointPosition(0, 0), WaypointPosition(4, 1)]


def test_loop_removal_preserves_dwell_steps():
    # The player is at x = 3 2 3 4 3 3 4 4, and then with the key at 5 6 5 4 3 2.
    actions = [LEFT, RIGHT, RIGHT, LEFT, STAY, RIGHT, STAY, RIGHT, RIGHT, LEFT, LEFT, LEFT, LEFT, LEFT]
    demonstration = build_demonstration(400, actions, remove_loops=True)
    assert demonstration.observations[:, 0, 0].argmax(1).tolist() == [3, 3, 4, 4, 5, 4, 3, 2]
    assert demonstration.actions.tolist() == [STAY, RIGHT, STAY, RIGHT, LEFT, LEFT, LEFT, LEFT]
    assert demonstration.waypoint_sequence.waypoint_count == 8
    assert demonstration.waypoint_sequence.dwell_steps == {0: 6, 1: 2, 3: 3, 4: 1, 5: 1, 6: 1}
    assert build_demonstration(400, actions, remove_loops=False).waypoint_sequence.waypoint_count == 10


@pytest.mark.parametrize(
    ("waypoint", "tile", "is_respawning", "expected"),
    [(25, 0, False, 17), (25, 12, False, 25), (17, 19, False, 16), (25, 12, True, 9)],
)
def test_advance_between_identical_rooms(monkeypatch, waypoint, tile, is_respawning, expected):
    class IdenticalRoomsSimulator(CorridorSimulator):
        """The right edge leads to the left edge of an identical room."""

        def apply_action(self, action):
            self.x = (self.x + action - 1) % 20
            return 0, False

    # Waypoints 0 to 16 are x = 3 to 19 in the first room, and 17 to 25 are x = 0 to 8 in the second.
    sequence = build_demonstration(0, [RIGHT] * 26, True, IdenticalRoomsSimulator).waypoint_sequence
    monkeypatch.setattr(waypoints, "_MAX_ADVANCE", 2)
    actual = sequence.advance_position(WaypointPosition(waypoint), 0, tile, 0, is_respawning)
    assert actual == WaypointPosition(expected)


@pytest.mark.parametrize(
    ("event", "event_step", "expected_delays"),
    [
        ("death", 99, {0, 4, 8, 12}),
        ("death", 17, {0, 4, 8}),
        ("death", 16, {0, 4}),
        ("reward", 16, {0, 4}),
        ("game_over", 3, {0}),
    ],
)
def test_delayed_starts_keep_safety_margin(sequence, event, event_step, expected_delays):
    class TimedEventSimulator(CorridorSimulator):
        """Appends the number of steps since the last restore to its snapshots."""

        def restore_snapshot(self, snapshot):
            self.start_snapshot = snapshot
            self.step_count = 0
            self.lives = 3

        def apply_action(self, action):
            self.step_count += 1
            current_event = event if self.step_count == event_step else None
            self.lives -= current_event == "death"
            return float(current_event == "reward"), current_event == "game_over"

        def save_snapshot(self):
            return self.start_snapshot + bytes([self.step_count])

    sequence.add_delayed_starts(TimedEventSimulator(), max_delay=12)
    rng = np.random.default_rng(0)
    states = {sequence.sample_start_state(np.array([0.0, 1.0]), rng) for _ in range(50)}
    assert {(state.snapshot[:2], state.position) for state in states} == {sequence.start_states[1]}
    assert {sum(state.snapshot[2:]) for state in states} == expected_delays


def test_waypoint_reward_is_symmetric(sequence):
    actions = [RIGHT, LEFT, LEFT, RIGHT, RIGHT, RIGHT, LEFT, LEFT, RIGHT, LEFT, LEFT, LEFT]
    outcomes, _ = run_curriculum(sequence, actions)
    assert outcomes["reward"].tolist() == [0.25, -0.25, 0, 0, 0.25, 1.25, 0.5, 0.25, -0.25, 0.25, 0.25, 1.25]
    assert not outcomes["restored"].any()
    assert not outcomes["game_over"].any()


def test_no_progress_timeout_truncates(sequence):
    # The timeout is 3 steps, since the demonstration spends 2 at waypoint 1.
    outcomes, curriculum = run_curriculum(sequence, [RIGHT, LEFT, RIGHT, STAY], timeout_steps=1)
    assert curriculum.failure_waypoints == [1]
    assert outcomes["truncated"].tolist() == outcomes["game_over"].tolist() == [False, False, False, True]


def test_lost_life_is_terminal_but_not_game_over(sequence):
    (outcome,), _ = run_curriculum(sequence, [STAY], progress=EpisodeProgress(lives=4))
    assert outcome["terminated"]
    assert not outcome["game_over"]
    assert outcome["reward"] == -0.5


def test_restored_episode_ends_at_last_waypoint(sequence):
    start_state = sequence.start_states[1]
    simulator = CorridorSimulator()
    simulator.restore_snapshot(start_state.snapshot)
    progress = EpisodeProgress(
        WaypointPosition(4, 1), recent_states=[start_state], start_waypoint=4, max_waypoint=4, lives=3
    )
    outcomes, curriculum = run_curriculum(
        sequence, [LEFT] * 3, np.array([0.5, 0.5]), simulator=simulator, progress=progress
    )
    assert outcomes["restored"].all()
    assert outcomes["game_over"].tolist() == [False, False, True]

    restored_states = set()
    for _ in range(20):
        curriculum.restore_start_state(simulator)
        restored_states.add((simulator.x, simulator.reward_count, curriculum.progress.position))
    assert restored_states == {(3, 0, WaypointPosition(0, 0)), (4, 1, WaypointPosition(4, 1))}


def test_start_probabilities_follow_failures(sequence):
    assert sequence.compute_start_probabilities(np.zeros(8)) == pytest.approx([0.5, 0.5])
    assert sequence.compute_start_probabilities(np.eye(8)[3]) == pytest.approx([0.8, 0.2])
    assert sequence.compute_start_probabilities(np.eye(8)[4]) == pytest.approx([0.2 + 0.6 * 2 / 3, 0.2 + 0.6 / 3])


def test_starts_beyond_horizon_are_downweighted(sequence):
    assert sequence.compute_start_probabilities(np.zeros(8), horizon=4) == pytest.approx([0.5, 0.5])
    expected = 0.4 * np.array([10, 1]) / 11 + 0.6 * np.array([20, 1]) / 21
    assert sequence.compute_start_probabilities(np.eye(8)[4], horizon=3) == pytest.approx(expected)


def test_check_replay_rejects_mismatches():
    with pytest.raises(ValueError, match="has score 400, but its replay scores 100"):
        Trajectory(400, bytes([RIGHT, RIGHT]), []).check_replay(CorridorSimulator(), 3)
    with pytest.raises(ValueError, match="contains action 3"):
        Trajectory(0, bytes([3]), []).check_replay(CorridorSimulator(), 3)
