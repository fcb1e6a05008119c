import numpy as np
import torch

from wanderlust.motivation.components.frame_clustering import FrameClusterer
from wanderlust.utils.scene_detector import SCENE_CHANGE_FRACTION, SceneDetector


def make_descriptor(set_pixel_count):
    return (np.arange(100) < set_pixel_count).astype(np.uint8)


def test_find_scene_threshold():
    detector = SceneDetector(capacity=4)
    assert detector.find_scene(make_descriptor(0)) is None
    detector.add_scene(make_descriptor(0))
    assert detector.find_scene(make_descriptor(5)) == 0
    assert detector.find_scene(make_descriptor(6)) is None
    assert detector.find_scene(make_descriptor(100), max_change=1) == 0


def test_full_detector_evicts_oldest_scene():
    detector = SceneDetector(capacity=2)
    assert [detector.add_scene(make_descriptor(pixel_count)) for pixel_count in (0, 10, 20)] == [0, 1, 1]
    assert detector.is_full
    assert [detector.find_scene(make_descriptor(pixel_count)) for pixel_count in (0, 10, 20)] == [None, 0, 1]


def test_tensor_version_assigns_the_same_scenes():
    detector = SceneDetector(capacity=100)
    tensor_detector = FrameClusterer(100, 100, SCENE_CHANGE_FRACTION)
    for pixel_count in np.random.default_rng(0).integers(100, size=50):
        descriptor = make_descriptor(pixel_count)
        expected = detector.find_scene(descriptor)
        if expected is None:
            expected = detector.add_scene(descriptor)
        assert tensor_detector.update_clusters(torch.from_numpy(descriptor)[None]).item() == expected
