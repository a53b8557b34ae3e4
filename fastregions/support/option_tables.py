"""Tables of options.

A dataclass field made by `option` is a Python keyword and a command-line flag at once.
"""

import math
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

from ..errors import SettingsError

Table = TypeVar("Table")


@dataclass(frozen=True)
class Option:
    help: str
    panel: str | None = None
    metavar: str | None = None
    flag: str | None = None  # if it isn't the field's name
    choices: Sequence[str] = ()
    bounds: tuple[float, float] | None = None
    typed: Any = None  # the flag's type, if it isn't the field's
    parse: Callable[[Any], Any] | None = None  # from the flag's type to the field's
    shown: str | None = None  # the default, as it would be typed
    decides: bool = True  # whether results depend on it, so that resuming must compare it


def option(default: Any, text: str, **settings: Any) -> Any:
    return field(default=default, metadata={"option": Option(text, **settings)})


def table_fields(table: Any) -> Iterator[Field[Any]]:
    """The fields of a table's class, with those of each table inside it in that table's place."""
    for entry in fields(table):
        yield from table_fields(entry.default_factory) if is_dataclass(entry.default_factory) else [entry]


def table_values(table: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for entry in fields(table):
        value = getattr(table, entry.name)
        values |= table_values(value) if is_dataclass(entry.default_factory) else {entry.name: value}
    return values


def fill_table(table: type[Table], values: Mapping[str, Any]) -> Table:
    """A table, and those inside it, from the values that they name."""
    given = {}
    for entry in fields(table):  # type: ignore[arg-type]
        if is_dataclass(inner := entry.default_factory):
            given[entry.name] = fill_table(inner, values)
        elif entry.name in values:
            given[entry.name] = values[entry.name]
    return table(**given)


def settle(table: Any, name: str, value: Any) -> None:
    """Put a frozen table's value in its standard form."""
    object.__setattr__(table, name, value)


def check_table(table: Any) -> None:
    """Hold each value to its option's choices and bounds."""
    for entry in fields(table):
        value, rules = getattr(table, entry.name), entry.metadata.get("option")
        if rules is None or (value is None and entry.default is None):
            continue
        if rules.choices and value not in rules.choices:
            raise SettingsError(
                f"the {entry.name} '{value}' isn't known. Choose from: {', '.join(rules.choices)}."
            )
        if rules.bounds:
            (low, high), whole = rules.bounds, entry.type in (int, int | None)
            settle(table, entry.name, checked_number(entry.name, value, low, high, whole))


def checked_number(name: str, value: Any, low: float, high: float, whole: bool = True) -> Any:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= high or (whole and value != math.inf and value % 1 != 0):
        reach = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise SettingsError(
            f"{name} must be {'a whole number' if whole else 'a number'} {reach}, not {value!r}."
        )
    return int(min(value, sys.maxsize)) if whole else float(value)


def parse_numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise SettingsError(f"give numbers with commas between them, like 1.25,0,0; not '{text}'.") from None


def parse_several(texts: Sequence[str]) -> tuple[list[float], ...]:
    return tuple(map(parse_numbers, texts))
