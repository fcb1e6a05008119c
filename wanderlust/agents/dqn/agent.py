"""DQN: ε-greedy action selection, and Q-learning from a replay buffer.

In tandem DQN (Ostrovski et al., arXiv 2110.14020), a passive learner trains on the same minibatches and never acts.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from wanderlust.agents.base import ActionDiagnostics, MotivationFactory
from wanderlust.agents.dqn.learner import QLearner, UpdateSchedule
from wanderlust.agents.dqn.settings import DQNSettings
from wanderlust.agents.off_policy import OffPolicyAgent, ReplayBatch
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.graph_function import Tensors
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.schedules import linear_schedule


class DQN(OffPolicyAgent):
    settings: DQNSettings

    def __init__(
        self,
        settings: DQNSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
        tandem: bool = False,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        learner_names = ("active", "passive") if tandem else ("agent",)
        self._learners = {name: QLearner(settings, context, compute) for name in learner_names}
        self.q = nn.ModuleDict(self._learners)
        self._active_name = learner_names[0]
        self._target_update_period = max(self.count_updates(settings.target_every or 0), 1)  # in gradient steps
        self._epsilon_tensor = torch.tensor(float(self.epsilon), device=compute.device)  # ε for the CUDA graph
        if make_motivation:
            self.curiosity = MotivationTrainer(make_motivation(context), settings.gamma, compute)

    @property
    def epsilon(self) -> float:
        """The probability of a random action at the current step."""
        settings = self.settings
        if settings.noise:
            return settings.epsilon
        return linear_schedule(1, settings.epsilon, self.step - settings.warmup, settings.epsilon_steps)

    @property
    def act_graph_key(self) -> bool:
        return self.epsilon < 1

    def set_step(self, step: int) -> None:
        super().set_step(step)
        self._epsilon_tensor.fill_(self.epsilon)

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        epsilon = self._epsilon_tensor if self.epsilon < 1 else 1.0
        learner = self._learners[self._active_name]
        return self._select_actions(observations, recurrent_state, episode_starts, learner, epsilon, noisy=True)

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        epsilon = 0.0 if greedy else self.settings.eval_epsilon
        return {
            name: functools.partial(self._select_actions, learner=learner, epsilon=epsilon, noisy=False)
            for name, learner in self._learners.items()
        }

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        learner = self._learners[policy_name]
        (outputs,) = learner(self.replayer.inputs(policy_call.observations), noisy=False)
        q_values = learner.head.compute_q_values(outputs).tolist()
        distributions = None
        if outputs.shape[1] > 1:
            support, probabilities = learner.head.compute_return_distribution(outputs)
            distributions = (support.cpu().numpy(), probabilities.cpu().numpy())
        return ActionDiagnostics({"best value": max(q_values)}, "action values", q_values, distributions)

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        intrinsic_rewards = super().run_iteration(collector, metrics)
        metrics.add({"epsilon": torch.tensor(self.epsilon)})
        return intrinsic_rewards

    def schedule_update(self, update_index: int) -> tuple[UpdateSchedule, ...]:
        period = self._target_update_period
        return tuple(learner.schedule_update(update_index, period) for learner in self._learners.values())

    def update_networks(self, batch: ReplayBatch, schedule: tuple[UpdateSchedule, ...]) -> Tensors:
        outputs: Tensors = {}
        for (name, learner), learner_schedule in zip(self._learners.items(), schedule, strict=True):
            losses, q_values = learner.update_networks(batch, learner_schedule)
            prefix = "" if name == self._active_name else f"{name}_"
            outputs |= {f"{prefix}value_loss": losses.mean(), f"{prefix}q": q_values.mean()}
            outputs.setdefault("losses", losses)  # the active learner is first
        return outputs

    def get_stateful_components(self) -> dict[str, Any]:
        optimisers = {name: learner.optimiser for name, learner in self._learners.items()}
        return super().get_stateful_components() | optimisers

    def _select_actions(
        self,
        observations: Tensor,
        recurrent_state: Tensor,
        episode_starts: Tensor,
        learner: QLearner,
        epsilon: Tensor | float,
        noisy: bool,
    ) -> PolicyOutputs:
        actions = self.context.sample_actions(episode_starts)
        if isinstance(epsilon, Tensor) or epsilon < 1:
            greedy_actions = learner.head.compute_q_values(learner(self.replayer.inputs(observations), noisy)).argmax(1)
            is_random = torch.rand(len(actions), device=greedy_actions.device) < epsilon
            actions = torch.where(is_random, actions, greedy_actions)
        return {"action": actions}
