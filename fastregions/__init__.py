"""See how a reinforcement-learning policy divides its state space.

`__init__.pyi` lists the public surface. Each name is imported on first use, so that importing the
package loads neither Numba, torch nor matplotlib.
"""

import lazy_loader

from . import notebook
from .support import notebook_views

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

notebook_views.provider = notebook
