import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize, shapes
from reference_map import CODES, GRID, LEGEND, NAMES, write_objects
from skimage.measure import label

from landcover.core.grid import Grid, Window
from landcover.core.tiles import tiles_of
from landcover.errors import OutputError
from landcover.io.maps.object_files import outline_objects, writing_objects

pytestmark = pytest.mark.lowest


def noise(seed):
    """Mostly one value, which makes holes, and objects that meet themselves at a corner."""
    return np.random.default_rng(seed).choice(4, (14, 17), p=[0.08, 0.66, 0.2, 0.06])


@settings(max_examples=100)
@given(st.integers(0, 2**32))
def test_outlines_are_valid_and_equal_gdals(seed):
    labels, window = (label(noise(seed), connectivity=1) - 1).astype(np.int32), Window(5, 7, 19, 24)
    outlines = outline_objects(labels, window, GRID)
    assert shapely.is_valid(outlines).all()
    assert len(outlines) == labels.max() + 1
    for polygon, number in shapes(labels, labels >= 0, transform=GRID[window].transform):
        assert outlines[int(number)].equals(shapely.geometry.shape(polygon))


@given(st.integers(0, 2**32))
def test_tiles_share_their_corners_exactly_on_a_turned_grid(seed):
    grid = Grid(
        14,
        17,
        Affine.translation(-78.1, 35.7) * Affine.rotation(13) * Affine.scale(0.1, -0.1),
        None,
    )
    outlines = np.concatenate(
        [
            outline_objects(
                label(noise(seed)[tile.within(grid.window)] + 1, connectivity=1) - 1, tile, grid
            )
            for tile in tiles_of(grid.window, 6)
        ]
    )
    assert shapely.coverage_is_valid(outlines)
    whole = shapely.union_all(outlines)
    assert not whole.interiors
    assert whole.area == pytest.approx(14 * 17 * 0.01)


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet"])
def test_objects_burn_back_into_the_map(tmp_path, suffix):
    path = write_objects(tmp_path / f"objects{suffix}")
    objects = (
        geopandas.read_file(path, layer="objects")
        if suffix == ".gpkg"
        else geopandas.read_parquet(path)
    )
    assert list(tmp_path.iterdir()) == [path]
    assert objects.crs.to_epsg() == 3358
    assert objects.is_valid.all()
    assert np.allclose(objects.area / 1e4, objects["area_ha"])
    assert set(objects["class"]) == set(NAMES)
    assert 0 < objects["runner_up"].isna().sum() < len(objects)
    burnt = rasterize(
        zip(objects.geometry, objects["class_code"], strict=True),
        CODES.shape,
        transform=GRID.transform,
    )
    assert np.array_equal(burnt, CODES)


def test_csv_keeps_names_as_text(tmp_path):
    table = pd.read_csv(write_objects(tmp_path / "objects.CSV"))
    assert list(table) == ["object", "class_code", "class", "runner_up", "area_ha"]
    assert set(table["class"]) == set(NAMES) - {"=1+1"} | {"'=1+1"}
    assert table["object"].tolist() == list(range(len(table)))


@pytest.mark.parametrize("tiles", [0, 2])
@pytest.mark.parametrize("suffix", [".gpkg", ".csv", ".parquet"])
def test_no_objects_give_an_empty_file(tmp_path, suffix, tiles):
    path, window = tmp_path / f"objects{suffix}", Window(0, 0, 2, 2)
    with writing_objects(path, GRID, LEGEND) as write:
        for _ in range(tiles):
            write({"object": np.arange(0)}, outline_objects(np.full((2, 2), -1), window, GRID))
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    table = (
        readers[suffix](path) if suffix in readers else geopandas.read_file(path, layer="objects")
    )
    assert (len(table), table.columns[0]) == (0, "object")


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(OutputError, match=r"\.gpkg, \.csv, \.parquet"):
        write_objects(tmp_path / "objects.shp")
