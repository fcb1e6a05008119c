"""Go-Explore's exploration phase (Ecoffet et al., arXiv 2004.12919): return to a cell, then explore from it.

Workers run the explorations in parallel. Only this process samples cells and assigns scene ids, in the order of the
environments, so the results do not depend on the worker count.
"""

import itertools
import math
from typing import Any

import numpy as np

from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.pool import EnvPool
from wanderlust.envs.simulator import Simulator
from wanderlust.go_explore.archive import Archive, ArchiveEntry, Cell
from wanderlust.go_explore.cells import CellMapper, PlayerPosition, SceneIndex
from wanderlust.go_explore.exploration import SAFETY_STEPS, ArchiveState, ExplorationJob, ExplorationResult
from wanderlust.go_explore.go_with_the_winners import GoWithTheWinners
from wanderlust.go_explore.player_detection import STEPS_PER_PROBE, PlayerColour, measure_colour_responses, skip_pause
from wanderlust.go_explore.reward_avoidance import AvoidedRewardSchedule
from wanderlust.go_explore.settings import CellRepresentation, ExplorationPhaseSettings
from wanderlust.go_explore.trajectory import Trajectory
from wanderlust.utils.console import print_message

_STARTS_PER_ENV = 4  # start states sampled per round; all but the first are used only after a death
_INITIAL_PROBE_COUNT = 100
_SCENE_PROBE_COUNT = 12  # fewer than the initial probes, since they run in every scene and outside the step budget
_MIN_VISITS_TO_PROBE = 16  # the minimum for a scene's most visited cell, which excludes transient screen flashes
_NOOP_PROBE_STEPS = 512  # longer than the timer that ends the first level of Montezuma's Revenge


class ExplorationPhase:
    """Fills an archive with `env_count` environments, and tracks the trajectory with the highest score.

    Player detection is deferred to the first call of `run_rounds`, so that constructing an agent stays fast.
    """

    def __init__(self, settings: ExplorationPhaseSettings, env_count: int) -> None:
        self._settings = settings
        self._env_count = env_count
        self.best_trajectory = Trajectory(0, b"", [])
        self._colour_probed_scenes: list[int] = []
        self._noop_probed_scenes: list[tuple[float, int]] = []  # (avoided reward, scene)
        self._schedule = AvoidedRewardSchedule()
        self._reset_archive(CellMapper([], (0, 0)), uses_time_cells=False)

    def run_rounds(self, pool: EnvPool, start_step: int, step_count: int, rng: np.random.Generator) -> np.ndarray:
        """Explore for `step_count` steps in each environment of `pool`, from the run's step `start_step`.

        Return the room, x and y of each step for the logs, as (step_count, env_count, 3).
        """
        if not len(self.archive):
            self._initialise_archive(pool.descriptor)
        avoidance_step = self._settings.thrift_after
        supports_avoidance = self._cell_mapper.player_colours and not self._winners
        if supports_avoidance and avoidance_step is not None and start_step >= avoidance_step:
            self._update_avoided_reward(pool.descriptor, start_step)
            self._run_noop_probe(pool.descriptor)
        rounds = np.array_split(np.arange(step_count), step_count // self._settings.try_steps)
        logged_positions = np.concatenate([self._run_round(pool, len(steps), rng) for steps in rounds])
        self.archive.evict_cells()
        self._run_colour_probe(pool.descriptor)
        return logged_positions

    def state_dict(self) -> dict[str, Any]:
        if not len(self.archive):
            return {}
        return {
            "probed": self._colour_probed_scenes,
            "timed": self._uses_time_cells,
            "screen": list(self._cell_mapper.screen_shape),
            "scenes": self._scene_index.detector.references,
            "archive": self.archive.state_dict(),
            "best": self.best_trajectory.to_dict(),
            "watched": [*map(list, self._noop_probed_scenes)],
            "turns": self._schedule.state_dict(),
            "winners": self._winners and self._winners.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state:
            return
        self.best_trajectory = Trajectory.from_dict(state["best"])
        self._reset_archive(CellMapper(self.best_trajectory.player_colours, tuple(state["screen"])), state["timed"])
        self._scene_index.detector.references = np.asarray(state["scenes"])
        self.archive.load_state_dict(state["archive"])
        self._colour_probed_scenes = state["probed"]
        self._noop_probed_scenes = [*map(tuple, state["watched"])]
        self._schedule.load_state_dict(state["turns"])
        if self._winners:
            self._winners.load_state_dict(state["winners"])

    def _reset_archive(self, cell_mapper: CellMapper, uses_time_cells: bool) -> None:
        self._cell_mapper = cell_mapper
        self._scene_index = SceneIndex(cell_mapper)
        self._uses_time_cells = uses_time_cells
        ranked = uses_time_cells or bool(cell_mapper.player_colours)
        self.archive = Archive(ranked, self._settings.archive_bytes)
        self._winners = GoWithTheWinners() if self._settings.selection == "winner" else None

    def _initialise_archive(self, env_descriptor: EnvDescriptor) -> None:
        representation = self._settings.cells
        player_colours: list[PlayerColour] = []
        with env_descriptor.open_simulator() as simulator:
            if representation == "player":
                representation, player_colours = _detect_representation(simulator, len(env_descriptor.action_names))
            simulator.restore_initial_state()
            cell_mapper = CellMapper(player_colours, simulator.get_grayscale_screen().shape)
            self._reset_archive(cell_mapper, uses_time_cells=representation == "time")
            cell, state = self._insert_initial_state(simulator)
        self.best_trajectory = Trajectory(0, b"", player_colours)
        self._colour_probed_scenes = [cell.scene]
        if self._winners:
            self._winners.reset_particles((cell, state), self._env_count)

    def _insert_initial_state(self, simulator: Simulator) -> ArchiveEntry:
        """Insert the initial state into the partition of the current avoided reward."""
        simulator.restore_initial_state()
        state = ArchiveState(
            snapshot=simulator.save_snapshot(),
            actions=b"",
            position=self._cell_mapper.track_player(simulator, PlayerPosition()),
            avoided_reward=self._schedule.avoided_reward,
        )
        scene = self._scene_index.find_or_add_scene(self._cell_mapper.compute_descriptor(simulator))
        cell = self._compute_cell(scene, state)
        self.archive.insert_if_better(cell, state)
        return cell, state

    def _update_avoided_reward(self, env_descriptor: EnvDescriptor, step: int) -> None:
        progress = self.archive.compute_progress(self._schedule.avoided_reward)
        if self._schedule.check_progress_timeout(step, progress):
            with env_descriptor.open_simulator() as simulator:
                self._schedule.select_next_reward(step, self.best_trajectory.replay_rewards(simulator))
                self._insert_initial_state(simulator)

    def _run_noop_probe(self, env_descriptor: EnvDescriptor) -> None:
        """Apply only no-ops in one scene that the current partition has not probed yet.

        The archive stores the shortest trajectory to each cell, so random exploration never waits for a timer to
        expire.
        """
        avoided_reward = self._schedule.avoided_reward
        probed_scenes = [scene for reward, scene in self._noop_probed_scenes if reward == avoided_reward]
        entry = self.archive.find_most_visited(probed_scenes, _MIN_VISITS_TO_PROBE, avoided_reward)
        if not entry:
            return
        cell, state = entry
        self._noop_probed_scenes.append((avoided_reward, cell.scene))
        noop_job = ExplorationJob(
            cell_mapper=self._cell_mapper,
            start_states=[state],
            step_count=_NOOP_PROBE_STEPS,
            action_count=1,
            repeat_probability=1,
            max_noop_steps=0,
            max_episode_steps=env_descriptor.max_episode_steps,
            seed=0,
        )
        with env_descriptor.open_simulator() as simulator:
            results, _ = noop_job(simulator)
        self._archive_visits(entry, results[0])

    def _run_colour_probe(self, env_descriptor: EnvDescriptor) -> None:
        """Repeat the player detection in one new scene, since the player's colour can differ between rooms."""
        mapper = self._cell_mapper
        entry = self.archive.find_most_visited(
            self._colour_probed_scenes, _MIN_VISITS_TO_PROBE, self._schedule.avoided_reward
        )
        if not (mapper.player_colours and entry):
            return
        cell, state = entry
        self._colour_probed_scenes.append(cell.scene)
        action_count = len(env_descriptor.action_names)
        with env_descriptor.open_simulator() as simulator:
            simulator.restore_snapshot(state.snapshot)
            skip_pause(simulator, action_count)
            responses = measure_colour_responses(simulator, action_count, _SCENE_PROBE_COUNT, restore_each_probe=True)
        if new_colour := responses.select_additional_colour(mapper.player_colours):
            other_colours = [colour for colour in mapper.player_colours if colour != new_colour]
            mapper.player_colours = sorted([*other_colours, new_colour], key=lambda colour: colour.shared)
            self.best_trajectory = self.best_trajectory._replace(player_colours=mapper.player_colours)

    def _run_round(self, pool: EnvPool, step_count: int, rng: np.random.Generator) -> np.ndarray:
        env_count = pool.env_count
        if self._winners:
            starts_by_env = self._winners.get_starts()
        else:
            entries = self.archive.sample_entries(_STARTS_PER_ENV * env_count, rng, self._schedule.avoided_reward)
            starts_by_env = [entries[env_index::env_count] for env_index in range(env_count)]
        seeds = rng.integers(2**63, size=env_count).tolist()
        jobs = [
            ExplorationJob(
                cell_mapper=self._cell_mapper,
                start_states=[state for _, state in starts],
                step_count=step_count,
                action_count=len(pool.descriptor.action_names),
                repeat_probability=self._settings.repeat,
                max_noop_steps=self._settings.longest_wait,
                max_episode_steps=pool.descriptor.max_episode_steps,
                seed=seed,
            )
            for starts, seed in zip(starts_by_env, seeds, strict=True)
        ]
        job_outputs = pool.run_jobs(jobs)
        survivors = []
        for starts, (results, _) in zip(starts_by_env, job_outputs, strict=True):
            end_entries = [
                self._archive_visits(start, result) for start, result in zip(itertools.cycle(starts), results)
            ]
            survivors.append(end_entries[0])
        if self._winners:
            self._winners.update_particles(survivors, self.archive, rng)
        return np.array([logged_positions for _, logged_positions in job_outputs]).swapaxes(0, 1)

    def _archive_visits(self, start: ArchiveEntry, result: ExplorationResult) -> ArchiveEntry | None:
        """Update the archive with the `result` of exploring from `start`. Return its last safe entry, or None if it
        ended in a death."""
        start_cell, start_state = start
        self.archive.update_death_count(start_cell, start_state, result.died)
        visited_cells = {start_cell}
        last_entry = start
        descriptor = None
        scene = 0
        for visit in result.visits:
            state = visit.state
            best_trajectory = self.best_trajectory
            if (state.score, -len(state.actions)) > (best_trajectory.score, -len(best_trajectory.actions)):
                self.best_trajectory = Trajectory(state.score, state.actions, self._cell_mapper.player_colours)
            if visit.is_safe:
                if visit.descriptor is not descriptor:
                    descriptor = visit.descriptor
                    scene = self._scene_index.find_or_add_scene(descriptor)
                cell = self._compute_cell(scene, state)
                self.archive.insert_if_better(cell, state)
                visited_cells.add(cell)
                last_entry = (cell, state)
        self.archive.increment_visits(visited_cells)
        return None if result.died else last_entry

    def _compute_cell(self, scene: int, state: ArchiveState) -> Cell:
        if self._uses_time_cells:
            # Half of the steps that one exploration can verify as safe, so that it can reach the next time interval.
            interval_steps = math.ceil((self._settings.try_steps - SAFETY_STEPS) / 2)
            return Cell(scene=len(state.actions) // interval_steps, positive_return=state.positive_return)
        if not self._cell_mapper.player_colours:
            return Cell(scene, pause_count=state.pause_count)
        return Cell(
            scene=scene,
            screen_x=state.position.screen_x,
            screen_y=state.position.screen_y,
            tile=self._cell_mapper.compute_tile(state.position),
            positive_return=state.positive_return,
            pause_count=state.pause_count,
            avoided_reward=state.avoided_reward,
            avoided_reward_count=state.avoided_reward_count,
        )


def _detect_representation(simulator: Simulator, action_count: int) -> tuple[CellRepresentation, list[PlayerColour]]:
    """Return the cell representation that suits the game in `simulator`, and the detected player colours.

    A scrolling game shows unboundedly many screens near its start, so screen-based cells would keep exploration there.
    """
    step_count = _INITIAL_PROBE_COUNT * STEPS_PER_PROBE
    print_message(f"Detecting the player in {step_count:,} random steps, which are not counted in the budget.")
    responses = measure_colour_responses(simulator, action_count, _INITIAL_PROBE_COUNT)
    if responses.is_scrolling:
        print_message("Using cells=time, because the screen scrolls or flashes.")
        return "time", []
    if not (colour := responses.select_player_colour()):
        print_message("Using cells=downscale, because no colour responds to the actions.")
        return "downscale", []
    print_message(f"Using cells=player, with the player colour {colour.palette_index}.")
    return "player", [colour]
