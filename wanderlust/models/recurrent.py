"""Recurrent modules for policies.

Each takes a `sequence` (T, B, input_width), the preceding recurrent `state` (B, state_width) and the boolean
`episode_starts` (T, B). It returns a sequence (T, B, width) and the final state. An episode start resets the state.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.models.layers import build_mlp
from wanderlust.utils.devices import disable_autocast


class RecurrentCore(nn.Module):
    """A GRU or LSTM with `width` units. An LSTM's state concatenates its hidden state and its cell state."""

    def __init__(self, cell_type: Literal["gru", "lstm"], input_width: int, width: int) -> None:
        super().__init__()
        is_lstm = cell_type == "lstm"
        self.cell = (nn.LSTMCell if is_lstm else nn.GRUCell)(input_width, width)
        self.width = width
        self.state_width = 2 * width if is_lstm else width

    def forward(self, sequence: Tensor, state: Tensor, episode_starts: Tensor) -> tuple[Tensor, Tensor]:
        states = []
        with disable_autocast(sequence):  # bf16 rounding errors would accumulate along the sequence
            for inputs, state_mask in zip(sequence.float(), (~episode_starts).float()[..., None], strict=True):
                if isinstance(self.cell, nn.LSTMCell):
                    state = torch.cat(self.cell(inputs, (state * state_mask).chunk(2, dim=1)), dim=1)
                else:
                    state = self.cell(inputs, state * state_mask)
                states.append(state)
        return torch.stack(states)[..., : self.width], state


class AttentionMemory(nn.Module):
    """Stores the episode's last `slot_count` inputs, and concatenates each input with a cosine-attention read of them.

    The query is an MLP of the input with `hidden_width` hidden units.
    """

    def __init__(self, input_width: int, slot_count: int, hidden_width: int = 64) -> None:
        super().__init__()
        self.key = build_mlp([input_width, hidden_width, input_width], gains=1)
        # The log of the inverse softmax temperature. Unscaled cosine similarities give almost uniform attention.
        self.log_sharpness = nn.Parameter(torch.full((), 2.0))
        self._slot_count = slot_count
        self.width = 2 * input_width
        self.state_width = slot_count * input_width

    def forward(self, sequence: Tensor, state: Tensor, episode_starts: Tensor) -> tuple[Tensor, Tensor]:
        slot_count = self._slot_count
        history = torch.cat([state.view(len(state), slot_count, -1).transpose(0, 1), sequence])
        episode_ids = F.pad(episode_starts.cumsum(0), (0, 0, slot_count, 0))
        # `windows` is (T + 1, B, input_width, slot_count). Window t has the inputs before step t that belong to the
        # same episode, and the last window is the new state.
        window_episode_ids = torch.cat([episode_ids[slot_count:], episode_ids[-1:]])
        is_same_episode = episode_ids.unfold(0, slot_count, 1) == window_episode_ids[..., None]
        windows = history.unfold(0, slot_count, 1) * is_same_episode[:, :, None]
        slots = windows[:-1]
        queries = F.normalize(self.key(sequence).tanh().float(), dim=-1)
        similarities = (queries[..., None] * slots).sum(2) / slots.square().sum(2).sqrt().clamp(min=1e-6)
        attention = (similarities * self.log_sharpness.exp()).softmax(-1)
        readout = (slots * attention[:, :, None]).sum(-1)
        return torch.cat([sequence, readout], dim=-1), windows[-1].transpose(1, 2).flatten(1)
