"""The targets, projections and losses of the DQN family, against manually computed values."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor
from torch.testing import assert_close

from tests.support import CPU, make_smoke_config, start_trial
from wanderlust.agents.dqn.heads import ImplicitQuantileHead, project_distribution
from wanderlust.agents.dqn.learner import QLearner
from wanderlust.agents.dqn.settings import (
    CategoricalDQNSettings,
    EnsembleDQNSettings,
    IQNSettings,
    QuantileDQNSettings,
    ScalarDQNSettings,
)
from wanderlust.agents.off_policy import ReplayBatch
from wanderlust.experience.context import EnvContext
from wanderlust.models.augmentations import apply_shift_and_intensity
from wanderlust.models.q_network import NoisyLinear, QNetwork

# The observation is 0, so a network without hidden layers outputs its biases. Action 0 has reward 1 and discount ½.
BATCH = ReplayBatch(torch.zeros(1, 1), torch.zeros(1, 1), tensor([0]), tensor([1.0]), tensor([0.5]), None)


def make_learner(online_biases, target_biases, settings_class=ScalarDQNSettings, **settings):
    learner = QLearner(settings_class(encoder="mlp", depth=0, **settings), EnvContext((1,), (1,), 2, 1), CPU)
    for network, biases in zip([*learner.online, *learner.targets], [*online_biases, *target_biases], strict=True):
        network.advantage[0].bias.data = tensor(biases).float().flatten()
    return learner


def get_biases(networks):
    return [network.advantage[0].bias.tolist() for network in networks]


def run_update(learner, batch=BATCH, update_index=0, target_update_period=100):
    """Take one gradient step, and return its loss."""
    losses, _ = learner.update_networks(batch, learner.schedule_update(update_index, target_update_period))
    return losses.item()


@pytest.mark.parametrize(
    ("online_biases", "target_biases", "settings", "expected"),
    [
        ([[3, 1]], [], {"target_every": None}, 3),
        ([[3, 1]], [[4, 6]], {}, 6),
        ([[3, 1]], [[4, 6]], {"double": True}, 4),
        ([[0, 0]] * 2, [[9, 3], [1, 5]], {"combine": "min"}, 3),
        ([[0, 0]] * 2, [[9, 3], [1, 5]], {"combine": "mean"}, 5),
        ([[0, 0]], [[9, 3], [1, 9]], {"combine": "history"}, 6),
    ],
)
def test_target_rule(online_biases, target_biases, settings, expected):
    settings_class = EnsembleDQNSettings if "combine" in settings else ScalarDQNSettings
    learner = make_learner(online_biases, target_biases, settings_class, **settings)
    assert learner.compute_target_outputs(BATCH.next_observations).item() == expected


@pytest.mark.parametrize(
    ("q_value", "loss_name", "expected"), [(1, "huber", 2.5), (3.5, "huber", 0.125), (1, "squared", 9)]
)
def test_scalar_loss(q_value, loss_name, expected):
    assert run_update(make_learner([[q_value, 0]], [[4, 6]], loss=loss_name)) == expected  # the TD target is 4


def test_termination_disables_bootstrap():
    assert run_update(make_learner([[3, 0]], [[4, 6]], loss="squared"), BATCH._replace(discounts=tensor([0.0]))) == 4


def test_online_target_has_no_gradient():
    learner = make_learner([[0, 2]], [], target_every=None, lr=0.1)
    run_update(learner)
    assert get_biases(learner.online) == [[pytest.approx(0.1), 2]]


def test_projection_interpolates_and_clips():
    support = tensor([[-5.0, 0.25, 1], [0, 0, 9]])
    probabilities = tensor([[0.1, 0.4, 0.5], [0.2, 0.3, 0.5]])
    assert_close(project_distribution(support, probabilities, vmax=1), tensor([[0.1, 0.3, 0.6], [0, 0.5, 0.5]]))


def test_categorical_loss_uses_greedy_action():
    online_logits = tensor([[0.25, 0.25, 0.5], [1, 1, 1]]).log().tolist()
    target_logits = tensor([[0.8, 0.1, 0.1], [0.2, 0.4, 0.4]]).log().tolist()
    # The atoms −2, 0 and 2 map to 0, 1 and 2, so the projected probabilities are 0, 0.2 + 0.2 and 0.2 + 0.4.
    learner = make_learner([online_logits], [target_logits], CategoricalDQNSettings, atoms=3, vmax=2)
    assert run_update(learner) == pytest.approx(-0.4 * math.log(0.25) - 0.6 * math.log(0.5))


def test_quantile_loss():
    # The targets are 1 and 4. Estimate 0 (τ = ¼): ¼ (0.5 + 3.5) / 2. Estimate 2 (τ = ¾): (¼ × 0.5 + ¾ × 1.5) / 2.
    learner = make_learner([[[0, 2], [0, 0]]], [[[2, 2], [0, 6]]], QuantileDQNSettings, quantiles=2)
    assert run_update(learner) == pytest.approx(0.5 + 0.625)


def test_iqn_loss_uses_sampled_fractions():
    head = ImplicitQuantileHead(IQNSettings(quantiles=2, target_quantiles=3, choice_quantiles=4))
    for purpose, expected_count in (("online", 2), ("target", 3), ("selection", 4)):
        assert head.sample_fractions(purpose, torch.zeros(5)).shape == (5, expected_count)
    losses = head.compute_losses(
        outputs=tensor([[0.0, 2]]),
        fractions=tensor([[0.1, 0.6]]),
        target_outputs=tensor([[0.0, 6]]),
        returns=tensor([[1.0]]),
        discounts=tensor([[0.5]]),
    )
    assert losses.item() == pytest.approx(0.1 * 2 + (0.4 * 0.5 + 0.6 * 1.5) / 2)


def test_iqn_cosine_embedding():
    network = QNetwork("mlp", (3,), [], 2, None, False, None)
    features = torch.randn(4, 3)
    fractions = torch.rand(4, 5)
    for row, column in ((0, 0), (3, 2)):
        cosines = tensor([math.cos(math.pi * frequency * fractions[row, column]) for frequency in range(1, 65)])
        expected = network.advantage[0](features[row] * network.embedding(cosines).relu())
        assert_close(network(features, fractions)[row, :, column], expected, atol=1e-4, rtol=1e-4)


def test_dueling_centres_advantages_per_atom():
    network = QNetwork("mlp", (1,), [], 2, 2, dueling=True, noise_std=None)
    network.advantage[0].bias.data = tensor([1.0, 2, 3, 8])
    network.value[0].bias.data = tensor([10.0, 20])
    assert network(torch.zeros(1, 1)).tolist() == [[[9, 17], [11, 23]]]


def test_noisy_linear_uses_factorised_noise():
    layer = NoisyLinear(4, 3, noise_std=0.5)
    inputs = torch.randn(2, 4)
    assert (layer.spread.weight == 0.25).all()
    nn.init.normal_(layer.spread.weight)
    torch.manual_seed(1)
    samples = torch.randn(7)
    input_noise, output_noise = (samples.sign() * samples.abs().sqrt()).split([4, 3])
    weight = layer.weight + layer.spread.weight * output_noise.outer(input_noise)
    bias = layer.bias + layer.spread.bias * output_noise
    torch.manual_seed(1)
    assert_close(layer(inputs, noisy=True), inputs @ weight.T + bias)
    assert_close(layer(inputs, noisy=False), inputs @ layer.weight.T + layer.bias)


def test_proximal_step_follows_backward_pass():
    # Q = 5 exceeds the TD target 4, so Adam's first step is −lr. The proximal step moves Q halfway to 1, which gives 3.
    # A gradient computed at 3 would give a step of +lr.
    learner = make_learner([[5, 0]], [[1, 6]], lr=0.1, mu=0.2)
    run_update(learner)
    assert get_biases(learner.online) == [pytest.approx([2.9, 3])]


def test_proximal_loss():
    assert run_update(make_learner([[4, 2]], [[1, 6]], nu=0.1)) == pytest.approx(0.1 / 2 * (9 + 16))


def test_importance_weights_scale_losses():
    assert BATCH._replace(weights=tensor([1.0, 0.5])).average_losses(tensor([2.0, 8.0])) == 3


def test_ensemble_trains_one_member_and_updates_all_targets():
    learner = make_learner([[0, 0], [1, 1]], [[8, 8], [9, 9]], EnsembleDQNSettings, combine="min", lr=0.5)
    run_update(learner, update_index=0, target_update_period=2)
    assert get_biases(learner.online) in ([[0.5, 0], [1, 1]], [[0, 0], [1.5, 1]])
    assert get_biases(learner.targets)[0] == [8, 8]
    run_update(learner, update_index=1, target_update_period=2)
    assert get_biases(learner.targets) == get_biases(learner.online)


def test_history_stores_latest_copies():
    learner = make_learner([[0, 0]], [[9, 9]] * 3, EnsembleDQNSettings, combine="history", members=3, lr=0.1)
    online_history = []
    for update_index in range(5):
        run_update(learner, update_index=update_index, target_update_period=1)
        online_history += get_biases(learner.online)
    assert sorted(get_biases(learner.targets)) == sorted(online_history[-3:])


def test_augmentation_crops_padded_image():
    images = torch.randint(1, 256, (40, 2, 12, 12), dtype=torch.uint8)
    padded_images = F.pad(images.float(), [4] * 4, "replicate") / 255
    shifts = set()
    for augmented, padded in zip(apply_shift_and_intensity(images), padded_images, strict=True):
        ratios = {(y, x): augmented / padded[:, y : y + 12, x : x + 12] for y in range(9) for x in range(9)}
        ((shift, ratio),) = [(shift, ratio) for shift, ratio in ratios.items() if ratio.std() < 1e-5]
        shifts.add(shift)
        assert 0.899 < ratio.mean() < 1.101
    assert {0, 8} <= {y for y, _ in shifts}
    assert len(shifts) > 20


def test_epsilon_and_update_schedules(monkeypatch):
    settings = {
        "warmup": 200,
        "epsilon": 0.2,
        "epsilon_steps": 400,
        "update_every": 8,
        "updates": 3,
        "target_every": 64,
    }
    calls = []
    schedule_update = QLearner.schedule_update

    def record_call(learner, update_index, target_update_period):
        calls.append((update_index, target_update_period))
        return schedule_update(learner, update_index, target_update_period)

    monkeypatch.setattr(QLearner, "schedule_update", record_call)
    with start_trial(make_smoke_config(env="CartPole-v1", agent="dqn", dqn=settings | {"width": 8})) as trial:
        epsilons = [trial.run_iteration()["updates"][0]["epsilon"] for _ in range(5)]
    assert epsilons == pytest.approx([1, 1 - 0.8 * 48 / 400, 1 - 0.8 * 176 / 400, 1 - 0.8 * 304 / 400, 0.2])
    assert calls == [(update_index, 24) for update_index in range(256 * 3 // 8, 640 * 3 // 8)]


def test_passive_learner_trains_but_never_acts():
    def train_tandem(passive_offset):
        """Return the last rollout's actions, and whether both learners end with equal biases."""
        settings = {"epsilon_steps": 0, "width": 8}
        with start_trial(make_smoke_config(env="CartPole-v1", agent="tandem_dqn", tandem_dqn=settings)) as trial:
            active, passive = trial.agent.q.values()
            assert get_biases(active.online) != get_biases(passive.online)
            passive.load_state_dict(active.state_dict())
            passive.online[0].advantage[0].bias.data[0] += passive_offset
            for _ in range(3):
                trial.run_iteration()
        return trial.rollout.actions.tolist(), get_biases(active.online) == get_biases(passive.online)

    expected_actions, equal_without_offset = train_tandem(0)
    actual_actions, equal_with_offset = train_tandem(100)
    assert actual_actions == expected_actions
    assert equal_without_offset
    assert not equal_with_offset
