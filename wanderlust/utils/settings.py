"""The base class of settings sections, and their shared field types."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

_INTEGER_PATTERN = re.compile(r"(-?\d+(?:\.\d+)?(?:e\+?\d{1,2})?)\s*([kmb]?)")
_SUFFIX_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


class Settings(BaseModel):
    """Immutable and strict. A key added later must default to the behaviour that stored runs had without it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def describe_validation_error(error: ValidationError) -> tuple[str, str]:
    """Return the key and the message of the first failure in `error`. The key is empty for a model validator."""
    failure = error.errors()[0]
    message = re.sub(r"^(Input|String|Value error,) ", "", failure["msg"])
    return str(next(iter(failure["loc"]), "")), re.sub(r"^should\b", "must", message)


def _parse_integer(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    if len(value) < 40 and (match := _INTEGER_PATTERN.fullmatch(value.strip().lower().replace("_", ""))):
        number = Decimal(match[1]) * _SUFFIX_FACTORS[match[2]]
        if number == int(number):
            return int(number)
    raise ValueError("must be an integer, such as 128, 500k, 2M or 1e6")


def _parse_float(value: Any) -> Any:
    """Accept a numeric string, because YAML 1.1 tools parse 1e-4 as a string and write it back quoted."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def coerce_to_list(value: Any) -> Any:
    """Convert a scalar or a tuple `value` to a list."""
    return [value] if isinstance(value, str | int) else list(value) if isinstance(value, tuple) else value


Number = Annotated[float, BeforeValidator(_parse_float)]
NonNegativeInt = Annotated[int, BeforeValidator(_parse_integer), Field(ge=0, le=10**15)]
PositiveInt = Annotated[int, BeforeValidator(_parse_integer), Field(ge=1, le=10**15)]
PositiveFloat = Annotated[float, BeforeValidator(_parse_float), Field(gt=0)]
NonNegativeFloat = Annotated[float, BeforeValidator(_parse_float), Field(ge=0)]
UnitInterval = Annotated[float, BeforeValidator(_parse_float), Field(ge=0, le=1)]
