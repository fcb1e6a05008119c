"""The `run` section of the configuration."""

import os
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from wanderlust.utils.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings, coerce_to_list

PathName = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class RunSettings(Settings):
    steps: PositiveInt = 5_000_000
    """The training budget in agent steps, summed over environments and rounded up to complete iterations."""
    seed: NonNegativeInt = 0
    """The seed of the first trial. Trial k has seed + k."""
    trials: Annotated[PositiveInt, Field(le=10_000)] = 1
    """The number of independent trials (seeds)."""
    jobs: Annotated[PositiveInt, Field(le=256)] | Literal["auto"] = "auto"
    """The number of trials that train in parallel; auto uses all cores, memory and GPUs."""
    out: PathName = "runs"
    """The output directory, which contains the run directories."""
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The run's label; null gives agent-model-preset."""
    init_from: Annotated[PathName, AfterValidator(os.path.normpath)] | None = None
    """Initialise the matching layers of a new run from a trial, a directory of trials or a weights file."""
    device: str = "auto"
    """The torch device: auto, cpu, cuda, cuda:N or mps."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """The compute precision of the networks; auto is bf16 if the processor supports it natively."""
    cuda_graphs: bool = False
    """On a CUDA device, capture inference and training steps as CUDA graphs."""
    threads: Annotated[PositiveInt, Field(le=1024)] | None = None
    """The number of CPU threads for learning; null is OMP_NUM_THREADS, or else the number of usable cores."""
    checkpoint_seconds: PositiveFloat = 600.0
    """The interval between checkpoints, in seconds."""
    checkpoint_every: PositiveInt | None = None
    """An additional checkpoint interval, in agent steps."""
    keep_checkpoints: Annotated[PositiveInt, Field(ge=2)] = 3
    """The number of most recent checkpoints that are retained."""
    eval_every: PositiveInt | None = None
    """The evaluation interval in agent steps; null disables periodic evaluation."""
    eval_episodes: Annotated[PositiveInt, Field(le=10**6)] = 10
    """The number of episodes per evaluation; in the environment Maze, per level."""
    eval_at_start: bool = False
    """Also evaluate the untrained agent."""
    log: Annotated[list[Literal["tensorboard", "wandb"]], BeforeValidator(coerce_to_list)] = Field(default_factory=list)
    """Additional loggers for the metrics: tensorboard, wandb."""


class UpdateBudget(Settings):
    """The budget as a number of iterations. It is converted to `run.steps`, which a run stores."""

    updates: PositiveInt
