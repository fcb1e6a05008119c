import contextlib

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import CPU, make_smoke_config
from wanderlust import Experiment
from wanderlust.cli import main
from wanderlust.playback.agent_runner import AgentRunner
from wanderlust.playback.feature_sampling import sample_features
from wanderlust.playback.overlay import DiagnosticsOverlay


def train_run(output_directory, model, env="SparseMaze"):
    return (
        Experiment(make_smoke_config(output_directory, env, model=model, steps=128, **{"env.max_steps": 12}))
        .run()
        .folder
    )


@pytest.mark.parametrize("model", ["baseline", "rnd", "sr_rnd", "dop", "pixel_count"])
def test_overlay_matches_agent_outputs(tmp_path, model):
    with contextlib.closing(AgentRunner(train_run(tmp_path, model), None, CPU, render=True)) as runner:
        expected_actions = [step.transition.actions.item() for step in runner.play_episode(0, 1)]
        outputs = []
        overlay = DiagnosticsOverlay(runner)
        rendered_actions = []
        for step in runner.play_episode(0, 1):
            frame = overlay.draw_frame(step, "", "")
            action = step.transition.actions.item()
            outputs.append(step.policy_call.outputs)
            probabilities = runner.agent.compute_action_diagnostics(step.policy_call, "agent").action_scores
            torch.testing.assert_close(probabilities[action], outputs[-1]["log_prob"].exp().item(), rtol=1e-6, atol=0)
            rendered_actions.append(action)
    assert rendered_actions == expected_actions
    assert frame.shape == (630, 1010, 3)
    assert list(overlay._traces) == (
        ["extrinsic value"] if model == "baseline" else ["raw intrinsic reward", "extrinsic value", "intrinsic value"]
    )
    values = [output["values"][0, output["head"][0]] if model == "dop" else output["values"][0] for output in outputs]
    assert list(overlay._traces["extrinsic value"]) == [value[0].item() for value in values]


def test_gif_has_one_frame_per_step(tmp_path):
    arguments = ["--episodes", "1", "--max-steps", "7", "--video", str(tmp_path / "play.gif")]
    assert main(["test", str(train_run(tmp_path, "rnd")), *arguments]) == 0
    with Image.open(tmp_path / "play.gif") as gif:
        assert (gif.format, gif.n_frames, gif.size) == ("GIF", 7, (1010, 630))


def test_features_align_frames_and_rewards(tmp_path):
    sample = sample_features(train_run(tmp_path, "rnd"), step_count=60)
    assert sample.features.shape == (55, 128)
    assert len(sample.frames) == len(sample.rooms) == 55
    rewards_by_frame = {}
    for frame, intrinsic_reward in zip(sample.frames, sample.intrinsic_rewards, strict=True):
        assert rewards_by_frame.setdefault(frame.tobytes(), intrinsic_reward) == intrinsic_reward
    assert 1 < len(rewards_by_frame) == len(np.unique(sample.intrinsic_rewards))


def test_features_and_report_commands(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("wanderlust.playback.report_media._FEATURE_SAMPLE_STEPS", 12)
    icm_directory = train_run(tmp_path, "icm")
    baseline_directory = train_run(tmp_path, "baseline")
    assert main(["features", str(icm_directory), "--steps", "12", "--output", str(tmp_path / "features.png")]) == 0
    assert Image.open(tmp_path / "features.png").width > 1000
    assert main(["features", str(baseline_directory)]) == 2
    assert "no motivation" in capsys.readouterr().err
    assert main(["report", str(tmp_path), "--output", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("data:image/gif"), page.count("data:image/png")) == (2, 4)


def test_unrenderable_env_is_rejected(tmp_path, capsys):
    assert (
        main(["test", str(train_run(tmp_path, "baseline", "Counter-v0")), "--video", str(tmp_path / "play.mp4")]) == 2
    )
    assert "cannot be rendered" in capsys.readouterr().err
    assert not (tmp_path / "play.mp4").exists()
