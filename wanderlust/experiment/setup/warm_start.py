"""Warm start (`run.init_from`): initialises a new trial with the matching layers of a stored agent."""

import collections
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wanderlust.agents.base import Agent
from wanderlust.config.config import Config
from wanderlust.envs.factory import describe_env
from wanderlust.experiment.setup.agent_factory import build_inference_agent
from wanderlust.models.input_normalisation import InputNormalisation
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.weights import get_trial_directory, read_weights
from wanderlust.utils.console import print_message
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path
from wanderlust.utils.run_format import flatten_config
from wanderlust.utils.yaml_io import read_document

LayerTensors = dict[str, dict[str, Tensor]]  # by module name, then by tensor name

# Agents store the same network under different attributes: PPO is `policy` in go_explore, and `protagonist` in paired.
_CONTAINER_PATTERN = re.compile(r"^(policy|protagonist|representation)\.|(?<=^q\.)(agent|active)\.")
_MOTIVATION_PATTERN = re.compile(r"\bcuriosity\b")
_NORMALISER_PATTERN = re.compile(r"\binputs\b")
_SOURCE_CONFIG_KEYS = {"env": "env.id", "agent": "agent", "model": "model", "seed": "run.seed"}  # by meta.json field


@dataclass(frozen=True)
class PretrainedWeights:
    """A stored agent. `settings` is not validated, so the code of its intrinsic reward or environment is not needed."""

    layers: LayerTensors
    file: Path
    step: int | None
    settings: dict[str, Any]
    meta: dict[str, Any]

    def match_layers(self, target_layers: LayerTensors, config: Config) -> dict[str, str]:
        """Map the name of each of `target_layers` that can be loaded under `config` to the name of its source layer.

        All tensors of a layer must match: for example, a running count is invalid without its mean.
        """
        source_names = {_CONTAINER_PATTERN.sub("", name): name for name in self.layers}
        matches = {}
        for name, tensors in target_layers.items():
            source_name = source_names.get(_CONTAINER_PATTERN.sub("", name))
            if not source_name or not self._is_transferable(name, config):
                continue
            if _get_shapes(tensors) == _get_shapes(self.layers[source_name]):
                matches[name] = source_name
        return matches

    def infer_input_normalisation(self) -> InputNormalisation:
        """Infer the stored agent's `inputs` setting from its buffers, since config.yaml may be absent."""
        for name, tensors in self.layers.items():
            if _NORMALISER_PATTERN.search(name) and not _MOTIVATION_PATTERN.search(name):
                if "radii" in tensors:
                    return "bounded"
                return "running" if tensors["mean"].ndim == 1 else "centred"
        return "raw"

    def _is_transferable(self, layer_name: str, config: Config) -> bool:
        """Exclude the running statistics of another environment, which would dominate the new ones for many steps.

        Also exclude the intrinsic reward scaler, because it stores the step of a schedule that must restart.
        """
        is_same_env = self.settings.get("env.id", config.env.id) == config.env.id
        if _MOTIVATION_PATTERN.search(layer_name):
            return is_same_env and self._has_same_motivation(config) and "curiosity.scaler" not in layer_name
        return is_same_env or not _NORMALISER_PATTERN.search(layer_name)

    def _has_same_motivation(self, config: Config) -> bool:
        """Return whether `config` has the source's intrinsic reward, and the input normalisation it was trained on."""
        settings = flatten_config({"motivation": config.motivation.model_dump()}) if config.motivation else {}
        input_settings = {key: value for key, value in settings.items() if key.endswith(".input")}
        has_same_inputs = all(self.settings.get(key, value) == value for key, value in input_settings.items())
        return has_same_inputs and self.settings.get("model") == config.model


def find_source(config: Config) -> tuple[Path, Path | None]:
    """Return the run directory of `config.run.init_from`, and the weights file if that setting names one.

    In a directory of several trials, select the trial with the seed `config.run.seed`.
    """
    path = expand_path(str(config.run.init_from))
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return get_trial_directory(path), path
    if not os.path.isdir(path):  # noqa: PTH112
        raise UserError(f"run.init_from must be an existing file or directory, got {path}")
    seed_directory = path / f"seed-{config.run.seed}"
    for directory in (path, seed_directory):
        if RunDirectory(directory).has_weights():
            return directory, None
    raise UserError(
        f"neither {path} nor {seed_directory} has weights. Set run.init_from to a run directory, a weights file, "
        "or a directory with a trial for each seed."
    )


def check_source(config: Config) -> None:
    """Raise `UserError` if `config.run.init_from` has no matching layer, or needs another input normalisation."""
    source = _read_source(config)
    if not source.match_layers(_build_policy_layers(config), config):
        raise UserError(
            f"no layer of {source.file} matches {config.agent} on {config.env.id} with these settings. "
            "Set run.init_from to a run of the same agent family, with the same encoder."
        )
    if required_normalisation := find_required_input_normalisation(config):
        normalisation = getattr(config.learner, "inputs", None)
        hint = "Set run.init_from to a run with inputs=raw."
        if normalisation:
            hint = f"Set {config.agent}.inputs={required_normalisation}, under a new --name if the label has runs."
        raise UserError(
            f"the encoder in {source.file} was trained with inputs={required_normalisation}, but {config.agent} with "
            f"{config.model} has inputs={normalisation or 'raw'}. {hint}"
        )


def find_required_input_normalisation(config: Config) -> InputNormalisation | None:
    """Return the source's `inputs` setting if it differs from that of `config` and the input layer would be loaded."""
    source = _read_source(config)
    normalisation = source.infer_input_normalisation()
    if normalisation == getattr(config.learner, "inputs", "raw"):
        return None
    layers = _build_policy_layers(config)
    input_layer = next(iter(layers))  # modules are registered in the order of the forward pass
    return normalisation if input_layer in source.match_layers(layers, config) else None


def load_pretrained_weights(agent: Agent, config: Config, trial_name: str) -> dict[str, Any]:
    """Copy the matching layers of `config.run.init_from` into `agent`, and print a summary prefixed by `trial_name`.

    Return the meta.json fields that describe the source.
    """
    source = _read_source(config)
    target_layers = _group_by_layer(agent.state_dict())
    matches = source.match_layers(target_layers, config)
    for target_name, source_name in matches.items():
        for tensor_name, tensor in target_layers[target_name].items():
            tensor.copy_(source.layers[source_name][tensor_name])
    layer_summary = {  # loaded, missing and unexpected layers
        "taken": _collapse_layer_names(matches, target_layers),
        "fresh": _collapse_layer_names(target_layers.keys() - matches.keys(), target_layers),
        "unused": _collapse_layer_names(source.layers.keys() - set(matches.values()), source.layers),
    }
    step_suffix = "" if source.step is None else f", step {source.step:,}"
    lines = [f"  {category}: {', '.join(names)}" for category, names in layer_summary.items() if names]
    print_message("\n".join([f"{trial_name}: starting from {source.file}{step_suffix}", *lines]))
    provenance = {
        "file": str(source.file.absolute()),
        "step": source.step,
        **{field: source.settings.get(key) for field, key in _SOURCE_CONFIG_KEYS.items()},
        **layer_summary,
        "init_from": source.meta.get("init_from"),
    }
    inherited_flags = {"snapshots": True} if source.meta.get("snapshots") else {}
    return {"init_from": provenance, **inherited_flags}


def _build_policy_layers(config: Config) -> LayerTensors:
    """Return the agent's layers as meta tensors, excluding the intrinsic reward and the observation normaliser."""
    env_descriptor = describe_env(config.env.id, **config.env.get_options())
    with torch.device("meta"):
        agent = build_inference_agent(config, env_descriptor, ComputeConfig(torch.device("meta"), bf16=False))
    return {
        name: tensors
        for name, tensors in _group_by_layer(agent.state_dict()).items()
        if not (_MOTIVATION_PATTERN.search(name) or _NORMALISER_PATTERN.search(name))
    }


def _read_source(config: Config) -> PretrainedWeights:
    run_path, weights_path = find_source(config)
    run_directory = RunDirectory(run_path)
    meta = run_directory.read_meta()
    if not meta.get("has_policy", True):
        raise UserError(f"run.init_from={run_path} has no policy, because that run is still in its exploration phase")
    weights = read_weights(run_directory, weights_path)
    stored_config = read_document(run_path / "config.yaml").value if run_directory.has_config() else None
    settings = flatten_config(stored_config) if isinstance(stored_config, dict) else {}
    return PretrainedWeights(_group_by_layer(weights.tensors), weights.file, weights.step, settings, meta)


def _group_by_layer(state: Mapping[str, Tensor]) -> LayerTensors:
    layers: LayerTensors = collections.defaultdict(dict)
    for qualified_name, tensor in state.items():
        layer_name, _, tensor_name = qualified_name.rpartition(".")
        layers[layer_name][tensor_name] = tensor
    return dict(layers)


def _get_shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {key: tensor.shape for key, tensor in tensors.items()}


def _collapse_layer_names(selected_names: Iterable[str], layers: LayerTensors) -> list[str]:
    """Replace each of `selected_names` with its outermost module whose `layers` are all selected, and deduplicate."""
    unselected_names = layers.keys() - set(selected_names)
    partial_modules = {prefix for name in unselected_names for prefix in _list_prefixes(name)}
    collapsed_names = (
        next((prefix for prefix in _list_prefixes(name) if prefix not in partial_modules), name)
        for name in layers
        if name not in unselected_names
    )
    return list(dict.fromkeys(collapsed_names))


def _list_prefixes(layer_name: str) -> list[str]:
    components = layer_name.split(".")
    return [".".join(components[:depth]) for depth in range(1, len(components) + 1)]
