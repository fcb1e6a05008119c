"""The steps of a demonstration that behaviour cloning samples, and the coefficient of its loss."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support import CPU, make_context
from wanderlust.agents.on_policy.demonstration import DemonstrationLearner
from wanderlust.agents.on_policy.settings import PPOSettings
from wanderlust.go_explore.waypoints import Demonstration
from wanderlust.models.distributions import Categorical
from wanderlust.utils.metrics import Metrics


def run_cloning(max_waypoint, steps_without_progress, **settings):
    """Return the sampled step indices and the losses of a uniform policy, on 50 waypoints with two steps each."""
    learner = DemonstrationLearner(PPOSettings(**settings), replace(make_context(), supports_snapshots=True), CPU)
    learner.load_state_dict(
        {"path": None, "progress": [], "failures": [], "record": max_waypoint, "steps": steps_without_progress}
    )
    step_indices = np.arange(100)
    learner._demonstration = Demonstration(
        waypoint_sequence=SimpleNamespace(waypoint_count=50),
        observations=step_indices[:, None].astype("f4"),
        actions=step_indices % 2,
        waypoint_indices=step_indices // 2,
    )
    sampled_indices = set()
    losses = []

    def run_network(observations, recurrent_state, episode_starts):
        sampled_indices.update(observations.flatten().tolist())
        return Categorical(torch.full((len(observations), 2), math.log(0.5))), None, None

    torch.manual_seed(0)
    learner.clone_actions(run_network, SimpleNamespace(minimise=losses.append), Metrics())
    return sampled_indices, [float(loss) for loss in losses]


@pytest.mark.parametrize(
    ("max_waypoint", "lookahead", "expected"), [(0, 5, range(10)), (30, 5, range(20, 70)), (45, None, range(50, 100))]
)
def test_cloning_window_follows_max_waypoint(max_waypoint, lookahead, expected):
    sampled_indices, _ = run_cloning(max_waypoint, 0, lookahead=lookahead)
    assert sampled_indices == set(expected)


@pytest.mark.parametrize(("steps_without_progress", "coefficients"), [(0, [0.2] * 8), (750, [0.05] * 8), (1000, [])])
def test_coefficient_decays_without_progress(steps_without_progress, coefficients):
    _, losses = run_cloning(9, steps_without_progress, cloning_steps=1000)
    assert losses == pytest.approx([coefficient * math.log(2) for coefficient in coefficients])
