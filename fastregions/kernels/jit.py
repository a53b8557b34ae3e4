"""The one place that sets Numba's options and looks after its cache."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counting (_nrt).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_STAMP = hashlib.sha256(_SOURCES).hexdigest()[:8]
_log = logging.getLogger("fastregions")


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A damaged cache or a full disk costs a compilation, never the user's work."""

    announced = False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports all that compiling needs, which is most of a warm start.
            compiled = self._load_overload(signature, context)
        except Exception:
            compiled = None
        if compiled is None and not _ForgivingCache.announced:
            _ForgivingCache.announced = True
            _log.info("Compiling kernels. This takes some seconds, once; later runs reuse them.")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    # Numba's cache misses edits to callees in other files, so name it after all kernel sources.
    function.__qualname__ += f"_{_STAMP}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable: compile in each process
        dispatcher._cache = _ForgivingCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
