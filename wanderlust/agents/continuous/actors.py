"""The actors of DDPG, TD3 and SAC. Each returns actions in [−1, 1], and a penalty that is subtracted from Q."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.agents.continuous.settings import DeterministicActorSettings, SACSettings
from wanderlust.experience.policy_runner import PolicyOutputs
from wanderlust.models.distributions import Gaussian
from wanderlust.models.layers import polyak_update


def apply_tanh_squashing(distribution: Gaussian, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Return tanh of the `samples` (B, size) from `distribution`, and its log-density (B,).

    log(1 − tanh² u) is computed as 2 (log 2 − u − softplus(−2u)), which stays finite.
    """
    actions = samples.tanh()
    return actions, distribution.log_prob(samples) - 2 * (math.log(2) - samples - F.softplus(-2 * samples)).sum(-1)


class DeterministicActor(nn.Module):
    """DDPG (Lillicrap et al., arXiv 1509.02971), with TD3's target policy smoothing (Fujimoto et al., arXiv
    1802.09477). In all methods, `features` is (B, width) and actions are (B, size)."""

    def __init__(self, settings: DeterministicActorSettings, network: nn.Module) -> None:
        super().__init__()
        self._settings = settings
        self.network = network
        self.target = copy.deepcopy(network).requires_grad_(False)

    def compute_greedy_actions(self, features: Tensor) -> Tensor:
        """Return the noise-free actions for `features`."""
        return self.network(features).tanh()

    def sample_exploration_actions(self, features: Tensor, previous_noise: Tensor) -> PolicyOutputs:
        """Return noisy actions for `features`. The noise continues `previous_noise`, and is the recurrent state."""
        settings = self._settings
        noise = (1 - settings.noise_decay) * previous_noise + settings.noise * torch.randn_like(previous_noise)
        return {"action": (self.compute_greedy_actions(features) + noise).clamp(-1, 1), "recurrent_state": noise}

    def sample_target_actions(self, features: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the actions of the critics' target for `features`, and their penalty."""
        actions = self.target(features).tanh()
        max_noise = self._settings.target_noise_clip
        noise = (self._settings.target_noise * torch.randn_like(actions)).clamp(-max_noise, max_noise)
        return (actions + noise).clamp(-1, 1), 0

    def compute_loss_terms(self, features: Tensor) -> tuple[Tensor, Tensor | float, dict[str, Tensor]]:
        """Return differentiable actions for `features`, their penalty, and scalars for the log."""
        return self.compute_greedy_actions(features), 0, {}

    def update_target(self) -> None:
        """Apply the soft target update."""
        polyak_update(self.target, self.network, self._settings.tau)


class SquashedGaussianActor(nn.Module):
    """SAC (Haarnoja et al., arXiv 1812.05905), with the penalty α log π. Its interface is `DeterministicActor`'s."""

    def __init__(self, settings: SACSettings, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.log_temperature = nn.Parameter(torch.full((), math.log(settings.temperature)), settings.learn_temperature)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return reparameterised actions (B, size) for `features`, and their log-densities (B,)."""
        mean, log_std = self.network(features).chunk(2, dim=-1)
        distribution = Gaussian(mean, log_std.clamp(-10, 2).exp())
        return apply_tanh_squashing(distribution, distribution.sample())

    def compute_greedy_actions(self, features: Tensor) -> Tensor:
        return self.network(features).chunk(2, dim=-1)[0].tanh()

    def sample_exploration_actions(self, features: Tensor, previous_noise: Tensor) -> PolicyOutputs:
        return {"action": self(features)[0]}

    def sample_target_actions(self, features: Tensor) -> tuple[Tensor, Tensor | float]:
        actions, log_prob = self(features)
        return actions, self.log_temperature.exp() * log_prob

    def compute_loss_terms(self, features: Tensor) -> tuple[Tensor, Tensor | float, dict[str, Tensor]]:
        """The scalars include `temperature_loss`, which the caller must also minimise."""
        actions, log_prob = self(features)
        temperature = self.log_temperature.detach().exp()
        entropy = -log_prob.detach().mean()
        target_entropy = -actions.shape[-1] / 2
        temperature_loss = self.log_temperature * (entropy - target_entropy)
        scalars = {"entropy": entropy, "temperature": temperature, "temperature_loss": temperature_loss}
        return actions, temperature * log_prob, scalars

    def update_target(self) -> None:
        """Do nothing, since SAC has no target actor."""
