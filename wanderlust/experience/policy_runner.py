"""Calls a policy with each environment's recurrent state. It also has the acting loop of evaluation and playback."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from wanderlust.utils.devices import to_device

# A row for each environment: `action`, the next `recurrent_state` if there is one, and any tensors for training.
PolicyOutputs = dict[str, Tensor]
# (observations, recurrent state, episode starts) -> outputs
PolicyFn = Callable[[Tensor, Tensor, Tensor], PolicyOutputs]


class SteppableEnvs(Protocol):
    """The subset of `EnvPool` that the acting loops use."""

    env_count: int
    groups: list[slice]
    buffers: Any

    def set_actions(self, rows: slice, actions: np.ndarray) -> None: ...

    def start_step(self, group: int) -> None: ...

    def finish_step(self, group: int) -> None: ...


class PolicyCall(NamedTuple):
    """The arguments and the result of one call of a `PolicyFn`."""

    observations: Tensor
    recurrent_state: Tensor
    episode_starts: Tensor
    outputs: PolicyOutputs


class CollectedStep(NamedTuple):
    """One step of one group of environments."""

    time_index: int  # counted from the start of `PolicyRunner.run_steps`
    rows: slice  # the indices of the group's environments
    policy_call: PolicyCall
    episode_starts: np.ndarray  # whether the step was the first of its episode
    actions: np.ndarray  # continuous actions are clipped to ±1
    outcomes: np.ndarray
    dones: np.ndarray
    next_observations: Tensor  # where `dones` is true, the first observation of the next episode


class PolicyRunner:
    """Tracks the `recurrent_state` (N, ...) and `episode_starts` (N,) of N environments. It has no parameters."""

    def __init__(self, recurrent_state: Tensor, device: torch.device) -> None:
        self.recurrent_state = recurrent_state.to(device)
        self.episode_starts = np.ones(len(recurrent_state), bool)
        self._device = device

    def mark_episode_starts(self) -> None:
        """Record that the caller has reset all environments."""
        self.episode_starts[:] = True

    def call_policy(self, policy: PolicyFn, observations: Tensor, rows: slice = slice(None)) -> PolicyCall:
        """Call `policy` on the `observations` of the environments `rows`, and advance their recurrent state."""
        recurrent_state = self.recurrent_state[rows].clone()
        episode_starts = to_device(self.episode_starts[rows].copy(), self._device)
        outputs = policy(observations, recurrent_state, episode_starts)
        if "recurrent_state" in outputs:
            self.recurrent_state[rows] = outputs["recurrent_state"]
        return PolicyCall(observations, recurrent_state, episode_starts, outputs)

    @torch.no_grad()
    def run_steps(self, policy: PolicyFn, envs: SteppableEnvs, step_count: int) -> Iterator[CollectedStep]:
        """Run `policy` in `envs` for `step_count` time steps, and yield each group's step.

        Each group's actions are selected while the other groups are stepped. A group's rows of `envs.buffers` stay
        valid until the iterator is advanced.
        """

        def upload_observations(rows: slice) -> Tensor:
            return to_device(envs.buffers.observations[rows].copy(order="K"), self._device)

        def start_step(group: int, observations: Tensor) -> tuple[PolicyCall, np.ndarray]:
            policy_call = self.call_policy(policy, observations, envs.groups[group])
            actions = policy_call.outputs["action"].cpu().numpy()
            envs.set_actions(envs.groups[group], actions)
            envs.start_step(group)
            return policy_call, actions.clip(-1, 1) if actions.dtype.kind == "f" else actions

        pending_steps = [start_step(group, upload_observations(rows)) for group, rows in enumerate(envs.groups)]
        for time_index in range(step_count):
            for group, rows in enumerate(envs.groups):
                envs.finish_step(group)
                policy_call, actions = pending_steps[group]
                outcomes = envs.buffers.outcomes[rows].copy()
                dones = outcomes["terminated"] | outcomes["truncated"]
                episode_starts = self.episode_starts[rows].copy()
                self.episode_starts[rows] = dones
                observations = upload_observations(rows)
                yield CollectedStep(
                    time_index, rows, policy_call, episode_starts, actions, outcomes, dones, observations
                )
                if time_index + 1 < step_count:
                    pending_steps[group] = start_step(group, observations)

    def state_dict(self) -> dict[str, Any]:
        return {"memory": self.recurrent_state, "first": self.episode_starts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recurrent_state.copy_(state["memory"])
        self.episode_starts[:] = np.asarray(state["first"])
