"""Tracks the best weights of a trial: by evaluation score if available, and otherwise by mean training score."""

import shutil
from typing import Any

from torch import Tensor

from wanderlust.experiment.trial import Trial
from wanderlust.storage.best_score import BEST_SCORE_KEY, read_best_score
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.tensor_files import save_state
from wanderlust.utils.files import write_atomically


class BestWeights:
    """Buffers the best weights in memory until the next checkpoint, so that a resumed run writes the same file."""

    def __init__(self, run_directory: RunDirectory, has_evaluations: bool) -> None:
        self._run_directory = run_directory
        self._has_evaluations = has_evaluations
        self._best_score = read_best_score(run_directory)
        self._unsaved_weights: dict[str, Tensor] | None = None

    @property
    def has_unsaved_weights(self) -> bool:
        return self._unsaved_weights is not None

    def update_if_better(self, trial: Trial, evaluation_score: float | None = None) -> None:
        """Copy the weights of `trial` if `evaluation_score`, or else the mean training score, is the best so far.

        The training score is ignored until its window is full, because a mean of few episodes has a high variance.
        """
        score = evaluation_score
        if score is None and trial.episodes.window_is_full:
            score = trial.episodes.score
        if score is None:
            return
        candidate = {"by": "score" if evaluation_score is None else "evaluation", "score": score, "step": trial.step}
        is_best = self._best_score is None or self._get_sort_key(candidate) >= self._get_sort_key(self._best_score)
        if is_best and trial.has_finite_weights():
            self._best_score = candidate
            self._unsaved_weights = {
                name: tensor.detach().to("cpu", copy=True) for name, tensor in trial.agent.state_dict().items()
            }

    def update_after_final_evaluation(self, trial: Trial, evaluation_score: float) -> None:
        """Like `update_if_better`, but back up the replaced weights, which are restored if the run is extended."""
        self.save_weights(trial)
        self.update_if_better(trial, evaluation_score)
        if self.has_unsaved_weights:
            with write_atomically(self._run_directory.previous_best_path) as temporary_path:
                shutil.copyfile(self._run_directory.best_weights_path, temporary_path)

    def save_weights(self, trial: Trial) -> None:
        """Write best.safetensors. Until there is a best score, it contains the current weights of `trial`."""
        weights = self._unsaved_weights
        if not self._best_score and trial.has_finite_weights():
            weights = trial.agent.state_dict()
        if weights:
            save_state(self._run_directory.best_weights_path, {**weights, BEST_SCORE_KEY: self._best_score})
        self._unsaved_weights = None

    def _get_sort_key(self, score_record: dict[str, Any]) -> tuple[bool, float]:
        """Return the sort key of `score_record`. With evaluations enabled, their scores rank above training scores."""
        return self._has_evaluations and score_record["by"] == "evaluation", score_record["score"]
