"""The options with which a user asks for a window. `window_choice.py` fills in what they leave out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ..errors import SettingsError
from ..support.option_tables import option, parse_numbers, parse_several, set_field
from .expressions import parse_observed
from .window import Range, Window, checked_axes, checked_range, checked_state

_PANEL = "Window"


def parse_at(text: str) -> Any:
    """Read `--at`: the word "visited", a step's number, or a state."""
    word = text.strip().lower()
    if word == "visited":
        return word
    return int(word) if re.fullmatch(r"-?\d{1,18}", word) else parse_numbers(text)


def _parse_axes(texts: tuple[str, str]) -> Any:
    if all(text.lower() == "auto" for text in texts):
        return "auto"
    try:
        return tuple(map(int, texts))
    except ValueError:
        raise SettingsError(f"give two whole numbers, or auto; not '{' '.join(texts)}'.") from None


@dataclass(frozen=True)
class WindowRequest:
    window: Window | None = None  # a finished window, from Python or from `through`
    x: Range | None = option(None, "Range of the horizontal axis.", panel=_PANEL, metavar="LO HI")
    y: Range | None = option(None, "Range of the vertical axis.", panel=_PANEL, metavar="LO HI")
    axes: Any = option(
        None,
        "The two state axes, from 0; or auto, for those that move the action most.",
        panel=_PANEL,
        metavar="I J|auto",
        flag_type=tuple[str, str],
        parse=_parse_axes,
    )
    at: Any = option(
        None,
        "The state at which to hold the other axes: its values, a typical visited one, or a step's.",
        panel=_PANEL,
        metavar="V,V,...|visited|STEP",
        flag_type=str,
        parse=parse_at,
    )
    through: Sequence[Sequence[float]] | None = option(
        None,
        "The plane through three states.",
        panel=_PANEL,
        metavar="A B C",
        flag_type=tuple[str, str, str],
        parse=parse_several,
    )
    principal: bool = option(False, "The principal plane of the episodes.", panel=_PANEL)
    observe: Any = option(
        None,
        'A surface, like "cos(x), sin(x), y" or "0: x, 3: 2*y".',
        panel=_PANEL,
        metavar="EXPR,...",
        flag_type=str,
    )
    phase_plane: bool = option(False, "The phase plane of a known environment.", panel=_PANEL)

    def __post_init__(self) -> None:
        """Put each value in its standard form, and refuse what would be wrong for any policy."""
        for name in ("x", "y"):
            if getattr(self, name) is not None:
                set_field(self, name, checked_range(getattr(self, name), name))
        if self.axes is not None and not _is_word(self.axes, "auto"):
            set_field(self, "axes", checked_axes(self.axes))
        if isinstance(self.at, Integral):
            set_field(self, "at", int(self.at))
        elif self.at is not None and not _is_word(self.at, "visited"):
            set_field(self, "at", checked_state(self.at))
        if self.observe is not None:
            set_field(self, "observe", parse_observed(self.observe))

        ways_without_at = [self.window is not None, self.through is not None, bool(self.principal)]
        ways_with_at = [self.axes is not None, self.observe is not None, bool(self.phase_plane)]
        if sum(ways_without_at + ways_with_at) > 1 or (any(ways_without_at) and self.at is not None):
            raise SettingsError(
                "choose the plane in one way: --axes, --observe or --phase-plane, each with any --at; "
                "or --through; or --principal."
            )
        if self.through is not None:
            set_field(self, "window", Window.through(*self.through))
            set_field(self, "through", None)

    @property
    def is_at_a_visit(self) -> bool:
        """Whether the other axes are to be held at a state that some episode visited."""
        return isinstance(self.at, int | str) or (self.axes == "auto" and self.at is None)


def _is_word(value: Any, word: str) -> bool:
    """`value` may be an array, which `==` would compare element by element."""
    return isinstance(value, str) and value == word
