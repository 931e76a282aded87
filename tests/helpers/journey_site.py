"""A corner of the site Dakota as a STAC service, for the plugin's journey through its six steps."""

import json

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.windows import Window
from scipy import ndimage
from stac_apis import small_item, write_api

CORNER = Window(0, 0, width=260, height=200)
CLASSES = {"water": [6, 7], "grass": [5], "crops": [1, 2, 3, 4]}  # by the reference's codes
COMMON_NAMES = ("blue", "green", "red", "nir", "swir16", "swir22")
# Each day of the service lacks a square around one of these pixels.
GAPS = {"2015-07-01": (60, 70), "2015-07-17": (140, 190)}


def write_site(data, folder, server):
    """Serve two days, and write the truth, two districts, a pair of years and site.json."""
    site = data / "sites" / "dakota"
    with (
        rasterio.open(site / "stack.tif") as stack,
        rasterio.open(site / "reference.tif") as reference,
    ):
        values = stack.read(window=CORNER)
        codes = reference.read(1, window=CORNER)
        profile = stack.meta | {"width": CORNER.width, "height": CORNER.height}
        band_names = stack.descriptions
        left, bottom, right, top = stack.window_bounds(CORNER)

    def write(path, bands):
        with rasterio.open(path, "w", **profile | {"count": len(bands)}) as raster:
            raster.write(bands)
            if len(bands) > 1:
                raster.descriptions = band_names

    def centre(row, col):
        return profile["transform"] * (col + 0.5, row + 0.5)

    whole = geopandas.GeoSeries([shapely.box(left, bottom, right, top)], crs=profile["crs"])
    items = []
    for day, (row, col) in GAPS.items():
        item = small_item(day, whole.to_crs(4326)[0], time=f"{day}T17:00:00Z")
        for name, band in zip(COMMON_NAMES, values.copy(), strict=True):
            band[row - 20 : row + 20, col - 20 : col + 20] = profile["nodata"]
            write(server.folder / f"{day}-{name}.tif", band[None])
            address = f"{server.url}/{day}-{name}.tif"
            item["assets"][name] = {"href": address, "eo:bands": [{"common_name": name}]}
        items.append(item)

    truth = np.zeros(codes.shape, np.int16)
    places = []
    for number, class_codes in enumerate(CLASSES.values(), start=1):
        truth[np.isin(codes, class_codes)] = number
        places.append([centre(*pixel) for pixel in _deepest_pixels(truth == number)])
    write(folder / "truth.tif", truth[None])
    write(folder / "2015.tif", values)
    values[:, 100:130, 100:140] = values[:, 20:50, 200:240]
    write(folder / "2016.tif", values)

    middle = (left + right) / 2
    halves = [shapely.box(left, bottom, middle, top), shapely.box(middle, bottom, right, top)]
    districts = geopandas.GeoDataFrame({"name": ["West", "East"]}, geometry=halves, crs=whole.crs)
    districts.to_file(folder / "districts.gpkg")
    facts = {
        "api": write_api(server, items),
        "bounds": [left, bottom, right, top],
        "classes": list(CLASSES),
        "places": places,
        "gaps": [centre(*pixel) for pixel in GAPS.values()],
    }
    (folder / "site.json").write_text(json.dumps(facts))


def _deepest_pixels(mask):
    """Three pixels that lie far inside the mask, and far from each other."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    rows, cols = np.indices(mask.shape)
    for _ in range(3):
        row, col = np.unravel_index(depth.argmax(), depth.shape)
        depth[np.hypot(rows - row, cols - col) < 50] = 0
        yield row, col
