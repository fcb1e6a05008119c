"""Fused Adam with optional gradient clipping, whose state is saved by parameter name."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

AdamState = dict[str, dict[str, Tensor]]
_STATE_KEYS = ("step", "exp_avg", "exp_avg_sq")
_ADAM_DEFAULTS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "amsgrad": False, "maximize": False}


class ParameterGroup(NamedTuple):
    """Parameters whose learning rate differs from the optimiser's default."""

    parameters: Sequence[nn.Parameter]
    lr: float


class Adam:
    def __init__(
        self,
        parameters: Iterable[tuple[str, nn.Parameter]],
        lr: float,
        max_grad_norm: float | None = None,
        epsilon: float = 1e-8,
        groups: Sequence[ParameterGroup] = (),
    ) -> None:
        """`lr` is the learning rate of the `parameters` that are in none of the `groups`."""
        self._parameters = {name: parameter for name, parameter in parameters if parameter.requires_grad}
        self.parameters = list(self._parameters.values())
        self._max_grad_norm = max_grad_norm
        self._names_by_lr: dict[float, list[str]] = {}
        group_lrs = {parameter: group.lr for group in groups for parameter in group.parameters}
        for name, parameter in self._parameters.items():
            self._names_by_lr.setdefault(group_lrs.get(parameter, lr), []).append(name)
        self._fused = all(parameter.device.type in ("cpu", "cuda") for parameter in self.parameters)
        self._epsilon = epsilon
        self._lr_factor = 1.0
        # A CUDA graph would capture a Python number as a constant, so each learning rate is a tensor.
        device = self.parameters[0].device if self.parameters and self._fused else torch.device("cpu")
        dtype = torch.float32 if device.type == "cuda" else torch.float64
        self._lr_tensors = {lr: torch.tensor(lr, dtype=dtype, device=device) for lr in self._names_by_lr}
        self._state: AdamState = {}

    @property
    def learning_rates(self) -> dict[float, list[str]]:
        """The parameter names for each current learning rate."""
        return {self._lr_factor * lr: names for lr, names in self._names_by_lr.items()}

    def scale_learning_rates(self, factor: float) -> None:
        """Set every learning rate to `factor` times its initial value."""
        self._lr_factor = factor
        for lr, tensor in self._lr_tensors.items():
            tensor.fill_(factor * lr)

    def minimise(self, loss: Tensor) -> None:
        """Backpropagate the scalar `loss`, and take one step."""
        loss.backward()
        self.step()

    def step(self) -> None:
        """Clip, apply and clear the gradients. Clearing them lets two optimisers share a parameter."""
        if self._max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self._max_grad_norm, foreach=None)
        with torch.no_grad():
            for lr, names in self._names_by_lr.items():
                learning_rate = self._lr_tensors[lr] if self._fused else self._lr_factor * lr
                self._update_parameters(
                    [name for name in names if self._parameters[name].grad is not None], learning_rate
                )
        for parameter in self.parameters:
            parameter.grad = None

    def state_dict(self) -> AdamState:
        return {name: dict(self._state[name]) for name in self._parameters if name in self._state}

    def load_state_dict(self, state: AdamState) -> None:
        self._state = {
            name: {key: tensor.copy_(saved_state[key]) for key, tensor in self._make_initial_state(name).items()}
            for name, saved_state in state.items()
        }

    def _make_initial_state(self, name: str) -> dict[str, Tensor]:
        """Return zero moments with the strides of the parameter `name`, which the fused kernel assumes."""
        parameter = self._parameters[name]
        step = torch.zeros((), device=parameter.device if self._fused else "cpu")
        return {"step": step, "exp_avg": torch.zeros_like(parameter), "exp_avg_sq": torch.zeros_like(parameter)}

    def _update_parameters(self, names: list[str], lr: Tensor | float) -> None:
        """Use torch's functional Adam, because its optimiser classes take over a second to import the compiler."""
        self._state |= {name: self._make_initial_state(name) for name in names if name not in self._state}
        parameters: list[Any] = [self._parameters[name] for name in names]
        steps, first_moments, second_moments = ([self._state[name][key] for name in names] for key in _STATE_KEYS)
        gradients = [parameter.grad for parameter in parameters]
        adam(
            parameters,
            gradients,
            first_moments,
            second_moments,
            [],
            steps,
            fused=self._fused,
            lr=lr,
            eps=self._epsilon,
            **_ADAM_DEFAULTS,
        )
        # The momentum of an inactive unit decays to denormal numbers, which are very slow on a CPU.
        for step, first_moment in zip(steps, first_moments, strict=True):
            if first_moment.is_cpu and step.item() % 64 == 0:
                first_moment.masked_fill_(first_moment.abs() < 1e-30, 0)
