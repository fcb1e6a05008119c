"""List the agents, models, presets and environments, or the settings of one."""

import argparse
import textwrap

_DEFAULT_ENV = "MontezumaRevenge"
_FAMILY_ENVS = {"control": "Pendulum-v1", "tabular": "CliffWalking-v1", "curriculum": "Maze"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="list the settings of this model or agent under the preset quick"
    )
    parser.add_argument("--env", metavar="NAME", help="the environment for those settings (default: a compatible one)")


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.name or arguments.env:
        _print_settings(arguments.name or "cnd", arguments.env)
    else:
        _print_choices()


def _print_choices() -> None:
    import gymnasium as gym

    from wanderlust.config.agent_registry import get_agent_specs
    from wanderlust.config.defaults import get_presets
    from wanderlust.config.model_registry import get_model_specs
    from wanderlust.envs.mazes.levels import HELD_OUT_LEVELS, MAZES, PARTIAL_MAZE
    from wanderlust.envs.names import HARD_GAMES, get_atari_games
    from wanderlust.envs.tasks import get_class_name

    summaries_by_heading = {
        "Agents (--agent)": {name: spec.summary for name, spec in get_agent_specs().items()},
        "Intrinsic reward models (--model)": {name: spec.summary for name, spec in get_model_specs().items()},
        "Presets (--preset)": {name: preset["summary"] for name, preset in get_presets().items()},
    }
    for heading, summaries in summaries_by_heading.items():
        print(heading, *(f"  {name:18} {summary}" for name, summary in summaries.items()), "", sep="\n")
    names_by_heading = {
        "Hard-exploration Atari games (--env)": HARD_GAMES,
        "Mazes (--env)": (*MAZES, PARTIAL_MAZE),
        "Held-out levels of Maze (test --levels)": HELD_OUT_LEVELS,
        "Small tasks (--env)": [env_id for env_id in gym.registry if get_class_name(env_id)],
        "Other Atari games (--env)": [game for game in get_atari_games() if game not in HARD_GAMES],
    }
    for heading, names in names_by_heading.items():
        print(heading, textwrap.indent(textwrap.fill(", ".join(names), 100), "  "), "", sep="\n")
    print("Intrinsic rewards can be combined as a sum or a product, such as pixel_count+cnd or 'e3b*rnd'.")
    print("--env accepts any registered Gymnasium id. Pixels/ID observes the rendered frames of ID.")
    print("With the minigrid extra, it also accepts MiniGrid ids, such as MiniGrid-DoorKey-8x8-v0.")
    print("`list MODEL` and `list AGENT` show their settings.")


def _print_settings(name: str, env_id: str | None) -> None:
    from wanderlust.cli.setting_groups import group_keys
    from wanderlust.config.agent_registry import get_agent_specs
    from wanderlust.config.config import format_value
    from wanderlust.config.model_registry import get_model_specs
    from wanderlust.config.resolve import load_config
    from wanderlust.utils.errors import normalise_name, resolve_name

    agent_specs = get_agent_specs()
    is_agent = normalise_name(name) in map(normalise_name, agent_specs)
    is_model = normalise_name(name) in map(normalise_name, get_model_specs())
    if is_agent and not is_model:
        agent = resolve_name("agent", name, agent_specs)
        config = load_config(env_id or _FAMILY_ENVS.get(agent_specs[agent].family, _DEFAULT_ENV), agent=agent)
    else:
        config = load_config(env_id or _DEFAULT_ENV, name)

    fixed_keys = {f"{config.agent}.{field_name}" for field_name in agent_specs[config.agent].fixed}
    lines_by_key = {}
    for section_name, section in config.sections.items():
        for field_name, field in type(section).model_fields.items():
            key = f"{section_name}.{field_name}"
            if key not in fixed_keys:
                assignment = f"{key}={format_value(getattr(section, field_name))}"
                lines_by_key[key] = f"  {assignment:36} {field.description}"
    for heading, keys in group_keys(lines_by_key, config.agent).items():
        print(heading, *(lines_by_key[key] for key in keys), "", sep="\n")
