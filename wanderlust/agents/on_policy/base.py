"""The base class of the agents that alternate between collecting a rollout and learning from it."""

from torch import Tensor

from wanderlust.agents.base import Agent
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.utils.metrics import Metrics


class OnPolicyAgent(Agent):
    """Only `collect` has access to the environments. `learn` reads only the rollout buffer."""

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        self.collect(collector, metrics)
        return self.learn(collector.buffer, metrics)

    def collect(self, collector: RolloutCollector, metrics: Metrics) -> None:
        """Fill the buffer of `collector` with the current policy."""
        with metrics.time_phase("collect"):
            collector.collect(self.act, graph_key=self.act_graph_key)

    def learn(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor | None:
        """Train on `rollout`. Return its intrinsic rewards (T, N), or None if the agent has none."""
        raise NotImplementedError
