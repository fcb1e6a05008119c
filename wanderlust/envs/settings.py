"""The `env` section of the configuration, with one class for each type of environment."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from wanderlust.envs import tasks
from wanderlust.envs.mazes.levels import HELD_OUT_LEVELS, MAX_LEVEL_SIZE, MAZES
from wanderlust.envs.names import get_atari_games, is_partial_maze
from wanderlust.envs.wrappers.observations import ChannelAxis
from wanderlust.utils.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings, coerce_to_list

FrameSize = Annotated[PositiveInt, Field(ge=16, le=256)]
_RESERVED_KWARGS = {
    "id": "is set by env.id",
    "max_episode_steps": "is set by env.max_steps",
    "render_mode": "is set automatically for rendering",
    "disable_env_checker": "is always true",
}


class EnvSettings(Settings):
    id: str
    """An Atari game, a maze or a Gymnasium id."""
    count: Annotated[PositiveInt, Field(le=65_536)] = 32
    """The number of parallel environments."""
    max_steps: PositiveInt | None = None
    """The episode time limit in agent steps; null is that of the protocol or the environment."""
    workers: Annotated[NonNegativeInt, Field(le=1024)] | None = None
    """The number of worker processes; 0 steps in the training process, null is automatic. Does not affect results."""
    timeout: Annotated[PositiveFloat, Field(le=1e6)] = 120.0
    """The time in seconds after which an unresponsive worker is reported as hung."""

    def get_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `describe_env`: the settings that affect a single environment."""
        return self.model_dump(exclude={"id", "count", "workers", "timeout", "eval_levels", "eval_max_steps"})


class ExternalEnvSettings(EnvSettings):
    """The settings of an environment that is defined outside this package."""

    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for gymnasium.make, as JSON-compatible values."""
    multi_discrete: Literal["factored", "team"] = "team"
    """For a MultiDiscrete action space: one factored policy, or (team) an independent agent for each component."""
    seed_bits: Annotated[PositiveInt, Field(ge=16, le=63)] = 63
    """The width in bits of the seeds that reset() receives. Common generators accept 31."""

    @field_validator("kwargs", mode="before")
    @classmethod
    def _normalise_kwargs(cls, kwargs: Any) -> Any:
        """Round-trip `kwargs` through JSON, so that a resumed run reads the same values from config.yaml."""
        try:
            normalised = json.loads(json.dumps(kwargs, allow_nan=False))
        except TypeError, ValueError:
            raise ValueError("must contain only finite numbers, strings, booleans, lists and mappings") from None
        for key, reason in _RESERVED_KWARGS.items():
            if isinstance(normalised, dict) and key in normalised:
                raise ValueError(f"must not contain {key}, which {reason}")
        return normalised


class GymnasiumSettings(ExternalEnvSettings):
    channel_axis: ChannelAxis = "shorter"
    """The channel axis of an image: first, last, the shorter of those, or auto, which infers it from the shape."""
    keep_images: bool = False
    """Treat stacked colour frames, and images in a Dict or Tuple, as images instead of flattening them."""


class AtariSettings(EnvSettings):
    protocol: Literal["snd2023", "rnd2018", "machado2018", "atari100k"] = "snd2023"
    """Selects sticky actions, the time limit, no-op starts, the life-loss signal and reward clipping."""
    frame_size: FrameSize = 84
    """The height and width of a frame, in pixels."""
    resize: Literal["area", "bicubic"] = "area"
    """The interpolation that downsamples the screen to a frame."""
    patience: PositiveInt | None = None
    """The no-progress timeout: steps without a reward or a new scene before a training episode is truncated."""
    mode: NonNegativeInt | None = None
    """ALE's game mode; null is the default mode."""
    difficulty: NonNegativeInt | None = None
    """ALE's difficulty; null is the default difficulty."""
    full_actions: bool = False
    """Use all 18 actions instead of the game's minimal action set."""
    colour: bool = False
    """Use RGB frames instead of greyscale."""


class MazeSettings(EnvSettings):
    size: Annotated[PositiveInt, Field(ge=2, le=MAX_LEVEL_SIZE)] = 13
    """The side length of a training level, in cells."""
    walls: NonNegativeInt = 25
    """The number of wall positions that are sampled, with replacement, for a random level."""
    view: Annotated[PositiveInt, Field(ge=3, le=25)] = 5
    """The side length of the agent's partial view, in cells. It must be odd."""
    eval_levels: Annotated[list[str], BeforeValidator(coerce_to_list)] = Field(list(HELD_OUT_LEVELS), min_length=1)
    """The evaluation levels: names of held-out levels, or level files."""
    eval_max_steps: PositiveInt = 250
    """The episode time limit on the evaluation levels, in agent steps."""

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.view % 2 == 0:
            raise ValueError(f"view must be odd, so that the agent is in the centre column, got {self.view}")
        max_wall_count = self.size**2 - 2  # the start and the goal need one cell each
        if self.walls > max_wall_count:
            raise ValueError(f"walls must be <= {max_wall_count} for size {self.size}, got {self.walls}")
        return self


class PixelSettings(ExternalEnvSettings):
    frame_size: FrameSize = 84
    """The height and width of a frame, in pixels."""
    repeat: Annotated[PositiveInt, Field(le=1000)] = 1
    """The action repeat: environment steps per agent step."""


class CollectSettings(EnvSettings):
    agents: Annotated[PositiveInt, Field(le=8)] = 1
    """The number of agents, which is also the number of targets."""


class MemoryGameSettings(EnvSettings):
    cards: Annotated[PositiveInt, Field(ge=2, le=256, multiple_of=2)] = 8
    """The number of cards, which must be even."""


_TASK_SETTINGS: dict[str, type[EnvSettings]] = {
    "FromPixels": PixelSettings,
    "Collect": CollectSettings,
    "MemoryGame": MemoryGameSettings,
}


def get_settings_class(env_id: str) -> type[EnvSettings]:
    """Return the class of the `env` section for the canonical `env_id`."""
    if is_partial_maze(env_id):
        return MazeSettings
    if env_id in get_atari_games():
        return AtariSettings
    if task_class_name := tasks.get_class_name(env_id):
        return _TASK_SETTINGS.get(task_class_name, EnvSettings)
    return EnvSettings if env_id in MAZES else GymnasiumSettings
