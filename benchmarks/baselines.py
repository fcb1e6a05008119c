"""Other libraries, configured for the same workloads."""

import itertools
import statistics
import time
from typing import Any

import ale_py
import gymnasium as gym

from benchmarks.common import GAME
from benchmarks.environments import measure_environment_rates
from wanderlust import MultiEnvParallel
from wanderlust.agents.dqn.settings import DQNSettings
from wanderlust.config.config import Config
from wanderlust.utils.host import disable_malloc_trimming


def make_gymnasium_env() -> gym.Env[Any, Any]:
    gym.register_envs(ale_py)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = gym.make(f"ALE/{GAME}-v5", frameskip=1, repeat_action_probability=0.25, max_num_frames_per_episode=18_000)
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env, noop_max=0), 4)


def compare_environment_rates(env_count: int, repeat_count: int) -> dict[str, float]:
    """Return the steps per second of each vector environment of size `env_count`, under random actions."""
    other_envs = {
        "MultiEnvParallel, bicubic to 96 × 96": MultiEnvParallel(GAME, env_count, frame_size=96, resize="bicubic"),
        "AsyncVectorEnv": gym.vector.AsyncVectorEnv([make_gymnasium_env] * env_count, context="fork"),
    }
    return measure_environment_rates(env_count, seconds=0.7, round_count=3 * repeat_count, **other_envs)


def measure_sb3_ppo_rate(config: Config, repeat_count: int, tune_allocator: bool) -> float:
    """Return the steps per second of SB3's PPO. With one more layer in each head, NatureCNN equals `nature`."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import SubprocVecEnv

    if tune_allocator:
        disable_malloc_trimming()
    ppo = config.ppo
    iteration_steps = config.env.count * config.ppo.rollout
    assert ppo.minibatch and ppo.clip
    envs = SubprocVecEnv([make_gymnasium_env] * config.env.count, start_method="fork")
    model = PPO(
        "CnnPolicy",
        envs,
        learning_rate=ppo.lr,
        n_steps=ppo.rollout,
        batch_size=ppo.minibatch,
        n_epochs=ppo.epochs,
        gamma=ppo.gamma,
        clip_range=ppo.clip,
        ent_coef=ppo.entropy,
        normalize_advantage=False,
        policy_kwargs={"net_arch": {"pi": [512], "vf": [512]}, "activation_fn": torch.nn.ReLU},
        device=config.run.device,
    )
    return _measure_throughput(model, iteration_steps, repeat_count)


def measure_sb3_dqn_rate(config: Config, repeat_count: int) -> float:
    """Return the steps per second of SB3's DQN. It clips gradients, so `config` must set `max_grad_norm` too."""
    from stable_baselines3 import DQN

    settings = config.learner
    assert (
        isinstance(settings, DQNSettings) and settings.target_every and settings.max_grad_norm and config.env.count == 1
    )
    model = DQN(
        "CnnPolicy",
        make_gymnasium_env(),
        learning_rate=settings.lr,
        buffer_size=settings.capacity,
        learning_starts=settings.warmup,
        batch_size=settings.minibatch,
        train_freq=settings.update_every,
        target_update_interval=settings.target_every,
        exploration_initial_eps=settings.epsilon,
        exploration_final_eps=settings.epsilon,
        max_grad_norm=settings.max_grad_norm,
        device=config.run.device,
    )
    return _measure_throughput(model, settings.rollout, repeat_count)


def _measure_throughput(model: Any, iteration_steps: int, repeat_count: int) -> float:
    model.learn(iteration_steps)  # warm-up
    timestamps = [time.perf_counter()]
    for _ in range(repeat_count):
        model.learn(iteration_steps, reset_num_timesteps=False)
        timestamps.append(time.perf_counter())
    model.get_env().close()
    return statistics.median(iteration_steps / (end - start) for start, end in itertools.pairwise(timestamps))
