"""What the checkpoints of particular libraries mean. `recognition.py` says how to add a library.

Only bare weights need the recognisers, so the names in `__init__.pyi` are imported when they are first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
