"""Label grids: from polygons to runs by scan conversion, and from runs to pixels or to compressed tiles.

A label grid gives the region at each pixel's centre. It is handled by run-length encoding, a band
of rows at a time, so it need never be whole in memory. For a map file, each tile is compressed straight from
its runs with DEFLATE (RFC 1951): LZ77 matches in a Huffman code, wrapped as a zlib stream (RFC 1950).

- `row_runs.py`: the run-length encoding, and the kernels that paint it and count its pixels.
- `scan_conversion.py`: the kernels that turn polygons into runs.
- `label_grids.py`: drives both, to make a grid of polygons and to paint any grid.
- `huffman.py`: builds the Huffman code that a grid's tiles share.
- `run_deflater.py`: the kernel that compresses a tile from its runs.
- `deflate_driver.py`: compresses a whole grid on threads.
"""
