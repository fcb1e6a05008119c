"""Grid indexing, and the expansion of sweep files into labelled trials."""

import itertools
import json
import random

import pytest

from tests.support import ROOT
from wanderlust.config.overrides import make_overrides
from wanderlust.experiment.result import read_finished_result
from wanderlust.launch import grid
from wanderlust.launch.sweep import Sweep
from wanderlust.storage.run_directory import RunDirectory


def load_sweep(tmp_path, text):
    (tmp_path / "grid.yaml").write_text(text)
    return Sweep(tmp_path / "grid.yaml", {})


def expand_grid(node):
    """Reference implementation: return all points of `node` in index order."""
    options = [
        [choice for item in value for choice in (expand_grid(item) if isinstance(item, dict) else [item])]
        for value in node.values()
    ]
    return [dict(zip(node, reversed(choices), strict=True)) for choices in itertools.product(*reversed(options))]


def sample_grid(rng, counter, depth):
    def sample_value():
        return sample_grid(rng, counter, depth - 1) if depth and rng.random() < 0.3 else next(counter)

    return {key: [sample_value() for _ in range(rng.randint(1, 3))] for key in "abc"[: rng.randint(1, 3)]}


@pytest.mark.parametrize("seed", range(30))
def test_get_point_matches_reference(seed):
    node = sample_grid(random.Random(seed), itertools.count(), depth=2 if seed < 5 else 1)
    points = expand_grid(node)
    assert grid.count_points(node) == len(points) == len(set(map(json.dumps, points)))
    for index in random.Random(seed).sample(range(len(points)), min(len(points), 50)):
        assert grid.get_point(node, index) == grid.get_point(node, index + 3 * len(points)) == points[index]


def test_nested_grid_example():
    agents = [{"name": ["DQN", "Double"]}, {"name": ["Maxmin", "Averaged"], "k": list(range(2, 10))}]
    node = {"agent": agents, "lr": [1, 2, 3, 4, 5]}
    assert grid.count_points(node) == 90
    assert {index: grid.get_point(node, index - 1) for index in (3, 4, 19, 91)} == {
        3: {"agent": {"name": "Maxmin", "k": 2}, "lr": 1},
        4: {"agent": {"name": "Averaged", "k": 2}, "lr": 1},
        19: {"agent": {"name": "DQN"}, "lr": 2},
        91: {"agent": {"name": "DQN"}, "lr": 1},
    }


def test_seed_varies_slowest(tmp_path):
    sweep = load_sweep(tmp_path, "env: [Venture, Gravitar]\nmodel: [baseline, icm]\npreset: smoke\ntrials: 2")
    assert [(index, trial.env.id, trial.label, trial.run.seed) for index, trial in sweep.trials.items()] == [
        (index, env_id, f"ppo-{model}-smoke", seed)
        for index, (seed, model, env_id) in enumerate(
            itertools.product((0, 1), ("baseline", "icm"), ("Venture", "Gravitar")), start=1
        )
    ]
    assert sweep.get_trial(11).directory == sweep.trials[3].directory.with_name("seed-2")


def test_labels_are_stable_when_grid_grows(tmp_path):
    small_sweep = load_sweep(
        tmp_path, "env: Pong\npreset: paper\nmodel: [baseline, {model: cnd, motivation: {target: stdim}}]"
    )
    extended_sweep = load_sweep(
        tmp_path,
        "ppo: {lr: [3e-4, 1e-4]}\nenv: Pong\npreset: paper\n"
        "model: [{model: cnd, motivation: {target: [vicreg, stdim]}}, baseline]",
    )
    assert [point.label for point in small_sweep.points] == [
        "ppo-baseline-paper",
        "ppo-cnd-paper,motivation.target=stdim",
    ]
    assert extended_sweep.points[2].label == "ppo-cnd-paper,motivation.target=stdim,ppo.lr=0.0003"
    assert len(extended_sweep.points) == 6
    assert all(point in extended_sweep.points for point in small_sweep.points)


def test_truncated_labels_are_distinct(tmp_path):
    sweep = load_sweep(tmp_path, f"env: Pong\nname: {'x' * 150}\nppo: {{lr: [0.1, 0.2]}}")
    assert len({point.directory for point in sweep.points}) == 2
    assert len(sweep.points[0].label) == 120


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: Pong\nppo:\n  gamma: [0.5, 2]", "point 2: .*line 3: ppo.gamma must be"),
        ("env: Pong\nmodel: [rnd, baseline]\nmotivation.lr: 0.1", "point 2: .*does not apply to the model baseline"),
        ("env: [Pong, pong]", "indices 1 and 2 .* have the same run directory"),
        ("env: Pong\nseed: [0, 1]\ntrials: 2", "have the same run directory"),
        ("env: []", "0 points"),
        ("".join(f"key{index}: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]\n" for index in range(30)), "points, and a sweep needs"),
        (f"env: Pong\ntrials: 10000\nppo.epochs: {list(range(1, 12))}", "110,000 trials"),
    ],
    ids=range(7),
)
def test_invalid_grid_is_rejected(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_sweep(tmp_path, text)


@pytest.mark.parametrize(("sweep_name", "trial_count"), [("snd2023", 150), ("rnd2018", 36)])
def test_published_sweeps_are_valid(sweep_name, trial_count):
    assert len(Sweep(ROOT / "sweeps" / f"{sweep_name}.yaml", {}).trials) == trial_count


def test_results_sweep_matches_stored_runs():
    trials = Sweep(ROOT / "sweeps" / "results.yaml", make_overrides({"out": ROOT / "results"})).trials.values()
    assert {trial.directory for trial in trials} == set(ROOT.glob("results/*/*/seed-*"))
    for trial in trials:
        RunDirectory(trial.directory).check_config(trial)
        assert read_finished_result(trial)
