"""The geometry in the plane that the two ways of finding equilibria share."""

import numpy as np
import scipy

from ..support.arrays import Array

_ANGLES = 2 * np.pi * (np.arange(32) + 0.3) / 32  # offset, so that none lies along an axis
RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def surround_zero(vectors: Array, slack: float) -> Array:
    """Whether zero is in the convex hull of each row's (k, 2) vectors.

    It is if no gap between their angles is over half a turn, plus `slack` radians.
    """
    angles = np.sort(np.arctan2(vectors[..., 1], vectors[..., 0]), axis=-1)
    gaps = np.diff(angles, append=angles[..., :1] + 2 * np.pi)
    has_zero = (vectors == 0).all(axis=-1).any(axis=-1)
    return np.asarray((gaps.max(axis=-1) <= np.pi + slack) | has_zero)


def distances_to(shape: Array, points: Array) -> Array:
    """The distance of (n, d) points from a shape, which is given by its corners.

    The shape is a point, a segment or, in two dimensions, a convex polygon.
    """
    sides = np.roll(shape, -1, axis=0) - shape
    offsets = points[:, None] - shape
    along = np.clip((offsets * sides).sum(axis=2) / np.maximum((sides**2).sum(axis=1), 1e-300), 0, 1)
    distances = np.linalg.norm(offsets - along[..., None] * sides, axis=2).min(axis=1)
    if len(shape) > 2:
        turns = sides[:, 0] * offsets[..., 1] - sides[:, 1] * offsets[..., 0]
        is_inside = (turns > 0).all(axis=1) | (turns < 0).all(axis=1)
        distances[is_inside] = 0.0
    return np.asarray(distances)


def connected_groups(count: int, links: Array) -> list[Array]:
    """The connected components of `count` items that (n, 2) `links` join, each as its items' numbers."""
    if count == 0:
        return []
    graph = scipy.sparse.coo_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(count, count))
    _, labels = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def touching_groups(shapes: list[Array], gap: float) -> list[Array]:
    """Group the shapes of which a corner of one lies within `gap` of another."""
    if not shapes:
        return []
    corners = np.concatenate(shapes)
    owners = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
    links = []
    for index, shape in enumerate(shapes):
        in_box = ((corners > shape.min(axis=0) - gap) & (corners < shape.max(axis=0) + gap)).all(axis=1)
        touching = owners[in_box][distances_to(shape, corners[in_box]) <= gap]
        links += [(index, other) for other in touching]
    return connected_groups(len(shapes), np.array(links))
