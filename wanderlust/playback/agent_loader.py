"""Rebuild a trained agent from its run directory, for both `test` and `load_policy`."""

import os
from collections.abc import Mapping
from pathlib import Path

import torch

from wanderlust.agents.base import Agent
from wanderlust.config.config import Config
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.settings import EnvSettings, MazeSettings
from wanderlust.experiment.setup.agent_factory import build_agent, build_inference_agent
from wanderlust.storage.weights import get_trial_directory
from wanderlust.utils.devices import ComputeConfig, preserve_torch_rng
from wanderlust.utils.errors import UserError, resolve_name
from wanderlust.utils.files import expand_path
from wanderlust.utils.run_format import find_runs


def find_trials(run: str | os.PathLike[str]) -> tuple[list[Path], Path | None]:
    """Return the trial directories that the path `run` selects, and the weights file if `run` is one."""
    path = expand_path(run)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return find_runs([path]), None
    if path.suffix != ".safetensors" or not (get_trial_directory(path) / "config.yaml").exists():
        raise UserError(f"run must be a trial's directory or a .safetensors file inside one, got {path}")
    return [get_trial_directory(path)], path


def load_agent(
    run_directory: Path,
    config: Config,
    weights: Mapping[str, torch.Tensor],
    env_descriptor: EnvDescriptor,
    compute: ComputeConfig,
    *,
    with_motivation: bool,
) -> Agent:
    """Build the agent of `config` for `env_descriptor` on `compute`, and load `weights` into it.

    Without `with_motivation`, the intrinsic reward's networks are not built and their weights are ignored.
    `run_directory` is only named in errors. Torch's global CPU generator is left unchanged.
    """
    build = build_agent if with_motivation else build_inference_agent
    with preserve_torch_rng(torch.device("cpu")):  # construction samples initial weights
        agent = build(config, env_descriptor, compute)
    if not with_motivation:
        weights = {name: weights[name] for name in agent.state_dict() if name in weights}
    try:
        agent.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(f"the weights in {run_directory} do not match the settings in its config.yaml") from error
    return agent


def resolve_policy_name(agent: Agent, policy_name: str | None) -> str:
    """Return the key of `agent`'s policies that `policy_name` selects, or the first key if it is None."""
    policies = agent.get_policies()
    return resolve_name("policy", policy_name or next(iter(policies)), policies)


def check_supports_levels(env_settings: EnvSettings) -> None:
    """Raise `UserError` unless `env_settings` are those of `Maze`, the only environment with selectable levels."""
    if not isinstance(env_settings, MazeSettings):
        raise UserError(f"levels require a run in the environment Maze, got {env_settings.id}")
