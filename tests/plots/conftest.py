import copy
import csv
import json
import statistics

import pytest

from tests.support import ROOT
from wanderlust.cli import main
from wanderlust.plots.analysis import runs
from wanderlust.utils.yaml_io import dump_document


@pytest.fixture(scope="session")
def parsed_results():
    return {}


@pytest.fixture(autouse=True)
def cached_results(parsed_results, monkeypatch):
    """Cache the parsed files of results/, which many tests read and none modifies. Logs are still validated."""

    def add_cache(read_file):
        def read_cached(path, *arguments):
            if not path.resolve().is_relative_to(ROOT.resolve() / "results"):
                return read_file(path, *arguments)
            cache_key = path.resolve(), repr(arguments)
            if cache_key not in parsed_results:
                parsed_results[cache_key] = read_file(path, *arguments)
            return copy.copy(parsed_results[cache_key])

        return read_cached

    monkeypatch.setattr(runs, "read_log", add_cache(runs.read_log))
    monkeypatch.setattr(runs, "read_document", add_cache(runs.read_document))


def write_run(directory, config, meta, logs):
    """Create a run in `directory`. `logs` maps each log's name to its CSV lines."""
    directory.mkdir(parents=True)
    config = {"format": 1, "agent": "ppo", "preset": "quick"} | config
    (directory / "config.yaml").write_text(dump_document(config), encoding="utf-8")
    (directory / "meta.json").write_text(json.dumps({"format": 1} | meta))
    for name, lines in logs.items():
        (directory / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return directory


@pytest.fixture
def make_run(tmp_path):
    """A factory for runs without a checkpoint, with one episode of 10 steps and 6 seconds for each of `scores`."""

    def write_synthetic_run(
        scores,
        model="rnd",
        *,
        seed=0,
        env_id="MontezumaRevenge",
        rooms=(1,),
        label=None,
        protocol="snd2023",
        output_directory="runs",
        lr=0.1,
        state="finished",
        env=None,
        meta=None,
    ):
        config = {
            "model": model,
            "ppo": {"lr": lr},
            "env": {"id": env_id, "protocol": protocol} | (env or {}),
            "run": {"name": label, "seed": seed},
        }
        episode_rows = [
            f"{10 * number},{6 * number},0,{score},{int(score > 0)},0.5,10,1,0"
            for number, score in enumerate(scores, 1)
        ]
        last_episode = max(len(scores), 1)
        logs = {
            "episodes": ["step,seconds,env,score,reward,intrinsic,length,rooms,truncated", *episode_rows],
            "updates": [
                "step,seconds,rooms_total,entropy",
                f"{10 * last_episode},{6 * last_episode},{len(rooms) or ''},1.5",
            ],
            "rooms": ["step,room", *(f"{100 * (seed + 1) * number},{room}" for number, room in enumerate(rooms, 1))],
            "visits": ["room,x,y,steps", *(f"{room},{x},{2 * x},{7 + x}" for room in rooms for x in (0, 1))],
        }
        directory = tmp_path / output_directory / env_id / f"{model}-{len(label or '')}" / f"seed-{seed}"
        return write_run(directory, config, {"state": state} | (meta or {}), logs)

    return write_synthetic_run


@pytest.fixture
def make_checkpointed_run(tmp_path):
    """A factory for runs whose logs are validated, with one environment and a 10-step episode for each of `scores`.

    `evaluations` maps a step to the score on each level. `total_steps` and `checkpoint_step` default to the last step.
    """

    def write_checkpointed_run(
        scores,
        model="rnd",
        *,
        seed=0,
        env_id="Venture",
        rollout_length=10,
        evaluations=None,
        eval_every=None,
        total_steps=None,
        checkpoint_step=None,
        label=None,
        output_directory="runs",
        state="finished",
        env=None,
        meta=None,
    ):
        last_step = 10 * len(scores)
        checkpoint_step = checkpoint_step or last_step
        config = {
            "model": model,
            "ppo": {"rollout": rollout_length},
            "env": {"id": env_id, "count": 1, "max_steps": None} | (env or {}),
            "run": {
                "name": label or model,
                "seed": seed,
                "steps": total_steps or last_step,
                "out": str(tmp_path / output_directory),
                "eval_every": eval_every,
                "eval_episodes": 1,
            },
        }
        final_score = statistics.fmean(scores[: checkpoint_step // 10][-100:])
        meta = {"state": state, "step": checkpoint_step, "score": final_score} | (meta or {})
        episode_rows = [f"{10 * number},{number},0,{score:.7g},0,10,0" for number, score in enumerate(scores, 1)]
        logs = {
            "episodes": ["step,seconds,env,score,reward,length,truncated", *episode_rows],
            "updates": [
                "step,seconds",
                *(f"{step},1" for step in range(rollout_length, last_step + 1, rollout_length)),
            ],
            "rooms": ["step,room"],
        }
        if evaluations:
            logs["evaluations"] = ["step,seconds,level,score"] + [
                f"{step},1,{level},{score}" for step, levels in evaluations.items() for level, score in levels.items()
            ]
        return write_run(tmp_path / output_directory / env_id / model / f"seed-{seed}", config, meta, logs)

    return write_checkpointed_run


@pytest.fixture
def read_table(tmp_path):
    """A function that runs the `table` or `status` command, and returns the comma-separated `columns` of its CSV."""

    def read_columns(directory, table_name, columns, *flags):
        output_path = tmp_path / "table.csv"
        command = ["status"] if table_name == "status" else ["table", "--kind", table_name]
        assert main([*command, str(directory), "--output", str(output_path), *flags]) == 0
        rows = csv.DictReader(output_path.read_text().splitlines())
        return [tuple(parse_cell(row[name]) for name in columns.split(", ")) for row in rows]

    return read_columns


def parse_cell(text):
    try:
        return round(float(text), 3)
    except ValueError:
        return text
