"""Copies, flattens and stacks the `info` dictionaries of environments."""

import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

Info = dict[str, Any]
KEY_SEPARATOR = "\x1f"  # joins nested keys; it is the ASCII unit separator, which no printable key contains
_MAX_EXACT_INTEGER = 2**53  # in a float64


def iterate_numeric_items(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield (`prefix` + key, value) for each finite number or boolean in `info`. `KEY_SEPARATOR` joins nested keys."""
    for key, value in info.items():
        prefixed_key = f"{prefix}{key}"
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, Mapping):
            yield from iterate_numeric_items(value, prefixed_key + KEY_SEPARATOR)
        elif isinstance(value, numbers.Real) and math.isfinite(value):
            yield prefixed_key, float(value)


def copy_info(info: Any) -> Any:
    """Copy the dictionaries, arrays and lists in `info`, which the environment may later modify in place."""
    if isinstance(info, dict):
        return {key: copy_info(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray | list) else info


def stack_infos(infos: Mapping[int, Info], env_count: int) -> Info:
    """Combine `infos`, which are keyed by environment index, in the format of a Gymnasium `VectorEnv`.

    Gymnasium takes each array's dtype from its first value and casts the others. Here the dtype represents every value
    exactly. Each array has the length `env_count`.
    """
    stacked: Info = {}
    for key in dict.fromkeys(key for info in infos.values() for key in info):
        values = {index: info[key] for index, info in infos.items() if key in info}
        if all(isinstance(value, dict) for value in values.values()):
            stacked[key] = stack_infos(values, env_count)
        else:
            stacked[key] = _stack_values(values, env_count, as_objects=key == "final_obs")
        stacked[f"_{key}"] = np.array([index in values for index in range(env_count)])
    return stacked


def _stack_values(values: Mapping[int, Any], env_count: int, as_objects: bool) -> np.ndarray:
    dtype = None if as_objects else _find_common_dtype(list(values.values()))
    if dtype is None:
        stacked = np.full(env_count, None, object)
    else:
        stacked = np.zeros((env_count, *np.shape(next(iter(values.values())))), dtype)
    for index, value in values.items():
        stacked[index] = value
    return stacked


def _find_common_dtype(values: list[Any]) -> np.dtype[Any] | None:
    """Return a dtype that represents all `values` exactly in one array, or None if there is none."""
    if not all(isinstance(value, int | float | np.number | np.bool_ | np.ndarray) for value in values):
        return None
    arrays = [np.asarray(value) for value in values]
    dtypes = {array.dtype for array in arrays}
    if len({array.shape for array in arrays}) > 1:
        return None
    if len(dtypes) == 1:
        return dtypes.pop()
    if any(dtype.kind not in "biufc" for dtype in dtypes):
        return None
    dtype = np.result_type(*dtypes)
    integers = (array for array in arrays if array.dtype.kind in "iu")
    if dtype.kind in "fc" and any((abs(array) > _MAX_EXACT_INTEGER).any() for array in integers):
        return None
    return dtype
