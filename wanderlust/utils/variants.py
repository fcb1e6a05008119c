"""The modifications to a run's algorithm that its label does not name."""

from collections.abc import Iterable, Mapping
from typing import Any

MODIFICATIONS = {  # the tag in figures and tables, and its description
    "SIL": "self-imitation learning",
    "timeout": "a no-progress timeout in training",
    "reshaped": "a reshaped intrinsic reward",
}


def get_modifications(settings: Mapping[str, Any]) -> list[str]:
    """Return the tags of `MODIFICATIONS` that the dotted `settings` enable."""
    enabled_keys = {key.rpartition(".")[2] for key, value in settings.items() if value}
    conditions = {
        "SIL": "imitation_updates" in enabled_keys,
        "timeout": bool(settings.get("env.patience")),
        "reshaped": bool(enabled_keys & {"square_bonus", "excess"}),
    }
    return [tag for tag, is_enabled in conditions.items() if is_enabled]


def explain_tags(tags: Iterable[str]) -> str:
    """Return the descriptions of `tags` as one line."""
    tag_set = set(tags)
    return "; ".join(f"{tag}: {description}" for tag, description in MODIFICATIONS.items() if tag in tag_set)
