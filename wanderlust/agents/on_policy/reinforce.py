"""REINFORCE (Williams, 1992).

    advantage = G,  or G − V(s) with a baseline

G is the discounted return of a complete episode. Each iteration takes one gradient step on the episodes that end in it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.agents.base import ActionDiagnostics, MemoryRequirements, MotivationFactory
from wanderlust.agents.on_policy.base import OnPolicyAgent
from wanderlust.agents.on_policy.gae import RewardStream
from wanderlust.agents.on_policy.ppo import PPO
from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings, PPOSettings
from wanderlust.agents.on_policy.update import PPOBatch
from wanderlust.experience.context import EnvContext
from wanderlust.experience.episode_buffer import EpisodeBuffer
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.utils.devices import ComputeConfig, to_device
from wanderlust.utils.metrics import Metrics


class Reinforce(OnPolicyAgent):
    def __init__(
        self,
        settings: PPOSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self.policy = PPO(settings, context, make_motivation, compute)
        self._has_baseline = settings.value_weight > 0
        gammas = [settings.gamma]
        if isinstance(settings, IntrinsicStreamSettings):
            gammas.append(settings.bonus_gamma)
        self._episode_buffer = EpisodeBuffer(gammas)

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        return self.policy.act(observations, recurrent_state, episode_starts)

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return self.policy.get_policies(greedy)

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        diagnostics = self.policy.compute_action_diagnostics(policy_call, policy_name)
        return diagnostics if self._has_baseline else replace(diagnostics, value_estimates={})

    def learn(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor | None:
        intrinsic_rewards = self.policy.compute_intrinsic_rewards(rollout, metrics)
        with metrics.time_phase("policy"):
            self._update_policy(rollout, self.policy.make_reward_streams(rollout, intrinsic_rewards), metrics)
        self.policy.run_auxiliary_learners(rollout, metrics)
        self.policy.update_motivation(rollout, metrics)
        rollout.update_normaliser(self.policy.inputs)
        return intrinsic_rewards

    def get_stateful_components(self) -> dict[str, Any]:
        return super().get_stateful_components() | {"episodes": self._episode_buffer}

    def get_memory_requirements(self, max_episode_steps: int, total_steps: int) -> MemoryRequirements:
        """One minibatch can contain an episode of `max_episode_steps` from every environment."""
        step_count = self.context.env_count * max(self.settings.rollout, max_episode_steps)
        return MemoryRequirements(step_count, step_count)

    def _update_policy(self, rollout: RolloutBuffer, streams: list[RewardStream], metrics: Metrics) -> None:
        columns = {name: rollout.outputs[name].flatten(0, 1) for name in ("action", "log_prob", "values")}
        columns["observations"] = rollout.get_transitions().observations
        rewards = torch.stack([stream.rewards for stream in streams], dim=-1).cpu().numpy()
        completed_columns, host_returns = self._episode_buffer.add_and_pop_completed(
            columns, rewards, rollout.episode_starts, rollout.dones
        )
        if not len(host_returns):
            return
        returns = to_device(host_returns.astype(np.float32), self.compute.device)
        stream_advantages = returns - completed_columns["values"] if self._has_baseline else returns
        weighted_advantages = [stream.weight * stream_advantages[:, index] for index, stream in enumerate(streams)]
        batch = PPOBatch(
            completed_columns["action"], completed_columns["log_prob"], torch.stack(weighted_advantages).sum(0), returns
        )
        placeholder = self.create_recurrent_state(1)  # the policy is not recurrent
        self.policy.updater.anneal_learning_rates(rollout.iteration)
        self.policy.updater.train_on_batch(
            lambda rows: self.policy(completed_columns["observations"][rows], placeholder, placeholder)[:2],
            (),
            batch,
            metrics,
            centre_advantages=self.policy.centres_advantages,
            eager=True,  # the batch size differs in every iteration
        )
