"""Parameters that are declared once, as dataclass fields, for the API, the command line and the docs."""

import dataclasses
import numbers
from collections.abc import Mapping
from functools import cache
from typing import Any, Self, dataclass_transform, get_args, get_type_hints

from cbindex.errors import InputError


def parameter(
    default: Any, help: str, *, least: float | None = None, most: float | None = None, choices: tuple[str, ...] = ()
) -> Any:
    """Declare a field of `Parameters`. A default of None means that cbindex chooses."""
    return dataclasses.field(default=default, metadata={"help": help, "least": least, "most": most, "choices": choices})


@dataclasses.dataclass(frozen=True)
class Description:
    name: str
    kind: type  # int, float, bool or str
    default: Any
    help: str
    least: float | None
    most: float | None
    choices: tuple[str, ...]

    def checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        value = value.item() if hasattr(value, "item") else value
        accepted = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not issubclass(type(value), accepted) or isinstance(value, bool) != (self.kind is bool):
            raise InputError(f"{self.name} must be of type {self.kind.__name__}, not {value!r}")
        if self.choices and value not in self.choices:
            raise InputError(f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}")
        if self.least is not None and not value >= self.least:
            raise InputError(f"{self.name} must be at least {self.least}, not {value!r}")
        if self.most is not None and not value <= self.most:
            raise InputError(f"{self.name} must be at most {self.most}, not {value!r}")
        return self.kind(value)


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Parameters:
    """Subclass it and declare each field with `parameter`."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)

    @classmethod
    @cache
    def described(cls) -> dict[str, Description]:
        hints = get_type_hints(cls)
        return {
            field.name: Description(
                field.name, (*get_args(hints[field.name]), hints[field.name])[0], field.default, **field.metadata
            )
            for field in dataclasses.fields(cls)
        }

    @classmethod
    def from_options(cls, options: Mapping[str, Any], owner: str) -> Self:
        """Check a user's keyword arguments."""
        if not options:
            return cls()
        described = cls.described()
        if unknown := options.keys() - described.keys():
            raise InputError(f"{owner} has no parameter {min(unknown)!r}; it takes {', '.join(described) or 'none'}")
        return cls(**{name: described[name].checked(value) for name, value in options.items()})
