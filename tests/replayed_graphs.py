"""A fake CUDA graph backend for the CPU, which checks capturability but not streams or pinned memory."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

SYNCHRONISING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class OperatorTape(TorchDispatchMode):
    """Records operators with their tensors. Like a graph, a replay runs none of the function's Python code."""

    def __init__(self):
        super().__init__()
        self.entries = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if is_synchronising(operator, args):
            raise RuntimeError(f"{operator} would synchronise with the device during capture")
        if operator is torch.ops.aten.lift_fresh.default and args[0].ndim:
            raise RuntimeError("a tensor created from host data would be captured as a constant")
        result = operator(*args, **kwargs)
        if not operator.is_view:
            self.entries.append((operator, args, kwargs, result))
        return result

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False), _disable_current_modes():
            for operator, args, kwargs, recorded_result in self.entries:
                for target, source in zip(
                    tree_leaves(recorded_result), tree_leaves(operator(*args, **kwargs)), strict=True
                ):
                    if isinstance(target, torch.Tensor) and target.data_ptr() != source.data_ptr():
                        target.data.copy_(source)


def is_synchronising(operator, args):
    if operator is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return bool(SYNCHRONISING_TAGS & set(operator.tags))


class TapeBackend:
    """Has the interface of `CudaGraphBackend`. `replay_count` counts the replays of all instances."""

    replay_count = 0

    def warm_up(self, function):
        function()

    def capture(self, function):
        with OperatorTape() as tape:
            function()

        def replay():
            TapeBackend.replay_count += 1
            tape.replay()

        return replay
