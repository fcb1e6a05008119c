"""A trial's run directory: its lock, its metadata, and the checks that its config matches a requested one."""

import contextlib
import itertools
import json
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from wanderlust.config.config import Config
from wanderlust.config.model_registry import compute_source_digests, get_custom_classes
from wanderlust.config.overrides import read_overrides
from wanderlust.config.resolve import resolve_config
from wanderlust.storage.checkpoints import CheckpointStore
from wanderlust.utils.errors import RunLockedError, UserError
from wanderlust.utils.files import PARTIAL_PREFIX, wrap_write_errors, write_atomically, write_text
from wanderlust.utils.locks import make_file_lock
from wanderlust.utils.run_format import FORMAT_VERSION, OPERATIONAL_KEYS, flatten_config, read_meta
from wanderlust.utils.yaml_io import dump_document

ConfigDifferences = dict[str, tuple[Any, Any]]  # dotted key -> (stored value, requested value)


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights_path = path / "agent.safetensors"
        self.best_weights_path = path / "best.safetensors"
        # The best weights from before the final evaluation replaced them. A resumed run restores them.
        self.previous_best_path = path / "best-before-final.safetensors"
        self.checkpoints = CheckpointStore(path)

    def read_meta(self) -> dict[str, Any]:
        """Return the contents of meta.json, or an empty dictionary if it does not exist."""
        return read_meta(self.path) if self._has_file("meta.json") else {}

    def has_config(self) -> bool:
        return self._has_file("config.yaml")

    def has_weights(self) -> bool:
        return self.weights_path.exists() or self.best_weights_path.exists() or bool(self.checkpoints.list_paths())

    def read_config(self) -> Config:
        """Return the resolved config.yaml. A custom model can have the name of a built-in one, so this raises
        `UserError` if a model name now refers to the other of the two."""
        meta = self.read_meta()  # rejects a newer format before its settings can be misinterpreted
        config = resolve_config(read_overrides(self.path / "config.yaml"), {})
        stored_names = set(meta.get("own_models", ()))
        current_names = set(get_custom_classes(config.model))
        if meta and (missing_names := stored_names - current_names):
            raise UserError(f"in {self.path}, {min(missing_names)} is a custom class, which requires --import")
        if meta and (shadowed_names := current_names - stored_names):
            raise UserError(f"in {self.path}, {min(shadowed_names)} is a built-in model, which a custom class shadows")
        return config

    def find_edited_models(self, config: Config) -> list[str]:
        """Return the custom models of `config` whose source file has changed since the trial last started."""
        stored_digests = self.read_meta().get("own_models", {})
        current_digests = compute_source_digests(config.model)
        return [name for name, digest in current_digests.items() if stored_digests.get(name, digest) != digest]

    def check_config(self, config: Config) -> None:
        """Raise `UserError` if this directory holds a run that is incompatible with `config`."""
        if self.has_config():
            self.check_differences(_find_differences(flatten_config(self.read_config().to_dict()), config))

    def check_differences(self, differences: ConfigDifferences) -> None:
        """Raise `UserError` unless the stored run can continue despite `differences`."""
        if differences and (conflicts := self._select_conflicts(differences, self.read_config())):
            resume_arguments = shlex.join(["--config", str(self.path / "config.yaml")])
            raise UserError(
                f"{self.path} holds a run with different settings: {_format_differences(conflicts)}. "
                f"Use a different --name, or continue the stored run with {resume_arguments}"
            )

    def check_checkpoint(self, settings: dict[str, Any], config: Config) -> None:
        """Raise `UserError` if a checkpoint's flattened `settings` conflict with `config`, as they do after an edit
        of config.yaml."""
        if conflicts := self._select_conflicts(_find_differences(settings, config), config):
            raise UserError(
                f"the settings of the checkpoint in {self.path} differ from its config.yaml: "
                f"{_format_differences(conflicts)}. Restore config.yaml, and use a different --name for new settings."
            )

    def back_up_run(self, step: int) -> Path:
        """Copy the top-level files and the latest checkpoint to superseded/step-`step`, and return that directory."""
        names = (f"step-{step}" if number == 1 else f"step-{step}-{number}" for number in itertools.count(1))
        backup_directory = next(path for name in names if not (path := self.path / "superseded" / name).exists())
        file_paths = [path for path in self.path.iterdir() if path.is_file() and not path.name.startswith(".")]
        for source_path in [*file_paths, *self.checkpoints.list_paths()[-1:]]:
            destination_path = backup_directory / source_path.relative_to(self.path)
            with wrap_write_errors(destination_path):
                destination_path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(destination_path) as temporary_path:
                shutil.copyfile(source_path, temporary_path)
        if not self._has_file("meta.json"):  # readers recognise a run directory by this file
            RunDirectory(backup_directory).update_meta(state="interrupted")
        return backup_directory

    @contextlib.contextmanager
    def acquire_lock(self, timeout: float) -> Iterator[None]:
        """Create and lock the directory, waiting up to `timeout` seconds, and delete partially written files.

        The operating system releases the lock when its process exits, so a lock cannot become stale.
        """
        lock = make_file_lock(self.path / ".lock", timeout)  # the `status` command holds it briefly
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout as error:
            raise RunLockedError(f"another command is training in {self.path}. Wait for it, or stop it.") from error
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}. Choose another --out.") from error
        try:
            for partial_directory in list(self.path.rglob(f"{PARTIAL_PREFIX}*")):
                shutil.rmtree(partial_directory, ignore_errors=True)
            yield
        finally:
            lock.release()

    def write_config(self, config: Config) -> None:
        write_text(self.path / "config.yaml", dump_document(config.to_dict()))

    def update_meta(self, **entries: Any) -> None:
        """Merge `entries` into meta.json."""
        meta = {"format": FORMAT_VERSION} | self.read_meta() | entries
        write_text(self.path / "meta.json", json.dumps(meta, indent=2) + "\n")

    def _select_conflicts(self, differences: ConfigDifferences, config: Config) -> ConfigDifferences:
        """Return `differences` without increases of the agent's `extendable_keys`, while the run has no policy."""
        if not differences or self.read_meta().get("has_policy") is not False:
            return differences
        extendable_keys = {f"{config.agent}.{key}" for key in config.learner.extendable_keys}
        return {
            key: (stored, requested)
            for key, (stored, requested) in differences.items()
            if not (key in extendable_keys and stored and requested and requested > stored)
        }

    def _has_file(self, name: str) -> bool:
        try:
            return (self.path / name).exists()
        except OSError as error:
            raise UserError(f"cannot use {self.path}: {error.strerror}. Choose another --out.") from error


def _find_differences(stored: dict[str, Any], config: Config) -> ConfigDifferences:
    """Compare the flattened settings `stored` with `config`, on their common keys. The key sets differ only if the
    model differs, which is reported itself."""
    requested = flatten_config(config.to_dict())
    common_keys = [key for key in stored if key in requested and key not in OPERATIONAL_KEYS and key != "format"]
    return {key: (stored[key], requested[key]) for key in common_keys if stored[key] != requested[key]}


def _format_differences(differences: ConfigDifferences) -> str:
    return "; ".join(
        f"{key} is {requested} but was stored as {stored}" for key, (stored, requested) in differences.items()
    )
