"""A run's provenance: the entries of meta.json that determine whether its results are bitwise reproducible."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import cv2
import torch

from wanderlust import __version__
from wanderlust.config.model_registry import compute_source_digests
from wanderlust.envs.atari.env import compute_rom_hash
from wanderlust.envs.names import get_atari_games
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.host import count_usable_cores, get_processor_name
from wanderlust.utils.imports import imported_modules


def collect_provenance(env_id: str, model: str, compute: ComputeConfig) -> dict[str, Any]:
    """Return the library versions, the hashes of the custom `model` and the ROM of `env_id`, and the hardware."""
    versions = {"wanderlust": __version__, "python": platform.python_version(), "opencv": cv2.__version__}
    versions |= {name: metadata.version(name) for name in ("torch", "ale-py", "gymnasium", "numpy", "pillow")}
    return {
        "versions": versions,
        "own_models": compute_source_digests(model),
        "imports": list(imported_modules),
        "commit": _read_git_commit(),
        "rom_sha256": compute_rom_hash(env_id) if env_id in get_atari_games() else None,
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "processor": get_processor_name(),
            "cores": count_usable_cores(),
            "device": compute.device_name,
            "precision": compute.precision,
            "threads": torch.get_num_threads(),
        },
    }


def list_provenance_changes(previous: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """Describe each difference between the provenance `previous` and `current` that can change numerical results."""
    previous_entries = _flatten_provenance(previous)
    return [
        f"{key} {previous_entries[key]} → {value}"
        for key, value in _flatten_provenance(current).items()
        if previous_entries.get(key, value) != value
    ]


def _flatten_provenance(provenance: dict[str, Any]) -> dict[str, Any]:
    hardware = {key: value for key, value in provenance.get("hardware", {}).items() if key != "cores"}
    source_digests = {f"the code of {name}": digest for name, digest in provenance.get("own_models", {}).items()}
    return {**provenance.get("versions", {}), **source_digests, "ROM": provenance.get("rom_sha256"), **hardware}


def _read_git_commit() -> str | None:
    repository_root = Path(__file__).parents[2]
    if not (repository_root / ".git").exists():  # an installed copy may be inside an unrelated repository
        return None
    command = ["git", "-C", str(repository_root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except OSError, subprocess.SubprocessError:
        return None
