"""Translate a curved surface's expressions into the program that the tile kernel runs."""

import numpy as np

from ..kernels.sampling.step_layout import GridInputs
from ..kernels.sampling.surface_program import ProgramWriter, U, V
from ..policy.policy import Policy
from ..space.expressions import Expression
from ..space.surface import Surface


def surface_inputs(policy: Policy, surface: Surface) -> GridInputs:
    """The policy's normalised inputs on `surface`, with its x and y scaled to u and v in [-1, 1]."""
    mean = policy.normalizer.mean if policy.normalizer else np.zeros(policy.state_dim)
    std = policy.normalizer.std if policy.normalizer else np.ones(policy.state_dim)
    program = ProgramWriter()

    variables = {}
    for name, coordinate, (low, high) in (("x", U, surface.x), ("y", V, surface.y)):
        stretched = program.apply("multiply", coordinate, program.number((high - low) / 2))
        variables[name] = program.apply("add", stretched, program.number((low + high) / 2))

    def translate(part: Expression, *operands: int) -> int:
        if part.operation in variables:
            return variables[part.operation]
        if part.operation == "number":
            return program.number(part.number)
        return program.apply(part.operation, *operands)

    for order, (axis, expression) in enumerate(surface.expressions.items()):
        centred = program.apply("subtract", expression.fold(translate), program.number(mean[axis]))
        program.mark_as_input(program.apply("multiply", centred, program.number(1 / std[axis])), order)

    # The inputs without an expression are held constant.
    plane = np.zeros((3, policy.state_dim + 1))
    plane[2] = np.r_[(surface.held - mean) / std, 1.0]
    plane[2, list(surface.expressions)] = 0.0
    return GridInputs(plane, tuple(surface.expressions), program.instructions())
