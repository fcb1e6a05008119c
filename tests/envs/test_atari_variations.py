"""Atari modes, difficulties, the full action set and RGB observations."""

import cv2
import numpy as np
import pytest
from ale_py import ALEInterface

from tests.support import compute_fingerprint, make_smoke_config, start_trial
from wanderlust import Experiment
from wanderlust.envs.atari.emulator import get_rom_path
from wanderlust.envs.factory import describe_env
from wanderlust.utils.errors import UserError


def emulate_step(emulator, action):
    """Emulate four frames with `action`, and return the last two RGB screens."""
    screens = []
    for _ in range(4):
        emulator.act(action)
        screens.append(emulator.getScreenRGB())
    return screens[2:]


def render_steps(simulator, actions):
    frames = []
    for action in actions:
        simulator.apply_action(action)
        frames.append(simulator.render_frame().tobytes())
    return frames


@pytest.mark.parametrize(("mode", "difficulty"), [(8, None), (None, 1)])
def test_variation_matches_ale(mode, difficulty):
    actions = [1, 3, 4, 11, 1] * 10
    reference = ALEInterface()
    reference.setFloat("repeat_action_probability", 0)
    reference.loadROM(get_rom_path("Breakout"))
    reference.setMode(mode or 0)
    reference.setDifficulty(difficulty or 0)
    reference.reset_game()
    expected = [emulate_step(reference, action)[-1].tobytes() for action in actions]

    with describe_env("Breakout", mode=mode, difficulty=difficulty, full_actions=True).open_simulator() as simulator:
        snapshot = simulator.save_snapshot()
        assert render_steps(simulator, actions) == expected
        simulator.restore_snapshot(snapshot)
        assert render_steps(simulator, actions) == expected
    # The released emulator must not be reused for the default variation.
    with describe_env("Breakout", full_actions=True).open_simulator() as simulator:
        assert render_steps(simulator, actions) != expected


@pytest.mark.parametrize(("key", "available_values"), [("mode", "0, 1"), ("difficulty", "0, 1, 2, 3")])
def test_unavailable_variation_is_rejected(tmp_path, key, available_values):
    with pytest.raises(UserError, match=f"{key} must be one of {available_values} in Pong, got 7"):
        Experiment(make_smoke_config(tmp_path, "Pong", **{f"env.{key}": 7})).run()
    assert not any(tmp_path.iterdir())


def test_rgb_frames_match_opencv(atari_factory):
    reference = atari_factory("Breakout").core
    reference.reset_game()
    frames = []
    with describe_env("Breakout", colour=True, frame_size=42).open_simulator() as simulator:
        simulator.start_episode()
        for action in [1, 2, 2, 3, 3, 0]:
            screens = emulate_step(reference.emulator, reference.actions[action])
            frames.append(cv2.resize(np.maximum(*screens), (42, 42), interpolation=cv2.INTER_AREA))
            simulator.apply_action(action)
            observation = simulator.compute_observation()
        np.testing.assert_array_equal(observation, np.concatenate(frames[-4:], axis=2).transpose(2, 0, 1))
        np.testing.assert_array_equal(simulator.get_grayscale_screen(), reference.emulator.getScreenGrayscale())


def test_replay_buffer_preserves_rgb_stacks():
    settings = {"env.colour": True, "env.frame_size": 16, "env.count": 1, "dqn.warmup": 1000}
    with start_trial(make_smoke_config(env="Breakout", agent="dqn", model="rnd", **settings)) as trial:
        trial.run_iteration()
        replay_buffer = trial.agent.replayer.buffer
        indices, frame_slots, *_ = replay_buffer.sample(16, 1, 1, np.random.default_rng(0))
        expected = trial.rollout.get_transitions().next_observations.permute(0, 2, 3, 1).numpy()
    assert trial.agent.context.frame_shape == (3, 16, 16)
    next_observations = replay_buffer.frame_store.read_stacks(frame_slots)[16:]
    np.testing.assert_array_equal(next_observations, expected[indices - 1])


def test_resume_with_all_variations(tmp_path):
    env = {"id": "Breakout", "mode": 4, "difficulty": 1, "full_actions": True, "colour": True, "frame_size": 24}
    env |= {"count": 2, "patience": 20}

    def run_training(directory_name, step_count):
        config = make_smoke_config(tmp_path / directory_name, env, model="pixel_count", steps=step_count)
        return compute_fingerprint(Experiment(config).run().folder)

    run_training("resumed", 64)
    assert run_training("resumed", 128) == run_training("uninterrupted", 128)
