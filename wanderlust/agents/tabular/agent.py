"""The tabular agents: model-free learning with ε-greedy exploration, and value iteration."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.agents.base import ActionDiagnostics, Agent, MotivationFactory
from wanderlust.agents.tabular.q_table import DiscreteIndexer, QTable, select_greedy_actions
from wanderlust.agents.tabular.settings import MonteCarloSettings, NStepSettings, ValueIterationSettings
from wanderlust.agents.tabular.update_rules import MonteCarloRule, NStepRule, TabularBatch, compute_bellman_backup
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.schedules import linear_schedule
from wanderlust.utils.seeds import sample_seed


class TabularAgent(Agent):
    settings: NStepSettings | MonteCarloSettings

    def __init__(
        self,
        settings: NStepSettings | MonteCarloSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self.table = QTable.from_settings(settings, context)
        if isinstance(settings, NStepSettings):
            self._rule: NStepRule | MonteCarloRule = NStepRule(settings, self.table, context.env_count)
        else:
            self._rule = MonteCarloRule(settings, self.table)
        self._epsilon = settings.epsilon
        self._rng = np.random.default_rng(0)
        if make_motivation:
            self.curiosity = MotivationTrainer(make_motivation(context), settings.gamma, compute)

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        greedy_actions = select_greedy_actions(self.table.compute_q_values(self.table.encode_states(observations)))
        action_count = self.context.action_size
        is_random = self._rng.random(len(greedy_actions)) < self._epsilon
        actions = np.where(is_random, self._rng.integers(action_count, size=len(greedy_actions)), greedy_actions)
        probabilities = self._epsilon / action_count + (1 - self._epsilon) * (actions == greedy_actions)
        return {"action": torch.from_numpy(actions), "probability": torch.from_numpy(probabilities)}

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return {"agent": self.table.select_actions}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        return self.table.compute_action_diagnostics(policy_call.observations)

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        rollout = collector.buffer
        settings = self.settings
        self._epsilon = linear_schedule(
            settings.epsilon_start, settings.epsilon, rollout.start_step, settings.epsilon_steps
        )
        self._rng = np.random.default_rng(sample_seed())
        # n-step rules update after every time step. Monte Carlo needs complete episodes, so it updates once.
        stride = 1 if isinstance(self._rule, NStepRule) else rollout.length
        intrinsic_rewards = []
        for start in range(0, rollout.length, stride):
            stop = start + stride
            with metrics.time_phase("collect"):
                collector.collect(self.act, start, stop)
            transitions = rollout.get_transitions(start, stop)
            rewards = rollout.rewards[start:stop]
            if self.curiosity:
                intrinsic_rewards.append(self.curiosity.compute_rewards(transitions, metrics)[..., 0])
                rewards = rewards + intrinsic_rewards[-1].cpu().numpy()
            with metrics.time_phase("policy"):
                batch = self._build_batch(rollout, slice(start, stop), transitions, rewards)
                self._rule.update_table(batch, self._epsilon)
        self.update_motivation(rollout, metrics)
        mean_q_value = self.table.compute_q_values(batch.states).mean()
        metrics.add({"epsilon": torch.tensor(self._epsilon), "q": torch.tensor(mean_q_value)})
        return torch.cat(intrinsic_rewards) if intrinsic_rewards else None

    def get_stateful_components(self) -> dict[str, Any]:
        return super().get_stateful_components() | {"rule": self._rule}

    def _build_batch(
        self, rollout: RolloutBuffer, time_steps: slice, transitions: Transitions, rewards: np.ndarray
    ) -> TabularBatch:
        """`transitions` and `rewards` are those of the slice `time_steps` of `rollout`."""
        return TabularBatch(
            states=self.table.encode_states(transitions.observations).reshape(*rewards.shape, -1),
            actions=rollout.actions[time_steps],
            behaviour_probabilities=rollout.outputs["probability"][time_steps].numpy(),
            rewards=rewards,
            next_states=self.table.encode_states(transitions.next_observations).reshape(*rewards.shape, -1),
            episode_starts=rollout.episode_starts[time_steps],
            terminated=rollout.outcomes["terminated"][time_steps],
            dones=transitions.records["ended"].reshape(rewards.shape),
        )


class ValueIteration(Agent):
    """Plans with the environment's transition tables. It collects greedy rollouts only to log episodes."""

    settings: ValueIterationSettings

    def __init__(
        self,
        settings: ValueIterationSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        if make_motivation:
            raise UserError("value_iteration does not explore, so it cannot use an intrinsic reward. Remove --model.")
        self.table = QTable(DiscreteIndexer(context.category_sizes), context.action_size)

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        return self.table.select_actions(observations, recurrent_state, episode_starts)

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        return self.table.compute_action_diagnostics(policy_call.observations)

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> None:
        with metrics.time_phase("policy"):
            tables = collector.pool.get_model_tables()
            q_values = self.table.array
            for _ in range(self.settings.backups):
                previous_q_values = q_values.copy()
                q_values[:] = compute_bellman_backup(q_values, tables, self.settings.gamma)
            metrics.add({"value_change": torch.tensor(np.abs(q_values - previous_q_values).max())})
        with metrics.time_phase("collect"):
            collector.collect(self.act)
