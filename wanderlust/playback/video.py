"""Encode frames as an MP4 or GIF file with ffmpeg."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Protocol

import numpy as np
from PIL import Image

from wanderlust.utils.files import prepare_output_path, write_atomically


class FrameSink(Protocol):
    """Consumes one (H, W, 3) uint8 `frame` of a video with `fps` frames per second."""

    def __call__(self, frame: np.ndarray, fps: int) -> None: ...


@contextlib.contextmanager
def record_video(path: Path) -> Iterator[FrameSink]:
    """Yield a sink that writes a browser-compatible MP4 or a GIF to `path`. The first frame sets the size and rate."""
    prepare_output_path(path, (".mp4", ".gif"))
    with write_atomically(path.absolute()) as temporary_path:
        if path.suffix.lower() == ".mp4":
            options = ("-preset", "veryfast", "-movflags", "+faststart")
            with _open_encoder(temporary_path, "libx264", "yuv420p", *options) as sink:
                yield sink
            return
        # A GIF's palette depends on all frames, so they are first encoded losslessly to an intermediate file.
        lossless_path = temporary_path.with_name("frames.mkv")
        palette_path = temporary_path.with_name("palette.png")
        with _open_encoder(lossless_path, "libx264rgb", "rgb24", "-preset", "ultrafast", "-qp", "0") as sink:
            yield sink
        _run_ffmpeg("-i", lossless_path, "-vf", "palettegen=max_colors=64", palette_path)
        _run_ffmpeg("-i", lossless_path, "-i", palette_path, "-lavfi", "paletteuse=dither=none", temporary_path)


@contextlib.contextmanager
def _open_encoder(path: Path, codec: str, pixel_format: str, *options: str) -> Iterator[FrameSink]:
    pipe = None
    size = (0, 0)

    def write_frame(frame: np.ndarray, fps: int) -> None:
        nonlocal pipe, size
        if pipe is None:
            size = frame.shape[1], frame.shape[0]
            input_options = [
                "-f",
                "rawvideo",
                "-pix_fmt",
                "rgb24",
                "-s",
                "{}x{}".format(*size),
                "-r",
                str(fps),
                "-i",
                "-",
            ]
            pipe = stack.enter_context(
                _open_ffmpeg(*input_options, "-vcodec", codec, "-pix_fmt", pixel_format, *options, path)
            )
        with contextlib.suppress(BrokenPipeError):  # ffmpeg has failed, and `_open_ffmpeg` raises the error on exit
            pipe.write(Image.fromarray(frame).resize(size).tobytes())

    with contextlib.ExitStack() as stack:
        yield write_frame


def _run_ffmpeg(*arguments: str | Path) -> None:
    with _open_ffmpeg(*arguments):
        pass


@contextlib.contextmanager
def _open_ffmpeg(*arguments: str | Path) -> Iterator[IO[bytes]]:
    """Yield ffmpeg's stdin. Any output on stderr raises OSError, since ffmpeg may exit with 0 after a failed write."""
    import imageio_ffmpeg  # imported lazily, so that training and evaluation work without it

    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror", "-nostdin", "-y", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin
        yield process.stdin
        error_message = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
    if process.returncode or error_message:
        raise OSError(error_message or f"ffmpeg exited with status {process.returncode}")
