"""Compares the self-supervised losses with reference implementations of their formulas."""

import itertools
import math

import numpy as np
import pytest
import torch

from wanderlust.models.encoders import Encoder
from wanderlust.models.self_supervised import (
    STDIM,
    compute_barlow_twins_loss,
    compute_collapse_metrics,
    compute_contrastive_loss,
    compute_vicreg_loss,
)


def sum_off_diagonal_squares(matrix):
    return sum(matrix[row, column] ** 2 for row, column in itertools.permutations(range(len(matrix)), 2))


def test_vicreg_loss():
    features_a, features_b = torch.randn(2, 7, 5) * torch.tensor([0.1, 0.5, 1, 2, 3])
    expected = np.mean((features_a - features_b).numpy() ** 2)
    for features in (features_a.numpy(), features_b.numpy()):
        expected += np.mean([max(0, 1 - math.sqrt(np.var(column, ddof=1) + 1e-4)) for column in features.T])
        expected += sum_off_diagonal_squares(np.cov(features.T)) / 5 / 25
    assert compute_vicreg_loss(features_a, features_b).item() == pytest.approx(expected, rel=1e-5)


def test_barlow_twins_loss():
    features_a, features_b = torch.randn(2, 9, 4) * 3 + 1
    correlation = np.corrcoef(features_a.T, features_b.T)[:4, 4:]
    expected = ((correlation.diagonal() - 1) ** 2).sum() + 0.005 * sum_off_diagonal_squares(correlation)
    assert compute_barlow_twins_loss(features_a, features_b).item() == pytest.approx(expected, rel=1e-5)


def test_contrastive_loss():
    features_a = torch.tensor([[0.0, 0], [1, 1]])
    features_b = torch.tensor([[1.0, 0], [3, 1]])
    target_distances = torch.tensor([0.0, 1])
    assert compute_contrastive_loss(features_a, features_b, target_distances) == (0.5**2 + (2 - 1) ** 2) / 2
    large_features = torch.full((2, 2), 11.0)
    assert compute_contrastive_loss(large_features, large_features, target_distances) == 0.5 + (242 - 200)


@torch.no_grad()
def test_stdim_loss():
    stdim = STDIM(Encoder("tiny", (1, 32, 32)))
    local_map, next_local_map = torch.randn(2, 4, 3, 32)
    next_features = torch.randn(4, 128)
    expected = 0
    for position in range(3):
        anchors = local_map[:, position]
        for candidates in (stdim.from_global(next_features), stdim.from_local(next_local_map[:, position])):
            scores = np.array([[float(anchor @ candidate) for candidate in candidates] for anchor in anchors])
            cross_entropy = np.mean([math.log(np.exp(row).sum()) - row[index] for index, row in enumerate(scores)])
            expected += (cross_entropy + 1e-4 * math.sqrt((scores**2).sum())) / 3
    assert stdim(local_map, next_local_map, next_features).item() == pytest.approx(expected, rel=1e-5)


def test_stdim_heads_use_default_initialisation():
    stdim = STDIM(Encoder("small", (1, 32, 32)))
    for head in (stdim.from_global, stdim.from_local):
        assert head.weight.std().item() == pytest.approx(1 / math.sqrt(3 * head.in_features), rel=0.05)


def test_collapse_metrics():
    rank_two_features = torch.tensor([[1.0, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
    metrics = compute_collapse_metrics(rank_two_features)
    assert metrics["effective_rank"].item() == pytest.approx(2)
    assert metrics["feature_deviation"].item() == pytest.approx(2 / 3 * math.sqrt(4 / 3))
    assert compute_collapse_metrics(rank_two_features[:, [0, 0, 0]])["effective_rank"].item() == pytest.approx(1)
    assert compute_collapse_metrics(torch.ones(4, 3)) == {"feature_deviation": 0, "effective_rank": 0}
