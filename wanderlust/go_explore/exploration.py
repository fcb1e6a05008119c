"""Go-Explore's "explore" step, which runs in a worker process: random actions from restored snapshots."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wanderlust.envs.simulator import Simulator
from wanderlust.go_explore.cells import CellMapper, PlayerPosition
from wanderlust.go_explore.player_detection import is_paused

SAFETY_STEPS = 8  # a state is safe once the player has survived this many further steps, which excludes fatal falls
NOOP = 0

# The archive stores the shortest trajectory to each cell, so all explorations from a cell meet a periodic hazard in
# the same phase. A retry rewinds, waits, and replays the same actions, which shifts that phase.
_RETRY_PROBABILITY = 0.7  # the probability of a retry after a death; otherwise another cell is explored
_REWIND_STEPS_RANGE = (2, 10)  # the minimum distance from the death to the retry's start state, inclusive
_WAIT_INCREMENT_RANGE = (4, 8)  # no-op steps that each retry adds to the wait, inclusive
_MIN_SURVIVAL_INCREASE = 3  # steps by which a retry must outlast the death to count as a success

_MAX_PAUSE_COUNT = 16  # bounds the cells of a screen that stays frozen indefinitely
_POSITION_NOISE = 2  # pixels by which the detected position of a stationary player can vary


class ArchiveState(NamedTuple):
    """An emulator state, and the trajectory from the initial state to it. Checkpoints store the fields in order."""

    snapshot: bytes
    actions: bytes
    position: PlayerPosition
    score: float = 0
    positive_return: float = 0  # the sum of the positive rewards, which approximates the player's inventory
    pause_count: int = 0  # consecutive explorations that ended in a pause of the game, such as its opening music
    avoided_reward: float = 0  # 0 for none. Otherwise only smaller rewards add to `positive_return`.
    avoided_reward_count: int = 0  # how often the trajectory has collected the avoided reward


class CellVisit(NamedTuple):
    """The first step of an exploration in a cell."""

    state: ArchiveState
    descriptor: np.ndarray  # the same object as in the previous visit, unless the scene may have changed
    is_safe: bool


class ExplorationResult(NamedTuple):
    """The outcome of exploring from one start state, including its retries."""

    visits: list[CellVisit]
    died: bool


class _Segment(NamedTuple):
    """The steps from one snapshot until a death or the last action."""

    start_state: ArchiveState
    planned_actions: bytes  # includes those that a death left unused
    visits: list[CellVisit]
    end_state: ArchiveState
    # Steps until the last change of the screen. Pitfall, for example, freezes for about 30 steps before the life
    # counter falls.
    survived_steps: int
    died: bool


@dataclass(frozen=True)
class ExplorationJob:
    """Takes exactly `step_count` steps. After a death it continues from the next of `start_states`, cyclically."""

    cell_mapper: CellMapper
    start_states: list[ArchiveState]
    step_count: int
    action_count: int
    repeat_probability: float  # the probability of repeating the previous action
    max_noop_steps: int  # the maximum number of no-op steps before a retry
    max_episode_steps: int
    seed: int

    def __call__(self, simulator: Simulator) -> tuple[list[ExplorationResult], list[tuple[int, int, int]]]:
        """Return the result of each exploration in `simulator`, and the (room, x, y) of each step. The latter come
        from the RAM, so only the logs may use them."""
        explorer = _Explorer(self, simulator)
        results: list[ExplorationResult] = []
        while explorer.remaining_steps:
            start_state = self.start_states[len(results) % len(self.start_states)]
            results.append(explorer.explore_from_state(start_state))
        return results, explorer.logged_positions


class _Explorer:
    def __init__(self, job: ExplorationJob, simulator: Simulator) -> None:
        self._job = job
        self._simulator = simulator
        self._rng = np.random.default_rng(job.seed)
        self.logged_positions: list[tuple[int, int, int]] = []

    @property
    def remaining_steps(self) -> int:
        return self._job.step_count - len(self.logged_positions)

    def explore_from_state(self, start_state: ArchiveState) -> ExplorationResult:
        rng = self._rng
        run_indices = np.cumsum(rng.random(self.remaining_steps) >= self._job.repeat_probability)
        actions = rng.integers(self._job.action_count, size=len(run_indices) + 1)[run_indices].astype(np.uint8)
        segment = self._run_segment(start_state, actions.tobytes())
        visits = list(segment.visits)
        while segment.died and rng.random() < _RETRY_PROBABILITY and (retry := self._retry_segment(segment, visits)):
            segment = retry
        return ExplorationResult(visits, segment.died)

    def _retry_segment(self, failed_segment: _Segment, visits: list[CellVisit]) -> _Segment | None:
        """Rewind to shortly before the death in `failed_segment`, and replay its actions after increasingly long waits.

        Append the new visits to `visits`. Return the first segment that outlasts the death, or None.
        """
        death_step = len(failed_segment.start_state.actions) + failed_segment.survived_steps + 1
        max_start_step = death_step - self._rng.integers(*_REWIND_STEPS_RANGE, endpoint=True)
        earlier_visits = [
            visit
            for visit in failed_segment.visits
            if visit.state.snapshot and len(visit.state.actions) <= max_start_step
        ]
        state = earlier_visits[-1].state if earlier_visits else failed_segment.start_state
        actions = failed_segment.planned_actions[len(state.actions) - len(failed_segment.start_state.actions) :]
        required_steps = death_step - len(state.actions) + _MIN_SURVIVAL_INCREASE
        noop_steps = 0
        while True:
            increment = int(self._rng.integers(*_WAIT_INCREMENT_RANGE, endpoint=True))
            noop_steps += increment
            if noop_steps > self._job.max_noop_steps or increment + required_steps > self._compute_max_steps(state):
                return None
            wait_segment = self._run_segment(state, bytes([NOOP] * increment))
            if wait_segment.died:
                return None
            state = wait_segment.end_state
            retry = self._run_segment(state, actions)
            if earlier_visits and noop_steps - increment < SAFETY_STEPS <= noop_steps and retry.survived_steps:
                visits.append(earlier_visits[-1]._replace(is_safe=True))  # the player has survived the wait there
            visits += retry.visits
            if retry.survived_steps >= required_steps:
                return retry

    def _compute_max_steps(self, start_state: ArchiveState) -> int:
        return min(self.remaining_steps, self._job.max_episode_steps - len(start_state.actions))

    def _run_segment(self, start_state: ArchiveState, actions: bytes) -> _Segment:
        """Restore `start_state`, and apply `actions` until a death or a step limit."""
        simulator = self._simulator
        mapper = self._job.cell_mapper
        actions = actions[: self._compute_max_steps(start_state)]
        _, _, position, score, positive_return, start_pause_count, avoided_reward, avoided_reward_count = start_state

        simulator.restore_snapshot(start_state.snapshot)
        life_count = simulator.get_lives()
        descriptor = mapper.compute_descriptor(simulator)
        previous_screen = simulator.get_palette_screens()[-1].tobytes()
        visited_keys: set[tuple[float, ...]] = set()  # the keys of the visited cells in the current scene
        candidates: list[tuple[int, ArchiveState, np.ndarray]] = []  # the step, state and descriptor of each visit
        survived_steps = 0
        scene_change_step = 0
        died = False

        def make_state(snapshot: bytes, pause_count: int = 0) -> ArchiveState:
            trajectory = start_state.actions + actions[:step]
            return ArchiveState(
                snapshot,
                trajectory,
                position,
                score,
                positive_return,
                pause_count,
                avoided_reward,
                avoided_reward_count,
            )

        for step, action in enumerate(actions, start=1):
            reward, game_over = simulator.apply_action(action)
            score += reward
            if 0 < reward < (avoided_reward or math.inf):
                positive_return += reward
            if 0 < reward == avoided_reward:
                avoided_reward_count += 1
            position = mapper.track_player(simulator, position)
            self.logged_positions.append(simulator.get_position())

            new_descriptor = mapper.compute_descriptor(simulator)
            if mapper.may_change_scene(new_descriptor, descriptor):
                descriptor = new_descriptor
                visited_keys.clear()
                scene_change_step = step
            # With an avoided reward, the key has the score, so that every reward can update the best trajectory.
            key_return = score if avoided_reward else positive_return
            cell_key = (position.screen_x, position.screen_y, mapper.compute_tile(position), key_return)
            if cell_key not in visited_keys:
                visited_keys.add(cell_key)
                can_be_safe = step + SAFETY_STEPS <= len(actions)
                candidates.append((step, make_state(simulator.save_snapshot() if can_be_safe else b""), descriptor))

            # A pause can outlast every exploration that starts before it, so a state within it gets a separate cell.
            is_last_safe_step = step + SAFETY_STEPS == self._job.step_count == len(actions)
            if (
                is_last_safe_step
                and start_pause_count < _MAX_PAUSE_COUNT
                and (
                    self._is_stationary([state for _, state, _ in candidates])
                    or self._is_level_transition(scene_change_step, survived_steps, step)
                )
            ):
                candidates.append((step, make_state(simulator.save_snapshot(), start_pause_count + 1), descriptor))

            previous_life_count = life_count
            life_count = simulator.get_lives()
            died = game_over or life_count < previous_life_count
            if died:
                break
            screen = simulator.get_palette_screens()[-1].tobytes()
            if screen != previous_screen:
                previous_screen = screen
                survived_steps = step

        visits = []
        for visit_step, state, visit_descriptor in candidates:
            last_alive_step = step - died if state.pause_count else survived_steps  # a paused screen need not change
            visits.append(CellVisit(state, visit_descriptor, visit_step + SAFETY_STEPS <= last_alive_step))
        end_state = make_state(b"" if died else simulator.save_snapshot())
        return _Segment(start_state, actions, visits, end_state, survived_steps, died)

    def _is_level_transition(self, scene_change_step: int, screen_change_step: int, step: int) -> bool:
        """Return whether the game has been paused since a scene change, for half of the job's steps up to `step`.

        Venture pauses like this between levels. The freeze before a death does not start with a scene change.
        """
        is_frozen = 0 < scene_change_step == screen_change_step <= step - self._job.step_count // 2
        has_player = bool(self._job.cell_mapper.player_colours)
        return is_frozen and has_player and is_paused(self._simulator, self._job.action_count)

    def _is_stationary(self, states: list[ArchiveState]) -> bool:
        """Return whether the visited `states` show no movement. The screen can flash during a pause, so if there is a
        player, only its position and the positive return are compared."""
        if not self._job.cell_mapper.player_colours:
            return len(states) == 1
        values = np.array([(state.position.x, state.position.y, state.positive_return) for state in states])
        return bool((np.ptp(values, axis=0) <= (_POSITION_NOISE, _POSITION_NOISE, 0)).all())
