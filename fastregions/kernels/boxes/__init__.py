"""Count, list or estimate the regions of a box with up to six free axes.

The method is depth-first polytope cutting. The box is scaled to the cube [-1, 1]^d and split by one unit's
plane after another, which makes a binary *cutting tree* whose leaves are the regions. A cell keeps both its
vertices and its facets, as in the double description method, so no linear program is ever solved. A box with
too many regions is measured by Knuth's tree-size estimator instead.

- `polytope_stack.py` is the geometry: clip a polytope by a plane, and find its volume.
- `box_cutter.py` has the one step of the search, `visit`: make a cell, and find the unit that splits it.
- `tree_walks.py` has the four kernels that take that step: count, list, descend at random, follow a pattern.
- `box_driver.py` holds a thread's buffers, and runs those kernels.
- `tree_size.py` turns random descents into an estimate with an interval.
"""
