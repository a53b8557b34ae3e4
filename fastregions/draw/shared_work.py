"""What the panels of one map have in common, so that it is worked out for the first of them only."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class SharedWork:
    """Remembers the results of calls. Make one for each map, and drop it once its panels are drawn."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def result(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        call = function, arguments
        if call not in self._results:
            self._results[call] = function(*arguments)
        result: Result = self._results[call]
        return result
