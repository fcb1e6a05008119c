"""The result tables of the `table` command and the report."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from wanderlust.plots.analysis.comparisons import (
    HistoriesByMethod,
    MethodComparison,
    compare_methods,
    find_common_budget,
)
from wanderlust.plots.analysis.reference_scores import get_reference_scores, load_human_scores
from wanderlust.plots.analysis.run_summary import RunSummary, get_default_milestones, summarise_run
from wanderlust.plots.analysis.runs import Run, RunsByEnv, collect_caveats, describe_variant
from wanderlust.plots.analysis.score_history import ScoreHistory
from wanderlust.plots.analysis.statistics import (
    aggregate_scores,
    bootstrap_estimate,
    compute_iqm,
    compute_mean,
    compute_probability_of_improvement,
)
from wanderlust.plots.tabulation.formats import Table, TableCell
from wanderlust.utils.run_format import SCORE_WINDOW

_SCORE_COLUMNS = ("Final", "Final IQM", "Whole training", "Best episode", "Rewards per episode", "Rooms", "Peak")
_SECONDARY_STATISTICS = ("mean", "best", "rewards", "rooms", "peak")  # the keys for _SCORE_COLUMNS[2:]
EMPTY_REASONS = {
    "ranking": "no run has a finished episode or an evaluation within the budget",
    "scores": "no run has a finished training episode within the budget",
    "milestones": "it needs complete logs of training episodes, and --milestones for a game that has no default ones",
    "aggregates": "it needs scores on an Atari game that has a published human score, in the game's default mode",
    "comparisons": "it needs two methods that have a score on the same game at a common budget",
    "levels": "no run was evaluated on held-out levels within the budget",
    "search": "no run has logged an exploration phase within the budget",
}


class ResultTableBuilder:
    """Builds the tables for `runs_by_env`, truncated at step `until`. `notes` names each run that a table excludes.

    `milestones` are score thresholds that replace the defaults of every environment.
    """

    def __init__(self, runs_by_env: RunsByEnv, milestones: Sequence[float] = (), until: float = math.inf) -> None:
        self.notes = collect_caveats(runs_by_env)
        self._runs_by_env = runs_by_env
        self._until = until
        self._milestones = {env_id: milestones or get_default_milestones(env_id) for env_id in runs_by_env}
        self._milestone_steps: dict[Run, dict[float, int]] = {}
        # By environment and label: the runs with a training score, and those with a training or evaluation score.
        self._summaries: dict[str, dict[str, list[RunSummary]]] = {env_id: {} for env_id in runs_by_env}
        self._histories: dict[str, dict[str, list[ScoreHistory]]] = {env_id: {} for env_id in runs_by_env}
        for env_id, methods in runs_by_env.items():
            for label, runs in methods.items():
                self._read_method(env_id, label, runs)
        self._comparisons = [
            (env_id, comparison)
            for env_id, methods in self._histories.items()
            for comparison in self._compare_methods(methods)
        ]
        self._pairwise_comparisons = self._compare_pairs()
        self._add_aggregate_notes()
        self.notes = list(dict.fromkeys(self.notes))

    def _read_method(self, env_id: str, label: str, runs: list[Run]) -> None:
        summaries = [summarise_run(run, self._milestones[env_id], self._until) for run in runs]
        for run, summary in zip(runs, summaries, strict=True):
            if summary.statistics:
                self._milestone_steps[run] = summary.milestone_steps
            elif run.is_exploration_only:
                self.notes.append(
                    f"{run.directory} has run only the exploration phase, so it has no policy and no score."
                )
            elif summary.history.has_all_episodes:
                self.notes.append(f"{run.directory} has no finished episode, and so no training score.")
            if summary.statistics or summary.history.evaluations:
                self._histories[env_id].setdefault(label, []).append(summary.history)
        if not all(summary.history.has_all_episodes for summary in summaries):
            self.notes.append(
                f"{env_id}, {label}: where episodes.csv keeps only a sample, only the final score is available."
            )
        if scored_summaries := [summary for summary in summaries if summary.statistics]:
            self._summaries[env_id][label] = self._truncate_to_common_budget(env_id, label, scored_summaries)

    def _truncate_to_common_budget(self, env_id: str, label: str, summaries: list[RunSummary]) -> list[RunSummary]:
        """Recompute `summaries` at one step, because a row of the table "scores" has a single step count."""
        if len({summary.last_step for summary in summaries}) == 1:
            return summaries
        histories = [summary.history for summary in summaries]
        budget = find_common_budget({label: histories}, self._until)
        truncated = (summarise_run(history.run, (), budget) for history in histories if history.budget >= budget)
        scored_summaries = [summary for summary in truncated if summary.statistics]
        self.notes.append(
            f"{env_id}, {label}: the seeds differ in length, "
            f"so `scores` measures {len(scored_summaries)} of {len(summaries)} "
            f"at {budget:,} steps."
        )
        return scored_summaries

    def _compare_methods(self, methods: HistoriesByMethod) -> list[MethodComparison]:
        comparisons = compare_methods(methods, self._until)
        self.notes += [note for comparison in comparisons for note in comparison.notes]
        return comparisons

    def _compare_pairs(self) -> dict[tuple[str, str], dict[str, MethodComparison]]:
        """Compare each pair of methods separately, so that a third method cannot change its budget or measure."""
        labels = dict.fromkeys(label for methods in self._histories.values() for label in methods)
        return {
            pair: {
                env_id: comparison
                for env_id, methods in self._histories.items()
                if set(pair) <= set(methods)
                for comparison in self._compare_methods({label: methods[label] for label in pair})
                if len(comparison.scores) == 2
            }
            for pair in itertools.combinations(labels, 2)
        }

    def _add_aggregate_notes(self) -> None:
        comparisons_by_method = self._group_comparisons_by_method()
        game_sets = {frozenset(env_ids) & set(load_human_scores()) for env_ids in comparisons_by_method.values()}
        if len(game_sets - {frozenset()}) > 1:
            self.notes.append("The methods did not all play the same games, so their aggregates are not comparable.")
        for label, env_ids in comparisons_by_method.items():
            games = [env_id for env_id in env_ids if self._has_human_score(env_id, label)]
            protocols = sorted({str(self._runs_by_env[game][label][0].protocol) for game in games})
            if len(protocols) > 1:
                self.notes.append(
                    f"The aggregates of {label} combine games with the protocols {' and '.join(protocols)}."
                )

    def build_tables(self, with_published: bool = False) -> dict[str, Table]:
        """Return all tables by name. `with_published` adds reference scores to the table "scores"."""
        interval_text = "with 95% bootstrap intervals"
        tables = {
            "ranking": Table(
                f"Each game's methods on their common budget, best first, as means over seeds {interval_text}.",
                ["Game", "Method", "Seeds", "Score", "Budget", "Measure"],
                list(self._generate_ranking_rows()),
            ),
            "scores": Table(
                f"Raw training scores of each method at its own length, as means over seeds {interval_text}. "
                f"Final is the mean of the last {SCORE_WINDOW} episodes, and Peak is the highest such mean.",
                ["Game", "Method", "Seeds", "Steps", *_SCORE_COLUMNS, "Measure"],
                list(self._generate_score_rows(with_published)),
            ),
            "milestones": Table(
                f"Seeds whose mean over {SCORE_WINDOW} episodes reached a score within the budget, "
                "and their median steps.",
                ["Game", "Method", "Score", "Seeds past", "Seeds", "Share", "Steps", "Budget", "Measure"],
                list(self._generate_milestone_rows()),
            ),
            "aggregates": Table(
                "Scores across games on a common budget, where random play is 0 and a human 1, "
                f"{interval_text} (stratified).",
                ["Method", "Games", "Runs", "Mean", "Median", "IQM", "Budget", "Measure"],
                list(self._generate_aggregate_rows()),
            ),
            "comparisons": Table(
                "The probability that a run of one method scores above a run of another on their common budget, "
                f"{interval_text} (stratified).",
                ["Method", "Against", "Games", "Probability", "Budget", "Measure"],
                list(self._generate_comparison_rows()),
            ),
            "levels": Table(
                "Held-out levels in the last evaluation that the methods share, over seeds.",
                ["Method", "Level", "Solved", "Return", "Budget", "Measure"],
                list(self._generate_level_rows()),
            ),
            "search": Table(
                f"Searches with snapshots, as means over seeds {interval_text}. A path is a list of actions that "
                "scores only without sticky actions, so its score is not a policy's.",
                ["Game", "Method", "Seeds", "Steps", "Best path", "Cells", "Rooms"],
                list(self._generate_search_rows()),
            ),
        }
        return {name: self._add_variant_columns(table) for name, table in tables.items()}

    def _add_variant_columns(self, table: Table) -> Table:
        """Append a variant column for each label column in which a method is modified or has source steps."""
        rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
        for label_column, variant_column in (("Method", "Variant"), ("Against", "Against variant")):
            table = table.add_optional_column(
                variant_column, [self._describe_row_variant(row, label_column) for row in rows]
            )
        return table

    def _describe_row_variant(self, row: dict[str, TableCell], label_column: str) -> str:
        label = str(row.get(label_column))
        env_ids = [env_id for env_id in self._runs_by_env if row.get("Game", env_id) == env_id]
        return describe_variant(run for env_id in env_ids for run in self._runs_by_env[env_id].get(label, ()))

    def _generate_ranking_rows(self) -> Iterator[list[TableCell]]:
        for env_id, comparison in self._comparisons:
            for label, scores in sorted(comparison.scores.items(), key=lambda item: -item[1].mean()):
                mean = bootstrap_estimate(compute_mean, scores)
                yield [env_id, label, len(scores), mean, comparison.budget, comparison.measure]

    def _generate_score_rows(self, with_published: bool) -> Iterator[list[TableCell]]:
        for env_id, methods in self._summaries.items():
            for label, summaries in methods.items():
                if not summaries:
                    continue
                final_scores = _gather_statistic(summaries, "final")
                estimates: list[TableCell] = [
                    bootstrap_estimate(statistic, final_scores) for statistic in (compute_mean, compute_iqm)
                ]
                for name in _SECONDARY_STATISTICS:
                    values = _gather_statistic(summaries, name)
                    estimates.append(bootstrap_estimate(compute_mean, values) if len(values) else None)
                last_step = min(summary.last_step for summary in summaries)
                yield [env_id, label, len(summaries), last_step, *estimates, "training"]
            if with_published and methods:
                yield from self._generate_reference_rows(env_id)

    def _generate_reference_rows(self, env_id: str) -> Iterator[list[TableCell]]:
        for protocol in dict.fromkeys(runs[0].protocol_description for runs in self._runs_by_env[env_id].values()):
            for reference in get_reference_scores(env_id, protocol):
                values = map(reference.statistics.get, ("final", "iqm", *_SECONDARY_STATISTICS))
                yield [env_id, reference.label, None, reference.step_count, *values, reference.measure]

    def _generate_milestone_rows(self) -> Iterator[list[TableCell]]:
        for env_id, comparison in self._comparisons:
            methods = {label: self._histories[env_id][label] for label in comparison.labels}
            budget = find_common_budget(methods, self._until)
            for (label, histories), milestone in itertools.product(methods.items(), self._milestones[env_id]):
                eligible_histories = [
                    history
                    for history in histories
                    if history.run in self._milestone_steps and history.has_all_episodes and history.budget >= budget
                ]
                if not eligible_histories:
                    continue
                milestone_steps = []
                for history in eligible_histories:
                    step = self._milestone_steps[history.run].get(milestone, math.inf)
                    if step <= history.get_stop_step(budget):
                        milestone_steps.append(step)
                median_step = float(np.median(milestone_steps)) if milestone_steps else None
                fraction = len(milestone_steps) / len(eligible_histories)
                yield [
                    env_id,
                    label,
                    milestone,
                    len(milestone_steps),
                    len(eligible_histories),
                    fraction,
                    median_step,
                    budget,
                    "training",
                ]

    def _generate_aggregate_rows(self) -> Iterator[list[TableCell]]:
        for label, comparisons in self._group_comparisons_by_method().items():
            atari_comparisons = {game: comparisons[game] for game in comparisons if self._has_human_score(game, label)}
            normalised_scores = []
            for game, comparison in atari_comparisons.items():
                random_score, human_score = load_human_scores()[game]
                normalised_scores.append((comparison.scores[label] - random_score) / (human_score - random_score))
            if normalised_scores:
                run_count = sum(map(len, normalised_scores))
                estimates = aggregate_scores(normalised_scores).values()
                yield [label, len(normalised_scores), run_count, *estimates, *_describe_conditions(atari_comparisons)]

    def _generate_comparison_rows(self) -> Iterator[list[TableCell]]:
        for pair, comparisons in self._pairwise_comparisons.items():
            if comparisons:
                candidate, baseline = (
                    [comparison.scores[label] for comparison in comparisons.values()] for label in pair
                )
                probability = compute_probability_of_improvement(candidate, baseline)
                yield [*pair, len(comparisons), probability, *_describe_conditions(comparisons)]

    def _generate_level_rows(self) -> Iterator[list[TableCell]]:
        for methods in self._histories.values():
            evaluated_methods = {
                label: evaluated
                for label, histories in methods.items()
                if (evaluated := [history for history in histories if history.evaluations])
            }
            comparisons = compare_methods(evaluated_methods, self._until)
            if not all(comparison.tasks for comparison in comparisons):  # no common evaluation: report them separately
                comparisons = [
                    comparison
                    for label, histories in evaluated_methods.items()
                    for comparison in compare_methods({label: histories}, self._until)
                ]
            for comparison in comparisons:
                yield from _generate_rows_per_level(comparison)

    def _generate_search_rows(self) -> Iterator[list[TableCell]]:
        columns = ["step", "best_score", "cells", "rooms"]
        for env_id, methods in self._runs_by_env.items():
            for label, runs in methods.items():
                logs = [run.read_log("search").reindex(columns=columns) for run in runs]
                logs = [run.add_source_steps(log) for run, log in zip(runs, logs, strict=True) if len(log)]
                budget = min([self._until, *(log["step"].max() for log in logs)])  # at most the shortest search
                truncated_logs = (log[log["step"] <= budget] for log in logs)
                if last_rows := [log.iloc[-1] for log in truncated_logs if len(log)]:
                    steps, *statistics = np.array(last_rows, float).T
                    estimates = [
                        None if np.isnan(values).any() else bootstrap_estimate(compute_mean, values)
                        for values in statistics
                    ]
                    yield [env_id, label, len(last_rows), steps.min(), *estimates]

    def _has_human_score(self, env_id: str, label: str) -> bool:
        return env_id in load_human_scores() and self._runs_by_env[env_id][label][0].has_default_mode

    def _group_comparisons_by_method(self) -> dict[str, dict[str, MethodComparison]]:
        """Return the comparisons in which each method has a score, by label and environment."""
        groups: dict[str, dict[str, MethodComparison]] = {}
        for env_id, comparison in self._comparisons:
            for label in comparison.scores:
                groups.setdefault(label, {})[env_id] = comparison
        return groups


def _describe_conditions(comparisons: dict[str, MethodComparison]) -> Iterator[TableCell]:
    """Yield the budget and the measure: a single value if all `comparisons` agree, else one per environment."""
    for attribute, format_spec in (("budget", ","), ("measure", "")):
        values = {env_id: getattr(comparison, attribute) for env_id, comparison in comparisons.items()}
        if len(distinct_values := set(values.values())) == 1:
            yield distinct_values.pop()
        else:
            yield "; ".join(f"{env_id} {value:{format_spec}}" for env_id, value in values.items())


def _generate_rows_per_level(comparison: MethodComparison) -> Iterator[list[TableCell]]:
    if not (tasks := [task for task in comparison.tasks if task.level]):
        return
    level_names = [*(task.level for task in tasks), "all levels"]
    for label, histories in comparison.histories.items():
        evaluations = [history.get_evaluation(comparison.budget) for history in histories]
        means = np.mean([[evaluation[task] for task in tasks] for evaluation in evaluations], axis=0)
        for name, (mean_score, solved_fraction) in zip(level_names, [*means, means.mean(0)], strict=True):
            yield [label, name, f"{solved_fraction:.0%}", mean_score, comparison.budget, "evaluation"]


def _gather_statistic(summaries: list[RunSummary], name: str) -> np.ndarray:
    return np.array([summary.statistics[name] for summary in summaries if name in summary.statistics], float)
