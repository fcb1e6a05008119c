"""Helpers that the benchmarks and the tests share."""

import contextlib
import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from wanderlust.config.builtin_models import MODELS
from wanderlust.config.config import Config
from wanderlust.experiment.trial import Trial
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.host import disable_malloc_trimming
from wanderlust.utils.processes import SPAWN_CONTEXT

GAME = "MontezumaRevenge"
# The settings of every model, and of the cnd targets that have no model name. snd_vic equals cnd.
METHODS: dict[str, dict[str, Any]] = {name: {"model": name} for name in MODELS if name != "snd_vic"} | {
    target: {"model": "cnd", "motivation.target": target} for target in ("barlow", "vinv")
}


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def run_missing_cases(
    cases: Sequence[Any],
    key_columns: list[str],
    run_case: Callable[[Any], dict[str, Any]],
    output_path: Path,
    job_count: int,
) -> pd.DataFrame:
    """Return a row for each of `cases`, which are tuples of `key_columns`. Missing rows are added to `output_path`."""
    completed_cases = (
        set(pd.read_csv(output_path)[key_columns].itertuples(index=False, name=None)) if output_path.exists() else set()
    )
    with ProcessPoolExecutor(job_count, SPAWN_CONTEXT) as pool:
        for row in pool.map(run_case, [case for case in cases if case not in completed_cases]):
            pd.DataFrame([row]).to_csv(output_path, mode="a", header=not output_path.exists(), index=False)
            print(*row.values(), flush=True)
    return pd.DataFrame(cases, columns=key_columns).merge(pd.read_csv(output_path))


@contextlib.contextmanager
def start_single_thread_trial(config: Config, precision: str = "fp32") -> Iterator[Trial]:
    """Yield a started trial of `config` on one CPU thread, with stdout suppressed and no run directory."""
    disable_malloc_trimming()
    torch.set_num_threads(1)
    with (
        contextlib.redirect_stdout(None),
        contextlib.closing(Trial(config, ComputeConfig.resolve("cpu", precision))) as trial,
    ):
        trial.start_training()
        yield trial


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def compute_fingerprint(directory: Path) -> dict[str, Any]:
    """Return the bytes of the final and the best weights in `directory`, and every log without its timings."""
    contents: dict[str, Any] = {
        "weights": (directory / "agent.safetensors").read_bytes(),
        "best": (directory / "best.safetensors").read_bytes(),
    }
    for log_path in directory.glob("*.csv"):
        contents[log_path.stem] = [
            {column: value for column, value in row.items() if not column.endswith("seconds")}
            for row in read_rows(log_path)
        ]
    return contents
