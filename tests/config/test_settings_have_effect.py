"""Every accepted setting changes the weights or the intrinsic reward. A setting without effect is rejected."""

import pytest
import torch

from tests.support import METHODS, SMALL_FRAMES, make_smoke_config, start_trial
from wanderlust import Experiment
from wanderlust.agents.on_policy.settings import PolicyGradientSettings, PPOSettings
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.builtin_models import MODELS
from wanderlust.motivation.base import MotivationSettings
from wanderlust.utils.run_format import read_meta

BASE_OVERRIDES = {"env.count": 2, "env.max_steps": 5, "ppo.rollout": 12, "ppo.lr": 0.01, "ppo.minibatch": 12}
NEGATE = object()  # sentinel for the negation of a boolean's current value

# A second value for each setting, by section. `agent` covers every agent other than ppo.
ALTERNATIVE_VALUES = {
    "ppo": {
        "encoder": "small",
        "rollout": 8,
        "epochs": 1,
        "minibatch": 6,
        "lr": 0.02,
        "gamma": 0.5,
        "gae_lambda": 0.5,
        "clip": 1e-6,
        "entropy": 1.0,
        "value_weight": 9.0,
        "max_grad_norm": 1e-6,
        "game_weight": 0.0,
        "standardise": NEGATE,
        "bootstrap_timeouts": NEGATE,
        "bonus_episodic": NEGATE,
        "bonus_weight": 9.0,
        "bonus_gamma": 0.5,
        "encoder_lr": 0.1,
        "head_gain": 0.5,
        "heads": 3,
        "stint": 2,
        "controller_batch": 2,
        "encoder_every": 4,
        "inputs": "running",
        "reward_scale": 9.0,
        "head_width": 7,
        "memory": "gru",
        "memory_size": 5,
        "separate": NEGATE,
        "critic_lr": 0.1,
        "adam_epsilon": 0.1,
        "anneal_updates": 2,
        "clip_values": NEGATE,
        "imitation_updates": 2,
        "imitation_minibatch": 3,
        "imitation_weight": 9.0,
        "imitation_capacity": 20,
        "imitation_floor": 1.0,
        "imitation_centring": NEGATE,
    },
    "motivation": {
        "scale": 9.0,
        "scaling": "clip",
        "lr": 0.1,
        "epochs": 2,
        "minibatch": 6,
        "share": 0.7,
        "shuffle": NEGATE,
        "encoder": "small",
        "input": "centred",
        "warmup": 3,
        "error": "mean",
        "activation": "relu",
        "target": "barlow",
        "targets": 2,
        "alpha": 0.1,
        "models": 2,
        "memory": 3,
        "resolution": 2,
        "width": 5,
        "neighbours": 1,
        "scenes": 1,
        "scene_change": 1.0,
        "square_bonus": NEGATE,
        "excess": NEGATE,
        "max_grad_norm": 1e-6,
        "ridge": 9.0,
        "bits": 2,
        "slots": 2,
        "schedule": "exponential",
        "schedule_steps": 9,
        "schedule_end": 3.0,
        "sequence": 3,
        "horizon": 2,
        "decay": 0.0,
        "discount": 0.1,
        "penalty": 9.0,
        "flips": 3,
        "most_features": 1,
    },
    "agent": {
        "rollout": 8,
        "gamma": 0.5,
        "inputs": "running",
        "reward_scale": 9.0,
        "encoder": "small",
        "width": 9,
        "depth": 3,
        "capacity": 48,
        "warmup": 40,
        "minibatch": 5,
        "update_every": 3,
        "updates": 2,
        "n_step": 2,
        "prioritised": NEGATE,
        "augment": NEGATE,
        "lr": 0.02,
        "adam_epsilon": 0.1,
        "target_every": 4,
        "double": NEGATE,
        "dueling": NEGATE,
        "noise": 0.4,
        "epsilon": 0.9,
        "epsilon_steps": 3,
        "eval_epsilon": 1.0,
        "max_grad_norm": 1e-6,
        "mu": 0.1,
        "nu": 1.0,
        "loss": "squared",
        "members": 3,
        "atoms": 5,
        "vmax": 1.0,
        "quantiles": 3,
        "target_quantiles": 3,
        "choice_quantiles": 3,
        "critic_lr": 0.1,
        "critics": 3,
        "tau": 0.5,
        "actor_every": 3,
        "noise_decay": 0.1,
        "target_noise": 0.9,
        "target_noise_clip": 0.0,
        "temperature": 5.0,
        "learn_temperature": NEGATE,
        "bins": [3],
        "low": [-9.0, -9.0, -9.0, -9.0],
        "high": [9.0, 9.0, 9.0, 9.0],
        "tilings": 2,
        "alpha": 0.9,
        "epsilon_start": 1.0,
        "initial_value": 5.0,
        "off_policy": NEGATE,
        "most_visits": 1,
        "backups": 1,
        "zero_noise": NEGATE,
        "filters": 3,
        "memory_size": 5,
        "epochs": 1,
        "gae_lambda": 0.1,
        "clip": 1e-6,
        "entropy": 1.0,
        "value_weight": 9.0,
    },
    "env": {
        "count": 3,
        "max_steps": 4,
        "protocol": "atari100k",
        "frame_size": 48,
        "resize": "bicubic",
        "patience": 2,
        "mode": 1,
        "difficulty": 1,
        "full_actions": NEGATE,
        "colour": NEGATE,
    },
}

# `test_agent_settings_have_effect` covers these keys of the section `ppo`.
PPO_ONLY_FIELDS = PPOSettings.model_fields.keys() - PolicyGradientSettings.model_fields.keys() - {"encoder"}


@pytest.fixture(autouse=True)
def fast_initialisation(monkeypatch):
    """Avoid the QR decomposition of orthogonal initialisation, since this module builds hundreds of trials."""

    def initialise_normal(tensor, gain=1):
        return torch.nn.init.normal_(tensor, std=gain / tensor[0].numel() ** 0.5)

    monkeypatch.setattr(torch.nn.init, "orthogonal_", initialise_normal)


def get_alternative_value(section, name, current_value):
    value = ALTERNATIVE_VALUES[section][name]
    if value is NEGATE:
        return not current_value
    return "vicreg" if value == current_value == "barlow" else value


def train_one_iteration(env_id, overrides):
    """Return the weights and the mean raw intrinsic reward after one iteration."""
    with start_trial(make_smoke_config(env=env_id, **overrides)) as trial:
        (update,) = trial.run_iteration()["updates"]
        weights = torch.cat([parameter.detach().flatten() for parameter in trial.agent.parameters()])
    return weights.numpy().tobytes(), update.get("bonus_raw")


def find_ineffective_keys(env_id, sections, overrides):
    config = make_smoke_config(env=env_id, **overrides)
    reference = train_one_iteration(env_id, overrides)
    assert train_one_iteration(env_id, overrides) == reference, "training must be deterministic"
    skipped_keys = {"env.id", "env.workers", "env.timeout", *MODELS[config.model].fixed}
    skipped_keys |= {f"ppo.{name}" for name in PPO_ONLY_FIELDS}
    if config.model != "rnd":  # scaling is applied outside the model, so one model covers these keys
        skipped_keys |= {f"motivation.{name}" for name in MotivationSettings.model_fields}
    ineffective_keys = []
    for section in sections:
        for name, value in getattr(config, section) or ():
            key = f"{section}.{name}"
            if key in skipped_keys:
                continue
            if train_one_iteration(env_id, overrides | {key: get_alternative_value(section, name, value)}) == reference:
                ineffective_keys.append(key)
    return ineffective_keys


@pytest.mark.parametrize("method", METHODS)
def test_model_settings_have_effect(method):
    # The section `ppo` is checked once for each of its settings classes.
    sections = ["ppo", "motivation"] if method in ("baseline", "rnd", "sr_rnd", "dop") else ["motivation"]
    overrides = BASE_OVERRIDES | METHODS[method]
    if "ppo" not in sections:  # one policy update suffices
        overrides |= {"ppo.epochs": 1, "ppo.minibatch": 24}
    if method not in ("baseline", "pixel_count", "re3", "count"):
        overrides["motivation.minibatch"] = 12
    if method == "dop":
        overrides |= {"ppo.controller_batch": 4, "ppo.stint": 3}
    if method == "rnd":
        overrides |= {"motivation.schedule": "linear", "motivation.schedule_steps": 20, "motivation.schedule_end": 0.1}
    if method == "pixel_count":
        overrides |= {"motivation.scenes": 9, "motivation.scene_change": 0}
    if method in ("noveld", "ngu", "ride", "deir", "etd"):
        overrides["env.max_steps"] = 12  # longer than the alternative value of `motivation.memory`
    if method == "byol_explore":  # a minibatch needs several sequences, and the warm-up needs statistics to update
        overrides |= {"motivation.sequence": 4, "motivation.input": "whitened"}
    assert find_ineffective_keys("SparseMaze", sections, overrides) == []


@pytest.mark.parametrize(
    ("env_id", "agent", "agent_settings", "field_names"),
    [
        ("CartPole-v1", "ppo", {"clip": 0.01, "epochs": 3}, "inputs reward_scale head_width memory separate critic_lr"),
        ("CartPole-v1", "ppo", {"clip": 0.01, "memory": "lstm"}, "memory_size adam_epsilon anneal_updates clip_values"),
        (
            "CartPole-v1",
            "ppo",
            {"imitation_updates": 1},
            "imitation_updates imitation_minibatch imitation_weight imitation_capacity",
        ),
        ("CartPole-v1", "ppo", {"imitation_updates": 1, "standardise": False}, "imitation_centring"),
        ("CartPole-v1", "ppo", {"imitation_updates": 1, "reward_scale": 0.01}, "imitation_floor"),
        ("CartPole-v1", "maxmin_dqn", {}, None),
        ("SparseMaze", "c51", {}, "encoder augment atoms vmax"),
        ("CartPole-v1", "iqn", {}, "quantiles target_quantiles choice_quantiles"),
        (
            "Pendulum-v1",
            "td3",
            {},
            "critic_lr critics tau actor_every noise noise_decay target_noise target_noise_clip",
        ),
        ("Pendulum-v1", "sac", {}, "width depth lr adam_epsilon prioritised inputs temperature learn_temperature"),
        ("CartPole-v1", "expected_sarsa", {}, None),
        ("CartPole-v1", "monte_carlo", {}, "most_visits gamma"),
        ("Taxi-v4", "value_iteration", {}, "backups gamma"),
        ("Maze", "paired", {}, None),
    ],
)
def test_agent_settings_have_effect(env_id, agent, agent_settings, field_names):
    """`field_names` lists the settings to vary. None selects all of them, or for paired those of the adversary."""
    defaults = make_smoke_config(env=env_id, agent=agent, model="baseline").learner
    short_run = {"warmup": 0, "update_every": 4, "target_every": 24, "lr": 0.01, "epsilon_steps": 60, "rollout": 12}
    base_settings = {name: value for name, value in short_run.items() if hasattr(defaults, name)} | agent_settings
    env_overrides = {"env.count": 2}
    if env_id == "Maze":
        env_overrides |= {"env.size": 3, "env.max_steps": 9, "env.eval_levels": "Rooms"}

    def train_agent(changes):
        overrides = env_overrides | {agent: base_settings | changes}
        with start_trial(make_smoke_config(env=env_id, agent=agent, model="baseline", **overrides)) as trial:
            for _ in range(2 if env_id in ("Maze", "SparseMaze", "Pendulum-v1") else 3):
                trial.run_iteration()
            lengths = [episode["length"] for episode in trial.run_evaluation(3)] if agent == "maxmin_dqn" else None
            return [tensor.numpy().tobytes() for tensor in trial.agent.state_dict().values()], lengths

    if field_names:
        names = field_names.split()
    else:
        skipped_names = {"encoder", "augment", *get_agent_specs()[agent].fixed}
        names = [
            name for name, _ in defaults if name not in skipped_names and (agent != "paired" or "adversary" in name)
        ]
    reference = train_agent({})
    assert train_agent({}) == reference, "training must be deterministic"
    section = "ppo" if agent == "ppo" else "agent"
    ineffective_names = []
    for name in names:
        if name in ("adversary_noise", "adversary_rollout"):
            value = 9
        else:
            value = get_alternative_value(section, name.removeprefix("adversary_"), getattr(defaults, name))
        if train_agent({name: value}) == reference:
            ineffective_names.append(name)
    assert ineffective_names == []


def test_atari_settings_have_effect():
    """`mode` and `difficulty` take effect only later in an episode, so tests/envs covers them."""
    overrides = BASE_OVERRIDES | SMALL_FRAMES | {"model": "baseline", "env.count": 1}
    assert set(find_ineffective_keys("Pong", ["env"], overrides)) <= {"env.mode", "env.difficulty"}


@pytest.mark.parametrize(
    ("env", "model", "key"),
    [
        ("Pong", "baseline", "motivation.lr"),
        ("Pong", "baseline", "ppo.bonus_weight"),
        ("Pong", "rnd", "motivation.target"),
        ("Pong", "rnd", "ppo.heads"),
        ("Pong", "forward", "motivation.encoder"),
        ("Pong", "pixel_count", "motivation.lr"),
        ("CartPole-v1", "rnd", "env.protocol"),
        ("SparseMaze", "rnd", "env.frame_size"),
    ],
)
def test_inapplicable_key_is_rejected(env, model, key):
    with pytest.raises(ValueError, match=f"{key} (does not apply|applies to Atari)"):
        make_smoke_config(env=env, model=model, **{key: 1})


def test_run_settings_have_effect(tmp_path):
    """The training and resume tests cover the remaining keys of the section `run`."""
    overrides = {"steps": 17, "name": "label", "run.precision": "fp32", "run.threads": 2, "ppo.rollout": 4}
    result = Experiment(make_smoke_config(tmp_path, model="baseline", **overrides)).run()
    hardware = read_meta(result.folder)["hardware"]
    assert result.steps == 32  # rounded up to two iterations
    assert result.folder.parent.name == "label"
    assert hardware["precision"] == "fp32"
    assert hardware["threads"] == 2
