"""Record every transition of the episodes that `test` runs, as a NumPy archive."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from wanderlust.envs.buffers import StepBuffers
from wanderlust.envs.factory import describe_env
from wanderlust.playback.agent_runner import PlaybackStep
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.files import prepare_output_path, wrap_write_errors, write_atomically


class FileBackedArray:
    """An append-only array in `file`, since a few Atari episodes have gigabytes of observations.

    All rows have the shape and the dtype of `example_row`.
    """

    def __init__(self, file: IO[bytes], example_row: np.ndarray) -> None:
        self._file = file
        self._example_row = example_row
        self._row_count = 0

    def append(self, row: np.ndarray) -> None:
        self._file.write(row.tobytes())
        self._row_count += 1

    def open_memmap(self) -> np.ndarray:
        """Return a read-only memory map of all rows."""
        self._file.flush()
        return np.memmap(self._file, self._example_row.dtype, "r", shape=(self._row_count, *self._example_row.shape))


class TransitionRecorder:
    """Buffers transitions in temporary files, and writes them to the NPZ file `path` in `save`.

    A write error stops the recording and is stored in `error` instead of raised, so that the evaluation completes.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file_stack = contextlib.ExitStack()
        self._episode_index = 0
        self._arrays: dict[str, FileBackedArray] = {}
        self.error: RunError | None = None

    def record_episode(self, steps: Iterator[PlaybackStep], buffers: StepBuffers) -> Iterator[PlaybackStep]:
        """Record and yield the `steps` of one episode. `buffers` belong to the environment that runs it."""
        for step in steps:
            outcome = step.outcome
            self._append_rows(
                observations=step.policy_call.observations[0].cpu().numpy(),
                actions=buffers.actions[0],
                rewards=outcome["reward"],
                scores=outcome["score"],
                games=self._episode_index,
                terminated=outcome["terminated"],
                truncated=outcome["truncated"],
            )
            if outcome["terminated"] or outcome["truncated"]:
                self._append_rows(final_observations=buffers.final_observations[0])
            yield step
        self._episode_index += 1

    def save(self) -> None:
        if self.error:
            return
        with self._capture_write_error(), write_atomically(self._path) as path, path.open("wb") as file:
            arrays: dict[str, Any] = {name: array.open_memmap() for name, array in self._arrays.items()}
            np.savez_compressed(file, **arrays)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # closing may fail to flush rows, which are discarded anyway
            self._file_stack.close()

    def _append_rows(self, **rows: Any) -> None:
        if self.error:
            return
        with self._capture_write_error(), wrap_write_errors(self._path):
            for name, row in rows.items():
                if name not in self._arrays:
                    file = self._file_stack.enter_context(tempfile.TemporaryFile(dir=self._path.parent))  # noqa: SIM115
                    self._arrays[name] = FileBackedArray(file, np.asarray(row))
                self._arrays[name].append(np.asarray(row))

    @contextlib.contextmanager
    def _capture_write_error(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            self.error = RunError(str(error))  # drop the traceback, whose frames reference the memory maps
            self.close()  # free the disk space of the temporary files


@contextlib.contextmanager
def record_transitions(path: Path, directories: list[Path]) -> Iterator[TransitionRecorder]:
    """Yield a recorder that is saved to `path` on exit. The trials in `directories` must have compatible spaces."""
    signatures = set()
    for directory in directories:
        settings = RunDirectory(directory).read_config().env
        descriptor = describe_env(settings.id, **settings.get_options())
        spaces = descriptor.observation_space, descriptor.action_space
        signatures.add(tuple((space.shape, space.dtype) for space in spaces))
    if len(signatures) > 1:
        raise UserError("these trials have observations or actions of different shapes. Record them one at a time.")
    prepare_output_path(path, (".npz",))
    with contextlib.closing(TransitionRecorder(path)) as recorder:
        yield recorder
        recorder.save()
