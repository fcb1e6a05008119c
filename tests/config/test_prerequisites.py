from unittest import mock

import pytest

from tests.support import make_smoke_config
from wanderlust import Experiment, load_config
from wanderlust.agents.on_policy.settings import DEMONSTRATION_KEYS
from wanderlust.cli import main
from wanderlust.launch.resume_config import merge_stored_config

DEMONSTRATION_VALUES = {
    "shortcuts": True,
    "restarts": 0.5,
    "lookahead": 5,
    "start_delay": 2,
    "progress_reward": 1.0,
    "death_penalty": 1.0,
    "path_patience": 5,
    "cloning": 0.5,
    "cloning_steps": 100,
}


@pytest.mark.parametrize("field_name", DEMONSTRATION_KEYS)
def test_demonstration_key_needs_path(tmp_path, field_name):
    with pytest.raises(ValueError, match=rf"ppo.{field_name}=\S+ has no effect without a path. Set ppo.path"):
        Experiment(make_smoke_config(tmp_path, ppo={field_name: DEMONSTRATION_VALUES[field_name]})).run()
    assert not any(tmp_path.iterdir())


def test_demonstration_keys_are_accepted(tmp_path):
    assert (
        merge_stored_config(
            make_smoke_config(tmp_path, ppo=DEMONSTRATION_VALUES | {"path": "path.json"})
        ).learner.cloning
        == 0.5
    )
    assert (
        merge_stored_config(
            make_smoke_config(tmp_path, agent="go_explore", go_explore=DEMONSTRATION_VALUES)
        ).learner.cloning
        == 0.5
    )


def test_dry_run_rejects_key_without_path(tmp_path, capsys):
    sweep_path = tmp_path / "grid.yaml"
    sweep_path.write_text("env: SparseMaze\nagent: reinforce\nreinforce: {cloning: 0.5}")
    assert main(["sweep", str(sweep_path), "--dry-run", "--out", str(tmp_path)]) == 2
    assert "line 3: reinforce.cloning=0.5 has no effect without a path. Use the agent ppo" in capsys.readouterr().err


def test_stored_run_with_unused_key_resumes(tmp_path):
    settings = {"model": "baseline", "ppo.cloning": 0.5, "ppo.rollout": 4}
    with mock.patch("wanderlust.launch.resume_config.check_path_settings"):  # simulates a version without the check
        config_path = Experiment(make_smoke_config(tmp_path, steps=16, **settings)).run().folder / "config.yaml"

    results = Experiment(make_smoke_config(tmp_path, steps=32, trials=2, **settings)).run_all()
    assert [result.steps for result in results] == [32, 32]
    assert Experiment(load_config(config=config_path, name="repeat", steps=16)).run().steps == 16
    with pytest.raises(ValueError, match="no effect without a path"):
        Experiment(load_config(config=config_path, name="other", ppo={"cloning": 0.7})).run()
