"""Where a loop that leaves its window may have equilibria, in all the dimensions of its state.

No grid can cover so many dimensions, and where the action saturates, a root finder has no slope to follow.
So the problem is split. The *steady states* are those that some constant action would hold: for one action,
they form a curve. An equilibrium is a steady state in which the policy takes that very action.

With discrete actions, the constant action is a mixture of a few choices, and the policy must be tied between
them. That is a sliding equilibrium, in Filippov's sense.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from ..policy.head import split_choices
from ..support.arrays import Array, thinned
from .equilibrium import Equilibrium, sliding_equilibrium
from .finite_differences import Function, rough_slopes
from .flow import Flow
from .rest_equations import SHORTEST_SET, at_rest, difference_step, is_reportable
from .root_finder import Equations, find_roots, root_groups
from .runs import run_from

_SCATTERS = (0.0, 0.1, 0.3, 1.0)  # how far starts are moved from the typical points, in spans
_SETTLING_STARTS, _SETTLING_STEPS = 32, 300
_LINES = 32  # tangents of the steady states, along which the policy is scanned
_ALONG_A_LINE = 100 * np.sinh(np.linspace(-9, 9, 401)) / np.sinh(9)  # in spans, and denser near the middle
_BISECTIONS = 30
_MOST_CHOICES, _MOST_MIXED = 6, 3  # the commonest choices that are tried, and how many share a mixture
_NO_SHARE, _NO_LEAD = 1e-4, 1e-4  # smaller ones count as 0; a lead is measured against the usual one
_ACROSS = 1e-5  # a step to the other side of a decision boundary


def full_state_seeds(flow: Flow) -> Array:
    """Points from which to look for ordinary equilibria."""
    starts = _scattered_points(flow)
    seeds = [starts]
    if not flow.dynamics.simulator:  # Paths lead to the stable ones, but a simulator's would take too long.
        ends = run_from(flow, _SETTLING_STEPS, 0.0, flow.states(starts[:_SETTLING_STARTS])).end
        seeds.append(flow.coordinates.points(ends[np.isfinite(ends).all(axis=1)]))
    if flow.policy.head.discrete:
        for choice in _common_choices(flow):
            seeds.append(_steady_states(flow, partial(flow.open_moves, choice[None]), starts))
        return np.vstack(seeds)

    size = flow.coordinates.size
    inputs = flow.inputs(starts)
    inputs[:, size:] = (inputs[:, size:] + inputs[:, size:].mean(axis=0)) / 2  # clear of the action's bounds

    def mismatches(inputs: Array) -> Array:
        return np.asarray((flow.inputs(inputs[:, :size]) - inputs)[:, size:])

    def steady_and_unsaturated(inputs: Array) -> Array:
        outputs = flow.outputs(inputs[:, :size])
        return np.hstack([flow.open_moves(None, inputs) / flow.usual_move, outputs])

    seeds.append(_matching_steady_states(flow, partial(flow.open_moves, None), mismatches, inputs)[:, :size])
    if inputs.shape[1] > size + 1:
        # No line is likely to cross the small patch in which several steep actions are all within bounds.
        seeds.append(find_roots(_equations_of(flow, steady_and_unsaturated), inputs)[:, :size])
    return np.vstack(seeds)


def _n_starts(flow: Flow) -> int:
    """Fewer where each costs more."""
    size = flow.coordinates.size
    if flow.dynamics.simulator:
        return int(np.clip(100 // size, 2, 32))
    return int(np.clip(50_000 // size**2, 8, 96))


def _scattered_points(flow: Flow) -> Array:
    points = flow.typical_points[: _n_starts(flow)]
    scatters = np.resize(_SCATTERS, len(points))[:, None]
    return np.asarray(points + scatters * np.random.default_rng(0).normal(size=points.shape))


def _equations_of(flow: Flow, residuals: Function) -> Equations:
    return at_rest(flow, residuals, partial(rough_slopes, residuals, step=difference_step(flow)))


def _steady_states(flow: Flow, moves: Function, starts: Array) -> Array:
    return find_roots(_equations_of(flow, lambda unknowns: moves(unknowns) / flow.usual_move), starts)


def _matching_steady_states(flow: Flow, moves: Function, mismatches: Function, starts: Array) -> Array:
    """Unknowns near which both the `moves` and the policy's `mismatches` may be zero."""
    steady = _steady_states(flow, moves, starts)
    if not len(steady):
        return steady
    middles = np.resize(thinned(steady, _LINES), (_LINES, steady.shape[1]))
    slopes = rough_slopes(moves, thinned(steady, _LINES), difference_step(flow)) / flow.usual_move[:, None]
    tangents = _null_directions(np.resize(slopes, (_LINES, *slopes.shape[1:])))
    lines = middles[:, None] + _ALONG_A_LINE[:, None] * tangents[:, None]
    found = _dips_and_crossings(mismatches, lines)
    found = found[flow.is_over_window(flow.states(found[:, : flow.coordinates.size]), margin=0.5)]
    # A linear model's tangents are all one line, so each find is made many times.
    found = found[np.sort(np.unique(np.round(found, 3) + 0.0, axis=0, return_index=True)[1])]
    return np.vstack([found[: _n_starts(flow)], steady])


def _null_directions(jacobians: Array) -> Array:
    """For each Jacobian, a random unit vector that it takes to zero."""
    _, singular_values, directions = np.linalg.svd(np.nan_to_num(jacobians, posinf=0.0, neginf=0.0))
    weights = np.random.default_rng(0).normal(size=directions.shape[:2])
    weights[:, : singular_values.shape[1]] *= singular_values <= 1e-6 * singular_values[:, :1]
    vectors = (weights[:, None] @ directions)[:, 0]
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _dips_and_crossings(function: Function, lines: Array) -> Array:
    """The places on (lines, places, unknowns) where a function is least or changes sign, the least first."""
    values = function(lines.reshape(-1, lines.shape[2])).reshape(*lines.shape[:2], -1)
    sizes = np.linalg.norm(values, axis=2)
    is_dip = (sizes[:, 1:-1] < sizes[:, :-2]) & (sizes[:, 1:-1] <= sizes[:, 2:])
    line, place, output = np.nonzero(values[:, :-1] * values[:, 1:] < 0)
    before, after = lines[line, place], lines[line, place + 1]
    signs_before = np.sign(values[line, place, output])
    for _ in range(_BISECTIONS):
        middles = (before + after) / 2
        is_before = (np.sign(function(middles)[np.arange(len(line)), output]) == signs_before)[:, None]
        before, after = np.where(is_before, middles, before), np.where(is_before, after, middles)
    places = np.vstack([before, lines[:, 1:-1][is_dip]])
    return np.asarray(places[np.argsort(np.linalg.norm(function(places), axis=1), kind="stable")])


def _common_choices(flow: Flow) -> Array:
    points = np.vstack([flow.typical_points, _scattered_points(flow)])
    choices, counts = np.unique(flow.actions(points), axis=0, return_counts=True)
    return np.asarray(choices[np.argsort(-counts, kind="stable")[:_MOST_CHOICES]])


@dataclass(frozen=True, eq=False)
class _Mixture:
    """Discrete choices, taken by turns. The unknowns are a point, and the shares of all but the first."""

    flow: Flow
    choices: Array
    score_scale: float  # the usual lead of one choice over another

    def points(self, unknowns: Array) -> Array:
        return unknowns[:, : self.flow.coordinates.size]

    def shares(self, unknowns: Array) -> Array:
        others = unknowns[:, self.flow.coordinates.size :]
        return np.column_stack([1 - others.sum(axis=1), others])

    def each_move(self, unknowns: Array) -> Array:
        """Returns (choices, n, coordinates)."""
        points = self.points(unknowns)
        moves = self.flow.open_moves(self.choices, np.tile(points, (len(self.choices), 1)))
        return moves.reshape(len(self.choices), *points.shape)

    def moves(self, unknowns: Array) -> Array:
        return np.asarray(np.einsum("nc,cnd->nd", self.shares(unknowns), self.each_move(unknowns)))

    def leads(self, unknowns: Array) -> Array:
        """How far the policy prefers each of the other choices to the first."""
        scores = _scores(self.flow, self.points(unknowns), self.choices)
        return np.asarray((scores[:, 1:] - scores[:, :1]) / self.score_scale)

    def residuals(self, unknowns: Array) -> Array:
        return np.hstack([self.moves(unknowns) / self.flow.usual_move, self.leads(unknowns)])

    def slides(self, roots: Array) -> Array:
        """Whether the policy really takes these choices at each root, and they don't just lead apart."""
        flow, points = self.flow, self.points(roots)
        actions = flow.actions(points)
        # Other choices may be tied with these, but none may beat them.
        scores = _scores(flow, points, np.concatenate([self.choices[:1], np.unique(actions, axis=0)]))
        is_taken = scores.max(axis=1) - scores[:, 0] <= _NO_LEAD * self.score_scale
        crosses = np.zeros(len(points), bool)
        for choice, moves in zip(self.choices, self.each_move(roots)):
            lengths = np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
            onward = flow.actions(points + max(_ACROSS, 100 * flow.relative_noise) * moves / lengths)
            crosses |= (onward != choice).reshape(len(points), -1).any(axis=1)
        shares = self.shares(roots)
        is_mixed = (shares > -_NO_SHARE).all(axis=1) & ((shares > _NO_SHARE).sum(axis=1) >= 2)
        is_kept = is_reportable(flow, flow.states(points), actions)
        return np.asarray(is_taken & is_mixed & crosses & is_kept)


def _scores(flow: Flow, points: Array, choices: Array) -> Array:
    """Returns (n, choices): numbers of which the policy takes the greatest."""
    head, outputs = flow.policy.head, flow.outputs(points)
    options = choices.reshape(len(choices), -1)
    if not head.picks_option:  # Each action is 1 where its output is positive.
        return np.asarray(outputs @ options.T)
    return np.asarray(sum(part[:, chosen] for part, chosen in zip(split_choices(head, outputs), options.T)))


def sliding_in_full_state(flow: Flow) -> list[Equilibrium]:
    choices = _common_choices(flow)
    score_scale = float(np.ptp(_scores(flow, flow.typical_points, choices), axis=1).mean()) or 1.0
    found: list[Equilibrium] = []
    for count in range(2, _MOST_MIXED + 1):
        for mixed in combinations(choices, count):
            found += _sliding_under(_Mixture(flow, np.array(mixed), score_scale))
    return found


def _sliding_under(mixture: _Mixture) -> Iterator[Equilibrium]:
    flow, count = mixture.flow, len(mixture.choices)
    points = _scattered_points(flow)
    starts = np.hstack([points, np.full((len(points), count - 1), 1 / count)])
    equations = _equations_of(flow, mixture.residuals)
    roots = find_roots(equations, _matching_steady_states(flow, mixture.moves, mixture.leads, starts))
    if not len(roots):
        return
    mixture.points(roots)[:] = flow.coordinates.points(flow.states(mixture.points(roots)))  # within one turn
    for members, links in root_groups(equations, roots[mixture.slides(roots)]):
        points = mixture.points(members)
        states = flow.states(points)
        is_line = np.ptp(points, axis=0).max() > max(SHORTEST_SET, 100 * flow.relative_noise)
        yield sliding_equilibrium(states[0], states[links] if is_line else (), points.shape[1], exact=False)
