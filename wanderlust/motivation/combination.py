"""Sums and products of intrinsic rewards.

    product:  reward = Π |rewardᵢ|, negated if any rewardᵢ is negative
    sum:      reward = Σ weightᵢ × rewardᵢ / (running root mean square of rewardᵢ)

Raw rewards differ by orders of magnitude, so the weights of a sum are only comparable after normalisation. The divisor
is not the standard deviation, because that would amplify a part that is nearly constant.
Each part has separate networks, optimiser and settings. The result is scaled like a single intrinsic reward.
"""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import Field, ValidationError, create_model, model_validator
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.base import Motivation, MotivationSettings
from wanderlust.utils.running_statistics import RunningMeanStd
from wanderlust.utils.settings import NonNegativeFloat, describe_validation_error


class Combination(Motivation):
    """The base of the classes that `create_combination_class` returns."""

    part_classes: ClassVar[Mapping[str, type[Motivation]]]
    is_sum: ClassVar[bool]
    weights: Tensor  # (parts,)

    def __init__(self, settings: MotivationSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self._parts_by_name = {
            name: part_class(_extract_part_settings(name, part_class, settings), context)
            for name, part_class in self.part_classes.items()
        }
        self.parts = nn.ModuleList(self._parts_by_name.values())
        self.moments = RunningMeanStd((len(self.part_classes),))
        weights = [getattr(settings, f"weights.{name}", 1.0) for name in self.part_classes]
        self.register_buffer("weights", torch.tensor(weights), persistent=False)

    def price(self, batch: Transitions) -> Tensor:
        part_rewards = torch.stack([part.price(batch) for part in self._parts_by_name.values()], dim=1)
        return self._combine_rewards(part_rewards)

    def follow(self, rollout: Transitions, observed: bool = False) -> Tensor:
        part_rewards = torch.stack([part.follow(rollout, observed) for part in self._parts_by_name.values()], dim=1)
        self.moments.update(part_rewards)
        return self._combine_rewards(part_rewards)

    def observe(self, batch: Transitions) -> None:
        for part in self._parts_by_name.values():
            part.observe(batch)

    def remember(self, batch: Transitions) -> None:
        for part in self._parts_by_name.values():
            part.remember(batch)

    def features(self, batch: Transitions) -> Tensor | None:
        """Return the features of `batch` from the first part that defines any."""
        candidates = (part.features(batch) for part in self._parts_by_name.values())
        return next((features for features in candidates if features is not None), None)

    def learners(self) -> dict[str, Motivation]:
        return {f"motivation_{name}": part for name, part in self._parts_by_name.items()}

    def _combine_rewards(self, part_rewards: Tensor) -> Tensor:
        """Reduce `part_rewards`, (B, parts), to (B,)."""
        if self.is_sum:
            return (part_rewards / self.moments.root_mean_square * self.weights).sum(1)
        magnitude = part_rewards.abs().prod(1)
        # The product of two negative rewards must stay negative.
        return torch.where((part_rewards < 0).any(1), -magnitude, magnitude)


def create_combination_class(part_classes: Mapping[str, type[Motivation]], is_sum: bool) -> type[Combination]:
    """Create the class that sums (if `is_sum`) or multiplies `part_classes`, which are keyed by model name.

    Its settings have a field `<name>.<key>` for each key of each part, and in a sum a field `weights.<name>`.
    """
    fields: dict[str, Any] = {}
    for name, part_class in part_classes.items():
        if is_sum:
            fields[f"weights.{name}"] = (NonNegativeFloat, Field(1.0, description=f"The weight of {name} in the sum."))
        for key, field in _get_part_fields(part_class).items():
            fields[f"{name}.{key}"] = (field.annotation, copy.copy(field))

    def validate_parts(settings: MotivationSettings) -> MotivationSettings:
        for name, part_class in part_classes.items():
            _extract_part_settings(name, part_class, settings)
        return settings

    validators: dict[str, Any] = {"validate_parts": model_validator(mode="after")(validate_parts)}
    settings_class = create_model(
        "CombinationSettings", __base__=MotivationSettings, __validators__=validators, **fields
    )
    attributes = {"Settings": settings_class, "part_classes": part_classes, "is_sum": is_sum}
    return type("Combination", (Combination,), attributes)


def _get_part_fields(part_class: type[Motivation]) -> dict[str, Any]:
    """Return the settings fields of `part_class` without the scaling fields, which apply to the combined reward."""
    fields = part_class.Settings.model_fields
    return {key: field for key, field in fields.items() if key not in MotivationSettings.model_fields}


def _extract_part_settings(name: str, part_class: type[Motivation], settings: MotivationSettings) -> MotivationSettings:
    """Build the settings of the part `name` from the `<name>.<key>` fields of the combination's `settings`."""
    try:
        return part_class.Settings(**{key: getattr(settings, f"{name}.{key}") for key in _get_part_fields(part_class)})
    except ValidationError as error:
        raise ValueError(f"{name}.{' '.join(filter(None, describe_validation_error(error)))}") from error
