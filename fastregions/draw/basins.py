"""The colours and labels of a closed loop's basins of attraction, for the portrait and the viewer."""

from typing import NamedTuple

from ..control.outcomes import DIVERGED, ELSEWHERE, MOVING, OTHER_ENDS, TERMINATED, Outcomes

# From Paul Tol's light and muted schemes, which are made for colour-blind readers.
BASIN_COLORS = ("#99ddff", "#eedd88", "#ffaabb", "#aa4499")
OTHER_COLORS = {MOVING: "#f4f4f4", TERMINATED: "#44bb99", DIVERGED: "#ee8866", ELSEWHERE: "#aaaa00"}


class BasinKey(NamedTuple):
    codes: list[int]  # the values of `Outcomes.basin` that get this colour
    color: str
    label: str


def basin_keys(outcomes: Outcomes) -> list[BasinKey]:
    """The legend's entries, largest basin first. If the colours run out, the smallest share the last."""
    shares = outcomes.shares

    def key(codes: list[int], color: str, name: str) -> BasinKey:
        share = sum(shares[code] for code in codes)
        return BasinKey(codes, color, f"{name}: {share:.1%}" if share >= 0.0005 else f"{name}: under 0.1%")

    basins = sorted((code for code in shares if code >= 0), key=lambda code: -shares[code])
    keys = [key([code], color, f"basin of no. {code}") for code, color in zip(basins, BASIN_COLORS)]
    smallest = basins[len(BASIN_COLORS) - 1 :]
    if len(smallest) > 1:
        keys[-1] = key(smallest, BASIN_COLORS[-1], f"{len(smallest)} smaller basins")
    others = [key([code], OTHER_COLORS[code], name) for code, name in OTHER_ENDS.items() if code in shares]
    return keys + others
