"""The description of the environments that agents and intrinsic rewards receive."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wanderlust.models.distributions import build_multi_categorical
from wanderlust.models.encoders import Encoder, MixedShape
from wanderlust.models.input_normalisation import NormalisedEncoder, ObservationBounds
from wanderlust.utils.errors import UserError


@dataclass(frozen=True)
class EnvContext:
    observation_shape: tuple[int, ...]
    frame_shape: tuple[int, ...]  # of one frame of a stack; for vectors, equal to `observation_shape`
    action_size: int  # the number of discrete actions, or the dimension of a continuous action
    env_count: int
    shared_encoder: Encoder | NormalisedEncoder | None = None  # read it through `policy_encoder`
    continuous: bool = False
    action_factors: tuple[int, ...] = ()  # the component sizes of a factored action; `action_size` is their sum
    # Only agents use the remaining fields.
    player_action_counts: tuple[int, ...] = ()  # in a multi-agent environment; `action_size` is their product
    observation_bounds: ObservationBounds = ()
    category_sizes: tuple[int, ...] = ()  # the group sizes, if an observation consists only of one-hot groups
    supports_snapshots: bool = False  # whether episodes can start from snapshots
    level_size: int = 0  # the side length of an editable maze, in cells
    max_episode_steps: int = 0  # the time limit of an editable maze

    @property
    def policy_encoder(self) -> Encoder | NormalisedEncoder:
        """The agent's encoder. Do not assign it to a module's attribute, or its weights would be saved twice."""
        if self.shared_encoder is None:
            raise UserError(
                "this model needs the policy's encoder, which this agent does not share: only a single on-policy "
                "agent without memory=lookup does. Try icm or rnd."
            )
        return self.shared_encoder

    def require_images(self, name: str) -> None:
        """Raise a `UserError` that mentions the model `name`, unless the observations are images."""
        if len(self.observation_shape) != 3:
            actual = (
                "images combined with other components" if isinstance(self.observation_shape, MixedShape) else "vectors"
            )
            raise UserError(f"{name} needs images as observations, got {actual}. Try rnd, cnd or icm.")

    def newest(self, observations: Tensor) -> Tensor:
        """Return the last frame (B, *frame_shape) of each stack in `observations` (B, *observation_shape)."""
        return observations[:, -self.frame_shape[0] :]

    def sample_actions(self, template: Tensor) -> Tensor:
        """Sample a uniform action for each row of `template`, on its device. Continuous actions are in [−1, 1]."""
        batch_size = len(template)
        device = template.device
        if self.continuous:
            return 2 * torch.rand(batch_size, self.action_size, device=device) - 1
        if self.action_factors:
            return torch.stack(
                [torch.randint(size, (batch_size,), device=device) for size in self.action_factors], dim=1
            )
        return torch.randint(self.action_size, (batch_size,), device=device)

    def action_vectors(self, actions: Tensor) -> Tensor:
        """Encode `actions` as network inputs (B, action_size). Discrete actions and components become one-hot."""
        if self.continuous:
            return actions
        components = actions.T if self.action_factors else [actions]
        sizes = self.action_factors or [self.action_size]
        one_hots = [
            component[:, None] == torch.arange(size, device=actions.device)
            for component, size in zip(components, sizes, strict=True)
        ]
        return torch.cat(one_hots, 1).float()

    def compute_action_loss(self, predictions: Tensor, actions: Tensor) -> Tensor:
        """Return the loss of `predictions` (B, action_size) of `actions`: cross-entropy, or MSE if continuous."""
        if self.action_factors:
            return -build_multi_categorical(predictions, self.action_factors).components.log_prob(actions.long()).mean()
        return F.mse_loss(predictions, actions) if self.continuous else F.cross_entropy(predictions, actions)

    def compute_action_accuracy(self, logits: Tensor, actions: Tensor) -> Tensor:
        """Return the fraction of discrete `actions`, or of their components, that `logits` predict correctly."""
        if self.action_factors:
            predicted_actions = build_multi_categorical(logits, self.action_factors).mode()
        else:
            predicted_actions = logits.argmax(1)
        return (predicted_actions == actions).float().mean()
