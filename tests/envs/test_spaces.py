"""Observation and action spaces, `env.kwargs`, and the columns that `info` adds to the logs."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple

from tests.support import compute_fingerprint, make_smoke_config, read_rows, start_trial
from tests.toy_envs import ActionRecorderEnv
from wanderlust import Experiment, load_config, load_runs
from wanderlust.agents.on_policy.independent_ppo import IndependentPPO
from wanderlust.agents.on_policy.ppo import PPO, build_action_diagnostics
from wanderlust.cli import main
from wanderlust.envs.wrappers import instances
from wanderlust.experience.context import EnvContext
from wanderlust.launch.sweep import Sweep
from wanderlust.models.distributions import build_multi_categorical
from wanderlust.models.encoders import MixedShape, Torso
from wanderlust.utils.errors import UserError

MIXED_SPACE = Dict(
    a=Box(-1, 1, (2,)),
    cameras=Tuple([Box(0, 255, (8, 10, 3), np.uint8), Box(0, 255, (6, 6), np.uint8)]),
    item=Discrete(3),
)


def make_short_config(env_id, agent="ppo", model="baseline", output_directory="unused", **overrides):
    agent_settings = {"rollout": 8} if agent == "reinforce" else {"rollout": 8, "minibatch": 8}
    if agent in ("dqn", "sac"):
        agent_settings["warmup"] = 8
    defaults = {"env.count": 2, agent: agent_settings}
    return make_smoke_config(output_directory, env_id, agent=agent, model=model, **defaults | overrides)


def train_run(output_directory, env_id, steps, **overrides):
    """Train until `steps`, and return the run directory."""
    config = make_short_config(env_id, output_directory=output_directory, steps=steps, **overrides)
    return Experiment(config).run().folder


def get_first_env(trial):
    """Return the unwrapped environment with index 0. The pool creates environments in index order."""
    return list(instances._open_envs)[-trial.envs.env_count].unwrapped


def read_episodes(run_directory):
    return read_rows(run_directory / "episodes.csv")


def test_dict_leaves_reach_separate_encoders(register_env):
    with start_trial(make_short_config(register_env(ActionRecorderEnv, observation_space=MIXED_SPACE))) as trial:
        observation = get_first_env(trial).last_observation
        parts = trial.agent.encoder.parts
        layer_inputs = []
        for layer in (parts[0].convolutions[0], parts[1].convolutions[0], parts[2][0]):
            layer.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0][0].numpy()))
        trial.agent.encoder(torch.from_numpy(trial.envs.buffers.observations))
    np.testing.assert_allclose(255 * layer_inputs[0], observation["cameras"][0].transpose(2, 0, 1), atol=1e-4)
    np.testing.assert_allclose(255 * layer_inputs[1], observation["cameras"][1][None], atol=1e-4)
    np.testing.assert_array_equal(layer_inputs[2], [*observation["a"], *np.eye(3)[observation["item"]]])


@pytest.mark.parametrize(
    ("agent", "model"),
    [("dqn", "rnd"), ("sac", "baseline"), *[("ppo", model) for model in ("cnd", "icm", "noveld", "ngu", "count")]],
)
def test_dict_observation_trains_convolutions(register_env, agent, model):
    env_id = register_env(
        ActionRecorderEnv, observation_space=MIXED_SPACE, action_space=Box(-1, 1, (2,)) if agent == "sac" else None
    )
    with start_trial(make_short_config(env_id, agent, model)) as trial:
        torsos = [module for module in trial.agent.modules() if isinstance(module, Torso) and module.parts]
        weight = torsos[0].parts[0].convolutions[0].weight
        initial_weight = weight.clone()
        for _ in range(2):
            trial.run_iteration()
    assert (weight != initial_weight).any() and len(torsos) > (model not in ("baseline", "count"))


def test_pixel_count_rejects_dict_observation(register_env):
    config = make_short_config(register_env(ActionRecorderEnv, observation_space=MIXED_SPACE), model="pixel_count")
    with pytest.raises(UserError, match="got images combined with other components"), start_trial(config):
        pass


def test_policy_learns_factored_actions():
    overrides = {"env.count": 16, "ppo": {"rollout": 8, "lr": 1e-3, "minibatch": 32}}
    with start_trial(make_smoke_config(env="ImageNumber-v0", model="baseline", **overrides)) as trial:
        assert type(trial.agent) is PPO
        for _ in range(15):
            trial.run_iteration()
    assert trial.episodes.score > 0.9  # a policy that uses only the image or only the number scores at most 0.75


@pytest.mark.parametrize(("shape", "channel_axis"), [((4, 8, 10, 3), 3), ((4, 3, 8, 10), 1)])
def test_colour_frame_stack_is_an_image(register_env, shape, channel_axis):
    env_id = register_env(ActionRecorderEnv, observation_space=Box(0, 255, shape, np.uint8))
    with start_trial(make_short_config(env_id)) as trial:
        frames = np.moveaxis(get_first_env(trial).last_observation, channel_axis, 1)
        np.testing.assert_array_equal(trial.envs.buffers.observations[0], np.concatenate(frames))
        assert trial.agent.encoder.convolutions[0].in_channels == 12


def test_dict_with_one_image_is_an_image(register_env):
    env_id = register_env(ActionRecorderEnv, observation_space=Dict(pixels=MIXED_SPACE["cameras"][0]))
    with start_trial(make_short_config(env_id, model="pixel_count")) as trial:
        assert trial.envs.buffers.observations.shape == (2, 3, 8, 10)


def test_variable_size_observation_is_rejected(register_env):
    with pytest.raises(UserError, match="contains a Sequence"):
        load_config(register_env(ActionRecorderEnv, observation_space=Dict(items=Sequence(Discrete(2)))))


def test_stored_run_keeps_legacy_spaces(register_env, tmp_path):
    env_id = register_env(ActionRecorderEnv, observation_space=MIXED_SPACE, action_space=MultiDiscrete([2, 3]))
    legacy_overrides = {"env.keep_images": False, "env.multi_discrete": "team"}
    config_file = train_run(tmp_path / "resumed", env_id, 16, **legacy_overrides) / "config.yaml"
    stored_config = yaml.safe_load(config_file.read_text())
    for key in ("keep_images", "multi_discrete", "kwargs"):
        del stored_config["env"][key]
    config_file.write_text(yaml.safe_dump(stored_config))
    with start_trial(load_config(config=config_file)) as trial:
        assert isinstance(trial.agent, IndependentPPO) and not trial.agent.players[0].encoder.parts
        flattened = gym.spaces.flatten(MIXED_SPACE, get_first_env(trial).last_observation)
        np.testing.assert_array_equal(trial.envs.buffers.observations[0], flattened)
    resumed_directory = train_run(tmp_path / "resumed", env_id, 32)
    uninterrupted_directory = train_run(tmp_path / "uninterrupted", env_id, 32, **legacy_overrides)
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(uninterrupted_directory)


def test_resume_with_dict_and_factored_actions(register_env, tmp_path):
    env_id = register_env(ActionRecorderEnv, observation_space=MIXED_SPACE, action_space=MultiBinary(3))
    overrides = {"model": "icm", "ppo.imitation_updates": 1}
    train_run(tmp_path / "resumed", env_id, 16, **overrides)
    resumed_directory = train_run(tmp_path / "resumed", env_id, 32, **overrides)
    uninterrupted_directory = train_run(tmp_path / "uninterrupted", env_id, 32, **overrides)
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(uninterrupted_directory)
    assert main(["test", str(resumed_directory), "--episodes", "2"]) == 0


@pytest.mark.parametrize(
    ("action_space", "agent", "model", "expected_values"),
    [
        (Discrete(3, start=-1), "ppo", "icm", {-1, 0, 1}),
        (Discrete(3, start=7), "dqn", "baseline", {7, 8, 9}),
        (MultiDiscrete([[2, 3], [1, 2]], start=[[1, 1], [5, 1]]), "ppo", "qrnd", {1, 2, 3, 5}),
        (MultiDiscrete([3]), "reinforce", "e3b", {0, 1, 2}),
        (MultiDiscrete([10] * 30), "a2c", "disagreement", set(range(10))),
        (MultiBinary((10, 10)), "ppo", "ride", {0, 1}),
    ],
)
def test_env_receives_every_action_value(register_env, action_space, agent, model, expected_values):
    overrides = {"motivation.warmup": 2} if model == "qrnd" else {}
    config = make_smoke_config(
        env=register_env(ActionRecorderEnv, action_space=action_space),
        agent=agent,
        model=model,
        **{"env.count": 2} | overrides,
    )
    with start_trial(config) as trial:
        trial.run_iteration()
        received_actions = np.array(get_first_env(trial).actions[-32:])
        stored_actions = trial.rollout.actions[:, 0]
    assert set(received_actions.ravel().tolist()) == expected_values
    np.testing.assert_array_equal(
        stored_actions.ravel(), (received_actions - getattr(action_space, "start", 0)).ravel()
    )


def test_video_shows_first_action_component(register_env, tmp_path):
    env_id = register_env(action_space=MultiDiscrete([2, 4]), frame=np.zeros((4, 4, 3), np.uint8))
    run_directory = train_run(tmp_path, env_id, 16, model="qrnd")
    video_path = tmp_path / "video.gif"
    assert main(["test", str(run_directory), "--episodes", "1", "--max-steps", "2", "--video", str(video_path)]) == 0
    distribution = build_multi_categorical(torch.tensor([[1.0, 3.0, 1.0, 1.0, 1.0, 1.0]]).log(), (2, 4))
    assert build_action_diagnostics(distribution, torch.zeros(1, 1)).action_scores == pytest.approx([0.25, 0.75])


def test_multi_categorical_formulas():
    logits = torch.tensor([[1.0, 3.0, 1.0, 1.0, 2.0]]).log().requires_grad_()
    distribution = build_multi_categorical(logits, (2, 3))
    assert distribution.mode().tolist() == [[1, 2]]
    assert distribution.log_prob(torch.tensor([[0, 2]])).item() == pytest.approx(math.log(1 / 4 * 1 / 2))
    assert distribution.entropy().item() == pytest.approx(math.log(4) - 0.75 * math.log(3) + 1.5 * math.log(2))
    assert torch.autograd.grad(distribution.entropy().sum(), logits)[0].isfinite().all()
    samples = build_multi_categorical(logits.expand(4000, -1), (2, 3)).sample().float()
    assert samples[:, 0].max() == 1 and samples.mean(0).tolist() == pytest.approx([0.75, 1.25], abs=0.05)

    context = EnvContext((1,), (1,), 5, 1, action_factors=(2, 3))
    actions = torch.tensor([[0.0, 2.0]])
    assert context.action_vectors(actions).tolist() == [[1, 0, 0, 0, 1]]
    assert context.compute_action_loss(logits, actions).item() == pytest.approx(math.log(8) / 2)
    assert context.compute_action_accuracy(logits, actions) == 0.5


def test_mlp_torso_passes_mixed_vector_through():
    vectors = torch.rand(2, 14)
    assert Torso("mlp", MixedShape.from_image_shapes((14,), ((3, 2, 2),)))(vectors) is vectors


def test_kwargs_apply_in_training_and_playback(tmp_path, capsys):
    arguments = ["--env", "FrozenLake-v1", "--model", "baseline", "--preset", "smoke", "--out", str(tmp_path), "--set"]
    assignments = ["env.kwargs={desc: [SG], is_slippery: true}", "env.kwargs.is_slippery=false", "run.eval_every=128"]
    assert main([*arguments, *assignments, "--steps", "128"]) == 0
    (config_file,) = tmp_path.rglob("config.yaml")
    assert load_config(config=config_file).env.kwargs == {"desc": ["SG"], "is_slippery": False}
    assert main(["test", str(config_file.parent), "--episodes", "2"]) == 0
    assert {row["score"] for row in read_episodes(config_file.parent)} == {"1"}
    assert main([*arguments, "env.kwargs.map_name=8x8"]) == 2 and "env.kwargs" in capsys.readouterr().err


def test_kwargs_affect_preset_selection(register_env):
    env_id = register_env(lambda size: ActionRecorderEnv(Box(0, 255, (size, size), np.uint8)))
    assert [load_config(env_id, **{"env.kwargs.size": size}).ppo.encoder for size in (8, 64)] == ["fine", "small"]


def test_sweep_over_one_kwarg(tmp_path):
    sweep_file = tmp_path / "sweep.yaml"
    sweep_file.write_text("env: FrozenLake-v1\nenv.kwargs.map_name: 8x8\nenv.kwargs.is_slippery: [true, false]\n")
    kwargs = [trial.env.kwargs for trial in Sweep(sweep_file, {}).trials.values()]
    assert kwargs == [{"map_name": "8x8", "is_slippery": value} for value in (True, False)]


def test_kwargs_reach_inner_pixel_env():
    with start_trial(make_short_config("Pixels/Pendulum-v1", **{"env.kwargs": {"g": 1.5}})) as trial:
        assert get_first_env(trial).env.unwrapped.g == 1.5


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("FrozenLake-v1", {"slippery": True}, "unexpected keyword argument 'slippery'"),
        ("FrozenLake-v1", {"map_name": "9x9"}, "KeyError '9x9'"),
        ("FrozenLake-v1", {"max_episode_steps": 3}, "which is set by env.max_steps"),
        ("FrozenLake-v1", {"desc": np.zeros(2)}, "must contain only finite numbers"),
        ("FrozenLake-v1", [1], "must be a valid dictionary"),
        ("Pong", {"mode": 1}, "does not apply to Pong"),
    ],
)
def test_invalid_kwargs_are_rejected(env, kwargs, message):
    with pytest.raises(UserError, match=message):
        load_config(env, **{"env.kwargs": kwargs})


def test_final_info_becomes_columns(register_env, tmp_path):
    info = {"is_success": np.True_, "Score": 9, "level": np.array([2.5]), "achievements": {"eat, cow": 3}}
    info |= {"text": "7", "mask": np.ones(3), "lost": math.nan, "nothing": None}
    run_directory = train_run(tmp_path, register_env(ActionRecorderEnv, info=info), 32)
    expected_columns = {"is_success": "1", "info_score": "9", "info_level": "2.5", "achievements_eat_cow": "3"}
    actual = [(row["score"], dict(list(row.items())[9:])) for row in read_episodes(run_directory)]
    assert actual == [("5", expected_columns)] * 6
    assert load_runs(tmp_path).episodes["is_success"].tolist() == [1] * 6


class VariableInfoEnv(ActionRecorderEnv):
    """Has episodes of random length, of which only the longest report `flag`. It reuses one `info` dictionary."""

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        self.length = int(self.np_random.integers(1, 8))
        self.info.clear()
        return observation, self.info

    def step(self, action):
        self.info |= {"duration": self.length} | ({"flag": 1} if self.length == 7 else {})
        return super().step(action)


def test_info_columns_per_episode_after_resume(register_env, tmp_path):
    env_id = register_env(VariableInfoEnv)
    overrides = {"model": "rnd", "env.count": 3, "motivation.warmup": 9}
    train_run(tmp_path / "resumed", env_id, 24, **overrides)
    resumed_directory = train_run(tmp_path / "resumed", env_id, 120, **overrides)
    uninterrupted_directory = train_run(tmp_path / "uninterrupted", env_id, 120, **overrides)
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(uninterrupted_directory)
    episodes = read_episodes(resumed_directory)
    for episode in episodes:
        assert episode["duration"] == episode["length"]
        assert episode["flag"] == ("1" if episode["length"] == "7" else "")
    assert {episode["flag"] for episode in episodes} == {"", "1"}
