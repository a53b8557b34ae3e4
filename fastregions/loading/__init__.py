"""Turn saved files and live modules into policies, without running any code that a file holds.

`load.py` is the way in. `containers` turns bytes into tensors. A source that records its computation is
followed by `graphs`. Bare weights are explained by a recogniser in `libraries`, and built by `weights`.

Code that may well read no such file uses the names in `__init__.pyi`, which are imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
