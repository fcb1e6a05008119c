"""The interface between an agent and its intrinsic reward."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from wanderlust.experience.batch_function import BatchFunction
from wanderlust.experience.transitions import CHUNK_SIZE, Transitions
from wanderlust.motivation.base import LearnedSettings, Motivation, has_memory
from wanderlust.motivation.components.frame_normalisation import FrameSettings
from wanderlust.motivation.minibatches import estimate_minibatch_size, iter_minibatches
from wanderlust.motivation.scaling import RewardScaler
from wanderlust.motivation.validation import (
    check_buffer_shapes,
    get_buffer_shapes,
    validate_raw_rewards,
    validate_scalars,
)
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError
from wanderlust.utils.graph_function import GraphFunction, Tensors
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.optimiser import Adam


class MotivationTrainer(nn.Module):
    """Computes and scales the intrinsic rewards of rollouts, and trains the networks of a `Motivation`."""

    def __init__(self, motivation: Motivation, gamma: float, compute: ComputeConfig, proposal_count: int = 1) -> None:
        """Move `motivation` to the device of `compute`, and create its optimisers.

        `gamma` is the discount factor of the intrinsic return that `scaling=deviation` tracks. `proposal_count` is
        the number of `proposals` that `compute_rewards` will receive.
        """
        super().__init__()
        self._compute = compute
        self.motivation = motivation
        self.scaler = RewardScaler(motivation.settings, (motivation.context.env_count, proposal_count), gamma)
        self.to(compute.device)
        learners = motivation.learners()
        self.warmup_steps = max(
            learner.settings.warmup if isinstance(learner.settings, FrameSettings) else 0
            for learner in learners.values()
        )
        self.optimisers = {
            name: optimiser for name, learner in learners.items() if (optimiser := _create_optimiser(learner))
        }
        self._initial_buffer_shapes = get_buffer_shapes(motivation)
        self._reward_step = BatchFunction(self._compute_chunk_rewards, compute)
        self._statistics_step = BatchFunction(self._update_chunk_statistics, compute)
        self._scale_step = GraphFunction(self._scale_rewards, compute)
        self._train_step = BatchFunction(self._train_on_minibatch, compute)

    def estimate_max_minibatch_size(self, transition_count: int) -> int:
        """Estimate the largest minibatch for a rollout of `transition_count` rows. Return 0 if nothing is trained."""
        sizes = (
            estimate_minibatch_size(learner.settings, transition_count)
            for learner in self.motivation.learners().values()
            if isinstance(learner.settings, LearnedSettings)
        )
        return max(sizes, default=0)

    @torch.no_grad()
    def compute_rewards(
        self,
        rollout: Transitions,
        metrics: Metrics,
        proposals: Iterable[Transitions] | None = None,
        observed: bool = False,
    ) -> Tensor:
        """Return the scaled intrinsic rewards of the time-ordered `rollout`, (T, env_count, proposal_count).

        `proposals` are copies of `rollout` with other actions, whose rewards are returned in place of the rollout's.
        Also adds the reward statistics to `metrics`, and updates the motivation's memory and, unless `observed` is
        true, its running statistics.
        """
        env_count = self.motivation.context.env_count
        with metrics.time_phase("price"), self._compute.autocast():
            raw_rewards = self._compute_raw_rewards(rollout, proposals, observed)
            raw_rewards = raw_rewards.view(len(rollout) // env_count, env_count, -1)
            outputs = self._scale_step({}, self._scale_step.stage_tensors(raw_rewards))
        rewards = outputs.pop("rewards")
        metrics.add(outputs, "bonus_")
        return rewards

    @torch.no_grad()
    def update_statistics(self, rollout: Transitions) -> None:
        """Update the motivation's running statistics with the time-ordered `rollout`."""
        if type(self.motivation).observe is not Motivation.observe:
            for chunk in rollout.iter_chunks():
                self._statistics_step(chunk, eager=not supports_cuda_graphs(self.motivation))

    def update_networks(self, rollout: Transitions, metrics: Metrics) -> None:
        """Train the motivation on the time-ordered `rollout`, and add its losses and diagnostics to `metrics`."""
        with metrics.time_phase("motivation"):
            for name, learner in self.motivation.learners().items():
                if isinstance(learner.settings, LearnedSettings):
                    for batch in iter_minibatches(rollout, learner.settings, learner.context.env_count):
                        losses = self._train_step(batch, name, eager=not supports_cuda_graphs(learner))
                        metrics.add(losses, f"{name}_")
                with torch.no_grad(), self._compute.autocast():
                    diagnostics = learner.diagnose(rollout.sample_from_rollout(min(len(rollout), CHUNK_SIZE // 2)))
                metrics.add(validate_scalars(learner, "diagnose", diagnostics, self._compute.device), f"{name}_")
        check_buffer_shapes(self.motivation, self._initial_buffer_shapes)

    def _compute_raw_rewards(
        self, rollout: Transitions, proposals: Iterable[Transitions] | None, observed: bool
    ) -> Tensor:
        """Return the raw rewards with one row per transition, and one column per proposal if there are any."""
        motivation = self.motivation
        if proposals:
            columns = [torch.cat([motivation.price(chunk) for chunk in batch.iter_chunks()]) for batch in proposals]
            raw_rewards = torch.stack(columns, dim=1)
        elif supports_cuda_graphs(motivation) and not has_memory(motivation):
            raw_rewards = torch.cat([self._reward_step(chunk)["raw"] for chunk in rollout.iter_chunks()])
        else:
            return motivation.follow(rollout, observed)
        if not observed:
            self.update_statistics(rollout)
        return raw_rewards

    def _compute_chunk_rewards(self, chunk: Transitions) -> Tensors:
        return {"raw": validate_raw_rewards(self.motivation, self.motivation.price(chunk), len(chunk))}

    def _update_chunk_statistics(self, chunk: Transitions) -> Tensors:
        self.motivation.observe(chunk)
        return {}

    def _scale_rewards(self, _: Tensors, raw_rewards: Tensor) -> Tensors:
        """Return the scaled `rewards`, and their statistics under the suffixes of the `bonus_*` log columns."""
        rewards, clipped_fraction = self.scaler(raw_rewards)
        return {
            "raw": raw_rewards.mean(),
            "mean": rewards.mean(),
            "deviation": rewards.std(correction=0),
            "max": rewards.max(),
            "clipped": clipped_fraction,
            "rewards": rewards,
        }

    def _train_on_minibatch(self, batch: Transitions, learner_name: str) -> Tensors:
        learner = self.motivation.learners()[learner_name]
        with self._compute.autocast():
            losses = validate_scalars(learner, "losses", learner.losses(batch), self._compute.device)
        self.optimisers[learner_name].minimise(losses["loss"])
        with torch.no_grad():
            learner.after_optimiser_step()
        return losses


def supports_cuda_graphs(motivation: Motivation) -> bool:
    """Return whether the class of `motivation` itself sets `supports_cuda_graphs`.

    An inherited flag is ignored, because the subclass's code may not be capturable.
    """
    return "supports_cuda_graphs" in vars(type(motivation)) and bool(motivation.supports_cuda_graphs)


def _create_optimiser(motivation: Motivation) -> Adam | None:
    """Return None if `motivation` has no trainable parameters. Raise `UserError` if its settings class disagrees."""
    class_name = type(motivation).__name__
    parameters = list(motivation.trainable())
    if not isinstance(motivation.settings, LearnedSettings):
        if parameters:
            raise UserError(
                f"{class_name} has trainable parameters, such as {parameters[0][0]}, but no optimiser settings. "
                "Derive its Settings from NetworkSettings, or freeze them with requires_grad_(False)."
            )
        return None
    if not parameters:
        raise UserError(f"{class_name} has no trainable parameters. Derive its Settings from Motivation.Settings.")
    return Adam(parameters, motivation.settings.lr, motivation.settings.max_grad_norm)
