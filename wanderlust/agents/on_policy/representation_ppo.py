"""The agent of `sr_rnd`: PPO on a self-supervised state representation, from the code of arXiv 2302.11563.

PPO trains only the heads, on the encoder features that were recorded during collection.
"""

import functools
from typing import Any

from torch import Tensor

from wanderlust.agents.base import ActionDiagnostics, MotivationFactory
from wanderlust.agents.on_policy.base import OnPolicyAgent
from wanderlust.agents.on_policy.gae import estimate_values, make_extrinsic_stream, make_intrinsic_stream
from wanderlust.agents.on_policy.ppo import build_action_diagnostics, select_actions
from wanderlust.agents.on_policy.representation import Representation
from wanderlust.agents.on_policy.settings import RepresentationSettings
from wanderlust.agents.on_policy.update import PPOUpdater
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.models.distributions import ActionDistribution
from wanderlust.models.heads import ActorCritic
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.metrics import Metrics


class RepresentationPPO(OnPolicyAgent):
    settings: RepresentationSettings
    curiosity: MotivationTrainer

    def __init__(
        self,
        settings: RepresentationSettings,
        context: EnvContext,
        make_motivation: MotivationFactory,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self.representation = Representation(settings, context, compute)
        width = self.representation.encoder.width
        self.heads = ActorCritic(width, context.action_size, 2, settings.head_gain).to(compute.device)
        self.curiosity = MotivationTrainer(make_motivation(context), settings.bonus_gamma, compute)
        self._updater = PPOUpdater(self.heads.named_parameters(), settings, compute)

    def act(
        self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor, greedy: bool = False
    ) -> PolicyOutputs:
        features = self.representation(observations)
        distribution, values = self.heads(features)
        return select_actions(distribution, values, greedy) | {"features": features}

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return {"agent": functools.partial(self.act, greedy=bool(greedy))}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        return build_action_diagnostics(*self.heads(policy_call.outputs["features"]))

    def learn(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor:
        intrinsic_rewards = self.compute_intrinsic_rewards(rollout, metrics)
        assert intrinsic_rewards is not None
        self._update_policy(rollout, intrinsic_rewards, metrics)
        self.representation.update_encoder(rollout.get_transitions(), metrics)
        self.update_motivation(rollout, metrics)
        return intrinsic_rewards

    def get_stateful_components(self) -> dict[str, Any]:
        optimisers = {"policy": self._updater.optimiser, "encoder": self.representation.optimiser}
        return super().get_stateful_components() | optimisers

    def _update_policy(self, rollout: RolloutBuffer, intrinsic_rewards: Tensor, metrics: Metrics) -> None:
        features = rollout.outputs["features"].flatten(0, 1)
        streams = [
            make_extrinsic_stream(rollout, self.settings),
            make_intrinsic_stream(intrinsic_rewards, self.settings),
        ]
        with metrics.time_phase("policy"):
            estimates = estimate_values(rollout, self._predict_values, self.settings, self.compute)
            self._updater.train_on_rollout(self._evaluate_rows, (features,), rollout, streams, estimates, metrics)

    def _evaluate_rows(self, rows: Tensor, features: Tensor) -> tuple[ActionDistribution, Tensor]:
        return self.heads(features[rows])

    def _predict_values(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> Tensor:
        return self.heads(self.representation(observations))[1]
