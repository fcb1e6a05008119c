"""Groups the settings that `list NAME` prints under headings."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from wanderlust.agents.on_policy.settings import DEMONSTRATION_KEYS

COMMON_HEADING = "Common settings"

# Headings in print order, each with glob patterns of dotted keys. `agent` stands for the agent's section.
# The last matching pattern decides a key's heading, except that the common settings take precedence.
# Every section has a catch-all pattern, so a new setting needs no entry here.
GROUP_PATTERNS = {
    COMMON_HEADING: (
        "env.id env.count run.steps run.seed run.trials run.device run.eval_every "
        "agent.lr agent.alpha agent.gamma agent.rollout agent.minibatch agent.epochs agent.entropy agent.epsilon "
        "agent.capacity agent.encoder motivation.scale motivation.lr motivation.target"
    ),
    "Environment": "env.*",
    "Learning algorithm": "agent.*",
    "Networks": (
        "agent.inputs agent.width agent.depth agent.head_* agent.memory* agent.separate agent.dueling agent.critics"
    ),
    "Replay buffer": "agent.warmup agent.update_every agent.updates agent.prioritised agent.augment",
    "Self-imitation learning": "agent.imitation_*",
    "Exploration phase": (
        "agent.search_steps agent.cells agent.selection agent.try_steps agent.repeat agent.longest_wait "
        "agent.thrift_after agent.archive_bytes"
    ),
    "Learning from a demonstration": " ".join(f"agent.{name}" for name in ("path", *DEMONSTRATION_KEYS)),
    "Adversary": "agent.adversary_*",
    "Intrinsic reward model": "motivation.*",
    "Intrinsic reward scaling": (
        "agent.bonus_* motivation.scaling motivation.square_bonus motivation.excess motivation.schedule*"
    ),
    "Run": "run.*",
    "Evaluation": "*.eval_* agent.greedy",
    "Checkpoints": "run.*checkpoint*",
    "Hardware and parallelism": "env.workers env.timeout run.jobs run.threads run.precision run.cuda_graphs",
}


def group_keys(keys: Iterable[str], agent: str) -> dict[str, list[str]]:
    """Return the dotted `keys` by heading, without empty groups. `agent` is the name of the agent's section."""
    groups: dict[str, list[str]] = {heading: [] for heading in GROUP_PATTERNS}
    for key in keys:
        section, _, name = key.partition(".")
        groups[_find_heading(f"agent.{name}" if section == agent else key)].append(key)
    return {heading: group for heading, group in groups.items() if group}


def _find_heading(key: str) -> str:
    headings = [
        heading
        for heading, patterns in GROUP_PATTERNS.items()
        if any(fnmatchcase(key, pattern) for pattern in patterns.split())
    ]
    return COMMON_HEADING if COMMON_HEADING in headings else headings[-1]
