"""Runs the examples of docs/environments.md in order, with short budgets."""

import re
import shlex

import gymnasium as gym
import pandas as pd

from benchmarks import minigrid
from tests.support import ROOT
from wanderlust.cli import main

SHORT_RUN_FLAGS = ["--steps", "32", "--trials", "1", "--device", "cpu"]
SHORT_RUN_SETTINGS = ["env.count=2", "env.workers=0", "run.threads=1"]
MANUAL_TEXT = (ROOT / "docs" / "environments.md").read_text(encoding="utf-8")


def shorten_command(arguments):
    """Return the command-line `arguments` with flags that minimise the running time."""
    if arguments[0] == "plot":
        return arguments
    if arguments[0] == "test":
        return [*arguments, "--max-steps", "3"]
    settings = ["q_learning.rollout=16"] if "q_learning" in arguments else ["ppo.rollout=16", "ppo.epochs=1"]
    if "Breakout" in arguments:
        settings += ["env.frame_size=28", "env.max_steps=8", "run.eval_episodes=1", "ppo.imitation_updates=0"]
    return [*arguments, *SHORT_RUN_FLAGS, "--set", *SHORT_RUN_SETTINGS, *settings]


def test_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").symlink_to(ROOT / "results")
    (tmp_path / "docs" / "figures").mkdir(parents=True)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", MANUAL_TEXT, re.DOTALL):
        if code.startswith("# my_env.py"):
            (tmp_path / "my_env.py").write_text(code)
        elif language == "python":
            exec(code, {})
        elif code.startswith("python run.py"):
            for line in code.splitlines():
                assert main(shorten_command(shlex.split(line)[2:])) == 0, line
    del gym.registry["Seek-v0"]
    assert (tmp_path / "door_key.gif").exists() and (tmp_path / "places.png").exists()


def test_minigrid_table_matches_results():
    runs = pd.read_csv(ROOT / "results" / "minigrid.csv").sort_values(minigrid.KEY_COLUMNS)
    assert len(runs) == 3 * len(minigrid.TASKS) * len(minigrid.COMPARED_METHODS)
    assert set(minigrid.format_table(runs).splitlines()) <= set(MANUAL_TEXT.splitlines())
