"""Device placement and MPS support, checked on torch's `meta` device, and on CUDA if a GPU is available."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.fake_gpu import FakeGPU
from tests.support import AGENTS, METHODS, make_context, make_smoke_config, read_rows, start_trial
from wanderlust import Experiment
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.motivation.components.episodic_memory import EpisodicCounter, EpisodicCountSettings
from wanderlust.playback import agent_runner
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.devices import ComputeConfig, configure_torch

META = ComputeConfig(torch.device("meta"), bf16=False)
SHORT_EPISODES = {"env.max_steps": 3, "env.count": 2}
needs_cuda = pytest.mark.usefixtures("with_cuda")


def run_playback_step(config, agent):
    """Run one step of `test --video`, including the diagnostics that its overlay displays."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunDirectory, "read_config", lambda _: config)
        patch.setattr(agent_runner, "_load_weights", lambda *_: {})
        patch.setattr(agent_runner, "load_agent", lambda *_, **__: agent)
        runner = agent_runner.AgentRunner(config.directory, None, META, render=False)
    with contextlib.closing(runner), torch.no_grad():
        step = next(runner.play_episode(0, 1))
        agent.compute_action_diagnostics(step.policy_call, runner.policy)
        runner.compute_intrinsic_reward(step)


def count_host_reads(method, **overrides):
    """Return the device-to-host reads of one iteration. Also check evaluation, playback and MPS support."""
    settings = SHORT_EPISODES | {"ppo.rollout": 4, "ppo.bootstrap_timeouts": True, "ppo.epochs": 1}
    if method == "dop":
        settings["ppo.controller_batch"] = 2
    config = make_smoke_config(**METHODS[method], **settings | overrides)
    with start_trial(config, META) as trial, FakeGPU() as gpu:
        trial.run_iteration()
        read_count = gpu.read_count
        trial.run_evaluation(1)
        with gpu.allow_scalar_reads():
            run_playback_step(config, trial.agent)
    assert trial.rollout.get_transitions().observations.is_meta
    assert not gpu.missing_on_mps
    return read_count


@pytest.mark.parametrize("method", METHODS)
def test_method_stays_on_device(method):
    overrides = {"motivation.resolution": 10} if method in ("ride", "noveld") else {}  # does not divide the frame size
    assert count_host_reads(method, **overrides) >= 4  # at least the actions of each time step


@pytest.mark.parametrize("agent", [name for name in AGENTS if name != "value_iteration"])
def test_agent_stays_on_device(agent):
    family = get_agent_specs()[agent].family
    agent_settings = {"rollout": 4}
    if family in ("value", "control"):
        agent_settings |= {"warmup": 0, "update_every": 8}
    if agent in ("ppo", "dr", "paired"):
        agent_settings |= {"epochs": 1}
    if agent == "paired":
        agent_settings |= {"adversary_epochs": 1, "adversary_rollout": 4}
    env = "SparseMaze" if family == "value" else AGENTS[agent]
    env_settings = SHORT_EPISODES | ({"env.eval_max_steps": 3} if env == "Maze" else {})
    config = make_smoke_config(env=env, agent=agent, model="rnd", **{agent: agent_settings}, **env_settings)
    with start_trial(config, META) as trial, FakeGPU() as gpu:
        trial.run_iteration()
        trial.run_iteration()
        assert trial.run_evaluation(1)
        assert gpu.read_count >= 8
        with gpu.allow_scalar_reads():
            run_playback_step(config, trial.agent)
    assert not gpu.missing_on_mps


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pixel_count", {"motivation.scenes": 4, "ppo.memory": "gru", "ppo.inputs": "centred"}),
        ("pixel_count", {"motivation.most_features": 4}),
        ("rnd", {"motivation.input": "whitened", "motivation.scaling": "deviation", "ppo.memory": "lstm"}),
        (
            "icm",
            {"env": "CartPole-v1", "motivation.scaling": "recent", "ppo.memory": "lookup", "ppo.clip_values": True},
        ),
        ("icm", {"env": "Pendulum-v1", "ppo.inputs": "running", "ppo.standardise": True, "ppo.greedy": True}),
        ("icm", {"env": "ImageNumber-v0"}),  # mixed image and vector observations, and factored actions
    ],
)
def test_optional_features_stay_on_device(method, settings):
    assert count_host_reads(method, **settings) >= 4


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda images: F.channel_shuffle(images, 1), "channel_shuffle"),
        (lambda images: images.double(), "float64"),
        (lambda images: F.interpolate(images, (16, 16), mode="area"), "divide"),
    ],
)
def test_fake_gpu_detects_missing_mps_support(operation, expected_message):
    with FakeGPU() as gpu:
        operation(torch.zeros(1, 1, 84, 84, device="meta"))
    assert expected_message in str(gpu.missing_on_mps)


def test_fake_gpu_detects_mixed_devices():
    with FakeGPU(), pytest.raises(AssertionError, match="mixes"):
        torch.zeros(2, device="meta")[torch.arange(2)]


@pytest.mark.parametrize(("size", "resolution"), [(84, 16), (64, 16), (96, 7), (10, 16)])
def test_downsampling_matches_area_pooling(size, resolution):
    counter = EpisodicCounter(EpisodicCountSettings(resolution=resolution), make_context(size))
    frames = torch.randint(256, (8, 1, size, size), dtype=torch.uint8)
    with torch.autocast("cpu"):
        expected = F.interpolate(frames.float(), min(size, resolution), mode="area")
        assert torch.equal(counter._downsample_frames(frames), expected)
    assert not {"rows", "columns"} & set(counter.state_dict())  # stored checkpoints do not have these keys


def test_minibatches_add_no_host_reads():
    more_minibatches = {"ppo.epochs": 2, "ppo.minibatch": 4, "motivation.minibatch": 4}
    assert count_host_reads("cnd", **more_minibatches) == count_host_reads("cnd")


@needs_cuda
@pytest.mark.parametrize("method", METHODS)
def test_method_resumes_across_cuda_and_cpu(method, tmp_path):
    for step_count, device in ((256, "cuda"), (512, "cpu"), (768, "cuda")):
        experiment = Experiment(
            make_smoke_config(tmp_path, "MontezumaRevenge", steps=step_count, device=device, **METHODS[method])
        )
        assert experiment.run().steps == step_count
        assert len(experiment.test(episodes=1).scores) == 1


@needs_cuda
@pytest.mark.parametrize(("agent", "env"), AGENTS.items())
def test_agent_resumes_across_cuda_and_cpu(agent, env, tmp_path):
    for step_count, device in ((256, "cuda"), (512, "cpu"), (768, "cuda")):
        experiment = Experiment(make_smoke_config(tmp_path, env, agent=agent, steps=step_count, device=device))
        assert experiment.run().steps == step_count
        assert experiment.test(episodes=1).scores


@needs_cuda
def test_go_explore_resumes_across_cuda_and_cpu(tmp_path):
    for step_count, device in ((17_600, "cuda"), (19_200, "cpu"), (20_800, "cuda")):  # exploration ends at step 16,000
        experiment = Experiment(
            make_smoke_config(tmp_path, agent="go_explore", preset="quick", steps=step_count, device=device)
        )
        result = experiment.run()
        assert result.steps == step_count
        assert read_rows(result.folder / "updates.csv")[-1]["cloning_loss"]
        assert len(experiment.test(episodes=1).scores) == 1


@needs_cuda
def test_cuda_policy_matches_cpu():
    cuda = ComputeConfig.resolve("cuda", "fp32")
    config = make_smoke_config(env="Venture")
    # Without `configure_torch`, convolutions would use TF32.
    with configure_torch(cuda, 1), start_trial(config) as cpu_trial, start_trial(config, cuda) as cuda_trial:
        cpu_trial.run_iteration()
        cuda_trial.agent.load_state_dict(cpu_trial.agent.state_dict())
        observations = cpu_trial.rollout.last_observations
        expected = cpu_trial.agent(observations, None, None)
        actual = cuda_trial.agent(observations.to(cuda.device), None, None)
        assert_close(actual[:2], expected[:2], rtol=1e-2, atol=1e-3, check_device=False)
