"""The options with which a user asks for a window."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ..errors import SettingsError
from ..support.option_tables import option, parse_numbers, parse_several, settle
from .surface import observed_from
from .window import Range, Window, checked_range

_PANEL = "Window"


def parse_at(text: str) -> Any:
    word = text.strip().lower()
    return (
        word if word == "visited" else int(word) if re.fullmatch(r"-?\d{1,18}", word) else parse_numbers(text)
    )


def _parse_axes(texts: tuple[str, str]) -> Any:
    try:
        return "auto" if set(map(str.lower, texts)) == {"auto"} else tuple(map(int, texts))
    except ValueError:
        raise SettingsError(f"give two whole numbers, or auto; not '{' '.join(texts)}'.") from None


@dataclass(frozen=True)
class WindowRequest:
    window: Window | None = None
    x: Range | None = option(None, "Range of the horizontal axis.", panel=_PANEL, metavar="LO HI")
    y: Range | None = option(None, "Range of the vertical axis.", panel=_PANEL, metavar="LO HI")
    axes: Any = option(
        None,
        "The two state axes, from 0; or auto, for those that move the action most.",
        panel=_PANEL,
        metavar="I J|auto",
        typed=tuple[str, str],
        parse=_parse_axes,
    )
    at: Any = option(
        None,
        "The state at which to hold the others; a typical visited one; or that of a step.",
        panel=_PANEL,
        metavar="V,V,...|visited|STEP",
        typed=str,
        parse=parse_at,
    )
    through: Sequence[Sequence[float]] | None = option(
        None,
        "The plane through three states.",
        panel=_PANEL,
        metavar="A B C",
        typed=tuple[str, str, str],
        parse=parse_several,
    )
    principal: bool = option(False, "The principal plane of the episodes.", panel=_PANEL)
    observe: Any = option(
        None,
        'A surface, like "cos(x), sin(x), y" or "0: x, 3: 2*y".',
        panel=_PANEL,
        metavar="EXPR,...",
        typed=str,
    )
    phase_plane: bool = option(False, "The phase plane of a known environment.", panel=_PANEL)

    def __post_init__(self) -> None:
        """Refuse what is wrong for every policy."""
        for name in ("x", "y"):
            if (given := getattr(self, name)) is not None:
                settle(self, name, checked_range(given, name))
        if self.axes is not None and not _is_word(self.axes, "auto"):
            settle(self, "axes", Window((0, 1), (0, 1), self.axes).axes)
        if isinstance(self.at, Integral):
            settle(self, "at", int(self.at))
        elif not _is_word(self.at, "visited"):
            settle(self, "at", Window((0, 1), (0, 1), at=self.at).at)
        if self.observe is not None:
            settle(self, "observe", observed_from(self.observe))
        whole = [self.window, self.through, self.principal or None]
        around_a_state = [self.axes, self.observe, self.phase_plane or None]
        n_whole, n_around = (sum(way is not None for way in ways) for ways in (whole, around_a_state))
        if n_whole + max(n_around, self.at is not None) > 1:
            raise SettingsError(
                "choose the plane in one way: --axes, --observe or --phase-plane, each with any --at; "
                "or --through; or --principal."
            )
        if self.through is not None:
            settle(self, "window", Window.through(*self.through))
            settle(self, "through", None)

    @property
    def is_at_a_visit(self) -> bool:
        return isinstance(self.at, int | str) or (self.axes == "auto" and self.at is None)


def _is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word
