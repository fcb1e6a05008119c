"""The rollout buffer: the observations, actions, outcomes and policy outputs of one iteration."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.experience.policy_runner import PolicyOutputs
from wanderlust.experience.transitions import Transitions, make_record_dtype, to_channels_first, to_channels_last
from wanderlust.models.input_normalisation import ObservationNormaliser
from wanderlust.utils.devices import to_device

_MAX_NORMALISER_IMAGES = 256  # the sample size per rollout, since averaging all images would be slow


class RolloutBuffer:
    """T steps of N environments, filled by a `RolloutCollector`. It has no reference to the environments.

    Observations and policy outputs are tensors on `device`, whose addresses are fixed because CUDA graphs read them.
    The other arrays are on the host, with shape (T, N, ...).
    """

    def __init__(
        self, length: int, step_buffers: Any, recurrent_state: Tensor, device: torch.device, factored: bool = False
    ) -> None:
        """Allocate `length` time steps with the shapes and dtypes of the pool's `step_buffers`.

        `recurrent_state` is (N, ...). `factored` is true if an action is a vector of discrete components.
        """
        self.length = length
        self.env_count = len(recurrent_state)
        self.iteration = 0  # the number of earlier iterations; set by the trial
        self._device = device
        shape = (length, self.env_count)

        # T + 1 rows of N observations, then the final observations of episodes. Unwritten pages use no memory.
        observations = torch.from_numpy(to_channels_last(step_buffers.observations))
        row_count = (2 * length + 1) * self.env_count
        self._store = torch.empty((row_count, *observations.shape[1:]), dtype=observations.dtype, device=device)
        self._next_free_row = 0
        self._rows = np.arange(length * self.env_count).reshape(shape)
        self._next_rows = self._rows + self.env_count

        has_vector_actions = factored or step_buffers.actions.dtype.kind == "f"
        self._record_dtype = make_record_dtype(step_buffers.actions[0].size if has_vector_actions else None)
        self.actions = np.zeros(shape, self._record_dtype["action"])  # continuous actions are clipped to ±1
        self.episode_starts = np.zeros(shape, bool)
        self.outcomes = np.zeros(shape, step_buffers.outcomes.dtype)
        self.player_rewards = np.zeros((length, *step_buffers.rewards.shape))  # read only by `select_player`

        self.device_episode_starts = torch.zeros(length * self.env_count, dtype=torch.bool, device=device)
        self.outputs: PolicyOutputs = {}  # each policy output has shape (T, N, ...)
        self.initial_recurrent_state = recurrent_state.clone()

    @property
    def start_step(self) -> int:
        """The number of environment steps before this rollout."""
        return self.iteration * self.length * self.env_count

    @property
    def rewards(self) -> np.ndarray:
        """The extrinsic rewards (T, N), as a writable view of `outcomes`."""
        return self.outcomes["reward"]

    @property
    def dones(self) -> np.ndarray:
        """Whether each step terminated or truncated its episode, (T, N)."""
        return _compute_dones(self.outcomes)

    @property
    def observations(self) -> Tensor:
        """The observation of each step in time order, (T × N, ...), as a view of the store."""
        return to_channels_first(self._store[: self.length * self.env_count])

    @property
    def last_observations(self) -> Tensor:
        """The observations after the last step, (N, ...), from which the next rollout starts."""
        return to_channels_first(self._store[self.length * self.env_count : (self.length + 1) * self.env_count])

    @property
    def next_recurrent_states(self) -> Tensor:
        """The recurrent state after each step, (T, N, ...)."""
        initial_state = self.initial_recurrent_state
        return self.outputs.get("recurrent_state", initial_state.expand(self.length, *initial_state.shape))

    def get_transitions(self, start: int = 0, stop: int | None = None) -> Transitions:
        """Return the time steps from `start` to `stop`, ordered by time and then by environment."""
        time_steps = slice(start, stop)
        records = np.empty(self._rows[time_steps].shape, self._record_dtype)
        records["observation_row"] = self._rows[time_steps]
        records["next_observation_row"] = self._next_rows[time_steps]
        records["env"] = self._rows[0]
        records["action"] = self.actions[time_steps]
        records["reward"] = self.rewards[time_steps]
        records["first"] = self.episode_starts[time_steps]
        records["ended"] = _compute_dones(self.outcomes[time_steps])
        records = records.reshape(-1)
        return Transitions(self._store, records, records)

    def upload_rewards(self) -> Tensor:
        """Return `rewards` on the device, as float32."""
        return to_device(self.rewards.astype(np.float32), self._device)

    def upload_dones(self) -> Tensor:
        """Return `dones` on the device, as float32."""
        return to_device(self.dones.astype(np.float32), self._device)

    def select_player(self, index: int) -> RolloutBuffer:
        """Return a multi-agent rollout with the policy outputs and rewards of the player `index` only."""
        player_buffer = copy.copy(self)
        outputs = self.outputs | {"action": self.outputs["player_actions"]}
        player_buffer.outputs = {name: output[:, :, index].contiguous() for name, output in outputs.items()}
        player_buffer.initial_recurrent_state = self.initial_recurrent_state[:, index]
        player_buffer.outcomes = self.outcomes.copy()
        player_buffer.rewards[:] = self.player_rewards[..., index]
        return player_buffer

    def update_normaliser(self, normaliser: ObservationNormaliser) -> None:
        """Update the running statistics of `normaliser`, if it has any, with this rollout's observations."""
        if normaliser.has_running_statistics:
            transitions = self.get_transitions()
            if self._store.ndim > 2 and len(transitions) > _MAX_NORMALISER_IMAGES:
                transitions = transitions.sample_from_rollout(_MAX_NORMALISER_IMAGES)
            normaliser.moments.update(transitions.observations)

    def start_rollout(self, recurrent_state: Tensor) -> None:
        """Prepare to overwrite the buffer from time step 0, at which the policy has `recurrent_state`."""
        self._next_free_row = (self.length + 1) * self.env_count
        self.initial_recurrent_state.copy_(recurrent_state)

    def write_policy_step(
        self, rows: Tensor, observations: Tensor, episode_starts: Tensor, outputs: PolicyOutputs
    ) -> None:
        """Store a policy call's inputs and `outputs` at `rows` (time step × N + env index). It is CUDA-graph-safe."""
        self._store.index_copy_(0, rows, observations)
        self.device_episode_starts.index_copy_(0, rows, episode_starts)
        for name, output in outputs.items():
            if name not in self.outputs:
                self.outputs[name] = output.new_zeros((self.length, self.env_count, *output.shape[1:]))
            output_rows = rows.cpu() if output.is_cpu else rows  # a tabular agent's outputs are on the host
            self.outputs[name].flatten(0, 1).index_copy_(0, output_rows, output)

    def finish_segment(
        self, start: int, stop: int, last_observations: np.ndarray, final_observations: list[np.ndarray]
    ) -> None:
        """Store the next observations of the time steps from `start` to `stop`.

        `last_observations` follow the last of these steps. `final_observations` are those of the episodes that ended
        in them, in time order. Images are channels-last.
        """
        next_rows = self._next_rows[start:stop]
        next_rows[:] = self._rows[start:stop] + self.env_count
        self._write_observations(stop * self.env_count, last_observations)
        if final_observations:
            observations = np.concatenate(final_observations)
            self._write_observations(self._next_free_row, observations)
            next_rows[_compute_dones(self.outcomes[start:stop])] = self._next_free_row + np.arange(len(observations))
            self._next_free_row += len(observations)

    def _write_observations(self, start_row: int, observations: np.ndarray) -> None:
        self._store[start_row : start_row + len(observations)] = to_device(observations, self._device)


def _compute_dones(outcomes: np.ndarray) -> np.ndarray:
    return np.asarray(outcomes["terminated"] | outcomes["truncated"])
