"""Windows and boxes as the kernels see them.

Kernels work on the square [-1, 1]², with coordinates u and v. A *plane* is a (3, state_dim + 1) matrix that
ties it to the network: `(u, v, 1) @ plane` is the normalised input, followed by the 1 that multiplies biases.
"""

import numpy as np

from ..policy.normalizer import normalized
from ..policy.policy import Policy
from ..space.box import Box
from ..space.window import Window, require_fit
from ..support.arrays import Array


def window_plane(policy: Policy, window: Window) -> Array:
    """The plane that stretches the square over a flat window."""
    if window.at or window.observe:
        return _plane_of_slice(policy, window)
    # The window spans all the inputs. For so few numbers, arrays would take four times as long.
    require_fit(window, policy.state_dim)
    plane = np.zeros((3, len(window.axes) + 1))
    for row, (axis, (low, high)) in enumerate(zip(window.axes, (window.x, window.y))):
        mean, std = 0.0, 1.0
        if policy.normalizer:
            mean, std = policy.normalizer.mean.item(axis), policy.normalizer.std.item(axis)
        plane[row, axis] = (high - low) / 2 / std
        plane[2, axis] = ((low - mean) / std + (high - mean) / std) / 2
    plane[2, -1] = 1.0
    return _with_clipped_inputs_near(plane, policy)


@np.errstate(over="ignore", invalid="ignore")
def _plane_of_slice(policy: Policy, window: Window) -> Array:
    origin, basis = window.plane(policy.state_dim)
    (left, right), (bottom, top) = window.x, window.y
    half_sides = [[(right - left) / 2, 0.0], [0.0, (top - bottom) / 2]]
    inputs = np.dot([*half_sides, [left, bottom], [right, top]], basis)
    low, high = inputs[2] + origin, inputs[3] + origin
    plane = np.zeros((3, len(origin) + 1))
    plane[:2, :-1] = inputs[:2]
    if normalizer := policy.normalizer:
        # Normalising the corners first keeps the precision of a window that lies far from 0.
        low, high = normalized(normalizer, low), normalized(normalizer, high)
        plane[:2, :-1] /= normalizer.std
    plane[2, :-1] = (low + high) / 2.0
    plane[2, -1] = 1.0
    return _with_clipped_inputs_near(plane, policy)


@np.errstate(over="ignore", invalid="ignore")
def box_plane(policy: Policy, box: Box) -> Array:
    """The same for a box, which is scaled to a cube. It has a row for each free axis, and the constant."""
    low, high = (normalized(policy.normalizer, np.array(corner)) for corner in (box.low, box.high))
    plane = np.zeros((len(box.free_axes) + 1, len(low) + 1))
    plane[:-1, :-1] = np.diag((high - low) / 2)[list(box.free_axes)]
    plane[-1] = np.r_[(low + high) / 2, 1.0]
    return _with_clipped_inputs_near(plane, policy)


def _with_clipped_inputs_near(plane: Array, policy: Policy) -> Array:
    """Set any input that is clipped all over the square to twice its limit. A huge one would lose digits."""
    clip = policy.input_clip
    if not clip:
        return plane
    inputs = plane[:, : policy.state_dim - policy.n_memory]  # The memory is never clipped.
    for side in (1.0, -1.0):
        is_always_clipped = side * inputs[-1] - clip > abs(inputs[:-1]).sum(axis=0)
        inputs[:, is_always_clipped] = 0.0
        inputs[-1, is_always_clipped] = 2 * side * clip
    return plane
