"""Run a saved agent in new environments, without modifying its run directory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from wanderlust.envs.factory import EnvDescriptor, describe_env
from wanderlust.experience.policy_runner import CollectedStep, PolicyCall, PolicyFn, PolicyRunner
from wanderlust.experience.transitions import Transitions
from wanderlust.experiment.evaluation.episodes import EnvPoolCache, EpisodeQuota, EpisodeResult, play_episodes
from wanderlust.experiment.evaluation.phase import get_evaluation_tasks
from wanderlust.experiment.evaluation.single_env import SingleEnv
from wanderlust.experiment.wrapper_statistics import freeze_statistics
from wanderlust.playback.action_playback import ActionPlayback
from wanderlust.playback.agent_loader import check_supports_levels, load_agent, resolve_policy_name
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.weights import read_weights
from wanderlust.utils.console import print_message
from wanderlust.utils.devices import ComputeConfig, seed_torch, to_device
from wanderlust.utils.errors import UserError
from wanderlust.utils.seeds import derive_seed


@dataclass(frozen=True)
class PlaybackStep:
    """One step of a single environment."""

    outcome: Any  # a NumPy record with the dtype OUTCOME
    transition: Transitions
    policy_call: PolicyCall


class AgentRunner:
    """Loads the agent of the trial in `directory` and runs its episodes.

    Args:
        weights_path: The weights to load (default: the trial's latest).
        compute: The device and precision of the agent.
        render: Whether the environment must render RGB frames.
        max_steps: Overrides the step limit of an episode.
        levels: Overrides the evaluation levels of the environment Maze.
        policy_name: The name of the policy to run (default: the agent's main policy).
        worker_count: Overrides `env.workers`.
        greedy: Whether to select the best action instead of sampling (default: as in the run's evaluations).
    """

    def __init__(
        self,
        directory: Path,
        weights_path: Path | None,
        compute: ComputeConfig,
        render: bool,
        max_steps: int | None = None,
        levels: list[str] | None = None,
        policy_name: str | None = None,
        worker_count: int | None = None,
        greedy: bool | None = None,
    ) -> None:
        run_directory = RunDirectory(directory)
        self.config = run_directory.read_config()
        weights = _load_weights(run_directory, weights_path)
        settings = self.config.env
        self._env_settings = settings if worker_count is None else settings.model_copy(update={"workers": worker_count})
        if levels:
            check_supports_levels(settings)
        if render and "rgb_array" not in describe_env(settings.id, **settings.get_options()).render_modes:
            raise UserError(f"{settings.id} cannot be rendered: it does not support the render mode rgb_array")
        overrides: dict[str, Any] = {"max_steps": max_steps} if max_steps else {}
        self.tasks = {name: options | overrides for name, options in get_evaluation_tasks(settings, levels).items()}
        self.level = next(iter(self.tasks))
        self._render_options: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        self._env_descriptor = self._describe_env()
        self._env: SingleEnv | None = None
        self.agent = load_agent(directory, self.config, weights, self._env_descriptor, compute, with_motivation=True)
        self.policy = resolve_policy_name(self.agent, policy_name)
        self._policy_fn = self.agent.get_policies(greedy)[self.policy]
        self.motivation = next((trainer.motivation for trainer in self.agent.get_motivation_trainers()), None)

    def set_level(self, level: str | None) -> None:
        """Switch to `level`, which is a key of `tasks`."""
        if level != self.level:
            self.level = level
            self.close()
            self._env_descriptor = self._describe_env()

    @property
    def env(self) -> SingleEnv:
        """The in-process environment. It is created lazily, because only step-by-step playback needs it."""
        return self._env or self._open_env(0)

    @property
    def title(self) -> str:
        return f"{self.config.env.id}, {self.config.label}, seed {self.config.run.seed}"

    def run_episodes(self, seed: int, episode_count: int, pools: EnvPoolCache) -> Iterator[EpisodeResult]:
        """Run `episode_count` episodes from `seed` in parallel, in a pool from `pools`. Yield them by number."""
        _, pool_steps = self._start_parallel_episodes(seed, episode_count, pools)
        pending_episodes: dict[int, EpisodeResult] = {}
        next_number = 1
        for _, completed_episodes in pool_steps:
            pending_episodes |= {episode.number: episode for episode in completed_episodes}
            while next_number in pending_episodes:
                yield pending_episodes.pop(next_number)
                next_number += 1

    def replay_episodes(self, seed: int, episode_count: int, pools: EnvPoolCache) -> Iterator[Iterator[PlaybackStep]]:
        """Replay the episodes of `run_episodes(seed, episode_count, pools)` sequentially in `env`.

        Yield an iterator over the steps of each episode. The caller must exhaust it before requesting the next.
        """
        env_count, pool_steps = self._start_parallel_episodes(seed, episode_count, pools)
        playback = ActionPlayback((step for step, _ in pool_steps), env_count, self._policy_fn)
        for env_index, quota in enumerate(EpisodeQuota(env_count, episode_count).remaining_episodes):
            self._open_env(env_index).reset(_derive_episode_seed(seed))
            policy_runner = self._create_policy_runner()
            for _ in range(quota):
                yield self._iterate_steps(policy_runner, playback.make_policy(env_index))
        playback.drain_steps()

    def play_episode(self, seed: int, episode_number: int) -> Iterator[PlaybackStep]:
        """Reset `env` with a seed derived from `seed` and `episode_number`, and return that episode's steps."""
        episode_seed = _derive_episode_seed(seed, episode_number)
        seed_torch(episode_seed, self.agent.compute.device)
        self.env.reset(episode_seed)
        return self._iterate_steps(self._create_policy_runner(), self._policy_fn)

    @torch.no_grad()
    def compute_intrinsic_reward(self, step: PlaybackStep) -> float | None:
        """Return the unscaled intrinsic reward of `step`. Call it once per step, since it updates episodic memory."""
        if self.motivation is None:
            return None
        intrinsic_reward = self.motivation.price(step.transition).item()
        self.motivation.remember(step.transition)
        return intrinsic_reward

    def close(self) -> None:
        if self._env:
            self._env.close()
        self._env = None

    def _describe_env(self) -> EnvDescriptor:
        return describe_env(self._env_settings.id, **self.tasks[self.level] | self._render_options)

    def _open_env(self, env_index: int) -> SingleEnv:
        self.close()
        self._env = SingleEnv(self._env_descriptor, env_index)
        freeze_statistics(self.agent, self._env)
        return self._env

    def _create_policy_runner(self) -> PolicyRunner:
        return PolicyRunner(self.agent.create_recurrent_state(1), self.agent.compute.device)

    def _start_parallel_episodes(
        self, seed: int, episode_count: int, pools: EnvPoolCache
    ) -> tuple[int, Iterator[tuple[CollectedStep, list[EpisodeResult]]]]:
        """Return the pool's environment count, and an iterator over its steps with the episodes they complete."""
        pool = pools.get_pool(self._env_settings, self.tasks[self.level], episode_count)
        pool_seed = _derive_episode_seed(seed)
        seed_torch(pool_seed, self.agent.compute.device)
        freeze_statistics(self.agent, pool)
        pool.reset(pool_seed)
        pool_steps = play_episodes(self.agent, self._policy_fn, pool, episode_count, self._env_settings.workers)
        return pool.env_count, pool_steps

    def _iterate_steps(self, policy_runner: PolicyRunner, policy_fn: PolicyFn) -> Iterator[PlaybackStep]:
        """Yield the steps of one episode. When the last one is yielded, `env` has already been reset."""
        device = self.agent.compute.device
        while True:
            (step,) = policy_runner.run_steps(policy_fn, self.env, 1)
            next_observations = step.next_observations
            if step.dones[0]:
                next_observations = to_device(self.env.buffers.final_observations, device)
            observations = torch.cat([step.policy_call.observations, next_observations])
            if observations.ndim == 4:  # images are stored channels-last
                observations = observations.permute(0, 2, 3, 1).contiguous()
            transition = Transitions.from_observation_store(
                observations, step.actions, 1, step.dones, step.episode_starts, step.outcomes["reward"]
            )
            yield PlaybackStep(step.outcomes[0], transition, step.policy_call)
            if step.outcomes[0]["game_over"]:
                return


def _derive_episode_seed(seed: int, episode_number: int = 1) -> int:
    return derive_seed(seed, "test", episode_number)


def _load_weights(run_directory: RunDirectory, weights_path: Path | None) -> dict[str, torch.Tensor]:
    """Read the weights, and print their source if it is neither `weights_path` nor the final weights."""
    weights = read_weights(run_directory, weights_path)
    if not weights_path and weights.file == run_directory.best_weights_path:
        print_message("  playing best.safetensors, the only weights file of the trial")
    elif not weights_path and weights.file != run_directory.weights_path:
        print_message(f"  playing the newest checkpoint, from step {weights.step:,}")
    return weights.tensors
