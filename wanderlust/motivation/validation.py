"""Validate the return values and buffers of a `Motivation`, so that common errors in a subclass get a clear message."""

import re
from collections.abc import Mapping
from numbers import Real

import torch
from torch import Tensor, nn

from wanderlust.utils.errors import UserError


def validate_raw_rewards(motivation: nn.Module, raw_rewards: object, batch_size: int) -> Tensor:
    """Check that `raw_rewards`, the result of `motivation.price`, has shape (`batch_size`,). Return it as float32."""
    if not (isinstance(raw_rewards, Tensor) and raw_rewards.shape == (batch_size,)):
        raise UserError(
            f"{type(motivation).__name__}.price must return a tensor of shape ({batch_size},), "
            f"got {_describe_value(raw_rewards)}"
        )
    return raw_rewards.float()


def validate_scalars(
    motivation: nn.Module, method_name: str, scalars: object, device: torch.device
) -> dict[str, Tensor]:
    """Check that `scalars` maps valid log column names to scalars, and return them as tensors on `device`.

    `scalars` is the result of the method `method_name` of `motivation`, which is `losses` or `diagnose`.
    """
    source = f"{type(motivation).__name__}.{method_name}"
    if not isinstance(scalars, Mapping):
        raise UserError(f'{source} must return a dict, such as {{"loss": loss}}, got {_describe_value(scalars)}')
    if method_name == "losses" and "loss" not in scalars:
        raise UserError(f'{source} must return a dict with the key "loss", got the keys {list(scalars)}')
    for key, value in scalars.items():
        if not re.fullmatch(r"\w+", str(key)):
            raise UserError(f"the keys from {source} must contain only letters, digits and _, got {key!r}")
        if not (isinstance(value, Real) or (isinstance(value, Tensor) and value.ndim == 0)):
            raise UserError(f"{source} must return a scalar for {key}, got {_describe_value(value)}. Take its mean.")
    return {key: torch.as_tensor(value, device=device) for key, value in scalars.items()}


def get_buffer_shapes(motivation: nn.Module) -> dict[str, torch.Size]:
    """Return the shape of each buffer of `motivation`, by name."""
    return {name: buffer.shape for name, buffer in motivation.named_buffers()}


def check_buffer_shapes(motivation: nn.Module, initial_shapes: Mapping[str, torch.Size]) -> None:
    """Check that the buffers of `motivation` have their `initial_shapes`, which checkpoint loading requires."""
    for name, shape in get_buffer_shapes(motivation).items():
        if initial_shapes.get(name) != shape:
            raise UserError(
                f"the buffer {name} of {type(motivation).__name__} changed its shape to {tuple(shape)}, so the run "
                "could not be resumed. Allocate it with its final shape in __init__."
            )


def _describe_value(value: object) -> str:
    return f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"type {type(value).__name__}"
