"""In the games with a fixed start, restoring the cached snapshot is equivalent to emulating a reset."""

import numpy as np
import pytest

from wanderlust.envs.atari.emulator import FIXED_START_GAMES, Emulator


def read_outputs(emulator):
    arrays = emulator.getScreen(), emulator.getScreenGrayscale(), emulator.getScreenRGB(), emulator.getRAM()
    return [array.tobytes() for array in arrays], emulator.lives(), emulator.game_over()


@pytest.mark.parametrize("game", sorted(FIXED_START_GAMES))
def test_restored_start_matches_emulated_reset(game, monkeypatch):
    emulator = Emulator(game)
    reference = Emulator(game)
    emulator.start_episode()
    monkeypatch.setattr(emulator, "reset_game", lambda: pytest.fail("reset_game was called a second time"))
    actions = emulator.getMinimalActionSet()
    rng = np.random.default_rng(0)
    for step_count in (0, 1, 30, 400, 3, 100):
        emulator.start_episode()
        reference.reset_game()
        assert read_outputs(emulator) == read_outputs(reference)
        for index in rng.integers(len(actions), size=step_count).repeat(4):
            assert emulator.emulate_frame(actions[index]) == reference.act(actions[index])
            assert read_outputs(emulator) == read_outputs(reference)
