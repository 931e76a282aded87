"""Object-based land-cover maps from Landsat scenes.

docs/api.md is the guide to the names in `__init__.pyi`. Each is imported on first use, so that the
command line starts without the libraries behind them. Their examples run from the project's
folder, which holds sample_scenes.
"""

import lazy_loader

from landcover.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
