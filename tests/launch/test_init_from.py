"""Warm starts from stored weights (`run.init_from`)."""

import re
import shlex
import shutil

import pytest
import torch

from tests.experiment.helpers import train_smoke_run
from tests.support import ROOT, compute_fingerprint, make_smoke_config, start_trial
from wanderlust import load_policy, load_runs
from wanderlust.cli import main
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.tensor_files import load_state
from wanderlust.utils.run_format import read_meta


def train_run(output_directory, env="SparseMaze", **settings):
    return train_smoke_run(output_directory, env, **{"model": "rnd", "steps": 128} | settings)


def load_initial_weights(run_directory):
    return load_state(RunDirectory(run_directory).checkpoints.list_paths()[0])["agent"]["weights"]


def load_final_weights(run_directory):
    return load_state(run_directory / "agent.safetensors")


def find_copied_tensors(source, target, target_prefix="", source_prefix=""):
    """Return the unprefixed names of the final tensors of `source` that equal the initial tensors of `target`."""
    source_weights = {name.removeprefix(source_prefix): tensor for name, tensor in load_final_weights(source).items()}
    target_weights = {name.removeprefix(target_prefix): tensor for name, tensor in load_initial_weights(target).items()}
    common_names = target_weights.keys() & source_weights.keys()
    return {name for name in common_names if target_weights[name].equal(source_weights[name])}


def list_policy_tensors(run_directory):
    return {name for name in load_final_weights(run_directory) if not name.startswith("curiosity")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The directory of a finished run of ppo with rnd."""
    schedule = {"schedule": "linear", "schedule_steps": 1000, "schedule_end": 0.0}
    return train_run(tmp_path_factory.mktemp("source"), ppo={"inputs": "centred"}, motivation=schedule)


def test_same_model_loads_all_but_scaler(source, tmp_path, capsys):
    schedule = {"schedule": "linear", "schedule_steps": 50, "schedule_end": 0.0}
    target = train_run(tmp_path, init_from=source, ppo={"inputs": "centred", "lr": 0.01}, motivation=schedule)
    initial_weights = load_initial_weights(target)
    assert find_copied_tensors(source, target) == {name for name in initial_weights if "scaler" not in name}
    assert initial_weights["curiosity.scaler.schedule.paid"] == 0
    assert "taken: inputs, encoder, heads, curiosity.motivation\n  fresh: curiosity.scaler\n" in capsys.readouterr().out
    meta = read_meta(target)
    assert meta["init_from"]["file"] == str(source / "agent.safetensors")
    assert (meta["init_from"]["step"], meta["init_from"]["model"]) == (128, "rnd")
    assert "snapshots" not in meta


def test_other_model_skips_motivation(source, tmp_path):
    """The layers of cnd have the same names as those of rnd."""
    target = train_run(tmp_path, init_from=source, model="cnd", ppo={"inputs": "centred"})
    assert read_meta(target)["init_from"]["fresh"] == ["curiosity"]
    assert list_policy_tensors(source) <= find_copied_tensors(source, target)


def test_other_env_skips_stats_and_motivation(source, tmp_path):
    target = train_run(tmp_path, "NoisyMaze", init_from=source, ppo={"inputs": "centred"})
    assert read_meta(target)["init_from"]["taken"] == ["encoder", "heads"]
    assert load_initial_weights(target)["inputs.moments.count"] == 0


@pytest.mark.parametrize(
    ("agent", "source_env", "target_env", "missing_layers"),
    [
        ("dqn", "CartPole-v1", "CartPole-v1", []),
        ("sac", "Pendulum-v1", "Pendulum-v1", []),
        ("q_learning", "Taxi-v4", "Taxi-v4", []),
        ("ppo", "MountainCar-v0", "Acrobot-v1", ["encoder.linear.0"]),
    ],
)
def test_matching_layers_are_loaded(tmp_path, agent, source_env, target_env, missing_layers):
    settings = {"agent": agent, "model": "baseline"}
    if agent == "ppo":
        settings |= {"ppo.separate": False, "ppo.inputs": "raw"}
    source = train_run(tmp_path / "source", source_env, **settings)
    target = train_run(tmp_path / "target", target_env, init_from=source, seed=1, **settings)
    assert read_meta(target)["init_from"]["fresh"] == missing_layers
    expected = {name for name in list_policy_tensors(source) if name.rpartition(".")[0] not in missing_layers}
    assert find_copied_tensors(source, target) == expected


def test_resume_after_source_is_deleted(source, tmp_path):
    source_copy = shutil.copytree(source, tmp_path / "copy")
    expected_directory = train_run(tmp_path / "uninterrupted", init_from=source_copy, steps=384)
    train_run(tmp_path / "resumed", init_from=source_copy)
    shutil.rmtree(source_copy)
    train_run(tmp_path / "resumed", init_from=f"{source_copy}/", steps=256)
    run_directory = train_run(tmp_path / "resumed", steps=384)
    assert compute_fingerprint(run_directory) == compute_fingerprint(expected_directory)
    assert read_meta(run_directory)["init_from"]["step"] == 128
    assert main(["test", str(run_directory), "--episodes", "1"]) == 0
    assert load_policy(run_directory).config.run.init_from == str(source_copy)


def test_transfer_between_go_explore_and_ppo(source, tmp_path):
    settings = {"agent": "go_explore", "model": "baseline", "preset": "quick", "run.precision": "fp32"}
    go_explore_run = train_run(
        tmp_path, init_from=source, go_explore={"encoder": make_smoke_config().ppo.encoder}, **settings
    )
    encoder_tensors = {name for name in list_policy_tensors(source) if name.startswith("encoder")}
    assert encoder_tensors <= find_copied_tensors(source, go_explore_run, target_prefix="policy.")
    with pytest.raises(ValueError, match="has no policy"):
        train_run(tmp_path, init_from=go_explore_run)

    RunDirectory(go_explore_run).update_meta(has_policy=True)
    child = train_run(tmp_path, init_from=go_explore_run, model="baseline", name="child")
    assert find_copied_tensors(go_explore_run, child, source_prefix="policy.") == set(load_initial_weights(child))
    grandchild = train_run(tmp_path, init_from=child, name="grandchild")
    assert read_meta(grandchild)["init_from"]["init_from"]["agent"] == "go_explore"
    assert set(load_runs(grandchild).updates["label"]) == {"grandchild [snapshots]"}  # the flag is inherited


@pytest.mark.parametrize("file_names", [["best.safetensors", "config.yaml", "meta.json"], ["best.safetensors"]])
def test_source_with_only_best_weights(source, tmp_path, file_names):
    partial_source = tmp_path / "partial"
    partial_source.mkdir()
    for file_name in file_names:
        shutil.copy(source / file_name, partial_source)
    target = train_run(tmp_path, init_from=partial_source, ppo={"inputs": "centred"})
    assert read_meta(target)["init_from"]["file"].endswith("best.safetensors")
    assert list_policy_tensors(source) <= find_copied_tensors(source, target)


def test_invalid_source_writes_nothing(source, tmp_path):
    corrupt_file = tmp_path / "corrupt.safetensors"
    corrupt_file.write_text("no weights")
    for settings, message in [
        ({"init_from": "nowhere"}, "existing file or directory, got nowhere"),
        ({"init_from": source.parent, "seed": 1}, "seed-1 has weights"),
        ({"init_from": source, "agent": "dqn"}, "no layer of .* matches dqn"),
        ({"init_from": corrupt_file}, "cannot be read"),
    ]:
        with pytest.raises(ValueError, match=message):
            train_run(tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
    with pytest.raises(ValueError, match=r"init_from is .* but was stored as None"):
        train_run(source.parents[2], init_from=source)


def test_documented_fine_tuning_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs" / "usage.md").read_text(encoding="utf-8").split("## Start from stored weights")[1]
    smoke_arguments = ["--preset", "smoke", "--steps", "128", "--jobs", "1", "--set", "run.threads=1"]
    for command in re.findall(r"python run.py (.*)", section)[:2]:
        assert main([*shlex.split(command), *smoke_arguments]) == 0
    for seed in range(3):
        source = tmp_path / "runs" / "SparseMaze" / "curious" / f"seed-{seed}"
        target = tmp_path / "runs" / "SparseMaze" / "tuned" / f"seed-{seed}"
        expected = {name for name in list_policy_tensors(source) if "critic" not in name}
        assert expected <= find_copied_tensors(source, target)


def compute_initial_log_probs(run_directory, weights, observations):
    with start_trial(RunDirectory(run_directory).read_config()) as trial:
        trial.agent.load_state_dict(weights)
        episode_starts = torch.ones(len(observations), dtype=torch.bool)
        recurrent_state = trial.agent.create_recurrent_state(len(observations))
        return trial.agent(observations, recurrent_state, episode_starts)[0].log_probs


@pytest.mark.parametrize(
    ("source_settings", "agent", "expected_inputs"),
    [
        ({"agent": "a2c"}, "ppo", "running"),
        ({"agent": "ppo"}, "a2c", "raw"),
        ({"agent": "ppo", "ppo.inputs": "bounded"}, "a2c", "bounded"),
    ],
)
def test_initial_policy_equals_source(tmp_path, capsys, source_settings, agent, expected_inputs):
    source = train_run(tmp_path / "source", "CartPole-v1", model="baseline", **source_settings)
    target = train_run(tmp_path / "target", "CartPole-v1", model="baseline", agent=agent, init_from=source)
    observations = torch.randn(16, 4)
    expected = compute_initial_log_probs(source, load_final_weights(source), observations)
    assert torch.equal(compute_initial_log_probs(target, load_initial_weights(target), observations), expected)
    assert RunDirectory(target).read_config().learner.inputs == expected_inputs
    assert f"have {agent}.inputs={expected_inputs}" in capsys.readouterr().out


def test_normalisation_inferred_without_config(source, tmp_path):
    weights_file = shutil.copy(source / "agent.safetensors", tmp_path)
    target = train_run(tmp_path, init_from=weights_file)
    assert RunDirectory(target).read_config().learner.inputs == "centred"
    assert list_policy_tensors(source) <= find_copied_tensors(source, target)


def test_dqn_inherits_normalisation(tmp_path):
    source = train_run(tmp_path / "source", "CartPole-v1", model="baseline", agent="vanilla_dqn")
    target = train_run(tmp_path / "target", "CartPole-v1", model="baseline", agent="dqn", init_from=source)
    assert "replayer.inputs.moments.mean" in find_copied_tensors(source, target)


def test_normalisation_requires_input_layer(tmp_path):
    source = train_run(tmp_path / "source", "CartPole-v1", model="baseline", agent="a2c")
    target = train_run(tmp_path / "target", "Acrobot-v1", model="baseline", init_from=source)
    assert RunDirectory(target).read_config().learner.inputs == "raw"


@pytest.mark.parametrize("settings", [{"ppo.inputs": "raw"}, {"model": "sr_rnd"}])
def test_conflicting_normalisation_is_rejected(source, tmp_path, settings):
    with pytest.raises(ValueError, match=r"trained with inputs=centred, but ppo with \w+ has inputs=raw"):
        train_run(tmp_path / "out", init_from=source, **settings)
    assert not (tmp_path / "out").exists()


def test_other_motivation_input_skips_weights(source, tmp_path):
    target = train_run(tmp_path, init_from=source, motivation={"input": "centred"})
    assert read_meta(target)["init_from"]["fresh"] == ["curiosity"]


def test_sweep_label_ignores_inherited_inputs(source, tmp_path):
    """The second trial has no source yet, which must not stop the first."""
    sweep_file = tmp_path / "grid.yaml"
    sweep_file.write_text(
        f"env: SparseMaze\npreset: smoke\nmodel: baseline\nsteps: 128\ntrials: 2\ninit_from: {source.parent}\n"
    )
    for _ in range(2):
        assert main(["sweep", str(sweep_file), "--index", "1", "--out", str(tmp_path / "runs")]) == 0
    assert len(list(tmp_path.glob("runs/SparseMaze/*"))) == 1
