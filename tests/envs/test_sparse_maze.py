"""The maze dynamics, SparseMaze and NoisyMaze."""

import collections
import contextlib

import numpy as np
import pytest

from wanderlust import MultiEnvParallel
from wanderlust.envs.mazes.dynamics import MazeDynamics
from wanderlust.envs.mazes.levels import MAZES, Level
from wanderlust.envs.mazes.sparse_maze import MAX_STEPS, SWITCH_CHANNEL
from wanderlust.envs.pool import EnvPool

EAST = 0
WEST = 2


def compute_next_cell(level, cell, heading):
    """Return the cell after one forward move. This is the scalar reference for `MazeDynamics`."""
    y, x = cell
    target = [(y, x + 1), (y + 1, x), (y, x - 1), (y - 1, x)][heading]
    in_bounds = 0 <= target[0] < level.shape[0] and 0 <= target[1] < level.shape[1]
    return target if in_bounds and target not in level.walls else cell


def find_shortest_path(level):
    """Return the actions from the start to the goal, by breadth-first search."""
    paths = {level.start: []}
    queue = collections.deque([level.start])
    while (cell := queue.popleft()) != level.goal:
        for heading in range(4):
            if (next_cell := compute_next_cell(level, cell, heading)) not in paths:
                paths[next_cell] = [*paths[cell], heading]
                queue.append(next_cell)
    return paths[cell]


def test_dynamics_match_scalar_reference():
    levels = [Level.from_text(text) for text in (">.#\n..G", "G#.\n.^.", "#v#\n.G.")]
    dynamics = MazeDynamics(levels)
    expected_cells = [level.start for level in levels]
    for headings, move_samples in np.random.default_rng(0).integers(4, size=(300, 2, 3)):
        move_mask = move_samples > 0
        at_goal = dynamics.step(headings, move_mask)
        for row, level in enumerate(levels):
            if move_mask[row]:
                expected_cells[row] = compute_next_cell(level, expected_cells[row], headings[row])
            assert tuple(dynamics.positions[row]) == expected_cells[row]
            assert dynamics.headings[row] == headings[row]
            assert at_goal[row] == (expected_cells[row] == level.goal)


@pytest.mark.parametrize("env_id", MAZES)
def test_level_text_round_trip(env_id):
    assert Level.from_text(str(MAZES[env_id]), allow_tv=True) == MAZES[env_id]


@pytest.mark.parametrize("env_id", MAZES)
def test_optimal_path_crosses_every_room(env_id):
    actions = find_shortest_path(MAZES[env_id])
    with MultiEnvParallel(env_id, 1) as envs:
        initial_observation, _ = envs.reset(seed=0)
        steps = [envs.step([action]) for action in actions]
    observations, rewards, terminations, _, infos = zip(*steps, strict=True)
    assert len(actions) < MAX_STEPS / 2
    assert np.ravel(rewards).tolist() == [0] * (len(actions) - 1) + [1]
    assert terminations[-1][0]
    assert list(dict.fromkeys(info["room"][0] for info in infos)) == [0, 1, 2, 5, 4]
    assert len({observation.tobytes() for observation in observations}) == len(actions)  # no state aliasing
    np.testing.assert_array_equal(observations[-1], initial_observation)


def test_random_policy_gets_no_reward():
    with contextlib.closing(EnvPool("SparseMaze", 1000, 0, timeout=120)) as pool:
        pool.reset(0)
        for actions in np.random.default_rng(0).integers(5, size=(600, 1000)):
            pool.set_actions(slice(None), actions)
            pool.step()
            assert not pool.buffers.outcomes["reward"].any()


@pytest.mark.parametrize(("env_id", "expected_frame_count"), [("SparseMaze", 1), ("NoisyMaze", 11)])
def test_only_switch_action_changes_tv(env_id, expected_frame_count):
    with MultiEnvParallel(env_id, 1) as envs:
        frames = [envs.reset(seed=0)[0], *(envs.step([SWITCH_CHANNEL])[0] for _ in range(10))]
        envs.step([EAST])
        frame_after_moves = envs.step([WEST])[0]
    assert len({frame.tobytes() for frame in frames}) == expected_frame_count
    np.testing.assert_array_equal(frame_after_moves, frames[-1])
