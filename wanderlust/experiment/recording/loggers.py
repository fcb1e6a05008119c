"""Mirrors the metrics to TensorBoard and Weights & Biases. The CSV logs are authoritative."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from wanderlust.config.config import Config
from wanderlust.utils.console import print_message


class Logger(Protocol):
    def write_scalars(self, step: int, values: dict[str, float]) -> None: ...

    def close(self) -> None: ...


class TensorBoardLogger:
    def __init__(self, config: Config, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # `purge_step` hides the events that a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(str(config.directory / "tensorboard"), purge_step=step + 1)

    def write_scalars(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def close(self) -> None:
        self._writer.close()


class WandbLogger:
    def __init__(self, config: Config, step: int) -> None:
        import wandb

        # The id is stored in the run directory, so a resumed trial reuses its W&B run and a new trial creates one.
        id_path = config.directory / "wandb-id.txt"
        if not id_path.exists():
            id_path.write_text(os.urandom(8).hex())
        group = f"{config.env.id}/{config.label}"
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "wanderlust"),
            group=group[:128],
            name=f"{group}/seed-{config.run.seed}",
            id=id_path.read_text().strip(),
            resume="allow",
            reinit="create_new",  # by default, `init` returns or finishes a run that the caller has open
            dir=config.directory,
            config=config.to_dict(),
            settings=wandb.Settings(console="off", silent=True),
        )

    def write_scalars(self, step: int, values: dict[str, float]) -> None:
        self._run.log(values, step=step, commit=True)

    def close(self) -> None:
        self._run.finish()


_LOGGER_CLASSES: dict[str, Callable[[Config, int], Logger]] = {"tensorboard": TensorBoardLogger, "wandb": WandbLogger}


class LoggerGroup:
    """The loggers in `config.run.log`. A logger that raises is disabled with a warning, and training continues."""

    def __init__(self, config: Config, step: int) -> None:
        self._loggers: dict[str, Logger] = {}
        for logger_name in dict.fromkeys(config.run.log):
            with self._disable_on_error(logger_name):
                self._loggers[logger_name] = _LOGGER_CLASSES[logger_name](config, step)

    def write_scalars(self, step: int, values: Mapping[str, float | None]) -> None:
        """Log the `values` that are not None at `step`."""
        scalars = {name: value for name, value in values.items() if value is not None and name != "step"}
        for logger_name, logger in list(self._loggers.items()):
            with self._disable_on_error(logger_name):
                logger.write_scalars(step, scalars)

    def close(self) -> None:
        for logger_name, logger in list(self._loggers.items()):
            with self._disable_on_error(logger_name):
                logger.close()

    @contextlib.contextmanager
    def _disable_on_error(self, logger_name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            print_message(f"Warning: logging to {logger_name} failed, and training continues without it: {error}")
            if logger := self._loggers.pop(logger_name, None):
                with contextlib.suppress(Exception):
                    logger.close()
