"""The typing of calls. To Numba, operators and indexing are calls too."""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic


def _extreme(comparison: Callable[[Any, Any], Any]) -> Any:
    """`min` or `max` of several numbers. As in Python, the first one stays unless another beats it."""

    def choose_types(context: Any, *kinds: Any) -> Any:
        if len(kinds) < 2 or not all(isinstance(kind, types.Number | types.Boolean) for kind in kinds):
            return None
        kind = context.unify_types(*kinds)
        return kind(types.UniTuple(kind, len(kinds))), generate

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        beats = context.get_function(comparison, types.boolean(kind, kind))
        best, *others = cgutils.unpack_tuple(builder, values[0])
        for other in others:
            best = builder.select(beats(builder, (other, best)), other, best)
        return best

    return intrinsic(choose_types)


def _to_integer(context: Any, kind: Any) -> Any:
    """`int` of a number. An integer keeps its type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], kind, signature.return_type)

    result = kind if isinstance(kind, types.Integer) else types.int64
    return result(kind), generate


# What compiled code calls in place of a Python function. Numba's own versions of these three are Python
# functions too, which it would compile again for each combination of types and constants.
STAND_INS: dict[Callable[..., Any], Any] = {
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    int: intrinsic(_to_integer),
}


class RememberingContext:
    """Numba's typing context, with the stand-ins, and with a memory of the calls that it has resolved.

    Type inference goes over a function until nothing changes, and each time searches for every overload.
    """

    def __init__(self) -> None:
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_value_type(self, value: Any) -> Any:
        if callable(value):
            value = STAND_INS.get(value, value)
        return cpu_target.typing_context.resolve_value_type(value)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        call = (function, tuple(arguments), tuple(dict(keywords).items()))
        if call not in self._signatures:
            signature = cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
            self._signatures[call] = signature
        return self._signatures[call]
