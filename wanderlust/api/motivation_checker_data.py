"""The transitions on which `check_motivation` runs its checks."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.config.resolve import load_config
from wanderlust.envs.atari.env import WrapperHardAtari
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyOutputs
from wanderlust.experience.transitions import Transitions, to_channels_last
from wanderlust.experiment.trial import Trial
from wanderlust.utils.devices import ComputeConfig

CPU = ComputeConfig(torch.device("cpu"), bf16=False)
_FRAME_SIZE = 48
_ACTION_COUNT = 18
_STEP_COUNT = 256

EnvArgument = str | Mapping[str, Any]  # an environment id or an `env` section, as accepted by `load_config`


@dataclass(frozen=True)
class CheckerData:
    """An environment and the rollouts that the checks use."""

    env: EnvArgument  # selects the preset's values
    context: EnvContext
    rollout: Transitions  # time-ordered, from a random policy in one environment
    novel_rollout: Transitions | None = None  # from another Atari game with the same spaces


def collect_default_data() -> CheckerData:
    """Collect rollouts from Montezuma's Revenge and, as novel frames, from Private Eye."""
    image_size = (_FRAME_SIZE, _FRAME_SIZE)
    context = EnvContext((4, *image_size), (1, *image_size), _ACTION_COUNT, env_count=1)
    rollout = collect_atari_rollout("MontezumaRevenge")
    return CheckerData("MontezumaRevenge", context, rollout, collect_atari_rollout("PrivateEye"))


def collect_env_data(env: EnvArgument) -> CheckerData:
    """Collect a rollout from `env` with a random policy, through the same wrappers as in training."""
    overrides: dict[str, Any] = {"env.count": 1, "env.workers": 0, "ppo.rollout": _STEP_COUNT}
    with contextlib.closing(Trial(load_config(env, "baseline", "smoke", **overrides), CPU)) as trial:

        def sample_actions(observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
            return {"action": trial.agent.context.sample_actions(episode_starts)}

        trial.start_training()
        trial.collector.collect(sample_actions)
        return CheckerData(env, trial.agent.context, trial.rollout.get_transitions())


def copy_stored_observations(rollout: Transitions) -> Tensor:
    """Copy `rollout.observations` in the channels-last layout that `Transitions.from_observation_store` takes."""
    return torch.from_numpy(to_channels_last(rollout.observations.numpy()).copy())


def collect_atari_rollout(game: str) -> Transitions:
    """Return a seeded rollout of a random policy in the Atari title `game`. The frames are cached."""
    return Transitions.from_observation_store(*_collect_frames(game))


@functools.cache
def _collect_frames(game: str) -> tuple[Tensor, np.ndarray]:
    """Return the channels-last observations and the actions."""
    env = WrapperHardAtari(game, frame_size=_FRAME_SIZE)
    actions = np.random.default_rng(0).integers(_ACTION_COUNT, size=_STEP_COUNT)
    observations = [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)]
    return torch.from_numpy(np.stack(observations)).permute(0, 2, 3, 1).contiguous(), actions
