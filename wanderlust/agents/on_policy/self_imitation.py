"""Self-imitation learning (Oh et al., arXiv 1806.05635).

    loss = −max(A, floor) log π(a | s) + 0.01 × ½ A²,  where A = R − V(s), clipped to [0, 1]

R is the discounted extrinsic return of a step in one of the agent's highest-reward episodes. The first term therefore
reinforces actions whose return exceeded the current value estimate. The second term raises V towards R even if the
policy no longer achieves R, so imitation would stop without a floor.
"""

from typing import Any

import torch
from torch import Tensor

from wanderlust.agents.on_policy.auxiliary import ActorCriticFn, AuxiliaryLearner
from wanderlust.agents.on_policy.gae import make_extrinsic_stream
from wanderlust.agents.on_policy.settings import PPOSettings
from wanderlust.experience.context import EnvContext
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.self_imitation_buffer import SelfImitationBuffer
from wanderlust.utils.devices import ComputeConfig, copy_to_host
from wanderlust.utils.graph_function import GraphFunction, Tensors
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.optimiser import Adam

_VALUE_WEIGHT = 0.01


def compute_self_imitation_loss(
    log_prob: Tensor, values: Tensor, returns: Tensor, floor: float
) -> tuple[Tensor, Tensor]:
    """Return the loss and the clipped advantages A (B,), for `log_prob`, `values` and `returns` of shape (B,).

    `floor` is the minimum weight of `log_prob`. The value term has the gradient of ½ A², which the clipping bounds.
    """
    advantages = (returns - values).detach().clamp(0, 1)
    return -(advantages.clamp(min=floor) * log_prob + advantages * _VALUE_WEIGHT * values).mean(), advantages


class SelfImitationLearner(AuxiliaryLearner):
    checkpoint_key = "imitation"

    def __init__(self, settings: PPOSettings, context: EnvContext, compute: ComputeConfig) -> None:
        self._settings = settings
        self._compute = compute
        self.buffer = SelfImitationBuffer(context, settings.imitation_capacity, settings.gamma, compute.device)
        self._train_step = GraphFunction(self._train_on_minibatch, compute)

    @property
    def max_buffer_bytes(self) -> int:
        return self.buffer.max_bytes

    @property
    def requires_centred_advantages(self) -> bool:
        """Self-imitation biases the critic upwards. Most advantages are then negative, which adds gradient noise."""
        return self._settings.imitation_centring and len(self.buffer) > 0

    def store_rollout(self, rollout: RolloutBuffer, rewards: Tensor) -> None:
        """Add `rollout` with `rewards` (T, N) to the buffer.

        Steps are later sampled individually, so each is stored with the recurrent state that preceded it.
        """
        recurrent_states = torch.cat([rollout.initial_recurrent_state[None], rollout.next_recurrent_states[:-1]])
        # The column names are checkpoint keys.
        columns = {"reward": rewards, "action": rollout.outputs["action"], "memory": recurrent_states}
        self.buffer.add(rollout.get_transitions(), columns)

    def learn(self, rollout: RolloutBuffer, network: ActorCriticFn, optimiser: Adam, metrics: Metrics) -> None:
        settings = self._settings
        self.store_rollout(rollout, make_extrinsic_stream(rollout, settings, settings.reward_scale).rewards)
        if not len(self.buffer):
            return
        min_episode_reward = torch.tensor(self.buffer.min_episode_reward)
        for _ in range(settings.imitation_updates):
            sample = self.buffer.sample(settings.imitation_minibatch)
            arrays = self.buffer.frame_store.prepare_upload(sample.frame_slots)
            arrays |= {name: sample.columns[name] for name in ("action", "memory", "first")}
            terms = self._train_step(arrays | {"returns": sample.returns}, network, optimiser)
            advantages = copy_to_host({"advantages": terms.pop("advantages")})["advantages"]
            self.buffer.update_priorities(sample.indices, advantages)
            metrics.add(terms | {"least_reward": min_episode_reward}, "imitation_")

    def state_dict(self) -> dict[str, Any]:
        return self.buffer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.buffer.load_state_dict(state)

    def _train_on_minibatch(self, tensors: Tensors, network: ActorCriticFn, optimiser: Adam) -> Tensors:
        observations = self.buffer.frame_store.gather_stacks(tensors)
        with self._compute.autocast():
            distribution, values, _ = network(observations, tensors["memory"], tensors["first"])
        log_prob = distribution.log_prob(tensors["action"])
        loss, advantages = compute_self_imitation_loss(
            log_prob, values[:, 0], tensors["returns"], self._settings.imitation_floor
        )
        optimiser.minimise(self._settings.imitation_weight * loss)
        return {"advantages": advantages, "advantage": advantages.mean(), "log_prob": log_prob.mean()}
