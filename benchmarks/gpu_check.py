"""Checks Wanderlust on a GPU in under eight minutes, and writes one small file:  python -m benchmarks.gpu_check

It runs the CUDA tests, and times the environments, four configurations with and without CUDA graphs, concurrent trials
and Stable-Baselines3. It then trains on Montezuma's Revenge for the remaining time. It needs no network, and only
pytest and the package's dependencies. The exit status is 0 if all stages passed, 1 if any failed, and 2 if nothing
could run, for example because there is no usable GPU.
"""

import argparse
import contextlib
import datetime
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
# The timeout of each stage, as a fraction of the total time. Training gets the remainder.
TIME_FRACTIONS = {
    "machine": 0.15,
    "tests": 0.35,
    "environments": 0.2,
    "quick": 0.15,
    "paper": 0.2,
    "rnd2018": 0.15,
    "rainbow": 0.15,
    "trials": 0.2,
    "stable_baselines": 0.2,
    "training": 1.0,
}
_LABELS = {"cuda": "GPU check", "cpu": "CPU smoke test: nothing in this file was measured on a GPU"}
_MAX_ERROR_LENGTH = 3000


def run_check(device: str, seconds: float, output_path: Path, stage_names: Sequence[str]) -> int:
    """Run `stage_names` on `device` within `seconds`, write `output_path`, and return the exit status.

    This process never imports torch, so that it survives a stage that hangs in the driver.
    """
    start_time = time.monotonic()
    stages: dict[str, dict[str, Any]] = {name: {"state": "not run"} for name in stage_names}
    start_timestamp = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    report = {"label": _LABELS[device], "device": device, "started": start_timestamp, "passed": False, "seconds": 0.0}

    def save_report() -> None:
        passed = all(stage["state"] == "passed" for stage in stages.values())
        report.update(passed=passed, seconds=round(time.monotonic() - start_time, 1))
        write_json(output_path, report | {"stages": stages})

    for name in stage_names:
        timeout = min(TIME_FRACTIONS[name] * seconds, start_time + seconds - time.monotonic())
        print(f"{name}: at most {timeout:.0f} s", flush=True)
        stages[name] = {"state": "unfinished"}
        save_report()
        stage = stages[name] = run_stage(build_stage_command(name, device), timeout)
        save_report()
        print(f"{name}: {stage['state']} after {stage['seconds']} s", flush=True)
        if "error" in stage:
            print(stage["error"], file=sys.stderr, flush=True)
        if name == "machine" and stage["state"] == "failed":
            print(f"Error: the check cannot run on {device} here. Wrote {output_path}", file=sys.stderr)
            return 2
    print(f"{_LABELS[device]}. It {'passed' if report['passed'] else 'failed'}. Wrote {output_path}")
    return 0 if report["passed"] else 1


def build_stage_command(name: str, device: str) -> list[str]:
    return [sys.executable, "-u", "-m", "benchmarks.gpu_stages", name, device]


def run_stage(command: Sequence[str], timeout: float) -> dict[str, Any]:
    """Run `command` for at most `timeout` seconds, with a temporary directory and its deadline as further arguments.

    The result includes the contents of `results.json` in that directory, even after a failure.
    """
    start_time = time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as stage_directory:
        log_path = Path(stage_directory, "log")
        results_path = Path(stage_directory, "results.json")
        with log_path.open("w") as file:
            arguments = [*command, stage_directory, str(time.time() + timeout)]
            process = subprocess.Popen(
                arguments, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        try:
            state = "failed" if process.wait(max(timeout, 0)) else "passed"
        except subprocess.TimeoutExpired:
            state = "timed out"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the process group includes the stage's workers
            with contextlib.suppress(subprocess.TimeoutExpired):  # a process can hang inside the GPU driver
                process.wait(2)
        stage = {"state": state, "seconds": round(time.monotonic() - start_time, 1)}
        if results_path.exists():
            stage |= json.loads(results_path.read_text())
        if state != "passed":
            reason = f"The exit status was {process.returncode}." if state == "failed" else "It timed out."
            stage["error"] = f"{log_path.read_text(errors='replace')[-_MAX_ERROR_LENGTH:].strip()}\n{reason}".strip()
    return stage


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write `values` to `path` atomically."""
    temporary_path = path.with_name(f"{path.name}.partial")
    temporary_path.write_text(json.dumps(values, indent=2) + "\n")
    temporary_path.replace(path)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=_LABELS, default="cuda", help="cuda (default), or cpu for a smoke test")
    parser.add_argument("--seconds", type=int, default=460, help="the time for all stages together (default: 460)")
    parser.add_argument("--output", type=Path, default=Path("runs/gpu-check.json"), help="default: %(default)s")
    parser.add_argument(
        "--stages", nargs="+", choices=TIME_FRACTIONS, default=list(TIME_FRACTIONS), help="default: all"
    )
    options = parser.parse_args(arguments)
    if options.seconds < 1:
        parser.error(f"--seconds must be at least 1, got {options.seconds}")
    if options.output.is_dir():
        parser.error(f"--output must be a file path, got the directory {options.output}")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        options.output.touch()
    except OSError as error:
        parser.error(f"cannot write {options.output}: {error}")
    return run_check(options.device, options.seconds, options.output, options.stages)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda signum, frame: sys.exit(128 + signum))  # run_stage then kills the stage
    sys.exit(main())
