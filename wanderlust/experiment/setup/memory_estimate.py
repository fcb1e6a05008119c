"""Estimates the peak memory of a trial."""

import math
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import nn

from wanderlust.agents.base import Agent
from wanderlust.config.config import Config
from wanderlust.envs.atari.protocols import PROTOCOLS
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.sharding import WORKER_BYTES
from wanderlust.motivation.components.recurrent_state import RecurrentState

_EMULATOR_BYTES = 1_000_000
_PROCESS_BYTES = 400_000_000
_BYTES_PER_PARAMETER = 20  # float32 weight, gradient, two Adam moments and the copy for the best weights


class MemoryEstimate(NamedTuple):
    host_bytes: int  # processes, environments and any replay buffer
    learner_bytes: int  # rollout buffer, activations, parameters and module buffers, on the training device


@runtime_checkable
class SupportsTrainingBytes(Protocol):
    """A module that estimates the activation memory of a training step."""

    def estimate_training_bytes(self, batch_size: int, /) -> int: ...


@runtime_checkable
class SupportsPairwiseBytes(Protocol):
    """A module that estimates the memory of a loss over all pairs of samples in a minibatch."""

    def estimate_pairwise_bytes(self, batch_size: int, /) -> int: ...


def compute_memory_estimate(
    config: Config, env_descriptor: EnvDescriptor, agent: Agent, device: torch.device
) -> MemoryEstimate:
    """Estimate the memory to train `agent` on `device`, with `config` and the environment of `env_descriptor`."""
    env_settings = config.env
    space = env_descriptor.observation_space
    assert space.shape and space.dtype
    observation_bytes = math.prod(space.shape) * space.dtype.itemsize
    bytes_per_env = 3 * observation_bytes
    max_episode_steps = 0
    if env_descriptor.env_type == "atari":
        bytes_per_env += _EMULATOR_BYTES
        max_episode_steps = env_settings.max_steps or PROTOCOLS[env_settings.get_options()["protocol"]].max_steps
    requirements = agent.get_memory_requirements(max_episode_steps, config.run.steps)
    worker_bytes = (env_settings.workers or 0) * WORKER_BYTES
    host_bytes = _PROCESS_BYTES + env_settings.count * bytes_per_env + worker_bytes + requirements.buffer_bytes

    # The second copy stores final observations. On a CPU, its pages are allocated only when they are written.
    copy_count = 1 if device.type == "cpu" else 2
    bytes_per_step = copy_count * (observation_bytes + 4 * agent.recurrent_state_size + 200)
    bytes_per_step += sum(module.current[0].nbytes for module in agent.modules() if isinstance(module, RecurrentState))
    rollout_bytes = requirements.step_count * bytes_per_step
    activation_bytes = _get_max_training_bytes(agent, requirements.minibatch_size)
    for trainer in agent.get_motivation_trainers():
        batch_size = trainer.estimate_max_minibatch_size(requirements.step_count)
        trainer_bytes = _get_max_training_bytes(trainer, batch_size) + _get_max_pairwise_bytes(trainer, batch_size)
        activation_bytes = max(activation_bytes, trainer_bytes)
    parameter_bytes = _BYTES_PER_PARAMETER * sum(parameter.numel() for parameter in agent.parameters())
    buffer_bytes = 3 * sum(buffer.nbytes for buffer in agent.buffers())  # includes temporary copies
    return MemoryEstimate(host_bytes, rollout_bytes + activation_bytes + parameter_bytes + buffer_bytes)


def _get_max_training_bytes(network: nn.Module, batch_size: int) -> int:
    """Return the maximum activation memory of the submodules of `network`, which are trained sequentially."""
    modules = [module for module in network.modules() if isinstance(module, SupportsTrainingBytes)]
    return max((module.estimate_training_bytes(batch_size) for module in modules), default=0)


def _get_max_pairwise_bytes(network: nn.Module, batch_size: int) -> int:
    modules = [module for module in network.modules() if isinstance(module, SupportsPairwiseBytes)]
    return max((module.estimate_pairwise_bytes(batch_size) for module in modules), default=0)
