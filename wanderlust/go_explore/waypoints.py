"""Converts a trajectory to a sequence of waypoints, against which a policy's progress is measured."""

import collections
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wanderlust.envs.simulator import Simulator
from wanderlust.go_explore.cells import CellMapper, PlayerPosition, SceneIndex
from wanderlust.go_explore.exploration import NOOP, SAFETY_STEPS
from wanderlust.go_explore.trajectory import Trajectory

_MAX_ADVANCE = 20  # waypoints in one step; a more distant match is likely to be another room that looks identical
_START_INTERVAL = 8  # trajectory steps between start states, each of which stores a snapshot
_DELAY_INTERVAL = 4  # no-op steps between the delayed variants of a start state
_UNIFORM_FRACTION = 0.4  # of the start probability, so that learned parts of the trajectory are not forgotten
_STARTS_PER_FAILURE = 3  # a failure raises the weight of this many start states before it, to train the approach
_BEYOND_HORIZON_WEIGHT = 0.1  # the policy then learns the trajectory from its start, and its score rises steadily


class WaypointPosition(NamedTuple):
    """An episode's position on a `WaypointSequence`. Checkpoints store the fields in this order."""

    waypoint: int = 0
    segment: int = 0  # the number of the trajectory's positive rewards that the episode has collected


class StartState(NamedTuple):
    snapshot: bytes
    position: WaypointPosition


class Demonstration(NamedTuple):
    """A trajectory's waypoints, and its steps for behaviour cloning."""

    waypoint_sequence: WaypointSequence
    observations: np.ndarray  # (steps, *observation shape)
    actions: np.ndarray  # (steps,)
    waypoint_indices: np.ndarray  # (steps,), ascending


class _WaypointCell(NamedTuple):
    segment: int
    scene: int
    tile: int
    screen_x: int
    screen_y: int


class _ReplayedStep(NamedTuple):
    """A state of the trajectory, and the reward of the action taken in it."""

    cell: _WaypointCell
    snapshot: bytes
    observation: np.ndarray
    reward: float


class WaypointSequence:
    """A trajectory's cells in the order of their first visits, divided into segments by its positive rewards.

    Each of these rewards is also a waypoint. An episode enters the next segment only by collecting that reward.
    """

    def __init__(self, cell_mapper: CellMapper) -> None:
        self.cell_mapper = cell_mapper
        self.scene_index = SceneIndex(cell_mapper)
        self.start_states: list[StartState] = []
        self.dwell_steps: collections.Counter[int] = collections.Counter()  # trajectory steps at each waypoint
        self._delayed_starts: dict[int, list[StartState]] = {}  # by index into `start_states`
        self._screen_offsets: list[tuple[int, int]] = []  # (screen_x, screen_y) of each waypoint
        # The waypoints at each (segment, scene, tile). There are several if rooms look identical.
        self._waypoints_by_tile: dict[tuple[int, int, int], list[int]] = collections.defaultdict(list)
        self._segment_ends: list[tuple[float, int]] = []  # the reward that ends each segment, and its waypoint

    @property
    def waypoint_count(self) -> int:
        return len(self._screen_offsets)

    @classmethod
    def build_demonstration(
        cls, trajectory: Trajectory, simulator: Simulator, action_count: int, remove_loops: bool
    ) -> Demonstration:
        """Replay `trajectory` in `simulator`, which has `action_count` actions.

        With `remove_loops`, steps that return to a cell of the same segment yield no waypoints, start states or
        cloning samples, and only add to `dwell_steps`. A randomly found trajectory has many such loops.
        """
        trajectory.check_replay(simulator, action_count)
        simulator.restore_initial_state()
        sequence = cls(CellMapper(trajectory.player_colours, simulator.get_grayscale_screen().shape))
        steps = list(sequence._replay_steps(trajectory, simulator))
        step_indices = _erase_loops([step.cell for step in steps]) if remove_loops else list(range(len(steps)))
        visited_cells = set()
        waypoint_indices = []
        for sample_index, (previous_index, step_index) in enumerate(itertools.pairwise([-1, *step_indices])):
            step = steps[step_index]
            cell = step.cell
            if cell not in visited_cells:
                visited_cells.add(cell)
                sequence._waypoints_by_tile[cell.segment, cell.scene, cell.tile].append(sequence.waypoint_count)
                sequence._screen_offsets.append((cell.screen_x, cell.screen_y))
            waypoint = sequence.waypoint_count - 1
            sequence.dwell_steps[waypoint] += step_index - previous_index
            waypoint_indices.append(waypoint)
            if sample_index % _START_INTERVAL == 0:
                position = WaypointPosition(waypoint, len(sequence._segment_ends))
                sequence.start_states.append(StartState(step.snapshot, position))
            if step.reward > 0:
                sequence._segment_ends.append((step.reward, sequence.waypoint_count))
                sequence._screen_offsets.append((cell.screen_x, cell.screen_y))
        observations = np.stack([steps[index].observation for index in step_indices])
        actions = np.array(list(trajectory.actions), np.int64)[step_indices]
        return Demonstration(sequence, observations, actions, np.array(waypoint_indices))

    def add_delayed_starts(self, simulator: Simulator, max_delay: int) -> None:
        """Add variants of each start state after up to `max_delay` no-op steps in `simulator`.

        The trajectory reaches each periodic hazard in one phase, but a policy can reach it in any. A variant is added
        only if no reward or death occurs until `SAFETY_STEPS` after it.
        """
        for index, start_state in enumerate(self.start_states):
            simulator.restore_snapshot(start_state.snapshot)
            life_count = simulator.get_lives()
            snapshots = []
            for _ in range(max_delay + SAFETY_STEPS):
                reward, game_over = simulator.apply_action(NOOP)
                if reward or game_over or simulator.get_lives() < life_count:
                    break
                snapshots.append(simulator.save_snapshot())
            safe_snapshots = snapshots[_DELAY_INTERVAL - 1 : -SAFETY_STEPS : _DELAY_INTERVAL]
            self._delayed_starts[index] = [start_state._replace(snapshot=snapshot) for snapshot in safe_snapshots]

    def sample_start_state(self, probabilities: np.ndarray, rng: np.random.Generator) -> StartState:
        """Sample one of `start_states` with `probabilities`, and then one of its delays uniformly."""
        index = int(rng.choice(len(probabilities), p=probabilities))
        variants = [self.start_states[index], *self._delayed_starts.get(index, ())]
        return variants[rng.integers(len(variants))]

    def is_complete(self, position: WaypointPosition) -> bool:
        """Return whether an episode at `position` has collected all of the trajectory's rewards."""
        return position.segment == len(self._segment_ends)

    def advance_position(
        self, position: WaypointPosition, scene: int | None, tile: int, reward: float, is_respawning: bool
    ) -> WaypointPosition:
        """Return the successor of `position` after a step that gave `reward`, and ended on `tile` of `scene`.

        The nearest matching waypoint is selected, and without a match the position is unchanged. If `is_respawning`,
        the match can be at any distance within the segment.
        """
        waypoint, segment = position
        if segment < len(self._segment_ends):
            end_reward, end_waypoint = self._segment_ends[segment]
            if reward == end_reward and end_waypoint <= waypoint + 2 * _MAX_ADVANCE:
                return WaypointPosition(end_waypoint, segment + 1)
        matches = self._waypoints_by_tile.get((segment, -1 if scene is None else scene, tile), ())
        reachable = [match for match in matches if is_respawning or self._is_reachable(waypoint, match)]
        return WaypointPosition(min(reachable, key=lambda match: abs(match - waypoint), default=waypoint), segment)

    def compute_start_probabilities(self, failure_counts: np.ndarray, horizon: float = np.inf) -> np.ndarray:
        """Return the probability of each start state, given the recent `failure_counts` (waypoint_count,).

        Start states beyond the waypoint `horizon` are downweighted.
        """
        start_waypoints = np.array([start_state.position.waypoint for start_state in self.start_states])
        preceding_starts = np.searchsorted(start_waypoints, np.arange(self.waypoint_count), "right") - 1
        start_failure_counts = sum(
            np.bincount((preceding_starts - offset).clip(0), failure_counts, len(self.start_states))
            for offset in range(_STARTS_PER_FAILURE)
        )
        horizon_weights = np.where(start_waypoints <= horizon, 1, _BEYOND_HORIZON_WEIGHT)
        failure_weights = (start_failure_counts + 1e-9) * horizon_weights
        return np.asarray(
            _UNIFORM_FRACTION * horizon_weights / horizon_weights.sum()
            + (1 - _UNIFORM_FRACTION) * failure_weights / np.sum(failure_weights)
        )

    def _is_reachable(self, source: int, target: int) -> bool:
        """Return whether one step can lead from the waypoint `source` to `target`. A fall can lead to any earlier
        waypoint of the same room, but not into an earlier room that only looks identical."""
        if abs(target - source) <= _MAX_ADVANCE:
            return True
        return target < source and self._screen_offsets[target] == self._screen_offsets[source]

    def _replay_steps(self, trajectory: Trajectory, simulator: Simulator) -> Iterator[_ReplayedStep]:
        mapper = self.cell_mapper
        segment = 0
        position = PlayerPosition()
        observation = simulator.start_episode()
        for action in trajectory.actions:
            position = mapper.track_player(simulator, position)
            scene = self.scene_index.find_or_add_scene(mapper.compute_descriptor(simulator))
            cell = _WaypointCell(segment, scene, mapper.compute_tile(position), position.screen_x, position.screen_y)
            snapshot = simulator.save_snapshot()
            reward, _ = simulator.apply_action(action)
            yield _ReplayedStep(cell, snapshot, observation, reward)
            if reward > 0:
                segment += 1
            observation = simulator.compute_observation()


def _erase_loops(cells: Sequence[Hashable]) -> list[int]:
    """Return the indices into `cells` that remain after loop erasure: on entering a cell, skip to its last run of
    consecutive steps."""
    runs = [(cell, list(indices)) for cell, indices in itertools.groupby(range(len(cells)), cells.__getitem__)]
    last_run_indices = {cell: run_index for run_index, (cell, _) in enumerate(runs)}
    remaining_indices = []
    run_index = 0
    while run_index < len(runs):
        cell, _ = runs[run_index]
        run_index = last_run_indices[cell]
        remaining_indices += runs[run_index][1]
        run_index += 1
    return remaining_indices
