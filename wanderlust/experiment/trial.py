"""The in-memory state of one trial: environments, agent and episode statistics. It performs no file I/O."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from wanderlust.config.config import Config
from wanderlust.envs.pool import EnvPool
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.policy_runner import PolicyOutputs
from wanderlust.experiment.evaluation.episodes import EnvPoolCache
from wanderlust.experiment.evaluation.phase import run_evaluation_phase
from wanderlust.experiment.recording.episode_tracker import EpisodeTracker
from wanderlust.experiment.setup.agent_factory import build_agent
from wanderlust.experiment.wrapper_statistics import record_statistics, restore_statistics
from wanderlust.storage.log_writer import LogRow
from wanderlust.utils.console import print_message
from wanderlust.utils.devices import ComputeConfig, seed_torch
from wanderlust.utils.errors import RunError
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.seeds import derive_seed

DIVERGENCE_HINT = "Try a lower learning rate, under another --name."
EPISODE_RESTART_NOTE = (
    "Note: the environment state cannot be restored, so episodes restart, unlike in an uninterrupted run."
)


class Trial:
    """The agent and the environments of one seed, with their checkpoint state.

    Torch's generators are reseeded in each iteration from the trial's seed and the step. The learner's RNG state is
    therefore a function of the step: it is not saved, and it is valid on every device.
    """

    def __init__(self, config: Config, compute: ComputeConfig) -> None:
        self._config = config
        self._seed = config.run.seed
        env_settings = config.env
        self._evaluation_pool_cache = EnvPoolCache()
        self.envs = EnvPool(
            env_settings.id,
            env_settings.count,
            env_settings.workers,
            env_settings.timeout,
            **env_settings.get_options(),
        )
        try:
            seed_torch(derive_seed(self._seed, "weights"), compute.device)
            self.agent = build_agent(config, self.envs.descriptor, compute)
            recurrent_state = self.agent.create_recurrent_state(env_settings.count)
            has_factored_actions = bool(self.envs.descriptor.factor_sizes)
            self.collector = RolloutCollector(
                self.envs, config.learner.rollout, recurrent_state, compute, has_factored_actions
            )
        except BaseException:
            self.close()
            raise
        self.rollout = self.collector.buffer
        self.episodes = EpisodeTracker(env_settings.count, has_positions=self.envs.descriptor.env_type == "minigrid")
        self.step = 0
        self.seconds = 0.0

    def start_training(self) -> None:
        """Run any warm-up steps, and reset the environments. A resumed trial calls `load_state_dict` instead."""
        if warmup_steps := max((trainer.warmup_steps for trainer in self.agent.get_motivation_trainers()), default=0):
            self._run_warmup(warmup_steps)
        self._restart_episodes(self._seed)

    def run_iteration(self) -> dict[str, list[LogRow]]:
        """Collect one rollout and learn from it. Return the new rows by log name."""
        start_time = time.perf_counter()
        metrics = Metrics()
        seed_torch(derive_seed(self._seed, "iteration", self.step), self.agent.compute.device)
        self.rollout.iteration = self.step // self._config.iteration_steps
        if self.agent.restarts_episodes:
            self.episodes.discard_partial_episodes()
        with self.envs.record_final_infos() as final_infos:
            reward_tensor = self.agent.run_iteration(self.collector, metrics)
        record_statistics(self.agent, self.envs)
        metric_means = metrics.compute_means()
        if non_finite_names := [name for name, value in metric_means.items() if not math.isfinite(value)]:
            raise RunError(
                f"{', '.join(non_finite_names)} became non-finite after step {self.step:,}. {DIVERGENCE_HINT}"
            )
        outcomes = self.rollout.outcomes
        intrinsic_rewards = np.zeros(outcomes.shape) if reward_tensor is None else reward_tensor.cpu().numpy()
        self.seconds += time.perf_counter() - start_time
        seconds = round(self.seconds, 2)
        self.step += self._config.iteration_steps
        start_step = self.step - outcomes.size
        episode_rows = self.episodes.process_rollout(outcomes, intrinsic_rewards, start_step, seconds, final_infos)
        update_row = {"step": self.step, "seconds": seconds, "rooms_total": self.episodes.room_count, **metric_means}
        agent_rows = self.agent.build_log_rows(metrics, self.step, seconds, self.episodes.room_count)
        return agent_rows | episode_rows | {"updates": [update_row]}

    def run_evaluation(self, episode_count: int, on_step: Callable[[], None] = lambda: None) -> list[LogRow]:
        """Return rows of evaluations.csv: `episode_count` per policy and task. `on_step` is called after each step."""
        seed = derive_seed(self._seed, "evaluation", self.step)
        rows = run_evaluation_phase(
            self.agent, self._config.env, episode_count, seed, self._evaluation_pool_cache, on_step
        )
        return [{"step": self.step, "seconds": round(self.seconds, 2), **row} for row in rows]

    def has_finite_weights(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self.agent.parameters())

    def state_dict(self) -> dict[str, Any]:
        # The last gradient step of an iteration can make the weights non-finite while every loss is still finite.
        if not self.has_finite_weights():
            raise RunError(f"the weights became non-finite by step {self.step:,}. {DIVERGENCE_HINT}")
        return {
            "step": self.step,
            "seconds": self.seconds,
            "agent": self.agent.get_training_state(),
            "rollout": self.collector.runner.state_dict(),
            "episodes": self.episodes.state_dict(),
            "envs": self.envs.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.seconds = state["seconds"]
        self.agent.load_training_state(state["agent"])
        self.collector.runner.load_state_dict(state["rollout"])
        self.episodes.load_state_dict(state["episodes"])
        if state["envs"] is not None and self.envs.load_state_dict(state["envs"]):
            return
        if self.step == 0:
            self._restart_episodes(self._seed)
        else:
            print_message(EPISODE_RESTART_NOTE)
            self._restart_episodes(derive_seed(self._seed, "restart", self.step))

    def close(self) -> None:
        self._evaluation_pool_cache.close()
        self.envs.close()

    def _restart_episodes(self, seed: int) -> None:
        restore_statistics(self.agent, self.envs)
        self.envs.reset(seed)
        self.collector.runner.mark_episode_starts()
        self.episodes.discard_partial_episodes()

    def _run_warmup(self, steps_per_env: int) -> None:
        """Initialise the observation statistics of the intrinsic reward from uniformly random actions."""

        def sample_random_actions(
            observations: torch.Tensor, recurrent_state: torch.Tensor, episode_starts: torch.Tensor
        ) -> PolicyOutputs:
            return {"action": self.agent.context.sample_actions(episode_starts)}

        print_message(f"Warming up with {steps_per_env * self.envs.env_count:,} random steps, outside the budget.")
        seed_torch(derive_seed(self._seed, "warm-up actions"), self.agent.compute.device)
        self.envs.reset(derive_seed(self._seed, "warm-up"))
        for remaining_steps in range(steps_per_env, 0, -self.rollout.length):
            self.collector.collect(sample_random_actions, stop=remaining_steps)
            for trainer in self.agent.get_motivation_trainers():
                trainer.update_statistics(self.rollout.get_transitions(stop=remaining_steps))
        self.rollout.outputs.clear()
