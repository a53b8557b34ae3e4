"""How steep a network is on a window, and where it bends, from its Jacobian."""

import numpy as np

from ..policy.head import action_slopes
from ..policy.policy import Policy
from ..space.window import Window
from ..support.arrays import Array


def gain_in_states(policy: Policy, states: Array, after_head: bool) -> Array:
    """The Frobenius norm of the derivative by the raw state: of a continuous action, or of the output."""
    jacobians = policy.jacobian(states)
    if after_head and not policy.head.is_identity:
        jacobians = action_slopes(policy.head, policy.output(states))[:, :, None] * jacobians
    return np.asarray(np.linalg.norm(jacobians, axis=(1, 2)))


def local_gain(policy: Policy, window: Window, points: Array) -> Array:
    """The output's gain at points of a window."""
    return gain_in_states(policy, window.states(points), after_head=False)


def action_gain(policy: Policy, window: Window, points: Array) -> Array:
    """A continuous action's gain at points of a window, which includes the head's clip or tanh."""
    return gain_in_states(policy, window.states(points), after_head=True)


def difference_step(window: Window) -> float:
    """The step of a finite difference, as a share of a side. It seldom crosses a kink, yet beats rounding."""
    bounds = np.array([window.x, window.y])
    return max(1e-8, 1e-11 * float((abs(bounds).max(axis=1) / np.ptp(bounds, axis=1)).max()))


def curvature(policy: Policy, window: Window, points: Array) -> Array:
    """The Frobenius norm of the output's second derivative along the window, with each side as 1.

    A surface's own bending is left out.
    """
    step = difference_step(window)
    states = window.states(points)
    jacobian = policy.jacobian(states)
    nudges = np.diag(step * np.ptp([window.x, window.y], axis=1))
    neighbours = [window.states(points + nudge) for nudge in nudges]
    tangents = np.stack([neighbour - states for neighbour in neighbours], axis=2) / step
    squares = np.zeros(len(points))
    for neighbour in neighbours:
        second_derivatives = (policy.jacobian(neighbour) - jacobian) / step @ tangents
        squares += (second_derivatives**2).sum(axis=(1, 2))
    return np.sqrt(squares)
