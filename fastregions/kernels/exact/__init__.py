"""The exact method: depth-first cutting of convex polygons by each unit's line.

The window is scaled to the square [-1, 1]², with coordinates u and v. Take a convex *cell* of it on which
every unit of the earlier layers is either on or off. There, the pre-activation of each unit of the next layer
is an affine function of (u, v), so it is zero along a straight line. A unit whose line misses the cell is on
or off all over it. A unit whose line crosses the cell splits it into two convex halves, which are then
treated in the same way. When no unit of the layer crosses a cell any more, the following layer is affine on
it in turn. A cell that gets through the last layer is a region.

The cells form a binary space partitioning tree. It is walked depth first, so only one branch is in memory.

Each unit's affine function comes with a *tolerance*: a tiny share of the terms that were summed to make it.
Anything smaller counts as zero. That, and the doubt about vertices in `convex_polygon.side_of`, keep rounding
from inventing regions. `mapping/precision.py` guards against the opposite risk, that real regions are merged.

The network arrives as a stack of leaky ReLU layers, in the layout of `../stacked_network.py`, which also has
the sums that take one layer to the next.

- `convex_polygon.py`: the geometry of one polygon and one line.
- `cell_stack.py`: the memory of a walk.
- `running_pattern.py`: the pattern of the cell that is being cut.
- `unit_sorting.py`: which units are on, off or crossing on a cell.
- `square_cutter.py`: the walk itself. Start reading here.
- `square_driver.py`: shares the walk among threads, and gathers its regions.

The control tools go on to cut *pieces*, which are polygons that carry affine functions as their values.

- `piece_driver.py`: cuts pieces by a network that takes their values as its input.
- `cases.py`: cuts pieces by linear conditions on their values.
- `piece_values.py`: arithmetic on pieces, such as a step of affine dynamics.
"""
