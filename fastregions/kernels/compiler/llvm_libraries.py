"""What LLVM does with a function's code. Numba keeps that code in a *library*.

Numba optimises each function and makes machine code of it, and then does both again to its copy in each
caller. Here a helper's code is only linked into its callers, and a kernel is optimised once.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary


class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""


class HelperLibrary(KernelLibrary):
    def _optimize_final_module(self) -> None:
        """It is optimised as a part of each kernel."""

    def _finalize_final_module(self) -> None:
        """It needs no machine code of its own."""
        self._finalized = True
