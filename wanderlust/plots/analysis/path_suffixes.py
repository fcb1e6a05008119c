"""Shorten paths to suffixes that still distinguish them."""

import os
from collections.abc import Iterable
from pathlib import Path


def make_absolute(path: Path) -> Path:
    """Return `path` as a normalised absolute path, without following symlinks."""
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve follows symlinks)


def find_unique_suffixes(paths: Iterable[Path], min_depth: int = 1) -> dict[Path, Path]:
    """Map each of `paths` to its last N components, for the smallest N >= `min_depth` that keeps them distinct."""
    components = {path: make_absolute(path).parts[1:] for path in paths}
    depth = min_depth
    while len({parts[-depth:] for parts in components.values()}) < len(set(components.values())):
        depth += 1
    return {path: Path(*parts[-depth:]) for path, parts in components.items()}
