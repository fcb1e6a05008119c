"""Player detection and the cell representations."""

import numpy as np
import pytest

from tests.support import SMALL_FRAMES, make_smoke_config, start_trial
from wanderlust.envs.factory import describe_env
from wanderlust.go_explore.cells import CellMapper, PlayerPosition, SceneIndex
from wanderlust.go_explore.player_detection import ColourResponses, PlayerColour, measure_colour_responses, skip_pause

SCREEN_SHAPE = (210, 160)
COLOUR = PlayerColour(7)
SHARED_COLOUR = PlayerColour(7, shared=True)


class StaticSimulator:
    def __init__(self, screen):
        self.screen = screen

    def get_palette_screens(self):
        return self.screen[None]

    def get_grayscale_screen(self):
        return self.screen


def make_screen(*player_pixels):
    screen = np.zeros(SCREEN_SHAPE, np.uint8)
    for x, y in player_pixels:
        screen[y, x] = COLOUR.palette_index
    return screen


def test_position_is_median_in_latest_screen():
    sprite = make_screen((50, 20), (10, 21), (12, 90))
    assert COLOUR.find_position(np.stack([make_screen((3, 0)), sprite])) == (12, 21)
    assert COLOUR.find_position(np.stack([sprite, make_screen()])) == (12, 21)
    assert COLOUR.find_position(np.stack([make_screen(), make_screen()])) is None


def test_position_prefers_nearby_pixels():
    screens = make_screen((10, 60), (11, 60), (12, 60), (150, 61))[None]
    assert COLOUR.find_position(screens, previous=(146, 60)) == (150, 61)
    assert COLOUR.find_position(screens, previous=(80, 60)) == (12, 60)


def test_shared_colour_uses_isolated_pixels():
    wall = [(x, 5) for x in range(150)]
    assert SHARED_COLOUR.find_position(make_screen(*wall, (9, 99))[None]) == (9, 99)
    assert SHARED_COLOUR.find_position(make_screen(*wall)[None]) is None


def test_tracking_counts_screen_crossings():
    mapper = CellMapper([COLOUR], SCREEN_SHAPE)
    position = PlayerPosition()
    positions = []
    for pixels in [(150, 60)], [(5, 60)], [], [(100, 60)], [(100, 170)], [(3, 170)], [(155, 170)]:
        position = mapper.track_player(StaticSimulator(make_screen(*pixels)), position)
        positions.append(position)
    assert [position[2:] for position in positions] == [(0, 0), (1, 0), (1, 0), (1, 0), (1, -1), (1, -1), (0, -1)]
    assert positions[2] == PlayerPosition(5, 60, screen_x=1)  # unchanged while the player is invisible
    after_jump = mapper.track_player(StaticSimulator(make_screen((5, 120))), positions[0])
    assert after_jump == PlayerPosition(5, 120, screen_x=1)


def test_shared_colour_never_crosses_screens():
    mapper = CellMapper([SHARED_COLOUR], SCREEN_SHAPE)
    assert mapper.track_player(StaticSimulator(make_screen((5, 60))), PlayerPosition(150, 60)) == PlayerPosition(5, 60)


@pytest.mark.parametrize(("x", "y", "expected"), [(7, 9, 0), (8, 9, 1), (7, 10, 20), (159, 209, 419)])
def test_compute_tile(x, y, expected):
    assert CellMapper([COLOUR], SCREEN_SHAPE).compute_tile(PlayerPosition(x, y)) == expected


def test_new_scene_differs_by_over_5_percent():
    scene_index = SceneIndex(CellMapper([COLOUR], SCREEN_SHAPE))
    descriptors = [(np.arange(100) < pixel_count).astype(np.uint8) for pixel_count in (0, 5, 6, 4, 1, 12)]
    assert scene_index.find_scene(descriptors[0]) is None
    assert [scene_index.find_or_add_scene(descriptor) for descriptor in descriptors] == [0, 0, 1, 1, 0, 2]


def test_full_scene_index_uses_nearest_scene(monkeypatch):
    monkeypatch.setattr("wanderlust.go_explore.cells._MAX_SCENES", 2)
    scene_index = SceneIndex(CellMapper([COLOUR], SCREEN_SHAPE))
    descriptors = [(np.arange(100) < pixel_count).astype(np.uint8) for pixel_count in (0, 50, 100, 20)]
    assert [scene_index.find_or_add_scene(descriptor) for descriptor in descriptors] == [0, 1, 1, 0]


def test_downscaled_descriptor():
    mapper = CellMapper([], SCREEN_SHAPE)
    screen = np.zeros(SCREEN_SHAPE, np.uint8)
    screen[:105] = 100
    assert mapper.compute_descriptor(StaticSimulator(screen)).tolist() == [3] * 44 + [0] * 44
    descriptors = [mapper.compute_descriptor(StaticSimulator(screen + offset)) for offset in (0, 27, 28)]
    scenes = [SceneIndex(mapper).find_or_add_scene(descriptor) for descriptor in descriptors]
    assert scenes[0] == scenes[1] != scenes[2]


@pytest.mark.parametrize("env_id", ["MontezumaRevenge", "Venture", "SparseMaze"])
def test_detected_position_matches_ram(env_id):
    env_descriptor = describe_env(env_id)
    action_count = len(env_descriptor.action_names)
    x_pairs = []
    with env_descriptor.open_simulator() as simulator:
        responses = measure_colour_responses(simulator, action_count, probe_count=50)
        mapper = CellMapper([responses.select_player_colour()], simulator.get_grayscale_screen().shape)
        simulator.restore_initial_state()
        first_room, _, _ = simulator.get_position()
        for action in np.random.default_rng(1).integers(action_count, size=70).repeat(3).tolist():
            simulator.apply_action(action)
            room, expected_x, _ = simulator.get_position()
            detected_x = mapper.track_player(simulator, PlayerPosition()).x
            if room == first_room and detected_x >= 0:
                x_pairs.append((expected_x, detected_x))
    assert not responses.is_scrolling
    assert len(x_pairs) > 20
    assert np.corrcoef(x_pairs, rowvar=False)[0, 1] > 0.9


def test_additional_colour_only_if_none_responds():
    fractions = np.zeros(256)
    fractions[[3, 5]] = 0.15, 0.5
    responses = ColourResponses(fractions, fractions, is_scrolling=False)
    assert responses.select_additional_colour([PlayerColour(3)]) is None
    assert responses.select_additional_colour([PlayerColour(4)]) == PlayerColour(5)
    assert responses.select_additional_colour([PlayerColour(3, shared=True)]) == PlayerColour(5)


def test_shared_colour_requires_shared_player():
    responses = ColourResponses(np.zeros(256), 0.5 * (np.arange(256) == 5), is_scrolling=False)
    assert responses.select_additional_colour([PlayerColour(4)]) is None
    player_colours = [PlayerColour(4), PlayerColour(3, shared=True)]
    assert responses.select_additional_colour(player_colours) == PlayerColour(5, shared=True)


def test_detection_succeeds_after_skip_pause():
    def detect_player():
        return measure_colour_responses(simulator, 18, 12, restore_each_probe=True).select_player_colour()

    with describe_env("Venture").open_simulator() as simulator:
        initial_snapshot = simulator.save_snapshot()
        assert detect_player() is None
        simulator.restore_snapshot(initial_snapshot)
        skip_pause(simulator, 18)
        assert detect_player() == PlayerColour(84, shared=True)


def test_scrolling_game_uses_time_cells(capsys):
    settings = {"env.count": 1, "go_explore": {"rollout": 256, "try_steps": 32}, **SMALL_FRAMES}
    with start_trial(make_smoke_config(env="Solaris", agent="go_explore", **settings)) as trial:
        trial.run_iteration()
        columns = trial.state_dict()["agent"]["learners"]["search"]["archive"]["cells"]
    assert "Using cells=time, because the screen scrolls" in capsys.readouterr().out
    assert trial.agent.best_trajectory.player_colours == []
    assert columns["length"].max() > 32
    assert columns["scene"].tolist() == (columns["length"] // 12).tolist()
    assert not columns["square"].any()
