"""The executor interface, and the serialisable job that runs a trial in another process."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import cloudpickle
import gymnasium as gym

from wanderlust.config.config import Config, RunLocation
from wanderlust.config.model_registry import get_custom_classes, register_model
from wanderlust.config.overrides import make_overrides
from wanderlust.config.resolve import resolve_config
from wanderlust.experiment.loop import train_trial
from wanderlust.experiment.result import Result
from wanderlust.experiment.setup.resources import LOCAL_LOCK_TIMEOUT, REMOTE_LOCK_TIMEOUT, ResourceAllocation
from wanderlust.utils.console import print_message
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.host import limit_threads
from wanderlust.utils.imports import import_code, imported_modules

TrialOutcome = Result | Exception


@dataclass(frozen=True)
class ExecutorConfig:
    executor: str = "local"
    job_count: int = 1  # parallel trials of the local executor; set by `check_trials`
    retries: int = 0
    cpus: int = 1  # per trial, on a cluster
    gpus: float = 0.0  # per trial, on a cluster
    address: str | None = None  # of the Ray cluster
    slurm: Mapping[str, str] = field(default_factory=dict)  # sbatch options


class Executor(Protocol):
    def submit_trials(self, trials: Mapping[int, Config]) -> None:
        """Queue `trials`. Their keys identify them in `poll_outcomes`."""

    def poll_outcomes(self) -> dict[int, TrialOutcome]:
        """Return the outcomes of the trials that have ended since the last call. It may block while none has."""

    def close(self) -> None:
        """Cancel the trials that are still running."""


def attempt_trial(config: Config, resources: ResourceAllocation | None = None) -> TrialOutcome:
    """Call `train_trial(config, resources)`, and return any exception instead of raising it."""
    try:
        return train_trial(config, resources)
    except (UserError, RunError) as error:
        failure: Exception = type(error)(str(error))  # drops the traceback, which references the trial's tensors
    except Exception as error:
        traceback.print_exc()
        failure = RunError(f"{type(error).__name__}: {error}")
    print_message(f"seed {config.run.seed}: failed: {failure}")
    return failure


class TrialJob:
    """A picklable callable that trains the trial `config` on `core_count` cores in another process.

    `is_remote` selects the lock timeout for cluster nodes, and `device` overrides `config.run.device`.
    """

    def __init__(self, config: Config, core_count: int, is_remote: bool, device: str | None = None) -> None:
        self._resources = ResourceAllocation(
            core_count=core_count,
            thread_count=limit_threads(core_count),
            device=device or config.run.device,
            lock_timeout=REMOTE_LOCK_TIMEOUT if is_remote else LOCAL_LOCK_TIMEOUT,
        )
        self._location = RunLocation(config.run.seed, config.directory.absolute())
        # The other process must import and register custom code before it can validate the settings.
        self._settings = config.to_dict()
        self._module_names = list(imported_modules)
        self._registrations = cloudpickle.dumps((gym.registry.get(config.env.id), get_custom_classes(config.model)))

    def __call__(self) -> TrialOutcome:
        try:
            for module_name in self._module_names:
                import_code(module_name)
            env_spec, custom_classes = cloudpickle.loads(self._registrations)
        except (UserError, ImportError) as error:
            return UserError(f"the trial's process cannot import the custom code, which all nodes must share: {error}")
        if env_spec:
            gym.registry[env_spec.id] = env_spec
        for model_name, model_class in custom_classes.items():
            register_model(model_name)(model_class)
        config = replace(resolve_config(make_overrides(self._settings), {}), location=self._location)
        return attempt_trial(config, self._resources)
