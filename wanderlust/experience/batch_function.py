"""Runs a function of `Transitions` as a CUDA graph."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from wanderlust.experience.transitions import Transitions
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.graph_function import GraphFunction, Tensors


class BatchFunction:
    """A `GraphFunction` for `function(batch, *arguments)`, which may read the tensors of `batch` but select no rows."""

    def __init__(self, function: Callable[..., Tensors], compute: ComputeConfig) -> None:
        self._function = function
        self._graph_function = GraphFunction(self._call_with_tensors, compute)

    def __call__(self, batch: Transitions, *arguments: Any, eager: bool = False) -> Tensors:
        if eager or not self._graph_function.uses_graphs:
            return self._function(batch, *arguments)
        return self._graph_function(batch.get_index_arrays(), batch._store, batch.length, *arguments)

    def _call_with_tensors(self, tensors: Tensors, store: Tensor, length: int, *arguments: Any) -> Tensors:
        return self._function(Transitions.from_index_tensors(store, tensors, length), *arguments)
