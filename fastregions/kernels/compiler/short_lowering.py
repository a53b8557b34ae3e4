"""Lowering, from Numba's typed code to LLVM's instructions, with short cuts for the commonest expressions.

Each instruction costs time in Python, and again in LLVM. Whatever has no short cut goes Numba's own way.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.lowering import Lower


class ShortLowering(Lower):  # type: ignore[misc]
    def alloca(self, name: str, kind: Any) -> Any:
        """Make room for a variable. Numba would also work out its size, which only a debugger needs."""
        return cgutils.alloca_once(self.builder, self.context.get_value_type(kind), name=name)

    def lower_binop(self, result_type: Any, expression: Any, function: Any) -> Any:
        """Apply an operator. Numba would search for its overload again, though type inference has chosen."""
        signature = self.fndesc.calltypes[expression]
        try:
            emit = self.context.get_function(function, signature)
        except NotImplementedError:
            return super().lower_binop(result_type, expression, function)
        left = self._value(expression.lhs, signature.args[0])
        right = self._value(expression.rhs, signature.args[1])
        result = emit(self.builder, (left, right))
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def lower_getitem(self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_one_number(*signature.args):
            return super().lower_getitem(result_type, expression, array, index, signature)
        number = self.builder.load(self._address(array, index, *signature.args))
        return self.context.cast(self.builder, number, signature.return_type, result_type)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        array_type, index_type, value_type = signature.args
        if not self._is_one_number(array_type, index_type):
            return super().lower_setitem(array, index, value, signature)
        number = self.context.cast(self.builder, self._value(value, value_type), value_type, array_type.dtype)
        return self.builder.store(number, self._address(array, index, array_type, index_type))

    def _value(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _is_one_number(self, array_type: Any, index_type: Any) -> bool:
        """Whether the index picks one number of a plain array, and there are no bounds to check."""
        if self.context.enable_boundscheck or not isinstance(array_type, types.Array):
            return False
        is_plain = array_type.layout == "C" and array_type.aligned
        kinds = _axis_types(index_type)
        is_whole = len(kinds) == array_type.ndim and all(isinstance(kind, types.Integer) for kind in kinds)
        return is_plain and is_whole and isinstance(array_type.dtype, types.Number)

    def _address(self, array: Any, index: Any, array_type: Any, index_type: Any) -> Any:
        """Where an element is. Numba would first copy the array's whole description to the stack."""
        builder = self.builder
        model = self.context.data_model_manager[array_type]
        description = self._value(array, array_type)
        shape = cgutils.unpack_tuple(builder, model.get(builder, description, "shape"))
        positions = [self._value(index, index_type)]
        if isinstance(index_type, types.BaseTuple):
            positions = cgutils.unpack_tuple(builder, positions[0])
        flat = None
        for position, kind, length in zip(positions, _axis_types(index_type), shape):
            position = self.context.cast(builder, position, kind, types.intp)
            if kind.signed:  # A negative index counts from the end.
                is_negative = cgutils.is_neg_int(builder, position)
                position = builder.select(is_negative, builder.add(position, length), position)
            flat = position if flat is None else builder.add(builder.mul(flat, length), position)
        return builder.gep(model.get(builder, description, "data"), [flat])


def _axis_types(index_type: Any) -> list[Any]:
    return list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]
