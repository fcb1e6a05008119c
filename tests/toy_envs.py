"""Small Gymnasium environments with predictable outputs. Worker processes import this module, so it avoids torch."""

import os
import random
import sys
import time

import gymnasium as gym
import numpy as np


class CounterEnv(gym.Env):
    """Observes (an id sampled at the seeded reset, the episode number, the step number). The reward is the step number.

    Action 1 terminates the episode if `action_terminates`. `fault` selects a failure to inject in `step`.
    """

    observation_space = gym.spaces.Box(0, np.inf, (3,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, action_terminates=True, fault=None):
        self.action_terminates = action_terminates
        self.fault = fault
        self.episode_count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.instance_id = self.np_random.integers(2**23)
            self.episode_count = 0
        self.episode_count += 1
        self.step_count = 0
        return self.get_observation(), {}

    def step(self, action):
        self.step_count += 1
        if self.fault == "raise":
            raise ZeroDivisionError("injected fault")
        if self.fault == "exit":
            os._exit(7)
        if self.fault == "hang":
            time.sleep(3600)
        reward = float("torch" in sys.modules) if self.fault == "report torch" else float(self.step_count)
        return self.get_observation(), reward, bool(self.action_terminates and action == 1), False, {}

    def get_observation(self):
        return np.array([self.instance_id, self.episode_count, self.step_count], np.float32)


class RGBImageEnv(gym.Env):
    """Observes RGB images of shape (height, width, channels)."""

    observation_space = gym.spaces.Box(0, 255, (40, 48, 3), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.full((40, 48, 3), (10, 20, 30), np.uint8), {}

    def step(self, action):
        return self.np_random.integers(256, size=(40, 48, 3), dtype=np.uint8), 0.0, False, False, {}


class ActionRewardEnv(RGBImageEnv):
    """The reward equals the action."""

    def step(self, action):
        return super().step(action)[0], float(action), False, False, {}


class LegacyRNGEnv(gym.Env):
    """Uses `np.random.RandomState`, and has an attribute `P` that is not a transition table."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.np_random = np.random.RandomState(0)
        self.P = {(0, 0): 1}

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return self.np_random.randint(2), 1.0, False, False, {}


class ConfigurableEnv(gym.Env):
    """Has ten-step episodes in the given spaces, and renders `frame`. `step_7` overrides the results of step 7."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, observation_space=None, action_space=None, step_7=None, frame=None, render_mode=None):
        self.observation_space = observation_space or gym.spaces.Box(0, 1, (3,), np.float32)
        self.action_space = action_space or gym.spaces.Discrete(2)
        self.step_7 = step_7 or {}
        self.frame = frame
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.get_observation(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.step_count += 1
        results = {
            "observation": self.get_observation(),
            "reward": 1.0,
            "terminated": self.step_count == 10,
            "truncated": False,
            "info": {},
        }
        if self.step_count == 7:
            results |= self.step_7
        return tuple(results.values())

    def render(self):
        return self.frame

    def get_observation(self):
        space = self.observation_space
        return (self.np_random.random(space.shape) * space.high).astype(space.dtype)


class GlobalRNGEnv(gym.Env):
    """Observes samples from the global RNGs. The first component is sampled once, in the constructor."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, with_torch=False):
        self.constructor_sample = np.random.rand()
        self.with_torch = with_torch

    def reset(self, *, seed=None, options=None):
        return self.sample_observation(), {}

    def step(self, action):
        return self.sample_observation(), np.random.rand(), random.random() < 0.2, False, {}

    def sample_observation(self):
        torch_sample = sys.modules["torch"].rand(()).item() if self.with_torch else 0
        return np.array(
            [
                self.constructor_sample,
                np.random.rand(),
                np.random.randn(),
                random.random(),
                random.gauss(),
                torch_sample,
            ]
        )


class ImageNumberEnv(gym.Env):
    """A one-step task. Half the reward is for identifying the white half of the image, and half for the number."""

    observation_space = gym.spaces.Dict(
        {"camera": gym.spaces.Box(0, 255, (4, 6, 3), np.uint8), "number": gym.spaces.Discrete(3)}
    )
    action_space = gym.spaces.MultiDiscrete([2, 3], start=[0, 5])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.white_half, number = self.np_random.integers([2, 3])
        self.observation = {"camera": np.zeros((4, 6, 3), np.uint8), "number": number}
        self.observation["camera"][:, 3 * self.white_half : 3 * self.white_half + 3] = 255
        return self.observation, {}

    def step(self, action):
        reward = np.mean(action == [self.white_half, 5 + self.observation["number"]])
        return self.observation, reward, True, False, {}


class ActionRecorderEnv(gym.Env):
    """Observes samples of any space, records its actions, and terminates with `info` after `length` steps."""

    def __init__(self, observation_space=None, action_space=None, length=5, info=None):
        self.observation_space = observation_space or gym.spaces.Discrete(2)
        self.action_space = gym.spaces.Discrete(2) if action_space is None else action_space
        self.length = length
        self.info = info or {}
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.get_observation(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.actions.append(action)
        self.step_count += 1
        terminated = self.step_count == self.length
        return self.get_observation(), 1.0, terminated, False, self.info if terminated else {}

    def get_observation(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.last_observation = self.observation_space.sample()
        return self.last_observation


class ExclusiveEnv(ConfigurableEnv):
    """Holds a resource that exists once per process. `acquire_in` is the method that acquires it."""

    owner = None

    def __init__(self, acquire_in="__init__", render_mode=None):
        super().__init__(frame=np.zeros((8, 8, 3), np.uint8), render_mode=render_mode)
        if acquire_in == "__init__":
            self.acquire_resource()

    def acquire_resource(self):
        if ExclusiveEnv.owner not in (None, self):
            raise RuntimeError("the simulator is already running in this process")
        ExclusiveEnv.owner = self

    def reset(self, *, seed=None, options=None):
        self.acquire_resource()
        return super().reset(seed=seed)

    def close(self):
        if ExclusiveEnv.owner is self:
            ExclusiveEnv.owner = None


class GlobalStateEnv(ConfigurableEnv):
    """Counts its steps in a class attribute, so instances in one process shorten each other's episodes."""

    shared_step_count = 0

    def reset(self, *, seed=None, options=None):
        GlobalStateEnv.shared_step_count = 0
        return super().reset(seed=seed)

    def step(self, action):
        GlobalStateEnv.shared_step_count += 1
        return self.get_observation(), 1.0, GlobalStateEnv.shared_step_count >= 10, False, {}


if "Counter-v0" not in gym.registry:
    gym.register("Counter-v0", CounterEnv, max_episode_steps=5)
    gym.register("Endless-v0", CounterEnv, max_episode_steps=5, kwargs={"action_terminates": False})
    gym.register("Dice-v0", GlobalRNGEnv)  # the run in tests/envs/fixtures stores this id
    gym.register("ActionReward-v0", ActionRewardEnv)
    gym.register("Colours-v0", RGBImageEnv, max_episode_steps=20)
    gym.register("ImageNumber-v0", ImageNumberEnv)
    gym.register("Echo-v0", ActionRecorderEnv)
