"""Seeded runs under the quick preset reach a score threshold."""

import pytest

from benchmarks import agents as agent_benchmark
from benchmarks import mazes as maze_benchmark

SEED = 100


@pytest.mark.parametrize(
    ("task", "agent", "min_score"),
    [
        ("CartPole", "c51", 450),
        ("CartPole", "reinforce_baseline", 450),
        ("Pendulum", "ddpg", -250),
        ("MountainCar", "sarsa", -115),
        ("Taxi", "value_iteration", 7),
    ],
)
def test_agent_reaches_score(task, agent, min_score):
    assert agent_benchmark.run_case((task, agent, SEED))["score"] >= min_score


def test_sparse_maze_needs_intrinsic_reward():
    """RND needs 40k to 100k steps, so the budget has a wide margin for the rounding differences between CPUs."""
    rnd_result = maze_benchmark.run_case(("fp32", "SparseMaze", "rnd", 4), steps="400k")
    baseline_result = maze_benchmark.run_case(("fp32", "SparseMaze", "baseline", 4), steps=rnd_result["steps"])
    assert rnd_result["solved"]
    assert baseline_result["first_reward_step"] is None
