"""`dop`: several policy heads and a controller that selects one. Reconstructed from the code of arXiv 2302.11563.

At every step each head proposes an action, and QRND computes the intrinsic reward of each proposal. The controller
selects the head that acts during the next option, which is a fixed number of steps. Three PPO updates follow, each with
a separate optimiser: the acting head on the extrinsic reward, every head on the intrinsic reward of its proposals, and
the controller on the extrinsic reward summed over each option. All use the features of an encoder trained by ST-DIM.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from wanderlust.agents.base import ActionDiagnostics, MotivationFactory
from wanderlust.agents.on_policy.base import OnPolicyAgent
from wanderlust.agents.on_policy.gae import (
    RewardStream,
    ValueEstimates,
    compute_advantages_and_returns,
    estimate_values,
    make_extrinsic_stream,
    make_intrinsic_stream,
)
from wanderlust.agents.on_policy.option_buffer import OptionBuffer
from wanderlust.agents.on_policy.ppo import build_action_diagnostics
from wanderlust.agents.on_policy.representation import Representation
from wanderlust.agents.on_policy.settings import DOPSettings
from wanderlust.agents.on_policy.update import PPOBatch, PPOUpdater
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.models.distributions import Categorical, gather_actions
from wanderlust.models.heads import ActorCritic
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.metrics import Metrics

# The indices of each head's two values.
_EXTRINSIC = 0
_INTRINSIC = 1


class DOP(OnPolicyAgent):
    settings: DOPSettings
    curiosity: MotivationTrainer

    def __init__(
        self, settings: DOPSettings, context: EnvContext, make_motivation: MotivationFactory, compute: ComputeConfig
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self.representation = Representation(settings, context, compute)
        width = self.representation.encoder.width
        head_count = settings.heads
        self.heads = nn.ModuleList(
            ActorCritic(width, context.action_size, 2, settings.head_gain, actor_depth=2) for _ in range(head_count)
        )
        self.controller = ActorCritic(width, head_count, 1, settings.head_gain, hidden_width=256)
        self.curiosity = MotivationTrainer(
            make_motivation(context), settings.bonus_gamma, compute, proposal_count=head_count
        )
        self.to(compute.device)

        # Each updater has one reward stream, so normalising its advantages would cancel the stream's weight. The
        # updaters therefore apply the weights after normalisation.
        head_settings = settings.model_copy(update={"minibatch": max(settings.minibatch // head_count, 1)})
        self._extrinsic_updater = PPOUpdater(
            self.heads.named_parameters(), head_settings, compute, "", settings.game_weight
        )
        self._intrinsic_updater = PPOUpdater(
            self.heads.named_parameters(), head_settings, compute, "proposal_", settings.bonus_weight
        )
        self._controller_updater = PPOUpdater(
            self.controller.named_parameters(), settings, compute, "controller_", settings.game_weight > 0
        )
        self._option_buffer = OptionBuffer(context.env_count, width)

    def create_recurrent_state(self, env_count: int) -> Tensor:
        """Return (env_count, 2): the index of the acting head, and the remaining steps of its option."""
        return torch.zeros((env_count, 2), dtype=torch.int64, device=self.compute.device)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities (B, heads, actions) and values (B, heads, 2) for `features` (B, width)."""
        distributions, values = zip(*(head(features) for head in self.heads), strict=True)
        log_probs = [distribution.log_probs for distribution in distributions]
        return torch.stack(log_probs, dim=1), torch.stack(values, dim=1)

    def act(
        self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor, greedy: bool = False
    ) -> PolicyOutputs:
        features = self.representation(observations)
        head_distribution, controller_values = self.controller(features)
        head_indices, remaining_steps = recurrent_state.unbind(1)
        option_starts = episode_starts | (remaining_steps == 0)
        new_head_indices = head_distribution.mode() if greedy else head_distribution.sample()
        head_indices = torch.where(option_starts, new_head_indices, head_indices)
        remaining_steps = torch.where(option_starts, self.settings.stint, remaining_steps) - 1
        log_probs, values = self(features)
        proposals = Categorical(log_probs).mode() if greedy else Categorical(log_probs).sample()
        proposal_log_prob = gather_actions(log_probs, proposals)
        return {
            "action": gather_actions(proposals, head_indices),
            "log_prob": gather_actions(proposal_log_prob, head_indices),
            "recurrent_state": torch.stack([head_indices, remaining_steps], dim=1),
            "features": features,
            "values": values,
            "proposals": proposals,
            "proposal_log_prob": proposal_log_prob,
            "option_starts": option_starts,
            "head": head_indices,
            "head_log_prob": head_distribution.log_prob(head_indices),
            "controller_value": controller_values[:, 0],
        }

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return {"agent": functools.partial(self.act, greedy=bool(greedy))}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        head = self.heads[int(policy_call.outputs["head"])]
        return build_action_diagnostics(*head(policy_call.outputs["features"]))

    def collect(self, collector: RolloutCollector, metrics: Metrics) -> None:
        """Fill the buffer of `collector`, and train the encoder after every `encoder_every` time steps."""
        rollout = collector.buffer
        for start in range(0, rollout.length, self.settings.encoder_every):
            stop = start + self.settings.encoder_every
            with metrics.time_phase("collect"):
                collector.collect(self.act, start, stop, self.act_graph_key)
            self.representation.update_encoder(rollout.get_transitions(start, stop), metrics)

    def learn(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor:
        proposal_rewards = self._compute_proposal_rewards(rollout, metrics)
        extrinsic_stream = make_extrinsic_stream(rollout, self.settings)._replace(weight=1)
        intrinsic_stream = make_intrinsic_stream(proposal_rewards, self.settings)._replace(weight=1)
        with metrics.time_phase("policy"):
            estimates = estimate_values(rollout, self._predict_values, self.settings, self.compute)
            self._update_acting_heads(rollout, extrinsic_stream, estimates, metrics)
            self._update_all_heads(rollout, intrinsic_stream, estimates, metrics)
            self._store_options(rollout, extrinsic_stream)
            while len(self._option_buffer) >= self.settings.controller_batch:
                self._update_controller(metrics)
        self.update_motivation(rollout, metrics)
        head_indices = rollout.outputs["head"]
        for index in range(len(self.heads)):
            metrics.add({f"head_{index}_share": (head_indices == index).float().mean()})
        return gather_actions(proposal_rewards, head_indices)

    def get_stateful_components(self) -> dict[str, Any]:
        return super().get_stateful_components() | {
            "encoder": self.representation.optimiser,
            "stints": self._option_buffer,
            "game": self._extrinsic_updater.optimiser,
            "bonus": self._intrinsic_updater.optimiser,
            "controller": self._controller_updater.optimiser,
        }

    def _predict_values(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> Tensor:
        return self(self.representation(observations))[1]

    def _compute_proposal_rewards(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor:
        """Return the intrinsic reward of each head's proposal, (T, N, heads)."""
        transitions = rollout.get_transitions()
        actions_by_head = rollout.outputs["proposals"].flatten(0, 1).cpu().numpy().T
        proposals = [transitions.replace_actions(actions) for actions in actions_by_head]
        return self.curiosity.compute_rewards(transitions, metrics, proposals)

    def _update_acting_heads(
        self, rollout: RolloutBuffer, stream: RewardStream, estimates: ValueEstimates, metrics: Metrics
    ) -> None:
        head_indices = rollout.outputs["head"]
        estimates = ValueEstimates(
            _select_extrinsic_values(estimates.values, head_indices),
            _select_extrinsic_values(estimates.last_values, head_indices[-1]),
            _select_extrinsic_values(estimates.timeout_values, head_indices),
        )
        inputs = (rollout.outputs["features"].flatten(0, 1), head_indices.flatten())
        self._extrinsic_updater.train_on_rollout(
            self._evaluate_acting_heads, inputs, rollout, [stream], estimates, metrics
        )

    def _evaluate_acting_heads(
        self, rows: Tensor, features: Tensor, head_indices: Tensor
    ) -> tuple[Categorical, Tensor]:
        log_probs, values = self(features[rows])
        head_indices = head_indices[rows]
        distribution = Categorical(log_probs.take_along_dim(head_indices[:, None, None], dim=1)[:, 0])
        return distribution, _select_extrinsic_values(values, head_indices)

    def _update_all_heads(
        self, rollout: RolloutBuffer, stream: RewardStream, estimates: ValueEstimates, metrics: Metrics
    ) -> None:
        estimates = ValueEstimates(*(values[..., _INTRINSIC:] for values in estimates))
        dones = rollout.upload_dones()[..., None]
        advantages, returns = compute_advantages_and_returns([stream], estimates, dones, self.settings.gae_lambda)
        columns = (rollout.outputs["proposals"], rollout.outputs["proposal_log_prob"], advantages, returns)
        batch = PPOBatch(*(column.flatten(0, 1) for column in columns))
        features = rollout.outputs["features"].flatten(0, 1)
        self._intrinsic_updater.train_on_batch(self._evaluate_all_heads, (features,), batch, metrics)

    def _evaluate_all_heads(self, rows: Tensor, features: Tensor) -> tuple[Categorical, Tensor]:
        log_probs, values = self(features[rows])
        return Categorical(log_probs), values[..., _INTRINSIC:]

    def _store_options(self, rollout: RolloutBuffer, stream: RewardStream) -> None:
        output_keys = {"features": "features", "head": "head", "log_prob": "head_log_prob", "value": "controller_value"}
        controller_outputs = {field: rollout.outputs[key].cpu().numpy() for field, key in output_keys.items()}
        option_starts = rollout.outputs["option_starts"].cpu().numpy()
        self._option_buffer.add(option_starts, controller_outputs, stream.rewards.cpu().numpy(), rollout.episode_starts)

    def _update_controller(self, metrics: Metrics) -> None:
        settings = self.settings
        features, batch = self._option_buffer.pop_batch(
            settings.controller_batch, settings.gamma, settings.gae_lambda, self.compute.device
        )
        self._controller_updater.train_on_batch(
            lambda rows: self.controller(features[rows]), (), batch, metrics, eager=True
        )


def _select_extrinsic_values(values: Tensor, head_indices: Tensor) -> Tensor:
    """From `values` (..., heads, 2), return the extrinsic values (..., 1) of the heads `head_indices` (...)."""
    return gather_actions(values[..., _EXTRINSIC], head_indices)[..., None]
