"""The no-progress timeout of a training episode, which uses only the frames and the score."""

from typing import Any

import numpy as np

from wanderlust.utils.scene_detector import SceneDetector

_SCENE_CHECK_INTERVAL = 8  # in steps
_MAX_SCENES = 64  # the oldest scene is evicted first


class NoProgressTimeout:
    """Expires after `timeout_steps` consecutive steps with a zero score and no scene that is new to the episode."""

    def __init__(self, timeout_steps: int) -> None:
        self._timeout_steps = timeout_steps
        self._steps_since_progress = 0
        self._scene_detector = SceneDetector(_MAX_SCENES)

    def reset(self, frame: np.ndarray) -> None:
        """Start an episode whose first frame is `frame`, uint8 (height, width)."""
        self._steps_since_progress = 0
        self._scene_detector = SceneDetector(_MAX_SCENES)
        self._scene_detector.add_scene(_downsample_frame(frame))

    def record_step(self, frame: np.ndarray, score: float) -> bool:
        """Record a step's `frame`, uint8 (height, width), and raw `score`. Return whether the timeout has expired."""
        self._steps_since_progress += 1
        if self._steps_since_progress % _SCENE_CHECK_INTERVAL == 0:
            pixels = _downsample_frame(frame)
            if self._scene_detector.find_scene(pixels) is None:
                self._scene_detector.add_scene(pixels)
                self._steps_since_progress = 0
        if score:
            self._steps_since_progress = 0
        return self._steps_since_progress >= self._timeout_steps

    def state_dict(self) -> dict[str, Any]:
        return {"idle": self._steps_since_progress, "scenes": self._scene_detector.references}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps_since_progress = state["idle"]
        self._scene_detector.references = np.asarray(state["scenes"])


def _downsample_frame(frame: np.ndarray) -> np.ndarray:
    """Subsample `frame` with stride 2, flatten it, and quantise it to 8 intensity levels."""
    return frame[::2, ::2].flatten() >> 5
