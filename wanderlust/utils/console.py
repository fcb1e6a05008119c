"""Console output."""

import contextlib

from tqdm import tqdm


def print_message(message: str) -> None:
    """Print `message` above any progress bar. Write errors are ignored, so a closed stdout cannot abort a run."""
    with contextlib.suppress(OSError), tqdm.external_write_mode(nolock=True):
        print(message, flush=True)
