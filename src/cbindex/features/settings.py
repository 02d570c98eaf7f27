"""Settings that are declared by their defaults alone, as the keyword arguments of a function are."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from cbindex.errors import InputError


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Of the arguments after the first."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def check_names(owner: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    if unknown := given.keys() - defaults.keys():
        raise InputError(f"{owner} has no setting {min(unknown)!r}; it has {', '.join(defaults) or 'none'}")


def check_settings(owner: str, defaults: Mapping[str, Any], given: Mapping[str, Any], *, zero: bool = True) -> None:
    """Each value must be of its default's kind. None stands for a count; `zero` says whether a real number may be 0."""
    check_names(owner, defaults, given)
    for name, value in given.items():
        default = defaults[name]
        if isinstance(default, bool | str):
            fits = isinstance(value, type(default))
            kind = "text" if isinstance(default, str) else "true or false"
        elif isinstance(default, tuple):
            fits = isinstance(value, list | tuple) and len(value) > 0 and all(map(_is_count, value))
            kind = "a list of whole numbers above 0"
        elif isinstance(default, float):
            fits = isinstance(value, Real) and 0 <= float(value) < math.inf and (zero or value != 0)
            kind = "a number of 0 or more" if zero else "a number above 0"
        else:
            fits = _is_count(value) or (value is None and default is None)
            kind = "a whole number above 0"
        if not fits:
            raise InputError(f"the setting {name} of {owner} must be {kind}, not {value!r}")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0
