"""The TensorBoard and Weights & Biases loggers."""

import json
import sys

import pytest

from tests.experiment.helpers import train_smoke_run
from tests.support import compute_fingerprint, read_rows
from wanderlust.experiment.recording.loggers import TensorBoardLogger

BASELINE = {"model": "baseline"}
LEVELDB_HEADER_BYTES = 7  # the size of the file header, and of each record header: checksum (4), length (2), type (1)


def read_entropies(run_directory):
    rows = read_rows(run_directory / "updates.csv")
    return [(int(row["step"]), pytest.approx(float(row["entropy"]))) for row in rows]


def read_wandb_history(path):
    """Return the logged values of each step in an offline W&B file, which is a LevelDB log."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = path.read_bytes()[LEVELDB_HEADER_BYTES:]
    history = []
    while len(data) > LEVELDB_HEADER_BYTES:
        record_end = LEVELDB_HEADER_BYTES + int.from_bytes(data[4:6], "little")
        record = Record.FromString(data[LEVELDB_HEADER_BYTES:record_end])
        data = data[record_end:]
        if values := {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}:
            history.append(values)
    return history


def test_tensorboard_purges_repeated_steps(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    settings = BASELINE | {"log": "tensorboard", "run.checkpoint_every": 128}
    run_directory = train_smoke_run(tmp_path, steps=384, **settings)
    max((run_directory / "checkpoints").iterdir()).unlink()
    train_smoke_run(tmp_path, steps=512, **settings)
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("entropy")] == read_entropies(run_directory)
    assert [event.value for event in events.Scalars("score")] == [0]


def test_wandb_uses_separate_run(tmp_path, monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "home"))
    try:
        caller_run = wandb.init(dir=tmp_path, settings=wandb.Settings(console="off", silent=True))
        run_directory = train_smoke_run(tmp_path, log="wandb", **BASELINE)
        assert wandb.run is caller_run
        caller_run.log({"caller_metric": 1})
        assert [key for key in dict(caller_run.summary) if not key.startswith("_")] == ["caller_metric"]
    finally:
        wandb.teardown()
    history = read_wandb_history(next(run_directory.glob("wandb/offline-run-*/*.wandb")))
    assert [(values["_step"], values["entropy"]) for values in history] == read_entropies(run_directory)


@pytest.fixture(scope="module")
def expected_fingerprint(tmp_path_factory):
    return compute_fingerprint(train_smoke_run(tmp_path_factory.mktemp("no_logger"), steps=256, **BASELINE))


@pytest.mark.parametrize("method_name", ["__init__", "write_scalars", "close"])
def test_logger_error_does_not_affect_run(tmp_path, monkeypatch, capsys, expected_fingerprint, method_name):
    def raise_error(*arguments):
        raise ConnectionError("no route")

    monkeypatch.setattr(TensorBoardLogger, method_name, raise_error)
    run_directory = train_smoke_run(tmp_path, steps=256, log="tensorboard", **BASELINE)
    assert capsys.readouterr().out.count("logging to tensorboard failed") == 1
    assert compute_fingerprint(run_directory) == expected_fingerprint


def test_missing_package_names_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ValueError, match="pip install wandb"):
        train_smoke_run(tmp_path, log=["wandb"])
