"""Every form of a series gives the same composite, and what cannot be used is named."""

from collections import Counter

import geopandas
import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import shapely
import xarray as xr
from affine import Affine
from helpers.loopback import Fault, serving
from helpers.series import BANDS, CRS, GRID, days, ground, write, write_mask, write_series
from rasterio.warp import reproject

import landcover as lc

DATES = [ground(seed=seed) for seed in range(3)]
DAYS = days(3)
MEDIAN = np.median(DATES, axis=0)


def cube(folder):
    paths = sorted(write_series(folder, DATES).glob("*.tif"))
    arrays = [rioxarray.open_rasterio(path).load() for path in paths]
    joined = xr.concat(arrays, pd.DatetimeIndex(DAYS, name="time"))
    return joined.drop_attrs(deep=False).assign_coords(band=list(BANDS))


def as_band_files(folder, pattern):
    for day, values in zip(DAYS, DATES, strict=True):
        for band, layer in zip(BANDS, values, strict=True):
            write(folder / pattern.format(day=day, band=band), layer, names=None)
    return folder


def as_stack(folder, pattern):
    names = [pattern.format(day=day, band=band) for day in DAYS for band in BANDS]
    return write(folder / "stack.tif", np.concatenate(DATES), names)


def as_netcdf(folder):
    cube(folder).to_dataset("band").to_netcdf(folder / "cube.nc")
    return folder / "cube.nc"


def as_years(folder):
    return [write(folder / f"{2001 + n}.tif", values) for n, values in enumerate(DATES)]


def as_stacks_in_folders(folder):
    for day, values in zip(DAYS, DATES, strict=True):
        write(folder / day / "stack.tif", values)
    return folder


FORMS = {
    "folder": lambda folder: write_series(folder, DATES),
    "pattern": lambda folder: write_series(folder, DATES) / "*.tif",
    "years": as_years,
    "band files": lambda folder: as_band_files(folder, "site_{day}_{band}.tif"),
    "folders of band files": lambda folder: as_band_files(folder, "{day}/{band}.tif"),
    "pattern of band files": lambda folder: as_band_files(folder, "{day}/{band}.tif") / "*/*.tif",
    "folders of stacks": as_stacks_in_folders,
    "date then band": lambda folder: as_stack(folder, "{day}_{band}"),
    "band then date": lambda folder: as_stack(folder, "{band}.{day}"),
    "netcdf": as_netcdf,
    "array": cube,
    "lazy array": lambda folder: cube(folder).chunk(time=1, x=32),
    "dataset": lambda folder: cube(folder).to_dataset("band").transpose("x", "time", "y"),
    "list of arrays": lambda folder: list(cube(folder))[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_a_series(tmp_path, form):
    dates = FORMS[form](tmp_path)
    np.testing.assert_array_equal(lc.composite(dates), MEDIAN)
    described = lc.info(dates)
    assert len(described.dates) == 3
    assert described.mean["nir_date3"] == pytest.approx(DATES[2][3].mean())


def test_band_files_of_one_date_stay_one_scene(tmp_path):
    for band, layer in zip(BANDS, DATES[0], strict=True):
        write(tmp_path / f"2020-01-10_{band}.tif", layer, names=None)
    write(tmp_path / "2000-02-11_dem.tif", DATES[0][0], names=None)
    assert lc.info(tmp_path).dates == []


@pytest.mark.parametrize("form", ["files", "bands", "array", "stack", "netcdf"])
def test_a_series_of_one_index(tmp_path, form):
    index = np.array(DATES)[:, 3] - np.int16(3000)  # which holds 0 and less
    options = {}
    if form in ("files", "bands"):
        prefix = "NDVI_" if form == "files" else ""
        options = {} if prefix else {"bands": ["ndvi"]}
        for day, values in zip(DAYS, index, strict=True):
            dates = write(tmp_path / "dates" / f"{prefix}{day}.tif", values, names=None).parent
    elif form == "stack":
        dates = write(tmp_path / "ndvi.tif", index, DAYS)
    else:
        dates = (cube(tmp_path).sel(band="nir", drop=True) - np.int16(3000)).rename("NDVI")
        if form == "netcdf":
            dates.to_netcdf(tmp_path / "cube.nc")
            dates = tmp_path / "cube.nc"
    lc.composite(dates, tmp_path / "out.tif", **options)
    opened = lc.open_scene(tmp_path / "out.tif")
    assert opened.band.values.tolist() == ["ndvi"]
    np.testing.assert_allclose(opened[0], np.median(index, axis=0), atol=1e-3)


@pytest.mark.parametrize("form", ["folder", "beside", "scl", "array"])
def test_each_date_has_its_own_mask(tmp_path, form):
    clouds = np.zeros((3, 48, 80), bool)
    clouds[0, :10] = clouds[1, :20] = clouds[2] = True
    dates = write_series(tmp_path / "dates", DATES)
    mask = None
    for day, cloud in zip(DAYS, clouds, strict=True):
        if form == "folder":
            mask = write_mask(tmp_path / "masks" / f"{day}.tif", cloud).parent
        elif form == "beside":
            write_mask(dates / f"{day}_cloudmask.tif", cloud)
        elif form == "scl":
            write_mask(dates / f"{day}_SCL.tif", np.where(cloud, 9, 4))
    if form == "array":
        mask = cube(tmp_path).isel(band=0, drop=True).copy(data=clouds)
    result = lc.composite(dates, mask=mask)
    np.testing.assert_array_equal(result.clear_views, (~clouds).sum(axis=0))
    assert f"all cloud or no-data): '{DAYS[2]}'" in result.notes


def test_scenes_of_one_day_that_abut_are_one_date(tmp_path):
    for day, values in zip(DAYS, DATES, strict=True):
        write(tmp_path / f"west_{day}.tif", values[:, :, :45])
        shifted = GRID * Affine.translation(40, 0)
        write(tmp_path / f"east_{day}.tif", values[:, :, 40:], transform=shifted)
    result = lc.composite(tmp_path)
    np.testing.assert_array_equal(result, MEDIAN)
    assert (result.clear_views == 3).all()


def test_dates_of_other_grids_bands_and_units_are_joined(tmp_path):
    smooth = np.broadcast_to(np.linspace(1000, 3000, 80, dtype=np.int16), (6, 48, 80))
    smooth = smooth + 50 * np.arange(6, dtype=np.int16)[:, None, None]
    write_series(tmp_path, [smooth, smooth])
    warped, transform = reproject(
        smooth / np.float32(10_000),
        src_transform=GRID,
        src_crs=CRS,
        dst_crs="EPSG:4326",
        dst_nodata=np.nan,
    )
    warped = np.concatenate([warped, warped[:1]])
    names = (*BANDS, "rededge1")
    write(tmp_path / "2020-06-01.tif", warped, names, transform, np.nan, "EPSG:4326")
    result = lc.composite(tmp_path)
    assert result.rio.crs == CRS
    assert result.band.values.tolist() == list(BANDS)
    inner = result.sel(x=slice(500_000, 502_400), y=slice(4_000_000, 3_998_560))
    np.testing.assert_allclose(inner, smooth / 10_000, rtol=0.01)
    assert int(inner.clear_views.median()) == 3


def test_dates_in_unknown_other_units_are_refused(tmp_path):
    write_series(tmp_path, [DATES[0] // 30, DATES[1] / np.float32(10_000)])
    with pytest.raises(lc.LandcoverError, match="differ in their units"):
        lc.composite(tmp_path)


@pytest.mark.parametrize("kept", [0, 0.5, 0.97])
def test_one_broken_file_among_many_is_named_and_passed_over(tmp_path, kept):
    folder = write_series(tmp_path / "dates", [ground(600, 600)] * 3, tiled=True)
    broken = write(folder / "2020-07-07.tif", ground(600, 600), names=None, tiled=True)
    content = broken.read_bytes()
    broken.write_bytes(content[: int(kept * len(content))])
    result = lc.composite(folder, tmp_path / "out.tif")
    assert "2020-07-07.tif: the file is unreadable" in " ".join(result.notes + result.warnings)
    np.testing.assert_array_equal(lc.open_scene(tmp_path / "out.tif"), ground(600, 600))


def test_an_empty_series_says_what_emptied_it(cli, tmp_path):
    dates = write_series(tmp_path / "dates", DATES)
    for day in DAYS:
        write_mask(tmp_path / "masks" / f"{day}.tif", np.ones((48, 80)))
    geopandas.GeoSeries([shapely.box(0, 0, 9, 9)], crs=CRS).to_file(tmp_path / "far.gpkg")

    def error(*words):
        return " ".join(cli.error("composite", dates, "-o", tmp_path / "o.tif", *words).split())

    assert "no date from 2021-01-01 on: it has 3 dates, from 2020-01-10" in error("--from", 2021)
    assert "is all cloud" in error("--mask", tmp_path / "masks")
    assert "covers no pixel" in error("--area", tmp_path / "far.gpkg")
    assert "limit of 6" in error("--seasons", 7)
    assert not (tmp_path / "o.tif").exists()


def test_scenes_with_no_dates_and_too_many_dates_are_refused(tmp_path):
    undated = [write(tmp_path / "undated" / f"{name}.tif", DATES[0]) for name in "ab"]
    with pytest.raises(lc.LandcoverError, match="a has no date"):
        lc.composite(undated)
    for day in days(1001, step=1):
        (tmp_path / f"{day}.tif").touch()
    with pytest.raises(lc.LandcoverError, match="1,001 dates, past the limit"):
        lc.composite(tmp_path)


def test_an_unused_date_is_never_replaced(tmp_path):
    write_series(tmp_path, DATES)
    with pytest.raises(lc.LandcoverError, match="input"):
        lc.composite(tmp_path, tmp_path / f"{DAYS[0]}.tif", from_="2020-02", overwrite=True)


def test_a_date_that_shows_nothing_of_the_offset_follows_the_others(tmp_path):
    names = ("B2", "B3", "B4", "B8", "B11", "B12")
    plants = ground(128, 128) // np.array([2, 2, 3, 1, 1, 1], np.int16)[:, None, None]
    desert = ground(128, 128)[3] + np.arange(-500, 700, 200, dtype=np.int16)[:, None, None]
    first = write(tmp_path / "S2_2023-01-10.tif", desert + np.int16(1000), names)
    second = write(tmp_path / "S2_2023-06-10.tif", plants + np.int16(1000), names)
    for described in (
        lc.info(first, with_=second),
        lc.info(first, fill_from=second),
        lc.info(tmp_path),
    ):
        assert described.mean["red"] == pytest.approx(desert[2].mean() / 10_000, rel=1e-4)


def test_real_stac_items(data, tmp_path):
    items = sorted((data / "stac").glob("S2?_33TWM_*"))
    result = lc.composite(items, tmp_path / "out.tif")
    assert result.dates == ("2023-08-10", "2023-08-13", "2023-08-15")
    assert 0.02 < lc.info(tmp_path / "out.tif").mean["red"] < 0.06


def test_a_lazy_cube_from_odc_stac(data, tmp_path):
    odc_stac = pytest.importorskip("odc.stac")
    items = [pystac.Item.from_file(path) for path in data.glob("stac/S2?_33TWM_*/*.json")]
    expected = lc.composite(items)
    for item in items:
        for key, asset in item.assets.items():  # odc-stac reads no CRS from a side file
            copy = tmp_path / f"{item.id}_{key}.tif"
            rasterio.shutil.copy(asset.get_absolute_href(), copy)
            asset.href = str(copy)
    bands = ["blue", "green", "red", "nir", "scl"]
    lazy = odc_stac.load(items, bands, chunks={}, like=expected.odc.geobox)
    result = lc.composite(lazy)
    np.testing.assert_array_equal(result.clear_views, expected.clear_views)
    # The two are cut into other blocks, and a cloud's edge is not followed past a block.
    is_same = np.isclose(result, expected, atol=1e-4, equal_nan=True).all(axis=0)
    assert is_same.mean() > 0.999


def test_a_remote_series_fetches_the_blocks_of_its_area_once(tmp_path):
    values = ground(1024, 1024)
    write_series(tmp_path / "served", [values] * 4, tiled=True, compress="deflate")
    # The area lies in two of the sixteen blocks.
    left, top = GRID * (300, 300)
    right, bottom = GRID * (700, 500)
    area = geopandas.GeoSeries([shapely.box(left, bottom, right, top)], crs=CRS)
    with serving(tmp_path / "served") as server:
        server.behave(Fault(404, days(4)[3]))
        result = lc.composite([f"{server.url}/{day}.tif" for day in days(4)], area=area, seasons=2)
        sent = Counter()
        for request in server.requests:
            sent[request.path] += request.sent
        assert not server.strays
    np.testing.assert_array_equal(result[:6], values[:, 300:500, 300:700])
    assert f"Passed over {days(4)[3]}" in result.notes
    for day in DAYS:
        with rasterio.open(tmp_path / "served" / f"{day}.tif") as dataset:
            needed = dataset.block_size(1, 1, 1) + dataset.block_size(1, 1, 2)
        assert needed <= sent[f"/{day}.tif"] < 1.2 * needed


def test_info_names_a_date_that_its_composite_passed_over(tmp_path):
    folder = write_series(tmp_path / "dates", [ground(600, 600)] * 7)
    broken = write(folder / "2020-07-07.tif", ground(600, 600), tiled=True, compress="deflate")
    with rasterio.open(broken) as scene:  # a corner tile, which opening the series does not sample
        start = int(scene.get_tag_item("BLOCK_OFFSET_2_2", "TIFF", bidx=1))
    content = broken.read_bytes()
    broken.write_bytes(content[:start] + bytes(100) + content[start + 100 :])
    assert "2020-07-07 was left out" in " ".join(lc.info(folder).warnings)
