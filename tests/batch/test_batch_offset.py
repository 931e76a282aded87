"""What is inferred from the pixels is inferred once, for all the tiles of a run."""

from itertools import product

import numpy as np
import rasterio
from batch_inputs import QUICK, read
from rasterio.windows import Window

import landcover as lc

BANDS = ("B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B11", "B12")


def with_offset(source, window, target):
    """Copy a window with Sentinel-2's offset of 1,000 added, and no metadata that say so."""
    with rasterio.open(source) as dataset:
        values = (dataset.read(window=window, masked=True) + 1000).filled(0).astype("uint16")
        place = {"crs": dataset.crs, "transform": dataset.window_transform(window)}
    target.parent.mkdir(exist_ok=True)
    shape = {"count": len(BANDS), "height": window.height, "width": window.width}
    with rasterio.open(target, "w", "GTiff", dtype="uint16", nodata=0, **shape, **place) as copy:
        copy.descriptions = BANDS
        copy.write(values)
    return target


def test_tiles_share_one_offset(data, tmp_path):
    site = data / "sites/red_clover"
    source = site / "2021-07-08.tif"
    whole = with_offset(source, Window(0, 0, 650, 650), tmp_path / "whole.tif")
    for row, col in product(range(5), repeat=2):
        window = Window(130 * col, 130 * row, 130, 130)
        with_offset(source, window, tmp_path / f"tiles/{row}_{col}.tif")
    model = lc.train(whole, site / "polygons.gpkg", config=QUICK).model
    lc.classify(whole, model, tmp_path / "map.tif")
    result = lc.classify_many(
        tmp_path / "tiles", model, tmp_path / "maps", mosaic=tmp_path / "all.tif"
    )
    assert not result.failure()
    assert any("offset" in note for note in result.notes)
    assert np.mean(read(tmp_path / "all.tif") == read(tmp_path / "map.tif")) > 0.999
