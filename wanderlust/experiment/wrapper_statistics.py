"""Stores the statistics of an environment's normalising wrappers with the weights that were trained on them.

They are buffers of the agent, so every weights file and checkpoint has the statistics that match its weights.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn

from wanderlust.agents.base import Agent
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.pool import EnvPool
from wanderlust.envs.wrappers.normalizers import Moments, merge_moments
from wanderlust.experiment.evaluation.single_env import SingleEnv

MODULE_NAME = "wrapper_statistics"  # the first component of the statistics' checkpoint keys


class WrapperMoments(nn.Module):
    """The moments of one wrapper, pooled over the training environments. `count` is 0 until they are recorded."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, buffer_shape in {"mean": shape, "var": shape, "count": ()}.items():
            self.register_buffer(name, torch.zeros(buffer_shape, dtype=torch.float64, device="cpu"))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        """If `state_dict` has no statistics, load zeros, which mean that none are recorded."""
        for name, buffer in self.named_buffers():
            state_dict.setdefault(prefix + name, torch.zeros_like(buffer))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def attach_statistics(agent: Agent, env_descriptor: EnvDescriptor) -> None:
    """Register buffers on `agent` for each normalising wrapper in `env_descriptor`."""
    if env_descriptor.normalizer_shapes:
        agent.add_module(MODULE_NAME, nn.ModuleList(map(WrapperMoments, env_descriptor.normalizer_shapes)))


def record_statistics(agent: Agent, pool: EnvPool) -> None:
    """Copy the current statistics of the training environments in `pool` into `agent`."""
    if not (modules := _get_modules(agent)):
        return
    env_moments = pool.get_moments()
    for index, module in enumerate(modules):
        merged_moments = merge_moments([moments[index] for moments in env_moments])
        for name, buffer in module.named_buffers():
            buffer.copy_(torch.from_numpy(merged_moments[name]))


def get_statistics(agent: Agent) -> list[Moments] | None:
    """Return the recorded moments of each wrapper, or None if `agent` has none."""
    all_moments = [
        {name: buffer.numpy().copy() for name, buffer in module.named_buffers()} for module in _get_modules(agent)
    ]
    return all_moments if all_moments and all(moments["count"] for moments in all_moments) else None


def restore_statistics(agent: Agent, pool: EnvPool) -> None:
    """Copy the recorded statistics of `agent`, if any, into the training environments in `pool`."""
    if all_moments := get_statistics(agent):
        pool.set_moments(all_moments)


def freeze_statistics(agent: Agent, envs: EnvPool | SingleEnv) -> None:
    """Make `envs` normalise with the statistics of `agent`, and stop their updates. Call it before the reset."""
    if envs.descriptor.normalizer_shapes:
        envs.freeze_moments(get_statistics(agent))


def _get_modules(agent: Agent) -> list[nn.Module]:
    return list(cast(nn.ModuleList, getattr(agent, MODULE_NAME, ())))
