"""Online and target Q-networks, with their gradient step and their target update.

    target = returns + discounts × Q⁻(s′, a*),  a* = argmax Q⁻(s′), or argmax Q(s′) if `double`

Q⁻ is a periodic copy of Q. In an ensemble it is the minimum (Lan et al., arXiv 2002.06487) or the mean (Anschel et al.,
arXiv 1611.01929) of several copies. The proximal update follows Asadi et al., arXiv 2112.05848.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wanderlust.agents.dqn.heads import ForwardPurpose, build_q_head
from wanderlust.agents.dqn.settings import DQNSettings, EnsembleDQNSettings
from wanderlust.agents.off_policy import ReplayBatch
from wanderlust.experience.context import EnvContext
from wanderlust.models.layers import polyak_update
from wanderlust.models.q_network import QNetwork
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.optimiser import Adam


class UpdateSchedule(NamedTuple):
    """The host-side choices for one gradient step."""

    online_index: int  # the online network that is trained
    target_index: int  # the newest target network of that online network
    target_update_indices: tuple[int, ...]  # the target that each online network then overwrites; usually empty


class QLearner(nn.Module):
    def __init__(self, settings: DQNSettings, context: EnvContext, compute: ComputeConfig) -> None:
        super().__init__()
        self._settings = settings
        self._compute = compute
        self.head = build_q_head(settings, compute.device)
        ensemble_size = settings.members if isinstance(settings, EnsembleDQNSettings) else 1
        self._ensemble_mode = settings.combine if isinstance(settings, EnsembleDQNSettings) else None
        online_count = 1 if self._ensemble_mode == "history" else ensemble_size
        target_count = ensemble_size if settings.target_every else 0
        hidden_widths = [settings.width] * settings.depth
        self._online = [
            QNetwork(
                settings.encoder,
                context.observation_shape,
                hidden_widths,
                context.action_size,
                self.head.outputs_per_action,
                settings.dueling,
                settings.noise,
            )
            for _ in range(online_count)
        ]
        self._targets = [
            copy.deepcopy(self._online[index % online_count]).requires_grad_(False) for index in range(target_count)
        ]
        self.online = nn.ModuleList(self._online)
        self.targets = nn.ModuleList(self._targets)
        self.to(compute.device)
        self.optimiser = Adam(self.named_parameters(), settings.lr, settings.max_grad_norm, settings.adam_epsilon)

    def forward(self, observations: Tensor, noisy: bool = True) -> Tensor:
        """Return the online outputs (B, actions, K) for `observations`. `noisy` enables noisy layers' noise."""
        features = [network.torso(observations) for network in self._online]
        return self._compute_ensemble_outputs(self._online, features, "selection", noisy)

    def schedule_update(self, update_index: int, target_update_period: int) -> UpdateSchedule:
        """Sample the online network for gradient step `update_index`. `target_update_period` is in gradient steps."""
        online_index = int(torch.randint(len(self._online), ()))
        copy_count, phase = divmod(update_index, target_update_period)
        target_update_indices: tuple[int, ...] = ()
        if self._targets and phase == target_update_period - 1:
            target_update_indices = tuple(
                self._find_newest_target(index, copy_count + 1) for index in range(len(self._online))
            )
        return UpdateSchedule(online_index, self._find_newest_target(online_index, copy_count), target_update_indices)

    def update_networks(self, batch: ReplayBatch, schedule: UpdateSchedule) -> tuple[Tensor, Tensor]:
        """Take one gradient step on `batch`, and any target update in `schedule`. Return losses and Q-values (B,)."""
        settings = self._settings
        network = self._online[schedule.online_index]
        target_network = (self._targets or self._online)[schedule.target_index]
        # Two autocast blocks, because weights that were cast and cached without gradients must not be reused.
        with self._compute.autocast():
            target_outputs = self.compute_target_outputs(batch.next_observations)
        with self._compute.autocast():
            features = network.torso(batch.observations)
            fractions = self.head.sample_fractions("online", features)
            outputs = _gather_action_outputs(network(features, fractions), batch.actions)
        losses = self.head.compute_losses(
            outputs, fractions, target_outputs, batch.returns[:, None], batch.discounts[:, None]
        )
        if settings.nu:
            parameter_pairs = zip(network.parameters(), target_network.parameters(), strict=True)
            losses = losses + settings.nu / 2 * sum(
                (online - target).square().sum() for online, target in parameter_pairs
            )
        batch.average_losses(losses).backward()
        if settings.mu:  # the proximal step comes after the gradient is computed and before it is applied
            polyak_update(network, target_network, settings.lr / settings.mu)
        self.optimiser.step()
        self._update_targets(schedule.target_update_indices)
        return losses.detach(), self.head.compute_q_values(outputs.detach())

    @torch.no_grad()
    def compute_target_outputs(self, next_observations: Tensor) -> Tensor:
        """Return Q⁻(s′, a*) for `next_observations`, as (B, K)."""
        networks = self._targets or self._online
        features = [network.torso(next_observations) for network in networks]
        outputs = self._compute_ensemble_outputs(networks, features, "target")
        if self._settings.double:
            selection_outputs = self(next_observations)
        elif self.head.outputs_per_action is None:
            selection_outputs = self._compute_ensemble_outputs(networks, features, "selection")
        else:
            selection_outputs = outputs
        return _gather_action_outputs(outputs, self.head.compute_q_values(selection_outputs).argmax(1))

    def _update_targets(self, target_indices: tuple[int, ...]) -> None:
        """Apply the hard target update: copy online network i to target network `target_indices[i]`."""
        for network, target_index in zip(self._online, target_indices, strict=False):
            polyak_update(self._targets[target_index], network, 1)

    def _find_newest_target(self, online_index: int, copy_count: int) -> int:
        """Return an online network's target index after `copy_count` copies. `history` uses a circular buffer."""
        return copy_count % len(self._targets or self._online) if self._ensemble_mode == "history" else online_index

    def _compute_ensemble_outputs(
        self, networks: Sequence[QNetwork], features: Sequence[Tensor], purpose: ForwardPurpose, noisy: bool = True
    ) -> Tensor:
        fractions = self.head.sample_fractions(purpose, features[0])
        outputs = [network(inputs, fractions, noisy) for network, inputs in zip(networks, features, strict=True)]
        if len(outputs) == 1:
            return outputs[0]
        return torch.stack(outputs).amin(0) if self._ensemble_mode == "min" else torch.stack(outputs).mean(0)


def _gather_action_outputs(outputs: Tensor, actions: Tensor) -> Tensor:
    """From `outputs` (B, actions, K), return the rows (B, K) of `actions` (B,)."""
    return outputs.gather(1, actions[:, None, None].expand(-1, 1, outputs.shape[2]))[:, 0]
