"""The runs that commit b5af4b0 stored must remain loadable. Never regenerate these files to make a test pass."""

import shutil

import numpy as np
import pytest
from ruamel.yaml import YAML

from tests.storage.checkpoint_manifest import CASES, MANIFEST_PATH, describe_checkpoint
from tests.support import CPU, ROOT, read_rows
from wanderlust import Experiment, load_config
from wanderlust.envs.pool import EnvPool
from wanderlust.experiment.trial import Trial
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.append_only_blocks import AppendOnlyBlocks
from wanderlust.utils.run_format import read_meta

STORED_DIRECTORY = ROOT / "tests" / "stored" / "b5af4b0"
RUNS = {
    "go_explore": "SparseMaze/go_explore-baseline-quick/seed-0",
    "sac": "Pendulum-v1/sac-icm-smoke/seed-0",
    "tabular": "CartPole-v1/expected_sarsa-baseline-smoke/seed-0",
    "self_imitation": "CartPole-v1/ppo-byol_explore-smoke/seed-0",
}


@pytest.fixture(scope="module")
def manifest():
    return YAML(typ="safe").load(MANIFEST_PATH)


@pytest.fixture(params=RUNS)
def run_directory(request, tmp_path):
    return shutil.copytree(STORED_DIRECTORY / RUNS[request.param], tmp_path / RUNS[request.param])


def flatten_state(value, key=""):
    if isinstance(value, AppendOnlyBlocks):
        value = [dict(value.read_block(index)) for index in value.indices]
    if not isinstance(value, dict | list | tuple):
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for child, item in items for name, leaf in flatten_state(item, f"{key}/{child}").items()}


def test_manifest_covers_every_case(manifest):
    assert manifest.keys() == CASES.keys()


@pytest.mark.parametrize("case", CASES)
def test_checkpoint_keys_and_shapes(manifest, case):
    assert describe_checkpoint(case) == manifest[case]


def test_loading_preserves_every_stored_value(run_directory):
    """A renamed key that is read with a default would load without an error, and lose its value."""
    stored_state = RunDirectory(run_directory).checkpoints.load_latest_checkpoint(for_resume=True)
    trial = Trial(load_config(config=run_directory / "config.yaml"), CPU)
    try:
        trial.load_state_dict(stored_state)
        state = trial.state_dict()
    finally:
        trial.close()
    actual = flatten_state(state)
    expected = flatten_state({key: stored_state[key] for key in ("step", "agent", "rollout", "episodes", "envs")})
    for key, value in expected.items():
        np.testing.assert_array_equal(actual[key], value, err_msg=key)


def test_stored_run_plays(run_directory):
    experiment = Experiment(load_config(config=run_directory / "config.yaml"))
    assert np.isfinite(experiment.test(run_directory, episodes=1).scores).all()


def test_stored_run_resumes(run_directory, monkeypatch):
    logs = {path.name: read_rows(path) for path in run_directory.glob("*.csv") if path.name != "visits.csv"}
    step = read_meta(run_directory)["step"]
    config = load_config(config=run_directory / "config.yaml", steps=step + 1)

    restored_flags = []
    load_state_dict = EnvPool.load_state_dict

    def load_and_record(pool, state):
        restored_flags.append(load_state_dict(pool, state))
        return restored_flags[-1]

    monkeypatch.setattr(EnvPool, "load_state_dict", load_and_record)

    result = Experiment(config).run()

    assert result.folder == run_directory
    assert result.steps == step + config.iteration_steps
    assert restored_flags == [True]  # the running episodes were not restarted
    for name, rows in logs.items():
        assert read_rows(run_directory / name)[: len(rows)] == rows
    last_update = read_rows(run_directory / "updates.csv")[-1]
    assert all(last_update[column] for column, value in logs["updates.csv"][-1].items() if value)


def test_stored_runs_have_nonempty_state():
    def read_learners(name):
        return RunDirectory(STORED_DIRECTORY / RUNS[name]).checkpoints.load_latest_checkpoint()["agent"]["learners"]

    assert read_learners("go_explore")["policy.following"]["progress"]
    assert read_learners("self_imitation")["imitation"]["kept"]
