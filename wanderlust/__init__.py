"""Curiosity-driven exploration on hard Atari games. `__all__` lists the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wanderlust.api.experiment import Experiment, ExperimentNEnvPPO
    from wanderlust.api.motivation_checker import check_motivation
    from wanderlust.api.policy import load_policy
    from wanderlust.api.standalone import StandaloneBonus
    from wanderlust.config.model_registry import register_model
    from wanderlust.config.resolve import load_config
    from wanderlust.envs.atari.env import WrapperHardAtari
    from wanderlust.envs.vector_env import MultiEnvParallel
    from wanderlust.models.encoders import Encoder
    from wanderlust.motivation.base import Motivation, NetworkSettings, SequenceSettings
    from wanderlust.motivation.components.recurrent_state import RecurrentState
    from wanderlust.plots.analysis.data_frames import load_runs
    from wanderlust.plots.drawing.plot import plot

__version__ = "0.1.0"
__all__ = [
    "Encoder",
    "Experiment",
    "ExperimentNEnvPPO",
    "Motivation",
    "MultiEnvParallel",
    "NetworkSettings",
    "RecurrentState",
    "SequenceSettings",
    "StandaloneBonus",
    "WrapperHardAtari",
    "check_motivation",
    "load_config",
    "load_policy",
    "load_runs",
    "plot",
    "register_model",
]

# Exports are imported lazily, so that environment workers and `--help` do not import torch.
_EXPORT_MODULES = {
    "Encoder": "models.encoders",
    "Experiment": "api.experiment",
    "ExperimentNEnvPPO": "api.experiment",
    "Motivation": "motivation.base",
    "MultiEnvParallel": "envs.vector_env",
    "NetworkSettings": "motivation.base",
    "RecurrentState": "motivation.components.recurrent_state",
    "SequenceSettings": "motivation.base",
    "StandaloneBonus": "api.standalone",
    "WrapperHardAtari": "envs.atari.env",
    "check_motivation": "api.motivation_checker",
    "load_config": "config.resolve",
    "load_policy": "api.policy",
    "load_runs": "plots.analysis.data_frames",
    "plot": "plots.drawing.plot",
    "register_model": "config.model_registry",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'wanderlust' has no attribute {name!r}")
    return getattr(import_module(f"wanderlust.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
