"""An equilibrium, and what its eigenvalues say of its stability (Lyapunov's indirect method)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array

NO_POLES = np.full(2, np.nan + 0j)


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A state that the closed loop maps to itself, or a connected set of them.

    Attributes:
        state: (state_dim,) the state, or one state of the set.
        eigenvalues: (2,) of the loop's Jacobian, the largest first. On a boundary, they come from the side
            with the largest eigenvalue. They are NaN for a sliding equilibrium, which has no Jacobian.
        stable: True if it is proved to attract all states near it, and False if it is proved to repel
            some. Otherwise it is None.
        kind: Usually "stable node", "stable focus", "saddle", "unstable node" or "unstable focus". On a
            boundary between different Jacobians, it is "stable" or "unstable". A set is a "line" or an
            "area". Where discrete actions alternate and cancel out, it is "sliding". If the evidence
            settles nothing, it is "undecided".
        exact: Whether it was solved for on the loop's exact pieces, rather than searched for numerically.
        extent: For a line or an area, its segments or polygons, each as (corners, state_dim).
    """

    state: Array
    eigenvalues: Array
    stable: bool | None
    kind: str
    exact: bool
    extent: tuple[Array, ...] = ()


def poles_of(jacobian: Array) -> Array:
    """Its eigenvalues, the largest in size first."""
    poles = np.linalg.eigvals(jacobian).astype(complex)
    return np.asarray(poles[np.lexsort((-poles.imag, -abs(poles)))])


def least_stable(jacobians: Sequence[Array] | Array) -> Array:
    """The one with the greatest spectral radius."""
    return np.asarray(max(jacobians, key=lambda jacobian: abs(poles_of(jacobian)[0])))


def linear_verdict(jacobian: Array, error: float) -> tuple[bool | None, str]:
    """`stable` and `kind`, for a Jacobian that is known to within a relative `error`."""
    poles = poles_of(jacobian)
    (a, b), (c, d) = jacobian
    size = max(abs(a), abs(d), abs(b * c) ** 0.5, 1.0)
    # The error moves the poles much farther where they nearly coincide.
    doubt = 4 * error * size**2 / max(abs(poles[0] - poles[1]), size * error**0.5)
    largest, least = abs(poles)
    shape = "focus" if abs(poles[0].imag) > doubt else "node"
    if largest < 1 - doubt:
        return True, f"stable {shape}"
    if largest <= 1 + doubt:
        return None, "undecided"
    return False, "saddle" if least < 1 - doubt else f"unstable {shape}"


def equilibrium_set(
    parts: Sequence[Array], jacobians: Sequence[Array], error: float, *, exact: bool, is_area: bool
) -> Equilibrium:
    """A line or an area. Its states don't attract their neighbours in the set, so it is never stable."""
    repels = all(linear_verdict(jacobian, error)[0] is False for jacobian in jacobians)
    return Equilibrium(
        state=parts[len(parts) // 2].mean(axis=0),
        eigenvalues=poles_of(least_stable(jacobians)),
        stable=False if repels else None,
        kind="area" if is_area else "line",
        exact=exact,
        extent=tuple(parts),
    )
