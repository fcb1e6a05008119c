"""Train Stable-Baselines3's PPO with a Wanderlust intrinsic reward:  python examples/stable_baselines.py"""

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from wanderlust import StandaloneBonus


class IntrinsicRewardCallback(BaseCallback):
    """Adds `intrinsic_reward`, a `StandaloneBonus`, to the rollout buffer's rewards before each PPO update."""

    def __init__(self, intrinsic_reward):
        super().__init__()
        self.intrinsic_reward = intrinsic_reward
        self.transitions = []

    def _on_step(self):
        step = self.locals
        # At the end of an episode, `new_obs` already holds the first observation of the next episode.
        next_observations = [
            info.get("terminal_observation", observation)
            for info, observation in zip(step["infos"], step["new_obs"], strict=True)
        ]
        observations = step["obs_tensor"].cpu().numpy()
        self.transitions.append((observations, step["clipped_actions"], next_observations, step["dones"]))
        return True

    def _on_rollout_end(self):
        buffer = self.model.rollout_buffer
        buffer.rewards += self.intrinsic_reward.update(*map(np.array, zip(*self.transitions, strict=True)))
        buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])
        self.transitions.clear()
        for name, value in self.intrinsic_reward.metrics.items():
            self.logger.record(f"bonus/{name}", value)


def train_agent(env_id="MountainCarContinuous-v0", model="rnd", steps=50_000, seed=0, verbose=1):
    """Train PPO on `env_id` for `steps` steps with the intrinsic reward `model`, and return the agent."""
    torch.manual_seed(seed)
    envs = make_vec_env(env_id, n_envs=8, seed=seed)
    intrinsic_reward = StandaloneBonus(
        model, envs.observation_space, envs.action_space, envs.num_envs, settings={"scale": 10}
    )
    agent = PPO("MlpPolicy", envs, n_steps=256, batch_size=256, use_sde=True, seed=seed, verbose=verbose, device="cpu")
    return agent.learn(steps, IntrinsicRewardCallback(intrinsic_reward))


if __name__ == "__main__":
    train_agent()
