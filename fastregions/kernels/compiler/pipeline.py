"""The passes that compile a kernel or a helper, and how compiled code calls a helper."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba.core import compiler, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .call_typing import RememberingContext
from .llvm_libraries import HelperLibrary, KernelLibrary
from .short_lowering import ShortLowering

# The passes that kernels don't need, by Numba's names. Code that needed one would fail to compile.
_SKIPPED_PASSES = {
    # For `with`, inner functions, exceptions with variable arguments, and array expressions:
    "with_lifting",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "Rewrite dynamic raises",
    "nopython_rewrites",
    # For Numba's own kind of inlining, and for `literally` and `literal_unroll`:
    "inline_inlinables",
    "inline_overloads",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    # To mark where references are released, and to list the code with those marks:
    "ir_legalization",
    "annotate_types",
}
_TYPING = RememberingContext()


class _ShortLoweringPass(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "fastregions_lowering"
    lowering_class = ShortLowering


register_pass(mutates_CFG=True, analysis_only=False)(_ShortLoweringPass)


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's `pipeline_class` for kernels and helpers. They must be compiled without reference counting."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = _TYPING
        library_class = HelperLibrary if state.flags.no_compile else KernelLibrary
        state.library = library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()

        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [
            (_ShortLoweringPass if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
            if step.name() not in _SKIPPED_PASSES
        ]
        manager.finalize()
        return [manager]


def linked_into_callers(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Make a function callable from compiled code only. `options` are as for `numba.njit`.

    It is an intrinsic, so Numba asks for it by plain types, and not once more for each constant argument.
    """
    parameters = inspect.signature(function)

    @functools.cache
    def compiled(argument_types: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, {"nopython": True, "no_cpython_wrapper": True, **options})
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        pipeline = Pipeline(*contexts, None, argument_types, return_type=None, flags=flags, locals={})
        return pipeline.compile_extra(function)

    @functools.wraps(function)
    def choose_types(context: Any, *arguments: Any, **keywords: Any) -> Any:
        return compiled(parameters.bind(*arguments, **keywords).args).signature, generate

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    # Numba matches a call to an intrinsic's signature, less its first parameter.
    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    choose_types.__signature__ = inspect.Signature([context, *parameters.parameters.values()])  # type: ignore[attr-defined]
    return intrinsic(choose_types)
