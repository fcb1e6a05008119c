"""Exceptions that the command line reports without a traceback, and suggestions for misspelt names."""

import difflib
import importlib.util
import unicodedata
from collections.abc import Iterable


class UserError(ValueError):
    """Invalid user input. The command exits with status 2."""


class RunLockedError(UserError):
    """Another process holds the trial's lock."""


class RunError(RuntimeError):
    """A valid request failed at run time. The command exits with status 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. The command exits with status 128 + its number, as a shell would report."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


def normalise_name(name: str) -> str:
    """Return `name` in lower case, without spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name` in `choices`, or else lists `choices`."""
    by_normalised_name = {normalise_name(choice): choice for choice in choices}
    if matches := difflib.get_close_matches(normalise_name(name[:100]), by_normalised_name, n=1, cutoff=0.55):
        return f"Did you mean {by_normalised_name[matches[0]]}?"
    if len(by_normalised_name) > 25:
        return "The `list` command shows the choices."
    return f"The choices are {', '.join(by_normalised_name.values())}." if by_normalised_name else ""


def resolve_name(category: str, name: object, choices: Iterable[str]) -> str:
    """Return the entry of `choices` that equals `name` after normalisation. `category` is for the error message."""
    by_normalised_name = {normalise_name(choice): choice for choice in choices}
    if isinstance(name, str) and normalise_name(name) in by_normalised_name:
        return by_normalised_name[normalise_name(name)]
    raise UserError(f"unknown {category} {name!r:.100}. {suggest_name(str(name), by_normalised_name.values())}")


def require_package(name: str, purpose: str) -> None:
    """Raise a UserError that mentions `purpose` if the package `name` is not installed."""
    if importlib.util.find_spec(name) is None:
        raise UserError(f"{purpose} needs a package that is not installed. Run: pip install {name}")
