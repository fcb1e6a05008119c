"""The rate of environments under random actions, compared with bare emulation on the same cores."""

import atexit
import contextlib
import functools
import itertools
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import ale_py
import numpy as np

from benchmarks.common import GAME
from wanderlust import MultiEnvParallel
from wanderlust.envs.atari.emulator import Emulator
from wanderlust.envs.pool import EnvPool
from wanderlust.utils.host import count_usable_cores
from wanderlust.utils.processes import SPAWN_CONTEXT

_WARMUP_STEPS = 300  # steps per environment, after which episodes end at their usual rate
_ACTION_COUNT = 18
_RNG = np.random.default_rng(0)


def measure_environment_rates(env_count: int, seconds: float, round_count: int, **other_envs: Any) -> dict[str, float]:
    """Return median steps per second. In each round, each vector environment in turn runs for `seconds`.

    `other_envs` are further Gymnasium vector environments, by name.
    """
    core_count = count_usable_cores()
    ale_vector_env = ale_py.AtariVectorEnv(
        "montezuma_revenge",
        env_count,
        num_threads=core_count,
        repeat_action_probability=0.25,
        noop_max=0,
        use_fire_reset=False,
        max_num_frames_per_episode=18_000,
    )
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(contextlib.closing(EnvPool(GAME, env_count, None, timeout=120)))
        pool.reset(0)
        steppers: dict[str, Callable[[int], None]] = {"pool": functools.partial(step_pipelined, pool)}
        vector_envs: dict[str, Any] = {
            "MultiEnvParallel": MultiEnvParallel(GAME, env_count),
            "AtariVectorEnv": ale_vector_env,
        }
        for name, envs in (vector_envs | other_envs).items():
            stack.callback(envs.close)
            envs.reset(seed=0)
            steppers[name] = functools.partial(_step_vector_env, envs, env_count)
        for stepper in steppers.values():
            stepper(_WARMUP_STEPS)
        executor = stack.enter_context(ProcessPoolExecutor(core_count, SPAWN_CONTEXT))
        rates: dict[str, list[float]] = {name: [] for name in ("bare emulation", *steppers)}
        for round_index in range(round_count + 1):
            bare_rate = sum(executor.map(_measure_bare_rate, [seconds] * core_count))
            if round_index:  # the first round starts the processes
                rates["bare emulation"].append(bare_rate)
                for name, stepper in steppers.items():
                    rates[name].append(env_count * _measure_step_rate(stepper, seconds))
    return {name: statistics.median(values) for name, values in rates.items()}


def step_pipelined(pool: EnvPool, step_count: int) -> None:
    """Step as training does: each group starts its next step while the other groups are emulated."""
    for step_index in range(step_count + 1):
        for group_index, rows in enumerate(pool.groups):
            if step_index:
                pool.finish_step(group_index)
            if step_index < step_count:
                pool.set_actions(rows, _RNG.integers(_ACTION_COUNT, size=rows.stop - rows.start))
                pool.start_step(group_index)


def _step_vector_env(envs: Any, env_count: int, step_count: int) -> None:
    for actions in _RNG.integers(_ACTION_COUNT, size=(step_count, env_count)):
        envs.step(actions)


def _measure_step_rate(stepper: Callable[[int], None], seconds: float, chunk_steps: int = 32) -> float:
    start_time = time.perf_counter()
    step_count = 0
    while time.perf_counter() - start_time < seconds:
        stepper(chunk_steps)
        step_count += chunk_steps
    return step_count / (time.perf_counter() - start_time)


@functools.cache
def _load_emulator() -> Emulator:
    atexit.register(_load_emulator.cache_clear)
    return Emulator(GAME)


def _measure_bare_rate(seconds: float) -> float:
    """Emulate each step's four frames and each reset, with no preprocessing and no synchronisation."""
    emulator = _load_emulator()
    action_set = emulator.getMinimalActionSet()
    actions = itertools.cycle(np.random.default_rng().integers(_ACTION_COUNT, size=4096).tolist())

    def emulate_steps(step_count: int) -> None:
        for action in itertools.islice(actions, step_count):
            for _ in range(4):
                emulator.act(action_set[action])
            if emulator.game_over():
                emulator.reset_game()

    return _measure_step_rate(emulate_steps, seconds)
