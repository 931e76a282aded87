"""Object-based land-cover maps from Landsat scenes."""

from landcover.version import VERSION as __version__

__all__ = ["__version__"]
