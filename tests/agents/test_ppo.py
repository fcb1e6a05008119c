"""PPO's reward streams, its separation of collection from learning, its auxiliary learners, and its convergence."""

import contextlib
import statistics

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.support import make_smoke_config, start_trial
from wanderlust import load_config
from wanderlust.agents.on_policy.auxiliary import AuxiliaryLearner
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.metrics import Metrics


def compute_policy_gradient(model, reward_factor=1.0, **overrides):
    """Return the first update's gradient for the encoder and the actor. All calls use the same weights and steps."""
    settings = {"value_weight": 0, "entropy": 0, "max_grad_norm": None, "standardise": False, "epochs": 1}
    gradients = []
    with start_trial(make_smoke_config(env="Counter-v0", model=model, ppo=settings | overrides)) as trial:
        agent = trial.agent
        nn.init.zeros_(agent.heads.critic[-1].weight)  # otherwise critics with one and two outputs would differ
        upload_rewards = trial.rollout.upload_rewards
        trial.rollout.upload_rewards = lambda: reward_factor * upload_rewards()
        parameters = [*agent.encoder.parameters(), *agent.heads.actor.parameters()]
        agent.updater.optimiser.minimise = lambda loss: gradients.append(torch.autograd.grad(loss, parameters))
        trial.run_iteration()
    return torch.cat([gradient.flatten() for gradient in gradients[0]])


def test_gradient_is_linear_in_intrinsic_weight():
    baseline = compute_policy_gradient("baseline")
    assert baseline.any()
    assert_close(compute_policy_gradient("rnd", bonus_weight=0), baseline, rtol=0, atol=0)
    intrinsic_gradient = compute_policy_gradient("rnd", bonus_weight=1) - baseline
    doubled_gradient = compute_policy_gradient("rnd", bonus_weight=2) - baseline
    assert intrinsic_gradient.norm() > 1e-4 * baseline.norm()
    assert_close(doubled_gradient, 2 * intrinsic_gradient, rtol=1e-2, atol=1e-7)


def test_extrinsic_reward_affects_gradient():
    assert not torch.equal(compute_policy_gradient("rnd"), compute_policy_gradient("rnd", reward_factor=100.0))


@pytest.mark.parametrize("model", ["rnd", "dop"])
def test_zero_weight_ignores_extrinsic_reward(model):
    settings = {"game_weight": 0, "rollout": 8, "encoder": "tiny"}
    if model == "dop":
        settings |= {"stint": 2, "controller_batch": 8}

    def train_with_reward(reward):
        with start_trial(make_smoke_config(model=model, ppo=settings)) as trial:
            for _ in range(2):
                trial.agent.collect(trial.collector, Metrics())
                trial.rollout.rewards.fill(reward)
                trial.agent.learn(trial.rollout, Metrics())
        return trial.agent.state_dict()

    assert_close(train_with_reward(0), train_with_reward(1), rtol=0, atol=0)


@pytest.mark.parametrize("model", ["baseline", "sr_rnd", "dop"])
def test_update_reproduces_behaviour_policy(model):
    settings = {"lr": 1e-30, "clip": 1e-4, "epochs": 1, "encoder": "tiny"}
    if model != "baseline":
        settings["encoder_lr"] = 0.1
    with start_trial(make_smoke_config(model=model, ppo=settings)) as trial:
        for parameter in trial.agent.heads.parameters():
            nn.init.normal_(parameter, std=0.05)
        (update,) = trial.run_iteration()["updates"]
    assert update["clip_fraction"] == 0
    assert update.get("proposal_clip_fraction", 0) == 0


def test_learning_is_independent_of_collector():
    settings = {"memory": "gru", "memory_size": 8, "separate": False, "rollout": 4, "imitation_updates": 1}

    def train_one_iteration(reset_collector):
        with start_trial(make_smoke_config(env="CartPole-v1", model="rnd", ppo=settings)) as trial:
            trial.agent.collect(trial.collector, Metrics())
            if reset_collector:
                trial.envs.reset(1)
                trial.collector.runner.recurrent_state.fill_(9)
                trial.collector.runner.mark_episode_starts()
            trial.agent.learn(trial.rollout, Metrics())
        return trial.agent.state_dict()

    assert_close(train_one_iteration(True), train_one_iteration(False), rtol=0, atol=0)


def test_auxiliary_learner_hooks():
    events = []

    class RecordingLearner(AuxiliaryLearner):
        checkpoint_key = "recording"

        @contextlib.contextmanager
        def wrap_collection(self, collector, metrics):
            events.append(("enter", collector.buffer.rewards.any()))
            yield
            events.append(("exit", collector.buffer.rewards.any()))

        def learn(self, rollout, network, optimiser, metrics):
            events.append(("learn", rollout, network, optimiser))

        def get_metadata(self):
            return {"event_count": len(events)}

    learner = RecordingLearner()
    with start_trial(make_smoke_config(env="CartPole-v1", model="baseline", ppo={"rollout": 4})) as trial:
        agent = trial.agent
        agent.auxiliary_learners.append(learner)
        trial.run_iteration()
    assert events == [("enter", False), ("exit", True), ("learn", trial.rollout, agent, agent.updater.optimiser)]
    assert agent.get_metadata() == {"event_count": 3}
    assert agent.get_stateful_components()["recording"] is learner


@pytest.mark.parametrize(("seed", "precision"), [(0, "fp32"), (1, "bf16")])
def test_ppo_solves_cartpole(seed, precision):
    """It takes about 20k steps. The score is not monotonic, so its value at a fixed step would depend on the CPU."""
    config = load_config("CartPole-v1", "baseline", seed=seed, **{"env.workers": 0})
    with start_trial(config, ComputeConfig.resolve("cpu", precision)) as trial:
        next_evaluation_step = 20_000
        while statistics.fmean(episode["score"] for episode in trial.run_evaluation(20)) < 475:
            assert trial.step < 200_000
            while trial.step < next_evaluation_step:
                trial.run_iteration()
            next_evaluation_step += 5000
    assert trial.step > 0
