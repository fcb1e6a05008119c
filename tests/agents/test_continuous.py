"""The targets, losses and exploration noise of DDPG, TD3 and SAC, against manually computed values."""

import math

import pytest
import torch
from torch import nn, tensor
from torch.testing import assert_close

from tests.support import CPU
from wanderlust.agents.continuous.actors import apply_tanh_squashing
from wanderlust.agents.continuous.agent import ContinuousActorCritic
from wanderlust.agents.continuous.settings import DeterministicActorSettings, SACSettings
from wanderlust.agents.off_policy import ReplayBatch
from wanderlust.experience.context import EnvContext
from wanderlust.models.distributions import Gaussian

BATCH = ReplayBatch(torch.zeros(1, 1), torch.zeros(1, 1), tensor([[0.5]]), tensor([1.0]), tensor([0.5]), None)


def make_agent(settings_class=DeterministicActorSettings, **settings):
    """At observation 0, the critics are 2a + 1 and 4a + 3, and their targets are 2a + 5 and 4a + 2.

    The actor outputs ½, and a target actor outputs ¼.
    """
    context = EnvContext((1,), (1,), 1, 1, continuous=True)
    agent = ContinuousActorCritic(settings_class(encoder="mlp", depth=0, **settings), context, None, CPU)
    for ensemble, coefficients in ((agent.critics, ((2, 1), (4, 3))), (agent.targets, ((2, 5), (4, 2)))):
        for (layer,), (slope, intercept) in zip(ensemble.members, coefficients, strict=False):
            layer.weight.data = tensor([[0.0, slope]])
            layer.bias.data = tensor([float(intercept)])
    agent.actor.network[1][0].bias.data[0] = math.atanh(0.5)
    if settings_class is DeterministicActorSettings:
        agent.actor.target[1][0].bias.data[0] = math.atanh(0.25)
    return agent


@pytest.mark.parametrize(("critic_count", "expected"), [(1, 1 + 5.5 / 2), (2, 1 + 3 / 2)])
def test_td_target_uses_minimum_critic(critic_count, expected):
    assert make_agent(critics=critic_count).compute_td_targets(BATCH).item() == pytest.approx(expected)


def test_target_noise_is_clipped():
    batch = BATCH._replace(next_observations=torch.zeros(500, 1))
    targets = make_agent(target_noise=1, target_noise_clip=0.25).compute_td_targets(batch)
    assert targets.min().item() == pytest.approx(1 + 2 / 2)
    assert targets.max().item() == pytest.approx(1 + 4 / 2)


def test_td3_delays_actor_and_target_updates():
    agent = make_agent(actor_every=2, tau=0.5, lr=0.1, critic_lr=1e-9)
    outputs = agent.update_networks(BATCH, agent.schedule_update(0))
    assert outputs["losses"].item() == pytest.approx(((2 - 2.5) ** 2 + (5 - 2.5) ** 2) / 2)
    assert agent.targets.members[0][0].bias == 5
    assert "policy_loss" not in outputs

    outputs = agent.update_networks(BATCH, agent.schedule_update(1))
    expected_bias = math.atanh(0.5) + 0.1
    assert outputs["policy_loss"].item() == pytest.approx(-2)  # from critic 0 only
    assert agent.actor.network[1][0].bias.item() == pytest.approx(expected_bias)
    assert agent.actor.target[1][0].bias.item() == pytest.approx((expected_bias + math.atanh(0.25)) / 2)
    assert agent.targets.members[0][0].bias.item() == pytest.approx(3)
    assert all(parameter.grad is None for parameter in agent.parameters())


def test_squashed_density_matches_torch():
    mean = torch.randn(5, 3)
    std = torch.rand(5, 3) + 0.1
    samples = torch.randn(5, 3)
    normal = torch.distributions.Normal(mean, std)
    reference = torch.distributions.TransformedDistribution(normal, [torch.distributions.TanhTransform()])
    actions, log_prob = apply_tanh_squashing(Gaussian(mean, std), samples)
    assert_close(log_prob, reference.log_prob(actions).sum(1), atol=1e-3, rtol=1e-4)
    assert_close(Gaussian(mean, std).entropy(), normal.entropy().sum(1))
    assert apply_tanh_squashing(Gaussian(mean, std), 100 * samples)[1].isfinite().all()


@pytest.mark.parametrize(
    ("log_std", "learn_temperature", "expected_change"), [(0, True, -0.1), (-3, True, 0.1), (0, False, 0)]
)
def test_sac_target_loss_and_temperature(monkeypatch, log_std, learn_temperature, expected_change):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    agent = make_agent(SACSettings, temperature=2, learn_temperature=learn_temperature, lr=0.1, critic_lr=1e-9)
    agent.actor.network[1][0].bias.data[1] = log_std
    log_prob = -math.log(2 * math.pi) / 2 - log_std - math.log(1 - 0.5**2)
    assert agent.compute_td_targets(BATCH).item() == pytest.approx(1 + (4 - 2 * log_prob) / 2)
    outputs = agent.update_networks(BATCH, agent.schedule_update(0))
    assert outputs["policy_loss"].item() == pytest.approx(2 * log_prob - 2)
    assert agent.actor.log_temperature.item() == pytest.approx(math.log(2) + expected_change)


def test_ou_noise_resets_at_episode_start(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    agent = make_agent(noise=0.2, noise_decay=0.15, warmup=0)
    outputs = agent.act(torch.zeros(2, 1), torch.ones(2, 1), tensor([False, True]))
    assert_close(outputs["recurrent_state"], tensor([[1.05], [0.2]]))
    assert_close(outputs["action"], tensor([[1.0], [0.7]]))


def test_only_critics_train_convolutions():
    context = EnvContext((3, 16, 16), (1, 16, 16), 1, 1, continuous=True)
    agent = ContinuousActorCritic(SACSettings(encoder="control", width=8, critic_lr=1e-30, lr=0.1), context, None, CPU)
    initial_actor = nn.utils.parameters_to_vector(agent.actor.parameters())
    initial_critics = nn.utils.parameters_to_vector(agent.critics.members.parameters())
    initial_kernel = agent.critics.torso.convolutions[0].weight.clone()
    images = torch.randint(256, (4, 3, 16, 16), dtype=torch.uint8)
    batch = ReplayBatch(images, images, torch.zeros(4, 1), torch.ones(4), torch.ones(4), None)
    agent.update_networks(batch, agent.schedule_update(0))
    assert not torch.equal(nn.utils.parameters_to_vector(agent.actor.parameters()), initial_actor)
    assert_close(nn.utils.parameters_to_vector(agent.critics.members.parameters()), initial_critics)
    assert torch.equal(agent.critics.torso.convolutions[0].weight, initial_kernel)
