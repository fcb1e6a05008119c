import numpy as np
import pytest
from scipy import stats

from wanderlust.plots.analysis.statistics import (
    aggregate_scores,
    bootstrap_estimate,
    compute_iqm,
    compute_mean,
    compute_probability_of_improvement,
)
from wanderlust.plots.drawing.features import compute_pca

RNG = np.random.default_rng(0)
SCORES_BY_GAME = [RNG.normal(shift, size=size) for shift, size in ((0, 8), (1, 12), (3, 10))]


def compute_scipy_interval(statistic, *samples):
    def apply_statistic(*resamples, axis):
        assert axis == -1
        return statistic(*resamples)

    result = stats.bootstrap(samples, apply_statistic, method="percentile", n_resamples=4000, random_state=1)
    return pytest.approx(tuple(result.confidence_interval), abs=0.07)


def test_iqm_trims_quartiles():
    assert compute_iqm(np.array([0, 0, 0, 0, 2500])) == 0
    assert compute_iqm(np.array([8, 1, 2, 3, 4, 5, 100, -50])) == (2 + 3 + 4 + 5) / 4


@pytest.mark.parametrize("statistic", [compute_mean, compute_iqm])
def test_interval_matches_scipy(statistic):
    assert bootstrap_estimate(statistic, SCORES_BY_GAME[1])[1:] == compute_scipy_interval(statistic, SCORES_BY_GAME[1])


def test_single_seed_has_no_interval():
    value, low, high = bootstrap_estimate(compute_mean, np.array([3.0]))
    assert value == 3
    assert np.isnan([low, high]).all()


def test_aggregates_are_stratified():
    result = aggregate_scores([np.array([0.0, 0.0]), np.array([1.0]), np.array([8.0, 8.0, 8.0])])
    assert result == {"Mean": (3, 3, 3), "Median": (1, 1, 1), "IQM": (17 / 4,) * 3}
    assert aggregate_scores(SCORES_BY_GAME)["Mean"][1:] == compute_scipy_interval(
        lambda *samples: np.mean([sample.mean(-1) for sample in samples], axis=0), *SCORES_BY_GAME
    )


def test_improvement_matches_mann_whitney():
    assert (
        compute_probability_of_improvement([np.array([1, 3]), np.array([5])], [np.array([1, 2]), np.array([0])]).value
        == (2.5 / 4 + 1) / 2
    )
    expected = stats.mannwhitneyu(SCORES_BY_GAME[1], SCORES_BY_GAME[0]).statistic / (12 * 8)
    assert compute_probability_of_improvement([SCORES_BY_GAME[1]], [SCORES_BY_GAME[0]]).value == pytest.approx(expected)


def test_pca_matches_covariance_eigenvalues():
    features = RNG.normal(size=(50, 4)) * [3, 2, 1, 0.1]
    eigenvalues, rank, points = compute_pca(features)
    expected = np.linalg.eigvalsh(np.cov(features.T))[::-1]
    assert eigenvalues[:4] == pytest.approx(expected)
    assert points.var(0, ddof=1) == pytest.approx(expected[:2])
    assert rank == pytest.approx(expected.sum() ** 2 / (expected**2).sum())
    assert compute_pca(np.ones((5, 3)))[1] == 0


def test_batching_preserves_interval(monkeypatch):
    expected = bootstrap_estimate(compute_mean, SCORES_BY_GAME[1])
    monkeypatch.setattr("wanderlust.plots.analysis.statistics._MAX_BATCH_INDICES", 1000)
    assert bootstrap_estimate(compute_mean, SCORES_BY_GAME[1]) == expected
