"""The agent interface that training, evaluation and playback use."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wanderlust.agents.settings import AgentSettings
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.motivation.base import Motivation
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.metrics import Metrics

MotivationFactory = Callable[[EnvContext], Motivation]
LogRows = dict[str, list[Mapping[str, Any]]]  # by log name


@dataclass(frozen=True)
class ActionDiagnostics:
    """The network outputs for one observation, which the playback overlay displays."""

    value_estimates: dict[str, float]  # by label
    title: Literal["action probabilities", "action values", "action"]  # the meaning of `action_scores`
    action_scores: list[float]  # one for each discrete action, or for each dimension of a continuous action
    return_distributions: tuple[np.ndarray, np.ndarray] | None = None  # support and probabilities, both (actions, K)


class MemoryRequirements(NamedTuple):
    """The sizes from which the memory use of training is estimated."""

    step_count: int  # transitions that are stored on the device at the same time
    minibatch_size: int
    buffer_bytes: int = 0  # host memory for replay buffers and archives


class Agent(nn.Module):
    """The base class of all agents. `state_dict` is sufficient for playback, and `get_training_state` for resuming."""

    recurrent_state_size = 0  # the size of one environment's recurrent state
    curiosity: MotivationTrainer | None  # a subclass must set this if `make_motivation` is not None

    def __init__(
        self,
        settings: AgentSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.context = context
        self.compute = compute
        self.curiosity = None

    @property
    def restarts_episodes(self) -> bool:
        """Whether the next iteration discards the episodes in progress."""
        return False

    @property
    def has_policy(self) -> bool:
        """False during a training phase that has no policy to evaluate."""
        return True

    @property
    def act_graph_key(self) -> Hashable:
        """The host state on which `act` branches. Each value has one CUDA graph, and None disables capture."""
        return ()

    def create_recurrent_state(self, env_count: int) -> Tensor:
        """Return the initial recurrent state, (env_count, ...)."""
        return torch.zeros((env_count, self.recurrent_state_size), device=self.compute.device)

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        """Select training actions for `observations` (B, ...), given `recurrent_state` (B, ...).

        `episode_starts` (B,) is true where an observation is the first of its episode.
        """
        raise NotImplementedError

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        """Return the evaluation policies by name, with the main policy first.

        `greedy` selects the best action if true and samples an action if false. None uses the agent's settings.
        """
        return {"agent": self.act}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        """Return the network outputs for `policy_call`, a call of `get_policies()[policy_name]` with B = 1."""
        raise NotImplementedError

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        """Collect a rollout with `collector`, train, and log to `metrics`. Return any intrinsic rewards, (T, N)."""
        raise NotImplementedError

    def compute_intrinsic_rewards(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor | None:
        """Return the scaled intrinsic rewards (T, N) of `rollout`, or None if the agent has no motivation."""
        if self.curiosity is None:
            return None
        return self.curiosity.compute_rewards(rollout.get_transitions(), metrics).squeeze(-1)

    def update_motivation(self, rollout: RolloutBuffer, metrics: Metrics) -> None:
        """Train the networks of the intrinsic reward on `rollout`, if the agent has a motivation."""
        if self.curiosity:
            self.curiosity.update_networks(rollout.get_transitions(), metrics)

    def build_log_rows(self, metrics: Metrics, step: int, seconds: float, room_count: int | None) -> LogRows:
        """Return the agent-specific log rows in an iteration's `metrics`.

        `step`, `seconds` and `room_count` are the trial's totals after that iteration.
        """
        return {name: [{"step": step, **row} for row in rows] for name, rows in metrics.rows.items()}

    def get_metadata(self) -> dict[str, Any]:
        """Return the agent-specific entries of meta.json."""
        return {}

    def write_artifacts(self, run_directory: Path, env_id: str) -> None:
        """Write agent-specific files for the environment `env_id` to `run_directory`. Called at each checkpoint."""

    def get_memory_requirements(self, max_episode_steps: int, total_steps: int) -> MemoryRequirements:
        """Return the sizes for a run of `total_steps`, whose episodes last at most `max_episode_steps`."""
        step_count = self.context.env_count * self.settings.rollout
        minibatch_size = getattr(self.settings, "minibatch", None) or step_count
        return MemoryRequirements(step_count, min(step_count, minibatch_size))

    def get_motivation_trainers(self) -> list[MotivationTrainer]:
        """Return the motivation trainers of this agent and of all nested agents."""
        return [module for module in self.modules() if isinstance(module, MotivationTrainer)]

    def get_stateful_components(self) -> dict[str, Any]:
        """Return the objects with a `state_dict` that are not modules, such as optimisers, by checkpoint key."""
        nested_agents = {name: module for name, module in self.named_modules() if name and isinstance(module, Agent)}
        nested_components = {
            f"{name}.{key}": component
            for name, agent in nested_agents.items()
            for key, component in agent.get_stateful_components().items()
        }
        return nested_components | (self.curiosity.optimisers if self.curiosity else {})

    def get_training_state(self) -> dict[str, Any]:
        """Return the weights and the states of all stateful components."""
        states = {name: component.state_dict() for name, component in self.get_stateful_components().items()}
        return {"weights": self.state_dict(), "learners": states}

    def load_training_state(self, state: dict[str, Any]) -> None:
        """Restore a `state` from `get_training_state`."""
        self.load_state_dict(state["weights"])
        for name, component in self.get_stateful_components().items():
            component.load_state_dict(state["learners"][name])
