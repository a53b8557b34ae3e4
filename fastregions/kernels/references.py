"""Pass a NamedTuple between compiled functions as one pointer.

Numba passes a tuple as all of its parts, and an array has seven or more. For a tuple of several arrays, the
code that takes it apart and rebuilds it at every call is slower to compile than the function itself.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"reference({target})")

    @property
    def mangling_args(self) -> tuple[str, list[Any]]:
        return "Reference", [self.target]


class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        field = dict(zip(reference.target.fields, reference.target)).get(name)
        return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


def _read_field(_context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, index)
    return address if isinstance(reference.target[index], types.BaseNamedTuple) else builder.load(address)


register_model(_Reference)(_ReferenceModel)
infer_getattr(_Fields)
lower_getattr_generic(_Reference)(_read_field)


def _by_reference(_typing_context: Any, named_tuple: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(named_tuple)(named_tuple), generate


# `by_reference(named_tuple)` has the same fields, and a field that is a NamedTuple is a reference too. It
# points to a copy on the caller's stack, so a function may pass it on but must never return it.
by_reference = intrinsic(_by_reference)
