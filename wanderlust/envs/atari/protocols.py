"""The evaluation protocols under which Atari results are published."""

from collections.abc import Callable
from dataclasses import dataclass

FRAME_SKIP = 4
FRAME_STACK = 4


def _clip_to_binary(score: float) -> float:
    return float(score > 0)


def _clip_to_sign(score: float) -> float:
    """Return the sign of `score`. Atari scores are integers, so this equals clipping to [-1, 1]."""
    return float((score > 0) - (score < 0))


@dataclass(frozen=True)
class AtariProtocol:
    repeat_action_probability: float  # of sticky actions, per emulator frame
    max_steps: int  # the time limit, in agent steps
    clip_reward: Callable[[float], float]  # maps a step's raw score to the training reward
    max_noops: int = 0  # the maximum number of no-op frames after a reset
    terminal_on_life_loss: bool = False


PROTOCOLS = {
    "snd2023": AtariProtocol(repeat_action_probability=0.25, max_steps=4_500, clip_reward=_clip_to_binary),
    "rnd2018": AtariProtocol(repeat_action_probability=0.25, max_steps=4_500, clip_reward=_clip_to_sign),
    "machado2018": AtariProtocol(repeat_action_probability=0.25, max_steps=27_000, clip_reward=_clip_to_sign),
    "atari100k": AtariProtocol(
        repeat_action_probability=0.0,
        max_steps=27_000,
        clip_reward=_clip_to_sign,
        max_noops=30,
        terminal_on_life_loss=True,
    ),
}
