"""Make four cloudy dates from the Raleigh scene, with their masks, in the folder `dates`.

Raleigh has one date. Each of these is that image with a made-up cloud in another place.
"""

from pathlib import Path

import numpy as np
import rasterio

STACK = Path(__file__).parent / "raleigh" / "stack.tif"
CLOUD_RADIUS = 70  # pixels
CLOUD_VALUE = 240
# The row and the column of each date's cloud.
CLOUDS = {
    "2000-04-14": (120, 130),
    "2000-04-30": (300, 350),
    "2000-05-16": (140, 330),
    "2000-06-01": (310, 160),
}

Path("dates").mkdir(exist_ok=True)
with rasterio.open(STACK) as scene:
    clear = scene.read()
    rows, columns = np.indices(scene.shape)
    mask_profile = scene.profile | {"count": 1, "dtype": "uint8", "nodata": None}
    for day, (row, column) in CLOUDS.items():
        is_cloud = np.hypot(rows - row, columns - column) < CLOUD_RADIUS
        with rasterio.open(f"dates/{day}.tif", "w", **scene.profile) as date:
            date.descriptions = scene.descriptions
            date.write(np.where(is_cloud & (clear > 0), CLOUD_VALUE, clear).astype(clear.dtype))
        with rasterio.open(f"dates/{day}_cloud.tif", "w", **mask_profile) as mask:
            mask.write(is_cloud.astype("uint8"), 1)
