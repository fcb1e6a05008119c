"""Feature statistics are computed from the result of `Motivation.features`, never from the observations."""

import runpy

import pytest
import torch

from tests.support import ROOT, make_smoke_config, read_rows, start_trial
from wanderlust import Experiment
from wanderlust.playback.feature_sampling import sample_features
from wanderlust.plots.drawing.features import draw_features


@pytest.fixture
def example_class():
    return runpy.run_path(ROOT / "examples" / "my_bonus.py")["ReconstructionError"]


def test_no_rank_without_features_method(example_class, tmp_path, monkeypatch):
    monkeypatch.delattr(example_class, "features")
    run_directory = Experiment(make_smoke_config(tmp_path, model="my_bonus", steps=128)).run().folder
    (update,) = read_rows(run_directory / "updates.csv")
    assert [column for column in update if column.startswith("motivation_") and "seconds" not in column] == [
        "motivation_loss"
    ]

    sample = sample_features(run_directory, step_count=20)
    assert sample.features is None
    titles = [axes.get_title() for axes in draw_features(*sample).get_axes()]
    assert any(title.startswith("raw ") for title in titles)
    assert not any("rank" in title for title in titles)


def test_example_rank_equals_code_size(example_class):
    with start_trial(make_smoke_config(model="my_bonus", motivation={"code": 1})) as trial:
        (update,) = trial.run_iteration()["updates"]
    assert update["motivation_effective_rank"] == pytest.approx(1, abs=1e-4)


def test_combination_skips_featureless_part(example_class, monkeypatch):
    monkeypatch.delattr(example_class, "features")
    with start_trial(make_smoke_config(model="my_bonus+pixel_count")) as trial:
        trial.run_iteration()
        batch = trial.rollout.get_transitions()[:3]
        features = trial.agent.curiosity.motivation.features(batch)
    assert torch.equal(features, (batch.next_observations.flatten(1) // 32).float())
