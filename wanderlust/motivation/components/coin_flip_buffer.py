"""The prioritised replay buffer of a coin flip network."""

import torch
from torch import Tensor, nn

from wanderlust.experience.transitions import to_channels_first


class CoinFlipBuffer(nn.Module):
    """A reservoir sample of `capacity` frames of shape `frame_shape`, each with `flip_count` random ±1 labels.

    Frame n is a candidate for slot n mod `capacity`, and replaces its content with probability 1 / (number of
    candidates for that slot so far). The buffer is therefore a uniform sample of all frames. Once it is full, the
    network estimates a state's count within that sample.
    """

    frames: Tensor  # (capacity, ...), channels-last for images
    labels: Tensor  # (capacity, flip_count)
    updates: Tensor  # (capacity,): 1 + the number of gradient steps on the slot
    priorities: Tensor  # (capacity,): 0 for an empty slot
    visits: Tensor  # the number of frames passed to `add_frames`

    def __init__(self, capacity: int, frame_shape: tuple[int, ...], flip_count: int) -> None:
        super().__init__()
        is_image = len(frame_shape) == 3
        storage_shape = (*frame_shape[1:], frame_shape[0]) if is_image else frame_shape
        dtype = torch.uint8 if is_image else torch.float32
        self.register_buffer("frames", torch.zeros((capacity, *storage_shape), dtype=dtype))
        self.register_buffer("labels", torch.zeros((capacity, flip_count), dtype=torch.int8))
        self.register_buffer("updates", torch.zeros(capacity))
        self.register_buffer("priorities", torch.zeros(capacity))
        self.register_buffer("visits", torch.zeros((), dtype=torch.int64))

    def add_frames(self, frames: Tensor) -> None:
        """Add `frames`, (B, *frame_shape), by reservoir sampling, with new labels and priority 1."""
        capacity = len(self.frames)
        device = frames.device
        for chunk in frames.split(capacity):  # keeps the slots of one indexed assignment unique
            chunk_size = len(chunk)
            visit_indices = self.visits + torch.arange(chunk_size, device=device)
            slots = visit_indices % capacity
            is_accepted = torch.rand(chunk_size, device=device) * (1 + visit_indices // capacity) < 1
            labels = 2 * torch.randint(2, (chunk_size, self.labels.shape[1]), device=device, dtype=torch.int8) - 1
            ones = torch.ones(chunk_size, device=device)
            columns = (to_channels_first(self.frames), self.labels, self.updates, self.priorities)
            for column, values in zip(columns, (chunk, labels, ones, ones), strict=True):
                column[slots] = torch.where(is_accepted.view(-1, *[1] * (column.ndim - 1)), values, column[slots])
            self.visits += chunk_size

    def sample(self, batch_size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Sample `batch_size` slots in proportion to their priorities. Return the slots, frames and labels."""
        slots = torch.multinomial(self.priorities, batch_size, replacement=True)
        return slots, to_channels_first(self.frames[slots]), self.labels[slots].float()

    def update_priorities(self, slots: Tensor, inverse_counts: Tensor) -> None:
        """Record a gradient step on `slots`, (B,), whose states have the estimated `inverse_counts`, (B,).

        The priority is higher for rare states and for slots with few gradient steps.
        """
        update_counts = self.updates[slots] + 1
        self.updates[slots] = update_counts
        self.priorities[slots] = (1 / update_counts + inverse_counts) / 2
