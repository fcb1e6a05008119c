"""Builds the agent that a configuration specifies."""

import functools
import math
from dataclasses import replace
from typing import cast

import gymnasium as gym

from wanderlust.agents.base import Agent
from wanderlust.config.agent_registry import check_compatibility, get_agent_specs
from wanderlust.config.config import Config
from wanderlust.config.model_registry import get_model_spec
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.mazes.partial_maze import MAX_STEPS
from wanderlust.envs.settings import MazeSettings
from wanderlust.envs.wrappers.observations import get_category_sizes
from wanderlust.experience.context import EnvContext
from wanderlust.experiment.wrapper_statistics import attach_statistics
from wanderlust.models.encoders import MixedShape
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError

_MAX_FINITE_BOUND = 1e6  # some environments declare the float32 range for an unbounded dimension


def build_agent(config: Config, env_descriptor: EnvDescriptor, compute: ComputeConfig) -> Agent:
    """Build `config.agent` with the intrinsic reward `config.model`, for `env_descriptor`, on `compute.device`."""
    model_spec = get_model_spec(config.model)
    check_compatibility(config.agent, config.env.id, env_descriptor, is_standard_agent=not model_spec.make_agent)
    make_motivation = None
    if model_spec.motivation and config.motivation:
        make_motivation = functools.partial(model_spec.motivation, config.motivation)
    make_agent = model_spec.make_agent or get_agent_specs()[config.agent].agent_type.make_agent
    agent = make_agent(config.learner, _build_env_context(config, env_descriptor), make_motivation, compute)
    if make_motivation and not agent.get_motivation_trainers():
        raise UserError(
            f"{type(agent).__name__} does not set `curiosity`, so it would ignore the intrinsic reward {config.model}"
        )
    attach_statistics(agent, env_descriptor)
    return agent


def build_inference_agent(config: Config, env_descriptor: EnvDescriptor, compute: ComputeConfig) -> Agent:
    """Like `build_agent`, but omit the intrinsic reward, unless `config.model` defines its agent class, as dop does."""
    if not get_model_spec(config.model).make_agent:
        config = replace(config, motivation=None)
    return build_agent(config, env_descriptor, compute)


def _build_env_context(config: Config, env_descriptor: EnvDescriptor) -> EnvContext:
    shape = env_descriptor.observation_space.shape
    assert shape
    if env_descriptor.image_shapes:
        shape = MixedShape.from_image_shapes(shape, env_descriptor.image_shapes)
    frame_stack = env_descriptor.frame_stack
    frame_shape = (shape[0] // frame_stack, *shape[1:]) if frame_stack > 1 else shape
    original_space = env_descriptor.original_observation_space
    is_vector_box = isinstance(original_space, gym.spaces.Box) and len(shape) == 1
    return EnvContext(
        shape,
        frame_shape,
        _count_actions(env_descriptor),
        config.env.count,
        continuous=isinstance(env_descriptor.action_space, gym.spaces.Box),
        action_factors=env_descriptor.factor_sizes,
        player_action_counts=env_descriptor.agent_action_counts,
        observation_bounds=_get_finite_bounds(cast(gym.spaces.Box, original_space)) if is_vector_box else (),
        category_sizes=get_category_sizes(original_space),
        supports_snapshots=bool(env_descriptor.max_episode_steps),
        level_size=config.env.size if isinstance(config.env, MazeSettings) else 0,
        max_episode_steps=config.env.max_steps or MAX_STEPS,
    )


def _count_actions(env_descriptor: EnvDescriptor) -> int:
    if env_descriptor.agent_action_counts:
        return math.prod(env_descriptor.agent_action_counts)
    return sum(env_descriptor.factor_sizes) or gym.spaces.flatdim(env_descriptor.action_space)


def _get_finite_bounds(space: gym.spaces.Box) -> tuple[tuple[float, float] | None, ...]:
    """Return (low, high) for each dimension of `space`, or None for an unbounded or constant dimension."""
    bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return tuple((low, high) if -_MAX_FINITE_BOUND < low < high < _MAX_FINITE_BOUND else None for low, high in bounds)
