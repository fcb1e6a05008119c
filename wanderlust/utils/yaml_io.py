"""Parses YAML 1.2 and JSON with the safe loader, and records the line number of each key."""

import functools
import io
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from wanderlust.utils.errors import UserError
from wanderlust.utils.files import read_text

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 10_000  # after aliases are expanded

_DEPTH_ERROR = f"nested more than {MAX_DEPTH} deep. Settings need two levels."

KeyPath = tuple[str, ...]


class _Constructor(SafeConstructor):
    """Keeps a date such as 2026-01-31 as a string, and decodes JSON's escaped surrogate pairs."""


for _tag in ("str", "timestamp"):
    _Constructor.add_constructor(
        f"tag:yaml.org,2002:{_tag}",
        lambda self, node: self.construct_scalar(node).encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
    )


@dataclass
class Document:
    value: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)  # the line number of each key path


def read_document(path: Path) -> Document:
    return parse_document(read_text(path, MAX_BYTES), str(path))


@functools.lru_cache(64)  # a command reads a trial's config.yaml several times, and never mutates it
def parse_document(text: str, source: str) -> Document:
    """Parse `text`. `source` is the name that error messages give it."""
    yaml = YAML(typ="safe", pure=True)
    document = Document()
    yaml.Constructor = _Constructor
    try:
        with warnings.catch_warnings(action="ignore"):
            if (root := yaml.compose(text)) is not None:
                _index_nodes(root, (), 0, document.lines, itertools.count(1), source)
                document.value = yaml.constructor.construct_document(root)
    except RecursionError:
        raise UserError(f"{source}: {_DEPTH_ERROR}") from None
    except UserError:
        raise
    except (
        YAMLError,
        AssertionError,
        ValueError,
        LookupError,
    ) as error:  # the built-in exceptions come from an invalid YAML version or scalar
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        hint = ". Use plain spaces, not tabs or no-break spaces." if "\t" in text or "\xa0" in text else ""
        raise UserError(f"{location}: not valid YAML or JSON ({problem:.200}){hint}") from error
    return document


def dump_document(value: Any) -> str:
    """Serialise `value` as block-style YAML, in insertion order."""
    yaml = YAML(typ="safe", pure=True)
    stream = io.StringIO()
    yaml.default_flow_style = False
    yaml.width = 10_000
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, stream)
    return stream.getvalue()


def _index_nodes(
    node: nodes.Node, path: KeyPath, depth: int, lines: dict[KeyPath, int], node_counter: Iterator[int], source: str
) -> None:
    """Fill `lines` for the keys under `node`, and enforce MAX_DEPTH and MAX_VALUES with aliases expanded."""
    if depth > MAX_DEPTH or next(node_counter) > MAX_VALUES:
        problem = _DEPTH_ERROR if depth > MAX_DEPTH else f"more than {MAX_VALUES:,} values, with aliases expanded"
        raise UserError(f"{source}, line {node.start_mark.line + 1}: {problem}")
    if isinstance(node, nodes.SequenceNode):
        for item in node.value:
            _index_nodes(item, path, depth + 1, lines, node_counter, source)
    elif isinstance(node, nodes.MappingNode):
        for key, value in node.value:
            lines[child_path := (*path, str(key.value))] = key.start_mark.line + 1
            _index_nodes(value, child_path, depth + 1, lines, node_counter, source)
