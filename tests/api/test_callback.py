"""The `callback` of `Experiment`."""

import runpy

import pytest
import torch

from tests.support import ROOT, compute_fingerprint, make_smoke_config, read_rows
from wanderlust import Experiment, ExperimentNEnvPPO, load_policy
from wanderlust.utils.run_format import read_meta


def make_config(output_directory, **overrides):
    defaults = {"model": "rnd", "steps": 128, "ppo.rollout": 8, "env.max_steps": 12, "run.eval_episodes": 2}
    return make_smoke_config(output_directory, "CartPole-v1", **defaults | overrides)


@pytest.fixture(scope="module")
def uninterrupted_fingerprint(tmp_path_factory):
    return compute_fingerprint(Experiment(make_config(tmp_path_factory.mktemp("uninterrupted"))).run().folder)


def test_callback_receives_logged_values(tmp_path):
    iterations = []
    config = make_config(tmp_path, **{"run.eval_every": 64, "env.max_steps": 30})
    result = Experiment(config, callback=iterations.append).run(3)
    updates = read_rows(result.folder / "updates.csv")
    episodes = read_rows(result.folder / "episodes.csv")
    evaluations = read_rows(result.folder / "evaluations.csv")
    assert [(iteration.seed, iteration.step) for iteration in iterations] == [(3, 32), (3, 64), (3, 96), (3, 128)]
    entropies = [iteration.metrics["entropy"] for iteration in iterations]
    assert entropies == pytest.approx([float(row["entropy"]) for row in updates])
    scores = [row["score"] for iteration in iterations for row in iteration.episodes]
    assert scores == [float(row["score"]) for row in episodes]
    assert iterations[2].evaluation is None
    assert iterations[3].evaluation == sum(float(row["score"]) for row in evaluations[2:]) / 2
    assert iterations[-1].score == result.score
    assert not result.stopped


def test_stopped_trial_resumes_exactly(tmp_path, uninterrupted_fingerprint):
    def stop_from_step_64(iteration):
        torch.rand(3)  # must not affect the random numbers of training
        if iteration.step >= 64:
            iteration.stop()

    def run_trial():
        return Experiment(make_config(tmp_path), callback=stop_from_step_64).run()

    result = run_trial()
    assert (result.stopped, result.steps, read_meta(result.folder)["state"]) == (True, 64, "interrupted")
    assert load_policy(result).act([0, 0, 0, 0]) in (0, 1)
    assert run_trial().steps == 96
    result = run_trial()
    assert not result.stopped  # stop() has no effect in the last iteration
    assert compute_fingerprint(result.folder) == uninterrupted_fingerprint


def test_callback_error_propagates_after_save(tmp_path, uninterrupted_fingerprint):
    with pytest.raises(KeyError, match="entropi"):
        Experiment(make_config(tmp_path, trials=2), callback=lambda iteration: iteration.metrics["entropi"]).run_all()
    meta = read_meta(make_config(tmp_path).directory)
    assert (meta["state"], meta["step"]) == ("failed", 32)
    assert compute_fingerprint(Experiment(make_config(tmp_path)).run().folder) == uninterrupted_fingerprint


def test_stop_affects_only_current_trial(tmp_path):
    def stop_seed_0(iteration):
        if iteration.seed == 0:
            iteration.stop()

    experiment = ExperimentNEnvPPO(make_config(tmp_path, trials=2), callback=stop_seed_0)
    assert [result.steps for result in experiment.run_all()] == [32, 128]
    assert experiment.run_baseline().stopped


def test_invalid_callback_use_raises(tmp_path):
    with pytest.raises(ValueError, match="Set jobs to 1"):
        Experiment(make_config(tmp_path, trials=2, jobs=2), callback=print).run_all()
    with pytest.raises(ValueError, match="callback must be callable, got type list"):
        Experiment(make_config(tmp_path), callback=[print])
    assert not any(tmp_path.iterdir())


def test_optuna_example_prunes_trials(tmp_path):
    run_study = runpy.run_path(str(ROOT / "examples" / "optuna_pruning.py"))["run_study"]
    overrides = {"preset": "smoke", "device": "cpu", "run.threads": 1, "env.workers": 0, "run.eval_episodes": 3}
    study = run_study(8, 384, 128, out=tmp_path, **overrides)
    for trial in study.trials:
        meta = read_meta(tmp_path / "CartPole-v1" / f"lr={trial.params['lr']}" / "seed-0")
        assert meta["step"] == trial.last_step
        assert (meta["step"] < 384) == (trial.state.name == "PRUNED")
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
