"""Conformance checks for built-in and custom intrinsic rewards, analogous to Gymnasium's `check_env`.

Each check takes `make_harness`, which builds a new `MotivationHarness`, and raises one `AssertionError` that lists
all violations.
"""

import copy
import functools
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.api.motivation_checker_data import (
    CPU,
    CheckerData,
    EnvArgument,
    collect_default_data,
    collect_env_data,
    copy_stored_observations,
)
from wanderlust.config.model_registry import get_model_spec
from wanderlust.config.resolve import load_config
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.motivation.base import Motivation, SequenceSettings
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.storage.tensor_files import load_state, save_state
from wanderlust.utils.devices import ComputeConfig, configure_torch, preserve_torch_rng, seed_torch
from wanderlust.utils.errors import UserError
from wanderlust.utils.metrics import Metrics


def check_motivation(model: str, *, env: EnvArgument | None = None, settings: dict[str, Any] | None = None) -> None:
    """Check the intrinsic reward `model` under the preset `smoke`, with `settings` for the `motivation` section.

    `env` is an environment id or an `env` section, as in `load_config`; by default, the checks use Atari frames.
    They take a few seconds, and raise an `AssertionError` that lists every failed check with its values. An error
    that training also detects, such as a missing method, raises the same `ValueError` as in training.
    """
    failures: dict[str, Exception] = {}
    with configure_torch(CPU, 1):
        data = collect_default_data() if env is None else collect_env_data(env)
        for check in CHECKS:
            seed_torch(0, CPU.device)
            try:
                check(functools.partial(MotivationHarness, model, settings or {}, data=data))
            except UserError:
                raise
            except Exception as error:
                failures[check.__name__] = error
    if failures:
        lines = [f"{model} failed {len(failures)} of {len(CHECKS)} checks:"]
        for check_name, failure in failures.items():
            lines.append(f"- {check_name} ({type(failure).__name__})")
            lines.extend(f"    {line}" for line in str(failure).splitlines())
        raise AssertionError("\n".join(lines)) from ExceptionGroup("the failed checks", list(failures.values()))


class MotivationHarness:
    """A new instance of the intrinsic reward `model` with `settings`, and its trainer.

    It is built for `env_count` copies of the environment of `data` (by default Atari), and computes in bf16 if `bf16`.
    """

    def __init__(
        self,
        model: str,
        settings: dict[str, Any],
        env_count: int = 1,
        bf16: bool = False,
        data: CheckerData | None = None,
    ) -> None:
        self.data = data or collect_default_data()
        config = load_config(self.data.env, model, "smoke", motivation=settings)
        motivation_class = get_model_spec(config.model).motivation
        if not (motivation_class and config.motivation):
            raise UserError(f"model must have an intrinsic reward, got {config.model}")
        self.policy_encoder = Encoder(config.learner.model_dump()["encoder"], self.data.context.observation_shape)
        context = replace(self.data.context, env_count=env_count, shared_encoder=self.policy_encoder)
        self.motivation = motivation_class(config.motivation, context)
        self.trainer = MotivationTrainer(self.motivation, 0.99, ComputeConfig(CPU.device, bf16))

    @torch.no_grad()
    def compute_raw_rewards(self, batch: Transitions) -> Tensor:
        """Return the raw rewards of `batch`, (B,)."""
        return self.motivation.price(batch)

    def train_on_rollout(self, rollout: Transitions, update_count: int = 1) -> dict[str, float]:
        """Compute the rewards of `rollout` once, and train on it `update_count` times. Return the latest metrics."""
        metrics = Metrics()
        self.trainer.compute_rewards(rollout, metrics)
        for _ in range(update_count - 1):
            self.trainer.update_networks(rollout, Metrics())
        self.trainer.update_networks(rollout, metrics)
        return metrics.compute_means()


HarnessFactory = Callable[..., MotivationHarness]


def check_raw_rewards(make_harness: HarnessFactory) -> None:
    """Check that `price` returns valid rewards, and that `price`, `features` and `diagnose` have no side effects."""
    harness = make_harness()
    motivation = harness.motivation
    rollout = harness.data.rollout
    harness.train_on_rollout(rollout[:64])
    initial_state = copy.deepcopy(motivation.state_dict())
    rng_state = torch.get_rng_state()
    rewards = harness.compute_raw_rewards(rollout[64:128])
    repeated_rewards = harness.compute_raw_rewards(rollout[64:128])
    subset_rewards = harness.compute_raw_rewards(rollout[70:75])
    with torch.no_grad():
        features = motivation.features(rollout[:8])
        for learner in motivation.learners().values():
            learner.diagnose(rollout[64:96])

    violations = []
    if rewards.dtype != torch.float32:
        violations.append(f"price must return float32, got {rewards.dtype}")
    if non_finite_count := int((~rewards.isfinite()).sum()):
        violations.append(f"price must return finite rewards, got {non_finite_count} non-finite of {len(rewards)}")
    if not rewards.any():
        violations.append(f"price must return a non-zero reward, got {len(rewards)} zeros")
    if difference := _describe_difference(rewards, repeated_rewards):
        violations.append(f"repeated calls of price must return the same rewards: {difference}")
    if difference := _describe_difference(subset_rewards, rewards[6:11], rtol=1e-3, atol=1e-6):
        violations.append(f"a reward must not depend on the rest of the batch: {difference}")
    if features is not None and features.shape[:-1] != (8,):
        violations.append(f"features must return the shape (8, width) for 8 transitions, got {tuple(features.shape)}")
    if changed_keys := _find_changed_keys(initial_state, motivation.state_dict()):
        violations.append(f"price, features and diagnose must not modify state, but modified {changed_keys}")
    if not torch.equal(torch.get_rng_state(), rng_state):
        violations.append("price, features and diagnose must not sample random numbers, but advanced torch's generator")
    _raise_violations(violations)


def check_trainable_parameters(make_harness: HarnessFactory) -> None:
    """Check that training updates all parameters that `trainable` lists, and no others."""
    harness = make_harness()
    learners = harness.motivation.learners().values()
    for learner in learners:
        # This hook may legitimately update frozen weights, such as a target network.
        learner.after_optimiser_step = lambda: None  # type: ignore[method-assign]
    parameters = dict(harness.motivation.named_parameters())
    parameters |= dict(harness.policy_encoder.named_parameters("policy_encoder"))
    initial_parameters = copy.deepcopy(parameters)
    names_with_gradient = set[str]()
    for name, parameter in parameters.items():
        if parameter.requires_grad:
            parameter.register_hook(lambda gradient, name=name: names_with_gradient.add(name))
    harness.train_on_rollout(harness.data.rollout[:64])
    trainable_ids = {id(parameter) for learner in learners for _, parameter in learner.trainable()}
    trainable_names = {name for name, parameter in parameters.items() if id(parameter) in trainable_ids}
    changed_names = set(_find_changed_keys(initial_parameters, parameters))
    # A bias cancels out of a loss on feature differences, so its gradient can be exactly 0.
    unchanged_weights = {name for name in names_with_gradient - changed_names if not name.endswith("bias")}

    violations = []
    if names := sorted(trainable_names - names_with_gradient):
        violations.append(
            f"no gradient reaches {names}. "
            "Freeze them with requires_grad_(False), or use them in `losses` and derive Settings from NetworkSettings"
        )
    if names := sorted(names_with_gradient - trainable_names):
        violations.append(f"a gradient reaches {names}, which `trainable` does not list")
    if names := sorted(unchanged_weights | (changed_names - names_with_gradient)):
        violations.append(f"the parameters {names} must change if and only if they receive a gradient")
    _raise_violations(violations)


def check_save_and_load(make_harness: HarnessFactory) -> None:
    """Check that an instance restored from `state_dict` returns the same rewards as the original."""
    original = make_harness()
    restored = make_harness()
    rollout = original.data.rollout
    original.train_on_rollout(rollout[:64])
    with tempfile.TemporaryDirectory() as directory:
        state_path = Path(directory) / "state"
        save_state(state_path, original.motivation.state_dict())
        restored.motivation.load_state_dict(load_state(state_path))
    restored.policy_encoder.load_state_dict(original.policy_encoder.state_dict())
    with torch.no_grad():
        expected = original.motivation.follow(rollout[64:128])
        actual = restored.motivation.follow(rollout[64:128])

    violations = []
    if difference := _describe_difference(actual, expected):
        violations.append(
            f"a restored instance must return the same rewards: {difference}. "
            "Keep all persistent state in parameters and buffers"
        )
    encoder_pointers = {parameter.data_ptr() for parameter in original.policy_encoder.parameters()}
    state = original.motivation.state_dict()
    if names := [name for name, tensor in state.items() if tensor.data_ptr() in encoder_pointers]:
        violations.append(f"state_dict must not include the policy's encoder, got {names}")
    _raise_violations(violations)


def check_env_order_invariance(make_harness: HarnessFactory) -> None:
    """Check that two trajectories with different episode ends keep their rewards when they swap environments."""
    recurring_rows = 100 + 5 * (np.arange(25) % 6)
    rewards_by_order = []
    for order in ([0, 1], [1, 0]):
        with preserve_torch_rng(CPU.device):
            harness = make_harness(env_count=2)
        data = harness.data
        trajectories = [data.rollout[recurring_rows], (data.novel_rollout or data.rollout)[recurring_rows + 50]]
        store = torch.stack([copy_stored_observations(trajectories[index]) for index in order], dim=1).flatten(0, 1)
        actions = torch.stack([trajectories[index].actions[:24] for index in order], dim=1).flatten(0, 1)
        dones = np.array([[step == 8 + index for index in order] for step in range(24)]).flatten()
        with torch.no_grad():
            rewards = harness.motivation.follow(Transitions.from_observation_store(store, actions.numpy(), 2, dones))
        rewards_by_order.append(rewards.view(24, 2)[:, order])
    if difference := _describe_difference(rewards_by_order[0], rewards_by_order[1], rtol=1e-3, atol=1e-6):
        raise AssertionError(f"a reward must not depend on its environment's index: {difference}")


@torch.no_grad()
def check_episode_boundaries(make_harness: HarnessFactory) -> None:
    """Check that a sequence loss on four episodes, two in each of two environments, is independent of their order."""
    harness = make_harness()
    if not _list_sequence_learners(harness):
        return
    observations = copy_stored_observations(harness.data.rollout)
    actions = harness.data.rollout.records["action"]
    episode_rows = 100 + 9 * np.arange(16).reshape(4, 4)
    episode_rows[:, 0] = 0  # all episodes start and end with observation 0, so they can be concatenated in any order
    losses_by_order = []
    for order in ([0, 1, 2, 3], [2, 1, 0, 3]):
        seed_torch(0, CPU.device)
        learners = _list_sequence_learners(make_harness(env_count=2))
        rows = episode_rows[order].reshape(2, 8).T.ravel()
        store = observations[np.append(rows, [0, 0])]
        rollout = Transitions.from_observation_store(store, actions[rows], 2, np.arange(16) % 8 >= 6)
        losses = []
        for learner in learners:
            learner.follow(rollout)
            rng_state = torch.get_rng_state()
            loss = learner.losses(rollout.select_sequences(np.arange(2), 8, 2))["loss"]
            if torch.equal(torch.get_rng_state(), rng_state):  # a stochastic loss may depend on the order
                losses.append(float(loss))
        losses_by_order.append(torch.tensor(losses))
    if difference := _describe_difference(losses_by_order[0], losses_by_order[1], rtol=1e-5):
        raise AssertionError(
            f"the loss must not propagate state across episode boundaries: {difference}. "
            "Split tensors with batch.by_time, and reset the state where batch.first is true"
        )


def check_mixed_precision(make_harness: HarnessFactory) -> None:
    """Check that training in bf16 gives finite metrics."""
    harness = make_harness(bf16=True)
    metrics = harness.train_on_rollout(harness.data.rollout[:16])
    if non_finite_metrics := {name: value for name, value in metrics.items() if not np.isfinite(value)}:
        raise AssertionError(f"the metrics must be finite in bf16, got {non_finite_metrics}")


def check_novelty(make_harness: HarnessFactory) -> None:
    """Check that the training frames get a lower reward than frames from another Atari game.

    Skipped if the data has no second game, or if the intrinsic reward has neither parameters nor buffers.
    """
    harness = make_harness()
    data = harness.data
    if data.novel_rollout is None or not harness.motivation.state_dict():
        return
    harness.train_on_rollout(data.rollout, update_count=20)
    harness.train_on_rollout(data.rollout)
    training_reward = harness.compute_raw_rewards(data.rollout).mean()
    novel_reward = harness.compute_raw_rewards(data.novel_rollout).mean()
    if not training_reward < novel_reward - 0.2 * novel_reward.abs():
        raise AssertionError(
            "the mean reward must be at least 20% lower on the training frames than on another game's, "
            f"got {training_reward:.3g} and {novel_reward:.3g}"
        )


def check_constant_observations(make_harness: HarnessFactory) -> None:
    """Check that metrics, rewards and state stay finite after training on observations with zero variance."""
    violations = []
    for intensity in (0, 1):
        harness = make_harness()
        rollout = harness.data.rollout[:33]
        store = copy_stored_observations(rollout)
        fill_value = 255 * intensity if store.dtype == torch.uint8 else intensity
        constant_rollout = Transitions.from_observation_store(store.fill_(fill_value), rollout.records["action"][:32])
        metrics = harness.train_on_rollout(constant_rollout, update_count=3)
        tensors = {name: torch.tensor(mean) for name, mean in metrics.items()}
        tensors["rewards_after_training"] = harness.trainer.compute_rewards(rollout[:32], Metrics())
        tensors |= harness.motivation.state_dict()
        if names := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
            violations.append(f"observations filled with {fill_value} cause non-finite values in {names}")
    _raise_violations(violations)


CHECKS = (
    check_raw_rewards,
    check_trainable_parameters,
    check_save_and_load,
    check_env_order_invariance,
    check_episode_boundaries,
    check_mixed_precision,
    check_novelty,
    check_constant_observations,
)


def _list_sequence_learners(harness: MotivationHarness) -> list[Motivation]:
    learners = harness.motivation.learners().values()
    return [learner for learner in learners if isinstance(learner.settings, SequenceSettings)]


def _describe_difference(left: Tensor, right: Tensor, rtol: float = 0.0, atol: float = 0.0) -> str | None:
    """Return None if `left` and `right` agree within the tolerances. NaN equals NaN, since other checks report it."""
    is_different = ~torch.isclose(left, right, rtol, atol, equal_nan=True)
    if not is_different.any():
        return None
    example = f"{left[is_different][0].item():.9g} and {right[is_different][0].item():.9g}"
    return f"{int(is_different.sum())} of {is_different.numel()} values differ, such as {example}"


def _find_changed_keys(old_state: Mapping[str, Tensor], new_state: Mapping[str, Tensor]) -> list[str]:
    """Return the keys that were added, removed or modified."""
    common_keys = old_state.keys() & new_state.keys()
    modified_keys = {key for key in common_keys if not torch.equal(old_state[key], new_state[key])}
    return sorted(modified_keys | (old_state.keys() ^ new_state.keys()))


def _raise_violations(violations: list[str]) -> None:
    if violations:
        raise AssertionError("\n".join(violations))
