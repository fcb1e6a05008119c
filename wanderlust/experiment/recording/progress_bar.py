"""Console progress output during training."""

import sys
import time

from tqdm import tqdm

from wanderlust.utils.console import print_message

_PRINT_INTERVAL_SECONDS = 30
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, {rate_noinv_fmt}, {remaining} left{postfix}"


def format_scores(
    score: float | None, room_count: int | None, trajectory_score: float | None = None, step: int | None = None
) -> str:
    """Format the arguments that are not None. `step` is appended to `score`, or else to `trajectory_score`."""
    suffix = "" if step is None else f" at step {step:,}"
    parts = [] if trajectory_score is None else [f"best trajectory score {trajectory_score:,.10g}"]
    if score is not None:
        parts.append(f"training score {score:,.2f}{suffix}")
    elif parts:
        parts[0] += suffix
    else:
        parts.append("no episode yet")
    if room_count:
        parts.append(f"rooms {room_count}")
    return ", ".join(parts)


class ProgressBar:
    """Shows a tqdm bar on a terminal. If stdout is not a terminal, or with `shares_terminal`, prints periodic lines."""

    def __init__(self, name: str, start_step: int, total_steps: int, shares_terminal: bool) -> None:
        self.name = name
        self._start_step = start_step
        self._total_steps = total_steps
        self._start_time = time.monotonic()
        self._last_print_time = -float("inf")
        self._bar = None
        if sys.stdout and sys.stdout.isatty() and not shares_terminal:  # sys.stdout can be None
            self._bar = tqdm(
                desc=name,
                initial=start_step,
                total=total_steps,
                unit=" steps",
                unit_scale=True,
                file=sys.stdout,
                bar_format=_BAR_FORMAT,
                dynamic_ncols=True,
            )

    def show_progress(self, step: int, status: str) -> None:
        """Advance to `step`, and show the text `status` after the step count."""
        now = time.monotonic()
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(step - self._bar.n)
        elif now - self._last_print_time >= _PRINT_INTERVAL_SECONDS or step >= self._total_steps:
            self._last_print_time = now
            steps_per_second = (step - self._start_step) / (now - self._start_time)
            if not steps_per_second:  # a resumed run has completed only its pending evaluation
                return
            remaining_time = tqdm.format_interval((self._total_steps - step) / steps_per_second)
            print_message(
                f"{self.name}: {step:,}/{self._total_steps:,}, {steps_per_second:,.0f} steps/s, "
                f"{remaining_time} left, {status}"
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
