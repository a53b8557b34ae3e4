"""The colours and names of a closed loop's basins. The portrait and the viewer share them."""

from typing import NamedTuple

from ..control.outcomes import DIVERGED, ELSEWHERE, MOVING, OTHER_ENDS, TERMINATED, Outcomes

# From Paul Tol's light and muted schemes, which are made for colour-blind readers.
BASIN_COLORS = ("#99ddff", "#eedd88", "#ffaabb", "#aa4499")
OTHER_COLORS = {MOVING: "#f4f4f4", TERMINATED: "#44bb99", DIVERGED: "#ee8866", ELSEWHERE: "#aaaa00"}


class BasinKey(NamedTuple):
    codes: list[int]  # values of `Outcomes.basin`
    color: str
    label: str


def basin_keys(outcomes: Outcomes) -> list[BasinKey]:
    """The largest first. If the colours run out, the smallest basins share the last."""
    shares = outcomes.shares
    basins = sorted((code for code in shares if code >= 0), key=lambda code: -shares[code])
    last = len(BASIN_COLORS) - 1
    groups = [[code] for code in basins[:last]] + [basins[last:]] * (len(basins) > last)
    named = [
        (codes, color, f"basin of no. {codes[0]}" if len(codes) == 1 else f"{len(codes)} smaller basins")
        for codes, color in zip(groups, BASIN_COLORS)
    ]
    named += [([code], OTHER_COLORS[code], name) for code, name in OTHER_ENDS.items() if code in shares]
    return [
        BasinKey(codes, color, f"{name}: {_percent(sum(shares[code] for code in codes))}")
        for codes, color, name in named
    ]


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "under 0.1%"
