"""The curriculum along a demonstration: start states, reward shaping and episode limits of one environment.

It runs in the environment's worker process. An episode lasts until `game_over`, and can span several lives.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wanderlust.envs.simulator import Simulator
from wanderlust.go_explore.cells import PlayerPosition
from wanderlust.go_explore.waypoints import StartState, WaypointPosition, WaypointSequence

_MAX_REWARDED_WAYPOINTS = 3  # the limit per step; otherwise a fatal fall onto a later waypoint has a large reward
_SETBACK_WAYPOINTS = 8  # after losing this many waypoints, regaining them resets the no-progress timeout
_RESPAWN_STEPS = 32  # the steps after a lost life during which the game can move the player to any position

# The remaining constants apply only to episodes that start from a snapshot. Such an episode saves snapshots too, since
# retrying from them varies the life count and the phase of the hazards.
_SNAPSHOT_INTERVAL = 8  # waypoints
_MAX_SNAPSHOTS = 3  # only the most recent snapshots are retained, since they directly precede the failure
_RETRY_PROBABILITY = 0.4  # the probability that the episode after a failure starts from one of these snapshots
_CONTINUE_PROBABILITY = 0.25  # the probability of continuing after a lost life, to also train on respawn states
_MAX_EPISODE_WAYPOINTS = 40  # an episode that advances this far is truncated, so that a new start state is sampled


@dataclass
class EpisodeProgress:
    position: WaypointPosition = field(default_factory=WaypointPosition)
    player_position: PlayerPosition = field(default_factory=PlayerPosition)
    recent_states: list[StartState] = field(default_factory=list)  # snapshots of this episode, oldest first
    start_waypoint: int = 0
    max_waypoint: int = 0  # the highest waypoint since the last loss of `_SETBACK_WAYPOINTS` waypoints
    no_progress_steps: int = 0  # steps since the last increase of `max_waypoint`, or the last positive reward
    lives: int = 0
    remaining_respawn_steps: int = 0
    has_failed: bool = False

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": list(self.position),
            "spot": list(self.player_position),
            "recent": [[np.frombuffer(snapshot, np.uint8), *position] for snapshot, position in self.recent_states],
            "began": self.start_waypoint,
            "furthest": self.max_waypoint,
            "idle": self.no_progress_steps,
            "lives": self.lives,
            "reviving": self.remaining_respawn_steps,
            "failed": self.has_failed,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> EpisodeProgress:
        recent_states = [
            StartState(np.asarray(snapshot).tobytes(), WaypointPosition(*position))
            for snapshot, *position in state["recent"]
        ]
        return cls(
            position=WaypointPosition(*state["position"]),
            player_position=PlayerPosition(*state["spot"]),
            recent_states=recent_states,
            start_waypoint=state["began"],
            max_waypoint=state["furthest"],
            no_progress_steps=state["idle"],
            lives=state["lives"],
            remaining_respawn_steps=state["reviving"],
            has_failed=state["failed"],
        )


class CurriculumStatistics(NamedTuple):
    progress: EpisodeProgress
    failure_waypoints: list[int]


@dataclass
class WaypointCurriculum:
    """An `EpisodeController` that rewards progress along `waypoints`. A lost life is terminal for learning."""

    waypoints: WaypointSequence
    start_probabilities: np.ndarray | None  # of `waypoints.start_states`; None to start from the initial state
    waypoint_reward: float  # added for each waypoint gained and subtracted for each one lost, so a loop sums to 0
    death_penalty: float  # without it, a collision with a hazard would receive the reward of the last waypoint
    timeout_steps: int  # the no-progress timeout, added to the steps that the demonstration spent at the waypoint
    rng: np.random.Generator
    progress: EpisodeProgress
    failure_waypoints: list[int] = field(default_factory=list)  # the waypoint of each episode's first failure

    def process_step(self, simulator: Simulator, outcome: Any) -> None:
        """Update the reward and the episode flags in `outcome`, the record of the step that `simulator` just took."""
        progress = self.progress
        is_restored = self.start_probabilities is not None
        outcome["restored"] = is_restored
        rewarded_waypoint_count = self._update_position(None if outcome["game_over"] else simulator, outcome["score"])
        outcome["reward"] += self.waypoint_reward * rewarded_waypoint_count
        waypoint = progress.position.waypoint
        is_complete = self.waypoints.is_complete(progress.position)
        if outcome["game_over"]:
            if outcome["terminated"] and not is_complete:
                outcome["reward"] -= self.death_penalty
                self._record_failure()
            return

        has_progressed = outcome["score"] > 0 or waypoint > progress.max_waypoint
        progress.no_progress_steps = 0 if has_progressed else progress.no_progress_steps + 1
        previous_life_count = progress.lives
        progress.lives = simulator.get_lives()
        if progress.lives < previous_life_count:
            progress.no_progress_steps = 0
            progress.remaining_respawn_steps = _RESPAWN_STEPS
            outcome["terminated"] = True
            outcome["reward"] -= self.death_penalty
            outcome["game_over"] = is_restored and self.rng.random() >= _CONTINUE_PROBABILITY
            self._record_failure()
        elif progress.no_progress_steps >= self.timeout_steps + self.waypoints.dwell_steps[progress.max_waypoint]:
            _truncate_episode(outcome)
            self._record_failure()
        elif is_restored and (is_complete or waypoint >= progress.start_waypoint + _MAX_EPISODE_WAYPOINTS):
            _truncate_episode(outcome)
        elif waypoint > progress.max_waypoint or waypoint <= progress.max_waypoint - _SETBACK_WAYPOINTS:
            progress.max_waypoint = waypoint
            if is_restored and waypoint >= progress.recent_states[-1].position.waypoint + _SNAPSHOT_INTERVAL:
                state = StartState(simulator.save_snapshot(), progress.position)
                progress.recent_states = [*progress.recent_states, state][-_MAX_SNAPSHOTS:]

    def restore_start_state(self, simulator: Simulator) -> None:
        """Put `simulator` into the start state of the next episode."""
        previous_progress = self.progress
        if self.start_probabilities is None:
            recent_states = []
            position = WaypointPosition()
            simulator.reset_with_noops()
        else:
            if previous_progress.has_failed and self.rng.random() < _RETRY_PROBABILITY:
                state_count = self.rng.integers(len(previous_progress.recent_states)) + 1
                recent_states = previous_progress.recent_states[:state_count]
            else:
                recent_states = [self.waypoints.sample_start_state(self.start_probabilities, self.rng)]
            snapshot, position = recent_states[-1]
            simulator.restore_snapshot(snapshot)
        self.progress = EpisodeProgress(
            position=position,
            player_position=self.waypoints.cell_mapper.track_player(simulator, PlayerPosition()),
            recent_states=recent_states,
            start_waypoint=position.waypoint,
            max_waypoint=position.waypoint,
            lives=simulator.get_lives(),
        )

    def get_statistics(self) -> CurriculumStatistics:
        return CurriculumStatistics(self.progress, self.failure_waypoints)

    def _update_position(self, simulator: Simulator | None, reward: float) -> int:
        """Advance the position after a step with `reward`, and return the signed number of waypoints to reward.

        `simulator` is None after a game over, since its screen then belongs to the next episode.
        """
        progress = self.progress
        mapper = self.waypoints.cell_mapper
        scene = None
        if simulator:
            progress.player_position = mapper.track_player(simulator, progress.player_position)
            scene = self.waypoints.scene_index.find_scene(mapper.compute_descriptor(simulator))
        is_respawning = progress.remaining_respawn_steps > 0
        progress.remaining_respawn_steps = max(progress.remaining_respawn_steps - 1, 0)
        previous_waypoint = progress.position.waypoint
        tile = mapper.compute_tile(progress.player_position)
        progress.position = self.waypoints.advance_position(progress.position, scene, tile, reward, is_respawning)
        waypoint_change = progress.position.waypoint - previous_waypoint
        if is_respawning and abs(waypoint_change) > _MAX_REWARDED_WAYPOINTS:  # the game moved the player
            return 0
        return min(waypoint_change, _MAX_REWARDED_WAYPOINTS)

    def _record_failure(self) -> None:
        if not self.progress.has_failed and not self.waypoints.is_complete(self.progress.position):
            self.progress.has_failed = True
            self.failure_waypoints.append(self.progress.max_waypoint)


def _truncate_episode(outcome: Any) -> None:
    outcome["truncated"] = True
    outcome["game_over"] = True
