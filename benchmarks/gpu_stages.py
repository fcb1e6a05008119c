"""The stages of `benchmarks.gpu_check`, which runs each in a separate process."""

import contextlib
import faulthandler
import importlib.util
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch

from benchmarks import baselines, workloads
from benchmarks.common import read_rows
from benchmarks.environments import measure_environment_rates
from benchmarks.gpu_check import write_json
from wanderlust import Experiment, load_config
from wanderlust.storage.provenance import collect_provenance
from wanderlust.utils.devices import ComputeConfig, list_usable_gpus
from wanderlust.utils.host import count_usable_cores, get_usable_memory
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.run_format import SCORE_WINDOW

GAME = "MontezumaRevenge"
MODEL = "cnd"
# At full size, one iteration of `paper` takes minutes on a CPU.
_SMOKE_TEST_OVERRIDES: dict[str, Any] = {"env.count": 4, "ppo.rollout": 16, "motivation.warmup": 0}
_MAX_TRACEBACKS = 5


class Stage:
    """Writes each result to disk immediately, so that it survives a hang or a crash."""

    def __init__(self, device: str, directory: Path, deadline: float) -> None:
        self._device = device
        self._directory = directory
        self._deadline = deadline
        self._overrides = _SMOKE_TEST_OVERRIDES if device == "cpu" else {}
        self._results: dict[str, Any] = {}
        self._lock = threading.Lock()

    @property
    def remaining_seconds(self) -> float:
        return self._deadline - time.time()

    def publish_results(self, **results: Any) -> None:
        with self._lock:
            self._results |= results
            write_json(self._directory / "results.json", self._results)

    def run_machine(self) -> None:
        metadata_fields = collect_provenance(GAME, MODEL, ComputeConfig.resolve("cpu"))
        host = {key: metadata_fields["hardware"][key] for key in ("system", "processor", "cores")}
        versions = metadata_fields["versions"] | {"torch": torch.__version__, "cuda": torch.version.cuda}
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions["numba"] = metadata.version("numba")
        self.publish_results(
            **host,
            memory_mb=get_usable_memory() // 10**6,
            commit=metadata_fields["commit"],
            versions=versions,
            gpu=None,
        )
        if self._device == "cpu":
            return
        if not list_usable_gpus():
            sys.exit(
                f"There is no usable GPU: torch {torch.__version__} detects {torch.cuda.device_count()} CUDA devices, "
                "and none supports its build and the driver. For a smoke test without one, use --device cpu."
            )
        compute = ComputeConfig.resolve("cuda")
        properties = torch.cuda.get_device_properties(compute.device)
        gpu = {
            "name": properties.name,
            "capability": f"{properties.major}.{properties.minor}",
            "memory_mb": properties.total_memory // 10**6,
        }
        self.publish_results(gpu=gpu | {"driver": _read_driver_version(), "cudnn": torch.backends.cudnn.version()})
        torch.ones(1, device=compute.device).add(1).item()  # a listed GPU may still fail to run kernels

    def run_tests(self) -> None:
        """A CPU smoke test collects the same tests, and skips them."""
        import pytest

        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # a shared interpreter may have unrelated plugins
        if self._device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        arguments = ["tests/agents/test_graphs.py", "tests/agents/test_devices.py", "-k", "cuda"]
        arguments += ["-q", "--tb=short", "-p", "no:cacheprovider"]
        arguments += ["--basetemp", str(self._directory / "tests")]
        if (process_count := min(count_usable_cores() - 2, 14)) > 1 and importlib.util.find_spec("xdist"):
            os.environ["OMP_NUM_THREADS"] = "1"
            arguments += ["-p", "xdist.plugin", "--numprocesses", str(process_count)]
        outcomes = OutcomePlugin(self)
        if exit_status := pytest.main(arguments, plugins=[outcomes]):
            sys.exit(int(exit_status))
        if self._device == "cuda" and outcomes.counts["skipped"]:
            sys.exit("Tests that need CUDA were skipped.")

    def run_environments(self) -> None:
        for env_count in (128, 32) if self._device == "cuda" else (4,):
            rates = measure_environment_rates(env_count, seconds=0.7, round_count=3)
            self.publish_results(**{f"{env_count} environments": {name: round(rate) for name, rate in rates.items()}})

    def run_quick(self) -> None:
        self._time_training(MODEL, "quick", self._overrides)

    def run_paper(self) -> None:
        self._time_training(MODEL, "paper", self._overrides)

    def run_rnd2018(self) -> None:
        self._time_training("rnd", "rnd2018", self._overrides)

    def run_rainbow(self) -> None:
        self._time_training("rnd", "quick", {"agent": "rainbow", "rainbow.warmup": 1})

    def run_trials(self) -> None:
        """Time several concurrent trials of `MODEL` on `GAME`, with a short budget."""
        trial_count, step_count = (5, 160_000) if self._device == "cuda" else (2, 512)
        settings = {"env": GAME, "model": MODEL, "trials": trial_count, "steps": step_count, "device": self._device}
        rate = workloads.measure_total_rate(settings | self._overrides, warmup_iterations=4)
        self.publish_results(trials=trial_count, steps=step_count, steps_per_second=round(rate))

    def run_stable_baselines(self) -> None:
        """PPO without an intrinsic reward, with the same network and batches in both libraries."""
        if not importlib.util.find_spec("stable_baselines3"):
            self.publish_results(skipped="stable_baselines3 is not installed")
            return
        settings: dict[str, Any] = {"env.count": 32, "ppo.rollout": 128, "ppo.minibatch": 256}
        settings |= self._overrides
        settings.pop("motivation.warmup", None)
        config = load_config(GAME, "baseline", preset="rnd2018", device=self._device, **settings)
        self.publish_results(
            stable_baselines3=round(baselines.measure_sb3_ppo_rate(config, repeat_count=3, tune_allocator=False))
        )
        self.publish_results(wanderlust=round(workloads.measure_training(config, repeat_count=5, seconds=3)["rate"]))

    def run_training(self) -> None:
        """Train through the public API with an unreachable budget, until SIGTERM stops the run."""
        config = load_config(
            GAME, MODEL, device=self._device, out=str(self._directory), steps="1000M", **self._overrides
        )
        self.publish_results(
            run=config.label, precision=ComputeConfig.resolve(self._device).precision, overrides=self._overrides
        )
        margin_seconds = min(15, self.remaining_seconds / 3)  # for the last iteration and the checkpoint
        stop_timer = threading.Timer(self.remaining_seconds - margin_seconds, os.kill, (os.getpid(), signal.SIGTERM))
        stop_timer.daemon = True
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # until the training loop installs its handler
        with self._monitor_resources(config.directory), contextlib.suppress(KeyboardInterrupt):
            stop_timer.start()
            Experiment(config).run()
        if not self._results.get("steps"):
            sys.exit("The stage timed out before the first iteration ended.")

    def _time_training(self, model: str, preset: str, overrides: dict[str, Any]) -> None:
        """Time iterations with and without CUDA graphs."""
        compute = ComputeConfig.resolve(self._device)
        for mode in ("graphs", "eager") if self._device == "cuda" else ("eager",):
            settings: dict[str, Any] = overrides | {"motivation.warmup": 0, "run.cuda_graphs": mode == "graphs"}
            config = load_config(GAME, model, preset=preset, device=self._device, **settings)
            self.publish_results(run=config.label, precision=compute.precision, overrides=overrides)
            # An off-policy agent alternates its phases at every step, and overlaps them.
            synchronisation = contextlib.nullcontext() if "agent" in overrides else synchronise_phases(compute.device)
            with self._monitor_resources(), synchronisation:
                results = workloads.measure_training(config, repeat_count=9, seconds=min(4, self.remaining_seconds / 8))
            timing = {
                "steps_per_second": round(results.pop("rate")),
                "iteration_steps": results.pop("size"),
                "iterations_timed": results.pop("timed"),
            }
            self.publish_results(
                **{mode: timing | {"phase_seconds": {name: round(value, 4) for name, value in results.items()}}}
            )

    @contextlib.contextmanager
    def _monitor_resources(self, run_directory: Path | None = None) -> Iterator[None]:
        """Publish the peak memory and the progress of `run_directory` every two seconds, and at the end."""
        done = threading.Event()
        process = psutil.Process()

        def sample_resources() -> None:
            with contextlib.suppress(psutil.Error):
                resident_bytes = sum(
                    member.memory_info().rss for member in (process, *process.children(recursive=True))
                )
                self.publish_results(
                    host_memory_mb=max(resident_bytes // 10**6, self._results.get("host_memory_mb", 0))
                )
            if torch.cuda.is_initialized():
                device = ComputeConfig.resolve(self._device).device
                if device.type == "cuda":
                    allocated_mb = torch.cuda.max_memory_allocated(device) // 10**6
                    reserved_mb = torch.cuda.max_memory_reserved(device) // 10**6
                    self.publish_results(gpu_allocated_mb=allocated_mb, gpu_reserved_mb=reserved_mb)
            with contextlib.suppress(OSError, ValueError, TypeError):  # a log is missing, or a row is partially written
                self.publish_results(**read_progress(run_directory) if run_directory else {})

        def sample_periodically() -> None:
            while not done.wait(2):
                sample_resources()

        monitor = threading.Thread(target=sample_periodically, daemon=True)
        monitor.start()
        try:
            yield
        finally:
            done.set()
            monitor.join()
            sample_resources()


class OutcomePlugin:
    """A pytest plugin that publishes outcomes. Only the first failures have tracebacks, to limit the file size."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._failures = dict[str, str]()
        self.counts = {"passed": 0, "failed": 0, "skipped": 0}

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            summary = crash.message[:200] if crash else report.longreprtext[-200:]
            text = report.longreprtext[-1500:] if len(self._failures) < _MAX_TRACEBACKS else summary
            self._failures[report.nodeid.rpartition("::")[2]] = text
        self._stage.publish_results(outcomes=self.counts, failures=self._failures)


@contextlib.contextmanager
def synchronise_phases(device: torch.device) -> Iterator[None]:
    """Synchronise `device` around each phase, so that asynchronous kernels are attributed to the correct phase."""
    time_phase = Metrics.time_phase

    @contextlib.contextmanager
    def time_synchronised_phase(metrics: Metrics, name: str) -> Iterator[None]:
        torch.cuda.synchronize(device)
        with time_phase(metrics, name):
            yield
            torch.cuda.synchronize(device)

    with mock.patch.object(Metrics, "time_phase", time_synchronised_phase if device.type == "cuda" else time_phase):
        yield


def read_progress(run_directory: Path) -> dict[str, Any]:
    """Summarise the logs in `run_directory`. The score is the mean of the latest episodes."""
    if not (updates := read_rows(run_directory / "updates.csv")):
        return {}
    step_count = int(updates[-1]["step"])
    seconds = float(updates[-1]["seconds"])
    scores = [float(row["score"]) for row in read_rows(run_directory / "episodes.csv")]
    return {
        "steps": step_count,
        "steps_per_second": round(step_count / seconds),
        "episodes": len(scores),
        "score": round(statistics.fmean(scores[-SCORE_WINDOW:]), 2) if scores else None,
        "best_score": max(scores, default=None),
        "rooms": int(updates[-1]["rooms_total"]),
    }


def _read_driver_version() -> str | None:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.split()[0]
    except OSError, IndexError, subprocess.SubprocessError:
        return None


def main() -> None:
    stage_name, device, directory, deadline = sys.argv[1:]
    stage = Stage(device, Path(directory), float(deadline))
    faulthandler.enable()
    faulthandler.dump_traceback_later(max(stage.remaining_seconds - 1, 0.1))  # so that the error shows where it hung
    getattr(stage, f"run_{stage_name}")()


if __name__ == "__main__":
    main()
