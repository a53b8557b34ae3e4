"""The interactive viewer. Python packs the data and writes the page; `js/main.js` runs in the browser."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
