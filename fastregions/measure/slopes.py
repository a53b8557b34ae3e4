"""How steep a network is on a window, and where it bends, from its Jacobian."""

import numpy as np

from ..policy.head import action_slopes
from ..policy.policy import Policy
from ..space.window import Window
from ..support.arrays import Array


def local_gain(policy: Policy, window: Window, points: Array) -> Array:
    """The Frobenius norm of the output's derivative by the raw state."""
    return np.asarray(np.linalg.norm(policy.jacobian(window.states(points)), axis=(1, 2)))


def action_gain(policy: Policy, window: Window, points: Array) -> Array:
    """The same for a continuous action, after its clip or tanh."""
    states = window.states(points)
    slopes = action_slopes(policy.head, policy.output(states))
    return np.asarray(np.linalg.norm(slopes[:, :, None] * policy.jacobian(states), axis=(1, 2)))


def difference_step(window: Window) -> float:
    """As a share of each side: seldom across a kink, yet far above rounding."""
    bounds = np.array([window.x, window.y])
    return max(1e-8, 1e-11 * float((abs(bounds).max(axis=1) / np.ptp(bounds, axis=1)).max()))


def curvature(policy: Policy, window: Window, points: Array) -> Array:
    """The Frobenius norm of the output's second derivative along the window, with each side as 1.

    A surface's own bending is left out.
    """
    step, states = difference_step(window), window.states(points)
    nudges = np.diag(step * np.ptp([window.x, window.y], axis=1))
    moved = [window.states(points + nudge) for nudge in nudges]
    directions, here = np.stack([each - states for each in moved], axis=2) / step, policy.jacobian(states)
    squares = [(((policy.jacobian(each) - here) / step @ directions) ** 2).sum(axis=(1, 2)) for each in moved]
    return np.asarray(np.sqrt(sum(squares)))
