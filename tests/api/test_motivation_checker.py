"""Run the checks of `check_motivation` on every built-in model, and on subclasses with known defects."""

import functools

import pytest
import torch

from tests.support import METHODS, make_transitions
from wanderlust import Motivation, check_motivation, register_model
from wanderlust.api.motivation_checker import CHECKS, MotivationHarness, check_novelty
from wanderlust.config.builtin_models import MODELS
from wanderlust.motivation.methods.count import HashCount
from wanderlust.motivation.methods.rnd import RND

# sr_rnd and dop use the intrinsic rewards of rnd and qrnd with other agents.
METHOD_NAMES = [
    method
    for method, overrides in METHODS.items()
    if MODELS[overrides["model"]].motivation and method not in ("sr_rnd", "dop")
]
FIXED_FEATURE_METHODS = {"rnd", "qrnd", "pixel_count", "drnd", "noveld", "disagreement", "re3", "count", "cfn"}
LEARNED_FEATURE_METHODS = [method for method in METHOD_NAMES if method not in FIXED_FEATURE_METHODS]
FRAME_STACK_METHODS = {"fed_ref", "forward", "fwd", "icm", "disagreement", "ride", "re3"}
COMBINATIONS = ["e3b*rnd", "pixel_count+forward"]
SMALL_NETWORK_SETTINGS = {
    "byol_explore": {"encoder": "tiny", "width": 32, "horizon": 2, "sequence": 4},
    "drnd": {"encoder": "tiny", "targets": 2},
    "disagreement": {"encoder": "tiny", "models": 2},
    "e3b": {"encoder": "tiny", "width": 32},
    "e3b*rnd": {"e3b.encoder": "tiny", "e3b.width": 32, "rnd.encoder": "tiny"},
    # These have no `encoder` setting.
    "count": {},
    "forward": {},
    "pixel_count": {},
    "pixel_count+forward": {},
}


def make_harness_factory(method, **settings):
    """Return a factory of harnesses for the method or combination `method`, with small networks and `settings`."""
    overrides = METHODS.get(method, {"model": method})
    settings = SMALL_NETWORK_SETTINGS.get(method, {"encoder": "tiny"}) | settings
    if "motivation.target" in overrides:
        settings["target"] = overrides["motivation.target"]
    return functools.partial(MotivationHarness, overrides["model"], settings)


@pytest.mark.parametrize(
    ("method", "check"),
    [
        (method, check)
        for method in METHOD_NAMES + COMBINATIONS
        for check in CHECKS
        # test_learned_features_do_not_collapse runs check_novelty for these methods.
        if not (check is check_novelty and method in LEARNED_FEATURE_METHODS)
    ],
)
def test_builtin_passes_check(method, check):
    check(make_harness_factory(method))


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_trainable_parameters(method):
    """Only `forward` trains the policy's encoder, and only the variants of `cnd` train their target."""
    parameter_names = [parameter_name for parameter_name, _ in make_harness_factory(method)().motivation.trainable()]
    assert any(parameter_name.startswith("policy_encoder") for parameter_name in parameter_names) == (
        method == "forward"
    )
    is_cnd = METHODS[method]["model"] in ("cnd", "snd_std", "snd_v")
    assert any(parameter_name.startswith("target") for parameter_name in parameter_names) == is_cnd


@pytest.mark.parametrize("method", LEARNED_FEATURE_METHODS)
def test_learned_features_do_not_collapse(method):
    harness = make_harness_factory(method, minibatch=32)()
    rollout = harness.data.rollout
    harness.trainer.update_statistics(rollout)
    initial_std = harness.motivation.diagnose(rollout)["feature_deviation"]
    check_novelty(lambda: harness)
    # The effective rank drops while the first learned direction dominates the others, and must then recover.
    min_rank = 1.05 if method == "etd" else 1.5  # temporal distance along one trajectory is nearly one-dimensional
    for _ in range(60):
        metrics = harness.train_on_rollout(rollout, update_count=3)
        if metrics["motivation_effective_rank"] > min_rank:
            break
    assert metrics["motivation_effective_rank"] > min_rank
    assert metrics["motivation_feature_deviation"] > 0.5 * initial_std


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_only_stack_methods_use_older_frames(method):
    harness = make_harness_factory(method)()
    rollout = harness.data.rollout
    harness.train_on_rollout(rollout[:8])
    stacks = rollout[8:40].observations
    randomised_stacks = torch.cat([torch.randint_like(stacks[:, :3], 256), stacks[:, 3:]], dim=1)
    rewards = harness.compute_raw_rewards(make_transitions(stacks))
    randomised_rewards = harness.compute_raw_rewards(make_transitions(randomised_stacks))
    assert torch.equal(rewards, randomised_rewards) == (method not in FRAME_STACK_METHODS)


class RNDWithSideEffect(RND):
    def price(self, batch):
        self.observe(batch)
        return super().price(batch)


class RNDWithUnusedLayer(RND):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.unused_layer = torch.nn.Linear(1, 1)


class CountWithUnsavedState(HashCount):
    step_count = 0

    def remember(self, batch):
        self.step_count += 1

    def price(self, batch):
        return super().price(batch) / (1 + self.step_count)


class FirstEnvCount(HashCount):
    def remember(self, batch):
        super().remember(batch[:1])


class InvertedCount(HashCount):
    def price(self, batch):
        return 1 / super().price(batch)


@pytest.mark.parametrize(
    ("motivation_class", "settings", "env", "message"),
    [
        (RNDWithSideEffect, {"input": "centred"}, "CartPole-v1", "repeated calls of price"),
        (RNDWithUnusedLayer, {}, "CartPole-v1", r"no gradient reaches \['unused_layer.bias"),
        (CountWithUnsavedState, {}, "CartPole-v1", "Keep all persistent state"),
        (FirstEnvCount, {}, None, "environment's index"),
        (InvertedCount, {}, None, "lower on the training frames"),
    ],
)
def test_checker_detects_defect(motivation_class, settings, env, message):
    register_model("faulty")(motivation_class)
    with pytest.raises(AssertionError, match=message):
        check_motivation("faulty", env=env, settings=settings)


class ActionPenalty(Motivation):
    def price(self, batch):
        return torch.where(batch.actions == 0, -1.0, 0.1)


class ShiftedCount(HashCount):
    def price(self, batch):
        return super().price(batch) - 1.5


@pytest.mark.parametrize("motivation_class", [ActionPenalty, ShiftedCount])
def test_checker_accepts_negative_rewards(motivation_class):
    register_model("signed")(motivation_class)
    check_motivation("signed")


@pytest.mark.parametrize(
    ("model", "env"),
    [("deir", "CartPole-v1"), ("icm", "Pendulum-v1"), ("forward", "Taxi-v4"), ("pixel_count", "SparseMaze")],
)
def test_builtin_passes_in_non_atari_env(model, env):
    check_motivation(model, env=env)


def test_checker_uses_env_argument():
    @register_model("pole_angle")
    class PoleAngle(Motivation):
        def price(self, batch):
            assert batch.observations.shape[1:] == (4,)
            return batch.next_observations[:, 2]

    check_motivation("pole_angle", env={"id": "CartPole-v1", "max_steps": 5})
    with pytest.raises(ValueError, match="images"):
        check_motivation("pixel_count", env="CartPole-v1")


def test_checker_reports_all_failures():
    @register_model("faulty")
    class Faulty(Motivation):
        def price(self, batch):
            if torch.is_autocast_enabled("cpu"):
                raise TypeError("unsupported precision")
            return batch.envs.double() + len(batch)

    with pytest.raises(AssertionError) as exception_info:
        check_motivation("faulty", env="CartPole-v1")
    message = str(exception_info.value)
    assert "faulty failed 3 of 8 checks" in message
    assert "float32, got torch.float64" in message
    assert "rest of the batch: 5 of 5 values differ, such as 5 and 64" in message
    assert "environment's index: 48 of 48 values differ, such as 48 and 49" in message
    assert "check_mixed_precision (TypeError)\n    unsupported precision" in message
