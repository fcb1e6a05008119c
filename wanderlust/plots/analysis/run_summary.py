"""Summary statistics and score milestones of one training run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from wanderlust.plots.analysis.reference_scores import load_human_scores
from wanderlust.plots.analysis.runs import Run
from wanderlust.plots.analysis.score_history import ScoreHistory
from wanderlust.utils.run_format import SCORE_WINDOW

_DEFAULT_MILESTONES = {
    "MontezumaRevenge": (100, 380, 2500),  # the key; the key and a door; beyond the first rooms
    "SparseMaze": (0.5,),  # half of the episodes reach the goal
    "NoisyMaze": (0.5,),
}


@dataclass(frozen=True)
class RunSummary:
    history: ScoreHistory
    last_step: int  # the end of the summarised interval
    statistics: dict[str, float]  # the available subset of final, mean, best, rewards, rooms and peak
    milestone_steps: dict[float, int]  # the first step at which the moving average reached each milestone


def summarise_run(run: Run, milestones: Sequence[float], until: float = math.inf) -> RunSummary:
    """Summarise the training logs of `run` up to step `until`. `milestones` are score thresholds."""
    updates = run.read_log("updates", ["rooms_total"])
    episodes, has_all_episodes = run.read_episodes(["score", "reward"])
    history = ScoreHistory.from_logs(run, episodes, updates, has_all_episodes)
    last_step = min(history.last_step, history.get_stop_step(until))
    episodes, updates = (log[log["step"] <= last_step] for log in map(run.add_source_steps, (episodes, updates)))
    if (final_score := history.get_training_score(until)) is None:
        return RunSummary(history, last_step, {}, {})
    statistics = {"final": final_score}
    if len(room_counts := updates.reindex(columns=["rooms_total"])["rooms_total"].dropna()):
        statistics["rooms"] = room_counts.max()
    if not has_all_episodes:
        return RunSummary(history, last_step, statistics, {})
    statistics["mean"] = episodes["score"].mean()
    statistics["best"] = episodes["score"].max()
    if not run.uses_demonstration:  # with a demonstration, shaping terms dominate the reward
        statistics["rewards"] = episodes["reward"].mean()
    # A full window is required, so that a single high-scoring first episode does not reach a milestone.
    moving_average = episodes["score"].rolling(SCORE_WINDOW).mean()
    if moving_average.count():
        statistics["peak"] = moving_average.max()
    milestone_steps = {
        milestone: int(episodes["step"][is_reached].iloc[0])
        for milestone in milestones
        if (is_reached := moving_average >= milestone).any()
    }
    return RunSummary(history, last_step, statistics, milestone_steps)


def get_default_milestones(env_id: str) -> Sequence[float]:
    """Return the predefined milestones of `env_id`, or else those at human-normalised scores of 0.1, 0.5 and 1."""
    if env_id in _DEFAULT_MILESTONES or env_id not in load_human_scores():
        return _DEFAULT_MILESTONES.get(env_id, ())
    random_score, human_score = load_human_scores()[env_id]
    return [round(random_score + fraction * (human_score - random_score), 1) for fraction in (0.1, 0.5, 1)]
