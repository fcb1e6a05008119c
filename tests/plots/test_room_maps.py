import numpy as np
import pytest

from wanderlust.envs.atari.room_screenshots import capture_rooms, convert_to_screen_position, list_pitfall_rooms
from wanderlust.envs.factory import describe_env
from wanderlust.plots.drawing.plot import plot


def write_visits(directory, *rows):
    (directory / "visits.csv").write_text("room,x,y,steps\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))


def get_histogram_images(panel):
    return {int(image.get_label()): image for image in panel.images if image.get_label().isdigit()}


@pytest.mark.parametrize(
    ("game", "rooms"),
    [
        ("MontezumaRevenge", (*range(24), *range(100, 124))),
        ("Venture", tuple(range(10))),
        ("Pitfall", (list_pitfall_rooms()[0], 196, 137, list_pitfall_rooms()[-1])),
        ("PrivateEye", (0, 1, 15, 31)),
    ],
)
def test_room_screenshots_are_distinct(game, rooms):
    screenshots = capture_rooms(game, rooms)
    assert tuple(screenshots) == rooms
    assert len({screenshot.tobytes() for screenshot in screenshots.values()}) > 0.9 * len(rooms)


@pytest.mark.parametrize(
    ("game", "colour"),
    [("MontezumaRevenge", (200, 72, 72)), ("Pitfall", (92, 186, 92)), ("PrivateEye", (228, 111, 111))],
)
def test_logged_position_matches_sprite(game, colour):
    errors = []
    with describe_env(game).open_simulator() as simulator:
        for action in np.random.default_rng(0).integers(18, size=25).repeat(8):
            simulator.apply_action(action)
            pixels = np.argwhere((simulator.render_frame()[48:] == colour).all(axis=-1))[:, ::-1] + (0, 48)
            if len(pixels):
                errors.append(np.abs(pixels.mean(axis=0) - convert_to_screen_position(game, *simulator.get_position())))
    assert len(errors) > 20
    assert np.percentile(errors, 75, axis=0).max() <= 5


def test_screenshots_are_independent():
    assert (capture_rooms("Venture", tuple(range(10)))[8] == capture_rooms("Venture", (8,))[8]).all()


def test_venture_position_matches_sprite():
    sprite_centre = np.argwhere((capture_rooms("Venture", (2,))[2] == (167, 26, 26)).all(axis=-1))[:, ::-1].mean(axis=0)
    # The position (22, 17) is at the west door of room 2.
    assert np.abs(sprite_centre - convert_to_screen_position("Venture", 2, 22, 17)).max() <= 2


def test_heat_maps_share_scale_and_layout(make_run, tmp_path):
    write_visits(make_run([1]), (1, 77, 235, 30), (6, 77, 235, 8), (6, 255, 0, 99))
    write_visits(make_run([1], seed=1), (1, 78, 235, 10))
    write_visits(make_run([1], "cnd"), (1, 77, 235, 5000))
    panels = plot(tmp_path, kind="heatmap").axes
    cnd_images, rnd_images = map(get_histogram_images, panels[:2])
    assert {room: image.get_array().sum() for room, image in rnd_images.items()} == {1: 20, 6: 4}
    assert np.argwhere(rnd_images[1].get_array().filled(0)).tolist() == [[9, 20]]
    assert {(image.norm.vmin, image.norm.vmax) for image in (cnd_images[1], *rnd_images.values())} == {(1, 5000)}
    assert [int(rnd_images[room].get_extent()[0]) for room in (1, 6)] == [4, 5]
    (screenshot,) = (
        image
        for image in panels[0].images
        if image.get_extent() == cnd_images[1].get_extent() and image is not cnd_images[1]
    )
    assert screenshot.get_array().shape == (148, 160)
    assert screenshot.get_array().std() > 0.1


def test_heat_maps_share_grid_bounds(make_run, tmp_path):
    write_visits(make_run([1], "cnd", env_id="MiniGrid-Empty-5x5-v0", protocol=None), (0, 1, 1, 7), (0, 3, 2, 8))
    write_visits(make_run([1], "rnd", env_id="MiniGrid-Empty-5x5-v0", protocol=None), (0, 2, 1, 9))
    histograms = [
        get_histogram_images(panel)[0].get_array().filled(0).tolist()
        for panel in plot(tmp_path, kind="heatmap").axes[:2]
    ]
    assert histograms == [[[7, 0, 0], [0, 0, 8]], [[0, 9, 0], [0, 0, 0]]]


def test_pyramid_shows_median_first_visit(make_run, tmp_path):
    make_run([1], rooms=(1, 0, 4, 101))
    make_run([1], seed=1, rooms=(1, 0))
    figure = plot(tmp_path, kind="pyramid")
    text_positions = {text.get_text(): tuple(map(int, text.get_position())) for text in figure.axes[0].texts}
    assert [text_positions[text] for text in ("start", "300, 2/2", "300, 1/2", "23")] == [
        (4, 0),
        (3, 0),
        (3, 1),
        (8, 3),
    ]
    assert len(figure.axes[0].images) == 24
    assert "1 room on later levels" in figure.notes[0]
