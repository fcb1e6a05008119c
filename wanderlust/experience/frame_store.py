"""The frames of a replay buffer, from which frame stacks are gathered."""

import numpy as np
import torch
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import to_channels_first
from wanderlust.utils.devices import to_device
from wanderlust.utils.graph_function import Tensors

_MAX_DEVICE_MEMORY_FRACTION = 0.25  # the fraction of free GPU memory; networks and other trials use the rest


def get_frame_dtype(context: EnvContext) -> np.dtype[np.void]:
    """Return the dtype of one stored frame of `context`: a channels-last uint8 image, or a float32 vector."""
    shape = context.frame_shape
    return np.dtype(("u1", (*shape[1:], shape[0])) if len(shape) == 3 else ("f4", shape))


def fits_on_device(byte_count: int, device: torch.device) -> bool:
    """Return whether `device` is a GPU that can hold a copy of `byte_count` bytes of frames."""
    return device.type == "cuda" and byte_count <= _MAX_DEVICE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]


class FrameStore:
    """`slot_count` frames in host memory, with a copy on a GPU if they fit. Both give identical stacks."""

    def __init__(self, context: EnvContext, slot_count: int, device: torch.device) -> None:
        self.frames = np.empty(slot_count, get_frame_dtype(context))  # pages are allocated as they are written
        self._device = device
        self._device_frames: Tensor | None = None
        if fits_on_device(self.frames.nbytes, device):
            self._device_frames = torch.empty_like(torch.from_numpy(self.frames), device=device)

    def write_frames(self, slots: np.ndarray, frames: np.ndarray) -> None:
        """Store channels-last `frames` (B, ...) in `slots` (B,)."""
        self.frames[slots] = frames
        if self._device_frames is not None:
            self._device_frames.index_copy_(
                0, to_device(slots, self._device), to_device(self.frames[slots], self._device)
            )

    def read_stacks(self, slots: np.ndarray) -> np.ndarray:
        """Return channels-last observations on the host, for `slots` (B, stack size) with the oldest frame first."""
        batch_size, stack_size = slots.shape
        if stack_size == 1:
            return self.frames[slots[:, 0]]
        stacks = np.empty((batch_size, *self.frames.shape[1:-1], stack_size, self.frames.shape[-1]), np.uint8)
        for index in range(stack_size):
            stacks[..., index, :] = self.frames[slots[:, index]]
        return stacks.reshape(*stacks.shape[:-2], -1)

    def prepare_upload(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """Return the arrays that `gather_stacks` needs on the device: `slots`, or else the stacks themselves."""
        return {"stacks": self.read_stacks(slots)} if self._device_frames is None else {"frame_slots": slots}

    def gather_stacks(self, tensors: Tensors) -> Tensor:
        """Return observations on the device, given the uploaded arrays of `prepare_upload` as `tensors`."""
        if self._device_frames is None:
            return to_channels_first(tensors["stacks"])
        return to_channels_first(self._device_frames[tensors["frame_slots"]].movedim(1, -2).flatten(-2))
