"""Take the next steps of many trajectories: several at once if the loop can be compiled, and else one."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.simulation.closed_loop import ActionRule, roll_out
from ..kernels.simulation.lane_network import LaneNetwork, lane_network
from ..policy.activations import Activation
from ..policy.head import clip_limits, scaled, squashed_range
from ..policy.policy import Policy, action_width
from ..support.arrays import Array
from .dynamics import Dynamics
from .flow import Flow

# A compiled leg takes about this much work, in states × steps × parameters of the policy. A longer one would
# waste more steps on trajectories that have ended.
_LEG_WORK = 10_000_000
_STEP_OVERHEAD = 100  # Each step also costs as much as this many parameters.


class Leg(NamedTuple):
    """Some steps of n trajectories, which go on even where they have ended."""

    states: Array  # (steps, state_dim, n), after each step
    rewards: Array  # (steps, n); NaN if the dynamics give none
    terminated: Array  # (steps, n)
    truncated: Array  # (steps, n)
    inner_states: Array | None = None  # a simulator's, after the last step


def is_compiled(policy: Policy, dynamics: Dynamics) -> bool:
    """Whether a kernel steps this loop: a plain stack with a usual head, in a built-in environment."""
    head = policy.head
    if not dynamics.physics or policy.network.layers is None:
        return False
    if len(set(policy.activations)) > 1 or any(each.varies_by_unit for each in policy.activations):
        return False
    if head.picks_option:
        return head.atoms is None and head.groups is None
    return head.kind in ("linear", "clip", "tanh") and head.mean_squash is None


class LegTaker:
    """Each thread needs its own."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._compiled = None
        if is_compiled(flow.policy, flow.dynamics):
            self._compiled = _lane_network(flow.policy), _action_rule(flow.policy)

    def take(self, states: Array, inner_states: Array | None, most_steps: int) -> Leg:
        """Go on from (n, state_dim) `states`, for at least one step."""
        if self._compiled is None:
            return self._one_step(states, inner_states)
        network, rule = self._compiled
        assert self._flow.dynamics.physics
        affordable = math.ceil(_LEG_WORK / (len(states) * (len(network.parameters) + _STEP_OVERHEAD)))
        law, steps = self._flow.dynamics.physics.law, min(affordable, most_steps)
        path, rewards, terminated = roll_out(law, network, rule, states, steps)
        return Leg(path, rewards, terminated, np.zeros_like(terminated))

    def _one_step(self, states: Array, inner_states: Array | None) -> Leg:
        transition = self._flow.step(np.ascontiguousarray(states), inner_states)
        following, rewards, terminated, truncated, inner_states = transition
        never = np.zeros((1, len(states)), bool)
        return Leg(
            following.T[None].copy(),  # NumPy is slow along a short axis, so the long one is laid out last.
            np.full(never.shape, np.nan) if rewards is None else rewards[None],
            never if terminated is None else terminated[None],
            never if truncated is None else truncated[None],
            inner_states,
        )


@np.errstate(all="ignore")
def bulk_moves(flow: Flow, points: Array) -> Array:
    """`flow.moves`, to within rounding. It is quicker for thousands of points."""
    if not is_compiled(flow.policy, flow.dynamics):
        return flow.moves(points)
    states = flow.states(points)
    following = LegTaker(flow).take(states, None, 1).states[0].T
    return flow.coordinates.moves(points, states, following)


def _lane_network(policy: Policy) -> LaneNetwork:
    scaling = np.array([np.zeros(policy.state_dim), np.ones(policy.state_dim)])
    if policy.normalizer:
        scaling[:] = policy.normalizer.mean, policy.normalizer.std
    activation = policy.activations[0] if policy.activations else Activation("relu")  # which is then unused
    return lane_network(policy.layers, activation, scaling, float(policy.input_clip or math.inf))


def _action_rule(policy: Policy) -> ActionRule:
    head = policy.head
    if head.picks_option:
        return ActionRule(n_options=action_width(policy))
    lowest, highest = (np.asarray(limit, float).item() for limit in clip_limits(head))
    scale = 1.0 if head.scale is None else head.scale.item()
    middle = np.zeros(1)
    if head.rescales:  # tanh's range is first stretched to the action bounds.
        low, high = squashed_range(head)
        scale *= (high - low).item() / 2
        middle = (low + high) / 2
    return ActionRule(0, lowest, highest, head.rescales, scale, scaled(head, middle).item())
