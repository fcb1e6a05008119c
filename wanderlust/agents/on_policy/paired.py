"""PAIRED (Dennis et al., arXiv 2012.02096): an adversary generates levels, and two student agents train on them.

    regret = the antagonist's maximum return − the protagonist's mean return

The adversary's reward is the regret, which is highest for solvable levels that the protagonist does not yet solve.
"""

import statistics
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from wanderlust.agents.base import ActionDiagnostics, Agent, MotivationFactory
from wanderlust.agents.on_policy.ppo import PPO
from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings, PPOSettings
from wanderlust.agents.settings import EpochCount, LayerWidth, StepCount
from wanderlust.envs.mazes.editor import LevelEditor
from wanderlust.envs.mazes.levels import Level
from wanderlust.experience.collector import RolloutCollector
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.models.grid_encoder import GridEncoder
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import UserError
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.seeds import sample_seed
from wanderlust.utils.settings import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, UnitInterval


class PairedSettings(PPOSettings):
    """Keys without a prefix apply to the students, and also to the adversary unless an `adversary_` key exists."""

    rollouts_per_iteration: ClassVar[int] = 2

    adversary_rollout: Annotated[StepCount, Field(ge=3, le=10_000)] = 50
    """Number of edits for each level: the goal, the heading, the start position, and then walls."""
    adversary_noise: Annotated[NonNegativeInt, Field(le=4096)] = 16
    """Dimension of the noise vector in the adversary's observation, which is resampled at each edit."""
    adversary_zero_noise: bool = False
    """Set the adversary's noise vector to 0."""
    adversary_filters: LayerWidth = 128
    """Number of filters in the adversary's convolution."""
    adversary_memory_size: LayerWidth = 256
    """Hidden size of the adversary's recurrent layer."""
    adversary_lr: PositiveFloat = 1e-4
    """Learning rate of the adversary."""
    adversary_max_grad_norm: PositiveFloat | None = 0.5
    """Maximum gradient norm of the adversary; null disables clipping."""
    adversary_minibatch: PositiveInt | None = None
    """Maximum minibatch size of the adversary, in edits; null uses the full batch."""
    adversary_epochs: EpochCount = 5
    """Training epochs of the adversary on each batch of levels."""
    adversary_gamma: UnitInterval = 0.995
    """Discount factor of the adversary."""
    adversary_gae_lambda: UnitInterval = 0.98
    """GAE λ of the adversary."""
    adversary_clip: PositiveFloat = 0.2
    """PPO clip range of the adversary."""
    adversary_entropy: NonNegativeFloat = 0.001
    """Entropy coefficient of the adversary."""
    adversary_value_weight: NonNegativeFloat = 0.25
    """Value loss coefficient of the adversary."""

    def make_adversary_settings(self) -> PPOSettings:
        """Return the adversary's PPO settings."""
        values = {name: getattr(self, f"adversary_{name}", getattr(self, name)) for name in PPOSettings.model_fields}
        if self.memory == "lookup":  # the adversary's grid encoder cannot read the output of an attention memory
            values["memory"] = "gru"
        values |= {"game_weight": 1.0, "reward_scale": 1.0, "inputs": "raw", "separate": False}
        return PPOSettings.model_validate(values)


class IntrinsicPairedSettings(IntrinsicStreamSettings, PairedSettings):
    pass


def compute_regret(antagonist_outcomes: np.ndarray, protagonist_outcomes: np.ndarray) -> np.ndarray:
    """Return the regret (N,) of each level, from `antagonist_outcomes` and `protagonist_outcomes` (T, N).

    Only completed episodes count, and a student without one has a return of 0. The maze gives a reward only on an
    episode's last step, so that reward equals the return.
    """
    episode_counts = np.maximum(protagonist_outcomes["game_over"].sum(0), 1)
    return np.asarray(antagonist_outcomes["reward"].max(0) - protagonist_outcomes["reward"].sum(0) / episode_counts)


class Paired(Agent):
    def __init__(
        self,
        settings: PairedSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        if context.max_episode_steps > settings.rollout:
            raise UserError(
                f"paired.rollout must be at least env.max_steps ({context.max_episode_steps}), "
                f"got {settings.rollout}. Otherwise no failed episode completes, and the regret counts only successes."
            )
        self.protagonist = PPO(settings, context, make_motivation, compute)
        self.antagonist = PPO(settings, context, make_motivation, compute)
        self.recurrent_state_size = self.protagonist.recurrent_state_size

        edit_count = settings.adversary_rollout
        noise_size = settings.adversary_noise
        self._editor = LevelEditor(
            context.env_count, context.level_size, edit_count, noise_size, settings.adversary_zero_noise
        )
        shape = self._editor.observation_shape
        encoder = GridEncoder(shape, settings.adversary_filters, edit_count, embedding_width=10, extra_width=noise_size)
        editor_context = EnvContext(shape, shape, context.level_size**2, context.env_count)
        self.adversary = PPO(settings.make_adversary_settings(), editor_context, None, compute, encoder)
        self._editor_collector: RolloutCollector | None = None  # reused, since CUDA graphs read its tensors

    @property
    def restarts_episodes(self) -> bool:
        return True

    def act(self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
        return self.protagonist.act(observations, recurrent_state, episode_starts)

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return {
            "protagonist": self.protagonist.get_policies(greedy)["agent"],
            "antagonist": self.antagonist.get_policies(greedy)["agent"],
        }

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        student = self.protagonist if policy_name == "protagonist" else self.antagonist
        return student.compute_action_diagnostics(policy_call, policy_name)

    def run_iteration(self, collector: RolloutCollector, metrics: Metrics) -> Tensor | None:
        """Train all three agents. The protagonist uses `collector` last, so the episode log records its episodes."""
        rollout = collector.buffer
        adversary_rollout = self._generate_levels(rollout.iteration, metrics)
        levels = self._editor.get_levels()
        with metrics.use_prefix("antagonist_"):
            _restart_on_levels(collector, levels)
            self.antagonist.run_iteration(collector, metrics)
        antagonist_outcomes = rollout.outcomes.copy()
        _restart_on_levels(collector, levels)
        intrinsic_rewards = self.protagonist.run_iteration(collector, metrics)
        regrets = compute_regret(antagonist_outcomes, rollout.outcomes)
        adversary_rollout.rewards[-1] = regrets
        with metrics.use_prefix("adversary_"):
            self.adversary.learn(adversary_rollout, metrics)
        _log_levels(levels, regrets, metrics)
        return intrinsic_rewards

    def _generate_levels(self, iteration: int, metrics: Metrics) -> RolloutBuffer:
        """Run the adversary in the level editor, and return its rollout."""
        self._editor.reset(sample_seed())
        if self._editor_collector is None:
            recurrent_state = self.adversary.create_recurrent_state(self._editor.env_count)
            self._editor_collector = RolloutCollector(
                self._editor, self.adversary.settings.rollout, recurrent_state, self.compute
            )
        collector = self._editor_collector
        collector.runner.recurrent_state.zero_()
        collector.runner.mark_episode_starts()
        collector.buffer.iteration = iteration
        self.adversary.collect(collector, metrics)
        return collector.buffer


def _restart_on_levels(collector: RolloutCollector, levels: list[Level]) -> None:
    collector.pool.set_levels(levels)
    collector.runner.mark_episode_starts()


def _log_levels(levels: list[Level], regrets: np.ndarray, metrics: Metrics) -> None:
    """Add statistics of all `levels` to `metrics`, and a row of levels.csv for the first level."""
    path_lengths = [level.compute_shortest_path_length() for level in levels]
    solvable_lengths = [length for length in path_lengths if length is not None]
    means = {
        "regret": regrets.mean(),
        "walls": statistics.fmean(len(level.walls) for level in levels),
        "solvable": len(solvable_lengths) / len(levels),
    }
    if solvable_lengths:
        means["shortest_path"] = statistics.fmean(solvable_lengths)
    metrics.add({name: torch.tensor(mean) for name, mean in means.items()})
    row = {
        "regret": float(regrets[0]),
        "walls": len(levels[0].walls),
        "shortest_path": path_lengths[0],
        "layout": str(levels[0]).replace("\n", "/"),
    }
    metrics.rows["levels"].append(row)
