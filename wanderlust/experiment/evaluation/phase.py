"""An evaluation phase: the current policies run new episodes in separate environments. Training state is unchanged."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from wanderlust.agents.base import Agent
from wanderlust.envs.mazes.levels import read_levels
from wanderlust.envs.settings import AtariSettings, EnvSettings, MazeSettings
from wanderlust.experiment.evaluation.episodes import EnvPoolCache, EpisodeResult, play_episodes
from wanderlust.experiment.wrapper_statistics import freeze_statistics
from wanderlust.utils.devices import seed_torch
from wanderlust.utils.seeds import derive_seed

DEFAULT_MAX_EPISODE_STEPS = 27_000  # for an environment without a time limit, where a greedy policy may never terminate


def get_evaluation_tasks(
    env_settings: EnvSettings, levels: list[str] | None = None
) -> dict[str | None, dict[str, Any]]:
    """Return the environment options of each evaluation task, by level name in Maze, and otherwise under the key None.

    `levels` overrides `env_settings.eval_levels`.
    """
    options = env_settings.get_options()
    if isinstance(env_settings, AtariSettings):
        return {None: options | {"patience": None}}  # the no-progress timeout applies only in training
    if isinstance(env_settings, MazeSettings):
        options = options | {"max_steps": env_settings.eval_max_steps, "horizon": env_settings.eval_max_steps}
        levels_by_name = read_levels(levels or env_settings.eval_levels)
        return {name: options | {"level": level} for name, level in levels_by_name.items()}
    env_spec = gym.registry.get(env_settings.id)
    if env_settings.max_steps is None and env_spec and not env_spec.max_episode_steps:
        return {None: options | {"max_steps": DEFAULT_MAX_EPISODE_STEPS}}
    return {None: options}


def run_evaluation_phase(
    agent: Agent,
    env_settings: EnvSettings,
    episode_count: int,
    seed: int,
    pool_cache: EnvPoolCache | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> list[dict[str, Any]]:
    """Return one row per episode: `episode_count` for each policy of `agent` on each task of `env_settings`.

    `seed` determines the environments and the sampled actions. Pass the same `pool_cache` to repeated calls to reuse
    the worker processes. `on_step` is called after each step, and may raise to abort the phase.
    """
    if pool_cache is None:
        with contextlib.closing(EnvPoolCache()) as temporary_cache:
            return run_evaluation_phase(agent, env_settings, episode_count, seed, temporary_cache, on_step)
    rows = []
    for level, options in get_evaluation_tasks(env_settings).items():
        pool = pool_cache.get_pool(env_settings, options, episode_count)
        for policy_name, policy_fn in agent.get_policies().items():
            seed_torch(derive_seed(seed, f"actions in {level}"), agent.compute.device)
            freeze_statistics(agent, pool)
            pool.reset(seed)
            episodes: list[EpisodeResult] = []
            with agent.compute.configure_inference():
                for _, completed_episodes in play_episodes(agent, policy_fn, pool, episode_count, env_settings.workers):
                    episodes += completed_episodes
                    on_step()
            for episode in episodes:
                outcome = {"score": episode.score, "length": episode.length, "truncated": int(episode.truncated)}
                rows.append({"policy": policy_name, "level": level, **outcome})
    return rows
