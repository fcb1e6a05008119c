"""Scene detection: assigns a frame to a scene, such as a room of a game, by its pixels alone.

A descriptor is a flat uint8 array of subsampled pixels. A scene is represented by the descriptor that started it.
"""

import numpy as np

SCENE_CHANGE_FRACTION = 0.05  # the changed-pixel threshold: above a sprite's movement, below a room change


class SceneDetector:
    """Holds the reference descriptors of at most `capacity` scenes, oldest first."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.references = np.zeros((0, 0), np.uint8)  # (scenes, pixels)

    @property
    def is_full(self) -> bool:
        return len(self.references) == self._capacity

    def find_scene(self, descriptor: np.ndarray, max_change: float = SCENE_CHANGE_FRACTION) -> int | None:
        """Return the index of the scene nearest to `descriptor` (pixels,) by Hamming distance, or None if every scene
        differs from it in more than the fraction `max_change` of the pixels."""
        if not len(self.references):
            return None
        distances = np.count_nonzero(self.references != descriptor, axis=1)
        return int(distances.argmin()) if distances.min() <= max_change * len(descriptor) else None

    def add_scene(self, descriptor: np.ndarray) -> int:
        """Start a scene with `descriptor` (pixels,), and return its index. A full detector evicts its oldest scene,
        which shifts the other indices."""
        references = self.references.reshape(-1, len(descriptor))
        self.references = np.concatenate([references, descriptor[None]])[-self._capacity :]
        return len(self.references) - 1
