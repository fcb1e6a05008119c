"""Large append-only state, which checkpoints write once for each block."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class AppendOnlyBlocks:
    """A range of immutable blocks of arrays. They are read one at a time, so that no second copy is held in memory."""

    name: str  # the prefix of the block files
    indices: range
    read_block: Callable[[int], Mapping[str, Any]]  # block index -> arrays by name
