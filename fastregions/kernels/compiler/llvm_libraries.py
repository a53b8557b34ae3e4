"""What LLVM does with a function's code. Numba keeps that code in a *library*.

Numba optimises each function three times and makes machine code of it, and then does it all again to its copy
in each caller. Here a helper's code is only linked into its callers, and a kernel is optimised once.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary


class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        # The wrapper that unpacks Python's arguments is often longer than the kernel, and takes no time.
        if module.name == "wrapper":
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""

    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = True
        tuning.slp_vectorization = False
        passes = binding.create_pass_builder(self.codegen._tm, tuning)  # noqa: SLF001 (the target machine)
        passes.getModulePassManager().run(self._final_module, passes)


class HelperLibrary(KernelLibrary):
    def _optimize_final_module(self) -> None:
        """It is optimised as a part of each kernel."""

    def _finalize_final_module(self) -> None:
        """It needs no machine code of its own."""
        self._finalized = True
