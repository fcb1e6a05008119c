"""A trial's `checkpoints` directory.

The complete blocks of a replay buffer or an archive are separate files, which consecutive checkpoints share.
"""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wanderlust.storage.migration import migrate_checkpoint
from wanderlust.storage.tensor_files import CorruptFileError, load_json_value, load_state, save_state
from wanderlust.utils.append_only_blocks import AppendOnlyBlocks
from wanderlust.utils.console import print_message
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import wrap_write_errors

_BLOCKS_PLACEHOLDER = "$blocks"


class CheckpointStore:
    def __init__(self, run_directory: Path) -> None:
        self.directory = run_directory / "checkpoints"
        # The block files that match the current state. Others may have been written after the resumed checkpoint.
        self._valid_block_indices: set[int] = set()

    def list_paths(self) -> list[Path]:
        """Return the checkpoint files by ascending step."""
        steps_by_path = {}
        for path in self.directory.glob("step-*"):
            if match := re.fullmatch(r"step-(\d+)\.safetensors", path.name):
                steps_by_path[path] = int(match[1])
        return sorted(steps_by_path, key=lambda path: (steps_by_path[path], path))

    def get_checkpoint_path(self, step: int) -> Path:
        return self.directory / f"step-{step:012}.safetensors"

    def save_checkpoint(self, step: int, state: dict[str, Any], keep_count: int) -> None:
        """Write `state` as the checkpoint of `step`, then delete all but the latest `keep_count` checkpoints.

        `state` can contain at most one `AppendOnlyBlocks`.
        """
        extracted_blocks: list[AppendOnlyBlocks] = []

        def extract_blocks(value: Any) -> Any:
            if not isinstance(value, AppendOnlyBlocks):
                return value
            extracted_blocks.append(value)
            return _BLOCKS_PLACEHOLDER

        state = _map_leaves(state, extract_blocks)
        with wrap_write_errors(self.directory):
            self.directory.mkdir(exist_ok=True)
            for blocks in extracted_blocks:
                state["blocks"] = [blocks.indices.start, blocks.indices.stop]
                state["blocks_name"] = blocks.name
                for index in sorted(set(blocks.indices) - self._valid_block_indices):
                    save_state(self._get_block_path(blocks.name, index), dict(blocks.read_block(index)))
                    self._valid_block_indices.add(index)
            save_state(self.get_checkpoint_path(step), state)
            for path in self.list_paths()[:-keep_count]:  # only after the new checkpoint is on disk
                path.unlink()
            for blocks in extracted_blocks:
                self._delete_unused_blocks(blocks.name)

    def load_latest_checkpoint(self, for_resume: bool = False) -> dict[str, Any] | None:
        """Return the state of the latest intact checkpoint, or None if there are no checkpoints.

        With `for_resume`, the state is migrated, its blocks are verified and attached, and later corrupt checkpoints
        are renamed.
        """
        corrupt_paths = []
        for path in reversed(self.list_paths()):
            try:
                state = load_state(path)
                if for_resume:
                    state = self._attach_blocks(migrate_checkpoint(state))
            except CorruptFileError as error:
                print_message(f"Warning: {error}. Trying the previous checkpoint, if there is one.")
                corrupt_paths.append(path)
                continue
            if for_resume:  # otherwise they would count towards `keep_count`, and intact ones would be deleted
                for corrupt_path in corrupt_paths:
                    with wrap_write_errors(corrupt_path):
                        corrupt_path.replace(corrupt_path.with_suffix(".damaged"))
            return state
        if corrupt_paths:
            raise UserError(
                f"every checkpoint in {self.directory} is corrupt. Restore one, or train under another --name."
            )
        return None

    def _get_block_path(self, name: str, index: int) -> Path:
        return self.directory / f"{name}-{index:08}.blocks"

    def _attach_blocks(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return `state` with an `AppendOnlyBlocks` that reads the block files, instead of its placeholder."""
        if "blocks" not in state:
            return state
        name = state["blocks_name"]
        indices = range(*state["blocks"])
        blocks = AppendOnlyBlocks(name, indices, lambda index: load_state(self._get_block_path(name, index)))
        for index in indices:
            blocks.read_block(index)  # detects corruption while a fallback to an earlier checkpoint is still possible
        self._valid_block_indices = set(indices)

        def insert_blocks(value: Any) -> Any:
            return blocks if isinstance(value, str) and value == _BLOCKS_PLACEHOLDER else value

        return dict(_map_leaves(state, insert_blocks))

    def _delete_unused_blocks(self, name: str) -> None:
        """Delete the block files that precede those of the oldest checkpoint."""
        with contextlib.suppress(CorruptFileError):  # the oldest checkpoint has no blocks, or is unreadable
            first_index, _ = load_json_value(self.list_paths()[0], "blocks")
            first_used_path = self._get_block_path(name, first_index)
            for path in self.directory.glob(f"{name}-*.blocks"):
                if path.name < first_used_path.name:
                    path.unlink()


def _map_leaves(tree: Any, transform: Callable[[Any], Any]) -> Any:
    """Return a copy of the nested dictionaries `tree`, with `transform` applied to every other value."""
    if isinstance(tree, dict):
        return {key: _map_leaves(subtree, transform) for key, subtree in tree.items()}
    return transform(tree)
