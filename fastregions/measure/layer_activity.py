"""Measures of each hidden layer on visited states. They need no window, so they suit any dimension."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import PolicyError
from ..policy.network import Network, Pass
from ..policy.normalizer import normalized
from ..policy.policy import Policy, checked_states, require_policy
from ..support.arrays import Array, bands
from ..support.option_tables import check_table, option

LAYER_HEADINGS = {
    "layer": "layer",
    "units": "units",
    "never_firing": "never fire",
    "dormant": "dormant",
    "effective_rank": "effective rank",
    "boundary_distance": "to a boundary",
    "local_complexity": "local complexity",
}
_PANEL = "Layers, on visited states"
_MOST_FOR_GEOMETRY, _MOST_DIRECTIONS, _VALUES_AT_ONCE = 2048, 25, 1 << 21


@dataclass(frozen=True)
class LayerOptions:
    tau: float = option(
        0.025, "A unit is dormant at this share of its layer's mean.", panel=_PANEL, bounds=(0, math.inf)
    )
    radius: float = option(0.01, "For local complexity, in raw state units.", panel=_PANEL, bounds=(0, 1e100))

    def __post_init__(self) -> None:
        check_table(self)


def layer_measures(
    policy: Policy,
    states: Any,
    *,
    tau: float = LayerOptions.tau,
    radius: float = LayerOptions.radius,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Measure each hidden layer on some states. docs/statistics.md gives the definitions and their sources.

    Args:
        policy: An actor or a critic, of any network.
        states: (n, state_dim) raw states, or the `Trajectories` that hold them.
        tau: A unit is dormant if its mean |activation| is at most this share of its layer's mean.
        radius: Of the neighbourhood for local complexity, in raw state units.
        seed: Of its directions, and of the 2,048 states on which it and the distances are taken if there
            are more.

    Returns:
        A dict per layer, then one whose `layer` is "all": `units`, `never_firing`, `dormant`,
        `effective_rank`, `boundary_distance` and `local_complexity`.
    """
    require_policy(policy)
    options, visited = LayerOptions(tau, radius), checked_states(policy, getattr(states, "states", states))
    numbers = [number for number, step in enumerate(policy.network.steps, 1) if step.activation]
    if not len(visited) or not numbers:
        raise PolicyError("these measures need some states, and a hidden layer.")
    rng = np.random.default_rng(seed)
    some = (
        visited
        if len(visited) <= _MOST_FOR_GEOMETRY
        else rng.choice(visited, _MOST_FOR_GEOMETRY, replace=False)
    )
    parts = [some[start:stop] for start, stop in _batches(policy, len(some), 2 * policy.state_dim)]
    distances = np.hstack([_distances(policy, numbers, part) for part in parts])
    changes = np.hstack([_changes(policy, numbers, part, options.radius, rng) for part in parts])
    rows: list[dict[str, Any]] = [
        {"layer": layer}
        | use
        | {"boundary_distance": _finite_mean(own), "local_complexity": float(count.mean())}
        for layer, (use, own, count) in enumerate(
            zip(_use(policy, numbers, visited, options.tau), distances, changes), 1
        )
    ]
    whole: dict[str, Any] = {
        name: sum(row[name] for row in rows) for name in ("units", "never_firing", "dormant")
    }
    whole |= {"effective_rank": None, "boundary_distance": _finite_mean(distances.min(axis=0))}
    return [*rows, {"layer": "all"} | whole | {"local_complexity": float(changes.sum(axis=0).mean())}]


def _batches(policy: Policy, count: int, copies: int = 1) -> Iterator[tuple[int, int]]:
    return bands(count, max(1, _VALUES_AT_ONCE // (copies * sum(policy.network.widths))))


def _forward(policy: Policy, states: Array) -> Pass:
    return policy.network.forward(normalized(policy.normalizer, states))


def _finite_mean(values: Array) -> float | None:
    """A state behind a dead layer has no boundary to measure to."""
    return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else None


def _use(policy: Policy, numbers: list[int], states: Array, tau: float) -> Iterator[dict[str, Any]]:
    widths = [policy.network.widths[number] for number in numbers]
    sums, triangles = [np.zeros(width) for width in widths], [np.zeros((0, width)) for width in widths]
    for start, stop in _batches(policy, len(states)):
        values = _forward(policy, states[start:stop]).values
        for place, number in enumerate(numbers):
            sums[place] += abs(values[number]).sum(axis=0)
            # A matrix and the R of its QR have the same singular values.
            stacked = np.vstack([triangles[place], values[number]])
            triangles[place] = np.asarray(np.linalg.qr(stacked, mode="r"))
    for own, triangle in zip(sums, triangles):
        sizes = np.linalg.svd(triangle, compute_uv=False)
        shares = sizes[sizes > 0] / sizes.sum()
        yield {
            "units": len(own),
            "never_firing": int((own == 0).sum()),
            "dormant": int((own <= tau * own.mean()).sum()),
            "effective_rank": float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0,
        }


def _gradients(network: Network, made: Pass, by_state: Array) -> dict[int, Array]:
    """(n, state_dim, width) for each step: the derivative of what enters its activation."""
    values, found = {0: np.broadcast_to(by_state, (len(made.values[0]), *by_state.shape))}, {}
    for number, step in network.hidden_order:
        total: Any = sum(
            values[source] if weight is None else values[source] @ weight.T for source, weight in step.terms
        )
        if step.norm:  # but for its gain, a norm's Jacobian is symmetric
            total = step.norm.gain * replace(step.norm, gain=np.ones(step.width)).pull_back(
                total, made.totals[number]
            )
        found[number] = total
        values[number] = (
            total * step.activation.slope(made.preactivations[number])[:, None] if step.activation else total
        )
    return found


@np.errstate(divide="ignore", invalid="ignore")
def _distances(policy: Policy, numbers: list[int], states: Array) -> Array:
    """(layers, n): from each state to the nearest boundary of each layer."""
    made, scale = _forward(policy, states), policy.normalizer.std if policy.normalizer else 1.0
    gradients, nearest = _gradients(policy.network, made, np.eye(policy.state_dim) / scale), []
    for number, activation in zip(numbers, policy.activations):
        gaps = np.min([abs(made.preactivations[number] - hinge.at) for hinge in activation.hinges], axis=0)
        slopes = np.linalg.norm(gradients[number], axis=1)
        nearest.append(np.where(slopes > 0, gaps / slopes, np.inf).min(axis=1))
    return np.array(nearest)


def _changes(
    policy: Policy, numbers: list[int], states: Array, radius: float, rng: np.random.Generator
) -> Array:
    """(layers, n): the units whose bits differ among the corners of a cross around each state."""
    count, size = states.shape
    directions = np.linalg.qr(rng.standard_normal((count, size, min(size, _MOST_DIRECTIONS))))[0].mT
    corners = states[:, None] + radius * np.concatenate([directions, -directions], axis=1)
    made, changes = _forward(policy, corners.reshape(-1, size)), []
    for number, activation in zip(numbers, policy.activations):
        z = made.preactivations[number]
        bits = activation.bits(z).reshape(count, corners.shape[1], -1, z.shape[1])
        changes.append((bits != bits[:, :1]).any(axis=(1, 2)).sum(axis=1))
    return np.array(changes)
