"""Reads configs.yaml. This module does not import torch, so malformed overrides are rejected quickly."""

import functools
from pathlib import Path
from typing import Any

from wanderlust.utils.yaml_io import read_document


@functools.cache
def _read_defaults() -> dict[str, Any]:
    package_directory = Path(__file__).parent.parent
    wheel_path = package_directory / "configs.yaml"
    checkout_path = package_directory.parent / "configs.yaml"
    return dict(read_document(wheel_path if wheel_path.exists() else checkout_path).value)


def get_presets() -> dict[str, Any]:
    """Return the definition of each preset, by name."""
    return dict(_read_defaults()["presets"])


def get_groups() -> dict[str, Any]:
    """Return the groups of overlays in the order in which they apply.

    A group with the key `agents` is an agent family, and applies only to those agents.
    """
    return {name: group for name, group in _read_defaults().items() if name != "presets"}


def get_agent_entries() -> dict[str, Any]:
    """Return the definition of each agent by name, with the name of its group added under the key `family`."""
    return {
        name: entry | {"family": family}
        for family, group in get_groups().items()
        for name, entry in group.get("agents", {}).items()
    }
