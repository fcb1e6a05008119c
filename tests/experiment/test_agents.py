"""Contract tests for all agents: resume, intrinsic rewards, evaluation, playback and plots."""

import gymnasium as gym
import numpy as np
import pytest

from tests.experiment.helpers import train_smoke_run
from tests.support import AGENTS, SMALL_FRAMES, compute_fingerprint, make_smoke_config, read_rows, start_trial
from tests.toy_envs import LegacyRNGEnv
from wanderlust import Experiment, load_config, load_runs
from wanderlust.cli import main
from wanderlust.config.builtin_models import MODELS
from wanderlust.experiment.evaluation import phase
from wanderlust.experiment.setup.preflight import check_feasibility
from wanderlust.experiment.trial import EPISODE_RESTART_NOTE
from wanderlust.playback import overlay
from wanderlust.playback.evaluation import evaluate_run

TWO_SMALL_ENVS = SMALL_FRAMES | {"env.count": 2}
EXTRA_RESUME_CASES = [
    ("MontezumaRevenge", {"agent": "rainbow", "model": "rnd"} | TWO_SMALL_ENVS),
    ("Venture", {"agent": "drq", "model": "pixel_count"} | TWO_SMALL_ENVS),
    ("Gravitar", {"agent": "ppo", "model": "rnd", "ppo.memory": "lstm", "ppo.memory_size": 16} | TWO_SMALL_ENVS),
    ("MinAtar/Breakout-v1", {"agent": "iqn", "model": "e3b*rnd"}),
    (
        "Pixels/Pendulum-v1",
        {"agent": "sac", "model": "cnd", "env.count": 1, "env.repeat": 1} | SMALL_FRAMES,
    ),
    ("Pendulum-v1", {"agent": "ppo", "model": "icm"}),
    ("Pendulum-v1", {"agent": "reinforce", "model": "qrnd"}),
    ("Collect-v0", {"agent": "ppo", "model": "rnd", "env.agents": 2, "motivation.warmup": 4}),
    ("MountainCar-v0", {"agent": "sarsa", "model": "rnd", "sarsa.n_step": 3}),
    ("Maze", {"agent": "paired", "model": "rnd", "motivation.warmup": 4}),
]
RESUME_CASES = [
    (env, {"agent": agent, "model": "baseline" if agent == "value_iteration" else "count"})
    for agent, env in AGENTS.items()
] + EXTRA_RESUME_CASES


@pytest.mark.parametrize(
    ("env", "settings"),
    RESUME_CASES,
    ids=[f"{settings['agent']}-{settings['model']}-{env}" for env, settings in RESUME_CASES],
)
def test_resume_with_evaluations_is_exact(tmp_path, capsys, env, settings):
    # Episodes of 5 steps span the boundaries between rollouts of 8 steps.
    settings = settings | {"env.max_steps": 5, f"{settings['agent']}.rollout": 8}
    if hasattr(make_smoke_config(env=env, **settings).learner, "warmup"):
        # An off-policy agent must perform gradient steps before the checkpoint.
        settings |= {f"{settings['agent']}.warmup": 16, f"{settings['agent']}.rollout": 16}
    if env == "Maze":
        settings |= {"env.eval_levels": "Rooms", "env.eval_max_steps": 5}
    if settings["model"] == "count":
        settings["motivation.slots"] = 1024

    def train_run(directory_name, update_count, eval_every):
        run_settings = {"updates": update_count, "eval_every": eval_every, "eval_episodes": 1}
        return train_smoke_run(tmp_path / directory_name, env, run=run_settings, **settings)

    train_run("resumed", 2, 1)
    actual = compute_fingerprint(train_run("resumed", 3, 1))
    expected = compute_fingerprint(train_run("uninterrupted", 3, None))
    del actual["best"], expected["best"]  # the best weights depend on the evaluations
    assert len({row["step"] for row in actual.pop("evaluations")}) == 3
    assert actual == expected
    assert EPISODE_RESTART_NOTE not in capsys.readouterr().out
    assert settings["model"] == "baseline" or any(float(row["intrinsic"]) > 0 for row in expected["episodes"])


@pytest.mark.parametrize("model", [name for name, spec in MODELS.items() if spec.is_standalone])
def test_rainbow_with_intrinsic_reward(model):
    config = make_smoke_config(agent="rainbow", model=model)
    if model in ("fed_ref", "forward"):  # these share the encoder of PPO
        with pytest.raises(ValueError, match="does not share"):
            check_feasibility(config)
        return
    with start_trial(config) as trial:
        assert trial.run_iteration()["updates"][0]["bonus_max"] > 0


@pytest.mark.parametrize(
    ("agent", "preset", "protocol", "expected"),
    [
        ("dqn", "paper", "machado2018", (1, 20_000, 8000, 4, 1, 6.25e-5, 0.01, 250_000)),
        ("der", "paper", "atari100k", (10, 1600, 2000, 1, 1, 1e-4, 0.01, 2000)),
        ("drq", "atari100k", "atari100k", (10, 1600, 1, 1, 1, 1e-4, 0.1, 5000)),
        ("ot_rainbow", "atari100k", "atari100k", (3, 20_000, 500, 1, 8, 6.25e-5, 0.01, 50_000)),
    ],
)
def test_published_atari_settings(agent, preset, protocol, expected):
    config = load_config("Pong", agent=agent, preset=preset)
    keys = ("n_step", "warmup", "target_every", "update_every", "updates", "lr", "epsilon", "epsilon_steps")
    assert (config.env.protocol, config.learner.encoder) == (protocol, "nature")
    assert tuple(getattr(config.learner, key) for key in keys) == expected


def test_evaluation_logs_complete_episodes(tmp_path):
    run_settings = {"eval_every": 256, "eval_episodes": 30, "eval_at_start": True}
    run_directory = train_smoke_run(tmp_path, "Counter-v0", model="baseline", run=run_settings)
    rows = read_rows(run_directory / "evaluations.csv")
    assert [row["step"] for row in rows] == ["0"] * 30 + ["256"] * 30 + ["512"] * 30
    assert all(int(row["score"]) == sum(range(int(row["length"]) + 1)) for row in rows)
    assert len({row["length"] for row in rows}) > 2
    assert len(load_runs(run_directory).evaluations) == 90


@pytest.mark.parametrize(
    ("env", "agent", "title"),
    [
        ("SparseMaze", "tandem_dqn", "action values"),
        ("MinAtar/Breakout-v1", "c51", "action values"),
        ("MemoryGame-v0", "iqn", "action values"),
        ("Pendulum-v1", "sac", "action"),
        ("Taxi-v4", "q_learning", "action values"),
        ("Collect-v0", "reinforce", "action probabilities"),
    ],
)
def test_overlay_shows_action_diagnostics(tmp_path, monkeypatch, env, agent, title):
    calls = []
    draw_actions = overlay._draw_actions

    def record_call(canvas, left, top, diagnostics, action, action_names):
        calls.append((diagnostics, action))
        draw_actions(canvas, left, top, diagnostics, action, action_names)

    monkeypatch.setattr(overlay, "_draw_actions", record_call)
    run_directory = train_smoke_run(tmp_path, env, agent=agent, steps=128)
    video_arguments = ["--video", str(tmp_path / "video.mp4")]
    assert main(["test", str(run_directory), "--episodes", "1", "--max-steps", "3", *video_arguments]) == 0
    assert [diagnostics.title for diagnostics, _ in calls] == [title] * 3
    for diagnostics, action in calls:
        assert bool(diagnostics.return_distributions) == (agent in ("c51", "iqn"))
        if diagnostics.return_distributions:
            mean_returns = np.multiply(*diagnostics.return_distributions).sum(1)
            np.testing.assert_allclose(mean_returns, diagnostics.action_scores, atol=1e-4)
        elif title == "action values":
            assert action == np.argmax(diagnostics.action_scores)


def test_paired_playback_and_report(tmp_path, capsys):
    run_settings = {"eval_every": 256, "eval_episodes": 2, "checkpoint_every": 256}
    run_directory = train_smoke_run(tmp_path, "Maze", agent="paired", run=run_settings, **{"env.eval_max_steps": 10})
    assert len({(row["policy"], row["level"]) for row in read_rows(run_directory / "evaluations.csv")}) == 2 * 8

    level_file = tmp_path / "custom.txt"
    level_file.write_text(">G\n")
    checkpoint = sorted(run_directory.glob("checkpoints/*"))[1]
    level_arguments = ["--levels", "spiral", str(level_file), "--max-steps", "150"]
    assert main(["test", str(checkpoint), "--episodes", "2", "--policy", "antagonist", *level_arguments]) == 0
    output = capsys.readouterr().out
    assert "Spiral: solved 0 of 2" in output
    assert "custom: solved 2 of 2" in output
    assert main(["test", str(run_directory), "--policy", "adversary"]) == 2

    assert main(["report", str(run_directory), "--no-play", "--output", str(tmp_path / "report.html")]) == 0
    html = (tmp_path / "report.html").read_text()
    for text in ("levels over time", "Evaluation phases", "SpiralMirrored", "all levels"):
        assert text in html


def test_evaluation_has_default_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(phase, "DEFAULT_MAX_EPISODE_STEPS", 50)
    config = make_smoke_config(
        tmp_path, "CliffWalking-v1", agent="q_learning", steps=128, run={"eval_every": 1}, **{"env.max_steps": None}
    )
    rows = read_rows(Experiment(config).run().folder / "evaluations.csv")
    assert {(row["length"], row["truncated"]) for row in rows} == {("50", "1")}
    assert Experiment(config).test(episodes=1).mean <= -50


def test_max_steps_preserves_maze_reward(tmp_path):
    run_directory = train_smoke_run(tmp_path, "Maze", agent="dr", steps=128)
    level_file = tmp_path / "adjacent_goal.txt"
    level_file.write_text(">G")
    full_scores = evaluate_run(run_directory, levels=[str(level_file)]).scores
    truncated_scores = evaluate_run(run_directory, levels=[str(level_file)], max_steps=9).scores
    assert any(truncated_scores)
    assert all(score in (0, full_score) for score, full_score in zip(truncated_scores, full_scores, strict=True))


@pytest.mark.parametrize("env_id", ["Maze", "Maze-v0", "Collect-v0"])
def test_custom_env_shadows_builtin_id(tmp_path, monkeypatch, env_id):
    monkeypatch.setitem(gym.registry, env_id, gym.envs.registration.EnvSpec(env_id, LegacyRNGEnv, max_episode_steps=5))
    config = make_smoke_config(tmp_path, env_id.lower(), model="baseline", steps=128, **{"env.max_steps": None})
    assert config.env.id == env_id
    assert config.ppo == make_smoke_config(env="CartPole-v1", model="baseline").ppo
    assert Experiment(config).run().score == 5
