"""Translate a curved surface's expressions into the program that the tile kernel runs."""

import numpy as np

from ..kernels.sampling.step_layout import GridInputs
from ..kernels.sampling.stepped_network import FIRST_COMPUTED, U, V
from ..kernels.sampling.surface_program import INSTRUCTION, NUMBER, OPERATIONS
from ..policy.policy import Policy
from ..space.expressions import Expression
from ..space.surface import Surface


def surface_inputs(policy: Policy, surface: Surface) -> GridInputs:
    """The policy's normalised inputs on `surface`, with its x and y scaled to u and v in [-1, 1]."""
    mean = policy.normalizer.mean if policy.normalizer else np.zeros(policy.state_dim)
    std = policy.normalizer.std if policy.normalizer else np.ones(policy.state_dim)
    program = [(NUMBER, U, U, 0.0, -1), (NUMBER, V, V, 0.0, -1)]

    def emit(operation: str, first: int = U, second: int = U, *, number: float = 0.0, slot: int = -1) -> int:
        program.append((OPERATIONS.index(operation), first, second, number, slot))
        return len(program) - 1

    variables = {}
    for name, coordinate, (low, high) in (("x", U, surface.x), ("y", V, surface.y)):
        stretched = emit("scale", coordinate, number=(high - low) / 2)
        variables[name] = emit("shift", stretched, number=(low + high) / 2)

    def translate(part: Expression, *operands: int) -> int:
        if part.operation in variables:
            return variables[part.operation]
        return emit(part.operation, *operands, number=part.number)

    for order, (axis, expression) in enumerate(surface.expressions.items()):
        value = expression.fold(translate)
        centred = emit("shift", value, number=-mean[axis]) if mean[axis] else value
        emit("scale", centred, number=1 / std[axis], slot=FIRST_COMPUTED + order)

    # The inputs without an expression are held constant.
    plane = np.zeros((3, policy.state_dim + 1))
    plane[2] = np.r_[(surface.held - mean) / std, 1.0]
    plane[2, list(surface.expressions)] = 0.0
    return GridInputs(plane, tuple(surface.expressions), np.array(program, INSTRUCTION))
