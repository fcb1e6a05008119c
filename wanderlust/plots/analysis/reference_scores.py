"""Published reference scores. A score is comparable with a run only for the same protocol and statistic."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

_GAMES = ("MontezumaRevenge", "Gravitar", "Venture", "PrivateEye", "Solaris", "Pitfall")


class ReferenceScore(NamedTuple):
    label: str  # the method and its citation
    step_count: int
    statistics: dict[str, float | None]  # by name, such as "final" or "peak"
    measure: str


@dataclass(frozen=True)
class Publication:
    citation: str
    protocol: str
    step_count: int
    scores: dict[str, dict[str, tuple[float | None, ...]]]  # by method and statistic, in the order of _GAMES
    measure: str = "training"


_PUBLICATIONS = (
    Publication(
        "Pecháč et al., arXiv 2302.11563",
        "snd2023",
        128_000_000,
        {
            # The authors' logs show that the "maximal score" of SND-V is the mean over three seeds of the peak smoothed
            # score. `final` is the last value in those logs. For the other methods and games, the definition of
            # "maximal score" is unconfirmed, so it is omitted.
            "PPO": {"rewards": (0, 1.19, 0, 0.81, 8.08, 0)},
            "RND": {"rewards": (5.33, 6.63, 11.18, 2.41, 3.84, 0)},
            "SND-V": {
                "final": (11588, 2585, 1703, 2419, None, None),
                "peak": (21565, 2741, 1787, 4213, None, None),
                "rewards": (10.59, 4.38, 10.95, 6.59, 3.96, 0),
            },
            "SND-STD": {"rewards": (7.76, 5.89, 9.54, 3.79, 11.61, 0)},
            "SND-VIC": {"rewards": (8.45, 10.05, 11.36, 5.93, 10.85, 0)},
        },
        "training, exponentially smoothed",
    ),
    Publication(
        "Burda et al., arXiv 1810.12894, GRU policy",
        "rnd2018",
        492_000_000,
        {
            "PPO": {"final": (2497, 3426, 0, 105, 3387, 0)},
            "Forward model": {"final": (400, 3371, 1712, 33, 3246, 0)},
            "RND": {"final": (8152, 3906, 1859, 8666, 3282, -3)},
        },
    ),
    Publication(
        "Dopamine baselines", "machado2018", 50_000_000, {"Rainbow": {"final": (500, 1272, 1529, 21334, 1583, -20)}}
    ),
)


def get_reference_scores(game: str, protocol: str | None) -> list[ReferenceScore]:
    """Return the published results for `game` under `protocol`."""
    return [
        ReferenceScore(
            f"{method} ({publication.citation})",
            publication.step_count,
            {name: scores[_GAMES.index(game)] for name, scores in statistics.items()},
            publication.measure,
        )
        for publication in _PUBLICATIONS
        if game in _GAMES and publication.protocol == protocol
        for method, statistics in publication.scores.items()
    ]


@functools.cache
def load_human_scores() -> dict[str, tuple[float, float]]:
    """Return (random score, human score) for each Atari game."""
    table = pd.read_csv(Path(__file__).with_name("human_scores.csv"), comment="#")
    return dict(zip(table.game, zip(table.random, table.human, strict=True), strict=True))
