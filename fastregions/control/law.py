"""The action's own partition of a window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import PolicyError, SettingsError
from ..kernels.exact.piece_driver import in_window, output_pieces
from ..policy.policy import Policy, action_width, describe_network
from ..regions.laws import affine_laws
from ..regions.polygons import Polygons
from ..regions.shared_corners import feature_collection, welded
from ..space.window import Window, curved_surface, square_plane
from ..store.reader import MapSource, as_map
from ..support.arrays import Array, find_rows
from ..support.limits import MAX_REGIONS
from ..support.threads import thread_count
from .head_cutter import HeadCutter

_SAME_LAW = 1e-10  # of the largest change that a coefficient makes across the window


@dataclass(frozen=True, eq=False, repr=False)
class ControlLaw:
    """A window in convex pieces, on each of which the action is one choice or one affine law.

    Attributes:
        policy, window: What was cut.
        polygons: The pieces' outlines, in the order of their regions.
        region: (pieces,) the region of the map that each lies in; -1 if a sampled map missed it.
        action: For a discrete policy, each piece's choice: (pieces,), or (pieces, choices). Else None.
        K, b: For a continuous one, (pieces, actions, state_dim) and (pieces, actions): the action is
            `K @ state + b`. Under a tanh head, that is what tanh is applied to. Else None.
        saturated: (pieces, actions): -1 or 1 where an action is at its low or high limit, else 0. For tanh
            that is within 1% of it.
    """

    policy: Policy
    window: Window
    polygons: Polygons
    region: Array
    action: Array | None = None
    K: Array | None = None
    b: Array | None = None
    saturated: Array | None = None

    def _share(self, is_counted: Any) -> float:
        return float(self.polygons.areas[is_counted].sum() / self.window.area)

    @property
    def shares(self) -> dict[int | tuple[int, ...], float]:
        """Each discrete action's share of the window. Of several choices at once, only those that occur."""
        if self.action is None:
            return {}
        if self.action.ndim == 1:
            return {option: self._share(self.action == option) for option in range(action_width(self.policy))}
        rows, numbers = np.unique(self.action, axis=0, return_inverse=True)
        shares = np.bincount(numbers.ravel(), self.polygons.areas) / self.window.area
        return dict(zip(map(tuple, rows.tolist()), shares.tolist()))

    @property
    def saturated_share(self) -> float | None:
        """The share of the window where some continuous action is at its limit."""
        return None if self.saturated is None else self._share(self.saturated.any(axis=1))

    @property
    def n_saturated_regions(self) -> int | None:
        """The regions in which every action is at its limit throughout."""
        if self.saturated is None:
            return None
        return len(np.setdiff1d(self.region, np.r_[-1, self.region[~self.saturated.all(axis=1)]]))

    @cached_property
    def n_laws(self) -> int:
        """The distinct choices, or distinct pairs of K and b."""
        if self.K is None or self.b is None:
            return sum(share > 0 for share in self.shares.values())
        plane = square_plane(self.window)
        effects = np.dstack([self.K * abs(plane[:2]).sum(axis=0), self.K @ plane[2] + self.b])
        held = self.K[:, :, ~plane[:2].any(axis=0)]
        columns = np.dstack([effects, held]).reshape(len(self.K), -1)
        sizes = np.maximum(abs(columns).max(axis=0), 1e-300)
        return len(np.unique(np.round(columns / sizes / _SAME_LAW) + 0.0, axis=0))

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        outlines = welded(self.polygons, self.window)
        return feature_collection(outlines.polygons, piece_rows(self, outlines.kept))

    def __repr__(self) -> str:
        return f"<ControlLaw: {len(self.polygons):,} pieces, {self.n_laws:,} distinct laws>"


def piece_columns(law: ControlLaw, pieces: Array) -> dict[str, Array]:
    named = {"region": law.region, "area": law.polygons.areas, "action": law.action}
    named |= {"K": law.K, "b": law.b, "saturated": law.saturated}
    return {name: values[pieces] for name, values in named.items() if values is not None}


def piece_rows(law: ControlLaw, pieces: Array) -> list[dict[str, Any]]:
    columns = piece_columns(law, pieces)
    return [dict(zip(columns, row)) for row in zip(*(values.tolist() for values in columns.values()))]


def has_exact_law(policy: Policy, window: Window) -> bool:
    return policy.piecewise_linear and not curved_surface(window) and policy.head.atoms is None


def require_exact_law(policy: Policy, window: Window) -> None:
    if not policy.piecewise_linear:
        raise PolicyError(
            f"a {describe_network(policy)} network isn't piecewise linear, "
            f"so its action has no exact pieces. "
            "Draw it with --color action or action-gain."
        )
    if policy.head.atoms is not None:
        raise PolicyError(
            "its Q-values are means over atoms, so its decision boundaries are curves. Use --decisions."
        )
    if curved_surface(window):
        raise SettingsError("on a curved surface the pieces aren't polygons. Use a flat window.")


def control_law(region_map: MapSource, *, threads: int | None = None) -> ControlLaw:
    """Cut a map's regions by the policy's head: by its choice, or by where it saturates.

    Args:
        region_map: Of a piecewise-linear policy on a flat window.
        threads: By default, all cores. The result doesn't depend on it.

    Returns:
        A `ControlLaw`, with `polygons` and `region`; `action` if it is discrete, else `K`, `b` and
        `saturated`; and `shares`, `saturated_share`, `n_saturated_regions` and `n_laws`.
    """
    region_map = as_map(region_map)
    limit = max(MAX_REGIONS, 2 * region_map.n_regions)
    return law_on(region_map.policy, region_map.window, threads, limit, region_map.patterns)


def law_on(
    policy: Policy, window: Window, threads: int | None, max_regions: int, numbering: Array | None = None
) -> ControlLaw:
    """The cut is made again, since carrying the output along costs far less than
    working it out afterwards.
    """
    require_exact_law(policy, window)
    regions, patterns = output_pieces(policy, window, thread_count(threads), max_regions)
    cutter, head = HeadCutter(policy.head, policy.network.n_outputs), policy.head
    pieces, parents, cases = decided = cutter.cut(regions)
    is_as_cut = numbering is None or np.array_equal(numbering, patterns)
    region = parents if is_as_cut else find_rows(np.asarray(numbering), patterns)[parents]
    polygons = in_window(pieces, window)
    if head.discrete:
        action = cases if head.groups or head.kind == "binary" else cases[:, 0]
        return ControlLaw(policy, window, polygons, region, action)
    values = cutter.clipped(decided)
    if policy.state_dim == 2:
        gains, offsets = in_states(values, window)
    else:  # the plane doesn't show the gains across it
        gains, offsets = (each[parents] for each in affine_laws(policy, patterns))
        is_clipped = (cases != 0) & (values is not pieces.values)
        gains[is_clipped], offsets[is_clipped] = 0.0, values[:, 2][is_clipped]
    return ControlLaw(policy, window, polygons, region, None, gains, offsets, cases)


def in_states(values: Array, window: Window) -> tuple[Array, Array]:
    """Pieces' values as (K, b) on 2-D states."""
    plane = square_plane(window)
    gains = values[:, :2].transpose(0, 2, 1).reshape(-1, 2) @ np.linalg.inv(plane[:2]).T + 0.0
    return gains.reshape(len(values), -1, 2), values[:, 2] - (gains @ plane[2]).reshape(len(values), -1)
