"""The `test` command: evaluate saved agents, and optionally render or record their episodes."""

import contextlib
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wanderlust.experiment.episode_accumulator import EpisodeAccumulator
from wanderlust.experiment.evaluation.episodes import EnvPoolCache, EpisodeResult
from wanderlust.playback.agent_loader import find_trials
from wanderlust.playback.agent_runner import AgentRunner, PlaybackStep
from wanderlust.playback.evaluation_result import EvaluationResult, compute_mean_interval
from wanderlust.playback.overlay import DiagnosticsOverlay
from wanderlust.playback.score_table import ScoreTable
from wanderlust.playback.transition_recorder import TransitionRecorder, record_transitions
from wanderlust.playback.video import FrameSink
from wanderlust.playback.window import open_frame_sinks
from wanderlust.plots.analysis.runs import describe_variant, group_runs, read_run
from wanderlust.storage.best_score import describe_regression
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.source_steps import describe_source_steps, read_source_steps
from wanderlust.storage.weights import read_weights
from wanderlust.utils.console import print_message
from wanderlust.utils.devices import ComputeConfig, configure_torch
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.files import expand_path
from wanderlust.utils.run_format import is_trial


def evaluate_run(
    run: str | os.PathLike[str],
    episodes: int = 10,
    seed: int = 0,
    render: bool = False,
    video: str | os.PathLike[str] | None = None,
    device: str = "auto",
    max_steps: int | None = None,
    levels: list[str] | None = None,
    policy: str | None = None,
    best: bool = False,
    workers: int | None = None,
    greedy: bool | None = None,
    output: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
) -> EvaluationResult:
    """Evaluate `run`, which is a trial directory, a directory of trials or a checkpoint file, and print the scores.

    Args:
        episodes: The number of episodes per trial and, in the environment Maze, per level.
        seed: The seed of the environments and of action sampling.
        render: Whether to display the episodes in a window.
        video: An MP4 or GIF file to write.
        device: The torch device, or "auto".
        max_steps, levels, greedy: See `AgentRunner`.
        policy: The name of the policy to run (default: the agent's main policy).
        workers: Overrides `env.workers`. It does not affect the scores.
        best: Whether to load each trial's best weights instead of its latest.
        output: A CSV file to write, with one row per episode.
        record: An NPZ file to write, with every transition.
    """
    _check_minimum_value("workers", workers, 0)
    _check_minimum_value("episodes", episodes, 1)
    _check_minimum_value("seed", seed, 0)
    _check_minimum_value("max_steps", max_steps, 1)
    directories, checkpoint_path = find_trials(run)
    compute = ComputeConfig.resolve(device, "fp32")
    if best and checkpoint_path:
        raise UserError(f"--best requires a trial directory, but {checkpoint_path} is a weights file")
    directories = [path for path in directories if RunDirectory(path).read_meta().get("has_policy", True)]
    if not directories:
        raise UserError(
            f"{run} has run only the exploration phase, and has no policy. `test --path` plays its best trajectory."
        )
    if len(directories) > 1 or best:
        directories = _select_trials_with_weights(directories, best)
    result = EvaluationResult({})
    variants = _assign_methods(result, directories)
    weight_steps: dict[Path, int | None] = {}
    table = ScoreTable(expand_path(output)) if output else None
    video_error = None
    with contextlib.ExitStack() as stack:
        recorder = stack.enter_context(record_transitions(expand_path(record), directories)) if record else None
        sink_stack = stack.enter_context(contextlib.ExitStack())
        sinks = open_frame_sinks(sink_stack, render, video)
        stack.enter_context(configure_torch(compute, 1))
        pools = stack.enter_context(contextlib.closing(EnvPoolCache()))
        for directory in directories:
            run_directory = RunDirectory(directory)
            weights_path = run_directory.best_weights_path if best else checkpoint_path
            print_message(str(weights_path or directory))
            if not weights_path and (regression := describe_regression(run_directory)):
                print_message(f"  {regression}")
            scores = result.by_trial[directory] = []
            with contextlib.closing(
                AgentRunner(directory, weights_path, compute, bool(sinks), max_steps, levels, policy, workers, greedy)
            ) as runner:
                weight_steps[directory] = read_weights(run_directory, weights_path).step
                source_steps = read_source_steps(directory)
                for level in runner.tasks:
                    runner.set_level(level)
                    for episode in _run_episodes(runner, seed, episodes, pools, sinks, recorder):
                        _print_episode(episode)
                        scores.append(episode.score)
                        if table:
                            table.add_row(directory, runner, episode, weight_steps[directory], source_steps)
                    if level:
                        _print_level_summary(level, scores[-episodes:])
            _print_trial_summary(scores, weight_steps[directory], source_steps)
        try:
            sink_stack.close()
        except RunError as error:  # deferred, so that the scores are still printed and saved
            video_error = error
    if len(directories) > 1:
        _print_method_summaries(result, weight_steps, variants)
    if table:
        table.save()
    record_error = recorder.error if recorder else None
    for path, write_error in ((video, video_error), (output, None), (record, record_error)):
        if path and not write_error:
            print_message(f"Wrote {path}")
    if write_error := video_error or record_error:
        raise write_error
    return result


def _check_minimum_value(parameter_name: str, value: int | None, minimum: int) -> None:
    if value is not None and value < minimum:
        raise UserError(f"{parameter_name} must be at least {minimum}, got {value}")


def _select_trials_with_weights(directories: list[Path], best: bool) -> list[Path]:
    """Skip trials without weights, since published results often include weights for only some trials."""
    selected_directories = [
        directory
        for directory in directories
        if (RunDirectory(directory).best_weights_path.exists() if best else RunDirectory(directory).has_weights())
    ]
    if not selected_directories:
        required_file = "best.safetensors" if best else "agent.safetensors or a checkpoint"
        raise UserError(f"no selected trial has {required_file}")
    if skipped_count := len(directories) - len(selected_directories):
        print_message(f"Skipping {skipped_count} of {len(directories)} trials, which have no weights.")
    return selected_directories


def _assign_methods(result: EvaluationResult, directories: list[Path]) -> dict[tuple[str, str], str]:
    """Fill `result.methods` with the grouping that the tables use, and return the variant of each method."""
    variants = {}
    for env_id, methods in group_runs([read_run(path) for path in directories if is_trial(path)]).items():
        for label, runs in methods.items():
            result.methods.update({run.directory: (env_id, label) for run in runs})
            variants[env_id, label] = describe_variant(runs)
    return variants


def _run_episodes(
    runner: AgentRunner,
    seed: int,
    episode_count: int,
    pools: EnvPoolCache,
    sinks: list[FrameSink],
    recorder: TransitionRecorder | None,
) -> Iterator[EpisodeResult]:
    if not sinks and not recorder:
        yield from runner.run_episodes(seed, episode_count, pools)
        return
    for episode_number, steps in enumerate(runner.replay_episodes(seed, episode_count, pools), start=1):
        if recorder:
            steps = recorder.record_episode(steps, runner.env.buffers)
        yield _consume_episode(runner, episode_number, steps, sinks)


def _consume_episode(
    runner: AgentRunner, episode_number: int, steps: Iterator[PlaybackStep], sinks: list[FrameSink]
) -> EpisodeResult:
    """Accumulate the `steps` of episode `episode_number`, and render each of them to `sinks`."""
    accumulator = EpisodeAccumulator(1)
    overlay = DiagnosticsOverlay(runner)
    for step in steps:
        accumulator.add_step(np.atleast_1d(step.outcome))
        if sinks:
            totals = accumulator.get_totals(0)
            room_text = f"    room {step.outcome['room']}" if totals.room_count else ""
            status_text = f"score {round(totals.score, 2):,.10g}{room_text}"
            progress_text = f"{runner.level or 'episode'} {episode_number}, step {totals.length}"
            frame = overlay.draw_frame(step, progress_text, status_text)
            for sink in sinks:
                sink(frame, runner.env.descriptor.render_fps)
    totals = accumulator.get_totals(0)
    return EpisodeResult(
        episode_number, totals.score, totals.length, totals.room_count, bool(step.outcome["truncated"])
    )


def _print_episode(episode: EpisodeResult) -> None:
    room_text = f", rooms {episode.room_count}" if episode.room_count else ""
    score_text = f"{round(episode.score, 2):,.10g}"
    print_message(f"  episode {episode.number}: score {score_text} in {episode.length:,} steps{room_text}")


def _print_level_summary(level: str, scores: list[float]) -> None:
    solved_count = sum(score > 0 for score in scores)
    print_message(f"  {level}: solved {solved_count} of {len(scores)}, mean {statistics.fmean(scores):.2f}")


def _print_trial_summary(scores: list[float], weight_step: int | None, source_steps: int | None) -> None:
    source_text = describe_source_steps(source_steps)
    interval_text = _format_interval(compute_mean_interval(scores))
    weights_text = _describe_weights([weight_step], source_text and f"after {source_text}")
    print_message(f"  mean {statistics.fmean(scores):,.2f} over {len(scores)} episodes{interval_text}{weights_text}")


def _print_method_summaries(
    result: EvaluationResult, weight_steps: dict[Path, int | None], variants: dict[tuple[str, str], str]
) -> None:
    for method, group in result.by_method.items():
        trial_count = len(group.by_trial)
        count_text = f"{len(group.scores)} episodes of {trial_count} trial{'s' * (trial_count > 1)}"
        interval_text = _format_interval(group.interval)
        weights_text = _describe_weights([weight_steps[trial] for trial in group.by_trial], variants[method])
        print_message(f"Mean {group.mean:,.2f} over {count_text}{interval_text}: {', '.join(method)}{weights_text}")


def _describe_weights(weight_steps: list[int | None], variant: str) -> str:
    steps = sorted({step for step in weight_steps if step is not None})
    step_range = " to ".join(dict.fromkeys(f"{step:,}" for step in steps[:1] + steps[-1:])) or "unknown"
    return f", weights of step {step_range}" + (f" [{variant}]" if variant else "")


def _format_interval(interval: tuple[float, float] | None) -> str:
    return f" (95% interval {interval[0]:,.2f} to {interval[1]:,.2f})" if interval else ""
