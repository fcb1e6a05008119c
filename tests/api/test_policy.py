"""`load_policy`, and the policy and environment that it provides."""

import re
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from tests.support import AGENTS, ROOT, SMALL_FRAMES, make_smoke_config, read_all_files, start_trial
from wanderlust import Experiment, load_policy
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.tensor_files import load_state, save_state

STORED_RUNS = ROOT / "tests" / "stored" / "format-1"
ONE_AGENT_PER_TYPE = list({id(spec.agent_type): name for name, spec in get_agent_specs().items()}.values())


def save_untrained_agent(output_directory, env, **overrides):
    """Write a run directory with untrained weights, and return its path and the agent."""
    config = make_smoke_config(output_directory, env, **{"model": "baseline"} | overrides)
    run_directory = RunDirectory(config.directory)
    run_directory.path.mkdir(parents=True)
    with start_trial(config) as trial:
        for tensor in trial.agent.state_dict().values():
            if tensor.is_floating_point():
                tensor += torch.rand(tensor.shape) / 50  # breaks the ties in a zero-initialised Q-table
        run_directory.write_config(config)
        run_directory.update_meta(state="finished")
        save_state(run_directory.weights_path, trial.agent.state_dict())
    return run_directory.path, trial.agent


def load_untrained_policy(output_directory, env, **overrides):
    run_path, _ = save_untrained_agent(output_directory, env, **overrides)
    return load_policy(run_path)


def collect_observations(policy, observation_count):
    with policy.make_env() as env:
        env.action_space.seed(0)
        observations = [env.reset(seed=0)[0]]
        while len(observations) < observation_count:
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            observations.append(env.reset()[0] if terminated or truncated else observation)
    return np.stack(observations)


@pytest.mark.parametrize(
    ("env", "overrides"),
    [
        *(("SparseMaze" if name == "go_explore" else AGENTS[name], {"agent": name}) for name in ONE_AGENT_PER_TYPE),
        *(("SparseMaze", {"model": model}) for model in ("rnd", "sr_rnd", "dop")),
        ("Collect-v0", {"env.agents": 2}),
    ],
    ids=str,
)
def test_act_matches_evaluation_policy(tmp_path, env, overrides):
    run_path, agent = save_untrained_agent(tmp_path, env, **overrides)
    policy = load_policy(run_path, device="cpu")
    observations = collect_observations(policy, 8)
    episode_starts = torch.ones(8, dtype=torch.bool)
    policy_fn = next(iter(agent.get_policies().values()))
    torch.manual_seed(1)
    with torch.no_grad():
        outputs = policy_fn(torch.from_numpy(observations), agent.create_recurrent_state(8), episode_starts)
    expected_actions = policy._env_descriptor.convert_actions(outputs["action"].numpy())
    torch.manual_seed(1)
    assert np.allclose(policy.act(observations), expected_actions, atol=1e-6)

    policy.reset()
    greedy_actions = policy.act(observations, greedy=True)
    if overrides.get("agent") != "iqn":  # iqn samples its quantile fractions
        policy.reset()
        assert np.array_equal(policy.act(observations, greedy=True), greedy_actions)
    policy.reset()
    assert policy.action_space.contains(policy.act(observations[0]))


@pytest.mark.parametrize(
    ("env", "overrides"),
    [("CartPole-v1", {"ppo.greedy": True}), ("Pendulum-v1", {"agent": "sac"})],
)
def test_greedy_false_samples_actions(tmp_path, env, overrides):
    policy = load_untrained_policy(tmp_path, env, **overrides)
    observations = collect_observations(policy, 1).repeat(40, axis=0)
    assert np.ptp(policy.act(observations)) < 1e-4 < np.ptp(policy.act(observations, greedy=False))


def test_greedy_true_disables_epsilon(tmp_path):
    policy = load_untrained_policy(tmp_path, "CartPole-v1", agent="dqn", dqn={"eval_epsilon": 1.0})
    observations = collect_observations(policy, 1).repeat(40, axis=0)
    assert len(set(policy.act(observations))) == 2
    assert len(set(policy.act(observations, greedy=True))) == 1


def test_recurrent_state_resets_per_row(tmp_path):
    policy = load_untrained_policy(tmp_path, "Pendulum-v1", ppo={"memory": "gru", "separate": False, "greedy": True})
    observations = collect_observations(policy, 1).repeat(2, axis=0)
    first_actions = policy.act(observations)
    second_actions = policy.act(observations)
    policy.reset([True, False])
    third_actions = policy.act(observations)
    assert third_actions[0] == first_actions[0] != second_actions[0]
    assert third_actions[1] not in (first_actions[1], second_actions[1])
    with pytest.raises(ValueError, match="batch size of the recurrent state, 2, got 1"):
        policy.act(observations[0])
    with pytest.raises(ValueError, match="mask must be 2 booleans"):
        policy.reset([0, 1])
    policy.reset()
    assert policy.act(observations[0]) == pytest.approx(first_actions[0], abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("env_id", ["SparseMaze", "Maze", "Taxi-v4"])
def test_env_passes_gymnasium_checker(tmp_path, env_id):
    policy = load_untrained_policy(tmp_path, env_id)
    with policy.make_env() as env:
        check_env(env, skip_render_check=True)
    with policy.make_env(render_mode="rgb_array") as env:
        env.reset(seed=0)
        assert env.render().std() > 0


def test_env_returns_final_observation(tmp_path):
    with load_untrained_policy(tmp_path, "Counter-v0").make_env() as env:
        env.reset(seed=0)
        env.step(0)
        observation, reward, terminated, truncated, _ = env.step(1)
        assert (observation[1:].tolist(), reward, terminated, truncated) == ([1, 2], 2, True, False)
        with pytest.raises(gym.error.ResetNeeded):
            env.step(0)


def test_atari_episode_ends_at_game_over(tmp_path):
    """Neither a lost life nor the no-progress timeout ends the episode."""
    overrides = {"env.protocol": "atari100k", "env.patience": 3, "env.max_steps": 999, "env.count": 1, **SMALL_FRAMES}
    with load_untrained_policy(tmp_path, "Breakout", **overrides).make_env() as env:
        observation, _ = env.reset(seed=0)
        step_count = 0
        done = False
        while not done:
            _, _, terminated, truncated, info = env.step(1)  # FIRE, without moving the paddle
            step_count += 1
            done = terminated or truncated
    assert observation.shape == (4, 28, 28)
    assert terminated
    assert info["game_over"]
    assert step_count > 60  # one life lasts about 25 steps


def test_level_and_policy_are_selectable():
    def count_initial_observations(env):
        return len({env.reset(seed=seed)[0].tobytes() for seed in range(5)})

    policy = load_policy(STORED_RUNS / "Maze" / "paired-baseline-smoke", policy="antagonist")
    assert policy._policy_name == "antagonist"
    with policy.make_env(level="Rooms") as fixed_level_env, policy.make_env() as random_level_env:
        assert count_initial_observations(fixed_level_env) == 1
        assert count_initial_observations(random_level_env) > 1


def test_loads_final_best_or_checkpoint(tmp_path):
    """Loading also leaves the run directory and torch's RNG state unchanged."""
    run_directory = RunDirectory(Experiment(make_smoke_config(tmp_path, model="rnd", steps=256)).run().folder)
    weight_name = "heads.actor.0.weight"
    best_state = load_state(run_directory.best_weights_path)
    save_state(run_directory.best_weights_path, best_state | {weight_name: torch.zeros_like(best_state[weight_name])})
    checkpoint_path = run_directory.checkpoints.list_paths()[0]
    initial_files = read_all_files(tmp_path)
    rng_state = torch.get_rng_state()

    final_agent = load_policy(run_directory.path.parent)._agent
    best_agent = load_policy(run_directory.path, best=True)._agent
    checkpoint_agent = load_policy(checkpoint_path)._agent

    assert final_agent.state_dict()[weight_name].equal(load_state(run_directory.weights_path)[weight_name])
    assert not final_agent.get_motivation_trainers()
    assert not best_agent.state_dict()[weight_name].any()
    assert checkpoint_agent.state_dict()[weight_name].equal(
        load_state(checkpoint_path)["agent"]["weights"][weight_name]
    )
    assert read_all_files(tmp_path) == initial_files
    assert torch.get_rng_state().equal(rng_state)


def test_invalid_arguments_raise(tmp_path):
    run_path, _ = save_untrained_agent(tmp_path, "SparseMaze")
    policy = load_policy(run_path)
    shutil.copytree(run_path, run_path.with_name("seed-1"))
    for invalid_call, message in [
        (lambda: load_policy(tmp_path), "holds 2 trials"),
        (lambda: load_policy(run_path, best=True), "no best.safetensors"),
        (lambda: load_policy(run_path / "agent.safetensors", best=True), "got the weights file"),
        (lambda: load_policy(run_path, policy="passive"), "unknown policy"),
        (lambda: policy.act(np.zeros((32, 32, 1), np.uint8)), r"of shape \(1, 32, 32\)"),
        (lambda: policy.act(np.zeros((1, 32, 32))), "must be a uint8 image"),
        (lambda: policy.make_env(level="Rooms"), "environment Maze"),
        (lambda: policy.make_env(render_mode="human"), "rgb_array"),
    ]:
        with pytest.raises(ValueError, match=message):
            invalid_call()


def test_manual_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    markdown = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    *code_blocks, optuna_excerpt = re.findall(r"```python\n(.*?)```", markdown, re.DOTALL)
    namespace = {}
    for code_block in code_blocks:
        exec(code_block, namespace)
    assert namespace["total"] > 0
    assert namespace["actions"].shape == (8,)
    assert namespace["result"].stopped
    assert optuna_excerpt in (ROOT / "examples" / "optuna_pruning.py").read_text(encoding="utf-8")
