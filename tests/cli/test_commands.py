import contextlib
import os
import pty
import sys
import termios

import imageio_ffmpeg
import numpy as np
import pytest

import wanderlust
from tests.support import run_python
from wanderlust.cli import main
from wanderlust.config.builtin_models import MODELS

SMOKE_FLAGS = ["--env", "montezuma", "--preset", "smoke", "--jobs", "1"]
SMOKE_FLAGS += ["--set", "run.threads=1", "env.workers=0", "env.frame_size=28"]


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("my runs [é 実験]")
    arguments = ["--steps", "16", "--trials", "2", "--set", "env.max_steps=12", "ppo.rollout=4"]
    assert main([*SMOKE_FLAGS, *arguments, "--out", str(directory)]) == 0
    return directory


def test_help_and_plots_avoid_slow_imports():
    code = """
import contextlib, sys
from wanderlust.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
print("loaded:", {"torch", "ale_py", "numpy"} & set(sys.modules))
import wanderlust.plots.drawing.curves
print("loaded:", {"torch", "ale_py"} & set(sys.modules))
"""
    output = run_python(code)
    assert "--trials N" in output and output.count("loaded: set()") == 2


def test_public_names_have_docstrings():
    assert all(getattr(wanderlust, name).__doc__ for name in wanderlust.__all__)


def test_header_and_plain_progress(tmp_path, capsys):
    settings = ["run.precision=fp32", "ppo.epochs=1", "motivation.share=0.05"]
    assert main([*SMOKE_FLAGS, "--device", "cpu", "--set", *settings, "--out", str(tmp_path)]) == 0
    output = capsys.readouterr().out
    for expected in ("preset smoke", "protocol snd2023", "--preset paper", "cpu in fp32", "512 steps", str(tmp_path)):
        assert expected in "".join(output.splitlines()[:4])
    assert "512/512" in output
    assert "steps/s" in output
    assert "left, training score 0.00, rooms 1" in output
    assert "\r" not in output


def test_progress_bar_on_terminal(tmp_path):
    controller_fd, terminal_fd = pty.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 120))
    arguments = ["--env", "SparseMaze", "--model", "baseline", "--preset", "smoke", "--steps", "512"]
    with os.fdopen(terminal_fd, "w") as terminal, contextlib.redirect_stdout(terminal):
        assert main([*arguments, "--set", "run.threads=1", "ppo.epochs=1", "--out", str(tmp_path)]) == 0
        terminal.flush()
        output = os.read(controller_fd, 100_000).decode()
    os.close(controller_fd)
    assert "\rseed 0 100%|" in output
    assert "steps/s" in output
    assert "left, training score 0.00, rooms" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "Montezooma"], "Did you mean MontezumaRevenge?"),
        (["--env", "Pong", "--model", "cdn"], "Did you mean cnd?"),
        (["--env", "Pong", "--preset", "papers"], "Did you mean paper?"),
        (["--env", "Pong", "--agent", "impala"], "unknown agent"),
        (["--env", "Pong", "--trails", "2"], "Did you mean --trials?"),
        (["--env", "Pong", "--steps", "0"], "run.steps must be greater than or equal to 1"),
        (["--env", "Pong", "--device", "cude"], "Did you mean cuda?"),
        (["--env", "Pong", "--set", "ppo.lr"], "--set takes key=value"),
        (["--env", "Pong", "--set", "ppo.lr=fast"], "ppo.lr must be a valid number"),
        (["--config", "missing.yaml"], "cannot read missing.yaml"),
        (["--model", "rnd"], "no environment is specified"),
        (["tset", "runs"], "Did you mean test?"),
        (["test", "nowhere"], "there is no directory nowhere"),
        (["test", "~nobody-at-all"], "there is no directory ~nobody-at-all"),
        (["plot", "."], "there is no run in ."),
    ],
)
def test_invalid_arguments_exit_with_status_2(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not any(tmp_path.iterdir())


def test_set_overrides_flags_and_file(tmp_path):
    (tmp_path / "file.yaml").write_text(
        "env: SparseMaze\npreset: smoke\nmodel: baseline\nppo.rollout: 2\nsteps: 1\nname: file\nseed: 1"
    )
    arguments = ["--config", str(tmp_path / "file.yaml"), "--set", "run.name=007", "--name", "flag", "--seed", "2"]
    assert main([*arguments, "--out", str(tmp_path)]) == 0
    assert (tmp_path / "SparseMaze" / "007" / "seed-2").is_dir()


def test_video_contains_all_trials(runs_directory, capsys):
    video_path = runs_directory / "new directory" / "-play.mp4"
    assert main(["test", str(runs_directory), "--episodes", "2", "--video", str(video_path)]) == 0
    output = capsys.readouterr().out
    assert output.count("score 0 in 12 steps") == 4 and "Mean 0.00 over 4 episodes of 2 trials" in output
    reader = imageio_ffmpeg.read_frames(str(video_path))
    header = next(reader)
    frames = [np.frombuffer(frame, np.uint8) for frame in reader]
    assert header["codec"] == "h264" and header["pix_fmt"].startswith("yuv420p") and header["size"] == (860, 630)
    assert len(frames) == 4 * 12 and frames[0].std() > 20 and (frames[0] != frames[10]).any()


def test_render_without_display_suggests_video(runs_directory, capsys, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    assert main(["test", str(runs_directory), "--render"]) == 2
    assert "Use --video" in capsys.readouterr().err


def test_render_stops_when_window_closes(runs_directory, monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    frames = []

    def capture_frame():
        frames.append(pygame.surfarray.array3d(pygame.display.get_surface()))
        if len(frames) == 3:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", capture_frame)
    assert main(["test", str(runs_directory), "--render"]) == 0
    assert len(frames) == 3 and frames[0].std() > 20


def test_list_shows_choices_and_descriptions(capsys):
    assert main(["list"]) == 0
    output = capsys.readouterr().out
    assert all(name in output for name in (*MODELS, "ppo", "rnd2018", "PrivateEye", "Zaxxon", "NoisyMaze"))
    for model in MODELS:
        assert main(["list", model]) == 0
    output = capsys.readouterr().out
    assert "ppo.heads=2" in output and " None" not in output


@pytest.mark.parametrize(
    ("arguments", "expected", "excluded_prefix"),
    [
        (["Rainbow"], "rainbow.atoms=51", "ppo."),
        (["sarsa", "--env", "MountainCar-v0"], "sarsa.tilings=8", "sarsa.rule"),
        (["paired"], "paired.adversary_lr=", "motivation."),
    ],
)
def test_list_agent_settings(capsys, arguments, expected, excluded_prefix):
    assert main(["list", *arguments]) == 0
    output = capsys.readouterr().out
    assert expected in output
    assert not any(line.lstrip().startswith(excluded_prefix) for line in output.splitlines())
