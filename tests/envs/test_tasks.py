import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from wanderlust import MultiEnvParallel
from wanderlust.envs.names import resolve_env_id


@pytest.mark.filterwarnings("ignore:.*(infinity|different from the unwrapped)")
@pytest.mark.parametrize("env_id", ["Collect-v0", "MemoryGame-v0", "Pixels/CartPole-v1", "MinAtar/Seaquest-v1"])
def test_task_passes_env_checker(env_id):
    check_env(gym.make(f"wanderlust.envs.tasks:{env_id}", render_mode="rgb_array").unwrapped, skip_render_check=True)
    assert resolve_env_id(env_id.lower().rpartition("-")[0] if "Pixels" not in env_id else env_id.lower()) == env_id


def make_collect_env(targets, positions):
    env = gym.make("Collect-v0", agents=len(targets)).unwrapped
    env.reset(seed=0)
    env.targets = targets
    env.positions = positions
    return env


def test_collect_dynamics_and_distance_reward():
    env = make_collect_env([[9.0, 0.0]], [[0.0, 0.0]])
    observation, reward, *_ = [env.step(2) for _ in range(6)][-1]
    assert observation.tolist() == [9, 0, (1 + 2 + 3 + 4 + 4 + 4) / 8, 0, 0.5, 0]
    assert reward == pytest.approx(1 - (9 - 2.25 - 1) / 10)


def test_collect_target_reward_and_time_limit():
    env = make_collect_env([[0.5, 0.0]], [[0.0, 0.0]])
    steps = [env.step(0) for _ in range(250)]
    assert [step[1] for step in steps[:10]] == [1] * 9 + [51] and steps[9][0][0] != 0.5
    assert [step[3] for step in steps] == [False] * 249 + [True]


def test_collect_per_agent_rewards():
    _, reward, _, _, info = make_collect_env([[-3.0, 0.0], [0.0, 6.0]], [[0.0, 0.0], [0.5, 0.0]]).step([0, 0])
    assert info["rewards"] == pytest.approx([0.8 + 0.5 - 1, -1]) and reward == pytest.approx(-0.35)


def test_memory_game_rewards():
    env = gym.make("MemoryGame-v0", cards=4).unwrapped
    env.reset(seed=0)
    env.symbols = [0, 1, 0, 1]
    steps = [env.step(action) for action in (1, 0, 0, 1, 3, 0, 2)]
    assert [step[0].tolist() for step in steps] == [[0, 0], [1, 1], [2, 0], [0, 0], [2, 0], [3, 1], [1, 1]]
    assert [step[1:3] for step in steps] == [(-1, False)] * 3 + [(2, False), (-1, False), (-1, False), (2, True)]
    env.reset()
    assert [env.step(1)[3] for _ in range(8)] == [False] * 7 + [True]


def test_pixels_frame_stack_and_action_repeat():
    with MultiEnvParallel("Pixels/CartPole-v1", 1, workers=0, frame_size=40, repeat=2, render_mode="rgb_array") as envs:
        (initial_stack,), _ = envs.reset(seed=0)
        (final_stack,), (reward,), *_ = [envs.step([1]) for _ in range(2)][-1]
        (screen,) = envs.render()
    assert reward == 2
    assert (initial_stack == initial_stack[0]).all()
    assert np.array_equal(final_stack[0], initial_stack[0])
    expected = (screen @ [0.299, 0.587, 0.114]).reshape(40, 10, 40, 15).mean((1, 3))
    np.testing.assert_allclose(final_stack[2], expected, atol=1)


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "Pendulum-v1", "Taxi-v4", "MinAtar/Asterix-v1", "Maze", "Collect-v0"]
)
def test_state_dict_round_trip(env_id):
    with (
        MultiEnvParallel(env_id, 3, workers=0, max_steps=17) as source,
        MultiEnvParallel(env_id, 3, workers=0, max_steps=17) as restored,
    ):
        source.reset(seed=0)
        source.action_space.seed(0)
        for step_count in (5, 40):
            for _ in range(step_count):
                source.step(source.action_space.sample())
            restored.load_state_dict(source.state_dict())
            for actions in (source.action_space.sample() for _ in range(30)):
                np.testing.assert_equal(source.step(actions)[:4], restored.step(actions)[:4])
