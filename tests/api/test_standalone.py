"""`StandaloneBonus`, the intrinsic reward for an external training loop."""

import runpy

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support import METHODS, ROOT, make_smoke_config, start_trial
from wanderlust import StandaloneBonus

IMAGES = gym.spaces.Box(0, 255, (2, 16, 16), np.uint8)
VECTORS = gym.spaces.Box(-1, 1, (3,))
DISCRETE_STATES = gym.spaces.Discrete(20, start=-3)
DISCRETE_ACTIONS = gym.spaces.Discrete(3, start=5)
CONTINUOUS_ACTIONS = gym.spaces.Box(-1, 1, (2,))
SPACES = {
    "images": (IMAGES, CONTINUOUS_ACTIONS),
    "vectors": (VECTORS, CONTINUOUS_ACTIONS),
    "discrete": (DISCRETE_STATES, DISCRETE_ACTIONS),
}
UNSUPPORTED_METHODS = {"baseline", "sr_rnd", "dop", "fed_ref", "forward"}
IMAGE_ONLY_METHODS = {"snd_std", "snd_v", "barlow", "fwd", "pixel_count"}


def sample_rollout(observation_space, action_space, step_count=8, env_count=2, seed=0):
    """Return random values for the first four arguments of `StandaloneBonus.update`."""

    def sample_array(space, length):
        space.seed(seed)
        return np.array([[space.sample() for _ in range(env_count)] for _ in range(length)])

    observations = sample_array(observation_space, step_count + 1)
    dones = np.arange(step_count * env_count).reshape(step_count, env_count) == 5
    return observations[:-1], sample_array(action_space, step_count), observations[1:], dones


@pytest.mark.parametrize(
    ("method", "space_name"),
    [
        (method, space_name)
        for method in METHODS
        for space_name in SPACES
        if method not in UNSUPPORTED_METHODS and (space_name == "images" or method not in IMAGE_ONLY_METHODS)
    ],
)
def test_update_matches_after_save_and_load(method, space_name, tmp_path):
    spaces = SPACES[space_name]
    settings = {"target": method} if "motivation.target" in METHODS[method] else {}
    original = StandaloneBonus(METHODS[method]["model"], *spaces, 2, device="cpu", settings=settings)
    restored = StandaloneBonus(METHODS[method]["model"], *spaces, 2, device="cpu", settings=settings)
    with torch.inference_mode():
        original.update(*sample_rollout(*spaces))
    torch.save(original.state_dict(), tmp_path / "state")
    restored.load_state_dict(torch.load(tmp_path / "state", weights_only=True))

    def compute_rewards(standalone):
        torch.manual_seed(1)
        return np.concatenate([standalone.update(*sample_rollout(*spaces, seed=seed)) for seed in (1, 2)])

    expected = compute_rewards(original)
    assert expected.shape == (16, 2)
    assert np.isfinite(expected).all()
    assert expected.any()
    assert np.array_equal(compute_rewards(restored), expected)


@pytest.mark.parametrize("model", ["forward", "fed_ref"])
def test_policy_encoder_models_require_agent(model):
    with start_trial(make_smoke_config(env="CartPole-v1", model=model)) as trial:
        assert trial.run_iteration()["updates"][0]["bonus_raw"] > 0
    with pytest.raises(ValueError, match="policy's encoder"):
        StandaloneBonus(model, VECTORS, DISCRETE_ACTIONS, 2)


def test_rewards_match_training_loop():
    settings = {"ride.memory": 100, "ride.encoder": "tiny", "ride.lr": 1e-30}
    overrides = {"env.max_steps": 20, "ppo.bonus_gamma": 0.99}
    with start_trial(make_smoke_config(model="ride*count", motivation=settings, **overrides)) as trial:
        descriptor = trial.envs.descriptor
        standalone = StandaloneBonus(
            "ride*count", descriptor.observation_space, descriptor.action_space, 4, device="cpu", settings=settings
        )
        standalone._compute = trial.agent.compute
        standalone._trainer._compute = trial.agent.compute
        standalone._trainer.load_state_dict(trial.agent.curiosity.state_dict())
        for _ in range(2):
            (update,) = trial.run_iteration()["updates"]
            rollout = trial.rollout.get_transitions()
            tensors = (rollout.observations, rollout.actions, rollout.next_observations, rollout.ended)
            rewards = standalone.update(*(tensor.unflatten(0, (32, 4)).numpy() for tensor in tensors))
            assert rewards.mean() == pytest.approx(update["bonus_mean"], rel=1e-3)
            assert rewards.max() == pytest.approx(update["bonus_max"], rel=1e-3)


def test_icm_loss_with_continuous_actions():
    standalone = StandaloneBonus("icm", VECTORS, CONTINUOUS_ACTIONS, 2, device="cpu")
    rollout = sample_rollout(VECTORS, CONTINUOUS_ACTIONS)
    observations, actions, next_observations = (torch.from_numpy(array).flatten(0, 1) for array in rollout[:3])
    icm = standalone._trainer.motivation
    features = icm.encoder(observations)
    next_features = icm.encoder(next_observations)
    inverse_loss = F.mse_loss(icm.inverse(torch.cat([features, next_features], 1)), actions)
    forward_loss = F.mse_loss(icm.model.layers(torch.cat([features, actions], 1)), next_features)
    actual_loss = icm.losses(standalone._build_transitions(*rollout))["loss"]
    torch.testing.assert_close(actual_loss, 0.8 * inverse_loss + 0.2 * forward_loss)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "dop"}, "does not change the agent, got dop"),
        ({"model": "pixel_count", "observation_space": VECTORS}, "images"),
        ({"observation_space": gym.spaces.Box(0, 255, (16, 16, 3), np.uint8)}, "channels-first"),
        ({"observation_space": gym.spaces.Box(0, 1, (4, 16, 16))}, "must be uint8"),
        ({"observation_space": gym.spaces.Dict(position=VECTORS)}, "Flatten it"),
        ({"observation_space": VECTORS, "stack": 2}, "stack must be 1"),
        ({"stack": 3}, "stack must be a positive divisor"),
        ({"env_count": 0}, "env_count must be >= 1, got 0"),
        ({"settings": {"lrr": 1}}, "Did you mean motivation.lr"),
    ],
)
def test_invalid_constructor_argument_raises(arguments, message):
    defaults = {"model": "rnd", "observation_space": IMAGES, "action_space": DISCRETE_ACTIONS, "env_count": 2}
    with pytest.raises(ValueError, match=message):
        StandaloneBonus(**defaults | arguments)


def test_invalid_rollout_raises():
    standalone = StandaloneBonus("rnd", IMAGES, DISCRETE_ACTIONS, 2, stack=2)
    rollout = sample_rollout(IMAGES, DISCRETE_ACTIONS)
    observations, actions, next_observations, dones = rollout
    for arguments, message in [
        ([array[:1] for array in rollout], "at least 8 steps"),
        ([array[0] for array in rollout], r"shape \(steps, 2\)"),
        ((observations, actions, next_observations[1:], dones), "next_observations must have the shape"),
        ((observations / 255, actions, next_observations, dones), "observations must be uint8"),
        ((observations, actions - 5, next_observations, dones), "actions must be in Discrete"),
    ]:
        with pytest.raises(ValueError, match=message):
            standalone.update(*arguments)


def test_sb3_example_adds_intrinsic_reward():
    train_agent = runpy.run_path(str(ROOT / "examples" / "stable_baselines.py"))["train_agent"]
    rollout_buffer = train_agent(steps=1, verbose=0).rollout_buffer
    # The extrinsic rewards are all negative until the car reaches the goal.
    assert rollout_buffer.rewards.mean() > 0
    assert rollout_buffer.returns.mean() > 0


def test_warmup_rollout_is_observed_once():
    standalone = StandaloneBonus("cfn", VECTORS, DISCRETE_ACTIONS, 2, settings={"warmup": 4})
    for seed in range(2):
        standalone.update(*sample_rollout(VECTORS, DISCRETE_ACTIONS, seed=seed))
    assert standalone._trainer.motivation.replay.visits == 32
