"""Map a policy: choose a method, enforce the limits, and word the errors. `kernels` does the computing.

This is the door to Numba. The names in `__init__.pyi` load it when they are first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
