"""Append-only storage for the archive's snapshots, so that a checkpoint writes only the new ones."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from wanderlust.utils.append_only_blocks import AppendOnlyBlocks

BLOCK_SIZE = 1024  # record ids in one block file
_MAX_IDS_PER_RECORD = 4  # bounds the disk space of removed records to a multiple of that of the live ones


class SnapshotStore:
    """Immutable byte strings (records) with increasing ids.

    The first record is the zlib dictionary of all records, since snapshots of one game are nearly identical.
    """

    def __init__(self) -> None:
        self._compressed_records: dict[int, bytes] = {}  # by ascending id
        self._next_id = 0
        self._zlib_dictionary = b""
        self.byte_count = 0  # total size of the compressed records

    def __getitem__(self, record_id: int) -> bytes:
        return zlib.decompressobj(zdict=self._zlib_dictionary).decompress(self._compressed_records[record_id])

    def add_record(self, record: bytes) -> int:
        """Store `record`, and return its id."""
        self._zlib_dictionary = self._zlib_dictionary or record
        compressor = zlib.compressobj(1, zdict=self._zlib_dictionary)
        return self._append_compressed(compressor.compress(record) + compressor.flush())

    def remove_record(self, record_id: int) -> None:
        self.byte_count -= len(self._compressed_records.pop(record_id))

    def compact_ids(self) -> dict[int, int]:
        """Reassign the oldest ids while the id range is sparse, so that old block files can be deleted. Return the
        mapping from old to new ids."""
        new_ids = {}
        for old_id in list(self._compressed_records):
            if self._next_id - old_id <= _MAX_IDS_PER_RECORD * len(self._compressed_records) + BLOCK_SIZE:
                break
            compressed = self._compressed_records[old_id]
            self.remove_record(old_id)
            new_ids[old_id] = self._append_compressed(compressed)
        return new_ids

    def state_dict(self) -> dict[str, Any]:
        oldest_id = next(iter(self._compressed_records), 0)
        block_indices = range(oldest_id // BLOCK_SIZE, self._next_id // BLOCK_SIZE)
        return {
            "blocks": AppendOnlyBlocks("archive", block_indices, self._serialise_block),
            "tail": self._serialise_block(block_indices.stop),
            "next": self._next_id,
            "model": np.frombuffer(self._zlib_dictionary, np.uint8),
        }

    def load_state_dict(self, state: dict[str, Any], record_ids: Iterable[int]) -> None:
        """Load only `record_ids` from `state`, since a block file also holds records that were removed later."""
        live_ids = set(record_ids)
        self._compressed_records = {}
        for index in state["blocks"].indices:
            self._load_block(state["blocks"].read_block(index), live_ids)
        self._load_block(state["tail"], live_ids)
        self._next_id = state["next"]
        self._zlib_dictionary = np.asarray(state["model"]).tobytes()
        self.byte_count = sum(map(len, self._compressed_records.values()))

    def _append_compressed(self, compressed: bytes) -> int:
        record_id = self._next_id
        self._compressed_records[record_id] = compressed
        self._next_id += 1
        self.byte_count += len(compressed)
        return record_id

    def _serialise_block(self, index: int) -> dict[str, np.ndarray]:
        id_range = range(index * BLOCK_SIZE, (index + 1) * BLOCK_SIZE)
        record_ids = [record_id for record_id in id_range if record_id in self._compressed_records]
        records = [self._compressed_records[record_id] for record_id in record_ids]
        return {
            "numbers": np.array(record_ids, np.int64),
            "sizes": np.array([len(record) for record in records], np.int64),
            "bytes": np.frombuffer(b"".join(records), np.uint8),
        }

    def _load_block(self, block: Mapping[str, Any], live_ids: set[int]) -> None:
        records = np.split(np.asarray(block["bytes"]), np.cumsum(np.asarray(block["sizes"])))[:-1]
        for record_id, record in zip(block["numbers"].tolist(), records, strict=True):
            if record_id in live_ids:
                self._compressed_records[record_id] = record.tobytes()
