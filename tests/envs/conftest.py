import contextlib
import itertools

import gymnasium as gym
import pytest

from tests.toy_envs import ConfigurableEnv
from wanderlust import WrapperHardAtari

ENV_IDS = (f"Custom{number}-v0" for number in itertools.count())  # unique, because descriptors are cached by id


@pytest.fixture
def atari_factory():
    """A function that creates Atari environments. They are closed after the test, so later tests reuse their ROMs."""
    with contextlib.ExitStack() as stack:

        def make_env(game, frame_size=16, **options):
            return stack.enter_context(WrapperHardAtari(game, frame_size=frame_size, **options))

        yield make_env


@pytest.fixture
def register_env(monkeypatch):
    """A function that registers `entry_point` with `kwargs` for the duration of a test, and returns the id."""

    def register_entry_point(entry_point=ConfigurableEnv, **kwargs):
        env_id = next(ENV_IDS)
        monkeypatch.setitem(gym.registry, env_id, gym.envs.registration.EnvSpec(env_id, entry_point, kwargs=kwargs))
        return env_id

    return register_entry_point
