"""Sums and products of intrinsic rewards."""

import pytest
import torch
from torch.testing import assert_close

from tests.support import compute_fingerprint, make_context, make_smoke_config, make_transitions, start_trial
from wanderlust import Experiment, Motivation, load_config, register_model
from wanderlust.cli import main
from wanderlust.config.model_registry import get_model_spec


@pytest.mark.parametrize("model", ["e3b*rnd", "e3b+rnd"])
@torch.no_grad()
def test_combined_reward_formula(model):
    is_sum = "+" in model
    config = load_config("Pong", model, motivation={"weights": {"rnd": 3}} if is_sum else {})
    rollout = make_transitions(torch.randint(256, (22, 4, 32, 32), dtype=torch.uint8), env_count=2, ended=[7])

    def build_combination():
        torch.manual_seed(0)
        return get_model_spec(model).motivation(config.motivation, make_context(32, env_count=2))

    e3b_rewards, rnd_rewards = (part.follow(rollout) for part in build_combination().parts)
    expected = (
        e3b_rewards / e3b_rewards.square().mean().sqrt() + 3 * rnd_rewards / rnd_rewards.square().mean().sqrt()
        if is_sum
        else e3b_rewards * rnd_rewards
    )
    assert_close(build_combination().follow(rollout), expected, rtol=1e-3, atol=0)


def test_parts_have_separate_settings(tmp_path):
    config_path = tmp_path / "config.yaml"
    config_path.write_text("env: Pong\nmodel: Pixel Count + SND_V\nmotivation:\n  snd_v:\n    lr: 0.5")
    config = load_config(config=config_path, preset="paper")
    settings = config.motivation.model_dump()
    assert config.model == "pixel_count+snd_v"
    assert settings["scaling"] == "deviation"
    assert [settings[f"snd_v.{key}"] for key in ("lr", "target", "encoder")] == [0.5, "contrastive", "slim"]
    assert load_config("Pong", "E3B × rnd").model == "e3b*rnd"


def test_parts_train_and_log_separately():
    config = make_smoke_config(model="icm*rnd", **{"motivation.icm.epochs": 3, "motivation.rnd.warmup": 2})
    with start_trial(config) as trial:
        (update,) = trial.run_iteration()["updates"]
        optimiser_states = trial.agent.get_training_state()["learners"]
    step_counts = [next(iter(optimiser_states[f"motivation_{part}"].values()))["step"] for part in ("icm", "rnd")]
    assert step_counts == [6, 2]
    assert {"motivation_icm_inverse_loss", "motivation_rnd_loss"} <= set(update)
    assert trial.agent.curiosity.motivation.parts[1].frames.moments.count == 4 * (2 + 32)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("e3b*rnd+icm", {}, "either a sum or a product"),
        ("e3b*rmd", {}, "Did you mean rnd"),
        ("rnd+", {}, "unknown model ''"),
        ("rnd+RND", {}, "must not repeat a component"),
        ("dop+rnd", {}, "dop is not a standalone intrinsic reward"),
        ("e3b*rnd", {"lr": 1}, "Did you mean motivation.e3b.lr or motivation.rnd.lr"),
        ("e3b*rnd", {"weights.rnd": 1}, "unknown setting motivation.weights.rnd"),
        ("e3b+rnd", {"rnd.lr": -1}, "motivation.rnd.lr must be greater than 0"),
        ("e3b+rnd", {"rnd.input": "raw"}, "motivation.rnd.warmup has no effect"),
    ],
)
def test_invalid_combination_raises(model, settings, message):
    with pytest.raises(ValueError, match=message):
        load_config("Pong", model, motivation=settings)


@pytest.mark.parametrize("model", ["e3b*rnd", "pixel_count+cnd"])
def test_combination_resumes_and_plots_features(tmp_path, model):
    def train_trial(directory_name, total_steps):
        schedule = {"schedule": "linear", "schedule_steps": 75, "schedule_end": 0.5}
        config = make_smoke_config(
            tmp_path / directory_name, model=model, steps=total_steps, motivation=schedule, ppo={"rollout": 8}
        )
        return Experiment(config).run().folder

    train_trial("resumed", 32)
    run_directory = train_trial("resumed", 96)
    assert compute_fingerprint(run_directory) == compute_fingerprint(train_trial("uninterrupted", 96))
    assert main(["features", str(run_directory), "--steps", "20", "--output", str(tmp_path / "features.svg")]) == 0


def test_product_of_negatives_is_negative():
    register_model("left")(type("Left", (Motivation,), {"price": lambda self, batch: torch.tensor([2.0, -2, -2])}))
    register_model("right")(type("Right", (Motivation,), {"price": lambda self, batch: torch.tensor([3.0, 3, -3])}))
    config = make_smoke_config(model="left*right")
    product = get_model_spec(config.model).motivation(config.motivation, make_context())
    assert product.price(make_transitions(torch.zeros(4, 2))).tolist() == [6, -6, -6]
