"""The MinAtar games (Young and Tian, arXiv 1903.03176), with their minimal action sets."""

import re
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.utils.errors import require_package

_ACTION_NAMES = ("noop", "left", "up", "right", "down", "fire")
# The background colour, followed by one colour per channel.
_PALETTE_HEX = "000000 56B4E9 FFFFFF 777777 E69F00 009E73 D55E00 CC79A7 F0E442 0072B2 999933"


class MinAtar(gym.Env[np.ndarray, np.int64]):
    """The MinAtar `game`. An observation is uint8 (10, 10, channels), with one channel of 0 or 255 per object type."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, game: str, render_mode: str | None = None) -> None:
        require_package("minatar", "MinAtar")
        from minatar import Environment

        self._game = Environment(re.sub(r"\B([A-Z])", r"_\1", game).lower())
        self.render_mode = render_mode
        self._actions = self._game.minimal_action_set()
        self.observation_space = gym.spaces.Box(0, 255, self._game.state_shape(), np.uint8)
        self.action_space = gym.spaces.Discrete(len(self._actions))
        self.action_names = [_ACTION_NAMES[action] for action in self._actions]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        # Reseeding makes the episode depend only on `np_random`, so that a checkpoint can restore it by action replay.
        self._game.seed(int(self.np_random.integers(2**32)))
        self._game.last_action = 0
        self._game.reset()
        return self._get_observation(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated = self._game.act(self._actions[action])
        return self._get_observation(), float(reward), bool(terminated), False, {}

    def render(self) -> Any:
        state = self._game.state()
        palette = np.frombuffer(bytes.fromhex(_PALETTE_HEX), np.uint8).reshape(-1, 3)
        colour_indices = (state * np.arange(1, state.shape[2] + 1)).max(2)
        return palette[colour_indices].repeat(32, axis=0).repeat(32, axis=1)

    def _get_observation(self) -> np.ndarray:
        return np.asarray(self._game.state() * np.uint8(255))
