"""Turn saved files and live modules into policies, without running any code that a file holds.

`load.py` is the way in. `containers` turns bytes into tensors. A source that records its computation is
followed by `graphs`. Bare weights are explained by a recogniser in `libraries`, and built by `weights`.
"""
