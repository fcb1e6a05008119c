"""A single Gymnasium `Env` for any environment that Wanderlust supports."""

from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.agents.base import Agent
from wanderlust.envs.names import get_atari_games
from wanderlust.envs.vector_env import MultiEnvParallel
from wanderlust.experiment.wrapper_statistics import freeze_statistics

_TRANSITION_INFO_KEYS = ("score", "game_over", "room", "x", "y")


class FullEpisodeEnv(gym.Env[Any, Any]):
    """The environment `env_id` with `options`. A lost life does not end its episodes, whatever the training protocol.

    It wraps a vector environment of size 1, because mazes are implemented only as batches. An underlying Gymnasium
    environment is reset only by `reset`, and its normalising wrappers use the statistics stored in `agent`.
    """

    def __init__(self, env_id: str, options: dict[str, Any], agent: Agent) -> None:
        self._vector_env = MultiEnvParallel(env_id, 1, workers=0, **options)
        pool = self._vector_env._pool
        freeze_statistics(agent, pool)
        if pool.descriptor.original_observation_space is not None:
            pool.disable_autoreset()
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": self._vector_env.metadata["render_fps"]}
        self.render_mode = self._vector_env.render_mode
        self._needs_reset = True
        self._has_lives = env_id in get_atari_games()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self._vector_env.reset(seed=seed, options=options)
        self._needs_reset = False
        return observations[0], _unbatch_info(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._needs_reset:
            raise gym.error.ResetNeeded("no episode is in progress. Call reset() before step().")
        observations, rewards, terminated, truncated, infos = self._vector_env.step(np.asarray(action)[None])
        info = _unbatch_info(infos)
        final_observation = info.get("final_obs")
        if final_observation is not None:  # after an automatic reset, the other keys describe the next episode
            info = {key: info[key] for key in _TRANSITION_INFO_KEYS if key in info} | info.get("final_info", {})
        if final_observation is None or (self._has_lives and not info["game_over"]):
            return observations[0], float(rewards[0]), False, False, info
        self._needs_reset = True
        return final_observation, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self._vector_env.render()[0] if self.render_mode else None

    def close(self) -> None:
        self._vector_env.close()


def _unbatch_info(infos: dict[str, Any]) -> dict[str, Any]:
    """Return row 0 of the vector environment's `infos`, without the masks, whose keys start with an underscore."""
    return {
        key: _unbatch_info(value) if isinstance(value, dict) else value[0]
        for key, value in infos.items()
        if not str(key).startswith("_")
    }
