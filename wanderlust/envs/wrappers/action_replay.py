"""Creates a registered Gymnasium environment whose state can be saved, and restored by replaying its actions."""

import contextlib
import copy
import secrets
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from wanderlust.envs.minigrid.wrapper import MiniGridWrapper, has_minigrid_observations
from wanderlust.envs.wrappers.checks import validate_frame, validate_reward
from wanderlust.envs.wrappers.global_rng import GlobalRNGState
from wanderlust.envs.wrappers.instances import register_instance, unregister_instance
from wanderlust.envs.wrappers.interface import insert_interface_check
from wanderlust.envs.wrappers.normalizers import Normalizers, insert_reward_recorder
from wanderlust.envs.wrappers.observations import ArrayObservation, ChannelAxis

_MAX_RECORDED_STEPS = 100_000  # a longer episode cannot be saved
_FIRST_PARTY_MODULE_PREFIXES = ("gymnasium.envs.", "minigrid.", "wanderlust.envs.")


class ActionReplayWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Saves `env` as its RNG states and normaliser statistics at the start of the episode, and the actions since then.

    Loading replays the actions. That is exact unless the environment has other state that persists between episodes,
    or samples from a private RNG. A different final observation or return reveals those cases.

    `global_rng` is installed during each call to `env`. `validate_frames` enables a check of the result of `render`.
    """

    _actions: list[Any] | None = None  # None if the current episode cannot be replayed

    def __init__(
        self, env: gym.Env[Any, Any], env_id: str, global_rng: GlobalRNGState | None, validate_frames: bool
    ) -> None:
        super().__init__(env)
        self.env_id = env_id
        self.global_rng = global_rng
        self._validate_frames = validate_frames
        self._rng_context = global_rng or contextlib.nullcontext()
        self._next_global_seed = secrets.randbits(63)  # seeds `global_rng` in the next unseeded reset
        self.normalizers = Normalizers(env)
        self._reward_recorder = insert_reward_recorder(env, env_id)
        self.raw_reward = 0.0  # the reward of the latest step, before any `NormalizeReward`

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        bit_generator = getattr(self.np_random, "bit_generator", None)
        rng_state = bit_generator.state if bit_generator and seed is None else None
        self._start_state: dict[str, Any] = {"seed": seed, "random": rng_state}
        if normalizer_states := self.normalizers.state_dict():
            self._start_state["normalizers"] = normalizer_states
        if self.global_rng:
            global_seed = self._next_global_seed if seed is None else seed
            self._start_state["generators"] = global_seed
            self.global_rng.set_seed(global_seed)
            self._next_global_seed = global_seed + 1
        self._actions = [] if isinstance(bit_generator, np.random.PCG64) else None
        self._episode_return = 0.0
        with self._rng_context:
            self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._actions is not None:
            self._actions.append(action.copy())  # the environment may modify `action` in place
            if len(self._actions) >= _MAX_RECORDED_STEPS:
                self._actions = None
        if self._reward_recorder:
            self._reward_recorder.total_reward = 0.0
        with self._rng_context:
            self._observation, reward, terminated, truncated, info = self.env.step(action)
        reward = validate_reward(reward, self.env_id)
        self.raw_reward = self._reward_recorder.total_reward if self._reward_recorder else reward
        self._episode_return += reward
        return self._observation, reward, bool(terminated), bool(truncated), info

    def render(self) -> Any:
        with self._rng_context:
            return validate_frame(self.env.render(), self.env_id) if self._validate_frames else self.env.render()

    def close(self) -> None:
        unregister_instance(self)
        with self._rng_context:
            self.env.close()

    def state_dict(self) -> dict[str, Any] | None:
        """Return the state, or None if the current episode cannot be replayed."""
        if self._actions is None:
            return None
        return {
            **self._start_state,
            "actions": np.array(self._actions),
            "observation": np.array(self._observation, order="C"),
            "total": self._episode_return,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Replay the episode in `state`, and return whether that reproduced the saved observation and return."""
        self._load_normalizers(state)
        self.reset(seed=state["seed"] or 0)
        if not isinstance(getattr(self.np_random, "bit_generator", None), np.random.PCG64):
            return False
        if state["seed"] is None:
            self.np_random.bit_generator.state = state["random"]
            self._next_global_seed = state.get("generators", 0)
            self._load_normalizers(state)
            self.reset()
        for action in np.array(np.asarray(state["actions"])):
            _, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                return False
        return self._episode_return == state["total"] and np.array_equal(self._observation, state["observation"])

    def _load_normalizers(self, state: dict[str, Any]) -> None:
        if "normalizers" in state:
            self.normalizers.load_state_dict(state["normalizers"])


def make_gymnasium_env(spec: EnvSpec, max_steps: int | None, env_index: int, /, **options: Any) -> ActionReplayWrapper:
    """Create the environment of `spec`, with array observations, the time limit `max_steps` and the settings `options`.

    No seed is available yet, so the global RNGs that the constructor sees are seeded with `env_index`.
    """
    env = _construct_env(spec, max_steps, env_index, **options)
    register_instance(env, spec, options)
    return env


def _construct_env(
    spec: EnvSpec,
    max_steps: int | None,
    env_index: int,
    /,
    channel_axis: ChannelAxis = "auto",
    keep_images: bool = False,
    kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> ActionReplayWrapper:
    global_rng = GlobalRNGState(env_index) if has_third_party_code(spec) else None
    kwargs = copy.deepcopy(kwargs or {})  # the environment may modify the values
    env = gym.make(spec, max_episode_steps=max_steps, disable_env_checker=True, **options, **kwargs)
    if global_rng:
        env = insert_interface_check(env, spec.id)
    env = (
        MiniGridWrapper(env)
        if has_minigrid_observations(env)
        else ArrayObservation(env, spec.id, channel_axis, keep_images)
    )
    return ActionReplayWrapper(env, spec.id, global_rng, validate_frames=options.get("render_mode") == "rgb_array")


def get_original_observation_space(env: ActionReplayWrapper) -> gym.Space[Any]:
    """Return the observation space of `env` before the conversion to one array."""
    assert isinstance(env.env, gym.Wrapper)
    return env.env.env.observation_space


def get_transition_tables(env: gym.Env[Any, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the next states, rewards and termination flags of `env`, each of shape (states, actions).

    Return None unless `env` has a deterministic transition table `P`, in the format of Gymnasium's toy-text tasks.
    """
    table = getattr(env.unwrapped, "P", None)
    state_space = env.unwrapped.observation_space
    action_space = env.action_space
    if not (isinstance(state_space, gym.spaces.Discrete) and isinstance(action_space, gym.spaces.Discrete)):
        return None
    if not isinstance(table, dict):
        return None
    try:
        outcome_lists = [
            table[state_space.start + state][action_space.start + action]
            for state, action in np.ndindex(state_space.n, action_space.n)
        ]
        outcomes = np.array([outcome for (outcome,) in outcome_lists], float)
        _, next_states, rewards, terminated = outcomes.T.reshape(4, int(state_space.n), -1)
    except LookupError, TypeError, ValueError:  # a stochastic transition, or a `P` in another format
        return None
    return next_states.astype(np.int64) - state_space.start, rewards, terminated.astype(bool)


def has_third_party_code(spec: EnvSpec) -> bool:
    """Return whether `spec` runs code from outside Gymnasium, MiniGrid and this package.

    The environments of those three accept any seed, allow several instances per process and never use the global RNGs,
    so they skip the overhead of `GlobalRNGState`.
    """
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    is_first_party = getattr(creator, "__module__", "").startswith(_FIRST_PARTY_MODULE_PREFIXES)
    inner_specs = [value for value in spec.kwargs.values() if isinstance(value, EnvSpec)]
    return not is_first_party or bool(spec.additional_wrappers) or any(map(has_third_party_code, inner_specs))
