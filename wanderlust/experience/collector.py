"""The acting loop of training: it calls a policy, steps the environments and fills a rollout buffer."""

from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor

from wanderlust.envs.pool import EnvPool
from wanderlust.experience.policy_runner import PolicyFn, PolicyRunner, SteppableEnvs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.transitions import to_channels_first, to_channels_last
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.graph_function import GraphFunction, Tensors


class RolloutCollector:
    """Fills `buffer` with steps of `envs`. `runner` carries the recurrent state from one rollout to the next."""

    def __init__(
        self, envs: SteppableEnvs, length: int, recurrent_state: Tensor, compute: ComputeConfig, factored: bool = False
    ) -> None:
        """`length` is in time steps, and `recurrent_state` is (N, ...). See `RolloutBuffer` for `factored`."""
        self.envs = envs
        self.runner = PolicyRunner(recurrent_state, compute.device)
        self.buffer = RolloutBuffer(length, envs.buffers, self.runner.recurrent_state, compute.device, factored)
        self._compute = compute
        self._final_observations: list[np.ndarray] = []  # in time order; buffered until `finish_collecting`
        self._segment_start = 0  # the first time step since the last `finish_collecting`
        self._pending_time_step: int | None = None  # the time step that the environments are executing
        self._act_step = GraphFunction(self._act_and_store, compute)

    @property
    def pool(self) -> EnvPool:
        """`envs` as an `EnvPool`, for an agent that needs snapshots, levels or transition tables."""
        assert isinstance(self.envs, EnvPool)
        return self.envs

    def collect(self, policy: PolicyFn, start: int = 0, stop: int | None = None, graph_key: Hashable = None) -> None:
        """Fill the time steps from `start` to `stop` with `policy`.

        If `graph_key` is not None, `policy` may be captured as a CUDA graph, once for each value of `graph_key`.
        """
        self.start_collecting(policy, start, stop, graph_key)
        self.finish_collecting()

    @torch.no_grad()
    def start_collecting(self, policy: PolicyFn, start: int, stop: int | None, graph_key: Hashable) -> None:
        """Like `collect`, but return while the last step is executing. Call it again, or call `finish_collecting`.

        Each group's actions are selected while the other groups are stepped.
        """
        length = self.buffer.length
        if start == 0:
            self.buffer.start_rollout(self.runner.recurrent_state)
        if self._pending_time_step is None:
            self._segment_start = start
        with self._compute.configure_inference():
            for time_step in range(start, length if stop is None else min(stop, length)):
                for group in range(len(self.envs.groups)):
                    if self._pending_time_step is not None:
                        self._finish_step(self._pending_time_step, group)
                    self._start_step(time_step, group, policy, graph_key)
                self._pending_time_step = time_step

    def finish_collecting(self) -> None:
        """Wait for the pending step, and store the next observations of all steps since the last call."""
        assert self._pending_time_step is not None
        for group in range(len(self.envs.groups)):
            self._finish_step(self._pending_time_step, group)
        last_observations = to_channels_last(self.envs.buffers.observations)
        stop = self._pending_time_step + 1
        self.buffer.finish_segment(self._segment_start, stop, last_observations, self._final_observations)
        self._final_observations = []
        self._pending_time_step = None

    def _start_step(self, time_step: int, group: int, policy: PolicyFn, graph_key: Hashable) -> None:
        rows = self.envs.groups[group]
        buffer = self.buffer
        buffer.episode_starts[time_step, rows] = self.runner.episode_starts[rows]
        arrays = {
            "observations": to_channels_last(self.envs.buffers.observations[rows]),
            "episode_starts": self.runner.episode_starts[rows],
            "buffer_rows": np.arange(
                time_step * buffer.env_count + rows.start, time_step * buffer.env_count + rows.stop
            ),
        }
        actions = self._act_step.call_and_download(arrays, policy, rows, graph_key, eager=graph_key is None)["action"]
        self.envs.set_actions(rows, actions)
        self.envs.start_step(group)
        buffer.actions[time_step, rows] = actions.clip(-1, 1) if actions.dtype.kind == "f" else actions

    def _act_and_store(self, tensors: Tensors, policy: PolicyFn, rows: slice, _graph_key: Hashable) -> Tensors:
        observations = tensors["observations"]
        episode_starts = tensors["episode_starts"]
        outputs = policy(to_channels_first(observations), self.runner.recurrent_state[rows], episode_starts)
        self.buffer.write_policy_step(tensors["buffer_rows"], observations, episode_starts, outputs)
        if "recurrent_state" in outputs:
            self.runner.recurrent_state[rows] = outputs["recurrent_state"]
        return {"action": outputs["action"]}

    def _finish_step(self, time_step: int, group: int) -> None:
        rows = self.envs.groups[group]
        step_buffers = self.envs.buffers
        self.envs.finish_step(group)
        outcomes = step_buffers.outcomes[rows]
        dones = outcomes["terminated"] | outcomes["truncated"]
        self.buffer.outcomes[time_step, rows] = outcomes
        self.buffer.player_rewards[time_step, rows] = step_buffers.rewards[rows]
        self.runner.episode_starts[rows] = dones
        if dones.any():
            self._final_observations.append(to_channels_last(step_buffers.final_observations[rows])[dones])
