"""Load a trained agent for inference in a user's loop."""

import os
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from wanderlust.agents.base import Agent
from wanderlust.api.full_episode_env import FullEpisodeEnv
from wanderlust.config.config import Config
from wanderlust.envs.factory import EnvDescriptor, describe_env
from wanderlust.envs.settings import MazeSettings
from wanderlust.envs.wrappers.observations import get_category_sizes
from wanderlust.experience.policy_runner import PolicyRunner
from wanderlust.experiment.evaluation.phase import get_evaluation_tasks
from wanderlust.playback.agent_loader import check_supports_levels, find_trials, load_agent, resolve_policy_name
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.weights import read_weights
from wanderlust.utils.devices import ComputeConfig, to_device
from wanderlust.utils.errors import UserError, resolve_name
from wanderlust.utils.seeds import GLOBAL_RNG_LOCK


class Policy:
    """A trained agent, as returned by `load_policy`. It samples actions from torch's global generator."""

    def __init__(self, config: Config, env_descriptor: EnvDescriptor, agent: Agent, policy_name: str) -> None:
        self.config = config
        self.observation_space = env_descriptor.observation_space
        self.action_space = env_descriptor.action_space
        self._env_descriptor = env_descriptor
        self._agent = agent
        self._policy_name = policy_name
        self._runner: PolicyRunner | None = None  # set only while there is a recurrent state

    @torch.no_grad()
    def act(self, observation: Any, *, greedy: bool | None = None) -> Any:
        """Return an element of `action_space` for one `observation`, or an array of them for a batch.

        `greedy=True` selects the best action, `False` samples one, and `None` acts as in the run's evaluations.
        """
        batch, is_single = self._batch_observations(observation)
        device = self._agent.compute.device
        runner = self._runner or PolicyRunner(self._agent.create_recurrent_state(len(batch)), device)
        env_count = len(runner.episode_starts)
        if env_count != len(batch):
            raise UserError(
                f"observation must have the batch size of the recurrent state, {env_count}, got {len(batch)}. "
                "Call reset() to change the batch size."
            )
        policy_fn = self._agent.get_policies(greedy)[self._policy_name]
        with GLOBAL_RNG_LOCK:
            outputs = runner.call_policy(policy_fn, to_device(batch, device)).outputs
        runner.episode_starts[:] = False
        self._runner = runner if "recurrent_state" in outputs else None
        actions = self._env_descriptor.convert_actions(outputs["action"].cpu().numpy()).astype(self.action_space.dtype)
        return actions[0] if is_single else actions

    def reset(self, mask: Any = None) -> None:
        """Reset the recurrent state of the rows in which the boolean `mask`, (B,), is true, or of all rows."""
        if mask is None or self._runner is None:
            self._runner = None
            return
        mask = np.atleast_1d(mask)
        episode_starts = self._runner.episode_starts
        if mask.shape != episode_starts.shape or mask.dtype != bool:
            raise UserError(f"mask must be {len(episode_starts)} booleans, got {mask.dtype} of shape {mask.shape}")
        episode_starts |= mask

    def make_env(self, *, render_mode: str | None = None, level: str | None = None) -> gym.Env[Any, Any]:
        """Create a Gymnasium environment with the run's settings.

        `render_mode` is None or `rgb_array`. In `Maze`, `level` is the name of a held-out level or a level file.
        """
        env_settings = self.config.env
        if level:
            check_supports_levels(env_settings)
        if isinstance(env_settings, MazeSettings) and not level:
            options = env_settings.get_options()  # random levels, as in training
        else:
            (options,) = get_evaluation_tasks(env_settings, [level] if level else None).values()
        if render_mode:
            options |= {"render_mode": resolve_name("render mode", render_mode, ["rgb_array"])}
        return FullEpisodeEnv(env_settings.id, options, self._agent)

    def _batch_observations(self, observation: Any) -> tuple[np.ndarray, bool]:
        """Validate `observation`. Return it with a batch axis, and whether it was a single observation."""
        space = self.observation_space
        values = np.asarray(observation.detach().cpu() if isinstance(observation, torch.Tensor) else observation)
        is_single = values.shape == space.shape
        if not (is_single or (values.shape[1:] == space.shape and len(values))):
            raise UserError(
                f"observation must be an array of shape {space.shape}, as make_env() returns, or a non-empty batch "
                f"of them, got shape {values.shape}"
            )
        if space.dtype == np.uint8 and values.dtype != np.uint8:
            raise UserError(f"observation must be a uint8 image with values from 0 to 255, got {values.dtype}")
        batch = np.array(values[None] if is_single else values, space.dtype)
        original_space = self._env_descriptor.original_observation_space
        if category_sizes := get_category_sizes(original_space):
            # N raw states of a Discrete(N) space have the shape of one encoded observation, and may have its values.
            is_ambiguous = is_single and len(category_sizes) == 1 and values.dtype.kind in "iu"
            if is_ambiguous or not _is_one_hot(batch, category_sizes):
                raise UserError(
                    f"observation must encode {original_space} as a one-hot float vector of shape {space.shape}, "
                    f"as make_env() returns, and not as raw states, got {values!r:.200}"
                )
        return batch, is_single


def _is_one_hot(batch: np.ndarray, category_sizes: tuple[int, ...]) -> bool:
    """Return whether each row of `batch` is a concatenation of one-hot vectors with the lengths `category_sizes`."""
    groups = np.split(batch, np.cumsum(category_sizes)[:-1], axis=1)
    return bool(((batch == 0) | (batch == 1)).all()) and all((group.sum(1) == 1).all() for group in groups)


def load_policy(
    run: str | os.PathLike[str], *, best: bool = False, policy: str | None = None, device: str = "auto"
) -> Policy:
    """Load the agent of `run`, a trial's directory or a checkpoint file, onto `device`.

    `best` loads the weights with the trial's highest score. `policy` selects another of the agent's policies, such
    as the `antagonist` of `paired`. An invalid argument raises `ValueError`.
    """
    trial_paths, weights_path = find_trials(run)
    trial_path = trial_paths[0]
    if len(trial_paths) > 1:
        raise UserError(
            f"run must be a single trial, such as {trial_path}, but {os.fspath(run)} holds {len(trial_paths)} trials"
        )
    run_directory = RunDirectory(trial_path)
    if best:
        if weights_path:
            raise UserError(f"best=True requires run to be a trial's directory, got the weights file {weights_path}")
        weights_path = run_directory.best_weights_path
        if not weights_path.exists():
            raise UserError(f"best=True was given, but {trial_path} has no best.safetensors")
    if not run_directory.read_meta().get("has_policy", True):
        raise UserError(f"{trial_path} has run only the exploration phase, and has no policy to load")
    config = run_directory.read_config()
    weights = read_weights(run_directory, weights_path).tensors
    env_descriptor = describe_env(config.env.id, **config.env.get_options())
    compute = ComputeConfig.resolve(device, "fp32")
    agent = load_agent(trial_path, config, weights, env_descriptor, compute, with_motivation=False)
    return Policy(config, env_descriptor, agent, resolve_policy_name(agent, policy))
