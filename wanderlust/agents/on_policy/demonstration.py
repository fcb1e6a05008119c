"""Learning from a demonstration trajectory: start states along it, a progress reward, and behaviour cloning.

A "full episode" starts from the environment's initial state, and not from a snapshot.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from wanderlust.agents.on_policy.auxiliary import ActorCriticFn, AuxiliaryLearner
from wanderlust.agents.on_policy.settings import PPOSettings
from wanderlust.envs.pool import EnvPool
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.transitions import to_channels_first, to_channels_last
from wanderlust.go_explore.curriculum import CurriculumStatistics, EpisodeProgress, WaypointCurriculum
from wanderlust.go_explore.trajectory import Trajectory, read_trajectory
from wanderlust.go_explore.waypoints import Demonstration, WaypointSequence
from wanderlust.utils.devices import ComputeConfig, to_device
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.optimiser import Adam
from wanderlust.utils.schedules import linear_schedule
from wanderlust.utils.seeds import sample_seed

_CLONING_UPDATE_COUNT = 8  # behaviour cloning gradient steps after each rollout
_CLONING_LOOKBACK = 20  # waypoints before the maximum, which an episode may have reached by chance or while falling
_FAILURE_DECAY = 0.8  # multiplies the failure counts after each rollout


class DemonstrationLearner(AuxiliaryLearner):
    """A checkpoint stores the trajectory's actions, so the file `settings.path` is read only once.

    The waypoints, snapshots and observations are rebuilt by replaying these actions.
    """

    checkpoint_key = "following"

    def __init__(self, settings: PPOSettings, context: EnvContext, compute: ComputeConfig) -> None:
        if not context.supports_snapshots:
            raise UserError("path needs an environment with snapshots: an Atari game, SparseMaze or NoisyMaze")
        self._settings = settings
        self._compute = compute
        self._full_episode_env_count = context.env_count - int(settings.restarts * context.env_count)
        self.trajectory: Trajectory | None = None
        self._demonstration: Demonstration | None = None
        self._prepared_pool: EnvPool | None = None  # the pool that already has the large waypoint snapshots
        self._episode_progress: list[EpisodeProgress] = []  # by environment
        self._failure_counts = np.zeros(0)  # by waypoint, with exponential decay
        self._max_waypoint = 0  # the highest waypoint index that any full episode has reached
        self._steps_since_improvement = 0  # since `_max_waypoint` last increased

    @property
    def has_started(self) -> bool:
        """Whether at least one rollout has been collected."""
        return bool(self._episode_progress)

    @contextlib.contextmanager
    def wrap_collection(self, collector: RolloutCollector, metrics: Metrics) -> Iterator[None]:
        """Attach a curriculum to each environment of `collector`. The first call restarts all episodes."""
        pool = collector.pool
        waypoints = self._load_demonstration(pool).waypoint_sequence
        if self._prepared_pool is not pool:
            pool.set_demonstration(waypoints)
            self._prepared_pool = pool
        if not self.has_started:
            self._failure_counts = np.zeros(waypoints.waypoint_count)
        self._attach_curricula(pool, waypoints)
        if not self.has_started:
            pool.restart_episodes()
            collector.runner.mark_episode_starts()
        yield
        self._steps_since_improvement += collector.buffer.length * pool.env_count
        self._record_statistics(pool.detach_controllers(), waypoints.waypoint_count, metrics)

    def get_metadata(self) -> dict[str, Any]:
        return {"snapshots": True, "has_policy": True}

    def learn(self, rollout: RolloutBuffer, network: ActorCriticFn, optimiser: Adam, metrics: Metrics) -> None:
        self.clone_actions(network, optimiser, metrics)

    def clone_actions(self, network: ActorCriticFn, optimiser: Adam, metrics: Metrics) -> None:
        """Train `network` with `optimiser` by behaviour cloning, around the maximum waypoint of the full episodes.

        The loss weight decays while that maximum does not increase, because the demonstration may be misleading there.
        """
        assert self._demonstration
        demonstration = self._demonstration
        settings = self._settings
        device = self._compute.device
        weight = linear_schedule(settings.cloning, 0, self._steps_since_improvement, settings.cloning_steps)
        if not weight:
            return
        lookahead = settings.lookahead or demonstration.waypoint_sequence.waypoint_count
        window = (self._max_waypoint - _CLONING_LOOKBACK, self._max_waypoint + lookahead)
        start, stop = np.searchsorted(demonstration.waypoint_indices, window).tolist()
        placeholder = torch.zeros(0, device=device)  # the settings exclude a recurrent policy
        for _ in range(_CLONING_UPDATE_COUNT):
            rows = torch.randint(start, stop, (settings.imitation_minibatch,)).numpy()
            observations = to_channels_first(to_device(demonstration.observations[rows], device))
            with self._compute.autocast():
                distribution, _, _ = network(observations, placeholder, placeholder)
            loss = -distribution.log_prob(to_device(demonstration.actions[rows], device)).mean()
            optimiser.minimise(weight * loss)
            metrics.add({"cloning_loss": loss})

    def state_dict(self) -> dict[str, Any]:
        return {
            "path": self.trajectory and self.trajectory.to_dict(),
            "progress": [progress.state_dict() for progress in self._episode_progress],
            "failures": self._failure_counts,
            "record": self._max_waypoint,
            "steps": self._steps_since_improvement,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trajectory = state["path"] and Trajectory.from_dict(state["path"])
        self._demonstration = None
        self._prepared_pool = None
        self._episode_progress = [EpisodeProgress.from_state_dict(progress) for progress in state["progress"]]
        self._failure_counts = np.asarray(state["failures"])
        self._max_waypoint = state["record"]
        self._steps_since_improvement = state["steps"]

    def _load_demonstration(self, pool: EnvPool) -> Demonstration:
        """Replay the trajectory on the first call, and return the cached result afterwards."""
        if self._demonstration is None:
            settings = self._settings
            self.trajectory = self.trajectory or read_trajectory(expand_path(str(settings.path)))
            action_count = len(pool.descriptor.action_names)
            with pool.descriptor.open_simulator() as simulator:
                demonstration = WaypointSequence.build_demonstration(
                    self.trajectory, simulator, action_count, settings.shortcuts
                )
                if settings.start_delay:
                    demonstration.waypoint_sequence.add_delayed_starts(simulator, settings.start_delay)
            observations = np.ascontiguousarray(to_channels_last(demonstration.observations))
            self._demonstration = demonstration._replace(observations=observations)
        return self._demonstration

    def _attach_curricula(self, pool: EnvPool, waypoints: WaypointSequence) -> None:
        start_probabilities = waypoints.compute_start_probabilities(self._failure_counts, self._compute_horizon())
        rngs = np.random.default_rng(sample_seed()).spawn(pool.env_count)
        factories = [
            functools.partial(
                WaypointCurriculum,
                waypoint_reward=self._settings.progress_reward,
                death_penalty=self._settings.death_penalty,
                timeout_steps=self._settings.path_patience,
                start_probabilities=None if index < self._full_episode_env_count else start_probabilities,
                rng=rng,
                progress=self._episode_progress[index] if self.has_started else EpisodeProgress(),
            )
            for index, rng in enumerate(rngs)
        ]
        pool.attach_controllers(factories)

    def _compute_horizon(self) -> float:
        """Return the waypoint index beyond which start states are rarely sampled."""
        if self._settings.lookahead is None or not self._full_episode_env_count:
            return np.inf
        return max(self._get_current_waypoints(), default=0) + self._settings.lookahead

    def _get_current_waypoints(self) -> list[int]:
        """Return the waypoint index of each full episode in progress."""
        return [progress.position.waypoint for progress in self._episode_progress[: self._full_episode_env_count]]

    def _record_statistics(
        self, env_statistics: list[CurriculumStatistics], waypoint_count: int, metrics: Metrics
    ) -> None:
        new_failures = np.array(_list_failure_waypoints(env_statistics), np.int64)
        self._failure_counts = _FAILURE_DECAY * self._failure_counts + np.bincount(
            new_failures, minlength=waypoint_count
        )
        self._episode_progress = [statistics.progress for statistics in env_statistics]
        if not self._full_episode_env_count:
            return
        current_waypoints = self._get_current_waypoints()
        max_waypoint = max(current_waypoints + _list_failure_waypoints(env_statistics[: self._full_episode_env_count]))
        if max_waypoint > self._max_waypoint:
            self._max_waypoint = max_waypoint
            self._steps_since_improvement = 0
        fractions = torch.tensor([np.mean(current_waypoints), self._max_waypoint]) / waypoint_count
        metrics.add({"path_progress": fractions[0], "path_record": fractions[1]})


def _list_failure_waypoints(env_statistics: list[CurriculumStatistics]) -> list[int]:
    return [waypoint for statistics in env_statistics for waypoint in statistics.failure_waypoints]
