"""Tracks the Gymnasium environments that are open in this process."""

import weakref
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from wanderlust.envs.wrappers.layers import iterate_layers
from wanderlust.utils.errors import UserError


class _InstanceRecord(NamedTuple):
    spec: EnvSpec
    options: str


_open_envs = weakref.WeakKeyDictionary[gym.Env[Any, Any], _InstanceRecord]()


def register_instance(env: gym.Env[Any, Any], spec: EnvSpec, options: dict[str, Any]) -> None:
    """Record `env`, made from `spec` and `options`, as open. Raise if another open one shares a layer."""
    layer_ids = {id(layer) for layer in iterate_layers(env)}
    if any(id(layer) in layer_ids for open_env in _open_envs.copy() for layer in iterate_layers(open_env)):
        raise UserError(
            f"the entry point of {spec.id} returned an instance that is already in use, so several environments would "
            "step the same object. Return a new instance from each call, or give each environment a separate process "
            "by setting env.workers to env.count."
        )
    _open_envs[env] = _InstanceRecord(spec, _serialise_options(options))


def unregister_instance(env: gym.Env[Any, Any]) -> None:
    """Record `env` as closed."""
    _open_envs.pop(env, None)


def find_instance(spec: EnvSpec, options: dict[str, Any]) -> gym.Env[Any, Any] | None:
    """Return an open environment that was made from `spec` with the same `options`, if there is one."""
    serialised = _serialise_options(options)
    matches = (env for env, record in _open_envs.copy().items() if record.spec is spec and record.options == serialised)
    return next(matches, None)


def _serialise_options(options: dict[str, Any]) -> str:
    """Return a comparable form of `options`, which may contain arrays that `==` cannot compare."""
    return repr(sorted(options.items()))
