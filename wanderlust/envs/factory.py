"""Creates environments by id, and describes their spaces and capabilities."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, cast

import gymnasium as gym
import numpy as np

from wanderlust.envs import tasks
from wanderlust.envs.atari.env import WrapperHardAtari
from wanderlust.envs.atari.protocols import FRAME_STACK
from wanderlust.envs.atari.simulator import AtariSimulator
from wanderlust.envs.batch import EnvBatch, SerialEnvBatch
from wanderlust.envs.buffers import BufferStorage, StepBuffers, get_action_cardinalities, is_image
from wanderlust.envs.mazes import partial_maze, sparse_maze
from wanderlust.envs.mazes.levels import MAZES
from wanderlust.envs.mazes.partial_maze import PartialMazeBatch, PartialMazeConfig
from wanderlust.envs.mazes.simulator import MazeSimulator
from wanderlust.envs.mazes.sparse_maze import SparseMazeBatch
from wanderlust.envs.minigrid.wrapper import MiniGridWrapper
from wanderlust.envs.names import get_atari_games, is_partial_maze, resolve_env_id
from wanderlust.envs.simulator import Simulator
from wanderlust.envs.snapshot_batch import SnapshotBatch
from wanderlust.envs.tasks.pixels import PIXEL_FRAME_STACK
from wanderlust.envs.wrappers.action_replay import (
    ActionReplayWrapper,
    get_original_observation_space,
    get_transition_tables,
    has_third_party_code,
    make_gymnasium_env,
)
from wanderlust.envs.wrappers.global_rng import preserve_global_rng
from wanderlust.envs.wrappers.instances import find_instance
from wanderlust.envs.wrappers.interface import create_interface_error
from wanderlust.envs.wrappers.observations import ArrayObservation
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.seeds import derive_seed

EnvType = Literal["atari", "maze", "levels", "minatar", "minigrid", "pixels", "vector"]

# Below this side length in pixels, the published encoders output an empty feature map, and a pixel is probably
# a cell of a grid.
_MIN_STANDARD_IMAGE_SIDE = 36
_FULL_SEED_BITS = 63  # the width of the result of `derive_seed`
_PORTABLE_SEED_BITS = 31  # fits numpy.random.seed and a signed 32-bit integer
_DEFAULT_RENDER_FPS = 30
_MAZE_RENDER_FPS = 10


@dataclass(frozen=True)
class EnvDescriptor:
    """The static properties of an environment, and a factory for batches of it."""

    env_type: EnvType
    make_batch: Callable[[StepBuffers], EnvBatch]
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    render_modes: list[str]
    render_fps: int
    action_names: list[str]
    frame_stack: int = 1  # the number of frames that are stacked along the channel axis
    original_observation_space: gym.Space[Any] | None = None  # before conversion to an array; Gymnasium ids only
    has_transition_tables: bool = False
    max_episode_steps: int = 0  # the time limit of an environment that supports snapshots, and otherwise 0
    image_shapes: tuple[tuple[int, ...], ...] = ()  # the shapes of the flattened images at the start of a vector
    is_multi_agent: bool = False  # whether a separate agent selects each component of an action
    seed_bits: int = _FULL_SEED_BITS
    normalizer_shapes: tuple[tuple[int, ...], ...] = ()  # the shape of the statistics of each normalising wrapper

    @property
    def supports_snapshots(self) -> bool:
        return self.max_episode_steps > 0

    @property
    def agent_action_counts(self) -> tuple[int, ...]:
        """The number of actions of each agent. Empty unless `is_multi_agent`."""
        return get_action_cardinalities(self.action_space) if self.is_multi_agent else ()

    @property
    def factor_sizes(self) -> tuple[int, ...]:
        """The number of values of each action component. Empty unless one policy selects several components."""
        return () if self.is_multi_agent else get_action_cardinalities(self.action_space)

    def derive_env_seed(self, seed: int, index: int) -> int:
        """Return the seed of the environment at `index` in a pool that is reset with `seed`."""
        return derive_seed(seed, "env", index) >> (_FULL_SEED_BITS - self.seed_bits)

    @contextlib.contextmanager
    def open_simulator(self) -> Iterator[Simulator]:
        """Yield the simulator of a new environment in this process, in its initial state."""
        storage = BufferStorage(1, self.observation_space, self.action_space, shared=False)
        with contextlib.closing(cast(SnapshotBatch, self.make_batch(storage.create_views()))) as batch:
            batch.reset_with_seeds([0])
            (simulator,) = batch.run_jobs([lambda simulator: simulator])
            simulator.restore_initial_state()
            yield simulator

    def convert_actions(self, actions: np.ndarray) -> np.ndarray:
        """Convert an agent's `actions`, of shape (batch,) or (batch, components), to members of `action_space`.

        An agent's continuous actions are in [-1, 1], its discrete actions are zero-based, and a multi-agent action is
        the flat index of the joint action.
        """
        space = self.action_space
        if isinstance(space, gym.spaces.Discrete):
            return actions + space.start
        assert space.shape is not None
        if isinstance(space, gym.spaces.Box):
            if np.isnan(actions).any():  # otherwise the NaN would be reported as an error of the environment
                raise RunError("the agent's actions became non-finite. Lower the learning rate, under another --name.")
            fractions = (actions.clip(-1, 1).reshape(-1, *space.shape) + 1) / 2
            return np.asarray(space.low + fractions * (space.high - space.low)).clip(space.low, space.high)
        if self.is_multi_agent:
            actions = np.stack(np.unravel_index(actions, self.agent_action_counts), axis=1)
        return np.asarray(actions.reshape(-1, *space.shape) + getattr(space, "start", 0), space.dtype)


def describe_env(
    env_id: str,
    /,
    max_steps: int | None = None,
    multi_discrete: str = "team",
    seed_bits: int | None = None,
    **options: Any,
) -> EnvDescriptor:
    """Return the descriptor of `env_id`. `max_steps`, `multi_discrete`, `seed_bits` and `options` are `env` settings.

    Keywords in `options` that this package does not use are passed to the environment's constructor.
    """
    env_id = resolve_env_id(env_id)
    if env_id in MAZES or is_partial_maze(env_id):
        options.pop("render_mode", None)  # a maze renders without it
        return _describe_maze(env_id, max_steps, options)
    if env_id in get_atari_games():
        return _describe_atari_game(env_id, max_steps, options)
    return _describe_gymnasium_env(env_id, max_steps, multi_discrete, seed_bits, options)


def is_third_party(env_id: str) -> bool:
    """Return whether the environment with the canonical `env_id` runs a user's or another package's code."""
    return env_id not in get_atari_games() and env_id in gym.registry and has_third_party_code(gym.spec(env_id))


def get_env_traits(env_id: str, /, **options: Any) -> set[str]:
    """Return the names by which a selector in configs.yaml can match `env_id`. `options` are as for `describe_env`."""
    if env_id in get_atari_games():
        return {env_id, "atari"}
    descriptor = describe_env(env_id, **options)
    conditions = {
        "continuous": descriptor.env_type == "vector" and isinstance(descriptor.action_space, gym.spaces.Box),
        "rendered": descriptor.frame_stack > 1,
        "mixed": bool(descriptor.image_shapes),
        "third_party": is_third_party(env_id),
    }
    if descriptor.env_type == "pixels" and descriptor.frame_stack == 1:
        image_shapes = descriptor.image_shapes or [descriptor.observation_space.shape or ()]
        side_lengths = [length for shape in image_shapes for length in shape[1:]]
        is_small = min(side_lengths) < _MIN_STANDARD_IMAGE_SIDE
        conditions["small_images"] = is_small
        conditions["uneven_images"] = not is_small and any(length % 4 for length in side_lengths)
    traits = {trait for trait, is_present in conditions.items() if is_present}
    return {tasks.get_class_name(env_id) or env_id, descriptor.env_type, *traits}


def _describe_maze(env_id: str, max_steps: int | None, options: dict[str, Any]) -> EnvDescriptor:
    if env_id in MAZES:
        make_mazes = functools.partial(SparseMazeBatch, MAZES[env_id], max_steps, **options)
        return EnvDescriptor(
            env_type="maze",
            make_batch=functools.partial(SnapshotBatch, make_mazes, MazeSimulator),
            observation_space=SparseMazeBatch.observation_space,
            action_space=SparseMazeBatch.action_space,
            render_modes=["rgb_array"],
            render_fps=_MAZE_RENDER_FPS,
            action_names=sparse_maze.ACTION_NAMES,
            max_episode_steps=max_steps or sparse_maze.MAX_STEPS,
        )
    maze_config = PartialMazeConfig(**options)
    return EnvDescriptor(
        env_type="levels",
        make_batch=functools.partial(PartialMazeBatch, maze_config, max_steps),
        observation_space=maze_config.observation_space,
        action_space=PartialMazeBatch.action_space,
        render_modes=["rgb_array"],
        render_fps=_MAZE_RENDER_FPS,
        action_names=partial_maze.ACTION_NAMES,
    )


def _describe_atari_game(game: str, max_steps: int | None, options: dict[str, Any]) -> EnvDescriptor:
    make_env = functools.partial(_make_atari_env, game, max_steps, **options)
    with _explain_construction_errors(game, options):
        env = _make_closed_env(make_env)
    return EnvDescriptor(
        env_type="atari",
        make_batch=functools.partial(SnapshotBatch, functools.partial(SerialEnvBatch, make_env), _make_atari_simulator),
        observation_space=copy.deepcopy(env.observation_space),
        action_space=copy.deepcopy(env.action_space),
        render_modes=env.metadata["render_modes"],
        render_fps=env.metadata["render_fps"],
        action_names=[action.name.lower() for action in env.core.actions],
        frame_stack=FRAME_STACK,
        max_episode_steps=env.max_steps,
    )


def _describe_gymnasium_env(
    env_id: str, max_steps: int | None, multi_discrete: str, seed_bits: int | None, options: dict[str, Any]
) -> EnvDescriptor:
    spec = gym.spec(env_id)  # sent to the workers, whose registries lack the user's `register` calls
    task_class_name = tasks.get_class_name(env_id)
    with _explain_construction_errors(env_id, options):
        seed_bits = seed_bits or (_PORTABLE_SEED_BITS if is_third_party(env_id) else _FULL_SEED_BITS)
        if task_class_name == "FromPixels":  # it generates the seeds of its inner environment
            options["seed_bits"] = seed_bits
        make_env = functools.partial(make_gymnasium_env, spec, max_steps, **options)
        # Reuse an open instance, because some environments allow only one instance per process.
        env = cast(ActionReplayWrapper, find_instance(spec, options) or _make_closed_env(make_env))
    if env.action_space.shape is None:
        raise UserError(f"{env_id} has the action space {env.action_space}, which does not fit in an array")

    image_shapes = env.env.flattened_image_shapes if isinstance(env.env, ArrayObservation) else ()
    env_type: EnvType
    if isinstance(env.env, MiniGridWrapper):
        env_type = "minigrid"
    elif task_class_name == "MinAtar":
        env_type = "minatar"
    else:
        env_type = "pixels" if image_shapes or is_image(env.observation_space) else "vector"
    return EnvDescriptor(
        env_type=env_type,
        make_batch=functools.partial(SerialEnvBatch, make_env),
        observation_space=copy.deepcopy(env.observation_space),
        action_space=copy.deepcopy(env.action_space),
        render_modes=env.metadata.get("render_modes", []),
        render_fps=env.metadata.get("render_fps") or _DEFAULT_RENDER_FPS,
        action_names=_get_action_names(env, is_builtin_task=bool(task_class_name)),
        frame_stack=PIXEL_FRAME_STACK if task_class_name == "FromPixels" else 1,
        original_observation_space=get_original_observation_space(env),
        has_transition_tables=get_transition_tables(env) is not None,
        image_shapes=image_shapes,
        is_multi_agent=multi_discrete == "team" and isinstance(env.action_space, gym.spaces.MultiDiscrete),
        seed_bits=seed_bits,
        normalizer_shapes=tuple(moments["mean"].shape for moments in env.normalizers.get_moments()),
    )


def _make_closed_env[Env: gym.Env[Any, Any]](make_env: Callable[[int], Env]) -> Env:
    """Create and close an instance, from which the spaces and the metadata can still be read."""
    with preserve_global_rng():
        env = make_env(0)
        env.close()
    return env


def _make_atari_env(game: str, max_steps: int | None, env_index: int, /, **options: Any) -> WrapperHardAtari:
    return WrapperHardAtari(game, max_steps=max_steps, **options)


def _make_atari_simulator(batch: SerialEnvBatch, env_index: int) -> AtariSimulator:
    return AtariSimulator(cast(WrapperHardAtari, batch.get_env(env_index)))


def _get_action_names(env: ActionReplayWrapper, is_builtin_task: bool) -> list[str]:
    """Return the name of each discrete action, or of each value of the first component of a factored action."""
    space = env.action_space
    if isinstance(space, gym.spaces.Discrete):
        action_count = int(space.n)
    else:
        action_count = next(iter(get_action_cardinalities(space)), 0)
    if isinstance(env.env, MiniGridWrapper):
        return list(env.env.action_names[:action_count])
    first_action = int(np.ravel(getattr(space, "start", 0))[0])
    declared_names = getattr(env.unwrapped, "action_names", ()) if is_builtin_task else ()
    return list(declared_names) or [str(first_action + index) for index in range(action_count)]


@contextlib.contextmanager
def _explain_construction_errors(env_id: str, options: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except (gym.error.Error, ImportError, NotImplementedError) as error:
        reason = error if env_id in get_atari_games() else _describe_gymnasium_error(env_id, error)
        raise UserError(f"cannot make {env_id}: {reason}") from error
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if isinstance(error, TypeError) and "argument 'render_mode'" in str(error):
            raise UserError(f"{env_id} cannot be rendered: its constructor takes no render_mode") from error
        if isinstance(error, TypeError) and "gymnasium.Env" in str(error):
            raise create_interface_error(env_id, "its class must inherit from gymnasium.Env") from error
        if isinstance(error, UserError) or not options.get("kwargs"):
            raise
        reason = f"{type(error).__name__} {error}".partition(" was raised from the environment creator")[0].strip()
        raise UserError(f"cannot make {env_id} with env.kwargs {options['kwargs']}: {reason}") from error


def _describe_gymnasium_error(env_id: str, error: Exception) -> str:
    entry_point = str(gym.spec(env_id).entry_point)
    extra = next((extra for extra in ("box2d", "mujoco") if f".{extra}." in entry_point), None)
    if extra and isinstance(error, gym.error.DependencyNotInstalled | ModuleNotFoundError):
        return f'it needs a package that is not installed. Run: pip install "gymnasium[{extra}]"'
    return str(error) or type(error).__name__
