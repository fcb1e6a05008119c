"""DOP's options, proposals and separate updates, and the ST-DIM encoder that it shares with `sr_rnd`."""

from unittest import mock

import numpy as np
import pytest
import torch

from tests.support import make_smoke_config, start_trial
from wanderlust.agents.on_policy.option_buffer import OptionBuffer
from wanderlust.utils.metrics import Metrics

TINY_ENCODERS = {"ppo.encoder": "tiny", "motivation.encoder": "tiny"}


def test_option_rewards_span_rollouts():
    buffer = OptionBuffer(env_count=1, feature_width=1)

    def add_rollout(option_starts, values, rewards, episode_starts):
        option_starts, values, rewards, episode_starts = np.array([option_starts, values, rewards, episode_starts])[
            ..., None
        ]
        outputs = {"features": values[..., None], "head": np.ones_like(values), "value": values}
        buffer.add(option_starts > 0, outputs, rewards, episode_starts > 0)

    add_rollout(option_starts=[1, 0, 1], values=[4, 99, 6], rewards=[1, 2, 4], episode_starts=[1, 0, 0])
    assert len(buffer) == 1
    add_rollout(option_starts=[0, 1, 1], values=[99, 8, 10], rewards=[8, 16, 32], episode_starts=[0, 1, 0])
    features, batch = buffer.pop_batch(3, gamma=0.5, gae_lambda=0.5, device=torch.device("cpu"))
    assert len(buffer) == 0
    assert features.flatten().tolist() == [4, 6, 8]
    # TD errors: 3 + 3 − 4 = 2; 12 − 6 = 6, at the end of an episode; 16 + 5 − 8 = 13.
    assert batch.advantages.tolist() == [2 + 6 / 4, 6, 13]
    assert batch.returns.flatten().tolist() == [7.5, 12, 21]


def test_head_changes_only_at_option_start():
    settings = {"env.max_steps": 13, "ppo.stint": 5, "ppo.heads": 3, "ppo.epochs": 1}
    with start_trial(make_smoke_config(model="dop", **TINY_ENCODERS, **settings)) as trial:
        (update,) = trial.run_iteration()["updates"]
    outputs = trial.rollout.outputs
    expected_starts = torch.arange(32) % 13 % 5 == 0
    assert (outputs["option_starts"] == expected_starts[:, None]).all()
    assert (outputs["head"][1:] == outputs["head"][:-1])[~expected_starts[1:]].all()
    assert (outputs["action"] == outputs["proposals"].gather(2, outputs["head"][..., None])[..., 0]).all()
    fractions = [update[f"head_{index}_share"] for index in range(3)]
    assert min(fractions) > 0
    assert sum(fractions) == pytest.approx(1)


def test_qrnd_rewards_proposals_trains_on_actions():
    with start_trial(make_smoke_config(model="dop", **TINY_ENCODERS, **{"motivation.share": 1})) as trial:
        motivation = trial.agent.curiosity.motivation
        motivation.price = mock.Mock(wraps=motivation.price)
        motivation.losses = mock.Mock(wraps=motivation.losses)
        trial.run_iteration()
    rewarded_actions = [call.args[0].actions for call in motivation.price.call_args_list]
    training_actions = [call.args[0].actions for call in motivation.losses.call_args_list]
    outputs = trial.rollout.outputs
    assert torch.equal(torch.stack(rewarded_actions, dim=1), outputs["proposals"].flatten(0, 1))
    assert torch.equal(torch.cat(training_actions).bincount(), outputs["action"].flatten().bincount())


def find_trained_modules(trial, optimiser_key):
    """Run an iteration, and return the modules that receive a gradient from the optimiser `optimiser_key`."""
    parameters = {name: parameter for name, parameter in trial.agent.named_parameters() if parameter.requires_grad}
    module_names = set()

    def record_gradients(loss):
        gradients = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
        for name, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None and gradient.any():
                module_names.add(".".join(name.split(".")[:2]))

    trial.agent.get_stateful_components()[optimiser_key].minimise = record_gradients
    trial.agent.run_iteration(trial.collector, Metrics())
    return module_names


@pytest.mark.parametrize(
    ("model", "optimiser_key", "expected"),
    [
        ("dop", "game", {"heads.1"}),
        ("dop", "bonus", {"heads.0", "heads.1"}),
        ("dop", "controller", {"controller.actor", "controller.critic"}),
        ("dop", "encoder", {"representation.encoder", "representation.stdim"}),
        ("sr_rnd", "policy", {"heads.actor", "heads.critic"}),
        ("sr_rnd", "encoder", {"representation.encoder", "representation.stdim"}),
    ],
)
def test_optimiser_trains_expected_modules(model, optimiser_key, expected):
    settings = {"ppo.rollout": 8, "ppo.epochs": 1}
    if model == "dop":
        settings |= {"ppo.stint": 2, "ppo.controller_batch": 8}
    with start_trial(make_smoke_config(model=model, **TINY_ENCODERS, **settings)) as trial:
        if optimiser_key == "game":  # the controller always selects head 1
            trial.agent.controller.actor[-1].bias.data = torch.tensor([-50.0, 50.0])
        assert find_trained_modules(trial, optimiser_key) == expected


def test_encoder_trains_between_rollout_segments():
    with start_trial(make_smoke_config(model="dop", **TINY_ENCODERS)) as trial:
        representation = trial.agent.representation
        representation.update_encoder = mock.Mock(wraps=representation.update_encoder)
        trial.run_iteration()
    assert [len(call.args[0]) for call in representation.update_encoder.call_args_list] == [16 * 4, 16 * 4]


@pytest.mark.parametrize(
    ("weight_key", "loss_name"), [("game_weight", "policy_loss"), ("bonus_weight", "proposal_policy_loss")]
)
def test_weights_apply_after_normalisation(weight_key, loss_name):
    def compute_first_loss(weight):
        settings = {weight_key: weight, "standardise": True, "lr": 1e-30, "rollout": 16, "epochs": 1}
        metrics = Metrics()
        with start_trial(make_smoke_config(model="dop", ppo=settings, **TINY_ENCODERS)) as trial:
            trial.agent.run_iteration(trial.collector, metrics)
        return metrics._values[loss_name][0].item()

    reference_loss = compute_first_loss(2)
    assert reference_loss != 0
    assert compute_first_loss(6) == pytest.approx(3 * reference_loss, rel=1e-3)
