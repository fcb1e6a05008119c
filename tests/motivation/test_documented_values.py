"""The table of differences from the authors' code in docs/methods.md matches the code and the presets."""

import pytest
import torch

from tests.support import ROOT
from wanderlust import load_config
from wanderlust.agents.on_policy.self_imitation import compute_self_imitation_loss


def read_documented_value(row_name):
    lines = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8").splitlines()
    (row,) = (line for line in lines if line.startswith(f"| {row_name} |"))
    return row.split("|")[3]


@pytest.mark.parametrize("preset", ["quick", "paper", "rnd2018"])
def test_documented_etd_and_cfn_values(preset):
    etd_config = load_config("MontezumaRevenge", "etd", preset)
    cfn_config = load_config("MontezumaRevenge", "cfn", preset)
    assert f"is {etd_config.motivation.penalty}." in read_documented_value("ETD's penalty")
    assert f" {cfn_config.env.frame_size} under `{preset}`" in read_documented_value("CFN's frame size")
    assert f"of {cfn_config.motivation.memory:,} visits" in read_documented_value("CFN's replay capacity")


def test_documented_self_imitation_values():
    minibatch_size = load_config("MontezumaRevenge").learner.imitation_minibatch
    logits = torch.randn(minibatch_size, 3, requires_grad=True)
    log_probs = logits.log_softmax(1)[:, 0]
    log_probs.retain_grad()
    values = torch.zeros(minibatch_size, requires_grad=True)
    advantages = torch.zeros(minibatch_size)
    advantages[:2] = torch.tensor([0.5, 0.25])

    compute_self_imitation_loss(log_probs, values, advantages, floor=0.0)[0].backward()

    # The policy's gradient is exactly −A over the minibatch size, so there is no other weight and no entropy term.
    torch.testing.assert_close(log_probs.grad, -advantages / minibatch_size)
    assert f"which is {minibatch_size}," in read_documented_value("Self-imitation's normaliser")
    assert "the weight 1." in read_documented_value("Self-imitation's importance weights")
    assert "no entropy term" in read_documented_value("Self-imitation's entropy term")
    value_coefficient = -values.grad[0].item() * minibatch_size / 0.5
    assert f"−{value_coefficient:.3g} A" in read_documented_value("Self-imitation's value gradient")
