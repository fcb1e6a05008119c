"""The diagnostics and phase durations of one iteration."""

import collections
import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor


class Metrics:
    """Collects one iteration's diagnostics. Tensors stay on their device until `compute_means`."""

    def __init__(self) -> None:
        self._values: dict[str, list[Tensor]] = collections.defaultdict(list)
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._prefix = ""
        self.rows: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)  # by log name

    def add(self, values: Mapping[str, Tensor], prefix: str = "") -> None:
        """Record each scalar in `values` under `prefix` + its name."""
        for name, value in values.items():
            detached = value.detach() if value.requires_grad else value
            self._values[self._prefix + prefix + name].append(detached.float())

    @contextlib.contextmanager
    def use_prefix(self, prefix: str) -> Iterator[None]:
        """Prepend `prefix` to every name that is added within the block."""
        self._prefix = prefix
        yield
        self._prefix = ""

    @contextlib.contextmanager
    def time_phase(self, name: str) -> Iterator[None]:
        """Add the duration of the block to the metric `<name>_seconds`."""
        start_time = time.perf_counter()
        yield
        self._seconds[f"{name}_seconds"] += time.perf_counter() - start_time

    def compute_means(self) -> dict[str, float]:
        """Return the mean of each diagnostic and the seconds of each phase. It waits for the device once."""
        means = {name: torch.stack(values).mean() for name, values in self._values.items()}
        host_means: dict[str, float] = {}
        for device in {mean.device for mean in means.values()}:
            names = [name for name, mean in means.items() if mean.device == device]
            host_means.update(zip(names, torch.stack([means[name] for name in names]).tolist(), strict=True))
        return {name: host_means[name] for name in means} | self._seconds
