"""The outputs and the reproducibility of a training run."""

import random

import numpy as np
import pytest
import torch

from tests.experiment.helpers import SMALL_ATARI, train_smoke_run
from tests.support import (
    METHODS,
    compute_fingerprint,
    make_smoke_config,
    read_all_files,
    read_rows,
    run_python,
    start_trial,
)
from wanderlust import Experiment, ExperimentNEnvPPO, WrapperHardAtari, load_config
from wanderlust.envs.buffers import OUTCOME_DTYPE
from wanderlust.experiment.recording.episode_tracker import EpisodeTracker
from wanderlust.storage.tensor_files import load_state, save_state
from wanderlust.utils.run_format import read_meta

ENTRY_POINTS = {"baseline": "run_baseline"} | {
    model: f"run_{model}_model" for model in ("rnd", "qrnd", "sr_rnd", "cnd", "fed_ref", "forward", "fwd", "icm", "dop")
}


def test_run_directory_contents(tmp_path):
    config = make_smoke_config(tmp_path, "montezuma", model="cnd", **SMALL_ATARI | {"env.patience": None})
    result = Experiment(config).run()
    assert result.folder == tmp_path / "MontezumaRevenge" / "ppo-cnd-smoke" / "seed-0"
    assert (result.steps, result.score, result.rooms) == (512, 0, 1)
    assert {path.name for path in result.folder.iterdir()} - {".lock"} == {
        "config.yaml",
        "meta.json",
        "episodes.csv",
        "updates.csv",
        "rooms.csv",
        "visits.csv",
        "checkpoints",
        "agent.safetensors",
        "best.safetensors",
    }
    meta = read_meta(result.folder)
    assert (meta["format"], meta["state"], len(meta["rom_sha256"])) == (1, "finished", 64)
    assert meta["versions"]["ale-py"]
    episodes = read_rows(result.folder / "episodes.csv")
    assert [(row["step"], row["env"], row["length"], row["rooms"], row["truncated"]) for row in episodes] == [
        ("400", str(env_index), "100", "1", "1") for env_index in range(4)
    ]
    assert all(float(row["intrinsic"]) > 0 for row in episodes)
    assert [row["step"] for row in read_rows(result.folder / "updates.csv")] == ["128", "256", "384", "512"]
    assert read_rows(result.folder / "rooms.csv") == [{"step": "4", "room": "1"}]
    assert sum(int(row["steps"]) for row in read_rows(result.folder / "visits.csv")) == 512


def test_truncation_resets_episode_totals(tmp_path):
    settings = {"env.count": 1, "env.max_steps": 5, "ppo.rollout": 4, "steps": 16}
    rows = read_rows(train_smoke_run(tmp_path, "Endless-v0", model="baseline", **settings) / "episodes.csv")
    assert [(row["step"], row["score"], row["truncated"], row["rooms"]) for row in rows] == [
        (str(step), str(1 + 2 + 3 + 4 + 5), "1", "") for step in (5, 10, 15)
    ]


def test_episode_totals_span_all_lives():
    outcomes = np.zeros((3, 1), OUTCOME_DTYPE)
    outcomes["score"] = [[100], [0], [300]]
    outcomes["reward"] = [[1], [0], [1]]
    outcomes["room"] = [[1], [0], [1]]
    outcomes["terminated"] = [[1], [0], [1]]
    outcomes["game_over"] = [[0], [0], [1]]  # the first termination is a lost life
    rows = EpisodeTracker(1).process_rollout(outcomes, np.full((3, 1), 0.5), start_step=10, seconds=2)
    assert rows["episodes"] == [
        {
            "step": 13,
            "seconds": 2,
            "env": 0,
            "score": 400,
            "reward": 2,
            "intrinsic": 1.5,
            "length": 3,
            "rooms": 2,
            "truncated": 0,
        }
    ]
    assert rows["rooms"] == [{"step": 11, "room": 1}, {"step": 12, "room": 0}]


def test_trial_depends_only_on_its_seed(tmp_path):
    settings = {"steps": 64, "ppo.rollout": 8, "env.max_steps": 10}
    results = Experiment(make_smoke_config(tmp_path / "all", trials=5, **settings)).run_all()
    assert len({compute_fingerprint(result.folder)["weights"] for result in results}) == 5
    for seed in (0, 3):
        run_directory = train_smoke_run(tmp_path / "single", seed=seed, **settings)
        assert run_directory.name == f"seed-{seed}"
        assert compute_fingerprint(run_directory) == compute_fingerprint(results[seed].folder)


@pytest.mark.usefixtures("forked_jobs")
def test_results_ignore_workers_and_jobs(tmp_path):
    def train_trials(directory_name, **settings):
        config = make_smoke_config(
            tmp_path / directory_name, "Venture", steps=64, **SMALL_ATARI | {"ppo.rollout": 8} | settings
        )
        return [compute_fingerprint(result.folder) for result in Experiment(config).run_all()]

    expected = train_trials("sequential", trials=2)
    assert train_trials("workers", **{"env.workers": 3}) == expected[:1]
    assert train_trials("jobs", trials=2, jobs=2) == expected


def test_training_restores_rng_and_threads(tmp_path):
    torch_state = torch.get_rng_state()
    python_state = random.getstate()
    train_smoke_run(tmp_path, steps=128, **{"run.threads": 2})
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert random.getstate() == python_state
    assert torch.get_num_threads() == 1


def test_stored_config_reproduces_run(tmp_path):
    config = make_smoke_config(tmp_path / "original", model="rnd", steps=256, ppo={"lr": 0.01})
    original = Experiment(config).run(trial=2)
    reproduction = Experiment(load_config(config=original.folder / "config.yaml", out=tmp_path / "reproduction")).run()
    assert reproduction.folder.name == "seed-2"
    assert compute_fingerprint(reproduction.folder) == compute_fingerprint(original.folder)


def force_action(action, weights_path):
    """Overwrite the actor biases in `weights_path`, so that the policy always selects `action`."""
    weights = load_state(weights_path)
    for name, tensor in weights.items():
        if name.startswith("heads.") and ".actor." in name and tensor.shape == (3,):
            weights[name] = 100.0 * (torch.arange(3) == action)
    save_state(weights_path, weights)


def test_entry_points_train_and_load_weights(tmp_path):
    config = make_smoke_config(tmp_path, "ActionReward-v0", steps=32, **{"env.max_steps": 5, "ppo.rollout": 8})
    experiment = ExperimentNEnvPPO(config)
    distinct_weights = set()
    for model, entry_point in ENTRY_POINTS.items():
        result = getattr(experiment, entry_point)(1)
        assert result.folder == tmp_path / "ActionReward-v0" / f"ppo-{model}-smoke" / "seed-1"
        distinct_weights.add(compute_fingerprint(result.folder)["weights"])
        for action in (2, 0):  # the reward equals the action, so a uniform policy has an expected score of 5
            force_action(action, result.folder / "agent.safetensors")
            assert experiment.test(result, episodes=1).scores == [5 * action]
    assert len(distinct_weights) == len(ENTRY_POINTS)


@pytest.mark.parametrize(("preset", "extra_settings"), [("paper", {}), ("rnd2018", {"motivation.warmup": 6})])
def test_published_presets_train(tmp_path, preset, extra_settings):
    settings = {"env.count": 2, "ppo.rollout": 4, "steps": 8} | extra_settings
    run_directory = train_smoke_run(tmp_path, "Gravitar", preset=preset, model="rnd", **settings)
    (update_row,) = read_rows(run_directory / "updates.csv")
    assert update_row["step"] == "8"
    assert float(update_row["bonus_raw"]) > 0
    assert update_row["rooms_total"] == ""


@pytest.mark.parametrize("method", METHODS)
def test_methods_train_on_rgb_images(method):
    config = make_smoke_config(env="Colours-v0", **METHODS[method], **{"env.max_steps": 3, "ppo.rollout": 10})
    with start_trial(config) as trial:
        assert len(trial.run_iteration()["episodes"]) == 4 * 3
        assert trial.has_finite_weights()


def test_test_episodes_use_all_lives(tmp_path, monkeypatch):
    settings = SMALL_ATARI | {"env.protocol": "atari100k", "env.max_steps": 999, "env.count": 1, "steps": 32}
    experiment = Experiment(make_smoke_config(tmp_path, "Breakout", model="baseline", **settings))
    experiment.run()
    original_files = read_all_files(tmp_path)
    env_states = []
    step_env = WrapperHardAtari.step

    def record_step(env, action):
        env_states.append((env._step_count, env._lives))
        return step_env(env, action)

    monkeypatch.setattr(WrapperHardAtari, "step", record_step)
    scores = experiment.test(episodes=3).scores
    initial_lives = [lives for step_count, lives in env_states if step_count == 0]
    assert len(scores) == 3
    assert len(initial_lives) >= 3  # an environment may start a further episode, which is not scored
    assert set(initial_lives) == {5}
    assert min(lives for _, lives in env_states) == 1
    assert experiment.test(episodes=3).scores == scores
    assert read_all_files(tmp_path) == original_files


def test_training_does_not_leak_memory(tmp_path):
    """The observations of the last 24 iterations total 20 MB, so retaining them would exceed the limit."""
    code = f"""
import psutil
from wanderlust import Experiment, load_config

settings = {{
    "run.threads": 1, "run.checkpoint_every": 512, "env.workers": 0, "env.frame_size": 40,
    "ppo.epochs": 1, "ppo.encoder": "tiny", "motivation.encoder": "tiny",
}}
config = load_config("MontezumaRevenge", preset="smoke", device="cpu", steps=5120, out={str(tmp_path)!r}, **settings)
Experiment(config, callback=lambda iteration: print("rss", psutil.Process().memory_info().rss)).run()
"""
    rss_megabytes = [int(line.split()[1]) / 1e6 for line in run_python(code).splitlines() if line.startswith("rss")]
    assert len(rss_megabytes) == 40
    assert rss_megabytes[-1] - rss_megabytes[15] < 10


@pytest.mark.usefixtures("forked_jobs")
def test_jobs_receive_registered_envs(tmp_path):
    config = make_smoke_config(tmp_path, "Endless-v0", trials=2, jobs=2, steps=128, **{"env.max_steps": 5})
    assert [result.score for result in Experiment(config).run_all()] == [15, 15]
