"""Score methods at a common step budget and with a common measure. All rankings and comparisons use these scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wanderlust.plots.analysis.score_history import EvaluationTask, ScoreHistory

HistoriesByMethod = Mapping[str, Sequence[ScoreHistory]]  # for one environment, with one history per seed


@dataclass(frozen=True)
class MethodComparison:
    budget: int
    tasks: list[EvaluationTask]  # the tasks common to all runs; empty if training scores are compared
    scores: dict[str, np.ndarray]  # by label, with shape (seeds,); methods without a score are omitted
    histories: dict[str, list[ScoreHistory]]  # by label, in the order of `scores`
    notes: list[str]
    labels: list[str]  # of all methods, with or without a score

    @property
    def measure(self) -> str:
        level_count = sum(bool(task.level) for task in self.tasks)
        if level_count:
            return f"evaluation on {level_count} level{'s' * (level_count > 1)}"
        return "evaluation" if self.tasks else "training"


def find_common_budget(methods: HistoriesByMethod, until: float = math.inf) -> int:
    """Return the smallest budget of a run in `methods` at which all longer runs have a score, capped at `until`.

    The budget of an unfinished run is a candidate only if its method has no finished run.
    """
    candidates = []
    for histories in methods.values():
        finished_histories = [history for history in histories if history.run.is_finished]
        candidates += [history.budget for history in finished_histories or histories]
    scored_histories = [
        history
        for histories in methods.values()
        for history in histories
        if history.has_all_episodes and len(history.training_scores)
    ]
    valid_budgets = (
        budget
        for budget in candidates
        if all(
            history.get_training_score(budget) is not None for history in scored_histories if history.budget > budget
        )
    )
    return int(min(until, min(valid_budgets, default=0)))


def compare_methods(methods: HistoriesByMethod, until: float = math.inf) -> list[MethodComparison]:
    """Return one comparison for each group of `methods` that has a common budget of at most `until` steps.

    A method is in a separate group if its source steps are unknown or exceed the budget of the others.
    """
    unknown_source_labels = [
        label for label, histories in methods.items() if any(history.run.source_steps is None for history in histories)
    ]
    remaining_methods = {label: histories for label, histories in methods.items() if histories}
    remaining_methods = {
        label: histories for label, histories in remaining_methods.items() if label not in unknown_source_labels
    }
    groups = []
    while remaining_methods:
        start_steps = {
            label: min(history.start_step for history in histories) for label, histories in remaining_methods.items()
        }
        earliest_methods = {
            label: histories
            for label, histories in remaining_methods.items()
            if start_steps[label] == min(start_steps.values())
        }
        budget = find_common_budget(earliest_methods, until)
        group = {
            label: histories
            for label, histories in remaining_methods.items()
            if label in earliest_methods or any(_has_score(history, budget) for history in histories)
        }
        groups.append(group)
        remaining_methods = {label: histories for label, histories in remaining_methods.items() if label not in group}
    groups += [{label: methods[label]} for label in unknown_source_labels]
    comparisons = [_compare_group(group, until) for group in groups]
    for group, comparison in zip(groups[1:], comparisons[1:], strict=True):
        env_id = next(iter(group.values()))[0].run.env_id
        comparison.notes.append(f"{env_id}: ranked separately because of source steps: {', '.join(group)}.")
    return comparisons


def _has_score(history: ScoreHistory, budget: int) -> bool:
    return history.get_training_score(budget) is not None or bool(history.get_evaluation(budget))


def _compare_group(methods: HistoriesByMethod, until: float) -> MethodComparison:
    """Compare by the latest common evaluation within the common budget, or by training scores if there is none."""
    training_budget = find_common_budget(methods, until)
    all_histories = [history for histories in methods.values() for history in histories]
    eligible_histories = [history for history in all_histories if history.budget >= training_budget]
    notes = [
        f"{history.run.directory} has not reached {training_budget:,} steps, and is excluded from that comparison."
        for history in all_histories
        if history.budget < training_budget
    ]
    budget, tasks = _find_common_evaluation(eligible_histories, training_budget) or (training_budget, [])
    if budget < 0.9 * training_budget:
        notes.append(
            f"{eligible_histories[0].run.env_id}: "
            f"the last common evaluation is at step {budget:,} of {training_budget:,}."
        )
    if not tasks and len(eligible_histories) > 1 and any(history.evaluations for history in eligible_histories):
        notes.append(
            f"{eligible_histories[0].run.env_id}: the runs share no evaluation step and level, "
            "so all are ranked by training score."
        )
    run_scores = {}
    for history in eligible_histories:
        if tasks:
            run_scores[history] = float(np.mean([history.get_evaluation(budget)[task].mean_score for task in tasks]))
        elif (score := history.get_training_score(budget)) is not None:
            run_scores[history] = score
        else:
            notes.append(
                f"{history.run.directory} has no score at {budget:,} steps, and is excluded from that comparison."
            )
    scored_methods = {
        label: scored_histories
        for label, histories in methods.items()
        if (scored_histories := [history for history in histories if history in run_scores])
    }
    scores = {
        label: np.array([run_scores[history] for history in scored_histories])
        for label, scored_histories in scored_methods.items()
    }
    return MethodComparison(budget, tasks, scores, scored_methods, notes, list(methods))


def _find_common_evaluation(histories: list[ScoreHistory], budget: int) -> tuple[int, list[EvaluationTask]] | None:
    """Return the latest step within `budget` at which all `histories` share evaluation tasks, and those tasks."""
    steps = {min(step, budget) for history in histories for step in history.list_evaluated_budgets()}
    for step in sorted(steps, reverse=True):
        evaluations = [history.get_evaluation(step) for history in histories]
        if tasks := [task for task in evaluations[0] if all(task in evaluation for evaluation in evaluations)]:
            return step, tasks
    return None
