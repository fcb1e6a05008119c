"""The clips and feature analyses in the HTML report, which require running saved agents."""

import contextlib
import tempfile
from pathlib import Path

from wanderlust.playback.evaluation import evaluate_run
from wanderlust.playback.feature_sampling import sample_features
from wanderlust.plots.analysis.runs import Run, RunsByEnv
from wanderlust.plots.drawing.features import draw_features
from wanderlust.plots.html_report.page import EmbeddedImage
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.errors import UserError

_MAX_CLIP_STEPS = 150
_FEATURE_SAMPLE_STEPS = 1000


def record_report_media(runs_by_env: RunsByEnv) -> tuple[list[EmbeddedImage], list[str]]:
    """Record a clip and a feature analysis for the first run with policy weights of each method in `runs_by_env`.

    Return the images, and a note for each run that failed to play.
    """
    images = []
    notes = []
    for runs in (runs for methods in runs_by_env.values() for runs in methods.values()):
        playable_runs = (
            run for run in runs if RunDirectory(run.directory).has_weights() and not run.is_exploration_only
        )
        if not (run := next(playable_runs, None)):
            continue
        print(f"Playing {run.directory}", flush=True)
        trial_name = f"{run.env_id}, {run.label}, seed {run.seed}"
        try:
            images.append(EmbeddedImage(f"{trial_name}: the start of a game.", _record_clip(run), "gif"))
            if any(key.startswith("motivation.") for key in run.settings):
                figure = draw_features(*sample_features(run.directory, step_count=_FEATURE_SAMPLE_STEPS))
                images.append(EmbeddedImage.from_figure(f"{trial_name}: the motivation's features.", figure))
        except UserError as error:
            notes.append(f"{run.directory} could not be played: {error}")
    return images, notes


def _record_clip(run: Run) -> bytes:
    """Return a GIF of the start of one episode of `run`."""
    episode_limit = run.settings.get("env.eval_max_steps", run.settings["env.max_steps"])
    max_steps = min(episode_limit or _MAX_CLIP_STEPS, _MAX_CLIP_STEPS)
    levels = run.settings.get("env.eval_levels", [])[:1]
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.redirect_stdout(None):
        clip_path = Path(temporary_directory) / "clip.gif"
        evaluate_run(run.directory, episodes=1, video=clip_path, device="cpu", max_steps=max_steps, levels=levels)
        return clip_path.read_bytes()
