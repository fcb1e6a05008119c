"""The training data of DOP's controller. An option is a sequence of steps during which one selected head acts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.agents.on_policy.update import PPOBatch
from wanderlust.utils.devices import to_device


class OptionBuffer:
    """Stores each environment's current option, and a queue of finished options.

    Options are few and vary in length, so they are stored on the host. The field names are checkpoint keys.
    """

    def __init__(self, env_count: int, feature_width: int) -> None:
        controller_fields = [("features", "f4", feature_width), ("head", "i8"), ("log_prob", "f4"), ("value", "f4")]
        outcome_fields = [("env", "i8"), ("reward", "f4"), ("ended", "?"), ("next_value", "f4")]
        self._current = np.zeros(env_count, [*controller_fields, *outcome_fields])
        self._current["env"] = np.arange(env_count)
        self._current["head"] = -1  # no option has started yet
        self._finished = self._current[:0].copy()

    def __len__(self) -> int:
        return len(self._finished)

    def add(
        self,
        option_starts: np.ndarray,
        controller_outputs: dict[str, np.ndarray],
        rewards: np.ndarray,
        episode_starts: np.ndarray,
    ) -> None:
        """Add a rollout. All arrays are (T, N, ...), and `controller_outputs` apply where `option_starts` is true."""
        finished = [self._finished]
        current = self._current
        for time_step, is_start in enumerate(option_starts):
            if is_start.any():
                current["next_value"] = controller_outputs["value"][time_step]
                current["ended"] = episode_starts[time_step]
                finished.append(current[is_start & (current["head"] >= 0)])
                for name, column in controller_outputs.items():
                    current[name][is_start] = column[time_step, is_start]
                current["reward"][is_start] = 0
            current["reward"] += rewards[time_step]
        self._finished = np.concatenate(finished)

    def pop_batch(
        self, option_count: int, gamma: float, gae_lambda: float, device: torch.device
    ) -> tuple[Tensor, PPOBatch]:
        """Remove the oldest `option_count` options. Return their features and their PPO batch on `device`.

        The advantages treat each option as one time step, so `gamma` and `gae_lambda` apply once for each option.
        """
        options = self._finished[:option_count]
        self._finished = self._finished[option_count:]
        discounts = gamma * ~options["ended"]
        advantages = (options["reward"] + discounts * options["next_value"] - options["value"]).astype(np.float32)
        next_advantages = np.zeros(len(self._current))  # by environment
        for row in reversed(range(option_count)):
            env_index = options["env"][row]
            advantages[row] += discounts[row] * gae_lambda * next_advantages[env_index]
            next_advantages[env_index] = advantages[row]
        returns = (advantages + options["value"])[:, None]
        columns = (options["head"], options["log_prob"], advantages, returns)
        batch = PPOBatch(*(to_device(column.copy(), device) for column in columns))
        return to_device(options["features"].copy(), device), batch

    def state_dict(self) -> dict[str, Any]:
        tables = {"open": self._current, "finished": self._finished}
        return {key: {name: table[name].copy() for name in table.dtype.names or ()} for key, table in tables.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._finished = np.zeros(len(state["finished"]["env"]), self._current.dtype)
        for key, table in (("open", self._current), ("finished", self._finished)):
            for name, column in state[key].items():
                table[name] = np.asarray(column)
