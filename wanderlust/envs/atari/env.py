"""An Atari game as a Gymnasium environment, under one of the evaluation protocols."""

import hashlib
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import Action

from wanderlust.envs.atari.core import EmulatorCore
from wanderlust.envs.atari.emulator import get_rom_path
from wanderlust.envs.atari.no_progress_timeout import NoProgressTimeout
from wanderlust.envs.atari.protocols import FRAME_SKIP, FRAME_STACK, PROTOCOLS
from wanderlust.envs.atari.random_truncation import RandomTruncation
from wanderlust.envs.atari.resize_filters import FILTERS
from wanderlust.envs.names import get_atari_games, resolve_env_id
from wanderlust.utils.errors import UserError, resolve_name


def compute_rom_hash(game: str) -> str:
    """Return the hexadecimal SHA-256 digest of the ROM of `game`."""
    return hashlib.sha256(get_rom_path(game).read_bytes()).hexdigest()


class WrapperHardAtari(gym.Env[np.ndarray, np.int64]):
    """The Atari environment for `game`, with frame skipping, max-pooling, resizing and frame stacking.

    An observation is the last four grayscale frames, oldest first, as uint8 of shape (4, frame_size, frame_size).
    With `colour`, each frame has three RGB channels. `resize` is the interpolation method, "area" or "bicubic".

    `protocol` determines sticky actions, no-op starts, terminal life loss, reward clipping and the time limit, which
    `max_steps` overrides. `mode` and `difficulty` are passed to ALE, and `full_actions` selects all 18 actions instead
    of the minimal action set. `render_mode` is None or "rgb_array".

    `patience` is a no-progress timeout: an episode is truncated after that many steps without a score or a new scene.
    It also enables `RandomTruncation`, which desynchronises parallel environments by truncating the second episode.

    `info` contains the step's raw `score`, the remaining `lives`, `game_over` (false after a terminal life loss) and,
    for games with RAM annotations, `room`, `x` and `y`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        *,
        protocol: str = "snd2023",
        frame_size: int = 84,
        resize: str = "area",
        max_steps: int | None = None,
        patience: int | None = None,
        mode: int | None = None,
        difficulty: int | None = None,
        full_actions: bool = False,
        colour: bool = False,
        render_mode: str | None = None,
    ) -> None:
        game = resolve_env_id(game)
        if game not in get_atari_games():
            raise UserError(f"game must be an Atari game, got {game!r}. Use MultiEnvParallel for other environments.")
        self._protocol = PROTOCOLS[resolve_name("protocol", protocol, PROTOCOLS)]
        resize = resolve_name("resize method", resize, FILTERS)
        for parameter, value in {"frame_size": frame_size, "max_steps": max_steps, "patience": patience}.items():
            if value is not None and value < 1:
                raise UserError(f"{parameter} must be >= 1, got {value}")
        self.max_steps = self._protocol.max_steps if max_steps is None else max_steps
        self.render_mode = render_mode and resolve_name("render mode", render_mode, self.metadata["render_modes"])

        self.core = EmulatorCore(
            game,
            frame_size=frame_size,
            resize=resize,
            mode=mode,
            difficulty=difficulty,
            full_actions=full_actions,
            colour=colour,
        )
        self._is_rgb = colour
        self._timeout = NoProgressTimeout(patience) if patience else None
        self._random_truncation = RandomTruncation()
        self._previous_action = Action.NOOP
        self._step_count = 0
        self._lives = 0
        self._between_lives = False  # the last step was a terminal life loss, so `reset` does not reset the emulator

        channel_count = FRAME_STACK * (3 if colour else 1)
        self.observation_space = gym.spaces.Box(0, 255, (channel_count, frame_size, frame_size), np.uint8)
        self.action_space = gym.spaces.Discrete(len(self.core.actions))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the game. After a terminal life loss, and if `seed` is None, continue with the next life instead."""
        super().reset(seed=seed)
        if seed is not None:
            self.core.emulator.restore_initial_state()
            self._random_truncation = RandomTruncation()
        if seed is None and self._between_lives:
            observation = self._start_life()
        else:
            self.reset_with_noops()
            observation = self.start_episode()
        return observation, self._build_info(0.0, game_over=False)

    def step(self, action: np.int64 | int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Emulate four frames with `action`, an index into the action set. Sticky actions are sampled per frame."""
        core = self.core
        if not 0 <= action < len(core.actions):
            raise UserError(f"action must be in [0, {len(core.actions) - 1}] in {core.game}, got {action}")
        requested_action = core.actions[action]
        repeat_probability = self._protocol.repeat_action_probability
        frame_actions = []
        for sample in self.np_random.random(FRAME_SKIP).tolist():
            if sample >= repeat_probability:
                self._previous_action = requested_action
            frame_actions.append(self._previous_action)
        score = core.emulate_frames(frame_actions)
        core.push_frame()
        observation = core.get_observation()
        self._step_count += 1

        game_over = core.emulator.game_over(with_truncation=False)
        truncated = self._step_count >= self.max_steps
        if self._timeout:
            timed_out = self._timeout.record_step(self._get_last_frame(observation), score)
            randomly_truncated = self._random_truncation.record_step(
                self._step_count, game_over, truncated, self.np_random
            )
            truncated = truncated or timed_out or randomly_truncated
        truncated = truncated and not game_over

        previous_life_count = self._lives
        self._lives = core.emulator.lives()
        terminal_life_loss = self._protocol.terminal_on_life_loss and 0 < self._lives < previous_life_count
        self._between_lives = terminal_life_loss and not (game_over or truncated)
        info = self._build_info(score, game_over=game_over or truncated)
        return observation, self._protocol.clip_reward(score), game_over or terminal_life_loss, truncated, info

    def render(self) -> Any:
        return self.core.emulator.getScreenRGB() if self.render_mode else None

    def state_dict(self) -> dict[str, Any]:
        """Return the complete state as arrays and built-in values, from which `load_state_dict` resumes exactly."""
        state = {
            **self.core.emulator.state_dict(),
            "frames": self.core.frame_stack.view(np.uint8).copy(),
            "held": self._previous_action.value,
            "steps": self._step_count,
            "between_lives": self._between_lives,
            "random": self.np_random.bit_generator.state,
        }
        if self._timeout:
            state["stalls"] = self._timeout.state_dict()
            state["stagger"] = self._random_truncation.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a `state` that `state_dict` returned."""
        self.core.emulator.load_state_dict(state)
        self.core.frame_stack = np.asarray(state["frames"]).copy().view("<u4")
        self._previous_action = Action(state["held"])
        self._step_count = state["steps"]
        self._lives = self.core.emulator.lives()
        self._between_lives = state["between_lives"]
        self.np_random.bit_generator.state = state["random"]
        if self._timeout:
            self._timeout.load_state_dict(state["stalls"])
            self._random_truncation.load_state_dict(state["stagger"])

    def close(self) -> None:
        self.core.close()

    def reset_with_noops(self) -> None:
        """Reset the game and emulate the protocol's random number of no-op frames. `start_episode` must follow."""
        max_noops = self._protocol.max_noops
        self.core.reset_game(int(self.np_random.integers(1, max_noops + 1)) if max_noops else 0)

    def start_episode(self) -> np.ndarray:
        """Start an episode from the emulator's current state, and return its first observation."""
        self.core.push_frame()
        self._previous_action = Action.NOOP
        self._step_count = 0
        self._lives = self.core.emulator.lives()
        self._random_truncation.start_episode(self._lives)
        return self._start_life()

    def _start_life(self) -> np.ndarray:
        """Reset the frame stack and the no-progress timeout, which a terminal life loss also requires."""
        self._between_lives = False
        self.core.reset_frame_stack()
        observation = self.core.get_observation()
        if self._timeout:
            self._timeout.reset(self._get_last_frame(observation))
        return observation

    def _get_last_frame(self, observation: np.ndarray) -> np.ndarray:
        """Return the last frame as (height, width). An RGB frame is reduced to the maximum of its channels."""
        return np.asarray(observation[-3:].max(0) if self._is_rgb else observation[-1])

    def _build_info(self, score: float, game_over: bool) -> dict[str, Any]:
        return {"score": score, "lives": self._lives, "game_over": game_over} | self.core.read_position()
