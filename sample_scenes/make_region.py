"""Make a small region of three days from the Raleigh scene, in the folder `region`.

Raleigh has one date. The two other days are that image under a made-up haze.
"""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

STACK = Path(__file__).parent / "raleigh" / "stack.tif"
HAZE = np.array([1, 0.8, 0.7, 0.4, 0.2, 0.1])[:, None, None]  # from blue to swir2
# The first and last column of each strip, its contrast, and the haze that is added to its blue.
STRIPS = {
    "west_2000-05-01": (0, 240, 1, 0),
    "middle_2000-06-10": (200, 370, 0.8, 35),
    "east_2000-07-20": (330, 489, 0.65, 60),
}

Path("region").mkdir(exist_ok=True)
with rasterio.open(STACK) as scene:
    for name, (left, right, contrast, haze) in STRIPS.items():
        window = Window(left, 0, right - left, scene.height)
        clear = scene.read(window=window)
        hazy = np.where(clear > 0, (contrast * clear + haze * HAZE).round(), 0)
        place = {"width": window.width, "transform": scene.window_transform(window)}
        with rasterio.open(f"region/{name}.tif", "w", **scene.profile | place) as strip:
            strip.descriptions = scene.descriptions
            strip.write(hazy.astype(clear.dtype))
