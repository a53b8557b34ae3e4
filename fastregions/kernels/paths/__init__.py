"""Count the region boundaries that a path of states crosses, exactly and in any dimension.

The method is ray marching from boundary to boundary. Along a straight segment, every pre-activation is an
affine function of the distance travelled until some unit changes sign, so one pass through the network gives
both the pattern and the place where it ends.

- `segment_cutter.py` is the compiled worker.
- `path_driver.py` shares a path's segments among threads, and joins their counts.
"""
