import csv
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from reference_map import CODES, GRID, LEGEND, NAMES, PATH, write_map

from landcover.core.grid import Grid, Window, place_on
from landcover.core.legend import LandClass, Legend
from landcover.core.places import TrainedPlaces
from landcover.errors import InputError, OutputError
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.geotiff import writing_raster
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import map_files, writing_confidence, writing_map
from landcover.io.outputs import write_csv

LARGE = Grid(GRID.height * 3, GRID.width * 3, GRID.transform, GRID.crs)


def legend_of(*codes):
    return Legend(tuple(LandClass(code, f"new {code}", f"#0000{code % 256:02x}") for code in codes))


def write_foreign(path, values, **profile):
    with rasterio.open(
        path, "w", count=1, dtype=values.dtype, **GRID.profile, **profile
    ) as dataset:
        dataset.write(values, 1)
    return path


def test_a_map_that_travels_alone_knows_its_legend_and_origin(tmp_path):
    places = TrainedPlaces.of(GRID, *np.nonzero(CODES == 4))
    path = write_map(tmp_path / "map.tif", MapInfo(GRID, LEGEND, (places,), {"model": "<é&>"}))
    assert set(tmp_path.iterdir()) == set(map_files(path))
    found = open_map(path.rename(tmp_path / "alone.tif"))
    assert (found.info.grid, found.info.legend, found.info.provenance) == (
        GRID,
        LEGEND,
        {"model": "<é&>"},
    )
    assert np.array_equal(found.read(GRID.window.pad(2)), np.pad(CODES.astype(int), 2) - 1)
    with rasterio.open(found.files[0]) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.colormap(1)[1] == (0xD7, 0x30, 0x1F, 255)


@pytest.mark.parametrize("codes", [(1, 5), (0, 9), (0, 255), (311, 65_534)])
def test_unwritten_windows_are_nodata_and_overviews_invent_no_class(tmp_path, codes):
    legend, window = legend_of(*codes), Window(100, 100, 700, 700)
    indices = np.random.default_rng(0).integers(2, size=window.shape)
    with writing_map(tmp_path / "map.tif", MapInfo(LARGE, legend)) as write:
        write(window, legend.codes[indices])
    expected = np.full(LARGE.window.shape, -1)
    expected[100:700, 100:700] = indices
    assert np.array_equal(open_map(tmp_path / "map.tif").read(LARGE.window), expected)
    with rasterio.open(tmp_path / "map.tif", overview_level=1) as overview:
        assert set(np.unique(overview.read())) == {*codes, legend.nodata}


def test_bytes_do_not_depend_on_workers(tmp_path):
    one, four = (
        write_map(tmp_path / f"{n}.tif", MapInfo(LARGE, LEGEND), np.tile(CODES, (3, 3)), n)
        for n in (1, 4)
    )
    assert one.read_bytes() == four.read_bytes()


def test_nothing_stale_outlives_a_replaced_map(tmp_path):
    path = write_map(tmp_path / "map.tif")
    with rasterio.open(path) as dataset:
        dataset.stats()
    _, style, aux, _ = map_files(path)
    assert "STATISTICS" in aux.read_text("utf-8")
    (tmp_path / "map.tif.ovr").write_bytes(b"old")
    write_map(path, MapInfo(GRID, legend_of(1, 2, 3, 4)), CODES % 5)
    assert set(tmp_path.iterdir()) == {path, style, aux}
    names = ["new 1", "new 2", "new 3", "new 4"]
    assert [entry.get("label") for entry in ElementTree.parse(style).iter("paletteEntry")] == names
    assert "".join(ElementTree.parse(aux).getroot().itertext()).split() == " ".join(names).split()


def test_another_raster_clears_our_style_but_not_the_users(tmp_path):
    write_map(tmp_path / "ours.tif")
    (tmp_path / "theirs.qml").write_text("<qgis/>")
    for name in "ours.tif", "theirs.tif":
        with writing_raster(tmp_path / name, GRID, "uint32", 0, bands=["object"]):
            pass
    assert {path.name for path in tmp_path.iterdir()} == {"ours.tif", "theirs.tif", "theirs.qml"}


def test_an_interrupted_run_leaves_the_old_map_as_it_was(tmp_path):
    path = write_map(tmp_path / "map.tif")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt), writing_map(path, MapInfo(GRID, legend_of(1))):
        raise KeyboardInterrupt
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_path_below_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"file.map\.tif"):
        write_map(tmp_path / "file" / "map.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


HELPERS = Path(__file__).parents[2] / "helpers"
FULL_DISK = """
import resource, sys
from pathlib import Path
import numpy as np
from reference_map import *
from landcover.errors import OutputError
from landcover.io.maps.geotiff import writing_raster

def write_noise(path):
    # It does not compress, so with overviews the finished file outgrows the staged one.
    grid = Grid(1024, 1024, GRID.transform, GRID.crs)
    with writing_raster(path, grid, "uint8", 0, bands=["noise"]) as write:
        write(grid.window, np.random.default_rng(0).integers(256, size=(1024, 1024)))

folder, (soft, hard) = Path(sys.argv[1]), resource.getrlimit(resource.RLIMIT_FSIZE)
cases = {"map.tif": write_map, "noise.tif": write_noise}
cases |= {f"o.{e}": write_objects for e in ("gpkg", "csv", "parquet")}
for name, write in cases.items():
    write(folder / "whole" / name)
    size = (folder / "whole" / name).stat().st_size
    for limit in (0, 100, size // 2, size * 8 // 10, size * 9 // 10, size - 9000, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard))
        try:
            write(folder / "cut" / name)
        except OutputError as error:
            assert name in str(error), error
        else:
            raise AssertionError(f"{name} was cut to {limit} of {size} bytes unnoticed")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
"""


def test_a_full_disk_is_reported_and_leaves_nothing(tmp_path):
    pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path], cwd=HELPERS, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    assert not list((tmp_path / "cut").iterdir())


def test_writing_a_map_imports_nothing_heavy():
    code = "import sys, landcover.io.maps.reading, landcover.io.maps.writing; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pandas", "scipy", "sklearn", "pyarrow", "shapely", "numba"} & set(loaded)


def test_confidence_is_a_percentage_with_a_band_for_gaps(tmp_path):
    window = Window(0, 0, 1, 4)
    with writing_confidence(tmp_path / "c.tif", GRID, gaps=True) as write:
        write(window, np.float32([[0, 0.456, 1, np.nan]]), np.array([[False, True, False, False]]))
    with rasterio.open(tmp_path / "c.tif") as dataset:
        assert dataset.nodata == 255
        assert dataset.read()[:, 0, :5].tolist() == [[0, 46, 100, 255, 255], [0, 1, 0, 255, 255]]


@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint8", 0), ("int8", -1), ("int32", -9999), ("float32", np.nan)]
)
def test_a_foreign_map_gets_its_legend_from_its_values(tmp_path, dtype, fill):
    values = np.where(CODES == 0, fill, CODES.astype(int) * 10).astype(dtype)
    found = open_map(
        write_foreign(tmp_path / "other.tif", values, nodata=None if dtype == "float32" else fill)
    )
    assert found.info.legend.names == ["10", "20", "30", "40", "50", "60", "70"]
    assert np.array_equal(found.read(GRID.window), CODES.astype(int) - 1)


def test_a_foreign_map_keeps_its_palette_and_category_names(tmp_path):
    ours = write_map(tmp_path / "ours.tif")
    other = write_foreign(tmp_path / "other.tif", CODES, nodata=0)
    with rasterio.open(ours) as source, rasterio.open(other, "r+") as target:
        target.write_colormap(1, source.colormap(1))
    map_files(ours)[2].rename(map_files(other)[2])
    assert open_map(other).info.legend == LEGEND


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (CODES / 2, "whole numbers"),
        (CODES.astype("int16") - 9, "whole numbers"),
        (CODES.cumsum(axis=1, dtype="uint16"), "more than 256"),
        (CODES * 0, "Every pixel"),
    ],
)
def test_what_is_no_map_is_refused(tmp_path, values, cause):
    with pytest.raises(InputError, match=cause):
        open_map(write_foreign(tmp_path / "other.tif", values, nodata=0))


def test_a_value_outside_the_stored_legend_is_refused(tmp_path):
    found = open_map(write_map(tmp_path / "map.tif", MapInfo(GRID, legend_of(1, 2, 3, 4, 5, 6))))
    with pytest.raises(InputError, match="value 7"):
        found.read(GRID.window)


def test_an_area_crops_and_masks_a_map(tmp_path):
    corners = [GRID.transform * corner for corner in [(200, 100), (260.2, 100), (200, 160.2)]]
    geopandas.GeoSeries([shapely.Polygon(corners)], crs=GRID.crs).to_file(tmp_path / "area.gpkg")
    found = open_map(PATH, tmp_path / "area.gpkg")
    classes = found.read(found.info.grid.window)
    assert (classes >= 0).sum() == 60 * 61 // 2
    assert np.array_equal(
        classes[classes >= 0] + 1,
        CODES[place_on(GRID, found.info.grid).within(GRID.window)][classes >= 0],
    )


def test_csv_cells_never_run_as_formulas(tmp_path):
    write_csv(
        tmp_path / "t.csv",
        NAMES[:4],
        [[-1.5, "-2", None, np.float32("nan")], ["@a", " +a", "-1+1", "a,\nb"]],
    )
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            [NAMES[0], "'=1+1", *NAMES[2:4]],
            ["-1.5", "-2", "", ""],
            ["'@a", "' +a", "'-1+1", "a,\nb"],
        ]
