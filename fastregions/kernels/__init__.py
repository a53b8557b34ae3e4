"""The compiled algorithms. Each folder holds one, with its Numba worker beside its Python driver.

- `exact/` cuts a window into polygons, and `boxes/` cuts a box into polytopes.
- `bounds/` searches a box for extreme outputs, or for a state that meets conditions.
- `sampling/` finds the pattern at every pixel of a grid, and `paths/` finds those along a trajectory.
- `raster/` turns polygons and runs of labels into pixels, or into compressed chunks.
- `simulation/` plays episodes of the point mass.

They share these files:

- `jit.py` has the decorators that compile, and `compiler/` makes compiling quicker.
- `simd.py` has vectors of eight numbers.
- `vector_math.py` turns formulas into vector code, and `vector_activations.py` does so for the activations.
- `stack_layout.py` lays a piecewise-linear network out as a `StackedNetwork`, and `stacked_network.py` has
  the steps that kernels take on it.
- `bit_order.py` says where a unit's bit lies in a pattern, and `pattern_table.py` numbers patterns.
- `references.py` passes a tuple of arrays as one pointer, which is quicker to compile.
- `buffers.py` makes aligned arrays, and `task_tree.py` shares a depth-first search among threads.

Rules for code here:

- A folder takes and returns arrays, or a `Network`. Windows, maps and the choice of method are in `mapping/`.
- Compiled code allocates nothing and checks no bounds. It reports a full buffer, and its driver tries again
  with a larger one. `make test-bounds` runs the tests with bounds checking on.
- Compiled code has no inner functions, recursion, `with` or array expressions: `compiler/` leaves those out.
- Compiled code reads only from the packages that `jit.py` stamps. An edit elsewhere would leave it stale.
- No result may depend on the number of threads, or on the size of a buffer.

Two habits are there for speed. An index is wrapped in `np.uint64` to spare Numba's test for negative
indices. `count += int(condition)` follows a write that is made either way, where a branch would often be
mispredicted.
"""

from ..support.atomic import uninterrupted

with uninterrupted():  # Numba's extensions would turn a Ctrl-C into an ImportError.
    import numba  # noqa: F401
