"""Runs a function of tensors as a CUDA graph, which launches all of its kernels with one call.

A graph replays kernels on fixed addresses, and runs no Python. A captured function must therefore:

- take every value that changes between calls through its parameters, or read it from a tensor that is updated in place;
- keep persistent state in tensors that it updates in place;
- draw random numbers on the device, and never read a tensor's value on the host.
"""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from wanderlust.utils.cuda_graphs import CudaGraphBackend
from wanderlust.utils.devices import ComputeConfig, copy_to_host, to_device

Arrays = Mapping[str, np.ndarray]
Tensors = dict[str, Tensor]

WARMUP_CALLS = 2  # eager calls before capture, which create optimiser state and let libraries choose kernels
MAX_GRAPHS = 64  # the graph limit per function; calls with further signatures run eagerly
_ALIGNMENT_BYTES = 256


class GraphFunction:
    """Calls `function(tensors, *arguments) -> dict of tensors`, as a graph if `compute.graph_backend` is set.

    `tensors` holds the caller's NumPy arrays on the device. There is one graph for each signature, which consists of
    the arrays' shapes and dtypes, the addresses of the tensors in `arguments`, and the values of the other arguments.
    """

    def __init__(self, function: Callable[..., Tensors], compute: ComputeConfig) -> None:
        self._function = function
        self._device = compute.device
        self._backend = compute.graph_backend() if compute.graph_backend else None
        self._graphs: dict[Hashable, _Graph] = {}
        self._staged_tensors: dict[Hashable, Tensor] = {}

    @property
    def uses_graphs(self) -> bool:
        return self._backend is not None

    def __call__(self, arrays: Arrays, *arguments: Any, eager: bool = False) -> Tensors:
        """Return outputs that later calls do not overwrite. With `eager`, the call is neither captured nor replayed."""
        graph = None if eager else self._find_graph(arrays, arguments)
        if graph is None:
            return self._call_eagerly(arrays, arguments)
        graph.run(arrays, arguments)
        return graph.copy_outputs()

    def call_and_download(self, arrays: Arrays, *arguments: Any, eager: bool = False) -> dict[str, np.ndarray]:
        """Call the function, wait for the device, and return the outputs on the host."""
        graph = None if eager else self._find_graph(arrays, arguments)
        if graph is None:
            return copy_to_host(self._call_eagerly(arrays, arguments))
        graph.run(arrays, arguments)
        return graph.download_outputs()

    def stage_tensors[Tree](self, tree: Tree) -> Tree:
        """Copy the tensors of nested tuples to fixed addresses, so that they do not change the signature.

        The next call of `stage_tensors` overwrites the copies.
        """
        if not self.uses_graphs:
            return tree
        leaves, structure = tree_flatten(tree)
        for index, leaf in enumerate(leaves):
            if isinstance(leaf, Tensor):
                key = (index, leaf.shape, leaf.dtype)
                if key not in self._staged_tensors:
                    self._staged_tensors[key] = torch.empty_like(leaf)
                leaves[index] = self._staged_tensors[key].copy_(leaf)
        return tree_unflatten(leaves, structure)

    def _call_eagerly(self, arrays: Arrays, arguments: tuple[Any, ...]) -> Tensors:
        return self._function({name: to_device(array, self._device) for name, array in arrays.items()}, *arguments)

    def _find_graph(self, arrays: Arrays, arguments: tuple[Any, ...]) -> _Graph | None:
        if self._backend is None:
            return None
        signature = (*((name, array.shape, array.dtype) for name, array in arrays.items()), _get_signature(arguments))
        if signature not in self._graphs and len(self._graphs) < MAX_GRAPHS:
            self._graphs[signature] = _Graph(self._function, _InputBuffer(arrays, self._device), self._backend)
        return self._graphs.get(signature)


def _get_signature(argument: Any) -> Hashable:
    if isinstance(argument, Tensor):
        return argument.data_ptr(), argument.shape, argument.stride(), argument.dtype
    return tuple(map(_get_signature, argument)) if isinstance(argument, tuple) else argument


class _InputBuffer:
    """Device tensors at fixed addresses for a set of arrays, which one transfer fills."""

    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        self._byte_slices: dict[str, slice] = {}
        byte_count = 0
        for name, array in arrays.items():
            self._byte_slices[name] = slice(byte_count, byte_count + array.nbytes)
            byte_count += -(-array.nbytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        self._device_bytes = torch.empty(byte_count, dtype=torch.uint8, device=device)
        self.tensors = {
            name: self._device_bytes[self._byte_slices[name]].view(getattr(torch, array.dtype.name)).view(array.shape)
            for name, array in arrays.items()
        }
        self.transfer_pending = True  # while True, the host buffer must not be overwritten

    def upload(self, arrays: Arrays) -> None:
        if not arrays:
            return
        if self.transfer_pending:  # torch's allocator keeps the previous buffer until its transfer has finished
            self._host_bytes = torch.empty(
                len(self._device_bytes), dtype=torch.uint8, pin_memory=self._device_bytes.is_cuda
            )
            host_buffer = self._host_bytes.numpy()
            self._host_arrays = {
                name: host_buffer[self._byte_slices[name]].view(array.dtype).reshape(array.shape)
                for name, array in arrays.items()
            }
        for name, array in arrays.items():
            self._host_arrays[name][...] = array
        self._device_bytes.copy_(self._host_bytes, non_blocking=True)
        self.transfer_pending = True


class _Graph:
    """One signature of a function: warm-up calls, then capture, then replays."""

    def __init__(self, function: Callable[..., Tensors], inputs: _InputBuffer, backend: CudaGraphBackend) -> None:
        self._function = function
        self._inputs = inputs
        self._backend = backend
        self._warmup_count = 0
        self._replay: Callable[[], None] | None = None

    def run(self, arrays: Arrays, arguments: tuple[Any, ...]) -> None:
        self._inputs.upload(arrays)
        if self._replay:
            self._replay()
        elif self._warmup_count < WARMUP_CALLS:
            self._warmup_count += 1
            self._backend.warm_up(functools.partial(self._call, arguments))
        else:
            self._replay = self._backend.capture(functools.partial(self._call, arguments))

    def copy_outputs(self) -> Tensors:
        copies = {name: output.clone() for name, output in self._outputs.items() if name not in self._scalar_names}
        if self._scalars is not None:
            copies.update(zip(self._scalar_names, self._scalars.clone().unbind(), strict=True))
        return {name: copies[name] for name in self._outputs}

    def download_outputs(self) -> dict[str, np.ndarray]:
        outputs = copy_to_host(self._outputs)
        self._inputs.transfer_pending = False
        return outputs

    def _call(self, arguments: tuple[Any, ...]) -> None:
        # A weight that an enclosing autocast block has cached would be captured as a constant, or outlive the graph.
        torch.clear_autocast_cache()
        outputs = self._function(dict(self._inputs.tensors), *arguments)
        torch.clear_autocast_cache()
        self._outputs = {name: output.detach() for name, output in outputs.items()}
        self._scalar_names = [name for name, output in self._outputs.items() if output.ndim == 0]
        scalars = [self._outputs[name].float() for name in self._scalar_names]
        self._scalars = torch.stack(scalars) if scalars else None  # so that one kernel copies them all
