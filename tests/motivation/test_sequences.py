"""Sequence minibatches, and the intrinsic rewards that use episode histories or a replay buffer."""

import collections
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.motivation.helpers import ENV_COUNT, assert_close_to, build_motivation, iter_histories, make_rollout
from tests.support import CPU, make_transitions
from wanderlust import SequenceSettings
from wanderlust.experience.context import EnvContext
from wanderlust.motivation.components.coin_flip_buffer import CoinFlipBuffer
from wanderlust.motivation.methods.etd import compute_quasimetric
from wanderlust.motivation.minibatches import iter_minibatches
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.running_statistics import RunningMeanStd


@pytest.fixture
def rollout():
    return make_rollout()


def make_indexed_rollout(step_count, env_count, done_rows=()):
    """Return a rollout in which each observation is its row index, `env_count` × step + environment index."""
    return make_transitions(torch.arange(env_count * (step_count + 1.0))[:, None], env_count=env_count, ended=done_rows)


@pytest.mark.parametrize(("sequence_length", "start_steps"), [(5, [0, 5]), (4, [0, 4, 6]), (99, [0])])
def test_sequences_cover_rollout(sequence_length, start_steps):
    settings = SequenceSettings(sequence=sequence_length, minibatch=23)
    batches = list(iter_minibatches(make_indexed_rollout(10, 7), settings, 7))
    sequences = [sequence for batch in batches for sequence in batch.by_time(batch.observations[:, 0]).T.tolist()]
    offsets = range(min(sequence_length, 10))
    expected = [
        [7 * (start + offset) + env_index for offset in offsets] for start in start_steps for env_index in range(7)
    ]
    assert sorted(sequences) == expected
    assert max(map(len, batches)) <= 23


def test_subsampling_keeps_sequences_intact():
    settings = SequenceSettings(sequence=5, minibatch=40, share=0.3, epochs=2)
    batches = list(iter_minibatches(make_indexed_rollout(10, 8), settings, 8))
    assert [batch.by_time(batch.envs).shape for batch in batches] == [(5, 3)] * 4


def test_later_preserves_sequence_shape():
    batch = make_indexed_rollout(6, 2).select_sequences(np.arange(2), 3, 2)
    assert batch.later(0.5).by_time(batch.envs).tolist() == [[0, 1]] * 3


@pytest.mark.parametrize("discount", [0, 1])
def test_later_rejects_invalid_discount(discount):
    with pytest.raises(ValueError, match="discount"):
        make_indexed_rollout(6, 2).later(discount)


def test_later_is_geometric_within_episode():
    rollout = make_indexed_rollout(6, 2, done_rows=[4])  # the third step of environment 0
    sampled_rows = rollout[np.repeat([0, 4, 6, 9], 4000)].later(0.5).observations.view(4, -1)
    expected = [{0: 4 / 7, 2: 2 / 7, 4: 1 / 7}, {4: 1}, {6: 4 / 7, 8: 2 / 7, 10: 1 / 7}, {9: 2 / 3, 11: 1 / 3}]
    for rows, probabilities in zip(sampled_rows.tolist(), expected, strict=True):
        frequencies = {row: count / 4000 for row, count in collections.Counter(rows).items()}
        assert frequencies == pytest.approx(probabilities, abs=0.03)


def compute_reference_byol_errors(byol, rollout):
    """Return each transition's prediction error, recomputing both GRUs from the start of its episode."""
    errors = []
    actions_by_env = {}
    for row, (history, next_state) in enumerate(iter_histories(rollout)):
        if len(history) == 1:
            actions_by_env[row % ENV_COUNT] = []
        actions = actions_by_env[row % ENV_COUNT]
        actions.append(F.one_hot(rollout.actions[row, None], 3).float())
        closed_states = [torch.zeros((1, 8))]
        for state, previous_action in zip(history, [torch.zeros((1, 3)), *actions], strict=False):
            inputs = torch.cat([byol.encoder(state[:, 3:]), previous_action], 1)
            closed_states.append(byol.closed_loop(inputs, closed_states[-1]))
        target = byol.target(next_state[:, 3:])[0]
        error = 0
        for unroll_length in range(1, min(byol.settings.horizon, len(history)) + 1):
            open_state = closed_states[-unroll_length]
            for action in actions[-unroll_length:]:
                open_state = byol.open_loop(action, open_state)
            error += 2 - 2 * F.cosine_similarity(byol.predictor(open_state)[0], target, dim=0).item()
        errors.append(error)
    return np.array(errors)


@pytest.mark.parametrize("horizon", [1, 3])
@torch.no_grad()
def test_byol_explore_reward_and_loss(rollout, horizon):
    byol = build_motivation("byol_explore", encoder="tiny", width=8, horizon=horizon)
    byol.target.linear[0].weight.normal_()
    expected = compute_reference_byol_errors(byol, rollout)
    assert_close_to(torch.cat([byol.follow(rollout[:14]), byol.follow(rollout[14:])]), expected)
    batch = rollout.select_sequences(np.array([4, 17, 40]), 6, ENV_COUNT)  # two sequences cross an episode boundary
    assert_close_to(byol.losses(batch)["loss"], expected[batch.records["observation_row"]].mean() / horizon)


def test_byol_explore_target_update(rollout):
    byol = build_motivation("byol_explore", encoder="tiny", width=8, decay=0.75, sequence=30, minibatch=30, lr=0.01)
    trainer = MotivationTrainer(byol, 0.99, CPU)
    initial_weight = byol.target.linear[0].weight.clone()
    encoder_weights = []
    update_target = byol.after_optimiser_step

    def record_and_update_target():
        encoder_weights.append(byol.encoder.linear[0].weight.clone())
        update_target()

    byol.after_optimiser_step = record_and_update_target
    trainer.compute_rewards(rollout, Metrics())
    trainer.update_networks(rollout, Metrics())
    assert len(encoder_weights) == 2
    assert not torch.equal(initial_weight, encoder_weights[0])
    expected = 9 / 16 * initial_weight + 3 / 16 * encoder_weights[0] + 1 / 4 * encoder_weights[1]
    torch.testing.assert_close(byol.target.linear[0].weight, expected)


def make_reference_embedding(deir, observations):
    """Return DEIR's embedding e, implemented with `F.batch_norm` and the statistics of `observations`."""
    outputs = deir.embedding(observations[:, 3:])
    return lambda state: F.batch_norm(deir.embedding(state[:, 3:]), outputs.mean(0), outputs.var(0, False)).relu()


def unroll_deir(deir, embedding, history):
    """Return the `embedding` of each state in `history`, and the hidden states before each and after the last."""
    features = [embedding(state) for state in history]
    hidden_states = [torch.zeros((1, 8))]
    for state_features in features:
        hidden_states.append(deir.cell(state_features, hidden_states[-1]))
    return features, hidden_states


@pytest.mark.parametrize("capacity", [2, 100])
@torch.no_grad()
def test_deir_reward(rollout, capacity):
    deir = build_motivation("deir", encoder="tiny", width=8, memory=capacity)
    embedding = make_reference_embedding(deir, rollout.observations)
    deir.moments.update(deir.embedding(rollout.observations[:, 3:]))
    expected = []
    for history, next_state in iter_histories(rollout):
        features, hidden_states = unroll_deir(deir, embedding, history)
        next_features = embedding(next_state)
        ratios = [
            (state_features - next_features).norm() ** 2 / ((hidden_state - hidden_states[-1]).norm() + 1e-6)
            for state_features, hidden_state in zip(features, hidden_states, strict=False)
        ]
        expected.append(float(min(ratios[-capacity - 1 :])))
    assert_close_to(torch.cat([deir.follow(rollout[:14]), deir.follow(rollout[14:])]), expected)
    assert 5 < np.count_nonzero(expected) < 55


@torch.no_grad()
def test_deir_loss_excludes_false_negatives(rollout, monkeypatch):
    deir = build_motivation("deir", encoder="tiny", width=8)
    unique_observations = rollout.get_unique_observations()[0]
    embedding = make_reference_embedding(deir, unique_observations)
    deir.moments.update(deir.embedding(unique_observations[:, 3:]))
    deir.follow(rollout)
    deir.moments = RunningMeanStd((8,))  # training must use the batch statistics
    monkeypatch.setattr(torch, "randperm", lambda count: torch.arange(count).roll(-1))

    def compute_probability(hidden_state, next_state, action):
        inputs = torch.cat([hidden_state, deir.cell(embedding(next_state), hidden_state), action], dim=1)
        return deir.discriminator(inputs).sigmoid().item()

    positive_probabilities = []
    negative_probabilities = []
    for row, (history, next_state) in enumerate(iter_histories(rollout)):
        _, hidden_states = unroll_deir(deir, embedding, history)
        action = F.one_hot(rollout.actions[row, None], 3)
        positive_probabilities.append(compute_probability(hidden_states[-1], next_state, action))
        negative_state = rollout.next_observations[(row + 1) % 60, None]
        if not torch.equal(next_state, negative_state):
            negative_probabilities.append(compute_probability(hidden_states[-1], negative_state, action))
    assert 30 < len(negative_probabilities) < 60
    expected_loss = -(np.log(positive_probabilities).mean() + np.log1p(-np.array(negative_probabilities)).mean()) / 2
    assert_close_to(deir.losses(rollout)["loss"], expected_loss)
    deir.after_optimiser_step()
    torch.testing.assert_close(deir.features(rollout), embedding(rollout.next_observations), atol=1e-4, rtol=1e-4)


def test_etd_quasimetric():
    origin = torch.tensor([5.0, 1, 3, 0])
    goal = torch.tensor([3.0, 8, 0, 4])
    assert compute_quasimetric(origin, goal) == 2 + 5
    assert compute_quasimetric(goal, origin) == 7 + 5
    assert compute_quasimetric(origin, origin) == 0
    assert compute_quasimetric(torch.tensor([1.0, 1, 0, 0]), torch.tensor([2.0, 3, 0, 0])) == 0


@pytest.mark.parametrize("capacity", [2, 100])
@torch.no_grad()
def test_etd_reward(rollout, capacity):
    etd = build_motivation("etd", encoder="tiny", width=8, memory=capacity)
    expected = []
    for history, next_state in iter_histories(rollout):
        origins = [etd.embedding(state[:, 3:])[0, :8] for state in history[-capacity - 1 :]]
        goal = etd.embedding(next_state[:, 3:])[0, :8]
        expected.append(min(compute_quasimetric(origin, goal).item() for origin in origins))
    assert_close_to(etd.follow(rollout), expected)


@pytest.mark.parametrize("model", ["deir", "etd"])
@torch.no_grad()
def test_revisit_has_no_reward_after_update(rollout, model):
    motivation = build_motivation(model, encoder="tiny", width=8)
    motivation.follow(rollout[:30])
    motivation.embedding.layers[1].weight.normal_()
    is_first_visit = [
        not any(torch.equal(next_state, state) for state in history) for history, next_state in iter_histories(rollout)
    ]
    assert (motivation.follow(rollout[30:]) > 0).tolist() == is_first_visit[30:]


def test_etd_loss():
    etd = build_motivation("etd", EnvContext((3,), (3,), 2, 2), encoder="mlp", width=2, penalty=0.5)
    etd.embedding.forward = lambda observations: observations
    # One step of two environments, with observations (u, v, c). The distances are [[2, 4], [2, 2]].
    batch = make_transitions(torch.tensor([[1.0, 0, 9], [0, 3, 9], [0, 1, 1], [-1, 2, 0]]), env_count=2)
    exp_scores = np.exp([[1 - 2, 0 - 4], [1 - 2, 0 - 2]])
    contrastive_loss = -np.mean([np.log(exp_scores.diagonal() / exp_scores.sum(axis)) for axis in (0, 1)])
    assert_close_to(etd.losses(batch)["loss"], contrastive_loss + 0.5 * np.mean(np.log(exp_scores.sum(1)) ** 2))


def test_etd_learns_grid_distances():
    cells = np.indices((4, 4)).reshape(2, -1).T
    positions = [np.tile(cells, (4, 1))]
    for displacement in np.random.default_rng(0).integers(-1, 2, (32, 64, 2)):
        positions.append((positions[-1] + displacement).clip(0, 3))
    rollout = make_transitions(torch.eye(16)[np.concatenate(positions) @ [4, 1]], env_count=64)
    context = EnvContext((16,), (16,), 2, 64)
    etd = build_motivation("etd", context, encoder="mlp", width=8, discount=0.6, lr=3e-3, minibatch=128, epochs=10)
    MotivationTrainer(etd, 0.99, CPU).update_networks(rollout, Metrics())
    features = etd.embedding(torch.eye(16))[:, :-1].detach()
    learned_distances = compute_quasimetric(features[:, None], features[None]).numpy()
    true_distances = np.linalg.norm(cells[:, None] - cells, axis=2)
    off_diagonal = ~np.eye(16, dtype=bool)
    assert np.corrcoef(learned_distances[off_diagonal], true_distances[off_diagonal])[0, 1] > 0.85


def test_cfn_learns_inverse_sqrt_counts():
    visit_counts = [1, 4, 16, 64]
    context = EnvContext((4,), (4,), 2, 1)
    cfn = build_motivation("cfn", context, encoder="mlp", flips=400, memory=100, lr=3e-3, minibatch=85, epochs=400)
    trainer = MotivationTrainer(cfn, 0.99, CPU)
    rollout = make_transitions(torch.eye(4)[np.repeat([0, *range(4)], [1, *visit_counts])])
    distinct_states = make_transitions(torch.eye(4)[[0, *range(4)]])
    assert cfn.price(distinct_states).tolist() == [1] * 4
    trainer.update_statistics(rollout)
    assert cfn.price(rollout).square().mean().item() == pytest.approx(1, abs=0.05)
    trainer.update_networks(rollout, Metrics())
    assert cfn.price(distinct_states).tolist() == pytest.approx([count**-0.5 for count in visit_counts], rel=0.35)


def test_coin_flip_buffer_is_uniform_sample():
    buffer = CoinFlipBuffer(1000, (1,), 20)
    buffer.add_frames(torch.arange(700.0)[:, None])
    slots, _, _ = buffer.sample(5000)
    assert slots.max() < 700
    assert buffer.frames[:700, 0].tolist() == list(range(700))
    initial_labels = buffer.labels.clone()
    buffer.add_frames(torch.arange(700.0, 4000)[:, None])
    assert (buffer.frames[:, 0].long() // 1000).bincount().tolist() == pytest.approx([250] * 4, abs=50)
    is_retained = buffer.frames[:, 0] < 700
    assert torch.equal(buffer.labels[is_retained], initial_labels[is_retained])
    assert buffer.labels.abs().eq(1).all()
    assert abs(buffer.labels.float().mean()) < 4 / math.sqrt(20_000)


def test_coin_flip_buffer_priorities():
    buffer = CoinFlipBuffer(4, (1,), 2)
    buffer.add_frames(torch.zeros((3, 1)))
    buffer.update_priorities(torch.tensor([0, 1]), torch.tensor([0.1, 0.9]))
    buffer.update_priorities(torch.tensor([0]), torch.tensor([0.2]))
    assert_close_to(buffer.priorities, [(1 / 3 + 0.2) / 2, (1 / 2 + 0.9) / 2, 1, 0])
