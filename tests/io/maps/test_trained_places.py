"""A map's GeoTIFF tells nobody where the labels lie; its side file does, for its own ground."""

import json
import shutil

import numpy as np
import pytest
import rasterio
import runs
from affine import Affine
from reference_map import CODES, GRID, LEGEND, write_map

from landcover.core.grid import Grid, Window
from landcover.core.places import TrainedPlaces, trained_mask
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.geotiff import trained_file
from landcover.io.maps.reading import open_map

USED = CODES == 4
PLACES = (TrainedPlaces.of(GRID, *np.nonzero(USED)),)


def test_the_geotiff_is_the_same_wherever_the_labels_lie(tmp_path):
    elsewhere = (TrainedPlaces.of(GRID, *np.nonzero(USED[::-1])),)
    one, other = (
        write_map(tmp_path / f"{n}.tif", MapInfo(GRID, LEGEND, p))
        for n, p in enumerate([PLACES, elsewhere])
    )
    assert one.read_bytes() == other.read_bytes()
    assert np.array_equal(trained_mask(open_map(one).info.trained, GRID), USED)


def test_the_side_file_holds_only_the_maps_own_ground(tmp_path):
    path, crop = tmp_path / "map.tif", Window(100, 50, 300, 220)
    write_map(path, MapInfo(GRID[crop], LEGEND, PLACES), CODES[crop.within(GRID.window)])
    (places,) = open_map(path).info.trained
    assert (places.grid, places.pixels) == (GRID[crop], USED[100:300, 50:220].sum())
    moved = Grid(GRID.height, GRID.width, Affine.translation(100_000, 0) * GRID.transform, GRID.crs)
    write_map(path, MapInfo(moved, LEGEND, PLACES))
    assert not trained_file(path).exists()
    assert (open_map(path).info.trained, open_map(path).warnings) == ((), ())


@pytest.mark.parametrize(
    ("text", "fault"),
    [(None, "is missing"), ("{", "cannot be read"), ('{"map": {"pixels": 3}}', "another map")],
)
def test_a_lost_side_file_is_reported(cli, tmp_path, text, fault):
    path = write_map(tmp_path / "map.tif", MapInfo(GRID, LEGEND, PLACES))
    trained_file(path).write_text(text) if text else trained_file(path).unlink()
    assert (
        fault
        in cli.json("assess", path, "--reference", runs.POINTS, "--field", "id")["warnings"][0]
    )
    assert (
        fault in cli.json("sample", path, "-n", 100, "-o", tmp_path / "sample.gpkg")["warnings"][0]
    )


def test_a_mosaic_knows_the_trained_pixels_of_all_its_maps(cli, point_run, tmp_path):
    values = runs.stack_values()
    (tmp_path / "in").mkdir()
    for left in 60, 260:
        corner = GRID[Window(100, left, 200, left + 100)].transform
        runs.write_like(
            tmp_path / "in" / f"{left}.tif", values[:, 100:200, left : left + 100], transform=corner
        )
    mosaic = tmp_path / "mosaic.tif"
    cli.json(
        "batch",
        tmp_path / "in",
        "--model",
        point_run.model,
        "-o",
        tmp_path / "out",
        "--mosaic",
        mosaic,
        "--workers",
        1,
    )
    used = trained_mask(open_map(point_run.path).info.trained, GRID)
    for path, cols in (mosaic, slice(60, 360)), (tmp_path / "out" / "260.tif", slice(260, 360)):
        info = open_map(path).info
        assert np.array_equal(trained_mask(info.trained, info.grid), used[100:200, cols])
        with rasterio.open(path) as dataset:
            assert (
                json.loads(dataset.tags()["LANDCOVER_TRAINED"])["pixels"]
                == used[100:200, cols].sum()
                > 0
            )


def test_a_map_of_format_1_still_leaves_out_its_trained_pixels(cli, data, tmp_path):
    alone = shutil.copy(data.parent / "released" / "0.1.0" / "map.tif", tmp_path)
    assert (
        cli.json("assess", alone, "--reference", runs.POLYGONS, "--field", "id")["left_out"][
            "trained"
        ]
        == 9
    )
