"""Display frames in a pygame window."""

import contextlib
import os
import sys
from collections.abc import Iterator

import numpy as np

from wanderlust.playback.video import FrameSink, record_video
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path


class WindowClosed(Exception):
    """The user closed the window."""


@contextlib.contextmanager
def open_window() -> Iterator[FrameSink]:
    """Yield a sink that displays frames in real time. It raises `WindowClosed` on a close event, Escape or Q."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame  # imported lazily, because the import is slow and prints a banner

    display_error = UserError("there is no display to open a window on. Use --video FILE.mp4 to write a file instead.")
    configured_driver = os.environ.get("SDL_VIDEODRIVER")
    if sys.platform == "linux" and not (
        configured_driver or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        raise display_error
    try:
        pygame.display.init()
    except pygame.error as error:
        raise display_error from error
    clock = pygame.time.Clock()

    def show_frame(frame: np.ndarray, fps: int) -> None:
        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        surface = pygame.display.get_surface()
        if surface is None or surface.get_size() != image.get_size():
            surface = pygame.display.set_mode(image.get_size())
            pygame.display.set_caption("Wanderlust")
        surface.blit(image, (0, 0))
        pygame.display.flip()
        clock.tick(fps)
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (
                event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q)
            ):
                raise WindowClosed

    try:
        if not configured_driver and pygame.display.get_driver() in ("dummy", "offscreen"):
            raise display_error  # SDL falls back to these drivers if it cannot connect to the display
        yield show_frame
    finally:
        pygame.display.quit()


def open_frame_sinks(
    stack: contextlib.ExitStack, render: bool, video: str | os.PathLike[str] | None
) -> list[FrameSink]:
    """Open a window if `render` is set, and the file `video` if given, until `stack` closes.

    Closing the window exits the `with` block of `stack` without an error.
    """
    sinks = [stack.enter_context(open_window())] if render else []
    if video:  # precedes the window, so that the video includes the frame at which the window is closed
        sinks.insert(0, stack.enter_context(record_video(expand_path(video))))
    stack.enter_context(contextlib.suppress(WindowClosed))
    return sinks
