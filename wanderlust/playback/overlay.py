"""Render a video frame: the environment's screen on the left, and the agent's diagnostics on the right."""

import collections
import functools
import math

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from wanderlust.agents.base import ActionDiagnostics
from wanderlust.playback.agent_runner import AgentRunner, PlaybackStep
from wanderlust.utils.devices import preserve_torch_rng

# Lengths are in pixels.
_FRAME_HEIGHT = 630
_PANEL_WIDTH = 380
_MARGIN = 16
_HEADER_HEIGHT = 92
_TRACE_HEIGHT = 104

_STEPS_PER_TRACE = 150
_MAX_ACTIONS = 18
_INTRINSIC_REWARD_LABEL = "raw intrinsic reward"

_BACKGROUND_COLOUR = "#181818"
_BOX_COLOUR = "#2a2a2a"
_DIM_TEXT_COLOUR = "#aaaaaa"
_BRIGHT_TEXT_COLOUR = "#ffffff"
_SELECTED_ACTION_COLOUR = "#D55E00"
_OTHER_ACTION_COLOUR = "#0072B2"
_DEFAULT_TRACE_COLOUR = "#56B4E9"
_TRACE_COLOURS = {_INTRINSIC_REWARD_LABEL: "#E69F00", "intrinsic value": "#009E73"}

_load_font = functools.cache(ImageFont.load_default)


class DiagnosticsOverlay:
    """Draws the frames of one episode of `runner`, with time series of the intrinsic reward and value estimates."""

    def __init__(self, runner: AgentRunner) -> None:
        self._runner = runner
        self._screen: np.ndarray | None = None
        self._traces: dict[str, collections.deque[float]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_STEPS_PER_TRACE)
        )

    @torch.no_grad()
    def draw_frame(self, step: PlaybackStep, progress_text: str, status_text: str) -> np.ndarray:
        """Return the (H, W, 3) uint8 frame for `step`, with `progress_text` and `status_text` in its header."""
        runner = self._runner
        config = runner.config
        # After a terminal step the environment has already been reset, so the previous screen is reused.
        if not step.outcome["game_over"] or self._screen is None:
            self._screen = runner.env.render()
        with preserve_torch_rng(runner.agent.compute.device):  # rendering must not change the sampled actions
            diagnostics = runner.agent.compute_action_diagnostics(step.policy_call, runner.policy)
            intrinsic_reward = runner.compute_intrinsic_reward(step)
        if intrinsic_reward is not None:
            self._traces[_INTRINSIC_REWARD_LABEL].append(intrinsic_reward)
        for name, value in diagnostics.value_estimates.items():
            self._traces[name].append(value)

        heading = f"{config.env.id}, {progress_text}\n{config.label}, seed {config.run.seed}"
        image, canvas, left = _create_frame(self._screen, heading, status_text)
        for index, (name, trace) in enumerate(self._traces.items()):
            _draw_trace(canvas, left, _HEADER_HEIGHT + _TRACE_HEIGHT * index, name, np.array(trace))
        outputs = step.policy_call.outputs
        action_names = runner.env.descriptor.action_names
        # With several agents, the panel shows the action of the first.
        selected_action = int(outputs.get("player_actions", outputs["action"]).flatten()[0]) if action_names else None
        top = _HEADER_HEIGHT + _TRACE_HEIGHT * len(self._traces)
        _draw_actions(canvas, left, top, diagnostics, selected_action, action_names)
        return np.asarray(image)


def draw_captioned_frame(screen: np.ndarray, heading: str, status_text: str, caption: str) -> np.ndarray:
    """Return a frame with the (H, W, 3) `screen`, and a panel with only `heading`, `status_text` and `caption`."""
    image, canvas, left = _create_frame(screen, heading, status_text)
    canvas.text((left, 100), caption, _DIM_TEXT_COLOUR, _load_font(18))
    return np.asarray(image)


def _create_frame(screen: np.ndarray, heading: str, status_text: str) -> tuple[Image.Image, ImageDraw.ImageDraw, int]:
    """Return the image, its drawing context and the x coordinate of the panel's content."""
    screen_width = 2 * round(screen.shape[1] * _FRAME_HEIGHT / len(screen) / 2)  # H.264 requires even dimensions
    image = Image.new("RGB", (screen_width + _PANEL_WIDTH, _FRAME_HEIGHT), _BACKGROUND_COLOUR)
    image.paste(Image.fromarray(screen).resize((screen_width, _FRAME_HEIGHT), Image.Resampling.NEAREST))
    canvas = ImageDraw.Draw(image)
    left = screen_width + _MARGIN
    canvas.text((left, 10), heading, _DIM_TEXT_COLOUR, _load_font(14))
    canvas.text((left, 50), status_text, _BRIGHT_TEXT_COLOUR, _load_font(24))
    return image, canvas, left


def _draw_trace(canvas: ImageDraw.ImageDraw, left: int, top: int, name: str, values: np.ndarray) -> None:
    right = left + _PANEL_WIDTH - 2 * _MARGIN
    colour = _TRACE_COLOURS.get(name, _DEFAULT_TRACE_COLOUR)
    low = min(values.min(), 0) if name == _INTRINSIC_REWARD_LABEL else values.min()
    high = values.max()
    canvas.text((left, top), f"{name} {values[-1]:.3g}", colour, _load_font(14))
    canvas.text((right, top + 2), f"{low:.3g} to {high:.3g}", _DIM_TEXT_COLOUR, _load_font(12), anchor="ra")
    canvas.rectangle((left, top + 20, right, top + 94), _BOX_COLOUR)
    x = left + (right - left) * np.arange(len(values)) / (_STEPS_PER_TRACE - 1)
    y = top + 91 - 68 * (values - low) / (high - low or 1)
    canvas.line(list(zip(x.tolist(), y.tolist(), strict=True)), colour, width=2)


def _draw_actions(
    canvas: ImageDraw.ImageDraw,
    left: int,
    top: int,
    diagnostics: ActionDiagnostics,
    selected_action: int | None,
    action_names: list[str],
) -> None:
    """Draw a bar or a return histogram per action in two columns, for at most the `_MAX_ACTIONS` best actions."""
    scores = np.array(diagnostics.action_scores)
    title = str(diagnostics.title)
    if action_names:
        actions = sorted(np.argsort(scores)[-_MAX_ACTIONS:].tolist())
    else:  # the dimensions of a continuous action
        actions = list(range(min(len(scores), _MAX_ACTIONS)))
    box_width = (_PANEL_WIDTH - 2 * _MARGIN - 8) // 2
    box_height = 18
    row_count = 9
    if diagnostics.return_distributions:
        histograms, (low, high) = _compute_histograms(*diagnostics.return_distributions, bin_count=box_width // 4)
        row_count = math.ceil(len(actions) / 2)
        box_height = min((_FRAME_HEIGHT - top - 30) // row_count - 3, 80)
        title = f"returns from {low:.3g} to {high:.3g}, and their means"
    canvas.text((left, top), title, _DIM_TEXT_COLOUR, _load_font(14))
    for index, action in enumerate(actions):
        column, row = divmod(index, row_count)
        x = left + (box_width + 8) * column
        y = top + 22 + (box_height + 3) * row
        bottom = y + box_height
        bar_colour = _SELECTED_ACTION_COLOUR if action == selected_action else _OTHER_ACTION_COLOUR
        (bar_start, bar_end), value_text = _compute_bar(diagnostics.title, scores, action)
        canvas.rectangle((x, y, x + box_width, bottom), _BOX_COLOUR)
        if diagnostics.return_distributions:
            for bin_index, fraction in enumerate(histograms[action]):
                bin_left = x + 4 * bin_index
                canvas.rectangle((bin_left, bottom - (box_height - 17) * fraction, bin_left + 3, bottom), bar_colour)
        else:
            canvas.rectangle((x + box_width * bar_start, y, x + box_width * bar_end, bottom), bar_colour)
        name_colour = _BRIGHT_TEXT_COLOUR if action == selected_action else _DIM_TEXT_COLOUR
        canvas.text((x + 4, y + 2), action_names[action] if action_names else str(action), name_colour, _load_font(12))
        canvas.text((x + box_width - 4, y + 2), value_text, _BRIGHT_TEXT_COLOUR, _load_font(12), anchor="ra")


def _compute_bar(title: str, scores: np.ndarray, action: int) -> tuple[tuple[float, float], str]:
    """Return the start and the end of the bar for `action`, as fractions of the box width, and its label."""
    value = float(scores[action])
    if title == "action probabilities":
        return (0, value), f"{value:.0%}"
    if title == "action values":  # Q-values are close to each other, so they are min-max normalised
        return (0, 0.05 + 0.95 * (value - scores.min()) / (np.ptp(scores) or 1)), f"{value:.4g}"
    return (0.5 + min(value, 0) / 2, 0.5 + max(value, 0) / 2), f"{value:+.2f}"


def _compute_histograms(
    returns: np.ndarray, probabilities: np.ndarray, bin_count: int
) -> tuple[np.ndarray, tuple[float, float]]:
    """Bin `returns` (A, K) weighted by `probabilities` (A, K). Return (A, bin_count) with maximum 1, and the range."""
    return_range = float(returns.min()), float(returns.max())
    histograms = np.stack(
        [
            np.histogram(action_returns, bin_count, return_range, weights=weights)[0]
            for action_returns, weights in zip(returns.astype(float), probabilities, strict=True)
        ]
    )
    return histograms / histograms.max(), return_range
