"""Turn tables of options into flags."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import Field, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import FastRegionsError, naming
from ..support.atomic import refuse_existing, refuse_inputs
from ..support.option_tables import Option, fill_table, table_fields

Format = StrEnum("Format", ["table", "csv", "json"])
_make_enum: Any = StrEnum  # mypy knows only enums whose members are spelt out
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


class MisuseError(FastRegionsError):
    """The command line itself is wrong, which is exit status 2."""


@contextmanager
def checking_options() -> Iterator[None]:
    try:
        yield
    except FastRegionsError as error:
        raise MisuseError(str(error)) from None


def flag(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, **settings)


Force = Annotated[bool, flag("Replace existing output.", "--force")]
OutputFormat = Annotated[Format, flag("CSV and JSON hold every measure.", "--format")]


def check_distinct(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    with checking_options():
        refuse_inputs(outputs, inputs)


def check_output(path: Path, suffixes: Sequence[str], inputs: Iterable[Path], force: bool) -> None:
    if path.suffix.lower() not in suffixes:
        raise MisuseError(f"{path}: its suffix doesn't name a format. Use one of: {', '.join(suffixes)}.")
    check_distinct([path], inputs)
    refuse_existing(path, force)


class Given:
    """`Annotated[dict, Given(Table)]` gets only the flags that were given, to lay over a file's."""

    def __init__(self, table: type) -> None:
        self.table = table


def _name(entry: Field[Any]) -> str:
    return f"--{entry.name.replace('_', '-')}"


def _parameter(entry: Field[Any], unset: bool) -> inspect.Parameter:
    """If `unset`, the flag is None unless it is given."""
    rules: Option = entry.metadata["option"]
    kind: Any = rules.typed or entry.type
    if rules.choices:
        kind = _make_enum(entry.name, {choice: choice for choice in rules.choices})
    default = None if unset or entry.default is None else rules.shown or entry.default
    name = _name(entry)
    if entry.type in (bool, bool | None) and default is not False:
        name = f"{name}/--no-{name[2:]}"
    shown = rules.shown or (str(entry.default) if unset and entry.default is not None else True)
    option = flag(
        rules.help,
        name,
        rich_help_panel=rules.panel,
        metavar=rules.metavar,
        show_default=shown if default is None else True,
    )
    annotation = Annotated[kind | None if default is None else kind, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        entry.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _value(entry: Field[Any], typed: Any) -> Any:
    rules: Option = entry.metadata["option"]
    with naming(_name(entry)):
        return rules.parse(typed) if rules.parse else str(typed) if rules.choices else typed


def with_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Each argument whose type is a table of options becomes that table's flags."""
    own, tables = [], {}
    for parameter in inspect.signature(command).parameters.values():
        marks = [
            mark for mark in getattr(parameter.annotation, "__metadata__", ()) if isinstance(mark, Given)
        ]
        if marks or is_dataclass(parameter.annotation):
            table = marks[0].table if marks else parameter.annotation
            entries = [entry for entry in table_fields(table) if "option" in entry.metadata]
            tables[parameter.name] = None if marks else table, entries
            own += [_parameter(entry, unset=bool(marks)) for entry in entries]
        else:
            own.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @wraps(command)
    def run(**given: Any) -> None:
        built = {}
        with checking_options():
            for name, (table, entries) in tables.items():
                typed = {entry: given.pop(entry.name) for entry in entries}
                values = {
                    entry.name: _value(entry, each) for entry, each in typed.items() if each is not None
                }
                built[name] = fill_table(table, values) if table else values
        command(**given, **built)

    run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return run
