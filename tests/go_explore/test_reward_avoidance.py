"""Reward avoidance and no-op probes."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import SMALL_FRAMES, compute_fingerprint, make_smoke_config
from wanderlust import Experiment
from wanderlust.envs.factory import describe_env
from wanderlust.go_explore import reward_avoidance
from wanderlust.go_explore.archive import Archive, Cell
from wanderlust.go_explore.cells import CellMapper, PlayerPosition
from wanderlust.go_explore.exploration import ArchiveState, ExplorationJob
from wanderlust.go_explore.exploration_phase import ExplorationPhase
from wanderlust.go_explore.player_detection import PlayerColour
from wanderlust.go_explore.reward_avoidance import AvoidedRewardSchedule
from wanderlust.go_explore.settings import ExplorationPhaseSettings
from wanderlust.go_explore.trajectory import Trajectory
from wanderlust.storage.checkpoints import CheckpointStore

DOOR_REWARD = 300


class TimerSimulator:
    """Static until step 170, which gives 100 points and changes the scene. From then on, one pixel blinks."""

    time_step = 0

    def restore_initial_state(self):
        self.time_step = 0

    def restore_snapshot(self, snapshot):
        self.time_step = int.from_bytes(snapshot)

    def save_snapshot(self):
        return self.time_step.to_bytes(2)

    def apply_action(self, action):
        self.time_step += 1
        return 100 * (self.time_step == 170), False

    def get_lives(self):
        return 1

    def get_palette_screens(self):
        screens = np.full((1, 21, 20), self.time_step >= 170, np.uint8)
        screens[0, 0, 0] = 7
        screens[0, 20, 0] = self.time_step >= 170 and self.time_step % 2
        return screens

    def get_position(self):
        return 0, 0, 0


def make_avoiding_cell(scene, **fields):
    return Cell(scene, avoided_reward=DOOR_REWARD, **fields)


def make_archive(*cells, max_bytes=10**9):
    archive = Archive(ranked=True, max_bytes=max_bytes)
    for cell in cells:
        archive.insert_if_better(cell, ArchiveState(b"snapshot", b"", PlayerPosition(1, 2), cell.positive_return))
    return archive


def sample_entries(archive, entry_count, avoided_reward):
    return archive.sample_entries(entry_count, np.random.default_rng(0), avoided_reward)


def test_schedule_cycles_through_repeated_rewards():
    schedule = AvoidedRewardSchedule()
    actual = []
    for _ in range(4):
        schedule.select_next_reward(0, [0, 1000, 300, 100, 0, -50, 200, -50, 300, 100, 1000])
        actual.append(schedule.avoided_reward)
    assert actual == [300, 1000, 0, 300]


def test_progress_resets_schedule_timeout(monkeypatch):
    monkeypatch.setattr(reward_avoidance, "_TIMEOUT_STEPS", 10)
    schedule = AvoidedRewardSchedule()
    assert schedule.check_progress_timeout(50, 7)
    schedule.select_next_reward(50, [1, 1])
    actual = [schedule.check_progress_timeout(*update) for update in ((55, 1), (64, 1), (66, 2), (75, 2), (76, 2))]
    assert actual == [False, False, False, False, True]


def test_partition_samples_min_count_per_tile():
    archive = make_archive(
        Cell(0, positive_return=900),
        make_avoiding_cell(0, positive_return=100),
        make_avoiding_cell(0, positive_return=0),
        make_avoiding_cell(0, positive_return=400, avoided_reward_count=1),  # opened a door, and returned
        make_avoiding_cell(0, tile=1, positive_return=400, avoided_reward_count=1),  # behind the door
    )
    assert archive.compute_probabilities().tolist() == [1, 0, 0, 0, 0]
    by_weight = np.array([0, 1, 0.16, 0, 1]) / 2.16
    by_room = np.array([0, 1 / 1.16, 0.16 / 1.16, 0, 1]) / 2
    assert archive.compute_probabilities(DOOR_REWARD) == pytest.approx((by_weight + by_room) / 2)
    states = [state for _, state in sample_entries(archive, 50, DOOR_REWARD)]
    assert {(state.avoided_reward, state.avoided_reward_count) for state in states} == {(300, 0), (300, 1)}


def test_frontier_has_half_of_the_probability():
    best_cells = [make_avoiding_cell(scene, positive_return=100) for scene in range(3)]
    other_cells = [*(make_avoiding_cell(0, tile=tile) for tile in range(4)), make_avoiding_cell(1, tile=1)]
    archive = make_archive(*best_cells, *other_cells)
    archive.increment_visits(best_cells[:1])
    frontier = np.array([3 / 4 / 2**2, 1 / 2, 0, 0, 0, 0, 0, 0])  # the fraction of unreached tiles / (1 + visits)²
    by_weight = np.array([1 / 4, 1, 1, *[0.16] * 5])
    by_room = by_weight / np.array([0.89, 1.16, 1, 0.89, 0.89, 0.89, 0.89, 1.16]) / 3
    ranked = (by_weight / by_weight.sum() + by_room) / 2
    assert archive.compute_probabilities(DOOR_REWARD) == pytest.approx((ranked + frontier / frontier.sum()) / 2)


def test_avoiding_cell_keeps_shortest_trajectory():
    archive = make_archive()
    for length, score in ((9, 1000), (5, 0), (7, 2000)):
        state = ArchiveState(b"snapshot", bytes(length), PlayerPosition(1, 2), score)
        archive.insert_if_better(make_avoiding_cell(0), state)
    ((_, state),) = sample_entries(archive, 1, DOOR_REWARD)
    assert len(state.actions) == 5


def test_noop_probe_runs_once_per_partition():
    simulator = TimerSimulator()
    env_descriptor = SimpleNamespace(open_simulator=lambda: contextlib.nullcontext(simulator), max_episode_steps=1000)
    phase = ExplorationPhase(ExplorationPhaseSettings(), env_count=1)
    phase._reset_archive(CellMapper([PlayerColour(7)], (21, 20)), uses_time_cells=False)

    def probe_initial_scene():
        cell, _ = phase._insert_initial_state(simulator)
        for _ in range(16):
            phase.archive.increment_visits([cell])
        phase._run_noop_probe(env_descriptor)

    probe_initial_scene()
    assert phase.best_trajectory[:2] == (100, bytes(170))
    assert (1, 100) in {(cell.scene, cell.positive_return) for cell, _ in sample_entries(phase.archive, 20, 0)}

    probe_initial_scene()
    assert simulator.time_step == 0

    phase._schedule.select_next_reward(0, [1, 10, 10])
    probe_initial_scene()
    assert 1 in {cell.scene for cell, _ in sample_entries(phase.archive, 20, 10)}


def test_uncounted_reward_still_creates_a_visit():
    simulator = TimerSimulator()
    simulator.get_palette_screens = lambda: np.zeros((1, 21, 20), np.uint8)
    job = ExplorationJob(
        cell_mapper=CellMapper([PlayerColour(7)], (21, 20)),
        start_states=[ArchiveState(simulator.save_snapshot(), b"", PlayerPosition(), avoided_reward=10)],
        step_count=172,
        action_count=1,
        repeat_probability=1,
        max_noop_steps=0,
        max_episode_steps=1000,
        seed=0,
    )
    (result,), _ = job(simulator)
    scoring_states = [visit.state for visit in result.visits if visit.state.score]
    assert [(len(state.actions), state.positive_return) for state in scoring_states] == [(170, 0)]


@pytest.mark.parametrize(
    ("new_cell", "is_progress"),
    [
        (make_avoiding_cell(0, tile=1, positive_return=100), False),
        (make_avoiding_cell(0, positive_return=400, avoided_reward_count=1), False),
        (Cell(1, positive_return=900), False),
        (make_avoiding_cell(0, positive_return=200), True),
        (make_avoiding_cell(1), True),
    ],
)
def test_progress_is_new_room_or_higher_return(new_cell, is_progress):
    cell = make_avoiding_cell(0, positive_return=100)
    initial_progress = make_archive(cell).compute_progress(DOOR_REWARD)
    assert (make_archive(cell, new_cell).compute_progress(DOOR_REWARD) != initial_progress) == is_progress


def test_eviction_keeps_best_cell_per_partition():
    cells = [Cell(0, positive_return=value, avoided_reward=reward) for reward in (0, 300) for value in range(5)]
    archive = make_archive(*cells, max_bytes=1)
    archive.evict_cells()
    assert [sample_entries(archive, 1, reward)[0][0] for reward in (0, 300)] == cells[4::5]


@pytest.mark.usefixtures("few_probes")
def test_atari_counts_rewards_and_resumes_exactly(tmp_path, monkeypatch):
    egg_reward = 10  # the smallest reward in Alien
    select_next_reward = AvoidedRewardSchedule.select_next_reward
    monkeypatch.setattr(
        AvoidedRewardSchedule,
        "select_next_reward",
        lambda schedule, step, _: select_next_reward(schedule, step, [1, egg_reward, egg_reward]),
    )

    def train_until_step(directory_name, steps):
        phase_settings = {"search_steps": 768, "rollout": 64, "try_steps": 32, "thrift_after": 256}
        settings = {"go_explore": phase_settings, "env.count": 2, **SMALL_FRAMES}
        config = make_smoke_config(tmp_path / directory_name, "Alien", agent="go_explore", steps=steps, **settings)
        return Experiment(config).run().folder

    uninterrupted_directory = train_until_step("uninterrupted", 768)
    checkpoint = CheckpointStore(uninterrupted_directory).load_latest_checkpoint(for_resume=True)
    archive = make_archive()
    archive.load_state_dict(checkpoint["agent"]["learners"]["search"]["archive"])
    entries = sample_entries(archive, 12, egg_reward)
    with describe_env("Alien").open_simulator() as simulator:
        egg_counts = [
            Trajectory(0, state.actions, []).replay_rewards(simulator).count(egg_reward) for _, state in entries
        ]
    assert [cell.avoided_reward_count for cell, _ in entries] == egg_counts
    assert max(egg_counts) > 1
    assert not any(cell.positive_return for cell, _ in entries)

    for steps in (256, 512, 768):
        resumed_directory = train_until_step("resumed", steps)
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(uninterrupted_directory)
