"""A small multi-agent task, based on one in Charles University's course NPFL122."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

_ARENA_HALF_WIDTH = 10
_MAX_EPISODE_STEPS = 250
_MAX_SPEED = 4
_VELOCITY_DIVISOR = 8  # velocities are integers, in units of 1/8 per step
_COLLECTION_STEPS = 10  # the consecutive steps within distance 1 of a target that collect it
_COLLECTION_REWARD = 50
_ACCELERATIONS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))  # by action
_RENDER_SIZE = 480
_PIXELS_PER_UNIT = 20


class Collect(gym.Env[np.ndarray, Any]):
    """`agents` point masses steer towards as many targets.

    The reward is the mean over the agents, and `info["rewards"]` has the individual rewards.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    action_names = ("coast", "left", "right", "up", "down")

    def __init__(self, agents: int = 1, render_mode: str | None = None) -> None:
        self._agent_count = agents
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6 * agents,), np.float32)
        self.action_space = gym.spaces.MultiDiscrete([5] * agents) if agents > 1 else gym.spaces.Discrete(5)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.targets = [self._sample_position() for _ in range(self._agent_count)]
        self.positions = [self._sample_position() for _ in range(self._agent_count)]
        self.velocities = [[0, 0] for _ in range(self._agent_count)]
        self._occupied_steps = [0] * self._agent_count  # by target
        self._step_count = 0
        return self._get_observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        agent_actions = np.ravel(action).tolist()
        for agent_action, position, velocity in zip(agent_actions, self.positions, self.velocities, strict=True):
            for axis, acceleration in enumerate(_ACCELERATIONS[agent_action]):
                velocity[axis] = max(-_MAX_SPEED, min(_MAX_SPEED, velocity[axis] + acceleration))
                position[axis] += velocity[axis] / _VELOCITY_DIVISOR
        rewards = [-float(self._is_colliding(position)) for position in self.positions]
        for target_index, target in enumerate(self.targets):
            distance, nearest_agent = min(
                (math.dist(target, position), agent_index) for agent_index, position in enumerate(self.positions)
            )
            rewards[nearest_agent] += 1 - max(distance - 1, 0) / 10
            self._occupied_steps[target_index] = self._occupied_steps[target_index] + 1 if distance < 1 else 0
            if self._occupied_steps[target_index] == _COLLECTION_STEPS:
                rewards[nearest_agent] += _COLLECTION_REWARD
                self.targets[target_index] = self._sample_position()
                self._occupied_steps[target_index] = 0
        self._step_count += 1
        truncated = self._step_count >= _MAX_EPISODE_STEPS
        return self._get_observation(), sum(rewards) / self._agent_count, False, truncated, {"rewards": rewards}

    def render(self) -> Any:
        image = Image.new("RGB", (_RENDER_SIZE, _RENDER_SIZE), "white")
        canvas = ImageDraw.Draw(image)
        for centres, radius, colour in ((self.targets, 1, "#E69F00"), (self.positions, 0.4, "#0072B2")):
            for x, y in centres:
                bounds = (x - radius, y - radius, x + radius, y + radius)
                canvas.ellipse([_RENDER_SIZE // 2 + _PIXELS_PER_UNIT * bound for bound in bounds], colour)
        return np.asarray(image)

    def _is_colliding(self, position: list[float]) -> bool:
        # The count includes the agent at `position` itself.
        return sum(math.dist(position, other_position) < 1 for other_position in self.positions) > 1

    def _sample_position(self) -> list[float]:
        return list(self.np_random.uniform(-_ARENA_HALF_WIDTH, _ARENA_HALF_WIDTH, 2).tolist())

    def _get_observation(self) -> np.ndarray:
        observation = np.array([self.targets, self.positions, self.velocities], np.float32)
        observation[2] /= _VELOCITY_DIVISOR
        return observation.ravel()
