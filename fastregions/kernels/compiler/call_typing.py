"""The typing of calls. To Numba, operators and indexing are calls too."""

from typing import Any

from numba.core.registry import cpu_target


class RememberingContext:
    """Numba's typing context, with a memory of the calls that it has resolved.

    Type inference goes over a function until nothing changes, and each time searches for every overload.
    """

    def __init__(self) -> None:
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        call = (function, tuple(arguments), tuple(dict(keywords).items()))
        if call not in self._signatures:
            signature = cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
            self._signatures[call] = signature
        return self._signatures[call]
