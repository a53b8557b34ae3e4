"""Tables of options: the one route by which a flag or a Python keyword reaches the code that reads it.

A table is a frozen dataclass, and each field that `option` makes is an option. The field `max_regions` is
both the flag `--max-regions` and the keyword `max_regions=`. A field whose type is another table brings in
all of that table's options. Every command has one table, and has no flags besides those of its table.

    fastregions batch --max-regions 500 ...        fr.batch(..., max_regions=500)
                     |  cli/flags.py                             |
                     +---------> {"max_regions": 500} <----------+     only what the user gave
                                          |  fill_table
                             BatchOptions(map_options=MapOptions(max_regions=500), ...)

A table checks its values as it is made, so the code that reads `options.max_regions` can trust it. To add
an option, add a field to a table and read it where it is needed. To follow one, search for its name.
"""

import math
import numbers
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from ..errors import SettingsError
from .fixed_paths import fixed_path

AnyTable = TypeVar("AnyTable")
REQUIRED = MISSING  # the default of an option that must be given


@dataclass(frozen=True)
class Option:
    """How an option is checked, and how it appears as a flag."""

    help: str
    choices: Sequence[str] = ()
    bounds: tuple[float, float] | None = None  # the least and the greatest value allowed
    affects_results: bool = True  # If so, a run can be resumed only with the same value.

    panel: str | None = None  # the heading under which --help lists it
    metavar: str | None = None  # what --help calls its value
    shown: str | None = None  # how --help shows the default, if not as Python prints it
    short: str | None = None  # a second name, such as "-o"
    negatable: bool = False  # It has a --no- form even though it is False by default.
    flag_type: Any = None  # the type that is read from the command line, if it isn't the field's
    parse: Callable[[Any], Any] | None = None  # converts from that type to the field's


def option(default: Any, text: str, **settings: Any) -> Any:
    """A field of a table. `text` is its help, and `settings` are the other attributes of `Option`."""
    return field(default=default, metadata={"option": Option(text, **settings)})


@dataclass(frozen=True)
class OptionTable:
    """The base of tables. One with checks of its own extends `__post_init__`."""

    def __post_init__(self) -> None:
        check_table(self)

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Defaults that depend on other options, such as the values in a settings file that one names."""
        return {}


def fill_table(table: type[AnyTable], given: Mapping[str, Any]) -> AnyTable:
    """Make a table, and the tables inside it, from the values that the user gave."""
    names = [entry.name for entry in table_fields(table)]
    for name in given:
        if name not in names:
            close = get_close_matches(name, names, 1)
            remedy = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."
            raise SettingsError(f"there is no option {name}.", remedy=remedy)
    defaults = table.defaults_for(given) if issubclass(table, OptionTable) else {}
    filled: AnyTable = _build(table, {**defaults, **given})
    return filled


def _build(table: Any, values: Mapping[str, Any]) -> Any:
    arguments = {}
    for entry in fields(table):
        if is_dataclass(entry.type):
            arguments[entry.name] = _build(entry.type, values)
        elif entry.name in values:
            arguments[entry.name] = values[entry.name]
    return table(**arguments)


def table_fields(table: Any) -> Iterator[Field[Any]]:
    """The fields of a table's class. Each table inside it is replaced by its own fields."""
    for entry in fields(table):
        if is_dataclass(entry.type):
            yield from table_fields(entry.type)
        else:
            yield entry


def deciding_values(table: Any) -> dict[str, Any]:
    """The options that results depend on and that aren't at their defaults, by name."""
    values: dict[str, Any] = {}
    for entry in fields(table):
        value = getattr(table, entry.name)
        rules = entry.metadata.get("option")
        if is_dataclass(entry.type):
            values |= deciding_values(value)
        elif rules and rules.affects_results and value is not None and value != entry.default:
            values[entry.name] = value
    return values


def with_fixed_paths(table: Any) -> Any:
    """A copy in which no option that names a file depends on the working folder, for an object to keep."""
    changes = {}
    for entry in fields(table):
        value = getattr(table, entry.name)
        rules = entry.metadata.get("option")
        if is_dataclass(entry.type):
            changes[entry.name] = with_fixed_paths(value)
        elif rules and isinstance(value, str | os.PathLike):
            names_a_file = entry.type in (Path, Path | None) or rules.flag_type is Path
            if names_a_file:
                changes[entry.name] = fixed_path(value)
    return replace(table, **changes) if changes else table


def set_field(table: Any, name: str, value: Any) -> None:
    """Replace a value of a frozen dataclass with its standard form. Call it only from `__post_init__`."""
    object.__setattr__(table, name, value)


def check_table(table: Any) -> None:
    """Check each value against its option's choices and bounds."""
    for entry in fields(table):
        value = getattr(table, entry.name)
        rules = entry.metadata.get("option")
        if rules is None or (value is None and entry.default is None):
            continue
        if rules.choices and value not in rules.choices:
            raise SettingsError(
                f"the {entry.name} '{value}' isn't known. Choose from: {', '.join(rules.choices)}."
            )
        if entry.type is bool:
            checked_switch(entry.name, value)
        if rules.bounds:
            low, high = rules.bounds
            whole = entry.type in (int, int | None)
            set_field(table, entry.name, checked_number(entry.name, value, low, high, whole))


def checked_number(name: str, value: Any, low: float, high: float, whole: bool = True) -> Any:
    """Return `value` as an int, or as a float unless `whole`. It must lie from `low` to `high`.

    Only a limit, whose name starts with `max_`, may be infinite or overflow 64 bits. That means no limit.
    """
    kind = "a whole number" if whole else "a number"
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= high or (whole and value != math.inf and value % 1 != 0):
        least, most = (f"{end:,.0f}" if whole else f"{end:g}" for end in (low, high))
        limits = f"of {least} or more" if high == math.inf else f"from {least} to {most}"
        raise SettingsError(f"{name} must be {kind} {limits}, not {value!r}.")
    largest = sys.maxsize if whole else sys.float_info.max
    if value > largest:
        if not name.startswith("max_"):
            raise SettingsError(f"{name} must be {kind} of at most {largest:,}, not {value!r}.")
        return sys.maxsize if whole else math.inf
    return int(value) if whole else float(value)


def checked_limit(name: str, value: Any) -> int:
    """A limit such as `max_regions`, as an int. NaN would pass every comparison, and so lift the limit."""
    # The full check takes a twentieth of a small map's time.
    if type(value) is int and 1 <= value <= sys.maxsize:
        return value
    return int(checked_number(name, value, 1, math.inf))


def checked_epoch(value: Any) -> int:
    """An epoch or a step number, as an int that a map file can store."""
    return int(checked_number("epoch", value, 0, math.inf))


def checked_switch(name: str, value: Any) -> bool:
    """An option that is on or off. Text is refused, since Python would take "no" for True."""
    if value is not None and not (getattr(value, "ndim", 0) == 0 and value in (False, True)):
        raise SettingsError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def parse_numbers(text: str) -> list[float]:
    """Read a flag's value such as `1.25,0,0`."""
    try:
        return [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise SettingsError(f"give numbers with commas between them, like 1.25,0,0; not '{text}'.") from None


def parse_several(texts: Sequence[str]) -> tuple[list[float], ...]:
    """Read a flag that takes several such lists of numbers."""
    return tuple(map(parse_numbers, texts))
