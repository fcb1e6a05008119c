"""Go-Explore (Ecoffet et al., arXiv 2004.12919): an exploration phase with snapshots, followed by a robustification
phase, in which PPO uses the best trajectory as a demonstration.

Exploration continues after `search_steps` until a trajectory has a positive score, since PPO needs a demonstration.
"""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from wanderlust.agents.base import ActionDiagnostics, Agent, LogRows, MemoryRequirements, MotivationFactory
from wanderlust.agents.on_policy.demonstration import DemonstrationLearner
from wanderlust.agents.on_policy.ppo import PPO
from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings, PPOSettings
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.go_explore.exploration_phase import ExplorationPhase
from wanderlust.go_explore.settings import ExplorationPhaseSettings
from wanderlust.go_explore.trajectory import Trajectory, write_trajectory
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.seeds import sample_seed

_MAX_ARCHIVE_BYTES_PER_STEP = 100  # a conservative upper bound on the archive's mean growth


class GoExploreSettings(PPOSettings, ExplorationPhaseSettings):
    extendable_keys: ClassVar[tuple[str, ...]] = ("search_steps",)


class IntrinsicGoExploreSettings(IntrinsicStreamSettings, GoExploreSettings):
    pass


class GoExplore(Agent):
    settings: GoExploreSettings

    def __init__(
        self,
        settings: GoExploreSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        if settings.rollout < settings.try_steps:
            raise UserError(
                f"go_explore.rollout must be at least try_steps ({settings.try_steps}), got {settings.rollout}"
            )
        self._demonstration_learner = DemonstrationLearner(settings, context, compute)
        self.policy = PPO(
            settings, context, make_motivation, compute, demonstration_learner=self._demonstration_learner
        )
        self._exploration_phase = ExplorationPhase(settings, context.env_count)

    @property
    def restarts_episodes(self) -> bool:
        return not self.has_policy

    @property
    def has_policy(self) -> bool:
        return self._demonstration_learner.has_started

    @property
    def best_trajectory(self) -> Trajectory:
        return self._exploration_phase.best_trajectory

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        return self.policy.act(observations, recurrent_state, episode_starts)

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return self.policy.get_policies(greedy)

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        return self.policy.compute_action_diagnostics(policy_call, policy_name)

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        if collector.buffer.start_step >= self.settings.search_steps and self.best_trajectory.score > 0:
            self._demonstration_learner.trajectory = self.best_trajectory
            return self.policy.run_iteration(collector, metrics)
        self._run_exploration(collector, metrics)
        return None

    def build_log_rows(self, metrics: Metrics, step: int, seconds: float, room_count: int | None) -> LogRows:
        rows = metrics.rows["search"]
        return {"search": [{"step": step, "seconds": seconds, **row, "rooms": room_count} for row in rows]}

    def get_metadata(self) -> dict[str, Any]:
        return {"path_score": self.best_trajectory.score, **self.policy.get_metadata(), "has_policy": self.has_policy}

    def write_artifacts(self, run_directory: Path, env_id: str) -> None:
        write_trajectory(run_directory, self.best_trajectory, env_id)

    def get_memory_requirements(self, max_episode_steps: int, total_steps: int) -> MemoryRequirements:
        requirements = self.policy.get_memory_requirements(max_episode_steps, total_steps)
        archive_bytes = min(self.settings.archive_bytes, _MAX_ARCHIVE_BYTES_PER_STEP * total_steps)
        return requirements._replace(buffer_bytes=requirements.buffer_bytes + archive_bytes)

    def get_stateful_components(self) -> dict[str, Any]:
        return super().get_stateful_components() | {"search": self._exploration_phase}

    def _run_exploration(self, collector: RolloutCollector, metrics: Metrics) -> None:
        """Explore for one rollout's steps, and record the visited positions as that rollout's outcomes."""
        rollout = collector.buffer
        with metrics.time_phase("search"):
            rng = np.random.default_rng(sample_seed())
            positions = self._exploration_phase.run_rounds(collector.pool, rollout.start_step, rollout.length, rng)
        outcomes = rollout.outcomes
        outcomes[:] = 0
        outcomes["restored"] = True
        outcomes["room"], outcomes["x"], outcomes["y"] = np.moveaxis(positions, -1, 0)
        row = {
            "best_score": self.best_trajectory.score,
            "cells": len(self._exploration_phase.archive),
            "path_length": len(self.best_trajectory.actions),
        }
        metrics.rows["search"].append(row)
