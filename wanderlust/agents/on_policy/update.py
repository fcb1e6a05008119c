"""The PPO update: epochs of minibatch gradient steps on one rollout."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from wanderlust.agents.on_policy.gae import RewardStream, ValueEstimates, compute_advantages_and_returns
from wanderlust.agents.on_policy.losses import compute_policy_terms, compute_value_loss
from wanderlust.agents.on_policy.settings import PolicyGradientSettings, PPOSettings
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.transitions import split_minibatches
from wanderlust.models.distributions import ActionDistribution
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.graph_function import GraphFunction, Tensors
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.optimiser import Adam, ParameterGroup
from wanderlust.utils.schedules import linear_schedule

# (row indices, *forward_inputs) -> the current action distribution and values for these rows of a `PPOBatch`
ForwardFn = Callable[..., tuple[ActionDistribution, Tensor]]


class PPOBatch(NamedTuple):
    """The training data of one update, with a row for each of B samples."""

    actions: Tensor
    old_log_prob: Tensor  # (B,), under the behaviour policy
    advantages: Tensor  # (B,)
    returns: Tensor  # (B, reward streams)
    old_values: Tensor | None = None  # (B, reward streams), only for value clipping


class PPOUpdater:
    """Minimises the PPO loss with a dedicated optimiser."""

    def __init__(
        self,
        parameters: Iterable[tuple[str, nn.Parameter]],
        settings: PolicyGradientSettings,
        compute: ComputeConfig,
        log_prefix: str = "",
        advantage_weight: float = 1.0,
        critic_parameters: Sequence[nn.Parameter] = (),
    ) -> None:
        """Train the named `parameters`. Those that are also in `critic_parameters` use `settings.critic_lr`.

        `log_prefix` is prepended to metric names. `advantage_weight` multiplies the advantages after normalisation.
        """
        self._settings = settings
        self._ppo_settings = settings if isinstance(settings, PPOSettings) else PPOSettings()
        self._compute = compute
        self._log_prefix = log_prefix
        self._advantage_weight = advantage_weight
        critic_lr = self._ppo_settings.critic_lr
        groups = [ParameterGroup(critic_parameters, critic_lr)] if critic_lr else []
        self.optimiser = Adam(parameters, settings.lr, settings.max_grad_norm, self._ppo_settings.adam_epsilon, groups)
        self._target_step = GraphFunction(self._compute_targets, compute)
        self._train_step = GraphFunction(self._train_on_minibatch, compute)

    def train_on_rollout(
        self,
        forward: ForwardFn,
        forward_inputs: tuple[Tensor, ...],
        rollout: RolloutBuffer,
        streams: list[RewardStream],
        estimates: ValueEstimates,
        metrics: Metrics,
        centre_advantages: bool = False,
    ) -> None:
        """Compute advantages from `streams` and `estimates`, and call `train_on_batch` on the actions of `rollout`."""
        target_inputs = self._target_step.stage_tensors((tuple(streams), estimates, rollout.upload_dones()))
        targets = self._target_step({}, *target_inputs)
        columns = [rollout.outputs["action"], rollout.outputs["log_prob"], targets["advantages"], targets["returns"]]
        if self._ppo_settings.clip_values:
            columns.append(estimates.values)
        batch = PPOBatch(*(column.flatten(0, 1) for column in columns))
        sequence_length = rollout.length if self._ppo_settings.memory else 1
        self.anneal_learning_rates(rollout.iteration)
        self.train_on_batch(forward, forward_inputs, batch, metrics, sequence_length, centre_advantages)

    def anneal_learning_rates(self, iteration: int) -> None:
        """Set the learning rates for `iteration`, if `anneal_updates` is set."""
        if self._ppo_settings.anneal_updates:
            self.optimiser.scale_learning_rates(linear_schedule(1, 0, iteration, self._ppo_settings.anneal_updates))

    def train_on_batch(
        self,
        forward: ForwardFn,
        forward_inputs: tuple[Tensor, ...],
        batch: PPOBatch,
        metrics: Metrics,
        sequence_length: int = 1,
        centre_advantages: bool = False,
        eager: bool = False,
    ) -> None:
        """Train on `batch` for all epochs.

        `batch` has `sequence_length` time steps in time-major order, and minibatches consist of complete sequences.
        `centre_advantages` subtracts the mean advantage. Unless `eager` is set, `forward` must be capturable as a CUDA
        graph, and `forward_inputs` must keep their addresses from call to call.
        """
        settings = self._settings
        advantages = batch.advantages
        if settings.standardise:
            advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        elif centre_advantages:
            advantages = advantages - advantages.mean()
        batch = batch._replace(advantages=self._advantage_weight * advantages)
        if not eager:
            batch = self._train_step.stage_tensors(batch)
        sample_count = len(batch.actions)
        sequence_count = sample_count // sequence_length
        sequences_per_minibatch = max((settings.minibatch or sample_count) // sequence_length, 1)
        for _ in range(settings.epochs):
            for start_rows in split_minibatches(sequence_count, sequences_per_minibatch):
                rows = (sequence_count * np.arange(sequence_length)[:, None] + start_rows).ravel()
                terms = self._train_step({"rows": rows}, forward, forward_inputs, batch, eager=eager)
                metrics.add(terms, self._log_prefix)

    def _compute_targets(
        self, _: Tensors, streams: tuple[RewardStream, ...], estimates: ValueEstimates, dones: Tensor
    ) -> Tensors:
        advantages, returns = compute_advantages_and_returns(streams, estimates, dones, self._settings.gae_lambda)
        return {"advantages": advantages, "returns": returns}

    def _train_on_minibatch(
        self, tensors: Tensors, forward: ForwardFn, forward_inputs: tuple[Tensor, ...], batch: PPOBatch
    ) -> Tensors:
        settings = self._settings
        rows = tensors["rows"]
        with self._compute.autocast():
            distribution, values = forward(rows, *forward_inputs)
        terms = compute_policy_terms(
            distribution, batch.actions[rows], batch.old_log_prob[rows], batch.advantages[rows], settings.clip
        )
        old_values = None if batch.old_values is None else batch.old_values[rows]
        terms["value_loss"] = compute_value_loss(values, batch.returns[rows], old_values, settings.clip)
        loss = terms["policy_loss"] - settings.entropy * terms["entropy"] + settings.value_weight * terms["value_loss"]
        self.optimiser.minimise(loss)
        return terms
