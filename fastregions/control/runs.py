"""Run a closed loop from some starts until each trajectory ends, and say how and when it did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..support.arrays import Array
from ..support.progress import Progress, unwatched
from .flow import Flow
from .legs import LegTaker
from .outcomes import DIVERGED, ELSEWHERE, MOVING, TERMINATED

_AT_REST = 1e-10  # a step this short, in units of the window, ends a trajectory
_FAR = 1e6  # so does this distance from the window's centre
_SETTLED_SHARE = 0.1  # one that is still moving has settled if this share of its steps are near its end
_STILL_SHARE = 0.01  # and it is at rest if another run at its last speed would cover this share of the radius


class Runs(NamedTuple):
    """The same as in `Outcomes`, with a row for each start, and with no equilibrium assigned yet."""

    end: Array
    basin: Array
    time: Array
    returns: Array


class _Visits(NamedTuple):
    """Where some trajectories were during one leg."""

    rows: Array  # their numbers
    first_step: int
    states: Array  # (steps, state_dim, rows)


@np.errstate(all="ignore")
def run_from(
    flow: Flow,
    steps: int,
    radius: float,
    starts: Array,
    chatter: Array | None = None,
    progress: Progress = unwatched,
) -> Runs:
    """Run the loop from each of the starts. One that swings by no more than `chatter` can still settle.

    A trajectory that has come to rest is stepped no further, and earns its last reward for the steps left.
    """
    count = len(starts)
    end = starts.copy()
    basin = np.full(count, MOVING)
    returns = np.zeros(count)
    last_step = np.full(count, steps)
    last_move = np.full(count, np.inf)
    running = np.arange(count)  # the trajectories that `states` and `earned` belong to
    states, inner_states = starts, None
    earned = np.zeros(count)
    history = [_Visits(running, 0, starts.T[None])]
    legs = LegTaker(flow)
    scales, centre = 1 / flow.spans[:, None], flow.centre[:, None]
    taken = 0
    while taken < steps and len(running):
        leg = legs.take(states, inner_states, steps - taken)
        history.append(_Visits(running, taken + 1, leg.states))
        # Each of these is (the leg's steps, running).
        totals = _running_totals(earned, leg.rewards)
        has_diverged = ~(_squared_lengths(leg.states - centre, scales) < _FAR**2)  # so NaN counts too
        is_over = has_diverged | leg.terminated | leg.truncated
        earlier = np.concatenate([states.T[None], leg.states[:-1]])
        squared_moves = _squared_lengths(leg.states - earlier, scales)
        is_done = is_over | (squared_moves < _AT_REST**2)

        last_move[running] = np.sqrt(squared_moves[-1])
        states, inner_states, earned = leg.states[-1].T, leg.inner_states, totals[-1]
        if is_done.any():
            goes_on = ~is_done.any(axis=0)
            columns = np.flatnonzero(~goes_on)
            done, final = running[columns], is_done[:, columns].argmax(axis=0)
            last = final, columns
            end[done] = leg.states[final, :, columns]
            last_step[done] = taken + final + 1
            last_move[done] = np.sqrt(squared_moves[last])
            to_come = np.where(is_over[last], 0.0, leg.rewards[last] * (steps - last_step[done]))
            returns[done] = totals[last] + to_come
            reasons = [has_diverged[last], leg.terminated[last], leg.truncated[last]]
            basin[done] = np.select(reasons, [DIVERGED, TERMINATED, MOVING], ELSEWHERE)
            running, states, earned = running[goes_on], states[goes_on], earned[goes_on]
            if inner_states is not None:
                inner_states = inner_states[goes_on]
        taken += len(leg.states)
        progress(taken / steps)
    end[running] = states
    returns[running] = earned

    latest = (1 - _SETTLED_SHARE) * last_step
    time = _settling_times(history, end, last_step, flow.spans, radius)
    if chatter is not None:
        with_chatter = _settling_times(history, end, last_step, widened(flow, chatter, radius), radius)
        time = np.where((basin == MOVING) & (time > latest), with_chatter, time)
    has_settled = (basin == ELSEWHERE) | ((basin == MOVING) & (time <= latest))
    basin[has_settled & (last_move * last_step < _STILL_SHARE * radius)] = ELSEWHERE
    time = np.select([basin == TERMINATED, has_settled], [last_step, time], np.nan)
    return Runs(end, basin, time, returns)


def widened(flow: Flow, chatter: Array, radius: float) -> Array:
    """Units of distance in which `radius` also covers the chatter."""
    return np.asarray(flow.spans + chatter / max(radius, _AT_REST))


def _running_totals(earned: Array, rewards: Array) -> Array:
    """The return after each step. Rewards are added one by one, so it doesn't matter where legs begin."""
    if len(rewards) == 1:
        return np.asarray(earned + rewards)
    return np.cumsum(np.vstack([earned, rewards]), axis=0)[1:]


def _squared_lengths(gaps: Array, scales: Array) -> Array:
    """Takes (steps, state_dim, n) gaps between states, which it scales in place. Returns (steps, n)."""
    gaps *= scales
    return np.asarray(np.einsum("sdn,sdn->sn", gaps, gaps))


def _settling_times(
    history: Sequence[_Visits], end: Array, last_step: Array, units: Array, radius: float
) -> Array:
    """For each trajectory, the step after the last one that was far from its end."""
    times = np.zeros(len(end))
    scales = 1 / units[:, None]
    for rows, first_step, states in reversed(history):
        is_far = _squared_lengths(states - end.T.take(rows, axis=1), scales) > radius**2
        if not is_far.any():
            continue
        steps = first_step + np.arange(len(states))[:, None]
        is_far &= steps <= last_step[rows]  # A leg goes on past a trajectory's end.
        times[rows] = np.maximum(times[rows], (is_far * (steps + 1)).max(axis=0))
        if times.all():
            break
    return times
