"""Find the pattern at the centre of every pixel of a grid, without a forward pass at most of them.

There are two methods, and both give each row as runs of equal labels.

*Along rows*, for a piecewise-linear network on a plane. Each layer's affine map is memoised by the bits of
the layers before it, and tells how far along the row the pattern lasts. `row_sampler.py` is the whole worker.

*By tiles*, for any network and any surface. The grid is a quadtree of tiles. A Taylor model bounds every unit
over a whole tile, which settles most bits, and only the pixels very near a boundary get a forward pass.

- `tile_sampler.py` walks the quadtree, and `tile_labels.py` labels the pixels of one tile.
- `taylor_models.py` is the arithmetic of the models, and `curve_fits.py` applies functions to them.
  `network_bounds.py` carries them through a network.
- `forward_pass.py` evaluates the network at pixels. `stepped_network.py` has what it shares with the bounds.
  `step_layout.py` lays a `Network` out for both, without the units that `plane_folding.py` finds affine.
- `norm_steps.py` applies norms, and `surface_program.py` computes a curved surface's inputs, each at a pixel
  or over a tile. They are compiled only for a map that needs them. `norm_rewrites.py` makes norms cheaper.

`sampling_driver.py` shares bands of rows among threads, and numbers the patterns, for both methods.
"""
