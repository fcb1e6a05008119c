"""The implementation and the environment requirements of each `--agent`. configs.yaml defines the names."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.agents.base import Agent
from wanderlust.agents.continuous.agent import ContinuousActorCritic
from wanderlust.agents.continuous.settings import DeterministicActorSettings, SACSettings
from wanderlust.agents.dqn import settings as dqn_settings
from wanderlust.agents.dqn.agent import DQN
from wanderlust.agents.go_explore import GoExplore, GoExploreSettings, IntrinsicGoExploreSettings
from wanderlust.agents.on_policy.independent_ppo import build_ppo
from wanderlust.agents.on_policy.paired import IntrinsicPairedSettings, Paired, PairedSettings
from wanderlust.agents.on_policy.ppo import PPO
from wanderlust.agents.on_policy.reinforce import Reinforce
from wanderlust.agents.on_policy.settings import IntrinsicPPOSettings, PPOSettings
from wanderlust.agents.settings import AgentSettings
from wanderlust.agents.tabular.agent import TabularAgent, ValueIteration
from wanderlust.agents.tabular.settings import MonteCarloSettings, NStepSettings, ValueIterationSettings
from wanderlust.config.defaults import get_agent_entries
from wanderlust.envs.buffers import is_image
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.wrappers.checks import FLOAT32_MAX
from wanderlust.envs.wrappers.observations import get_category_sizes
from wanderlust.utils.errors import UserError

_MAX_TABULAR_DIMENSIONS = 16


class Capability(StrEnum):
    """A property of an environment that an agent may require. The value describes it in error messages."""

    DISCRETE_ACTIONS = "discrete actions"
    CONTINUOUS_ACTIONS = "bounded continuous actions"
    FACTORED_ACTIONS = "factored actions"
    MULTI_AGENT_ACTIONS = "multi-agent actions"
    VECTOR_OBSERVATIONS = "observations that are not images"
    TABULAR_OBSERVATIONS = f"observations that are discrete or have at most {_MAX_TABULAR_DIMENSIONS} dimensions"
    TRANSITION_TABLES = "an environment with a deterministic transition table"
    MAZE_LEVELS = "--env Maze"
    SNAPSHOTS = "an environment with snapshots: an Atari game, SparseMaze or NoisyMaze"


@dataclass(frozen=True)
class AgentType:
    """An implementation, which several agent names can share. configs.yaml selects it with the key `kind`."""

    make_agent: Callable[..., Agent]
    settings_class: type[AgentSettings]
    intrinsic_settings_class: type[AgentSettings] | None = None  # replaces `settings_class` with an intrinsic reward
    action_types: tuple[Capability, ...] = (Capability.DISCRETE_ACTIONS,)  # the environment must have one of these
    requirements: tuple[Capability, ...] = ()  # the environment must have all of these


_CONTINUOUS_ONLY = (Capability.CONTINUOUS_ACTIONS,)
_SINGLE_AGENT_ACTIONS = (Capability.DISCRETE_ACTIONS, Capability.CONTINUOUS_ACTIONS, Capability.FACTORED_ACTIONS)
_ALL_ACTIONS = (*_SINGLE_AGENT_ACTIONS, Capability.MULTI_AGENT_ACTIONS)
_TABULAR_REQUIREMENTS = (Capability.VECTOR_OBSERVATIONS, Capability.TABULAR_OBSERVATIONS)

AGENT_TYPES = {
    "gradient": AgentType(build_ppo, PPOSettings, IntrinsicPPOSettings, _ALL_ACTIONS),
    "reinforce": AgentType(Reinforce, PPOSettings, IntrinsicPPOSettings, _SINGLE_AGENT_ACTIONS),
    "go_explore": AgentType(
        GoExplore, GoExploreSettings, IntrinsicGoExploreSettings, requirements=(Capability.SNAPSHOTS,)
    ),
    "scalar": AgentType(DQN, dqn_settings.ScalarDQNSettings),
    "ensemble": AgentType(DQN, dqn_settings.EnsembleDQNSettings),
    "tandem": AgentType(functools.partial(DQN, tandem=True), dqn_settings.ScalarDQNSettings),
    "categorical": AgentType(DQN, dqn_settings.CategoricalDQNSettings),
    "quantile": AgentType(DQN, dqn_settings.QuantileDQNSettings),
    "implicit": AgentType(DQN, dqn_settings.IQNSettings),
    "deterministic": AgentType(ContinuousActorCritic, DeterministicActorSettings, action_types=_CONTINUOUS_ONLY),
    "soft": AgentType(ContinuousActorCritic, SACSettings, action_types=_CONTINUOUS_ONLY),
    "monte_carlo": AgentType(TabularAgent, MonteCarloSettings, requirements=_TABULAR_REQUIREMENTS),
    "n_step": AgentType(TabularAgent, NStepSettings, requirements=_TABULAR_REQUIREMENTS),
    "planner": AgentType(ValueIteration, ValueIterationSettings, requirements=(Capability.TRANSITION_TABLES,)),
    "student": AgentType(PPO, PPOSettings, IntrinsicPPOSettings, requirements=(Capability.MAZE_LEVELS,)),
    "paired": AgentType(Paired, PairedSettings, IntrinsicPairedSettings, requirements=(Capability.MAZE_LEVELS,)),
}


@dataclass(frozen=True)
class AgentSpec:
    """The definition of one agent name in configs.yaml."""

    summary: str
    agent_type: AgentType
    family: str  # the group in configs.yaml that defines the agent
    settings: Mapping[str, Any]  # defaults, which presets and users can override
    fixed: Mapping[str, Any]  # values that the name implies or the agent ignores, which cannot be overridden


@functools.cache
def get_agent_specs() -> dict[str, AgentSpec]:
    """Return the spec of each agent, by name."""
    return {
        name: AgentSpec(
            summary=entry["summary"],
            agent_type=AGENT_TYPES[entry["kind"]],
            family=entry["family"],
            settings=entry.get("settings", {}),
            fixed=entry.get("fixed", {}),
        )
        for name, entry in get_agent_entries().items()
    }


def check_compatibility(agent: str, env_id: str, descriptor: EnvDescriptor, is_standard_agent: bool = True) -> None:
    """Raise `UserError` unless `agent` supports the environment `env_id`, which `descriptor` describes.

    `is_standard_agent` is false if the model supplies a PPO variant. Those support only discrete actions.
    """
    _check_action_space(env_id, descriptor)
    capabilities = _get_capabilities(descriptor)
    if not is_standard_agent and Capability.DISCRETE_ACTIONS not in capabilities:
        raise UserError(
            f"this model needs discrete actions, but {env_id} has the action space {descriptor.action_space}. "
            "Use another model, such as rnd."
        )
    specs = get_agent_specs()
    if requirement := _find_unmet_requirement(specs[agent], capabilities):
        compatible_agents = [name for name, spec in specs.items() if not _find_unmet_requirement(spec, capabilities)]
        hint = (
            f"The compatible agents are {', '.join(compatible_agents)}."
            if compatible_agents
            else "No agent is compatible."
        )
        observation_type = "vector" if Capability.VECTOR_OBSERVATIONS in capabilities else "image"
        raise UserError(
            f"{agent} needs {requirement}. {env_id} has {observation_type} observations and the action space "
            f"{descriptor.action_space}. {hint}"
        )


def _get_capabilities(descriptor: EnvDescriptor) -> set[Capability]:
    action_space = descriptor.action_space
    has_vectors = not (is_image(descriptor.observation_space) or descriptor.image_shapes)
    conditions = {
        Capability.DISCRETE_ACTIONS: isinstance(action_space, gym.spaces.Discrete),
        Capability.CONTINUOUS_ACTIONS: isinstance(action_space, gym.spaces.Box) and action_space.low.dtype.kind == "f",
        Capability.FACTORED_ACTIONS: bool(descriptor.factor_sizes),
        Capability.MULTI_AGENT_ACTIONS: bool(descriptor.agent_action_counts),
        Capability.VECTOR_OBSERVATIONS: has_vectors,
        Capability.TABULAR_OBSERVATIONS: has_vectors and _is_discretisable(descriptor),
        Capability.TRANSITION_TABLES: descriptor.has_transition_tables,
        Capability.MAZE_LEVELS: descriptor.env_type == "levels",
        Capability.SNAPSHOTS: descriptor.supports_snapshots,
    }
    return {capability for capability, is_present in conditions.items() if is_present}


def _is_discretisable(descriptor: EnvDescriptor) -> bool:
    is_discrete = bool(get_category_sizes(descriptor.original_observation_space))
    return is_discrete or gym.spaces.flatdim(descriptor.observation_space) <= _MAX_TABULAR_DIMENSIONS


def _find_unmet_requirement(spec: AgentSpec, capabilities: set[Capability]) -> str | None:
    requirements = list(spec.agent_type.requirements)
    if spec.fixed.get("memory") == "lookup":
        requirements.append(Capability.VECTOR_OBSERVATIONS)
    for requirement in requirements:
        if requirement not in capabilities:
            return requirement
    action_types = spec.agent_type.action_types
    return " or ".join(action_types) if capabilities.isdisjoint(action_types) else None


def _check_action_space(env_id: str, descriptor: EnvDescriptor) -> None:
    """Raise `UserError` for an action space that no agent can represent."""
    space = descriptor.action_space
    if isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f":
        # Environments often use the maximum float value to mean infinity.
        max_bound = min(float(np.finfo(space.low.dtype).max), FLOAT32_MAX) / 2
        if float(np.abs([space.low, space.high]).max()) >= max_bound:
            raise UserError(
                f"{env_id} has the action space {space}, which is effectively unbounded. Agents rescale their actions "
                "to the bounds, so declare the range that the environment uses."
            )
    joint_action_count = math.prod(descriptor.agent_action_counts)
    if joint_action_count > np.iinfo(np.int64).max:
        raise UserError(
            f"{env_id} has the action space {space}, with about 2^{math.log2(joint_action_count):.1f} joint actions. "
            "A joint action is stored as one int64, so the limit is 2^63 - 1. Set env.multi_discrete=factored."
        )
