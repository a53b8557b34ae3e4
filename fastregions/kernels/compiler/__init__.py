"""A custom pipeline for Numba's compiler, which shortens the wait for a first map.

Numba is made for any Python function, and treats each one as a program of its own. Kernels use only numbers,
arrays and tuples, and most of their code is in helpers that are inlined. So much of that work can be left
out, without changing what a kernel computes. In the order of compilation:

- `pipeline.py`: the passes that run, and how a kernel calls a helper.
- `call_typing.py`: type inference that resolves each kind of call once.
- `short_lowering.py`: fewer LLVM instructions for variables, arithmetic and indexing.
- `llvm_libraries.py`: LLVM optimises a kernel once, together with its helpers.

This folder relies on Numba's internals, so `jit.py` uses it only with versions that it was tested with.
`tests/test_compiler.py` compares its results with those of plain Numba.
"""
