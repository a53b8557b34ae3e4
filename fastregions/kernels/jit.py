"""The one place that sets Numba's options and looks after its cache."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# `compiler/` relies on Numba's internals. With any newer version, Numba's own pipeline compiles the kernels.
NEWEST_TESTED_NUMBA = (0, 68)
_HAS_SHORT_PIPELINE = numba.version_info.short <= NEWEST_TESTED_NUMBA
if _HAS_SHORT_PIPELINE:
    from .compiler.pipeline import Pipeline, linked_into_callers

CHECKING_BOUNDS = bool(numba.config.BOUNDSCHECK)
# Kernels allocate nothing, so they do without reference counting (_nrt).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Compiled code may read functions and constants from these packages only.
_STAMPED_PACKAGES = ("kernels", "episodes", "policy", "support")
_log = logging.getLogger("fastregions")


def _source_stamp() -> str:
    """A hash of all that compiled code depends on. Numba's own cache notices only a kernel's own file."""
    digest = hashlib.sha256(bytes([CHECKING_BOUNDS]))
    for package in _STAMPED_PACKAGES:
        for path in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


_STAMP = _source_stamp()


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A cache for which a damaged file or a full disk costs a compilation, and is never an error."""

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
    function.__qualname__ += f"_{_STAMP}"  # The name is part of the cache's key.
    options = {"pipeline_class": Pipeline, **_OPTIONS} if _HAS_SHORT_PIPELINE else _OPTIONS
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # If no folder is writable, each process compiles for itself.
        dispatcher._cache = _ForgivingCache(function)  # noqa: SLF001 (Numba has no public hook)
    return cast(Function, dispatcher)


def is_missing_from_cache(compiled: Any) -> bool:
    """Whether calling a kernel would compile it, and leave it in a cache that other processes can read."""
    if compiled.overloads:
        return False
    folder = compiled.stats.cache_path
    return folder is not None and not any(Path(folder).glob(f"*.{compiled.py_func.__qualname__}-*"))


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is inlined, so the call costs nothing."""
    return _for_compiled_code(function, inline=True)


def shared_with_python(function: Function) -> Function:
    """Like `helper`, but it stays a plain function when Python calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Like `helper`, for a function that is too long or too seldom needed to be worth inlining."""
    return _for_compiled_code(function, inline=False)


def _for_compiled_code(function: Function, inline: bool) -> Function:
    options = {"forceinline": inline, **_OPTIONS}
    if _HAS_SHORT_PIPELINE:
        return cast(Function, linked_into_callers(function, options))
    return cast(Function, register_jitable(**options)(function))
