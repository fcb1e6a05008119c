"""The text that figures display for methods, environments, seed counts and step counts."""

from collections.abc import Iterable, Mapping

from wanderlust.plots.analysis.runs import Run, RunsByEnv, describe_variant, flatten_runs
from wanderlust.plots.drawing.styled_figure import make_si_formatter
from wanderlust.utils.errors import UserError, suggest_name


def escape_mathtext(text: str) -> str:
    """Escape the dollar signs in `text`, which matplotlib would parse as mathtext."""
    return text.replace("$", r"\$")


def describe_seed_count(count: int) -> str:
    """Return `count` with its unit, as in "1 seed" or "3 seeds"."""
    return f"{count} seed" + "s" * (count != 1)


def describe_steps(step_counts: Iterable[int]) -> str:
    """Return the range of `step_counts` to three significant digits, as in "4M to 6M steps"."""
    sorted_counts = sorted(step_counts)
    bounds = dict.fromkeys(
        make_si_formatter()(float(f"{count:.3g}")) for count in (sorted_counts[0], sorted_counts[-1])
    )
    return f"{' to '.join(bounds)} steps"


class DisplayNames(dict[str, str]):
    """Maps a method label or an environment id to its display text. Only user-supplied text may contain mathtext."""

    def __missing__(self, name: str) -> str:
        return escape_mathtext(name)

    @classmethod
    def from_runs(cls, runs_by_env: RunsByEnv, renames: Mapping[str, str]) -> DisplayNames:
        """Return the names for `runs_by_env`, where `renames` maps an old name to a new one.

        A renamed method retains its tags, such as [snapshots] and its variant, unless the old name includes them.
        """
        runs_by_label: dict[str, list[Run]] = {}
        for methods in runs_by_env.values():
            for label, runs in methods.items():
                runs_by_label.setdefault(label, []).extend(runs)
        tags = {
            label: f" [{text}]" if (text := describe_variant(runs)) else "" for label, runs in runs_by_label.items()
        }
        labels_by_full_name = {label + tag: label for label, tag in tags.items()}
        base_labels = [run.label for run in flatten_runs(runs_by_env)]
        valid_names = [*runs_by_env, *runs_by_label, *labels_by_full_name, *base_labels]
        names = cls()
        for old_name, new_name in renames.items():
            if old_name not in valid_names:
                raise UserError(
                    f"--label: no method or environment is named {old_name!r}. {suggest_name(old_name, valid_names)}"
                )
            if old_name in runs_by_env or old_name in labels_by_full_name:
                names[labels_by_full_name.get(old_name, old_name)] = new_name
            for label, runs in runs_by_label.items():
                is_match = label == old_name or (runs[0].label == old_name and label not in renames)
                if is_match and label + tags[label] not in renames:
                    names[label] = new_name + escape_mathtext(label.removeprefix(old_name) + tags[label])
        names |= {label: escape_mathtext(label + tag) for label, tag in tags.items() if tag and label not in names}
        for env_id, methods in runs_by_env.items():
            method_names = [names[label] for label in methods]
            if duplicates := [name for name in method_names if method_names.count(name) > 1]:
                raise UserError(f"--label assigns the same name to two methods on {env_id}: {duplicates[0]!r}")
        return names
