"""The validated configuration of an experiment, and the run directory that it determines."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from wanderlust.agents.on_policy.settings import PolicyGradientSettings
from wanderlust.agents.settings import AgentSettings
from wanderlust.config.overrides import Overrides
from wanderlust.config.run_settings import RunSettings
from wanderlust.envs.settings import EnvSettings
from wanderlust.motivation.base import MotivationSettings
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path
from wanderlust.utils.run_format import FORMAT_VERSION
from wanderlust.utils.settings import Settings


class RunLocation(NamedTuple):
    """The directory of the trial with `seed`, if it was copied or renamed and so does not follow from the settings."""

    seed: int
    directory: Path


@dataclass(frozen=True)
class Config:
    """Every setting of an experiment. `load_config` creates it."""

    agent: str
    model: str
    preset: str
    env: EnvSettings
    learner: AgentSettings  # the section that is named after the agent
    motivation: MotivationSettings | None
    run: RunSettings
    overrides: Overrides = field(repr=False, compare=False)  # the user's values, without those of the preset
    location: RunLocation | None = field(default=None, repr=False, compare=False)

    @property
    def ppo(self) -> PolicyGradientSettings:
        if not isinstance(self.learner, PolicyGradientSettings):
            raise AttributeError(f"the agent {self.agent} has no PPO settings")
        return self.learner

    @property
    def iteration_steps(self) -> int:
        return self.env.count * self.learner.rollout * self.learner.rollouts_per_iteration

    @property
    def last_step(self) -> int:
        """`run.steps`, rounded up to a multiple of `iteration_steps`."""
        return -(-self.run.steps // self.iteration_steps) * self.iteration_steps

    @property
    def sections(self) -> dict[str, Settings]:
        sections = {"env": self.env, self.agent: self.learner, "motivation": self.motivation, "run": self.run}
        return {name: section for name, section in sections.items() if section}

    @property
    def label(self) -> str:
        return self.run.name or f"{self.agent}-{self.model}-{self.preset}"

    @property
    def directory(self) -> Path:
        """The run directory of the first trial. Those of the other trials are its siblings."""
        if self.location:
            seed, directory = self.location
            return directory if seed == self.run.seed else directory.with_name(f"seed-{self.run.seed}")
        env_directory = expand_path(self.run.out) / sanitise_name(self.env.id)
        return env_directory / sanitise_name(self.label) / f"seed-{self.run.seed}"

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of config.yaml."""
        sections = {name: section.model_dump() for name, section in self.sections.items()}
        return {"format": FORMAT_VERSION, "agent": self.agent, "model": self.model, "preset": self.preset, **sections}


def format_value(value: Any) -> str:
    """Return `value` in YAML notation, with `null`, `true` and `false`."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def make_trial_config(config: Config, trial_index: int) -> Config:
    """Return the configuration of the single trial of `config` with the zero-based `trial_index`."""
    if not isinstance(trial_index, int) or trial_index < 0:
        raise UserError(f"trial must be an integer >= 0, got {trial_index!r}")
    return replace_run_settings(config, seed=config.run.seed + trial_index, trials=1)


def replace_run_settings(config: Config, **changes: Any) -> Config:
    """Return a copy of `config` with `changes` applied to the `run` section, without validation."""
    return replace(config, run=config.run.model_copy(update=changes))


def sanitise_name(name: str) -> str:
    """Convert `name` to a single path component that is valid on every file system."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", unicodedata.normalize("NFC", name))
    name = name.encode()[:200].decode(errors="ignore").strip(". ")
    return f"_{name}" if re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|", name, re.IGNORECASE) else name
