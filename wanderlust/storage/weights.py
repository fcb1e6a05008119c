"""Reads a trial's weights from its final weights file, a checkpoint or its best weights file."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from wanderlust.storage.best_score import BEST_SCORE_KEY
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.tensor_files import CorruptFileError, load_state
from wanderlust.utils.errors import UserError


class StoredWeights(NamedTuple):
    tensors: dict[str, Tensor]
    file: Path
    step: int | None  # None for final weights without a meta.json


def get_trial_directory(file: Path) -> Path:
    """Return the directory of the trial that the weights or checkpoint `file` belongs to."""
    directory = file.absolute().parent
    return directory.parent if directory.name == "checkpoints" else directory


def read_weights(run_directory: RunDirectory, file: Path | None) -> StoredWeights:
    """Read the weights in `file`. If it is None, read the first available of the final weights, the latest checkpoint
    and the best weights of `run_directory`. For an unfinished run, checkpoints take precedence."""
    meta = run_directory.read_meta()
    checkpoints = run_directory.checkpoints
    if not file:
        if run_directory.weights_path.exists() and (meta.get("state") == "finished" or not checkpoints.list_paths()):
            file = run_directory.weights_path
        elif checkpoint := checkpoints.load_latest_checkpoint():
            step = checkpoint["step"]
            return StoredWeights(dict(checkpoint["agent"]["weights"]), checkpoints.get_checkpoint_path(step), step)
        elif run_directory.best_weights_path.exists():
            file = run_directory.best_weights_path
        else:
            raise UserError(f"{run_directory.path} has neither agent.safetensors nor a checkpoint")
    try:
        state = load_state(file)
    except CorruptFileError as error:
        raise UserError(f"{error}. Pass a file from the run's checkpoints directory instead.") from error
    if "agent" in state:  # `file` is a checkpoint
        return StoredWeights(dict(state["agent"]["weights"]), file, state["step"])
    best_entry = state.pop(BEST_SCORE_KEY, None)
    return StoredWeights(state, file, (best_entry or meta).get("step"))
