"""GAE and the PPO losses, against manually computed values."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from wanderlust.agents.on_policy.gae import RewardStream, ValueEstimates, compute_advantages_and_returns
from wanderlust.agents.on_policy.losses import compute_policy_terms, compute_value_loss
from wanderlust.models.distributions import Categorical

# Three steps of one environment with γ = λ = ½. Without a done flag, each TD error is 1:
# 2 + 3 − 4, 3 + 4 − 6, 4 + 5 − 8.
REWARDS = tensor([[2.0], [3.0], [4.0]])
VALUES = tensor([4.0, 6.0, 8.0])
LAST_VALUE = 10.0


@pytest.mark.parametrize(
    ("dones", "timeout_value", "episodic", "expected"),
    [
        ([0, 0, 0], 0, True, [1 + 1.25 / 4, 1 + 1 / 4, 1]),  # the last step bootstraps from LAST_VALUE
        ([0, 1, 0], 0, True, [1 - 3 / 4, 3 - 6, 1]),  # a termination, or a truncation without bootstrapping
        ([0, 1, 0], 20, True, [1 + 7 / 4, 3 + 10 - 6, 1]),  # a truncation that bootstraps from its final observation
        ([0, 0, 1], 0, True, [1 + 0 / 4, 1 - 4 / 4, 4 - 8]),  # a termination on the rollout's last step
        ([0, 1, 0], 20, False, [1 + 1.25 / 4, 1 + 1 / 4, 1]),  # a non-episodic return ignores the done flags
    ],
)
@pytest.mark.parametrize("stream_index", [0, 1])
def test_gae(dones, timeout_value, episodic, expected, stream_index):
    estimates = ValueEstimates(torch.zeros(3, 1, 2), torch.zeros(1, 2), torch.zeros(3, 1, 2))
    estimates.values[:, 0, stream_index] = VALUES
    estimates.last_values[0, stream_index] = LAST_VALUE
    estimates.timeout_values[1, 0, stream_index] = timeout_value
    streams = [RewardStream(torch.zeros(3, 1), 0.9, 5.0)] * 2
    streams[stream_index] = RewardStream(REWARDS, 0.5, 2.0, episodic)
    advantages, returns = compute_advantages_and_returns(
        streams, estimates, tensor(dones).float()[:, None], gae_lambda=0.5
    )
    assert_close(advantages[:, 0], 2 * tensor(expected).float())
    assert_close(returns[:, 0, stream_index], tensor(expected) + VALUES)
    assert not returns[..., 1 - stream_index].any()


def test_clipped_policy_terms():
    distribution = Categorical(tensor([[0.75, 0.25]] * 4).log())
    actions = tensor([0, 0, 1, 1])
    advantages = tensor([1.0, -1.0, 2.0, -2.0])
    terms = compute_policy_terms(distribution, actions, torch.full((4,), 0.5).log(), advantages, clip_range=0.2)
    # The ratios are 1.5, 1.5, 0.5 and 0.5, so the clipped surrogates are 1.2, −1.5, 1.0 and −1.6.
    assert terms["policy_loss"].item() == pytest.approx(0.9 / 4)
    assert terms["entropy"].item() == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))
    assert terms["kl"].item() == pytest.approx(-math.log(0.75) / 2)
    assert terms["clip_fraction"] == 1


def test_vanilla_policy_gradient_loss():
    distribution = Categorical(tensor([[0.75, 0.25]] * 2).log())
    terms = compute_policy_terms(distribution, tensor([0, 1]), torch.zeros(2), tensor([2.0, -1.0]), clip_range=None)
    assert terms["policy_loss"].item() == pytest.approx((-2 * math.log(0.75) + math.log(0.25)) / 2)


def test_value_loss_sums_streams():
    assert compute_value_loss(tensor([[1.0, 2.0], [0.0, 4.0]]), torch.zeros(2, 2)) == (1 + 4 + 16) / 2


def test_value_clipping_uses_larger_error():
    values = tensor([[3.0], [-2.0]])
    returns = tensor([[3.0], [1.0]])
    assert compute_value_loss(values, returns, torch.zeros(2, 1), clip_range=1) == (4 + 9) / 2
