"""PPO, with a value head for the extrinsic reward and, if there is a motivation, one for the intrinsic reward.

With one unclipped gradient step on each rollout, it is the vanilla actor-critic that `a2c` and `paac` use.
"""

import contextlib
import functools
from dataclasses import replace
from typing import Any

from torch import Tensor

from wanderlust.agents.base import ActionDiagnostics, MemoryRequirements, MotivationFactory
from wanderlust.agents.on_policy.auxiliary import AuxiliaryLearner
from wanderlust.agents.on_policy.base import OnPolicyAgent
from wanderlust.agents.on_policy.demonstration import DemonstrationLearner
from wanderlust.agents.on_policy.gae import RewardStream, estimate_values, make_extrinsic_stream, make_intrinsic_stream
from wanderlust.agents.on_policy.self_imitation import SelfImitationLearner
from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings, PPOSettings
from wanderlust.agents.on_policy.update import PPOUpdater
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.transitions import select_rows
from wanderlust.models.distributions import ActionDistribution, Categorical, MultiCategorical
from wanderlust.models.encoders import Encoder, MixedShape
from wanderlust.models.grid_encoder import GridEncoder
from wanderlust.models.heads import ActorCritic
from wanderlust.models.input_normalisation import NormalisedEncoder, ObservationNormaliser
from wanderlust.models.recurrent import AttentionMemory, RecurrentCore
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError
from wanderlust.utils.metrics import Metrics


def select_actions(distribution: ActionDistribution, values: Tensor, greedy: bool = False) -> PolicyOutputs:
    """Sample actions from `distribution`, or take its mode if `greedy`. The outputs include `values` (B, streams)."""
    actions = distribution.mode() if greedy else distribution.sample()
    return {"action": actions, "log_prob": distribution.log_prob(actions), "values": values}


def build_action_diagnostics(distribution: ActionDistribution, values: Tensor) -> ActionDiagnostics:
    """Describe row 0 of `distribution` and of `values` (B, streams). Of a factored action, describe component 0."""
    estimates = dict(zip(("extrinsic value", "intrinsic value"), values[0].tolist(), strict=False))
    if isinstance(distribution, Categorical):
        return ActionDiagnostics(estimates, "action probabilities", distribution.log_probs[0].exp().tolist())
    if isinstance(distribution, MultiCategorical):
        log_probs = distribution.components.log_probs[0, 0, : distribution.factors[0]]
        return ActionDiagnostics(estimates, "action probabilities", log_probs.exp().tolist())
    return ActionDiagnostics(estimates, "action", distribution.mean[0].tolist())


class PPO(OnPolicyAgent):
    settings: PPOSettings
    lookup: AttentionMemory | None
    core: RecurrentCore | None

    def __init__(
        self,
        settings: PPOSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
        encoder: GridEncoder | None = None,
        demonstration_learner: DemonstrationLearner | None = None,
    ) -> None:
        """`encoder` and `demonstration_learner` override `settings.encoder` and `settings.path`."""
        super().__init__(settings, context, make_motivation, compute)
        shape = context.observation_shape
        stream_count = 2 if isinstance(settings, IntrinsicStreamSettings) else 1
        self.inputs = ObservationNormaliser(settings.inputs, shape, context.observation_bounds)
        self.lookup = None
        self.core = None
        if settings.memory == "lookup":
            if len(shape) != 1 or isinstance(shape, MixedShape):
                raise UserError("memory=lookup needs vector observations, got images. Try memory=gru.")
            self.lookup = AttentionMemory(shape[0], settings.memory_size)
            self.recurrent_state_size = self.lookup.state_width
            shape = (self.lookup.width,)
        self.encoder = encoder or _build_encoder(settings, shape)
        self.critic_encoder = _build_encoder(settings, shape) if settings.separate else None
        if settings.memory in ("gru", "lstm"):
            self.core = RecurrentCore(settings.memory, self.encoder.width, settings.memory_size)
            self.recurrent_state_size = self.core.state_width
        self.heads = ActorCritic(
            (self.core or self.encoder).width,
            context.action_size,
            stream_count,
            settings.head_gain,
            rectify_actor=not self.core,
            rectify_critic=stream_count == 1 and not self.core,
            hidden_width=settings.head_width,
            continuous=context.continuous,
            factors=context.action_factors,
        )
        self.to(compute.device)

        critic_parameters = [*self.heads.critic.parameters()]
        if self.critic_encoder:
            critic_parameters += self.critic_encoder.parameters()
        self.updater = PPOUpdater(self.named_parameters(), settings, compute, critic_parameters=critic_parameters)
        self.auxiliary_learners: list[AuxiliaryLearner] = []
        if settings.imitation_updates:
            self.auxiliary_learners.append(SelfImitationLearner(settings, context, compute))
        if demonstration_learner or settings.path:
            self.auxiliary_learners.append(demonstration_learner or DemonstrationLearner(settings, context, compute))
        if make_motivation:
            assert isinstance(settings, IntrinsicStreamSettings)
            motivation = make_motivation(replace(context, shared_encoder=self._get_shared_encoder()))
            self.curiosity = MotivationTrainer(motivation, settings.bonus_gamma, compute)

    @property
    def centres_advantages(self) -> bool:
        """Whether an auxiliary learner requires the next update to subtract the mean advantage."""
        return any(learner.requires_centred_advantages for learner in self.auxiliary_learners)

    def forward(
        self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor
    ) -> tuple[ActionDistribution, Tensor, Tensor]:
        """Return the action distribution, the values (T × N, streams), and the recurrent state after T steps.

        `observations` (T × N, ...) and `episode_starts` (T × N,) are time-major. `recurrent_state` is (N, size).
        """
        inputs = self.inputs(observations)
        if self.lookup:
            inputs, recurrent_state = _unroll_sequences(self.lookup, inputs, recurrent_state, episode_starts)
        features = self.encoder(inputs)
        if self.core:
            features, recurrent_state = _unroll_sequences(self.core, features, recurrent_state, episode_starts)
        critic_features = self.critic_encoder(inputs) if self.critic_encoder else features
        distribution, values = self.heads(features, critic_features)
        return distribution, values, recurrent_state

    def act(
        self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor, greedy: bool = False
    ) -> PolicyOutputs:
        distribution, values, recurrent_state = self(observations, recurrent_state, episode_starts)
        outputs = select_actions(distribution, values, greedy)
        if self.recurrent_state_size:
            outputs["recurrent_state"] = recurrent_state
        return outputs

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return {"agent": functools.partial(self.act, greedy=self.settings.greedy if greedy is None else greedy)}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        distribution, values, _ = self(
            policy_call.observations, policy_call.recurrent_state, policy_call.episode_starts
        )
        return build_action_diagnostics(distribution, values)

    def collect(self, collector: RolloutCollector, metrics: Metrics) -> None:
        with contextlib.ExitStack() as stack:
            for learner in self.auxiliary_learners:
                stack.enter_context(learner.wrap_collection(collector, metrics))
            super().collect(collector, metrics)

    def learn(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor | None:
        intrinsic_rewards = self.compute_intrinsic_rewards(rollout, metrics)
        self.update_policy(rollout, intrinsic_rewards, metrics)
        self.update_motivation(rollout, metrics)
        return intrinsic_rewards

    def update_policy(self, rollout: RolloutBuffer, intrinsic_rewards: Tensor | None, metrics: Metrics) -> None:
        """Run the PPO update and the auxiliary learners on an on-policy `rollout`. `intrinsic_rewards` is (T, N)."""
        inputs = (rollout.observations, rollout.initial_recurrent_state, rollout.device_episode_starts)
        with metrics.time_phase("policy"):
            estimates = estimate_values(rollout, self._predict_values, self.settings, self.compute)
            streams = self.make_reward_streams(rollout, intrinsic_rewards)
            self.updater.train_on_rollout(
                self._evaluate_rows, inputs, rollout, streams, estimates, metrics, self.centres_advantages
            )
        self.run_auxiliary_learners(rollout, metrics)
        rollout.update_normaliser(self.inputs)  # last, so that the update normalises as the behaviour policy did

    def run_auxiliary_learners(self, rollout: RolloutBuffer, metrics: Metrics) -> None:
        """Train the network with each auxiliary learner, after the policy update on `rollout`."""
        for learner in self.auxiliary_learners:
            with metrics.time_phase("imitation"):
                learner.learn(rollout, self, self.updater.optimiser, metrics)

    def make_reward_streams(self, rollout: RolloutBuffer, intrinsic_rewards: Tensor | None) -> list[RewardStream]:
        """Return the extrinsic stream of `rollout`, followed by a stream of any `intrinsic_rewards` (T, N)."""
        streams = [make_extrinsic_stream(rollout, self.settings, self.settings.reward_scale)]
        if intrinsic_rewards is not None:
            assert isinstance(self.settings, IntrinsicStreamSettings)
            streams.append(make_intrinsic_stream(intrinsic_rewards, self.settings))
        return streams

    def get_metadata(self) -> dict[str, Any]:
        return {key: value for learner in self.auxiliary_learners for key, value in learner.get_metadata().items()}

    def get_memory_requirements(self, max_episode_steps: int, total_steps: int) -> MemoryRequirements:
        requirements = super().get_memory_requirements(max_episode_steps, total_steps)
        return requirements._replace(buffer_bytes=sum(learner.max_buffer_bytes for learner in self.auxiliary_learners))

    def get_stateful_components(self) -> dict[str, Any]:
        learners = {learner.checkpoint_key: learner for learner in self.auxiliary_learners}
        return super().get_stateful_components() | {"policy": self.updater.optimiser} | learners

    def _get_shared_encoder(self) -> Encoder | NormalisedEncoder | None:
        """Return the encoder for a motivation, or None if it cannot be applied to observations directly."""
        if self.lookup or not isinstance(self.encoder, Encoder):
            return None
        return self.encoder if self.settings.inputs == "raw" else NormalisedEncoder(self.inputs, self.encoder)

    def _predict_values(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> Tensor:
        return self(observations, recurrent_state, episode_starts)[1]

    def _evaluate_rows(
        self, rows: Tensor, observations: Tensor, initial_state: Tensor, episode_starts: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        """Return the action distribution and values for `rows` of a rollout that starts from `initial_state`."""
        if self.recurrent_state_size:  # `rows` are then complete sequences, in time-major order
            sequence_length = len(observations) // len(initial_state)
            initial_state = initial_state[rows[: len(rows) // sequence_length]]
        return self(select_rows(observations, rows), initial_state, episode_starts[rows])[:2]


def _build_encoder(settings: PPOSettings, shape: tuple[int, ...]) -> Encoder | GridEncoder:
    if settings.encoder == "view":
        return GridEncoder(shape, filter_count=16, category_count=4, embedding_width=5)
    return Encoder(settings.encoder, shape)


def _unroll_sequences(
    layer: AttentionMemory | RecurrentCore, inputs: Tensor, state: Tensor, episode_starts: Tensor
) -> tuple[Tensor, Tensor]:
    env_count = len(state)
    outputs, state = layer(inputs.unflatten(0, (-1, env_count)), state, episode_starts.view(-1, env_count))
    return outputs.flatten(0, 1), state
