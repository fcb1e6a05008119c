"""Looks up a model by name: a built-in model, a custom model, or a sum or product of those."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from wanderlust.config.builtin_models import MODELS, ModelSpec
from wanderlust.motivation.base import Motivation, MotivationSettings
from wanderlust.motivation.combination import create_combination_class
from wanderlust.utils.errors import UserError, normalise_name, resolve_name

ENTRY_POINT_GROUP = "wanderlust.models"
MAX_COMPONENTS = 8
_SCALAR_TYPES = (int, float, str, bool, NoneType)
_custom_models: dict[str, type[Motivation]] = {}


def register_model[ModelClass: type[Motivation]](name: str) -> Callable[[ModelClass], ModelClass]:
    """Return a class decorator that registers a `Motivation` subclass as the model `name`."""
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name)):
        raise UserError(
            'a model needs a name of up to 40 lowercase letters, digits and underscores, such as "my_model", '
            f"got {name!r}"
        )

    def register_class(cls: ModelClass) -> ModelClass:
        _check_model_class(name, cls)
        _check_name_available(name, cls)
        _custom_models[name] = cls
        return cls

    return register_class


def get_model_specs() -> dict[str, ModelSpec]:
    """Return the spec of each built-in and custom model, by name.

    A custom model shadows a built-in one with the same name, so that a new built-in model cannot break stored runs.
    """
    _load_entry_points()
    shadowed_names = set(map(normalise_name, _custom_models))
    builtin_specs = {name: spec for name, spec in MODELS.items() if normalise_name(name) not in shadowed_names}
    custom_specs = {name: ModelSpec(_get_summary(cls), cls, is_custom=True) for name, cls in _custom_models.items()}
    return builtin_specs | custom_specs


def resolve_model_name(name: object) -> str:
    """Return the canonical form of the model `name`, which may be a sum or a product."""
    if isinstance(name, type):
        raise UserError(f"model must be the name that was passed to register_model, got the class {name.__name__}")
    specs = get_model_specs()
    expression = str(name).replace("×", "*")
    operators = [operator for operator in "+*" if operator in expression]
    if len(operators) > 1:
        raise UserError(f"a combination must be either a sum or a product, got {name!r:.100}")
    operands = expression.split(operators[0]) if operators else [name]
    try:
        components = [resolve_name("model", operand, specs) for operand in operands]
    except UserError as error:
        raise UserError(f"{error} A custom model needs --import.") from error
    if not operators:
        return components[0]
    for component in components:
        if not specs[component].is_standalone:
            raise UserError(f"{component} is not a standalone intrinsic reward, so it cannot be part of a combination")
    if len(set(components)) < len(components):
        raise UserError(f"a combination must not repeat a component, got {name!r:.100}")
    if len(components) > MAX_COMPONENTS:
        raise UserError(f"a combination can have at most {MAX_COMPONENTS} components, got {name!r:.100}")
    return operators[0].join(components)


def get_model_spec(model: str) -> ModelSpec:
    """Return the spec of `model`, which must be a canonical name from `resolve_model_name`."""
    specs = get_model_specs()
    if model in specs:
        return specs[model]
    components = {name: specs[name] for name in _split_components(model)}
    component_classes = {name: spec.motivation for name, spec in components.items() if spec.motivation}
    combination_class = create_combination_class(component_classes, is_sum="+" in model)
    fixed = {
        make_component_key(name, key): value for name, spec in components.items() for key, value in spec.fixed.items()
    }
    return ModelSpec("a combination", combination_class, fixed=fixed, components=components)


def make_component_key(component: str, key: str) -> str:
    """Convert the `key` `motivation.<name>` to `motivation.<component>.<name>`, its form in a combination."""
    return key.replace("motivation.", f"motivation.{component}.", 1)


def get_custom_classes(model: str) -> dict[str, type[Motivation]]:
    """Return the classes of the custom models in `model`, by name."""
    return {name: _custom_models[name] for name in _split_components(model) if name in _custom_models}


def compute_source_digests(model: str) -> dict[str, str | None]:
    """Return a hash of the source file of each custom class in `model`, or None if it has no file, as in a notebook."""
    return {name: _hash_source_file(cls) for name, cls in get_custom_classes(model).items()}


def _hash_source_file(cls: type) -> str | None:
    source_path = getattr(inspect.getmodule(cls), "__file__", None)
    if not (source_path and Path(source_path).is_file()):
        return None
    return hashlib.sha256(Path(source_path).read_bytes()).hexdigest()[:12]


def _split_components(model: str) -> list[str]:
    return re.split(r"[+*]", model)


def _check_model_class(name: str, cls: type) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Motivation)):
        raise UserError(f"the model {name} must be a subclass of wanderlust.Motivation, got {cls!r}")
    if not (isinstance(cls.Settings, type) and issubclass(cls.Settings, MotivationSettings)):
        raise UserError(
            f"the Settings of {name} must be a subclass of Motivation.Settings or NetworkSettings, got {cls.Settings!r}"
        )
    for field_name, field in cls.Settings.model_fields.items():
        if field.is_required() or not _is_serialisable(field.annotation):
            raise UserError(
                f"the setting {field_name} of {name} needs a default, and a type that config.yaml can hold: "
                "int, float, str, bool, None, a Literal, or a union or list of those"
            )


def _check_name_available(name: str, cls: type) -> None:
    """Raise `UserError` if `name` is already registered. Redefining `cls` is allowed, since notebooks re-run cells."""
    class_name = _get_qualified_name(cls)
    for registered_name, registered_class in _custom_models.items():
        registered_class_name = _get_qualified_name(registered_class)
        is_redefinition = registered_name == name and registered_class_name == class_name
        if normalise_name(registered_name) == normalise_name(name) and not is_redefinition:
            raise UserError(
                f"the model {registered_name} is already registered as {registered_class_name}. "
                f"Give {class_name} another name."
            )


@functools.cache
def _get_pending_entry_points() -> list[metadata.EntryPoint]:
    """Return the cached list from which `_load_entry_points` removes items."""
    return list(metadata.entry_points(group=ENTRY_POINT_GROUP))


def _load_entry_points() -> None:
    """Load every entry point once, so that the contents of a config file never determine which code is imported."""
    while pending := _get_pending_entry_points():
        entry_point = pending.pop()
        try:
            register_model(entry_point.name)(entry_point.load())
        except Exception as error:  # a broken third-party package must not make every command fail
            print(f"Warning: the model {entry_point.name} ({entry_point.value}) did not load: {error}", file=sys.stderr)


def _is_serialisable(annotation: Any) -> bool:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Literal:
        return all(type(value) in _SCALAR_TYPES for value in arguments)
    if origin in (Annotated, Union, list):
        return all(map(_is_serialisable, arguments[:1] if origin is Annotated else arguments))
    return annotation in _SCALAR_TYPES


def _get_qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _get_summary(cls: type) -> str:
    return (cls.__doc__ or _get_qualified_name(cls)).strip().partition("\n")[0]
