"""Custom intrinsic rewards from a file, a script or an installed package."""

import functools
import runpy
import shutil
import sys

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from tests.support import (
    ROOT,
    compute_fingerprint,
    make_smoke_config,
    read_all_files,
    read_rows,
    start_cli,
    start_trial,
)
from wanderlust import (
    Experiment,
    Motivation,
    NetworkSettings,
    StandaloneBonus,
    check_motivation,
    load_config,
    register_model,
)
from wanderlust.api.motivation_checker import MotivationHarness, check_episode_boundaries
from wanderlust.cli import main
from wanderlust.config import model_registry
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.methods.rnd import RND
from wanderlust.utils.run_format import read_meta

EXAMPLE_PATH = ROOT / "examples" / "my_bonus.py"
RECURRENT_EXAMPLE_PATH = ROOT / "examples" / "my_recurrent_bonus.py"
TRAIN_ARGUMENTS = ["--env", "SparseMaze", "--model", "my_bonus", "--preset", "smoke", "--set", "run.threads=1"]


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """The working directory, which holds a copy of the example and has spaces and brackets in its name."""
    directory = tmp_path / "my work [1]"
    directory.mkdir()
    shutil.copy(EXAMPLE_PATH, directory)
    monkeypatch.chdir(directory)
    yield directory
    sys.modules.pop("my_bonus", None)


@pytest.fixture
def recurrent_class():
    return runpy.run_path(RECURRENT_EXAMPLE_PATH)["RecurrentPredictionError"]


def run_with_example(*arguments):
    return main([*arguments, "--import", "my_bonus.py"])


def run_trial(output_directory, model, step_count=32, rollout_length=8, **overrides):
    overrides |= {"model": model, "steps": step_count, "ppo.rollout": rollout_length}
    config = make_smoke_config(output_directory, **overrides)
    return Experiment(config).run()


def register_custom_model(name="custom", **members):
    """Register a subclass of `Motivation` with the class attributes `members` under `name`."""
    return register_model(name)(type("Custom", (Motivation,), {"price": lambda self, batch: batch.first} | members))


def make_network_members(output_count, **members):
    """Return the class attributes of a trainable `Motivation` with `output_count` outputs, updated with `members`."""

    def initialise_network(self, settings, context):
        Motivation.__init__(self, settings, context)
        self.network = torch.nn.Linear(1, output_count)
        self.network_alias = self.network
        self.register_buffer("history", torch.ones(int(torch.ones(()).item())))  # .item() fails on the meta device

    def compute_losses(self, batch):
        return {"loss": self.network.weight.sum(), "constant": 0.5}

    return {"__init__": initialise_network, "Settings": NetworkSettings, "losses": compute_losses} | members


def extend_history(self, batch):
    self.history = torch.cat([self.history, self.history[:1]])


@pytest.mark.parametrize("example_path", [EXAMPLE_PATH, RECURRENT_EXAMPLE_PATH], ids=lambda path: path.stem)
def test_manual_quotes_example(example_path):
    assert example_path.read_text() in (ROOT / "docs" / "bonuses.md").read_text(encoding="utf-8")


@pytest.mark.usefixtures("example_directory")
def test_example_passes_checker(capsys):
    assert EXAMPLE_PATH.read_text().count("\n") < 40
    assert run_with_example("list", "my_bonus") == 0
    assert "Dimension of the autoencoder" in capsys.readouterr().out
    check_motivation("my_bonus", settings={"code": 8, "encoder": "tiny"})


@pytest.mark.usefixtures("forked_jobs")
def test_example_works_in_all_commands(example_directory, capfd):
    for step_count in ("128", "256"):
        assert run_with_example(*TRAIN_ARGUMENTS, "--steps", step_count, "--out", "resumed") == 0
    sweep_path = example_directory / "grid.yaml"
    sweep_path.write_text("env: SparseMaze\npreset: smoke\nsteps: 256\nmodel: [my_bonus, my_bonus*count]")
    assert run_with_example("sweep", str(sweep_path), "--out", "sweep", "--jobs", "2") == 0
    (resumed_directory,) = example_directory.glob("resumed/*/ppo-my_bonus-smoke/seed-0")
    (sweep_directory,) = example_directory.glob("sweep/*/ppo-my_bonus-smoke/seed-0")
    assert compute_fingerprint(resumed_directory) == compute_fingerprint(sweep_directory)
    assert float(read_rows(sweep_directory / "updates.csv")[0]["bonus_raw"]) > 0
    assert run_with_example("test", "sweep", "--episodes", "1") == 0

    model_registry._custom_models.clear()
    assert main(["plot", "sweep", "--output", "plot.png"]) == 0
    assert main(["test", "sweep"]) == 2
    assert "--import" in capfd.readouterr().err


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("motivation.code=0", "code must be greater than or equal to 1"),
        ("motivation.cod=4", "Did you mean motivation.code"),
    ],
)
def test_custom_settings_are_validated(assignment, message, capsys):
    assert run_with_example(*TRAIN_ARGUMENTS, assignment) == 2
    assert message in capsys.readouterr().err


def test_source_change_is_recorded(example_directory, capsys):
    assert run_with_example(*TRAIN_ARGUMENTS, "--steps", "128", "--trials", "2", "--jobs", "1") == 0
    (example_directory / "my_bonus.py").write_text(EXAMPLE_PATH.read_text() + "# edited\n")
    assert run_with_example(*TRAIN_ARGUMENTS, "--steps", "128") == 0
    assert "finished with different source code for my_bonus" in capsys.readouterr().out
    assert run_with_example(*TRAIN_ARGUMENTS, "--steps", "256") == 0
    changes = read_meta(next(example_directory.rglob("seed-0")))["changes"]
    assert changes[0]["changed"][0].startswith("the code of my_bonus ")
    assert run_with_example("table", "runs") == 0
    assert "different versions of your own code" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"price": lambda self, batch: batch.first.sum()}, r"Custom.price must return a tensor of shape \(80,\)"),
        ({"Settings": NetworkSettings}, "has no trainable parameters"),
        (make_network_members(1, Settings=Motivation.Settings), "such as network.weight, but no optimiser settings"),
        (make_network_members(1, losses=Motivation.losses), "must implement losses"),
        (make_network_members(1, losses=lambda self, batch: self.network.weight.sum()), "must return a dict"),
        (make_network_members(1, losses=lambda self, batch: {"error": 1}), 'with the key "loss"'),
        (make_network_members(1, losses=lambda self, batch: {"loss": self.network.weight}), "a scalar for loss"),
        (make_network_members(1, diagnose=lambda self, batch: {"a,b": 1}), "only letters"),
        (make_network_members(1, observe=extend_history), "buffer history of Custom changed its shape"),
        ({"remember": lambda self, batch: batch.once(lambda chunk: chunk.first)}, "lambda"),
    ],
)
def test_invalid_subclass_raises_until_fixed(members, message, tmp_path):
    register_custom_model(**members)
    with pytest.raises(ValueError, match=message):
        # batch.once accepts up to 16 distinct functions
        run_trial(tmp_path, "custom", step_count=80, rollout_length=20)
    is_trainable = "losses" in members and members["Settings"] is NetworkSettings
    register_custom_model(**make_network_members(2) if is_trainable else {})
    assert run_trial(tmp_path, "custom", step_count=80, rollout_length=20).steps == 80


def test_mismatched_class_leaves_run_unchanged(tmp_path):
    register_custom_model("icm", **make_network_members(1))
    run_trial(tmp_path, "icm")
    initial_files = read_all_files(tmp_path)
    register_custom_model("icm", **make_network_members(2))
    with pytest.raises(ValueError, match="is incompatible with the source code of icm"):
        run_trial(tmp_path, "icm", step_count=64)
    model_registry._custom_models.clear()  # `icm` is now the built-in model
    with pytest.raises(ValueError, match="icm is a custom class"):
        run_trial(tmp_path, "icm", step_count=64)
    assert read_all_files(tmp_path) == initial_files


def test_custom_defaults_override_presets():
    class Settings(RND.Settings):
        lr: float = 0.25
        sizes: list[int] | None = None

    register_custom_model(Settings=Settings)
    settings = load_config("Pong", "custom").motivation
    assert (settings.lr, settings.minibatch) == (0.25, 256)


def test_unserialisable_setting_raises():
    class Settings(RND.Settings):
        hidden: tuple[int, int] = (64, 64)

    with pytest.raises(ValueError, match=r"the setting hidden of custom needs .* a type that config.yaml can hold"):
        register_custom_model(Settings=Settings)


@pytest.mark.usefixtures("forked_jobs")
def test_local_class_is_sent_to_jobs(tmp_path):
    @register_model("local")
    class EpisodeStartReward(Motivation):
        class Settings(Motivation.Settings):
            reward: float = 0.5

        def price(self, batch):
            return self.settings.reward * batch.first.float()

    config = make_smoke_config(tmp_path, model="local", steps=128, trials=2, jobs=2, motivation={"reward": 8})
    results = Experiment(config).run_all()
    assert [read_rows(result.folder / "updates.csv")[0]["bonus_raw"] for result in results] == ["0.25", "0.25"]


def test_entry_points_load_independently(tmp_path):
    """A valid entry point needs no `--import`, and an invalid one only causes a warning."""
    dist_info = tmp_path / "plugin-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[wanderlust.models]\nplugin = plugin:Plugin\nbroken = missing:Model\n")
    (tmp_path / "plugin.py").write_text("from wanderlust.motivation.methods.rnd import RND\nclass Plugin(RND): pass\n")
    arguments = ["--env", "SparseMaze", "--model", "plugin", "--preset", "smoke", "--out", tmp_path]
    with start_cli(*arguments, env={"PYTHONPATH": str(tmp_path)}) as process:
        output = process.communicate()[0]
    assert process.returncode == 0
    assert "the model broken (missing:Model) did not load" in output


@pytest.mark.parametrize(
    ("import_target", "source", "message"),
    [
        ("missing.py", None, "must be an existing file"),
        ("no_such_package", None, "No module named"),
        ("random.py", "", "already has a module random"),
        ("typo.py", "def f(:\n", "typo.py, line 1"),
        ("raises.py", "\n1 / 0\n", "raises.py, line 2: ZeroDivisionError"),
        ("unnamed.py", "import wanderlust\n@wanderlust.register_model\nclass A: pass\n", "needs a name"),
        (
            "no_base_class.py",
            "import wanderlust\n@wanderlust.register_model('a')\nclass A: pass\n",
            "subclass of wanderlust.Motiv",
        ),
    ],
)
def test_invalid_import_reports_error(import_target, source, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if source is not None:
        (tmp_path / import_target).write_text(source)
    assert main(["list", "--import", import_target]) == 2
    assert message in capsys.readouterr().err


def test_duplicate_model_name_raises():
    register_model("duplicate")(RND)
    with pytest.raises(ValueError, match="another name"):
        register_model("dupli_cate")(type("Other", (RND,), {}))


@pytest.mark.usefixtures("recurrent_class")
def test_recurrent_example_passes_checker():
    check_motivation("foresight", settings={"encoder": "tiny"})


@pytest.mark.usefixtures("recurrent_class")
def test_recurrent_example_resumes_exactly(tmp_path):
    run_trial(tmp_path / "resumed", "foresight", 32, motivation={"sequence": 5})
    resumed_result = run_trial(tmp_path / "resumed", "foresight", 96, motivation={"sequence": 5})
    uninterrupted_result = run_trial(tmp_path / "uninterrupted", "foresight", 96, motivation={"sequence": 5})
    assert compute_fingerprint(resumed_result.folder) == compute_fingerprint(uninterrupted_result.folder)


@pytest.mark.usefixtures("recurrent_class")
@pytest.mark.parametrize(
    ("attribute", "faulty_implementation"),
    [
        ("by_time", lambda batch, rows: rows.unflatten(0, (-1, batch.length)).transpose(0, 1)),
        ("first", property(lambda batch: torch.from_numpy(batch.records["first"] & (batch.length == 1)))),
    ],
)
def test_checker_detects_state_leak(monkeypatch, attribute, faulty_implementation):
    monkeypatch.setattr(Transitions, attribute, faulty_implementation)
    with pytest.raises(AssertionError, match="across episode boundaries"):
        check_episode_boundaries(functools.partial(MotivationHarness, "foresight", {"encoder": "tiny"}))


def test_checker_accepts_burn_in(recurrent_class, monkeypatch):
    def compute_losses(motivation, batch):
        return {"loss": batch.by_time(motivation.price(batch))[3:].mean()}

    monkeypatch.setattr(recurrent_class, "price", lambda self, batch: batch.next_observations.float().mean((1, 2, 3)))
    monkeypatch.setattr(recurrent_class, "losses", compute_losses)
    check_episode_boundaries(functools.partial(MotivationHarness, "foresight", {"encoder": "tiny"}))


def test_unwritten_recurrent_state_raises(recurrent_class, monkeypatch):
    monkeypatch.setattr(recurrent_class, "remember", Motivation.remember)
    with pytest.raises(ValueError, match=r"Call write\(batch, states\) in remember"):
        check_motivation("foresight", settings={"encoder": "tiny"})


def test_trial_provides_extrinsic_rewards():
    register_custom_model(price=lambda self, batch: batch.rewards.abs())
    with start_trial(make_smoke_config(env="Pendulum-v1", model="custom")) as trial:
        (update,) = trial.run_iteration()["updates"]
        assert update["bonus_raw"] == pytest.approx(-trial.rollout.outcomes["reward"].mean())


def test_standalone_provides_extrinsic_rewards():
    register_custom_model(price=lambda self, batch: batch.rewards.abs())
    standalone = StandaloneBonus("custom", Discrete(2), Discrete(2), 2, device="cpu")
    zeros = np.zeros((8, 2), int)
    with pytest.raises(ValueError, match="pass rewards"):
        standalone.update(zeros, zeros, zeros, zeros)
    extrinsic_rewards = np.arange(16).reshape(8, 2)
    intrinsic_rewards = standalone.update(zeros, zeros, zeros, zeros, extrinsic_rewards)
    assert intrinsic_rewards / intrinsic_rewards[0, 1] == pytest.approx(extrinsic_rewards)
