"""The off-policy actor-critic that DDPG, TD3 and SAC share.

    critic target = returns + discounts × (min Q⁻(s′, a′) − penalty),  actor loss = penalty − Q(s, a)

The actor supplies a′, a and the penalties. The convolutions for images are shared, and only the critics train them.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from wanderlust.agents.base import ActionDiagnostics, MotivationFactory
from wanderlust.agents.continuous.actors import DeterministicActor, SquashedGaussianActor
from wanderlust.agents.continuous.settings import DeterministicActorSettings, SACSettings
from wanderlust.agents.off_policy import OffPolicyAgent, ReplayBatch
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.models.encoders import Torso
from wanderlust.models.layers import build_mlp, polyak_update
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.graph_function import Tensors
from wanderlust.utils.optimiser import Adam

ActorCriticSettings = DeterministicActorSettings | SACSettings
_PROJECTION_WIDTH = 50


def _build_projection(torso: Torso) -> tuple[nn.Module, int]:
    """Return the layers that follow `torso`, and their output width. Vector observations need none."""
    if not (torso.convolutions or torso.parts):
        return nn.Identity(), torso.flat_width
    layers = [nn.Linear(torso.flat_width, _PROJECTION_WIDTH), nn.LayerNorm(_PROJECTION_WIDTH), nn.Tanh()]
    return nn.Sequential(*layers), _PROJECTION_WIDTH


def _build_head(settings: ActorCriticSettings, input_width: int, output_width: int) -> nn.Module:
    gains = [1.0] * settings.depth + [0.1]
    return build_mlp([input_width, *[settings.width] * settings.depth, output_width], gains=gains, float32_output=True)


class CriticEnsemble(nn.Module):
    """Q-networks that share a torso and a projection."""

    def __init__(self, settings: ActorCriticSettings, context: EnvContext) -> None:
        super().__init__()
        self.torso = Torso(settings.encoder, context.observation_shape)
        self.projection, width = _build_projection(self.torso)
        self.members = nn.ModuleList(
            _build_head(settings, width + context.action_size, 1) for _ in range(settings.critics)
        )

    def forward(self, features: Tensor, actions: Tensor, first_only: bool = False) -> Tensor:
        """Return Q-values (B, critics) for the torso's `features` and `actions`. `first_only` uses only critic 0."""
        inputs = torch.cat([self.projection(features).float(), actions], dim=1)
        members = list(self.members)[: 1 if first_only else None]
        return torch.cat([member(inputs) for member in members], dim=1)


class ContinuousActorCritic(OffPolicyAgent):
    settings: ActorCriticSettings
    actor: DeterministicActor | SquashedGaussianActor

    def __init__(
        self,
        settings: ActorCriticSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self.recurrent_state_size = context.action_size  # the exploration noise of the previous step
        self.critics = CriticEnsemble(settings, context)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        projection, width = _build_projection(self.critics.torso)
        if isinstance(settings, SACSettings):
            network = nn.Sequential(projection, _build_head(settings, width, 2 * context.action_size))
            self.actor = SquashedGaussianActor(settings, network)
        else:
            network = nn.Sequential(projection, _build_head(settings, width, context.action_size))
            self.actor = DeterministicActor(settings, network)
        self.to(compute.device)
        self._critic_optimiser = Adam(
            self.critics.named_parameters(), settings.critic_lr, epsilon=settings.adam_epsilon
        )
        self._actor_optimiser = Adam(self.actor.named_parameters(), settings.lr, epsilon=settings.adam_epsilon)
        if make_motivation:
            self.curiosity = MotivationTrainer(make_motivation(context), settings.gamma, compute)

    @property
    def act_graph_key(self) -> bool:
        return self.step < self.settings.warmup

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        if self.step < self.settings.warmup:
            return {"action": self.context.sample_actions(episode_starts)}
        features = self._extract_features(observations)
        return self.actor.sample_exploration_actions(features, recurrent_state * ~episode_starts[:, None])

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        def select_actions(observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
            features = self._extract_features(observations)
            if greedy is False and isinstance(self.actor, SquashedGaussianActor):  # only SAC has a stochastic policy
                return self.actor.sample_exploration_actions(features, recurrent_state)
            return {"action": self.actor.compute_greedy_actions(features)}

        return {"agent": select_actions}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        actions = policy_call.outputs["action"]
        q_value = self.critics(self._extract_features(policy_call.observations), actions).min().item()
        return ActionDiagnostics({"action value": q_value}, "action", actions[0].tolist())

    def schedule_update(self, update_index: int) -> bool:
        """Return whether gradient step `update_index` includes the delayed actor update and the target update."""
        return (update_index + 1) % self.settings.actor_every == 0

    def update_networks(self, batch: ReplayBatch, schedule: bool) -> Tensors:
        with self.compute.autocast():
            features = self.critics.torso(batch.observations)
            q_values = self.critics(features, batch.actions)
            losses = (q_values - self.compute_td_targets(batch)[:, None]).square().mean(1)
        self._critic_optimiser.minimise(batch.average_losses(losses))
        outputs = {"losses": losses.detach(), "value_loss": losses.mean(), "q": q_values.mean()}
        if schedule:
            outputs |= self._update_actor(features.detach())
            self._update_targets()
        return outputs

    @torch.no_grad()
    def compute_td_targets(self, batch: ReplayBatch) -> Tensor:
        """Return the critics' regression targets (B,) for `batch`."""
        features = self.targets.torso(batch.next_observations)
        actions, penalty = self.actor.sample_target_actions(features)
        return batch.returns + batch.discounts * (self.targets(features, actions).amin(1) - penalty)

    def get_stateful_components(self) -> dict[str, Any]:
        return super().get_stateful_components() | {"critics": self._critic_optimiser, "actor": self._actor_optimiser}

    def _extract_features(self, observations: Tensor) -> Tensor:
        return self.critics.torso(self.replayer.inputs(observations))

    def _update_actor(self, features: Tensor) -> Tensors:
        with self.compute.autocast():
            actions, penalty, scalars = self.actor.compute_loss_terms(features)
            first_only = isinstance(self.actor, DeterministicActor)  # as in TD3
            q_values = self.critics(features, actions, first_only)
            loss = (penalty - q_values.amin(1)).mean()
        (loss + scalars.get("temperature_loss", 0)).backward(inputs=self._actor_optimiser.parameters)
        self._actor_optimiser.step()
        return {"policy_loss": loss, **scalars}

    def _update_targets(self) -> None:
        """Apply the soft target update to the actor and the critics."""
        self.actor.update_target()
        polyak_update(self.targets, self.critics, self.settings.tau)
