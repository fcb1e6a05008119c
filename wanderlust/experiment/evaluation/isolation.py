"""Decides whether each instance of an environment needs a separate process in evaluations and in `test`."""

import contextlib

from wanderlust.envs.factory import is_third_party
from wanderlust.envs.pool import EnvPool
from wanderlust.envs.settings import EnvSettings


def requires_isolation(env_settings: EnvSettings) -> bool:
    """Return whether two instances of `env_settings.id` cannot share a process.

    The training settings determine this where possible. Otherwise two instances are started in a worker process, so
    that a failure cannot corrupt a training environment in this process.
    """
    if not is_third_party(env_settings.id):
        return False
    if env_settings.workers is not None and env_settings.workers >= env_settings.count:
        return True
    if env_settings.workers is not None and env_settings.count > 1:  # training has several instances in one process
        return False
    return not _can_start_in_one_worker(env_settings, 2) and _can_start_in_one_worker(env_settings, 1)


def _can_start_in_one_worker(env_settings: EnvSettings, instance_count: int) -> bool:
    try:
        with contextlib.closing(
            EnvPool(env_settings.id, instance_count, 1, env_settings.timeout, **env_settings.get_options())
        ) as pool:
            pool.reset(0)
    except Exception:  # an unrelated error is raised again by the evaluation pool
        return False
    return True
