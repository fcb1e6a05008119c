"""The tabular update rules and state encoders, against manually computed values."""

import gymnasium as gym
import numpy as np
import pytest

from wanderlust.agents.tabular.q_table import DiscreteIndexer, QTable, TileCoder, select_greedy_actions
from wanderlust.agents.tabular.settings import MonteCarloSettings, NStepSettings, QTableSettings
from wanderlust.agents.tabular.update_rules import MonteCarloRule, NStepRule, TabularBatch, compute_bellman_backup
from wanderlust.envs.wrappers.action_replay import get_transition_tables
from wanderlust.experience.context import EnvContext

# (state, action, behaviour probability, reward) from state 0 to state 3. The greedy action is 1 in states 1 to 3.
TRAJECTORY = [(0, 0, 0.25, 1), (1, 1, 0.5, 2), (2, 1, 0.8, 4)]


def make_batch(*fields):
    """Return a batch of one step of one environment."""
    return TabularBatch(*(np.array([[field]]) for field in fields))


def train_on_trajectory(trajectory, end_reason=None, **settings):
    """Return each step's updated Q-value. α = γ = ε = ½, so the ε-greedy V is 3, 7 and 14 in states 1 to 3."""
    table = QTable(DiscreteIndexer((4,)), 2)
    table.array[:] = [[0, 0], [0, 4], [4, 8], [8, 16]]
    rule = NStepRule(NStepSettings(alpha=0.5, gamma=0.5, **settings), table, 1)
    for time_step, (state, action, probability, reward) in enumerate(trajectory):
        done = end_reason is not None and time_step == len(trajectory) - 1
        terminated = done and end_reason == "terminated"
        rule.update_table(
            make_batch([state], action, probability, reward, [state + 1], time_step == 0, terminated, done), 0.5
        )
    return [table.array[state, action] for state, action, _, _ in trajectory]


@pytest.mark.parametrize(
    ("step_count", "settings", "expected"),
    [
        (1, {"rule": "expected_sarsa", "off_policy": True}, (1 + 4 / 2) / 2),  # Q-learning
        (1, {"rule": "expected_sarsa"}, (1 + 3 / 2) / 2),
        (1, {"rule": "sarsa"}, 0),  # no update until the next action is known
        (2, {"rule": "sarsa"}, (1 + 4 / 2) / 2),
        (3, {"rule": "sarsa", "n_step": 2}, (1 + 2 / 2 + 8 / 4) / 2),
        (3, {"rule": "sarsa", "n_step": 2, "off_policy": True}, (1 + 2 / 2 + 8 / 4) / 2 / 0.5 / 0.8),
        (2, {"rule": "expected_sarsa", "n_step": 2}, (1 + 2 / 2 + 7 / 4) / 2),
        (2, {"rule": "expected_sarsa", "n_step": 2, "off_policy": True}, (1 + 2 / 2 + 8 / 4) / 2 / 0.5),
        (2, {"rule": "tree_backup", "n_step": 2}, (1 + (3 + 0.75 * (2 + 7 / 2 - 4)) / 2) / 2),
        (2, {"rule": "tree_backup", "n_step": 2, "off_policy": True}, (1 + (2 + 8 / 2) / 2) / 2),
    ],
)
def test_first_update(step_count, settings, expected):
    assert train_on_trajectory(TRAJECTORY[:step_count], **settings)[0] == pytest.approx(expected)


def test_non_greedy_action_cuts_off_policy_trace():
    trajectory = [TRAJECTORY[0], (1, 0, 0.25, 2)]
    assert train_on_trajectory(trajectory, rule="expected_sarsa", n_step=2, off_policy=True)[0] == 0
    assert train_on_trajectory(trajectory, rule="tree_backup", n_step=2, off_policy=True)[0] == (1 + 4 / 2) / 2


@pytest.mark.parametrize("rule", ["sarsa", "expected_sarsa"])
@pytest.mark.parametrize(("end_reason", "targets"), [("terminated", (3, 4, 4)), ("truncated", (4.75, 7.5, 11))])
def test_episode_end_flushes_pending_steps(rule, end_reason, targets):
    expected = [(initial_value + target) / 2 for initial_value, target in zip((0, 4, 8), targets, strict=True)]
    assert train_on_trajectory(TRAJECTORY, end_reason, rule=rule, n_step=5) == expected


@pytest.mark.parametrize(("max_visit_count", "expected"), [(None, (4 + 4 + 10) / 3), (1, (4 + 10) / 2)])
def test_monte_carlo_averages_every_visit(max_visit_count, expected):
    table = QTable(DiscreteIndexer((1,)), 1, initial_value=99)
    rule = MonteCarloRule(MonteCarloSettings(gamma=0.5, most_visits=max_visit_count), table)
    q_values = []
    for reward, episode_start, done in ((2, True, False), (4, False, True), (10, True, True)):
        rule.update_table(make_batch([0], 0, 1, reward, [0], episode_start, done, done), 0)
        q_values.append(table.array.item())
    assert q_values == [99, 4, expected]


def test_greedy_ties_use_lowest_index():
    assert select_greedy_actions(np.array([[0, 1, 1 + 5e-7], [0, 1, 1 + 5e-6]])).tolist() == [1, 2]


def make_tile_coder(**settings):
    return TileCoder(QTableSettings(**settings), EnvContext((2,), (2,), 2, 1, observation_bounds=((0, 4), (-1, 1))))


def test_outermost_bins_are_unbounded():
    rows = make_tile_coder(bins=[4, 2])(np.array([[-9, -9], [1.5, -0.1], [1.5, 0.1], [9, 9]]))
    assert rows.tolist() == [[0], [2], [3], [7]]


def test_tiling_offsets():
    # The position is (0.6, 0.4) in bins. The offsets are (0, 0), (¼, ¾), (½, ½) and (¾, ¼), in grids of 5 × 3.
    tile_coder = make_tile_coder(bins=[4, 2], tilings=4)
    assert tile_coder(np.array([[0.6, -0.6]])).tolist() == [[0, 15 + 1, 30 + 3, 45 + 3]]
    assert tile_coder.row_count == 60


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"low": [0]}, r"low must have 2 values.*got \[0"),
        ({"high": [1, 2, 3]}, r"high must have 2 values.*got \[1"),
        ({"low": [0, 1]}, "low must be below high"),
        ({"bins": [2, 2, 2]}, r"bins must have 1 or 2 values.*got \[2, 2, 2\]"),
    ],
)
def test_invalid_tiling_raises(settings, message):
    with pytest.raises(ValueError, match=message):
        make_tile_coder(**settings)


def test_one_hot_groups_map_to_one_row():
    assert DiscreteIndexer((2, 3))(np.array([[0, 1, 0, 0, 1], [1, 0, 0, 1, 0]])).tolist() == [[5], [1]]


def test_transition_tables_match_taxi():
    env = gym.make("Taxi-v4").unwrapped
    tables = get_transition_tables(env)
    env.reset(seed=0)
    for state, action in np.ndindex(500, 6):
        env.s = state
        assert env.step(action)[:3] == tuple(table[state, action] for table in tables)
    assert get_transition_tables(gym.make("FrozenLake-v1")) is None  # its transitions are stochastic


def test_bellman_backup():
    next_states = np.array([[0, 1], [0, 1]])
    rewards = np.array([[1.0, 2], [3, 4]])
    terminated = np.array([[False, False], [False, True]])
    q_values = np.array([[2.0, 6], [8, 0]])
    assert compute_bellman_backup(q_values, (next_states, rewards, terminated), 0.5).tolist() == [[4, 6], [6, 4]]
