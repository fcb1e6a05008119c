import html
import re
import shlex
from pathlib import Path

import pytest

from wanderlust.cli import main


def render_report_text(*directories):
    assert main(["report", *map(str, directories), "--output", "page.html"]) == 0
    return html.unescape(re.sub(r'src="[^"]*"', "", Path("page.html").read_text(encoding="utf-8")))


def extract_config_paths(page):
    return [shlex.split(command)[2] for command in re.findall(r"<pre>(wanderlust .*)</pre>", page)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


def test_report_redacts_absolute_paths(make_checkpointed_run, tmp_path):
    env_settings = {
        "eval_levels": [str(tmp_path / "secret client" / "posix.txt"), "C:\\Users\\secret one\\windows.txt"]
    }
    corrupt_run = make_checkpointed_run(
        [1], output_directory="secret directory/first", state="failed", env=env_settings
    )
    (corrupt_run / "agent.safetensors").write_text("not weights")
    make_checkpointed_run([1], output_directory="secret directory/second")
    for model in ("a", "b"):
        make_checkpointed_run(
            [1], model, output_directory="secret directory/second", label=f"level=/secret/{model}/x.txt,lr/2"
        )
    page = render_report_text(tmp_path / "secret directory/first", "../secret directory/second")
    assert "secret" not in page
    assert tmp_path.name not in page
    assert "first/Venture/rnd/seed-0 is unfinished" in page
    assert "first/Venture/rnd/seed-0 could not be played" in page
    assert "env.eval_levels: [posix.txt, windows.txt]" in page
    assert all(
        f"<td>{label}</td>" in page for label in ("rnd (first/*/rnd)", "level=x.txt,lr/2", "level=x.txt,lr/2 (2)")
    )
    assert [(tmp_path / "secret directory" / path).exists() for path in extract_config_paths(page)] == [True] * 4


def test_command_is_relative_to_cwd(make_checkpointed_run, tmp_path):
    make_checkpointed_run([1], output_directory="cwd/old/runs")
    assert extract_config_paths(render_report_text(tmp_path / "cwd/old/runs")) == [
        "old/runs/Venture/rnd/seed-0/config.yaml"
    ]


def test_home_directory_is_redacted(make_checkpointed_run, tmp_path, monkeypatch):
    make_checkpointed_run([1], output_directory="alice/runs")
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "alice")
    monkeypatch.chdir(tmp_path)
    assert extract_config_paths(render_report_text(tmp_path)) == ["runs/Venture/rnd/seed-0/config.yaml"]
