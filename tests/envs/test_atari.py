"""The Atari environment: protocols, scores, RAM annotations and exact restores."""

import collections
import dataclasses
import pickle
from unittest import mock

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tests.support import make_smoke_config, run_python, start_trial
from wanderlust import WrapperHardAtari
from wanderlust.envs.names import HARD_GAMES, get_atari_games, resolve_env_id
from wanderlust.storage.migration import migrate_atari_state
from wanderlust.storage.tensor_files import load_state, save_state
from wanderlust.utils.errors import UserError

NOOP = 0
UP = 2
RIGHT = 3
LEFT = 4
DOWN = 5
JUMP_RIGHT = 11
JUMP_LEFT = 12
# The actions that collect the first key in Montezuma's Revenge, without sticky actions.
KEY_ACTIONS = np.repeat(
    [NOOP, JUMP_RIGHT, UP, JUMP_RIGHT, DOWN, LEFT, JUMP_LEFT, UP, DOWN, UP, JUMP_LEFT],
    [3, 3, 8, 8, 8, 14, 16, 3, 3, 16, 3],
)


@pytest.fixture
def empty_emulator_cache(monkeypatch):
    monkeypatch.setattr("wanderlust.envs.atari.emulator._idle_emulators", collections.deque())


def make_deterministic(env):
    """Disable the sticky actions and no-op starts of `env`, and return it."""
    env._protocol = dataclasses.replace(env._protocol, repeat_action_probability=0.0, max_noops=0)
    return env


def run_steps(env, actions):
    """Return the results of each step, with a hash of its observation, full-size screens and RAM."""
    results = []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        assert observation in env.observation_space
        arrays = observation, env.core.preprocessor.grayscale_screens, env.core.emulator.getRAM()
        results.append((hash(tuple(array.tobytes() for array in arrays)), reward, terminated, truncated, info))
        if terminated or truncated:
            env.reset()
    return results


def collect_rewards(env, actions):
    """Return (reward, score) for each step in which either is nonzero."""
    steps = (env.step(action) for action in actions)
    return [(reward, info["score"]) for _, reward, _, _, info in steps if reward or info["score"]]


@pytest.mark.parametrize("game", HARD_GAMES)
def test_gymnasium_env_checker(atari_factory, game):
    env = atari_factory(game, frame_size=64, render_mode="rgb_array")
    check_env(env, skip_render_check=True)
    observation, _ = env.reset(seed=0)
    assert observation.shape == (4, 64, 64)
    assert observation.dtype == np.uint8
    assert observation.any()
    assert env.render().shape[1:] == (160, 3)


@pytest.mark.parametrize("parameter", ["frame_size", "max_steps", "patience"])
def test_nonpositive_parameter_is_rejected(parameter):
    with pytest.raises(UserError, match=f"{parameter} must be >= 1, got 0"):
        WrapperHardAtari("Pong", **{parameter: 0})


def test_every_game_restores_exactly():
    assert len(get_atari_games()) > 100
    for game in get_atari_games():
        env = WrapperHardAtari(game, frame_size=16)
        env.reset(seed=0)
        actions = np.random.default_rng(0).integers(env.action_space.n, size=16)
        start_state = env.state_dict()
        expected_from_start = run_steps(env, actions[:10])
        middle_state = env.state_dict()
        expected_from_middle = run_steps(env, actions[10:])

        env.load_state_dict(start_state)  # into an emulator that has already run
        assert run_steps(env, actions[:4]) == expected_from_start[:4], game
        env.reset(seed=0)  # equivalent to reloading the ROM
        env.load_state_dict(middle_state)
        assert run_steps(env, actions[10:]) == expected_from_middle, game


@pytest.mark.usefixtures("empty_emulator_cache")
@pytest.mark.parametrize("game", ["Qbert", "Tetris", "TicTacToe3D", "VideoCheckers", "Trondead"])
def test_restore_with_irregular_frames(atari_factory, game):
    env = atari_factory(game, max_steps=90)
    restored_env = atari_factory(game, max_steps=90)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=103)
    states = []
    expected = []
    for action in actions:
        states.append(env.state_dict())
        expected += run_steps(env, [action])
    for step in [50, *np.random.default_rng(0).permutation(100)]:  # step 50 is loaded into an unused emulator
        restored_env.load_state_dict(states[step])
        assert run_steps(restored_env, actions[step : step + 3]) == expected[step : step + 3], step
        np.testing.assert_equal(restored_env.state_dict(), states[step + 3])


def test_golf_restore_preserves_strokes(atari_factory):
    original_env = atari_factory("MiniatureGolf")
    restored_env = atari_factory("MiniatureGolf")
    original_env.reset(seed=0)
    run_steps(original_env, np.random.default_rng(0).integers(18, size=200))
    restored_env.load_state_dict(original_env.state_dict())
    for env in (original_env, restored_env):
        run_steps(env, [NOOP])
        env.core.emulator.setRAM(47, 2)  # advances to the second hole, which scores the first
    assert restored_env.step(NOOP)[4]["score"] == original_env.step(NOOP)[4]["score"] != 0


def test_state_size_is_bounded(atari_factory):
    env = atari_factory("MontezumaRevenge")
    env.reset(seed=0)
    run_steps(env, [NOOP] * 203)
    keyframe = env.state_dict()["lead_up"]
    assert len(keyframe["actions"]) < 32
    assert len(keyframe["emulator"]) < 8_000


@pytest.mark.usefixtures("empty_emulator_cache")
def test_state_without_keyframe_loads(atari_factory):
    env = atari_factory("Qbert")
    restored_env = atari_factory("Qbert")  # a new Qbert emulator is in the middle of a frame
    env.reset(seed=0)
    run_steps(env, [NOOP] * 60)
    state = env.state_dict()
    del state["lead_up"]
    restored_env.load_state_dict(migrate_atari_state(state))
    assert run_steps(restored_env, [RIGHT] * 20) == run_steps(env, [RIGHT] * 20)


@pytest.mark.usefixtures("empty_emulator_cache")
def test_closed_emulators_are_reused(monkeypatch):
    load_rom = mock.Mock(wraps=ale_py.ALEInterface.loadROM)
    monkeypatch.setattr(ale_py.ALEInterface, "loadROM", lambda emulator, path: load_rom(emulator, path))
    results = []
    for _ in range(2):
        with WrapperHardAtari("Qbert", frame_size=16) as env:
            env.reset(seed=0)
            results.append(run_steps(env, [RIGHT, DOWN] * 30))
        with start_trial(make_smoke_config(env="Qbert", model="baseline", **{"env.count": 2})):
            pass
    assert load_rom.call_count == 2  # the maximum number of simultaneously open environments
    assert results[0] == results[1]


def test_key_score_with_counter_overflow(atari_factory):
    env = make_deterministic(atari_factory("MontezumaRevenge", protocol="rnd2018"))
    env.reset(seed=0)
    for address, digits in {19: 0x99, 20: 0x99, 21: 0x50}.items():
        env.core.emulator.setRAM(address, digits)
    assert collect_rewards(env, KEY_ACTIONS) == [(1, 999_950), (1, 100)]


@pytest.mark.parametrize(
    ("game", "ale_score", "expected"),
    [
        ("Asterix", -999_500, 500),
        ("Alien", -99_990, 10),
        ("Tutankham", -9_998, 2),
        ("Defender", -99_985_000, 15_000),
        ("Skiing", -9_507, -9_507),
        ("PrivateEye", -1000, -1000),
        ("JourneyEscape", -2000, -2000),
        ("Pitfall", -100, -100),
    ],
)
def test_score_overflow_correction(atari_factory, game, ale_score, expected):
    env = atari_factory("MontezumaRevenge")  # the correction depends only on the name, so one ROM suffices
    env.reset(seed=0)
    env.core.game = game
    with mock.patch.object(env.core.emulator, "act", side_effect=[0, ale_score, 0, 0]):
        assert env.step(NOOP)[4]["score"] == expected


@pytest.mark.parametrize(
    "name",
    [
        "MontezumaRevenge",
        "montezuma_revenge",
        "montezuma",
        "ALE/MontezumaRevenge-v5",
        "Montezuma's Revenge",
        "MontezumaRevengeNoFrameskip-v4",
        "ale/montezumarevenge-V5",
        " MONTEZUMA REVENGE ",
    ],
)
def test_game_name_variants_resolve(name):
    gym.register_envs(ale_py)
    assert resolve_env_id(name) == "MontezumaRevenge"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Montezooma", "MontezumaRevenge"),
        ("os:Env-v0", "would import"),
        ("cartpole", "CartPole-v1"),
        ("Pong-ram-v4", "unknown"),
    ],
)
def test_invalid_env_id_is_rejected(name, message):
    with pytest.raises(ValueError, match=message):
        resolve_env_id(name)


def test_time_limit_is_18000_frames(atari_factory):
    env = atari_factory("MontezumaRevenge")
    env.reset(seed=0)
    start_frame = env.core.emulator.getEpisodeFrameNumber()
    done_flags = [env.step(NOOP)[2:4] for _ in range(4500)]
    assert done_flags == [(False, False)] * 4499 + [(False, True)]
    assert env.core.emulator.getEpisodeFrameNumber() - start_frame == 18_000


@pytest.mark.parametrize("protocol", ["snd2023", "rnd2018", "machado2018", "atari100k"])
def test_positive_reward_clipping(atari_factory, protocol):
    env = make_deterministic(atari_factory("MontezumaRevenge", protocol=protocol))
    env.reset(seed=0)
    assert collect_rewards(env, KEY_ACTIONS) == [(1.0, 100.0)]


@pytest.mark.parametrize(("protocol", "expected"), [("snd2023", 0.0), ("rnd2018", -1.0), ("machado2018", -1.0)])
def test_negative_reward_clipping(atari_factory, protocol, expected):
    env = atari_factory("Pong", protocol=protocol)
    env.reset(seed=0)
    assert {reward for reward, score in collect_rewards(env, [NOOP] * 150) if score == -1} == {expected}


@pytest.mark.parametrize("game", ["MontezumaRevenge", "Venture"])  # Venture's sprites flicker
def test_observations_match_gymnasium(atari_factory, game):
    gym.register_envs(ale_py)
    reference = gym.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0.0)
    reference = gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(reference, noop_max=0), 4)
    env = make_deterministic(atari_factory(game, frame_size=84))
    np.testing.assert_array_equal(env.reset(seed=0)[0], reference.reset(seed=0)[0])
    for action in np.random.default_rng(0).integers(18, size=150):
        np.testing.assert_array_equal(env.step(action)[0], reference.step(action)[0])


def test_sticky_actions_are_sampled_per_frame(atari_factory):
    env = atari_factory("MontezumaRevenge")
    env.reset(seed=0)
    requested_actions = np.array([RIGHT, LEFT] * 2000)
    applied_actions = []

    def record_action(action):
        applied_actions.append(action.value)
        return 0

    with mock.patch.object(env.core.emulator, "emulate_frame", record_action):
        for action in requested_actions:
            env.step(action)
    is_repeated = np.reshape(applied_actions, (-1, 4)) != requested_actions[:, None]
    np.testing.assert_allclose(is_repeated.mean(0), 0.25 ** np.arange(1, 5), atol=0.02)


@pytest.mark.parametrize(
    ("game", "expected"),
    [("MontezumaRevenge", 1), ("Pitfall", 196), ("Venture", 8), ("PrivateEye", 0), ("Solaris", None)],
)
def test_start_room(atari_factory, game, expected):
    env = atari_factory(game)
    env.reset(seed=0)
    assert env.step(NOOP)[4].get("room") == expected


@pytest.mark.parametrize(
    ("game", "action", "expected"), [("Pitfall", LEFT, [196, 226]), ("PrivateEye", RIGHT, [0, 1, 2])]
)
def test_probe_reports_room_changes(atari_factory, game, action, expected):
    env = make_deterministic(atari_factory(game))
    env.reset(seed=0)
    visited_rooms = dict.fromkeys(env.step(action)[4]["room"] for _ in range(300))
    assert list(visited_rooms)[: len(expected)] == expected


def step_until_life_loss(env):
    """Return `terminated` and `info` of the step in which the player of Montezuma's Revenge first loses a life."""
    env.reset(seed=0)
    while True:
        _, _, terminated, _, info = env.step(JUMP_LEFT)
        if info["lives"] != 6:
            return terminated, info


def test_life_loss_is_not_terminal_by_default(atari_factory):
    terminated, _ = step_until_life_loss(atari_factory("MontezumaRevenge", protocol="snd2023"))
    assert not terminated


def test_life_loss_is_terminal_in_atari100k(atari_factory):
    env = atari_factory("MontezumaRevenge", protocol="atari100k")
    terminated, info = step_until_life_loss(env)
    assert terminated
    assert not info["game_over"]
    assert env.reset()[1]["lives"] == 5
    assert env.reset(seed=0)[1]["lives"] == 6


# Runs in this process for the expected digest, and in a new process for the actual one.
DIGEST_SOURCE = """
import hashlib
import numpy as np

def compute_digest(env):
    digest = hashlib.sha256()
    for action in np.random.default_rng(2).integers(18, size=400):
        observation, reward, terminated, truncated, info = env.step(action)
        digest.update(observation.tobytes() + repr((reward, terminated, truncated, info)).encode())
        if terminated or truncated:
            env.reset()
    return digest.hexdigest()
"""


def test_restore_in_new_process(atari_factory, tmp_path):
    namespace = {}
    exec(DIGEST_SOURCE, namespace)
    options = {"frame_size": 32, "max_steps": 400}
    states = {}
    expected = []
    for game in ("MontezumaRevenge", "Solaris"):
        env = atari_factory(game, **options)
        env.reset(seed=3)
        run_steps(env, np.random.default_rng(1).integers(18, size=137))
        save_state(tmp_path / game, env.state_dict())
        states[game] = load_state(tmp_path / game)
        expected.append(namespace["compute_digest"](env))
    states_path = tmp_path / "states.pickle"  # the new process can read a pickle without importing torch
    states_path.write_bytes(pickle.dumps(states))
    script = f"""
import pathlib, pickle
from wanderlust import WrapperHardAtari
for game, state in pickle.loads(pathlib.Path({str(states_path)!r}).read_bytes()).items():
    env = WrapperHardAtari(game, **{options!r})
    env.load_state_dict(state)
    print(compute_digest(env))
"""
    assert run_python(DIGEST_SOURCE + script).split() == expected
