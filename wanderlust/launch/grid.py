"""Index arithmetic on a sweep grid, without expanding it.

A list is a set of alternatives, and any other value is a single alternative. A mapping is the Cartesian product of its
values, in which the first key varies fastest. A mapping inside a list occupies one consecutive index per point.
"""

import math
from typing import Any


def count_points(grid: dict[str, Any]) -> int:
    """Return the number of points in `grid`."""
    return math.prod(map(_count_choices, grid.values()))


def get_point(grid: dict[str, Any], index: int) -> dict[str, Any]:
    """Return the value of each key of `grid` at the 0-based `index`, modulo the number of points."""
    point = {}
    for key, value in grid.items():
        index, offset = divmod(index, _count_choices(value))
        for alternative in _list_alternatives(value):
            if offset < _count_alternative_points(alternative):
                point[key] = get_point(alternative, offset) if isinstance(alternative, dict) else alternative
                break
            offset -= _count_alternative_points(alternative)
    return point


def _count_choices(value: Any) -> int:
    return sum(map(_count_alternative_points, _list_alternatives(value)))


def _list_alternatives(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _count_alternative_points(alternative: Any) -> int:
    return count_points(alternative) if isinstance(alternative, dict) else 1
