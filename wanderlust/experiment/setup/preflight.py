"""Checks that reject a configuration before anything is allocated or written."""

import collections
import functools
import json
from collections.abc import Mapping

import torch

from wanderlust.agents.base import Agent
from wanderlust.config.config import Config
from wanderlust.envs.factory import EnvDescriptor, describe_env
from wanderlust.experiment.evaluation.phase import get_evaluation_tasks
from wanderlust.experiment.setup.agent_factory import build_agent
from wanderlust.experiment.setup.memory_estimate import MemoryEstimate, compute_memory_estimate
from wanderlust.experiment.wrapper_statistics import MODULE_NAME
from wanderlust.go_explore.trajectory import read_trajectory
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.devices import ComputeConfig, assign_job_devices, preserve_torch_rng
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path
from wanderlust.utils.host import get_usable_memory


def check_feasibility(config: Config, job_count: int | None = 1) -> None:
    """Raise `UserError` if `config` cannot be trained, or if `job_count` parallel trials exceed this host's memory.

    Pass `job_count=None` to skip the memory check for trials that run on other hosts.
    """
    get_evaluation_tasks(config.env)  # validates the levels
    trajectory_path = getattr(config.learner, "path", None)
    # A started run has a copy of the trajectory in its checkpoint.
    if trajectory_path and not RunDirectory(config.directory).read_meta().get("step"):
        _check_trajectory(trajectory_path, _get_env_descriptor(config))
    if job_count is None:
        estimate_memory(config, torch.device("cpu"))  # validates that the agent can be built
        return
    device = ComputeConfig.resolve(config.run.device, config.run.precision).device
    estimate = estimate_memory(config, device)
    for memory_name, required_bytes, total_bytes in list_memory_requirements(config, device, estimate, job_count):
        if required_bytes > total_bytes:
            raise UserError(
                f"training requires about {required_bytes / 1e9:,.1f} GB of {memory_name}, but the total is "
                f"{total_bytes / 1e9:,.1f} GB. Lower env.count, {config.agent}.rollout, env.frame_size, a minibatch "
                "size, the replay buffer capacity, motivation.memory or --jobs."
            )


def list_memory_requirements(
    config: Config, device: torch.device, estimate: MemoryEstimate, job_count: int
) -> list[tuple[str, int, int]]:
    """Return (name, required bytes, total bytes) for the host memory and for each GPU.

    The requirement is for `job_count` parallel trials of `config` on `device`, each of which needs `estimate`.
    """
    host_bytes, learner_bytes = estimate
    if device.type != "cuda":
        return [("memory", job_count * (host_bytes + learner_bytes), get_usable_memory())]
    requirements = [("memory", job_count * host_bytes, get_usable_memory())]
    for device_name, gpu_job_count in collections.Counter(assign_job_devices(config.run.device, job_count)).items():
        gpu = ComputeConfig.resolve(device_name).device
        total_bytes = torch.cuda.get_device_properties(gpu).total_memory
        requirements.append((f"GPU memory on {gpu}", gpu_job_count * learner_bytes, total_bytes))
    return requirements


def check_weight_shapes(config: Config, weights: Mapping[str, torch.Tensor]) -> None:
    """Raise `UserError` if the names or shapes in `weights` differ from those of the agent that `config` builds."""
    stored_shapes, current_shapes = (
        {(name, tensor.shape) for name, tensor in state.items() if not name.startswith(MODULE_NAME)}
        for state in (weights, _build_meta_agent(config).state_dict())
    )
    if mismatches := stored_shapes ^ current_shapes:
        tensor_name, _ = min(mismatches)
        raise UserError(
            f"the checkpoint in {config.directory} is incompatible with the source code of {config.model}: "
            f"the tensor {tensor_name} "
            "was added, removed or reshaped. Restore the code, or train under another --name."
        )


def estimate_memory(config: Config, device: torch.device) -> MemoryEstimate:
    """Estimate the memory of one trial of `config` on `device`."""
    return compute_memory_estimate(config, _get_env_descriptor(config), _build_meta_agent(config), device)


def _check_trajectory(trajectory_path: str, env_descriptor: EnvDescriptor) -> None:
    trajectory = read_trajectory(expand_path(trajectory_path))
    if trajectory.score <= 0:
        raise UserError(
            f"the trajectory {trajectory_path} has no positive score: a demonstration needs a score > 0, "
            f"got {trajectory.score:g}"
        )
    if env_descriptor.max_episode_steps:  # otherwise snapshots are unsupported, and the agent's constructor raises
        with env_descriptor.open_simulator() as simulator:
            trajectory.check_replay(simulator, len(env_descriptor.action_names))


def _build_meta_agent(config: Config) -> Agent:
    """Build the agent on the meta device, which allocates no storage, or else on the CPU."""
    env_descriptor = _get_env_descriptor(config)
    try:
        with torch.device("meta"):
            return build_agent(config, env_descriptor, ComputeConfig(torch.device("meta"), bf16=False))
    except RuntimeError as error:  # a custom __init__ may read tensor values, which meta tensors lack
        if "overflow" in str(error):
            raise UserError(
                f"{config.model} needs a weight for each of the joint actions of {env_descriptor.action_space}. "
                "Try rnd."
            ) from error
        with preserve_torch_rng(torch.device("cpu")):
            return build_agent(config, env_descriptor, ComputeConfig(torch.device("cpu"), bf16=False))


def _get_env_descriptor(config: Config) -> EnvDescriptor:
    return _describe_env_cached(config.env.id, json.dumps(config.env.get_options()))


@functools.lru_cache(256)  # the points of a sweep share a few environments, and each call may load a ROM
def _describe_env_cached(env_id: str, options_json: str) -> EnvDescriptor:
    return describe_env(env_id, **json.loads(options_json))
