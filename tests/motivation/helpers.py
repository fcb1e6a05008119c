"""Helpers for comparing intrinsic rewards with reference implementations on Python lists."""

import torch
from torch.testing import assert_close

from tests.support import make_context, make_transitions
from wanderlust.config.builtin_models import MODELS

ENV_COUNT = 2


def build_motivation(model, context=None, **settings):
    motivation_class = MODELS[model].motivation
    return motivation_class(motivation_class.Settings(**settings), context or make_context(32, 3, ENV_COUNT))


def assert_close_to(actual, expected):
    assert_close(actual, torch.as_tensor(expected, dtype=torch.float32), rtol=2e-3, atol=1e-5)


def make_rollout():
    """Return 30 steps of two environments, with episodes of different lengths. Six distinct observations recur."""
    states = torch.randint(256, (6, 4, 4, 4), dtype=torch.uint8).repeat_interleave(8, 2).repeat_interleave(8, 3)
    observations = states[torch.randint(6, (62,))]
    return make_transitions(observations, torch.randint(3, (60,)).numpy(), ENV_COUNT, ended=[6, 21, 22, 23])


def iter_histories(rollout):
    """For each transition in time order, yield the list of its episode's states up to s, and s′."""
    histories = {}
    for row in range(len(rollout)):
        env_index = row % ENV_COUNT
        earlier_states = [] if rollout.first[row] else histories[env_index]
        histories[env_index] = [*earlier_states, rollout.observations[row, None]]
        yield histories[env_index], rollout.next_observations[row, None]
