"""A third-party environment either trains correctly or is rejected with an error that gives the reason."""

import random

import numpy as np
import pytest
import torch
import yaml
from gymnasium.spaces import Box, MultiDiscrete

from tests.support import compute_fingerprint, make_smoke_config, start_trial
from tests.toy_envs import ConfigurableEnv
from wanderlust import Experiment, MultiEnvParallel, load_config
from wanderlust.cli import main
from wanderlust.envs.pool import EnvPool
from wanderlust.models.encoders import Torso
from wanderlust.utils.errors import RunError, UserError


def make_image_space(*shape):
    return Box(0, 255, shape, np.uint8)


def has_gradient_for_all_pixels(encoder_name, shape):
    pixels = torch.rand(8, *shape, requires_grad=True)
    Torso(encoder_name, shape)(pixels).sum().backward()
    return pixels.grad.abs().sum((0, 1)).all()


@pytest.mark.parametrize(
    ("preset", "agent", "model"),
    [(preset, "ppo", "cnd") for preset in ("quick", "paper", "rnd2018")]
    + [(preset, "dqn", "rnd") for preset in ("quick", "paper")],
)
def test_presets_train_on_small_images(register_env, preset, agent, model):
    overrides = {"env.count": 2, f"{agent}.rollout": 8, f"{agent}.minibatch": 8, "motivation.warmup": 0}
    overrides |= {"dqn.warmup": 8, "dqn.capacity": 100} if agent == "dqn" else {}
    config = make_smoke_config(
        env=register_env(observation_space=make_image_space(7, 7, 3)),
        preset=preset,
        agent=agent,
        model=model,
        **overrides,
    )
    assert all(
        has_gradient_for_all_pixels(section.encoder, (3, 7, 7)) for section in (config.learner, config.motivation)
    )
    with start_trial(config) as trial:
        torso = next(module for module in trial.agent.modules() if isinstance(module, Torso))
        first_convolution = torso.convolutions[0]
        initial_weight = first_convolution.weight.clone()
        for _ in range(2):
            trial.run_iteration()
        assert (first_convolution.weight != initial_weight).any()


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (15, 15), (35, 64), (37, 38), (39, 40), (40, 48)])
def test_default_encoder_covers_all_pixels(register_env, size):
    config = load_config(register_env(observation_space=make_image_space(*size)), model="rnd")
    assert all(has_gradient_for_all_pixels(section.encoder, (1, *size)) for section in (config.ppo, config.motivation))


@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        *[((7, 7, 20), 2), ((20, 7, 7), 0), ((4, 4, 16), 2), ((7, 9, 20), 2), ((10, 10, 10), 2)],
        *[((21, 16, 3), 2), ((3, 21, 16), 0), ((8, 30, 40), 0), ((4, 10, 100), 0), ((100, 6, 3), 2)],
    ],
)
def test_channel_axis_detection(register_env, shape, channel_axis):
    space = make_image_space(*shape)
    config = make_smoke_config(env=register_env(observation_space=space), model="baseline", **{"env.count": 1})
    with start_trial(config) as trial:
        trial.envs.reset(0)
        actual = trial.envs.buffers.observations[0]
    original, _ = ConfigurableEnv(space).reset(seed=trial.envs.derive_env_seeds(0)[0])
    np.testing.assert_array_equal(actual, np.moveaxis(original, channel_axis, 0))


def test_stored_run_keeps_channel_axis(register_env, tmp_path):
    legacy_overrides = {"env.channel_axis": "shorter", "ppo.encoder": "small"}
    config = make_smoke_config(
        tmp_path,
        register_env(observation_space=make_image_space(7, 7, 20)),
        model="baseline",
        steps=128,
        **legacy_overrides,
    )
    config_file = Experiment(config).run().folder / "config.yaml"
    stored_config = yaml.safe_load(config_file.read_text())
    del stored_config["env"]["channel_axis"]
    config_file.write_text(yaml.safe_dump(stored_config))
    assert main(["test", str(config_file.parent), "--episodes", "1"]) == 0


@pytest.mark.parametrize(
    ("action_space", "message"),
    [
        *[
            (Box(-np.finfo(dtype).max, np.finfo(dtype).max, (2,), dtype), "effectively unbounded")
            for dtype in (np.float16, np.float32, np.float64)
        ],
        (Box(0, np.inf, (2,)), "effectively unbounded"),
        (MultiDiscrete([10] * 19), r"2\^63.1 joint actions"),
    ],
)
def test_unsupported_action_space_is_rejected(register_env, tmp_path, action_space, message):
    env_id = register_env(action_space=action_space)
    with pytest.raises(UserError, match=message):
        Experiment(make_smoke_config(tmp_path, env_id, model="baseline", **{"env.multi_discrete": "team"})).run()
    assert not any(tmp_path.iterdir())


def test_largest_joint_action_is_decoded(register_env):
    pool = EnvPool(register_env(action_space=MultiDiscrete([10] * 18 + [9])), 1, 0, 1)
    pool.set_actions(slice(None), np.array([9 * 10**18 - 1]))
    assert pool.buffers.actions.tolist() == [[9] * 18 + [8]]


def test_nan_actions_are_rejected():
    with pytest.raises(RunError, match="agent's actions became non-finite"):
        EnvPool("Pendulum-v1", 1, 0, 1).set_actions(slice(None), np.array([[np.nan]]))


@pytest.mark.parametrize("reward", [np.array([2.5]), np.array([[2.5]], np.float32), torch.tensor([2.5])])
def test_single_element_reward_is_accepted(register_env, tmp_path, reward):
    env_id = register_env(step_7={"reward": reward, "terminated": np.array([True])})
    assert Experiment(make_smoke_config(tmp_path, env_id, model="baseline", steps=128)).run().score == 8.5


NAN_OBSERVATION = np.array([0, np.nan, 0], np.float32)


@pytest.mark.parametrize(
    ("step_7", "agent", "worker_count", "message"),
    [
        ({"reward": np.nan}, "ppo", 0, "the reward nan"),
        ({"reward": np.nan}, "dqn", 1, "the reward nan"),
        ({"reward": -1e39}, "dqn", 0, "the reward -1e+39"),
        ({"reward": np.ones(2)}, "ppo", 0, "the reward array([1., 1.]), which must be a scalar"),
        ({"reward": None}, "ppo", 0, "the reward None"),
        ({"observation": NAN_OBSERVATION}, "ppo", 1, "an observation with nan at index 1"),
        ({"observation": NAN_OBSERVATION, "truncated": True}, "dqn", 0, "an observation with nan at index 1"),
        ({"info": {"rewards": [0, np.inf]}}, "ppo", 0, "a list of rewards with inf at index 1"),
    ],
)
def test_invalid_step_result_names_env(register_env, tmp_path, capsys, step_7, agent, worker_count, message):
    env_id = register_env(step_7=step_7, action_space=MultiDiscrete([2, 2]) if "info" in step_7 else None)
    arguments = ["--env", env_id, "--agent", agent, "--model", "baseline", "--preset", "smoke", "--out", str(tmp_path)]
    assert main([*arguments, "--set", f"env.workers={worker_count}"]) == 1
    stderr = capsys.readouterr().err
    assert stderr.startswith("Error: ") and stderr.count("\n") == 1
    assert f"{env_id} returned {message}" in stderr and stderr.rstrip().endswith(("Fix the environment.", "a scalar"))


class NoRenderModeEnv(ConfigurableEnv):
    def __init__(self):
        super().__init__()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "got None"),
        ({"frame": np.ones((4, 4, 3))}, "got float64"),
        ({"entry_point": NoRenderModeEnv}, "no render_mode"),
    ],
)
def test_video_of_unrenderable_env_is_rejected(register_env, tmp_path, capsys, options, message):
    config = make_smoke_config(tmp_path, register_env(**options), model="baseline", steps=128)
    run_directory = Experiment(config).run().folder
    assert main(["test", str(run_directory), "--video", str(tmp_path / "play.gif")]) == 2
    stderr = capsys.readouterr().err
    assert "cannot be rendered" in stderr and message in stderr and not (tmp_path / "play.gif").exists()


def collect_steps(envs, step_count=12):
    return np.array([np.column_stack(envs.step([0] * envs.num_envs)[:3]) for _ in range(step_count)])


def test_global_rng_is_reproducible():
    def collect_from_reset(worker_count, seed):
        with MultiEnvParallel("Dice-v0", 3, workers=worker_count) as envs:
            envs.reset(seed=seed)
            return collect_steps(envs)

    steps = collect_from_reset(worker_count=0, seed=0)
    np.testing.assert_array_equal(collect_from_reset(worker_count=2, seed=0), steps)
    step_samples = np.array([steps, collect_from_reset(worker_count=0, seed=1)])[..., 1:5]
    assert len(np.unique(step_samples)) == step_samples.size  # distinct across seeds, environments and steps
    constructor_samples = steps[..., 0]
    assert len(np.unique(constructor_samples)) == 3


def test_global_rng_is_restored_and_isolated():
    def sample_global_rngs():
        return np.random.randn(), np.random.rand(), random.gauss(), random.random(), torch.rand(()).item()

    def seed_global_rngs():
        np.random.seed(5)
        random.seed(5)
        torch.manual_seed(5)
        sample_global_rngs()  # leaves the second normal sample of a pair in the cache

    seed_global_rngs()
    expected = sample_global_rngs()
    seed_global_rngs()
    with (
        MultiEnvParallel("Dice-v0", 3, workers=0, with_torch=True) as envs,
        MultiEnvParallel("Dice-v0", 3, workers=0, with_torch=True) as restored,
    ):
        envs.reset(seed=0)
        for _ in range(2):  # in the first episodes, and in later ones
            restored.load_state_dict(envs.state_dict())
            np.testing.assert_array_equal(collect_steps(restored), collect_steps(envs))
    assert sample_global_rngs() == expected


def test_resume_with_global_rng_is_exact(tmp_path):
    def train_run(directory_name, steps):
        config = make_smoke_config(tmp_path / directory_name, "Dice-v0", model="baseline", steps=steps)
        return Experiment(config).run().folder

    train_run("resumed", 128)
    assert compute_fingerprint(train_run("resumed", 256)) == compute_fingerprint(train_run("uninterrupted", 256))
