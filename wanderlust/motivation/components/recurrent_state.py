"""The per-environment hidden state of a recurrent intrinsic reward."""

import torch
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.utils.errors import UserError


class RecurrentState(nn.Module):
    """A state vector of size `width` for each environment of `context`.

    It persists across rollouts and checkpoints, and is 0 at the start of an episode.
    """

    current: Tensor  # (env_count, width)

    def __init__(self, context: EnvContext, width: int) -> None:
        super().__init__()
        self.register_buffer("current", torch.zeros((context.env_count, width)))
        # Keyed by the row of s in the observation store, so each rollout overwrites the previous rollout's entries.
        self._states_by_row: dict[int, Tensor] = {}

    def read(self, batch: Transitions) -> Tensor:
        """Return the state before each transition of `batch`, (B, width). Call it in `price` and `remember`."""
        return batch.select_env_rows(self.current) * ~batch.first[:, None]

    def write(self, batch: Transitions, states: Tensor) -> None:
        """Store `states`, (B, width), as the states after the time step `batch`. Call it in `remember`."""
        self._states_by_row.update(zip(batch.records["observation_row"].tolist(), self.read(batch), strict=True))
        self.current[batch.envs] = states.detach().float()

    def opening(self, batch: Transitions) -> Tensor:
        """Return the initial state of each sequence in `batch`, (sequences, width). Call it in `losses`.

        This is the state that `read` returned when the reward of the sequence's first step was computed. In a batch
        of single transitions, each transition is a sequence.
        """
        start_rows = batch.records["observation_row"][: len(batch) // batch.length].tolist()
        if not self._states_by_row.keys() >= set(start_rows):
            raise UserError(
                "RecurrentState.opening has no stored state for batch. Call write(batch, states) in remember."
            )
        return torch.stack([self._states_by_row[row] for row in start_rows])
