"""Tabular update rules (Sutton and Barto, chapters 4 to 7).

    Q(s, a) += α ρ (G − Q(s, a)),  V(s) = Σ π(a | s) Q(s, a)

The target policy π is greedy for an off-policy agent and ε-greedy otherwise, always for the current Q. b is the
behaviour policy's probability of an action. Off-policy, ρ = Π π / b over the later actions on which G depends.
"""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from wanderlust.agents.tabular.q_table import TIE_TOLERANCE, QTable
from wanderlust.agents.tabular.settings import MonteCarloSettings, NStepSettings
from wanderlust.experience.episode_buffer import EpisodeBuffer

StateRows = list[int]  # the row of the table in each tiling


class TabularStep(NamedTuple):
    state: StateRows
    action: int
    behaviour_probability: float  # b in the module docstring
    reward: float


class TabularBatch(NamedTuple):
    """Arrays of shape (T, N), or (T, N, tilings) for states. The first four match the fields of `TabularStep`."""

    states: np.ndarray
    actions: np.ndarray
    behaviour_probabilities: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    episode_starts: np.ndarray
    terminated: np.ndarray
    dones: np.ndarray


class NStepRule:
    """n-step SARSA, expected SARSA and tree backup. One-step off-policy expected SARSA is Q-learning."""

    def __init__(self, settings: NStepSettings, table: QTable, env_count: int) -> None:
        self._settings = settings
        self._weights = table.array
        self._target_epsilon = 0.0
        self._pending_steps = [collections.deque[TabularStep]() for _ in range(env_count)]

    def update_table(self, batch: TabularBatch, epsilon: float) -> None:
        """Process a `batch` with T = 1 from an `epsilon`-greedy policy, in the order of the environments.

        Each step is applied to the table as soon as its n-step return is available.
        """
        settings = self._settings
        self._target_epsilon = 0.0 if settings.off_policy else epsilon
        rows = zip(*(column[0].tolist() for column in batch), strict=True)
        for pending, row in zip(self._pending_steps, rows, strict=True):
            *step_fields, next_state, episode_start, terminated, done = row
            if episode_start:
                pending.clear()
            pending.append(TabularStep(*step_fields))
            if settings.rule == "sarsa" and len(pending) > settings.n_step:
                *earlier_steps, newest_step = pending
                bootstrap_value = self._compute_q_values(newest_step.state)[newest_step.action]
                self._update_first_step(earlier_steps, bootstrap_value, [newest_step])
                pending.popleft()
            # SARSA needs the next action. A truncated episode has none, so it bootstraps from V instead.
            while pending and (done or (settings.rule != "sarsa" and len(pending) == settings.n_step)):
                self._update_first_step(list(pending), 0.0 if terminated else self._compute_state_value(next_state), [])
                pending.popleft()

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": [[list(step) for step in pending] for pending in self._pending_steps]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._pending_steps = [collections.deque(TabularStep(*step) for step in steps) for steps in state["waiting"]]

    def _update_first_step(
        self, steps: Sequence[TabularStep], bootstrap_value: float, bootstrap_steps: Sequence[TabularStep]
    ) -> None:
        """Update Q for `steps[0]`. `bootstrap_value` follows `steps[-1]`.

        If it is a Q-value, `bootstrap_steps` contains the step of its action, and is otherwise empty.
        """
        settings = self._settings
        first_step, *later_steps = steps
        target = bootstrap_value
        for step in reversed(later_steps):
            target = step.reward + settings.gamma * target
            if settings.rule == "tree_backup":
                correction = target - self._compute_q_values(step.state)[step.action]
                target = self._compute_state_value(step.state) + self._compute_target_probability(step) * correction
        target = first_step.reward + settings.gamma * target
        importance_ratio = 1.0
        if settings.off_policy and settings.rule != "tree_backup":
            for step in (*later_steps, *bootstrap_steps):
                importance_ratio *= self._compute_target_probability(step) / step.behaviour_probability
        td_error = target - self._compute_q_values(first_step.state)[first_step.action]
        step_size = settings.alpha / len(first_step.state)
        self._weights[first_step.state, first_step.action] += step_size * importance_ratio * td_error

    def _compute_q_values(self, state: StateRows) -> list[float]:
        return list(self._weights.take(state, axis=0).sum(0).tolist())

    def _compute_target_policy(self, q_values: list[float]) -> list[float]:
        threshold = max(q_values) - TIE_TOLERANCE
        greedy_action = next((action for action, q_value in enumerate(q_values) if q_value >= threshold), 0)
        probabilities = [self._target_epsilon / len(q_values)] * len(q_values)
        probabilities[greedy_action] += 1 - self._target_epsilon
        return probabilities

    def _compute_target_probability(self, step: TabularStep) -> float:
        return self._compute_target_policy(self._compute_q_values(step.state))[step.action]

    def _compute_state_value(self, state: StateRows) -> float:
        q_values = self._compute_q_values(state)
        probabilities = self._compute_target_policy(q_values)
        return sum(probability * q_value for probability, q_value in zip(probabilities, q_values, strict=True))


class MonteCarloRule:
    """Every-visit Monte Carlo. Each tiling estimates the mean return, and Q is the mean over the tilings."""

    def __init__(self, settings: MonteCarloSettings, table: QTable) -> None:
        self._max_visit_count = settings.most_visits
        self._weights = table.array.reshape(-1)
        self._visit_counts = np.zeros(table.array.size, np.int64)
        self._action_count = table.array.shape[1]
        self._episode_buffer = EpisodeBuffer([settings.gamma])

    def update_table(self, batch: TabularBatch, epsilon: float) -> None:
        """Update the table with the episodes that end in `batch`. `epsilon` is unused."""
        weight_indices = (batch.states * self._action_count + batch.actions[..., None]).reshape(batch.actions.size, -1)
        columns = {"cells": torch.from_numpy(weight_indices)}  # the key "cells" is part of the checkpoint format
        completed, returns = self._episode_buffer.add_and_pop_completed(
            columns, batch.rewards[..., None], batch.episode_starts, batch.dones
        )
        visited_indices = completed["cells"].numpy()
        self._visit_counts[visited_indices] = self._visit_counts[visited_indices].clip(0, self._max_visit_count)
        np.add.at(self._visit_counts, visited_indices, 1)
        errors = returns / weight_indices.shape[1] - self._weights[visited_indices]
        np.add.at(self._weights, visited_indices, errors / self._visit_counts[visited_indices])

    def state_dict(self) -> dict[str, Any]:
        return {"visits": self._visit_counts, "episodes": self._episode_buffer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._visit_counts[:] = np.asarray(state["visits"])
        self._episode_buffer.load_state_dict(state["episodes"])


def compute_bellman_backup(
    q_values: np.ndarray, tables: tuple[np.ndarray, np.ndarray, np.ndarray], gamma: float
) -> np.ndarray:
    """Return `q_values` (states, actions) after one step of value iteration with the discount `gamma`.

    `tables` holds the next states, the rewards and the termination flags, all of shape (states, actions).
    """
    next_states, rewards, terminated = tables
    return np.asarray(rewards + gamma * ~terminated * q_values.max(1)[next_states])
