"""A batch that supports snapshots, for Go-Explore's exploration jobs and for episodes that start from saved states."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np

from wanderlust.envs.batch import EnvBatch, SerialEnvBatch
from wanderlust.envs.buffers import StepBuffers
from wanderlust.envs.simulator import Simulator


class EpisodeController(Protocol):
    """Selects the start state and the end of one environment's episodes. It runs in that environment's process."""

    def process_step(self, simulator: Simulator, outcome: Any) -> None:
        """Inspect `simulator` after a step, and optionally modify `outcome`, the step's record of OUTCOME_DTYPE.

        If the step ended the episode, `simulator` has already been reset.
        """

    def restore_start_state(self, simulator: Simulator) -> None:
        """Set `simulator` to the start state of the next episode."""

    def get_statistics(self) -> Any:
        """Return the statistics that `detach_controllers` passes to the agent."""


class SnapshotBatch:
    """Wraps the batch `make_batch(buffers)`, and adds `make_simulator(batch, row)` for each of its environments.

    While no episode controllers are attached, it behaves like the wrapped batch.
    """

    def __init__(
        self,
        make_batch: Callable[[StepBuffers], EnvBatch],
        make_simulator: Callable[[Any, int], Simulator],
        buffers: StepBuffers,
    ) -> None:
        batch = make_batch(buffers)
        self._batch = batch
        self._buffers = buffers
        self._simulators = [make_simulator(batch, row) for row in range(len(buffers.indices))]
        self._demonstrations: Sequence[Any] = ()
        self._controllers: Sequence[EpisodeController] = ()
        self.reset_with_seeds = batch.reset_with_seeds
        self.render = batch.render
        self.save_env_states = batch.save_env_states
        self.load_env_states = batch.load_env_states
        self.close = batch.close

    def step(self) -> None:
        self._batch.step()
        buffers = self._buffers
        for row, controller in enumerate(self._controllers):
            outcome = buffers.outcomes[row]
            ended_by_env = _is_done(outcome)
            controller.process_step(self._simulators[row], outcome)
            if _is_done(outcome) and not ended_by_env:
                buffers.final_observations[row] = buffers.observations[row]
            if outcome["game_over"]:
                self._restart_episode(row)

    def get_infos(self) -> list[Any]:
        return cast(SerialEnvBatch, self._batch).get_infos()

    def run_jobs(self, jobs: Sequence[Callable[[Simulator], Any]]) -> list[Any]:
        """Call each of `jobs` with its environment's simulator. The episodes must be restarted before the next step."""
        return [job(simulator) for job, simulator in zip(jobs, self._simulators, strict=True)]

    def set_demonstration(self, demonstrations: Sequence[Any]) -> None:
        """Store `demonstrations`, one per environment, which are too large to send with every controller factory."""
        self._demonstrations = demonstrations

    def attach_controllers(self, factories: Sequence[Callable[[Any], EpisodeController]]) -> None:
        """Create each environment's episode controller, by calling its entry of `factories` with its demonstration."""
        self._controllers = [
            factory(demonstration) for factory, demonstration in zip(factories, self._demonstrations, strict=True)
        ]

    def detach_controllers(self) -> list[Any]:
        """Remove the episode controllers, and return their statistics."""
        statistics = [controller.get_statistics() for controller in self._controllers]
        self._controllers = ()
        return statistics

    def restart_episodes(self) -> None:
        """Discard the running episodes, and start new ones from the states that the controllers select."""
        for row in range(len(self._controllers)):
            self._restart_episode(row)

    def _restart_episode(self, row: int) -> None:
        self._controllers[row].restore_start_state(self._simulators[row])
        self._buffers.observations[row] = self._simulators[row].start_episode()


def _is_done(outcome: np.void) -> bool:
    return bool(outcome["terminated"] or outcome["truncated"])
