"""Nested state in one safetensors file: arrays as tensors, and everything else as JSON. Nothing is pickled."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from wanderlust.utils.files import write_atomically
from wanderlust.utils.run_format import FORMAT_VERSION, check_format


class CorruptFileError(Exception):
    """The file is missing, truncated or modified, or was not written by `save_state`."""


def save_state(path: Path, state: dict[str, Any]) -> None:
    """Atomically write `state`, a tree of dictionaries, lists, arrays and JSON values, to `path`."""
    tensors: dict[str, torch.Tensor] = {}
    tree = json.dumps(_extract_tensors(state, "", tensors, set()))
    # safetensors orders metadata entries nondeterministically, so a single entry keeps equal states byte-identical.
    header = json.dumps({"format": FORMAT_VERSION, "crc32": _compute_checksum(tree, tensors), "tree": tree})
    with write_atomically(path) as temporary_path:
        try:
            save_file(tensors, temporary_path, {"wanderlust": header})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def load_state(path: Path) -> dict[str, Any]:
    """Read the state at `path`, and verify its checksum. All arrays are returned as CPU tensors."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["wanderlust"])
            format_version = header["format"]
            tree = header["tree"]
            checksum = header["crc32"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise CorruptFileError(f"{path} cannot be read ({error})") from error
    check_format(format_version, path)
    if _compute_checksum(tree, tensors) != checksum:
        raise CorruptFileError(f"{path} does not match its checksum")
    return dict(json.loads(tree, object_hook=lambda node: tensors[node["$tensor"]] if "$tensor" in node else node))


def load_json_value(path: Path, key: str) -> Any:
    """Return the top-level JSON value `key` of the state at `path`, without reading or verifying the tensors."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads(json.loads((file.metadata() or {})["wanderlust"])["tree"])[key]
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise CorruptFileError(f"{path} cannot be read ({error})") from error


def _extract_tensors(value: Any, name: str, tensors: dict[str, torch.Tensor], storage_pointers: set[int]) -> Any:
    """Return `value` with a reference instead of each array, and add the arrays to `tensors` under the prefix `name`.

    A recursive closure would form a reference cycle, and keep every copy alive until the next full garbage collection.
    """
    if isinstance(value, np.ndarray | torch.Tensor):
        tensor = torch.tensor(value) if isinstance(value, np.ndarray) else value.detach().cpu()
        tensor = tensor.contiguous()
        pointer = tensor.untyped_storage().data_ptr()  # safetensors rejects shared storage, as in tied weights
        tensors[name] = tensor.clone() if pointer in storage_pointers else tensor
        storage_pointers.add(pointer)
        return {"$tensor": name}
    if isinstance(value, dict):
        return {
            key: _extract_tensors(item, f"{name}/{key}" if name else key, tensors, storage_pointers)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _extract_tensors(item, f"{name}/{index}", tensors, storage_pointers) for index, item in enumerate(value)
        ]
    return value


def _compute_checksum(tree: str, tensors: dict[str, torch.Tensor]) -> int:
    checksum = zlib.crc32(tree.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
