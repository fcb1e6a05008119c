"""Graph replay must give the same weights and logs as eager execution, with an operator tape on a CPU and on CUDA."""

import signal
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.replayed_graphs import TapeBackend
from tests.support import (
    AGENTS,
    CPU,
    METHODS,
    SMALL_FRAMES,
    compute_fingerprint,
    make_smoke_config,
    read_rows,
    start_cli,
    start_trial,
    wait_until,
)
from wanderlust import Experiment, Motivation
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.experience import frame_store
from wanderlust.motivation.methods.rnd import RND
from wanderlust.motivation.trainer import supports_cuda_graphs
from wanderlust.utils import graph_function
from wanderlust.utils.devices import ComputeConfig, configure_torch
from wanderlust.utils.graph_function import GraphFunction

TAPE_COMPUTE = replace(CPU, graph_backend=TapeBackend)
SHORT_EPISODES = {"env.count": 2, "env.max_steps": 7}
IMITATION_SETTINGS = {"imitation_updates": 2, "imitation_minibatch": 8, "imitation_capacity": 20}
SCHEDULES = {
    "ppo.anneal_updates": 8,
    "motivation.schedule": "linear",
    "motivation.schedule_steps": 64,
    "motivation.schedule_end": 0.1,
}
SMALL_PAIRED = {"rollout": 8, "epochs": 1, "memory_size": 8, "adversary_epochs": 1, "adversary_memory_size": 8}
CASES = {
    **{name: settings | {"ppo": {"rollout": 4, "epochs": 1}} for name, settings in METHODS.items()},
    "dop": {"model": "dop", "ppo": {"rollout": 4, "epochs": 1, "controller_batch": 2}},
    **{
        name: {"env": env, "agent": name, "model": "baseline", name: {"rollout": 4, "warmup": 8, "update_every": 4}}
        for name, env in AGENTS.items()
        if get_agent_specs()[name].family in ("value", "control")
    },
    "paired": {"env": "Maze", "agent": "paired", "model": "baseline", "paired": SMALL_PAIRED},
    "reinforce": {"env": "CartPole-v1", "agent": "reinforce", "reinforce": {"rollout": 4}},
    "schedules": {"env": "CartPole-v1", "model": "rnd", "ppo.rollout": 4, **SCHEDULES},
    "recurrent": {
        "env": "CartPole-v1",
        "ppo": {"rollout": 4, "memory": "lstm", "memory_size": 8, **IMITATION_SETTINGS},
    },
    "ippo": {"env": "Collect", "env.agents": 2, "ppo": {"rollout": 4, "epochs": 1}},
    "pixels": {"env": "Pixels/CartPole-v1", "env.frame_size": 16, "ppo": {"rollout": 4, **IMITATION_SETTINGS}},
    "atari": {"env": "Venture", **SMALL_FRAMES, "model": "cnd", "ppo.rollout": 4},
    "atari-dqn": {
        **{"env": "Venture", **SMALL_FRAMES, "agent": "drq", "model": "rnd"},
        "drq": {"encoder": "small", "rollout": 4, "warmup": 8, "update_every": 4, "epsilon_steps": 24},
    },
}


@pytest.fixture
def device_code_paths(monkeypatch):
    """Select the GPU code paths, since the CPU paths compute on the host, and capture after one warm-up call."""
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda tensor: False))
    monkeypatch.setattr(graph_function, "WARMUP_CALLS", 1)


def train_iterations(config, compute, iteration_count, state=None):
    """Train for `iteration_count` iterations from any `state`. Return the logs without timings, and the final state."""
    with start_trial(config, compute) as trial:
        if state:
            trial.load_state_dict(state)
        logs = [trial.run_iteration() for _ in range(iteration_count)]
        rows = [row for log in logs for row in log["updates"] + log["episodes"]]
        return [{key: row[key] for key in row if not key.endswith("seconds")} for row in rows], trial.state_dict()


def assert_same_training(actual, expected):
    actual_logs, actual_state = actual
    expected_logs, expected_state = expected
    torch.testing.assert_close(actual_state["agent"]["weights"], expected_state["agent"]["weights"], rtol=0, atol=0)
    assert actual_logs == expected_logs


@pytest.mark.usefixtures("device_code_paths")
@pytest.mark.parametrize("case", CASES)
def test_replay_matches_eager(case, monkeypatch):
    config = make_smoke_config(**SHORT_EPISODES | CASES[case])
    expected = train_iterations(config, CPU, 4)
    monkeypatch.setattr(frame_store, "fits_on_device", lambda *_: True)
    monkeypatch.setattr(TapeBackend, "replay_count", 0)
    assert_same_training(train_iterations(config, TAPE_COMPUTE, 4), expected)
    assert TapeBackend.replay_count > 4


@pytest.mark.usefixtures("device_code_paths")
def test_replay_matches_eager_in_bf16():
    config = make_smoke_config(**SHORT_EPISODES | CASES["schedules"])
    expected = train_iterations(config, replace(CPU, bf16=True), 4)
    assert_same_training(train_iterations(config, replace(TAPE_COMPUTE, bf16=True), 4), expected)


@pytest.mark.usefixtures("device_code_paths")
@pytest.mark.parametrize("case", ["schedules", "recurrent", "rainbow"])
def test_replay_matches_eager_after_resume(case, monkeypatch):
    config = make_smoke_config(**SHORT_EPISODES | CASES[case])
    expected_logs, expected_state = train_iterations(config, CPU, 7)
    monkeypatch.setattr(frame_store, "fits_on_device", lambda *_: True)
    early_logs, state = train_iterations(config, TAPE_COMPUTE, 3)
    late_logs, state = train_iterations(config, TAPE_COMPUTE, 4, state)
    assert_same_training((early_logs + late_logs, state), (expected_logs, expected_state))


def test_replay_uses_captured_host_values():
    """The tape must record host values as constants, as a CUDA graph does, or no test could detect their use."""
    host_state = {"factor": 1}
    function = GraphFunction(lambda _, values: {"product": host_state["factor"] * values}, TAPE_COMPUTE)
    values = torch.ones(2)
    outputs = [function({}, values)["product"] for _ in range(graph_function.WARMUP_CALLS + 1)]
    host_state["factor"] = 5
    values.fill_(3)
    assert function({}, values)["product"].tolist() == [3, 3]
    assert outputs[-1].tolist() == [1, 1]


def test_subclass_does_not_inherit_capture():
    class CustomRND(RND):
        pass

    with start_trial(make_smoke_config(model="rnd")) as trial:
        builtin = trial.agent.curiosity.motivation
    assert supports_cuda_graphs(builtin)
    assert not supports_cuda_graphs(CustomRND(builtin.settings, builtin.context))
    assert not supports_cuda_graphs(Motivation(builtin.settings, builtin.context))


class OperatorCounter(TorchDispatchMode):
    operator_count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operator_count += 1
        return operator(*args, **kwargs or {})


class SkippingBackend(TapeBackend):
    """Replays are no-ops, so only the operators outside graphs are dispatched."""

    def capture(self, function):
        function()
        return lambda: None


@pytest.mark.usefixtures("device_code_paths")
@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_few_operators_run_outside_graphs(preset, monkeypatch):
    """The numbers of time steps and minibatches are the preset's, with fewer environments and smaller networks."""
    minibatch_size = 16 if preset == "quick" else 8
    settings = {"env.count": 2, "env.frame_size": 16, "motivation.warmup": 0}
    for section in ("ppo", "motivation"):
        settings |= {f"{section}.encoder": "tiny", f"{section}.minibatch": minibatch_size}
    monkeypatch.setattr(graph_function, "WARMUP_CALLS", 0)
    compute = replace(CPU, graph_backend=SkippingBackend)
    with start_trial(make_smoke_config(env="Venture", model="cnd", preset=preset, **settings), compute) as trial:
        trial.run_iteration()
        with OperatorCounter() as counter:
            trial.run_iteration()
    assert counter.operator_count < 2000


@pytest.mark.usefixtures("with_cuda")
@pytest.mark.parametrize("case", [case for case in CASES if case != "pixels"])  # the GPU check does not need pygame
def test_cuda_graphs_match_eager(case):
    config = make_smoke_config(**SHORT_EPISODES | CASES[case])
    with configure_torch(ComputeConfig.resolve("cuda"), 1):
        expected = train_iterations(config, ComputeConfig.resolve("cuda", cuda_graphs=False), 6)
        assert_same_training(train_iterations(config, ComputeConfig.resolve("cuda", cuda_graphs=True), 6), expected)


@pytest.mark.usefixtures("with_cuda")
@pytest.mark.parametrize(("agent", "env"), [("ppo", "Breakout"), ("rainbow", "SparseMaze")])
def test_killed_cuda_run_resumes_exactly(tmp_path, agent, env):
    settings = {"env.count": 8, "env.workers": 0, "env.max_steps": 200, "run.checkpoint_every": 2048}
    config = make_smoke_config(
        tmp_path / "killed", env, agent=agent, preset="quick", steps=12_288, device="cuda", **settings
    )
    config = replace(config, run=config.run.model_copy(update={"cuda_graphs": True}))
    flags = ["--env", env, "--agent", agent, "--steps", 12_288, "--device", "cuda", "--out", tmp_path / "killed"]
    assignments = [f"{key}={value}" for key, value in (settings | {"run.cuda_graphs": "true"}).items()]
    with start_cli(*flags, "--set", *assignments) as process:
        wait_until(lambda: process.poll() is not None or len(list(config.directory.glob("checkpoints/step-*"))) > 2)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert int(read_rows(config.directory / "updates.csv")[-1]["step"]) < 12_288
    resumed_result = Experiment(config).run()
    uninterrupted_result = Experiment(replace(config, run=config.run.model_copy(update={"out": str(tmp_path)}))).run()
    assert compute_fingerprint(resumed_result.folder) == compute_fingerprint(uninterrupted_result.folder)
