"""Merging a requested configuration with the config.yaml of stored runs."""

import shutil

import pytest

from tests.experiment.helpers import train_smoke_run
from tests.support import compute_fingerprint, make_smoke_config, read_all_files
from wanderlust import Experiment, ExperimentNEnvPPO, load_config
from wanderlust.cli import main
from wanderlust.config.defaults import get_groups
from wanderlust.launch.executors.base import TrialJob
from wanderlust.launch.sweep import Sweep
from wanderlust.utils.run_format import read_meta


def train_run(output_directory, steps=128, **settings):
    return train_smoke_run(output_directory, "CartPole-v1", model="baseline", steps=steps, **settings)


def read_stored_config(run_directory):
    return load_config(config=run_directory / "config.yaml")


def change_preset(monkeypatch, **ppo_settings):
    """Change the smoke preset, as a later release might."""
    monkeypatch.setitem(get_groups()["on_policy"]["smoke"], "ppo", {"agent": ppo_settings})


def write_sweep_file(output_directory, learning_rates):
    path = output_directory / "grid.yaml"
    path.write_text(
        f"env: CartPole-v1\nmodel: baseline\npreset: smoke\nsteps: 1\nout: {output_directory}\n"
        f"ppo.lr: {learning_rates}\n"
    )
    return path


def test_extension_inherits_stored_settings(tmp_path, capsys):
    run_settings = {"keep_checkpoints": 50, "checkpoint_every": 128, "eval_every": 128, "eval_episodes": 1}
    train_run(tmp_path, 256, run=run_settings, ppo={"lr": 0.01})
    run_directory = train_run(tmp_path, 512)
    assert "keep their stored ppo.lr=0.01, run.checkpoint_every=128" in capsys.readouterr().out
    assert len(list(run_directory.glob("checkpoints/*"))) == 5
    expected_directory = train_run(tmp_path / "uninterrupted", 512, run=run_settings, ppo={"lr": 0.01})
    assert compute_fingerprint(run_directory) == compute_fingerprint(expected_directory)
    train_run(tmp_path, 640, run={"keep_checkpoints": 2})
    assert len(list(run_directory.glob("checkpoints/*"))) == 2


def test_stored_budget_is_default(tmp_path):
    train_run(tmp_path, 256)
    assert Experiment(make_smoke_config(tmp_path, "CartPole-v1", model="baseline")).run().steps == 256
    extended_config = make_smoke_config(tmp_path, "CartPole-v1", model="baseline", run={"updates": 3})
    assert Experiment(extended_config).run().steps == 384


def test_preset_change_only_affects_new_labels(tmp_path, monkeypatch):
    expected_directory = train_run(tmp_path / "uninterrupted", 256)
    train_run(tmp_path)
    original_lr = read_stored_config(expected_directory).ppo.lr
    change_preset(monkeypatch, lr=0.5)
    assert compute_fingerprint(train_run(tmp_path, 256)) == compute_fingerprint(expected_directory)
    assert read_stored_config(train_run(tmp_path, seed=1)).ppo.lr == original_lr
    assert read_stored_config(train_run(tmp_path, name="new")).ppo.lr == 0.5
    with pytest.raises(ValueError, match=f"ppo.lr is 0.5 but was stored as {original_lr}"):
        train_run(tmp_path, ppo={"lr": 0.5})


def test_new_seed_inherits_compatible_sibling(tmp_path):
    train_run(tmp_path, ppo={"lr": 0.1, "epochs": 1})
    seed_1_settings = read_stored_config(train_run(tmp_path, seed=1, ppo={"lr": 0.2, "clip": 0.3})).ppo
    seed_2_settings = read_stored_config(train_run(tmp_path, seed=2, ppo={"lr": 0.2})).ppo
    assert (seed_1_settings.lr, seed_1_settings.epochs) == (0.2, 1)
    assert seed_2_settings == seed_1_settings


def test_entry_point_rejects_other_model(tmp_path):
    experiment = ExperimentNEnvPPO(make_smoke_config(tmp_path, "CartPole-v1", steps=128, name="custom"))
    experiment.run_baseline()
    with pytest.raises(ValueError, match="model is cnd but was stored as baseline"):
        experiment.run_cnd_model()
    assert read_stored_config(experiment.run_cnd_model(1).folder).model == "cnd"


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    """The directory of a finished run, which tests must not modify."""
    return train_run(tmp_path_factory.mktemp("runs"))


@pytest.mark.parametrize(("depth", "retry_count"), [(0, "1"), (0, "0"), (1, "0"), (2, "0"), (3, "0")])
@pytest.mark.usefixtures("forked_jobs")
def test_copied_run_is_extended_in_place(tmp_path, original_run, depth, retry_count):
    output_directory = original_run.parents[2]
    original_files = read_all_files(output_directory)
    source = [original_run, *original_run.parents][depth]
    copied_run = shutil.copytree(source, tmp_path / "copy") / original_run.relative_to(source)
    assert main(["--config", str(copied_run / "config.yaml"), "--steps", "256", "--retries", retry_count]) == 0
    assert read_meta(copied_run)["step"] == 256
    assert read_all_files(output_directory) == original_files


def test_new_trials_use_copied_output_directory(tmp_path, original_run):
    output_directory = original_run.parents[2]
    copied_run = shutil.copytree(output_directory, tmp_path / "copy") / original_run.relative_to(output_directory)
    config_path = copied_run / "config.yaml"
    assert load_config(config=config_path, seed=4).directory == copied_run.with_name("seed-4")
    assert load_config(config=config_path, name="b").directory == tmp_path / "copy" / "CartPole-v1" / "b" / "seed-0"


def test_copied_run_is_located_without_meta(tmp_path, original_run):
    copied_run = shutil.copytree(original_run, tmp_path / "copy", ignore=shutil.ignore_patterns("meta.json"))
    assert read_stored_config(copied_run).directory == copied_run


@pytest.mark.parametrize("names", [("lr/2", "lr*2"), ("lr/2", "lr_2"), ("x" * 199 + "é", "x" * 199 + "ü"), ("a", "A")])
def test_colliding_names_get_separate_runs(tmp_path, names):
    run_directories = [train_run(tmp_path, name=name) for name in names]
    assert [read_stored_config(directory).label for directory in run_directories] == list(names)
    assert [train_run(tmp_path, 256, name=name) for name in names] == run_directories
    experiment = Experiment(make_smoke_config(tmp_path, "CartPole-v1", name=names[1]))
    assert list(experiment.test(episodes=1).by_trial) == run_directories[1:]


def test_sweep_labels_survive_preset_change(tmp_path, monkeypatch):
    sweep_file = write_sweep_file(tmp_path, [0.001, 0.5])

    def list_labels():
        return [trial.directory.parent.name for trial in Sweep(sweep_file, {}).trials.values()]

    assert main(["sweep", str(sweep_file), "--jobs", "1", "--retries", "0"]) == 0
    expected = ["ppo-baseline-smoke", "ppo-baseline-smoke,ppo.lr=0.5"]
    assert list_labels() == expected
    change_preset(monkeypatch, lr=0.5)
    assert list_labels() == expected
    shutil.rmtree(tmp_path / "CartPole-v1" / expected[1])
    assert list_labels() == expected


def test_sweep_ignores_unrelated_run(tmp_path):
    train_run(tmp_path, ppo={"lr": 0.01, "epochs": 1})
    sweep_file = write_sweep_file(tmp_path, [0.001, 0.01])
    sweep = Sweep(sweep_file, {})
    sweep.write_manifest()
    assert [(trial.label, trial.ppo.epochs) for trial in sweep.trials.values()] == [
        ("ppo-baseline-smoke,ppo.epochs=2,ppo.lr=0.001", 2),
        ("ppo-baseline-smoke,ppo.lr=0.01", 2),
    ]
    assert Sweep(sweep_file, {}).trials == sweep.trials


def test_budget_past_annealing_is_rejected(tmp_path):
    train_run(tmp_path, 256, ppo={"anneal_updates": 2})
    original_files = read_all_files(tmp_path)
    with pytest.raises(ValueError, match="learning rates to 0 at step 256"):
        train_run(tmp_path, 257)
    assert read_all_files(tmp_path) == original_files


def test_resource_allocation_is_not_stored(tmp_path):
    config = load_config("CartPole-v1", "baseline", "smoke", out=tmp_path, steps=1)
    result = TrialJob(config, core_count=1, is_remote=False, device="cpu")()
    assert read_stored_config(result.folder).run.model_dump(exclude={"out"}) == config.run.model_dump(exclude={"out"})
    assert read_meta(result.folder)["hardware"]["threads"] == 1
