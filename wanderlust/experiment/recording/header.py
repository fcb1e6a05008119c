"""The console header of a training command, which identifies the configured algorithm."""

from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.config import Config
from wanderlust.envs.names import HARD_GAMES
from wanderlust.envs.settings import AtariSettings
from wanderlust.utils.run_format import flatten_config
from wanderlust.utils.variants import MODIFICATIONS, get_modifications

_PUBLISHED_PRESETS = ("paper", "atari100k", "rnd2018")


def describe_experiment(config: Config) -> str:
    """Return the environment, agent, model and preset of `config`, and on a second line any agent modifications."""
    description = f"{config.env.id}: {config.agent} with {config.model}, preset {config.preset}"
    if isinstance(config.env, AtariSettings):
        description += f", protocol {config.env.protocol}"
    if config.preset not in _PUBLISHED_PRESETS and _has_published_config(config):
        description += " (--preset paper is the published configuration)"
    if tags := get_modifications(flatten_config(config.to_dict())):
        description += f"\nThis is {config.agent} modified by: {', '.join(MODIFICATIONS[tag] for tag in tags)}"
    return description


def _has_published_config(config: Config) -> bool:
    """Return whether the publication of the preset `paper` trained `config.agent` in `config.env`."""
    family = get_agent_specs()[config.agent].family
    if family == "value":
        return isinstance(config.env, AtariSettings)
    return family == "curriculum" or (config.agent == "ppo" and config.env.id in HARD_GAMES)
