"""The actor and critic heads, from features to an action distribution and value estimates."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.models.distributions import ActionDistribution, Categorical, Gaussian, build_multi_categorical
from wanderlust.models.layers import build_mlp


class ActorCritic(nn.Module):
    """Maps features (B, `feature_width`) to an action distribution, and a value for each of `stream_count` rewards.

    The actor has `action_size` outputs. They are the means of a Gaussian if `continuous`, the logits of action
    components with the sizes `factors` if those are given, and categorical logits otherwise.

    The actor has `actor_depth` hidden layers and the critic has one, all of `hidden_width` units and initialised with
    `hidden_gain`. `rectify_actor` and `rectify_critic` add a ReLU on a head's input; published networks differ in this.
    """

    def __init__(
        self,
        feature_width: int,
        action_size: int,
        stream_count: int,
        hidden_gain: float | None = None,
        *,
        rectify_actor: bool = False,
        rectify_critic: bool = False,
        hidden_width: int | None = None,
        actor_depth: int = 1,
        continuous: bool = False,
        factors: tuple[int, ...] = (),
    ) -> None:
        super().__init__()
        hidden_width = hidden_width or feature_width
        actor_widths = [feature_width, *[hidden_width] * actor_depth, action_size]
        actor_gains = [*[hidden_gain or 0.01] * actor_depth, 0.01]
        critic_gains = [hidden_gain or 0.1, 0.01]
        self.actor = build_mlp(actor_widths, gains=actor_gains, float32_output=True)
        self.critic = build_mlp([feature_width, hidden_width, stream_count], gains=critic_gains, float32_output=True)
        self.spread = nn.Parameter(torch.zeros(action_size)) if continuous else None  # std = softplus(spread)
        self._rectify_actor = rectify_actor
        self._rectify_critic = rectify_critic
        self._factors = factors

    def forward(self, features: Tensor, critic_features: Tensor | None = None) -> tuple[ActionDistribution, Tensor]:
        """Return the distribution and the values (B, stream_count). `critic_features` default to `features`."""
        if critic_features is None:
            critic_features = features
        actor_outputs = self.actor(features.relu() if self._rectify_actor else features)
        values = self.critic(critic_features.relu() if self._rectify_critic else critic_features)
        if self._factors:
            return build_multi_categorical(actor_outputs, self._factors), values
        if self.spread is None:
            return Categorical(actor_outputs.log_softmax(-1)), values
        return Gaussian(actor_outputs.tanh(), F.softplus(self.spread).expand_as(actor_outputs)), values
