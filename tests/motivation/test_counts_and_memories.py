"""Compare the count-based, ensemble and episodic intrinsic rewards with reference implementations."""

import collections
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.motivation.helpers import ENV_COUNT, assert_close_to, build_motivation, iter_histories, make_rollout
from tests.support import make_transitions
from wanderlust.experience.context import EnvContext


@pytest.fixture
def rollout():
    return make_rollout()


def compute_rnd_error(motivation, state):
    return float(((motivation.predictor(state[:, 3:]) - motivation.target(state[:, 3:])) ** 2).sum())


def count_visits(history, next_state):
    return 1 + sum(torch.equal(state, next_state) for state in history)


@torch.no_grad()
def test_drnd_reward(rollout):
    drnd = build_motivation("drnd", targets=2, alpha=0.75)
    drnd.targets[0].forward = lambda frames: torch.tensor([[0.0, 0, 2]])
    drnd.targets[1].forward = lambda frames: torch.tensor([[4.0, 2, 2]])
    drnd.predictor.forward = lambda frames: torch.tensor([[math.sqrt(5), 3, 2]])
    # μ is (2, 1, 2), and B − μ² is (4, 1, 0). The ratios are 1/4, 8 and 0/0, which clip to 1/4, 1 and 1e-6.
    assert_close_to(drnd.price(rollout[:1]), [0.75 * ((math.sqrt(5) - 2) ** 2 + 4) + 0.25 * (0.5 + 1 + 0.001)])


def test_drnd_samples_targets_uniformly(rollout):
    drnd = build_motivation("drnd", targets=3)
    predictions = torch.zeros((60, 2), requires_grad=True)
    for index, target in enumerate(drnd.targets):
        target.forward = lambda frames, index=index: torch.full((60, 2), float(index))
    drnd.predictor.forward = lambda frames: predictions
    # The gradient with respect to a prediction is −(index of its target) / 60.
    gradients = torch.cat([torch.autograd.grad(drnd.losses(rollout)["loss"], predictions)[0] for _ in range(10)])
    target_indices = -60 * gradients
    assert torch.equal(target_indices[:, 0], target_indices[:, 1])
    assert len(target_indices[:60, 0].round().unique()) == 3
    assert all(160 < count < 240 for count in target_indices[:, 0].round().long().bincount())


@pytest.mark.parametrize("capacity", [2, 100])
@torch.no_grad()
def test_noveld_reward(rollout, capacity):
    noveld = build_motivation("noveld", alpha=0.9, memory=capacity)
    expected = []
    for history, next_state in iter_histories(rollout):
        difference = compute_rnd_error(noveld, next_state) ** 0.5 - 0.9 * compute_rnd_error(noveld, history[-1]) ** 0.5
        is_first_visit = count_visits(history[-capacity - 1 :], next_state) == 1
        expected.append(max(difference, 0) * is_first_visit)
    assert_close_to(noveld.follow(rollout), expected)
    assert 5 < np.count_nonzero(expected) < 50


def test_episodic_count_ignores_small_changes():
    states = torch.zeros((3, 4, 32, 32), dtype=torch.uint8)
    states[1, 3, 0, 0] = 255  # one pixel, as in an on-screen timer
    states[2, 3, 4:8, 4:8] = 255  # a sprite
    counter = build_motivation("ride", resolution=8).visits
    assert counter(make_transitions(states[[0, 0, 1, 2]], env_count=2)).tolist() == [2, 1]


def test_disagreement_reward_and_loss(rollout):
    disagreement = build_motivation("disagreement", models=3)
    batch = rollout[:6]
    inputs = torch.cat([disagreement.encoder(batch.observations), torch.eye(3)[batch.actions]], dim=1)
    predictions = torch.stack([model.layers(inputs) for model in disagreement.models])
    assert_close_to(disagreement.price(batch), predictions.detach().numpy().var(0).mean(1))

    errors = ((predictions - disagreement.encoder(batch.next_observations)) ** 2).mean(2)
    torch.manual_seed(1)
    bootstrap_rows = torch.randint(6, (3, 6))
    expected_loss = sum(errors[model_index, rows].mean() for model_index, rows in enumerate(bootstrap_rows)) / 3
    torch.manual_seed(1)
    assert_close_to(disagreement.losses(batch)["loss"], expected_loss)


@pytest.mark.parametrize(("capacity", "neighbour_count"), [(100, 3), (2, 10)])
@torch.no_grad()
def test_ngu_reward(rollout, capacity, neighbour_count):
    ngu = build_motivation("ngu", encoder="tiny", memory=capacity, neighbours=neighbour_count)
    histories = list(iter_histories(rollout))
    past_distances = []
    past_errors = []
    expected = []
    for start in range(0, len(histories), ENV_COUNT):
        step_distances = []
        step_errors = []
        for history, next_state in histories[start : start + ENV_COUNT]:
            next_features = ngu.controllable(next_state)
            differences = [ngu.controllable(state) - next_features for state in history[-capacity - 1 :]]
            distances = sorted(float((difference**2).sum()) for difference in differences)[:neighbour_count]
            mean_distance = max(np.mean(past_distances + distances), 1e-12)
            pseudo_count = sum(1e-4 / (max(distance / mean_distance - 0.008, 0) + 1e-4) for distance in distances)
            error = compute_rnd_error(ngu, next_state)
            z_score = (error - np.mean(past_errors)) / (np.std(past_errors) + 1e-12) if past_errors else error
            expected.append(min(max(1 + z_score, 1), 5) / (math.sqrt(pseudo_count) + 0.001))
            step_distances += distances
            step_errors.append(error)
        past_distances += step_distances
        past_errors += step_errors
    assert_close_to(ngu.follow(rollout), expected)
    assert max(expected) < 1000  # 1 / c, the reward for an empty memory


@torch.no_grad()
def test_e3b_reward(rollout):
    e3b = build_motivation("e3b", width=8, ridge=0.3)
    expected = []
    for history, next_state in iter_histories(rollout):
        features = e3b.controllable(torch.cat(history)).double()
        next_features = e3b.controllable(next_state).double()
        inverse_covariance = torch.linalg.inv(0.3 * torch.eye(8) + features.T @ features)
        expected.append(float(next_features @ inverse_covariance @ next_features.T))
    assert_close_to(e3b.follow(rollout), expected)


@torch.no_grad()
def test_e3b_is_numerically_stable():
    """A long episode with large features has an ill-conditioned covariance matrix."""
    e3b = build_motivation("e3b", EnvContext((4,), (4,), 3, 1), encoder="mlp", width=4)
    states = 300 + torch.randn(1001, 4)
    e3b.controllable.forward = lambda observations: observations
    history = states[:-1].double()
    final_state = states[-1].double()
    expected = final_state @ torch.linalg.inv(0.1 * torch.eye(4) + history.T @ history) @ final_state
    assert e3b.follow(make_transitions(states))[-1] == pytest.approx(float(expected), rel=0.01)


@pytest.mark.parametrize("model", ["ngu", "e3b"])
def test_inverse_dynamics_loss(rollout, model):
    motivation = build_motivation(model)
    embedding = motivation.controllable
    features = torch.cat([embedding(rollout.observations), embedding(rollout.next_observations)], dim=1)
    expected = F.cross_entropy(embedding.inverse(features), rollout.actions)
    if model == "ngu":
        expected += motivation.compute_squared_errors(rollout.next_observations).mean()
    assert_close_to(motivation.losses(rollout)["loss"], expected)


@torch.no_grad()
def test_ride_reward(rollout):
    ride = build_motivation("ride")
    expected = []
    for history, next_state in iter_histories(rollout):
        impact = float((ride.encoder(next_state) - ride.encoder(history[-1])).norm())
        expected.append(impact / math.sqrt(count_visits(history, next_state)))
    assert_close_to(ride.follow(rollout), expected)


@pytest.mark.parametrize("capacity", [7, 100])
@torch.no_grad()
def test_re3_reward(rollout, capacity):
    re3 = build_motivation("re3", memory=capacity)
    features = re3.embedding(rollout.next_observations)
    expected = []
    for row, query in enumerate(features):
        memory_entries = features[: row - row % ENV_COUNT][-capacity:]
        distances = sorted(float((query - entry).norm()) for entry in memory_entries)
        expected.append(math.log(1 + distances[2]) if len(distances) >= 3 else 0)
    assert_close_to(re3.follow(rollout), expected)


def test_count_is_exact_for_discrete_states():
    states = torch.randint(50, (401,))
    visit_counts = collections.Counter()
    expected = []
    for state in states[1:].tolist():
        visit_counts[state] += 1
        expected.append(1 / math.sqrt(visit_counts[state]))
    hash_count = build_motivation("count", EnvContext((50,), (50,), 3, 1), bits=64)
    assert_close_to(hash_count.follow(make_transitions(torch.eye(50)[states])), expected)


def test_count_hash_is_locality_sensitive():
    """A nearly equal state has the same code, and a multiple of the state has a different one."""
    states = torch.tensor([[0.0, 0], [1, 2], [1, 2.0001], [2, 4]])
    hash_count = build_motivation("count", EnvContext((2,), (2,), 3, 1))
    assert_close_to(hash_count.follow(make_transitions(states)), [1, math.sqrt(0.5), 1])
