"""PPO's variants: REINFORCE, actor-critic, recurrent policies, continuous actions, IPPO and input normalisation."""

import math

import numpy as np
import pytest
import torch
from torch import nn, tensor
from torch.testing import assert_close

from tests.support import SMALL_FRAMES, make_smoke_config, start_trial
from wanderlust.agents.on_policy.update import PPOUpdater
from wanderlust.models.encoders import PixelConv
from wanderlust.models.input_normalisation import ObservationNormaliser
from wanderlust.models.recurrent import AttentionMemory, RecurrentCore


@pytest.fixture
def recorded_batches(monkeypatch):
    """The `PPOBatch` of every policy update."""
    batches = []
    train_on_batch = PPOUpdater.train_on_batch

    def record_batch(updater, forward, forward_inputs, batch, *args, **kwargs):
        batches.append(batch)
        train_on_batch(updater, forward, forward_inputs, batch, *args, **kwargs)

    monkeypatch.setattr(PPOUpdater, "train_on_batch", record_batch)
    return batches


@pytest.mark.parametrize(
    ("agent", "overrides", "expected"),
    [
        ("reinforce", {}, [2.75, 3.5, 3]),
        ("reinforce_baseline", {}, [0.75, 1.5, 1]),
        ("actor_critic", {}, [0, 1, 1]),
        ("paac", {}, [0, 1, 1]),
        ("a2c", {"gae_lambda": 0.5}, [1.25 / 4, 1.25, 1]),
    ],
)
def test_advantages(recorded_batches, agent, overrides, expected):
    """The rewards are 1, 2 and 3, and every value is 2."""
    settings = {"gamma": 0.5, "rollout": 3, "standardise": False, "reward_scale": 1, "bootstrap_timeouts": False}
    config = make_smoke_config(
        env="Endless-v0", agent=agent, **{agent: settings | overrides, "env.count": 1, "env.max_steps": 3}
    )
    with start_trial(config) as trial:
        output_layer = getattr(trial.agent, "policy", trial.agent).heads.critic[-1]
        output_layer.weight.data[:] = 0
        output_layer.bias.data[:] = 2
        trial.run_iteration()
    assert recorded_batches[0].advantages.tolist() == expected


@pytest.mark.parametrize("layer_type", ["gru", "lstm", "lookup"])
def test_recurrent_unroll_and_reset(layer_type):
    layer = AttentionMemory(3, 4) if layer_type == "lookup" else RecurrentCore(layer_type, 3, 4)
    sequence = torch.rand(9, 2, 3)
    state = torch.rand(2, layer.state_width)
    episode_starts = torch.zeros(9, 2, dtype=torch.bool)
    episode_starts[6, 0] = True
    expected_outputs, expected_state = layer(sequence, state, episode_starts)
    for time_step in range(9):
        outputs, state = layer(sequence[time_step, None], state, episode_starts[time_step, None])
        assert_close(outputs[0], expected_outputs[time_step])
    assert_close(state, expected_state)
    reset_outputs, _ = layer(sequence[6:], torch.zeros_like(state), torch.zeros_like(episode_starts[6:]))
    assert_close(reset_outputs[:, 0], expected_outputs[6:, 0])
    assert not torch.allclose(reset_outputs[:, 1], expected_outputs[6:, 1])


def test_attention_uses_cosine_similarity():
    memory = AttentionMemory(2, 2)
    memory.key[-1].weight.data[:] = 0
    memory.key[-1].bias.data[:] = tensor([1.0, 0])
    memory.log_sharpness.data.fill_(math.log(math.log(3)))
    sequence = tensor([[[2.0, 0]], [[0, 1]], [[5, 5]]])
    outputs, state = memory(sequence, torch.zeros(1, 4), torch.zeros(3, 1, dtype=torch.bool))
    assert_close(outputs[2, 0], tensor([5, 5, 0.75 * 2, 0.25]))
    assert state.tolist() == [[0, 1, 5, 5]]


@pytest.mark.parametrize(
    ("env", "overrides"),
    [
        ("Venture", {"ppo.memory": "gru", "env.max_steps": 20, "env.count": 2, **SMALL_FRAMES}),
        ("CartPole-v1", {"ppo.memory": "lstm", "ppo.inputs": "running"}),
        ("MemoryGame-v0", {"ppo.memory": "lookup"}),
        ("Pendulum-v1", {}),
        ("Collect-v0", {"env.agents": 3, "ppo.memory": "gru", "ppo.separate": False, "env.max_steps": 20}),
    ],
)
def test_update_reproduces_behaviour_policy(env, overrides):
    settings = {"ppo.lr": 1e-30, "ppo.clip": 1e-4, "ppo.epochs": 1}
    if overrides.get("ppo.memory") in ("gru", "lstm"):
        settings["ppo.memory_size"] = 32
    with start_trial(make_smoke_config(env=env, model="baseline", **settings, **overrides)) as trial:
        for name, parameter in trial.agent.named_parameters():
            if "actor" in name:
                nn.init.normal_(parameter, std=0.1)
        assert [trial.run_iteration()["updates"][0]["clip_fraction"] for _ in range(2)] == [0, 0]


def test_timeout_value_uses_recurrent_state(recorded_batches):
    def compute_returns(max_steps):
        settings = {"memory": "gru", "rollout": 3, "gamma": 1, "gae_lambda": 1, "bootstrap_timeouts": True}
        config = make_smoke_config(env="Endless-v0", model="baseline", ppo=settings, **{"env.max_steps": max_steps})
        with start_trial(config) as trial:
            nn.init.normal_(trial.agent.heads.critic[-1].weight)
            trial.run_iteration()
        return recorded_batches[-1].returns

    assert_close(compute_returns(3), compute_returns(9))


def test_ippo_separates_actions_and_rewards(recorded_batches):
    config = make_smoke_config(
        env="Collect", model="baseline", ppo={"gamma": 0, "reward_scale": 1}, **{"env.agents": 2}
    )
    with start_trial(config) as trial:
        trial.run_iteration()
    first_batch, second_batch = recorded_batches
    last_actions = torch.stack([first_batch.actions[-4:], second_batch.actions[-4:]], dim=1)
    last_returns = torch.cat([first_batch.returns[-4:], second_batch.returns[-4:]], dim=1)
    assert last_actions.tolist() == trial.envs.buffers.actions.tolist()
    np.testing.assert_allclose(last_returns, trial.envs.buffers.rewards, atol=1e-5)
    assert not torch.allclose(first_batch.returns, second_batch.returns)


def test_actions_are_clipped_and_rescaled():
    with start_trial(make_smoke_config(env="Pendulum-v1", model="baseline")) as trial:
        trial.envs.set_actions(slice(None), np.array([[-3], [-0.5], [0], [1]], np.float32))
        assert trial.envs.buffers.actions.ravel().tolist() == [-2, -1, 0, 2]


def test_bounded_normalisation():
    normaliser = ObservationNormaliser("bounded", (2,), ((2, 6), None))
    assert normaliser(tensor([[2.0, 7], [5, -9]])).tolist() == [[-1, 7], [0.5, -9]]


@pytest.mark.parametrize("bf16", [False, True])
def test_centring_subtracts_exact_mean(bf16):
    normaliser = ObservationNormaliser("centred", (1, 1, 3), ())
    image = tensor([[[[255, 0, 201]]]], dtype=torch.uint8)
    assert_close(normaliser(image), image / 255)  # there are no statistics yet
    normaliser.moments.update(tensor([[[[0, 10, 200]]], [[[2, 54, 200]]]]))
    layer = PixelConv(1, 1, 1, bias=False)
    nn.init.ones_(layer.weight)
    with torch.autocast("cpu", enabled=bf16):
        for pixels in (image, image.float()):  # float input takes the GPU's code path
            assert layer(normaliser(pixels)).flatten().tolist() == [254 / 32, -1, 1 / 32]


def test_centring_removes_atari_background():
    config = make_smoke_config(env="MontezumaRevenge", model="baseline", ppo={"epochs": 1, "encoder": "tiny"})
    with start_trial(config) as trial:
        trial.run_iteration()
        frames = trial.rollout.last_observations
        assert trial.agent.inputs(frames).abs().sum() < 0.1 * frames.sum()


def test_shared_encoder_includes_normaliser():
    with start_trial(make_smoke_config(model="fed_ref", ppo={"inputs": "centred", "rollout": 4})) as trial:
        trial.run_iteration()
    agent = trial.agent
    transitions = trial.rollout.get_transitions()
    expected = agent.encoder(agent.inputs(transitions.next_observations))
    assert_close(agent.curiosity.motivation.features(transitions), expected)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {"ppo.inputs": "centred"}, "requires images"),
        ("SparseMaze", {"ppo.inputs": "running"}, "requires vectors"),
        ("SparseMaze", {"agent": "dqn", "dqn": {"inputs": "centred", "augment": True}}, "needs raw images"),
    ],
)
def test_incompatible_normalisation_raises(env, settings, message):
    with pytest.raises(ValueError, match=message), start_trial(make_smoke_config(env=env, **settings)):
        pass


@pytest.mark.parametrize("separate", [False, True])
def test_critic_parameter_group_and_annealing(separate):
    settings = {"lr": 0.4, "critic_lr": 0.04, "anneal_updates": 4, "separate": separate, "rollout": 32}
    with start_trial(make_smoke_config(env="CartPole-v1", model="baseline", ppo=settings)) as trial:
        trial.run_iteration()
        trial.run_iteration()
    names_by_rate = trial.agent.updater.optimiser.learning_rates
    assert list(names_by_rate) == pytest.approx([0.3, 0.03])
    critic_names = names_by_rate[min(names_by_rate)]
    encoder_names = [name for name, _ in trial.agent.named_parameters() if name.startswith("critic_encoder.")]
    assert bool(encoder_names) == separate
    assert critic_names[:-4] == encoder_names
    assert all(name.startswith("heads.critic.") for name in critic_names[-4:])
