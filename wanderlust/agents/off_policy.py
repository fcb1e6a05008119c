"""The base class of the agents that learn from a replay buffer.

An iteration interleaves environment steps with gradient steps. It then computes the intrinsic rewards of the new
transitions, and adds these transitions to the replay buffer.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from wanderlust.agents.base import Agent, MemoryRequirements, MotivationFactory
from wanderlust.agents.settings import OffPolicySettings
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.replay_buffer import ReplayBuffer
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.models.augmentations import apply_shift_and_intensity
from wanderlust.models.input_normalisation import ObservationNormaliser
from wanderlust.utils.devices import ComputeConfig, copy_to_host
from wanderlust.utils.errors import UserError
from wanderlust.utils.graph_function import GraphFunction, Tensors
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.seeds import sample_seed


class ReplayBatch(NamedTuple):
    """A minibatch of B n-step transitions on the device. `ReplaySample` describes the fields."""

    observations: Tensor
    next_observations: Tensor
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    weights: Tensor | None

    def average_losses(self, losses: Tensor) -> Tensor:
        """Return the mean of `losses` (B,), multiplied by any importance-sampling weights."""
        return (losses if self.weights is None else losses * self.weights).mean()


class ReplaySampler(nn.Module):
    """Samples minibatches from a replay buffer, and normalises and augments their observations."""

    def __init__(self, settings: OffPolicySettings, context: EnvContext, compute: ComputeConfig) -> None:
        super().__init__()
        if settings.augment and len(context.observation_shape) != 3:
            raise UserError(f"augment needs images, got observations of shape {tuple(context.observation_shape)}")
        if settings.augment and settings.inputs == "centred":
            raise UserError("augment needs raw images, got inputs=centred. Set inputs=raw or augment=false.")
        min_capacity = 2 * settings.rollout * context.env_count
        if settings.capacity < min_capacity:
            raise UserError(
                f"capacity must be at least {min_capacity:,} (two rollouts of all environments), "
                f"got {settings.capacity:,}"
            )
        self._settings = settings
        self.inputs = ObservationNormaliser(settings.inputs, context.observation_shape, context.observation_bounds)
        self.buffer = ReplayBuffer(context, settings.capacity, settings.prioritised, compute.device)

    def sample_arrays(self, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Sample a minibatch with `rng`. Return its host arrays, and its slots (B,) in the replay buffer."""
        settings = self._settings
        sample = self.buffer.sample(settings.minibatch, settings.n_step, settings.gamma, rng)
        arrays = self.buffer.frame_store.prepare_upload(sample.frame_slots)
        arrays |= {"actions": sample.actions, "returns": sample.returns, "discounts": sample.discounts}
        if sample.weights is not None:
            arrays["weights"] = sample.weights
        return arrays, sample.slots

    def build_batch(self, tensors: Tensors) -> ReplayBatch:
        """Normalise and augment a minibatch. `tensors` are the uploaded arrays of `sample_arrays`."""
        stacks = self.inputs(self.buffer.frame_store.gather_stacks(tensors))
        if self._settings.augment:
            stacks = apply_shift_and_intensity(stacks)
        observations, next_observations = stacks.chunk(2)
        return ReplayBatch(
            observations,
            next_observations,
            tensors["actions"],
            tensors["returns"],
            tensors["discounts"],
            tensors.get("weights"),
        )


class OffPolicyAgent(Agent):
    """A subclass implements `act`, `schedule_update` and `update_networks`."""

    settings: OffPolicySettings

    def __init__(
        self,
        settings: OffPolicySettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self.replayer = ReplaySampler(settings, context, compute).to(compute.device)
        self.step = 0  # the environment step for which actions are being selected
        self._train_step = GraphFunction(self._train_on_minibatch, compute)

    def set_step(self, step: int) -> None:
        """Advance the exploration schedule to `step`."""
        self.step = step

    def schedule_update(self, update_index: int) -> Hashable:
        """Return the host-side choices for gradient step `update_index`, such as whether a target update follows.

        Each distinct result has one CUDA graph.
        """
        raise NotImplementedError

    def update_networks(self, batch: ReplayBatch, schedule: Any) -> Tensors:
        """Take one gradient step on `batch`. `schedule` is the result of `schedule_update`.

        Return scalars for the log, and the loss of each transition as `losses` (B,).
        """
        raise NotImplementedError

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        self._collect_and_update(collector, metrics)
        rollout = collector.buffer
        intrinsic_rewards = self.compute_intrinsic_rewards(rollout, metrics)
        with metrics.time_phase("collect"):
            self._store_rollout(rollout, intrinsic_rewards)
        self.update_motivation(rollout, metrics)
        rollout.update_normaliser(self.replayer.inputs)
        return intrinsic_rewards

    def count_updates(self, step_count: int) -> int:
        """Return the number of gradient steps that are scheduled in `step_count` environment steps."""
        return step_count * self.settings.updates // self.settings.update_every

    def get_stateful_components(self) -> dict[str, Any]:
        return super().get_stateful_components() | {"replay": self.replayer.buffer}

    def get_memory_requirements(self, max_episode_steps: int, total_steps: int) -> MemoryRequirements:
        buffer = self.replayer.buffer
        buffer_bytes = buffer.slot_bytes * min(buffer.slot_count, total_steps)
        return MemoryRequirements(self.context.env_count * self.settings.rollout, self.settings.minibatch, buffer_bytes)

    def _collect_and_update(self, collector: RolloutCollector, metrics: Metrics) -> None:
        rollout = collector.buffer
        rng = np.random.default_rng(sample_seed())
        is_learning = rollout.start_step >= max(self.settings.warmup, 1)
        stride = max(self.settings.update_every // rollout.env_count, 1)
        for start in range(0, rollout.length, stride):
            stop = min(start + stride, rollout.length)
            self.set_step(rollout.start_step + start * rollout.env_count)
            next_step = rollout.start_step + stop * rollout.env_count
            with metrics.time_phase("collect"):
                collector.start_collecting(self.act, start, stop, self.act_graph_key)
            # The updates overlap with the pending environment step, since they sample only earlier rollouts.
            with metrics.time_phase("policy"):
                if is_learning:
                    for update_index in range(self.count_updates(self.step), self.count_updates(next_step)):
                        self._sample_and_update(update_index, rng, metrics)
        with metrics.time_phase("collect"):
            collector.finish_collecting()

    def _sample_and_update(self, update_index: int, rng: np.random.Generator, metrics: Metrics) -> None:
        arrays, slots = self.replayer.sample_arrays(rng)
        outputs = self._train_step(arrays, self.schedule_update(update_index))
        losses = outputs.pop("losses")
        metrics.add(outputs)
        if self.settings.prioritised:
            self.replayer.buffer.update_priorities(slots, copy_to_host({"losses": losses})["losses"])

    def _train_on_minibatch(self, tensors: Tensors, schedule: Hashable) -> Tensors:
        return self.update_networks(self.replayer.build_batch(tensors), schedule)

    def _store_rollout(self, rollout: RolloutBuffer, intrinsic_rewards: Tensor | None) -> None:
        rewards = self.settings.reward_scale * rollout.rewards
        if intrinsic_rewards is not None:
            rewards = rewards + intrinsic_rewards.cpu().numpy()
        self.replayer.buffer.add(rollout.get_transitions(), rewards.ravel(), rollout.outcomes["terminated"].ravel())
