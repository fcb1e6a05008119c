"""Describes an agent's checkpoint keys and shapes, in the format of tests/stored/checkpoint_keys.yaml."""

import collections
import re

from tests.support import AGENTS, METHODS, ROOT, make_smoke_config, start_trial

MANIFEST_PATH = ROOT / "tests" / "stored" / "checkpoint_keys.yaml"
_ADAM_KEYS = {"step", "exp_avg", "exp_avg_sq"}
_SCHEDULE = {"schedule": "linear", "schedule_steps": 100, "schedule_end": 0.5}

# Every agent, every model, and the settings that add further modules.
CASES = {
    **{name: {"env": env, "agent": name, "model": "baseline"} for name, env in AGENTS.items()},
    **{f"ppo with {name}": {"env": "SparseMaze", **settings} for name, settings in METHODS.items()},
    "go_explore": {"env": "SparseMaze", "agent": "go_explore"},
    "ppo with a sum": {"env": "CartPole-v1", "model": "count+rnd", "motivation": _SCHEDULE},
    "ppo with scenes": {"env": "SparseMaze", "model": "pixel_count", "motivation.scenes": 2},
    "ppo with lstm": {"env": "CartPole-v1", "model": "baseline", "ppo": {"memory": "lstm", "inputs": "bounded"}},
    "ppo with continuous actions": {"env": "Pendulum-v1", "model": "baseline"},
    "ppo with several players": {"env": "Collect-v0", "model": "baseline"},
    "dqn with images and rnd": {"env": "SparseMaze", "agent": "dqn", "model": "rnd"},
}


def describe_checkpoint(case):
    """Map each section of the training state of `CASES[case]` to {parent key: "leaf shape, leaf shape"}."""
    settings = {"env.count": 2, "env.max_steps": 8} | CASES[case]
    learner_settings = make_smoke_config(**settings).learner
    overrides = {"rollout": 16, "warmup": 0, "epochs": 1}
    agent_name = settings.get("agent", "ppo")
    settings |= {f"{agent_name}.{key}": value for key, value in overrides.items() if hasattr(learner_settings, key)}
    with start_trial(make_smoke_config(**settings)) as trial:
        trial.run_iteration()  # an optimiser has no state before its first step
        state = trial.state_dict()["agent"]

    sections = collections.defaultdict(dict)
    for name, tensor in state["weights"].items():
        sections[f"weights/{name.partition('.')[0]}"][name] = _format_shape(tensor)
    for name, component in state["learners"].items():
        sections[f"learners/{name}"] = dict(_iterate_leaves(component, ""))
    return {name: _group_by_parent(leaves) for name, leaves in sections.items()}


def _iterate_leaves(value, key):
    """Yield (key, shape) for each leaf of `value`. Only optimisers have shapes; others depend on the episodes."""
    if isinstance(value, dict) and value.keys() == _ADAM_KEYS:
        yield key, _format_shape(value["exp_avg"])
    elif isinstance(value, dict) and not any(str(name).isdecimal() for name in value):
        for name, item in value.items():
            yield from _iterate_leaves(item, f"{key}/{name}" if key else name)
    else:
        yield key, ""


def _format_shape(tensor):
    return "x".join(map(str, tensor.shape)) or "scalar"


def _group_by_parent(leaves):
    groups = collections.defaultdict(list)
    for key, shape in sorted(leaves.items()):
        parent, leaf = re.fullmatch(r"(?:(.*)[./])?(.*)", key).groups("")
        groups[parent].append(f"{leaf} {shape}".strip())
    return {parent: ", ".join(entries) for parent, entries in groups.items()}
