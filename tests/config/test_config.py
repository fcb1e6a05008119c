import json

import pytest

from tests.support import METHODS, make_smoke_config
from wanderlust import Experiment, Motivation, load_config, register_model
from wanderlust.config.builtin_models import MODELS
from wanderlust.config.config import sanitise_name
from wanderlust.experiment.setup.preflight import check_feasibility

YAML_TEXT = (
    "env:\n  id: Venture\nmodel: rnd\nppo:\n  lr: 1e-4\n  clip: .2\nmotivation:\nrun:\n  steps: 2M\n  name: é 実\n"
)
EXPECTED_VALUES = {
    "env": "Venture",
    "model": "rnd",
    "ppo": {"lr": 1e-4, "clip": 0.2},
    "steps": 2_000_000,
    "name": "é 実",
}


def load_from_file(tmp_path, content, **overrides):
    path = tmp_path / "my [new] 設定.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(config=path, **overrides)


@pytest.mark.parametrize(
    "content",
    [
        *(
            YAML_TEXT.encode(encoding)
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        YAML_TEXT.replace("\n", "\r\n"),
        YAML_TEXT.replace("\n", "\r"),
        YAML_TEXT.replace("1e-4", "'1e-4'").rstrip(),
        "%YAML 1.2\n---\n" + YAML_TEXT.replace("motivation:", "motivation: {}  # an empty section"),
        YAML_TEXT.replace("ppo:\n  lr: 1e-4\n  clip", "ppo.lr: 1e-4\nppo.clip"),
        YAML_TEXT.replace("  lr: 1e-4", "  <<: {lr: 1e-4, clip: 0.9}"),
        json.dumps(EXPECTED_VALUES, indent="\t"),
    ],
    ids=range(13),
)
def test_file_encodings_and_syntax_variants(tmp_path, content):
    assert load_from_file(tmp_path, content) == load_config(**EXPECTED_VALUES)


def test_override_precedence(tmp_path):
    assert load_from_file(tmp_path, "", env="Pong", preset="paper").ppo.gamma == 0.998
    assert load_from_file(tmp_path, "model: baseline", env="Pong", preset="paper").ppo.gamma == 0.99
    assert load_from_file(tmp_path, "model: baseline", env="Gravitar", preset="paper").ppo.gamma == 0.998
    assert load_from_file(tmp_path, "ppo: {gamma: 0.5}", env="Pong", preset="paper").ppo.gamma == 0.5
    assert load_from_file(tmp_path, "ppo: {gamma: 0.5}", env="Pong", **{"ppo.gamma": 0.25}).ppo.gamma == 0.25


@pytest.mark.parametrize("steps", ["2M", "2m", "2000k", "2e6", "2_000_000", 2e6, "0.002B", " 2 M "])
def test_step_count_formats(steps):
    assert load_config("Pong", steps=steps).run.steps == 2_000_000


@pytest.mark.parametrize("name", ["SR_RND", "sr-rnd", "Sr Rnd", "srrnd"])
def test_model_name_normalisation(name):
    assert load_config("private eye", name, "PAPER").label == "ppo-sr_rnd-paper"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ppo:\n  epochs: 2\n  lrr: 1", r"line 3: unknown setting ppo.lrr. Did you mean ppo.lr\?"),
        ("\nentropy: 1", r"line 2: unknown setting entropy. Did you mean ppo.entropy\?"),
        ("pop:\n  lr: 1", "line 2: unknown setting pop.lr. Did you mean ppo.lr"),
        ("ppo:\n  lr: 1\n  lr: 2", 'line 3: .*duplicate key "lr"'),
        ("steps: 1\nrun:\n  steps: 2", "line 3: run.steps is set twice, first in .* line 1"),
        ("ppo:\n  gamma: 1.5", "line 2: ppo.gamma must be less than or equal to 1, got 1.5"),
        ("ppo:\n  lr: .nan", "line 2: ppo.lr must be"),
        ("ppo:\n  lr: 1e999", "line 2: ppo.lr must be a finite number"),
        ("ppo:\n  epochs: true", "line 2: ppo.epochs must be a valid integer"),
        ("ppo:\n  standardise: no", "line 2: ppo.standardise must be a valid boolean"),
        ("steps: 1.5", "line 1: run.steps must be a valid integer"),
        ("steps: lots", "line 1: run.steps must be an integer"),
        ("seed: -1", "line 1: run.seed must be greater than or equal to 0"),
        ("trials: 1000000", "line 1: run.trials must be less than or equal to 10000"),
        ("model: rdn", r"line 1: unknown model 'rdn'. Did you mean rnd\?"),
        ("model: snd_std\nmotivation: {target: barlow}", "line 2: snd_std means motivation.target=stdim"),
        ("motivation: {input: raw, warmup: 5}", "motivation.warmup has no effect"),
        ("ppo: 3", "line 1: ppo is a section"),
        ("ppo:\n\tlr: 1", "line 2: not valid YAML.*Use plain spaces"),
        ("a: 1\n---\nb: 2", "not valid YAML"),
        ("- 1", "must contain a mapping"),
        ("format: 2", "has format 2"),
        ("seed: !!python/object/apply:os.getpid []", "line 1: .*constructor for the tag"),
        ("seed: " + "9" * 5000, "not valid YAML.*digits"),
        (b"name: caf\xe9", "line 1: this is not UTF-8"),
        ("#" * 300_000, "larger than the limit"),
        ("a: " + "[" * 600, "nested more than 16 deep"),
        ("a: &a [*a]", "nested more than 16 deep"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "more than 10,000 values",
        ),
    ],
    ids=range(29),
)
def test_invalid_file_error(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_from_file(tmp_path, text, env="Pong")


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pong", {"env.count": 60_000, "ppo.rollout": 10_000}, "GB of memory.*Lower env.count"),
        ("Pong", {"env.frame_size": 16, "ppo.encoder": "nature"}, "too small for the encoder"),
        ("Pong", {"device": "cuda:99"}, "no usable device cuda:99"),
        ("Pendulum-v1", {"agent": "dqn"}, "needs discrete actions"),
        ("CartPole-v1", {"model": "snd_std"}, "needs images"),
        ("CartPole-v1", {"model": "dop"}, "needs images"),
        ("CartPole-v1", {"ppo.encoder": "wide"}, "need the encoder mlp"),
    ],
)
def test_infeasible_config_writes_nothing(tmp_path, env, settings, message):
    with pytest.raises(ValueError, match=message):
        Experiment(make_smoke_config(tmp_path, env, **settings)).run()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["paper", "rnd2018", "quick"])
def test_every_model_is_feasible(preset, monkeypatch):
    monkeypatch.setattr("wanderlust.experiment.setup.preflight.get_usable_memory", lambda: 16 * 10**9)
    for overrides in METHODS.values():
        config = load_config("MontezumaRevenge", preset=preset, device="cpu", **overrides)
        check_feasibility(config)
        assert config.ppo.rollout == 128


@pytest.mark.parametrize(
    ("env", "method", "scale"),
    [
        *[
            ("Venture", "cnd", 0.25),
            ("Venture", "snd_std", 0.25),
            ("Solaris", "snd_std", 0.5),
            ("Gravitar", "snd_std", 1),
        ],
        *[("Pitfall", "snd_v", 0.5), ("Pitfall", "barlow", 1), ("Pitfall", "vinv", 0.25), ("montezuma", "vinv", 0.5)],
        *[("Pitfall", "fed_ref", 0.1), ("Pitfall", "rnd", 1)],
    ],
)
def test_paper_preset_scale(env, method, scale):
    assert load_config(env, preset="paper", **METHODS[method]).motivation.scale == scale


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a/b:c", "a_b_c"),
        ("..", "_"),
        ("../up", "_up"),
        ("NUL", "_NUL"),
        ("実験 [1]", "実験 [1]"),
        ("語" * 100, "語" * 66),
    ],
)
def test_sanitise_name(name, expected):
    assert sanitise_name(name) == expected


@pytest.mark.parametrize("agent", ["ppo", "rainbow"])
def test_atari_scaling_is_uniform(agent):
    register_model("custom_model")(type("CustomModel", (Motivation,), {}))
    names = [name for name, spec in MODELS.items() if spec.is_standalone or (spec.make_agent and agent == "ppo")]
    sections = [load_config("Venture", name, agent=agent).motivation for name in [*names, "custom_model", "e3b*rnd"]]
    scalings = {(section.scaling, section.scale, section.square_bonus) for section in sections}
    assert scalings == {("recent", 2, True) if agent == "ppo" else ("deviation", 0.3, False)}


def test_name_is_parsed_as_string(tmp_path):
    assert load_from_file(tmp_path, "name: 2026-01-31", env="Pong").label == "2026-01-31"
    assert load_from_file(tmp_path, json.dumps({"name": "🗝"}), env="Pong").label == "🗝"
