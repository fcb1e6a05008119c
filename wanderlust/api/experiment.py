"""The Python entry points for training and evaluation. They use the same training loop as the command line."""

import os

from wanderlust.config.config import Config
from wanderlust.config.resolve import replace_model
from wanderlust.experiment.callback import Callback
from wanderlust.experiment.result import Result
from wanderlust.launch.resume_config import resolve_run_directory
from wanderlust.launch.trials import run_trials
from wanderlust.playback.evaluation import evaluate_run
from wanderlust.playback.evaluation_result import EvaluationResult
from wanderlust.utils.errors import UserError


class Experiment:
    """Trains and evaluates the agent of `config`, a result of `load_config`.

    `callback` is called after each iteration with that iteration's logs, and can stop the trial.
    An invalid argument raises `ValueError`, and a failed run raises `RuntimeError`. Ctrl-C and SIGTERM raise
    `KeyboardInterrupt` after a checkpoint has been written.
    """

    def __init__(self, config: Config, *, callback: Callback | None = None) -> None:
        if not isinstance(config, Config):
            raise UserError(f"config must be the result of load_config, got type {type(config).__name__}")
        if callback is not None and not callable(callback):
            raise UserError(f"callback must be callable, got type {type(callback).__name__}")
        self.config = config
        self._callback = callback

    def run(self, trial: int = 0) -> Result:
        """Start, resume or extend the trial with index `trial`, whose seed is `run.seed` + `trial`."""
        return run_trials(self.config, [trial], callback=self._callback)[0]

    def run_all(self) -> list[Result]:
        """Run all `run.trials` trials. If some fail, raise the error after the others have finished."""
        return run_trials(self.config, range(self.config.run.trials), callback=self._callback)

    def test(
        self,
        run: str | os.PathLike[str] | None = None,
        *,
        best: bool = False,
        episodes: int = 10,
        seed: int = 0,
        render: bool = False,
        video: str | os.PathLike[str] | None = None,
        greedy: bool | None = None,
        output: str | os.PathLike[str] | None = None,
        record: str | os.PathLike[str] | None = None,
    ) -> EvaluationResult:
        """Evaluate `run`: a result, a directory of trials or a checkpoint file; by default, all trials of `config`.

        Each trial plays `episodes` episodes from `seed`, with its highest-scoring weights if `best`. `greedy`
        overrides the run's action selection. `render` shows a window, and `video` is the path of a video to write.
        `output` is the path of a table with one row per episode, and `record` that of a file with every transition.
        """
        run = run or resolve_run_directory(self.config).directory.parent
        device = self.config.run.device
        return evaluate_run(
            run, episodes, seed, render, video, device, best=best, greedy=greedy, output=output, record=record
        )


class ExperimentNEnvPPO(Experiment):
    """An `Experiment` with one method per core model.

    Each method runs the trial with index `trial`, with that model in place of `config.model`. Other overrides are kept.
    """

    def run_baseline(self, trial: int = 0) -> Result:
        return self._run_model("baseline", trial)

    def run_rnd_model(self, trial: int = 0) -> Result:
        return self._run_model("rnd", trial)

    def run_qrnd_model(self, trial: int = 0) -> Result:
        return self._run_model("qrnd", trial)

    def run_sr_rnd_model(self, trial: int = 0) -> Result:
        return self._run_model("sr_rnd", trial)

    def run_cnd_model(self, trial: int = 0) -> Result:
        return self._run_model("cnd", trial)

    def run_fed_ref_model(self, trial: int = 0) -> Result:
        return self._run_model("fed_ref", trial)

    def run_forward_model(self, trial: int = 0) -> Result:
        return self._run_model("forward", trial)

    def run_fwd_model(self, trial: int = 0) -> Result:
        return self._run_model("fwd", trial)

    def run_icm_model(self, trial: int = 0) -> Result:
        return self._run_model("icm", trial)

    def run_dop_model(self, trial: int = 0) -> Result:
        return self._run_model("dop", trial)

    def _run_model(self, model: str, trial: int) -> Result:
        return Experiment(replace_model(self.config, model), callback=self._callback).run(trial)
