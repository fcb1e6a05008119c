"""Detects the player's sprite as the colour whose pixels depend most on the action."""

from typing import NamedTuple

import numpy as np

from wanderlust.envs.simulator import Simulator

_RANDOM_STEPS = 8  # random steps before each probe, so that the probes cover different states
_COMPARED_STEPS = 3  # repetitions of each of a probe's two actions, so that the sprite moves visibly
STEPS_PER_PROBE = _RANDOM_STEPS + 2 * _COMPARED_STEPS
_PALETTE_SIZE = 256
_MIN_PRESENCE_FRACTION = 0.25  # of the probes that must show a colour, which excludes projectiles and flashes
_MIN_RESPONSE_FRACTION = 0.2  # the fraction of the player colour's pixels that must differ between two actions
_TRACKING_RADIUS = 20  # pixels around the previous position
_MAX_PAUSE_STEPS = 64  # bounds `skip_pause` on a screen that never changes
# A game scrolls if over `_SCROLL_PIXEL_FRACTION` of the screen changes between probes, in over
# `_SCROLL_PROBE_FRACTION` of the probes. A change of room alters as many pixels, but is rarer.
_SCROLL_PIXEL_FRACTION = 0.1
_SCROLL_PROBE_FRACTION = 0.2


class PlayerColour(NamedTuple):
    palette_index: int
    shared: bool = False  # the scenery has this colour too, so only isolated pixels belong to the player

    def find_position(self, screens: np.ndarray, previous: tuple[int, int] = (-1, -1)) -> tuple[int, int] | None:
        """Return the median (x, y) of this colour's pixels, or None if it is not visible.

        Sprites often flicker, so the latest of `screens` (count, height, width) that shows the colour is used. Other
        objects can flash in this colour, so only the pixels near the `previous` (x, y) count, if there are any.
        """
        for screen in screens[::-1]:
            mask = screen == self.palette_index
            if self.shared:
                mask &= _find_isolated_pixels(screen)
            if len(indices := np.flatnonzero(mask)):
                ys, xs = np.divmod(indices, screen.shape[1])
                if previous[0] >= 0:
                    is_near = np.maximum(abs(xs - previous[0]), abs(ys - previous[1])) <= _TRACKING_RADIUS
                    if is_near.any():
                        xs = xs[is_near]
                        ys = ys[is_near]
                return int(np.sort(xs)[len(xs) // 2]), int(ys[len(ys) // 2])
        return None


class ColourResponses(NamedTuple):
    """For each palette index, the fraction of its pixels that differed between two actions."""

    all_pixels: np.ndarray  # (256,)
    isolated_pixels: np.ndarray  # (256,)
    is_scrolling: bool

    def select_player_colour(self) -> PlayerColour | None:
        """Return the most responsive colour. If none responds enough, the scenery may share the player's colour, so
        the isolated pixels are tested next."""
        if self.all_pixels.max() >= _MIN_RESPONSE_FRACTION:
            return PlayerColour(int(self.all_pixels.argmax()))
        if self.isolated_pixels.max() >= _MIN_RESPONSE_FRACTION:
            return PlayerColour(int(self.isolated_pixels.argmax()), shared=True)
        return None

    def select_additional_colour(self, player_colours: list[PlayerColour]) -> PlayerColour | None:
        """Return the player's colour in the probed scene, or None if one of `player_colours` already responds there.

        Isolated pixels are unreliable, so a shared colour is accepted only if `player_colours` already has one.
        """
        unshared_indices = [colour.palette_index for colour in player_colours if not colour.shared]
        if any(self.all_pixels[index] >= _MIN_RESPONSE_FRACTION / 2 for index in unshared_indices):
            return None
        candidate = self.select_player_colour()
        accepts_shared = any(colour.shared for colour in player_colours)
        return candidate if candidate and (accepts_shared or not candidate.shared) else None


def measure_colour_responses(
    simulator: Simulator, action_count: int, probe_count: int, restore_each_probe: bool = False
) -> ColourResponses:
    """Run `probe_count` probes during random play. A probe applies two of the `action_count` actions to one snapshot.

    With `restore_each_probe`, the random play before every probe starts from the current state of `simulator`.
    """
    rng = np.random.default_rng(0)
    start_snapshot = simulator.save_snapshot()
    scroll_flags = []
    # Each count array has one row for all pixels, and one for isolated pixels.
    pixel_counts, changed_counts, presence_counts = np.zeros((3, 2, _PALETTE_SIZE))
    for _ in range(probe_count):
        previous_screens = simulator.get_palette_screens().copy()
        if restore_each_probe:
            simulator.restore_snapshot(start_snapshot)
        if _repeat_action(simulator, int(rng.integers(action_count)), _RANDOM_STEPS):
            simulator.restore_snapshot(start_snapshot)
        snapshot = simulator.save_snapshot()
        scroll_flags.append((simulator.get_palette_screens() != previous_screens).mean() > _SCROLL_PIXEL_FRACTION)
        screens_by_action = []
        for action in rng.choice(action_count, 2, replace=False).tolist():
            simulator.restore_snapshot(snapshot)
            _repeat_action(simulator, action, _COMPARED_STEPS)
            screens_by_action.append(simulator.get_palette_screens().copy())
        screens, other_screens = screens_by_action
        is_changed = screens != other_screens
        is_isolated = np.stack([_find_isolated_pixels(screen) for screen in screens])
        for row, mask in enumerate([np.ones_like(is_changed), is_isolated]):
            counts = np.bincount(screens[mask], minlength=_PALETTE_SIZE)
            pixel_counts[row] += counts
            presence_counts[row] += counts > 0
            changed_counts[row] += np.bincount(screens[mask & is_changed], minlength=_PALETTE_SIZE)
    responses = changed_counts / np.maximum(pixel_counts, 1) * (presence_counts >= _MIN_PRESENCE_FRACTION * probe_count)
    return ColourResponses(responses[0], responses[1], bool(np.mean(scroll_flags) > _SCROLL_PROBE_FRACTION))


def is_paused(simulator: Simulator, action_count: int) -> bool:
    """Return whether none of the `action_count` actions changes the screen. This distinguishes a paused game from a
    stationary player in a static room. The state of `simulator` is restored afterwards."""
    snapshot = simulator.save_snapshot()
    screen = simulator.get_palette_screens()[-1].copy()
    has_changed = False
    for action in range(action_count):
        simulator.apply_action(action)
        has_changed |= bool((simulator.get_palette_screens()[-1] != screen).any())
        simulator.restore_snapshot(snapshot)
    return not has_changed


def skip_pause(simulator: Simulator, action_count: int) -> None:
    """Advance `simulator` to the last step before its screen changes, cycling through the `action_count` actions."""
    screen = simulator.get_palette_screens()[-1].copy()
    for step in range(_MAX_PAUSE_STEPS):
        snapshot = simulator.save_snapshot()
        _, game_over = simulator.apply_action(step % action_count)
        if game_over or (simulator.get_palette_screens()[-1] != screen).any():
            simulator.restore_snapshot(snapshot)
            return


def _find_isolated_pixels(screen: np.ndarray) -> np.ndarray:
    """Return the mask of the foreground pixels whose left and right neighbours have the most frequent colour."""
    is_background = screen == np.bincount(screen[::8, ::8].ravel()).argmax()
    is_isolated = np.zeros(screen.shape, bool)
    is_isolated[:, 1:-1] = is_background[:, :-2] & is_background[:, 2:] & ~is_background[:, 1:-1]
    return is_isolated


def _repeat_action(simulator: Simulator, action: int, step_count: int) -> bool:
    """Apply `action` up to `step_count` times, and return whether the game is over."""
    return any(simulator.apply_action(action)[1] for _ in range(step_count))
