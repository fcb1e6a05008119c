"""The environment `Maze`, the level editor and the level files."""

import re

import numpy as np
import pytest

from wanderlust import MultiEnvParallel
from wanderlust.envs.mazes.editor import LevelEditor
from wanderlust.envs.mazes.levels import HELD_OUT_LEVELS, Level, read_levels

LEFT, RIGHT, FORWARD, WAIT = range(4)
LEVEL = Level.from_text("""
    .#..
    .>.G
    ..#.
""")
SYMBOLS = {(1, 0, 0): ".", (2, 5, 0): "#", (8, 1, 0): "G"}


def decode_observation(observation):
    """Return the view as five rows of symbols, and the heading."""
    encodings = (10 * observation[:-4]).round().reshape(-1, 3).tolist()
    symbols = "".join(SYMBOLS[tuple(encoding)] for encoding in encodings)
    return [symbols[start : start + 5] for start in range(0, 25, 5)], observation[-4:].argmax()


def test_view_is_egocentric_and_unoccluded():
    with MultiEnvParallel("Maze", 1, level=LEVEL) as envs:
        observations = [envs.reset(seed=0)[0][0], *(envs.step([RIGHT])[0][0] for _ in range(3))]
    assert [decode_observation(observation) for observation in observations] == [
        (["#####", "#####", "#.G.#", "#..##", "##..#"], 0),
        (["#####", "#####", "#####", ".#..#", "G...#"], 1),
        (["#####", "#####", "#####", "#...#", "#..##"], 2),
        (["#####", "#####", "#####", "#.#..", "#...G"], 3),
    ]


def test_transitions_reward_and_time_limit():
    actions = [LEFT, FORWARD, RIGHT, 3, 4, 5, 6, FORWARD, FORWARD]  # a wall blocks the first move; 3 to 6 are no-ops
    with MultiEnvParallel("Maze", 1, level=LEVEL) as envs:
        initial_observation, _ = envs.reset(seed=0)
        goal_steps = [envs.step([action]) for action in actions]
        idle_steps = [envs.step([WAIT]) for _ in range(250)]

    observations, rewards, terminations, _, infos = zip(*goal_steps, strict=True)
    assert all(np.array_equal(observations[index], initial_observation) for index in (2, 3, 4, 5, 6, 8))
    assert np.ravel(rewards).tolist() == [0] * 8 + [pytest.approx(1 - 0.9 * 9 / 250)]
    assert terminations[-1][0]
    final_view, _ = decode_observation(infos[-1]["final_obs"][0])
    assert final_view[4] == "#.G.#"

    _, rewards, terminations, truncations, _ = zip(*idle_steps, strict=True)
    assert np.ravel(truncations).tolist() == [False] * 249 + [True]
    assert not np.any(rewards)
    assert not np.any(terminations)


def test_each_episode_samples_a_new_level():
    levels = []
    with MultiEnvParallel("Maze", 20, max_steps=1) as envs:
        envs.reset(seed=0)
        for _ in range(10):
            envs.step([WAIT] * 20)
            # Parsing also checks that no wall covers the start or the goal.
            levels += [Level.from_text(state[0]) for state in envs.state_dict()["envs"]]
    assert len(set(levels)) == 200
    assert {level.heading for level in levels} == {0, 1, 2, 3}
    assert np.mean([len(level.walls) for level in levels]) == pytest.approx(169 * (1 - (168 / 169) ** 25), abs=0.3)


def apply_edits(actions, zero_noise=False):
    """Return the 3×3 level that `actions` build, and the observation before each action."""
    editor = LevelEditor(env_count=1, size=3, edit_count=len(actions), noise_size=2, zero_noise=zero_noise)
    editor.reset(0)
    observations = []
    for action in actions:
        observations.append(editor.buffers.observations[0].copy())
        assert not editor.buffers.outcomes["terminated"][0]
        editor.set_actions(slice(None), [action])
        editor.start_step(0)
    assert editor.buffers.outcomes["terminated"][0]
    return editor.get_levels()[0], np.array(observations)


def test_editor_level_and_observations():
    level, observations = apply_edits([8, 5, 0, 4, 1, 1, 8, 0, 3])
    grids, one_hot_steps, noise = np.split(observations, [27, 36], axis=1)
    assert str(level) == "v..\n##.\n..G"
    assert grids[0].tolist() == [1, 0, 0] * 9
    assert grids[4].reshape(9, 3)[[0, 1, 4, 8]].tolist() == [[10, 0, 1], [1, 0, 0], [2, 5, 0], [8, 1, 0]]
    assert np.array_equal(one_hot_steps, np.eye(9))
    assert len(np.unique(noise)) == 18


def test_editor_zero_noise():
    _, observations = apply_edits([8, 5, 0], zero_noise=True)
    assert not observations[:, -2:].any()


def test_editor_resamples_start_on_goal():
    editor = LevelEditor(env_count=200, size=3, edit_count=3, noise_size=0)
    editor.reset(0)
    for _ in range(3):
        editor.set_actions(slice(None), 4)
        editor.start_step(0)
    assert {level.start for level in editor.get_levels()} == set(np.ndindex(3, 3)) - {(1, 1)}


@pytest.mark.parametrize(("text", "expected"), [(">G", 1), (">#G\n...", 4), (">#G\n.#.", None)])
def test_shortest_path_length(text, expected):
    assert Level.from_text(text).compute_shortest_path_length() == expected


def test_held_out_levels_are_solvable():
    levels = set(read_levels(HELD_OUT_LEVELS).values())
    assert len(levels) == 8
    for level in levels:
        assert level.shape == (13, 13)
        assert 15 < level.compute_shortest_path_length() < 110


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_terminator", ["\n", "\r\n", "\r", "  \n"])
def test_level_file_encodings(tmp_path, encoding, line_terminator):
    path = tmp_path / "my level, 2.txt"
    path.write_bytes(f"\n{LEVEL}\n\n".replace("\n", line_terminator).encode(encoding))
    assert read_levels([str(path)]) == {"my level_ 2": LEVEL}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n  >.\n  Gx", "line 3, column 4: invalid symbol 'x'"),
        (">. .\nG...", "line 1, column 3: invalid symbol ' '"),
        (">T\nG.", "line 1, column 2: invalid symbol 'T'"),
        (">..\nG.", "line 2, column 3: every row must have 3 cells, got 2"),
        (">.\n\nG.", "line 2, column 1: every row must have 2 cells, got 0"),
        (">G\n.G", "line 2, column 2: a level must have exactly one goal (G), got 2"),
        ("..\n.G", "line 2, column 3: a level must have exactly one start"),
        ("", "line 1, column 1: a level must have exactly one start"),
        (">G" + "." * 99, "line 1, column 101: a row must have at most 100 cells, got 101"),
        (">\nG\n" + ".\n" * 99, "line 101, column 1: a level must have at most 100 rows, got 101"),
    ],
)
def test_malformed_level_reports_location(tmp_path, text, message):
    path = tmp_path / "malformed.txt"
    path.write_text(text)
    with pytest.raises(ValueError, match=re.escape(f"malformed.txt, {message}")):
        read_levels([str(path)])
