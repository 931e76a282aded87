"""Files on the network.

GDAL fetches all pixels, and does the retrying and signing for them (`gdal.py`). rasterio has no
call for other files, so documents and whole downloads go through requests (`http.py`).
"""

from landcover.io.network.address import Address, file_name
from landcover.io.network.failures import persisting

__all__ = ["Address", "file_name", "persisting"]
