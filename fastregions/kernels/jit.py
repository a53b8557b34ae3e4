"""The one place that sets Numba's options and looks after its cache."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba gives the literal 0 a type of its own, and compiles a helper once more for it. This is a plain int64.
ZERO = cast(int, np.int64(0))
CHECKING_BOUNDS = bool(numba.config.BOUNDSCHECK)
# Kernels allocate nothing, so they do without reference counting (_nrt).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Numba's cache sees only a kernel's own file, and not its options. These are all that kernels may import.
_PACKAGES = ("kernels", "episodes", "policy", "support")
_SOURCES = sorted(path for name in _PACKAGES for path in (Path(__file__).parents[1] / name).rglob("*.py"))
_STAMP = hashlib.sha256(b"".join([bytes([CHECKING_BOUNDS]), *map(Path.read_bytes, _SOURCES)])).hexdigest()[:8]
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
    function.__qualname__ += f"_{_STAMP}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable: compile in each process
        dispatcher._cache = _ForgivingCache(function)  # noqa: SLF001 (Numba has no public hook)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def shared_with_python(function: Function) -> Function:
    """A helper that stays a plain function when Python calls it."""
    return cast(Function, register_jitable(inline="always")(function))


def subroutine(function: Function) -> Function:
    """A helper that is too long, or too seldom needed, to copy into each caller."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
