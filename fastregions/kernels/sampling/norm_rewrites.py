"""Two identities that make the norm of a dense layer cheaper to bound and to evaluate."""

from dataclasses import replace

import numpy as np

from ...policy import norms
from ...policy.network import Step, Term
from ...support.arrays import Array

_NARROWEST_WITH_A_TWIN = 64  # In a narrower step, the open bits are in most of its blocks anyway.
_MOST_SHARE_OF_WEIGHTS = 0.65  # that a twin may have, and still save time


def _matrix(step: Step) -> Array | None:
    """The step's weights side by side, and then its bias. It is None unless they are all that it adds up."""
    weights = [weight for _, weight in step.terms if weight is not None]
    if step.products or len(weights) < len(step.terms):
        return None
    return np.column_stack([*weights, step.bias])


def _with_matrix(step: Step, matrix: Array) -> Step:
    ends = np.cumsum([weight.shape[1] for _, weight in step.terms if weight is not None], dtype=int)
    *weights, bias = np.hsplit(matrix, ends)
    terms = tuple(Term(source, weight) for (source, _), weight in zip(step.terms, weights))
    return replace(step, terms=terms, bias=bias[:, 0])


def with_centred_weights(step: Step) -> Step:
    """A LayerNorm of a dense layer is the RMSNorm of that layer with each column's mean subtracted.

    That halves the errors of its models, since the mean's own error is no longer added to every unit's.
    """
    if not step.norm or step.norm.name != norms.LAYER_NORM or (matrix := _matrix(step)) is None:
        return step
    centred = matrix - matrix.mean(axis=0)
    if np.count_nonzero(centred) > 2 * np.count_nonzero(matrix):  # Sparse weights would become dense.
        return step
    return replace(_with_matrix(step, centred), norm=replace(step.norm, name=norms.RMS_NORM))


def triangular_twin(step: Step) -> Step | None:
    """A step with the same sum of squares, and about half the weights, if there is one.

    The last step needs all its units only for its norm's sum of squares. If its matrix is QR, then that of R
    is the same. So the *twin* computes R, and the step itself only the blocks that have an open bit.
    """
    if not step.norm or step.norm.name not in (norms.RMS_NORM, norms.UNIT_LENGTH):
        return None
    if step.width < _NARROWEST_WITH_A_TWIN or (matrix := _matrix(step)) is None:
        return None
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    if np.count_nonzero(triangle) > _MOST_SHARE_OF_WEIGHTS * np.count_nonzero(matrix):
        return None
    return replace(_with_matrix(step, triangle), activation=None, norm=None)
