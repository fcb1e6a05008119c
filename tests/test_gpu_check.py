"""The logic of `make gpu-check`, with stub programs as its stages."""

import json
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from benchmarks import gpu_check, gpu_stages
from tests.support import make_smoke_config, wait_until
from wanderlust import Experiment
from wanderlust.utils.metrics import Metrics

PRELUDE = """
import json, pathlib, subprocess, sys, time
def publish_results(**results): pathlib.Path(sys.argv[1], "results.json").write_text(json.dumps(results))
"""


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    """A function that returns the exit status and the report. A stage without a program passes."""

    def run_main(*arguments, **programs):
        def build_command(stage_name, device):
            return [sys.executable, "-c", PRELUDE + programs.get(stage_name, "")]

        monkeypatch.setattr(gpu_check, "build_stage_command", build_command)
        exit_status = gpu_check.main([*arguments, "--output", str(tmp_path / "check.json")])
        return exit_status, json.loads((tmp_path / "check.json").read_text())

    return run_main


def list_states(report):
    return [stage["state"] for stage in report["stages"].values()]


def test_cpu_smoke_test_is_labelled(run_check):
    exit_status, report = run_check("--device", "cpu", quick="publish_results(steps_per_second=7)")
    assert (exit_status, report["passed"], report["stages"]["quick"]["steps_per_second"]) == (0, True, 7)
    assert report["label"].startswith("CPU smoke test") and report["device"] == "cpu"


def test_stages_can_be_selected(run_check):
    exit_status, report = run_check("--stages", "quick", "trials", tests="1 / 0")
    assert exit_status == 0
    assert list(report["stages"]) == ["quick", "trials"]


def test_failed_stage_keeps_its_results(run_check, tmp_path):
    read_report_code = f"publish_results(report=json.load(open({str(tmp_path / 'check.json')!r})))"
    exit_status, report = run_check(
        tests="publish_results(passed=3); print('x' * 10**5); 1 / 0", paper=read_report_code
    )
    assert (exit_status, report["passed"]) == (1, False)
    assert list_states(report) == ["passed", "failed", *["passed"] * 8]
    tests_stage = report["stages"]["tests"]
    assert (
        tests_stage["passed"] == 3 and "ZeroDivisionError" in tests_stage["error"] and len(tests_stage["error"]) < 4000
    )
    assert list_states(report["stages"]["paper"]["report"]) == [
        "passed",
        "failed",
        "passed",
        "passed",
        "unfinished",
        *["not run"] * 5,
    ]


def test_timeout_kills_stage_and_workers(run_check, monkeypatch, tmp_path):
    original_wait = gpu_check.subprocess.Popen.wait
    marker_path = tmp_path / "started"

    def wait_with_zero_timeout(process, timeout):
        """Time out as soon as the stage hangs."""
        if "sleep(600)" in process.args[2]:
            wait_until(marker_path.exists)
            timeout = 0
        return original_wait(process, timeout)

    monkeypatch.setattr(gpu_check.subprocess.Popen, "wait", wait_with_zero_timeout)
    worker_code = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
    exit_status, report = run_check(
        quick=f"publish_results(worker={worker_code}.pid); open({str(marker_path)!r}, 'w'); time.sleep(600)"
    )
    assert exit_status == 1 and list_states(report) == [*["passed"] * 3, "timed out", *["passed"] * 6]

    def has_exited(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: has_exited(report["stages"]["quick"]["worker"]))


def test_missing_gpu_aborts_check(run_check, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gpu_stages, "list_usable_gpus", list)
    with pytest.raises(SystemExit, match=r"no usable GPU.*--device cpu") as error:
        gpu_stages.Stage("cuda", tmp_path, 0).run_machine()
    assert json.loads((tmp_path / "results.json").read_text())["versions"]["torch"] == torch.__version__
    exit_status, report = run_check(machine=f"sys.exit({str(error.value)!r})")
    assert exit_status == 2 and list_states(report) == ["failed", *["not run"] * 9]
    assert "no usable GPU" in capsys.readouterr().err


def test_phase_timing_synchronises(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: events.append("wait"))
    clock = SimpleNamespace(perf_counter=lambda: events.append("clock") or 0)
    monkeypatch.setattr("wanderlust.utils.metrics.time", clock)
    with gpu_stages.synchronise_phases(torch.device("cuda")), Metrics().time_phase("policy"):
        events.append("work")
    with Metrics().time_phase("policy"):
        events.append("training")
    assert events == ["wait", "clock", "work", "wait", "clock", "clock", "training", "clock"]


def test_read_progress_matches_result(tmp_path):
    short_episodes = {"env.max_steps": 10, "env.patience": None, "env.frame_size": 28}
    result = Experiment(make_smoke_config(tmp_path, "Venture", steps=128, **short_episodes)).run()
    progress = gpu_stages.read_progress(result.folder)
    assert (progress["steps"], progress["score"], progress["rooms"]) == (result.steps, result.score, result.rooms)
    assert progress["episodes"] == 12
