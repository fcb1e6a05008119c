"""Independent PPO (IPPO) for multi-agent environments.

Each player is a separate PPO agent, which receives the full observation and that player's reward. All players share one
intrinsic reward, for which their joint action is encoded as one mixed-radix integer.
"""

import functools
from dataclasses import replace

import torch
from torch import Tensor, nn

from wanderlust.agents.base import ActionDiagnostics, Agent, MotivationFactory
from wanderlust.agents.on_policy.base import OnPolicyAgent
from wanderlust.agents.on_policy.ppo import PPO
from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings, PPOSettings
from wanderlust.experience.context import EnvContext
from wanderlust.experience.policy_runner import PolicyCall, PolicyFn, PolicyOutputs
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.metrics import Metrics


class IndependentPPO(OnPolicyAgent):
    settings: PPOSettings

    def __init__(
        self,
        settings: PPOSettings,
        context: EnvContext,
        make_motivation: MotivationFactory | None,
        compute: ComputeConfig,
    ) -> None:
        super().__init__(settings, context, make_motivation, compute)
        self._players = [
            PPO(settings, replace(context, action_size=action_count, player_action_counts=()), None, compute)
            for action_count in context.player_action_counts
        ]
        self.players = nn.ModuleList(self._players)
        if make_motivation:
            assert isinstance(settings, IntrinsicStreamSettings)
            self.curiosity = MotivationTrainer(make_motivation(context), settings.bonus_gamma, compute)

    def create_recurrent_state(self, env_count: int) -> Tensor:
        return torch.stack([player.create_recurrent_state(env_count) for player in self._players], dim=1)

    def act(
        self, observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor, greedy: bool = False
    ) -> PolicyOutputs:
        """Return the joint `action` (B,). `recurrent_state` and all other outputs are (B, players, ...)."""
        player_outputs = [
            player.act(observations, recurrent_state[:, index], episode_starts, greedy)
            for index, player in enumerate(self._players)
        ]
        stacked_outputs = {
            name: torch.stack([outputs[name] for outputs in player_outputs], dim=1) for name in player_outputs[0]
        }
        joint_actions = torch.zeros_like(player_outputs[0]["action"])
        for outputs, action_count in zip(player_outputs, self.context.player_action_counts, strict=True):
            joint_actions = joint_actions * action_count + outputs["action"]
        return stacked_outputs | {"action": joint_actions, "player_actions": stacked_outputs["action"]}

    def get_policies(self, greedy: bool | None = None) -> dict[str, PolicyFn]:
        return {"agent": functools.partial(self.act, greedy=self.settings.greedy if greedy is None else greedy)}

    def compute_action_diagnostics(self, policy_call: PolicyCall, policy_name: str) -> ActionDiagnostics:
        """Return the diagnostics of player 0 for `policy_call`."""
        player_call = policy_call._replace(recurrent_state=policy_call.recurrent_state[:, 0])
        return self._players[0].compute_action_diagnostics(player_call, policy_name)

    def learn(self, rollout: RolloutBuffer, metrics: Metrics) -> Tensor | None:
        intrinsic_rewards = self.compute_intrinsic_rewards(rollout, metrics)
        for index, player in enumerate(self._players):
            player.update_policy(rollout.select_player(index), intrinsic_rewards, metrics)
        self.update_motivation(rollout, metrics)
        return intrinsic_rewards


def build_ppo(
    settings: PPOSettings, context: EnvContext, make_motivation: MotivationFactory | None, compute: ComputeConfig
) -> Agent:
    """Return `IndependentPPO` if `context` has several players, and `PPO` otherwise."""
    agent_class = IndependentPPO if context.player_action_counts else PPO
    return agent_class(settings, context, make_motivation, compute)
