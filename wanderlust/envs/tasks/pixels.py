"""Replaces the observations of a Gymnasium environment with its rendered frames."""

from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from wanderlust.envs.wrappers.checks import validate_frame, validate_reward
from wanderlust.envs.wrappers.interface import insert_interface_check
from wanderlust.utils.errors import UserError

PIXEL_FRAME_STACK = 3


class FromPixels(gym.Env[np.ndarray, Any]):
    """Observes the last three greyscale frames of `inner`, oldest first, as uint8 (3, `frame_size`, `frame_size`).

    Each action is repeated for `repeat` steps of `inner`, which is made with `kwargs` and gets seeds of `seed_bits`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self,
        inner: gym.envs.registration.EnvSpec,
        frame_size: int = 84,
        repeat: int = 1,
        render_mode: str | None = None,
        seed_bits: int = 63,
        **kwargs: Any,
    ) -> None:
        with gym.make(inner, disable_env_checker=True, **kwargs) as probe_env:
            if "rgb_array" not in probe_env.metadata.get("render_modes", ()):
                raise UserError(f"{inner.id} cannot be rendered: its render_modes do not include rgb_array")
        rendering_env = gym.make(inner, render_mode="rgb_array", disable_env_checker=True, **kwargs)
        self.env = insert_interface_check(rendering_env, inner.id)  # `iterate_layers` follows this attribute
        self._seed_bits = seed_bits
        self._inner_id = inner.id
        self._frame_size = frame_size
        self._action_repeat = repeat
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, (PIXEL_FRAME_STACK, frame_size, frame_size), np.uint8)
        self.action_space = self.env.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        _, info = self.env.reset(seed=int(self.np_random.integers(2**self._seed_bits)))
        self._frames = [self._render_frame()] * PIXEL_FRAME_STACK
        return np.stack(self._frames), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        total_reward = 0.0
        for _ in range(self._action_repeat):
            _, reward, terminated, truncated, info = self.env.step(action)
            total_reward += validate_reward(reward, self._inner_id)
            if terminated or truncated:
                break
        self._frames = [*self._frames[1:], self._render_frame()]
        return np.stack(self._frames), total_reward, terminated, truncated, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _render_frame(self) -> np.ndarray:
        screen = validate_frame(self.env.render(), self._inner_id)
        # pygame's arrays are column-major. Transposing the resized frame is much cheaper than copying the screen.
        is_column_major = screen.strides[0] < screen.strides[1]
        greyscale = cv2.cvtColor(screen.swapaxes(0, 1) if is_column_major else screen, cv2.COLOR_RGB2GRAY)
        frame = cv2.resize(greyscale, (self._frame_size, self._frame_size), interpolation=cv2.INTER_AREA)
        return frame.T if is_column_major else frame
