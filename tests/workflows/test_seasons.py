"""`classify`, `train` and `batch` on a series, of a made-up plain whose crops differ by season."""

import datetime

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine
from batch_inputs import QUICK
from geopandas import GeoDataFrame, points_from_xy
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import landcover as lc
from landcover.core.scene import REFLECTIVE_BANDS, Metadata, Scene
from landcover.errors import ConfigError, ModelError
from landcover.series.period import Period
from landcover.series.seasons import choose_seasons, seasons_like
from landcover.series.series import Series

SIDE = 96
TRANSFORM = Affine(30, 0, 500_000, 0, -30, 5_000_000)
CRS = "EPSG:32633"
BARE = np.array([900, 1200, 1500, 2200, 3000, 2600])[:, None, None]
GREEN = np.array([400, 700, 500, 4000, 1800, 900])[:, None, None]
PEAK_MONTHS = np.array([3, 6, 10])  # of the three crops
FIELDS = np.random.default_rng(0).integers(1, 4, (SIDE // 8, SIDE // 8))
TRUTH = np.kron(FIELDS, np.ones((8, 8), int))
OPTIONS = {"config": QUICK, "workers": 1}


def write_year(
    folder, year, months=range(1, 13), day=15, as_ndvi=False, cols=slice(0, SIDE), late=0, east=0
):
    """Write one scene for each month. Each lacks another strip, as under cloud.

    The crops are `late` by some months, and the land lies some pixels further `east`.
    """
    folder.mkdir(exist_ok=True)
    for month in months:
        greenness = np.exp(-(((month - late - PEAK_MONTHS[TRUTH - 1]) / 2) ** 2))
        noise = np.random.default_rng([year, month]).normal(0, 60, (6, SIDE, SIDE))
        values = BARE + greenness * (GREEN - BARE) + noise
        names = REFLECTIVE_BANDS
        if as_ndvi:
            values = ((values[3] - values[2]) / (values[3] + values[2]))[None]
            names = ["NDVI"]
        values[:, month % 4 * 24 :][:, :20] = np.nan
        values = values[:, :, cols].astype("float32")
        count, height, width = values.shape
        place = {"crs": CRS, "transform": TRANSFORM * Affine.translation(cols.start + east, 0)}
        path = folder / f"tile{cols.start}_{year}-{month:02}-{day:02}.tif"
        with rasterio.open(path, "w", "GTiff", width, height, count, dtype="float32", **place) as f:
            f.write(values)
            f.descriptions = names
    return folder


def accuracy(class_map):
    if not isinstance(class_map, xr.DataArray):
        class_map = rioxarray.open_rasterio(class_map)[0]
    return (class_map.to_numpy() == TRUTH).mean()


@pytest.fixture(scope="module")
def labels():
    rows, cols = np.random.default_rng(1).integers(SIDE, size=(2, 120))
    points = points_from_xy(*rasterio.transform.xy(TRANSFORM, rows, cols))
    return GeoDataFrame({"id": TRUTH[rows, cols]}, geometry=points, crs=CRS)


@pytest.fixture(scope="module")
def run(labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seasons")
    return lc.classify(
        write_year(folder / "dates", 2018),
        labels=labels,
        output=folder / "map.tif",
        save_model=folder / "crops.model",
        from_=2018,
        to=2018,
        qgis=True,
        **OPTIONS,
    )


def test_a_series_is_cut_into_seasons_which_the_model_keeps(run):
    assert accuracy(run.written["map"]) > 0.97
    assert any("6 seasons: 2018-01-01 to 2018-03-01 (2 dates)" in note for note in run.notes)
    assert run.written["project"].exists()
    assert "6 seasons" in run.written["report"].read_text(encoding="utf-8")
    model = lc.load_model(run.written["model"])
    assert list(model.signature.seasons) == Period.parse(2018, 2018).split(6)
    assert "01-01 to 03-01" in str(model)


def test_the_model_maps_another_year_from_other_dates(run, tmp_path):
    dates = write_year(tmp_path / "dates", 2020, months=(1, 3, 4, 6, 7, 10, 11), day=3)
    land = lc.classify(dates, run.written["model"], **OPTIONS)
    assert accuracy(land) > 0.97
    assert "2020-01-01 to 2020-03-01" in land.attrs["notes"]


def test_a_date_before_the_models_seasons_is_never_replaced(run, tmp_path):
    dates = write_year(tmp_path / "dates", 2020)
    [unused] = write_year(dates, 2019, months=[6]).glob("*2019*")
    with pytest.raises(lc.LandcoverError, match="is an input"):
        lc.classify(dates, run.written["model"], output=unused, overwrite=True, **OPTIONS)


@pytest.mark.parametrize("as_ndvi", [False, True])
def test_another_year_on_other_land_is_refused_if_its_crops_are_late(labels, tmp_path, as_ndvi):
    def year(name, number, **options):
        return write_year(tmp_path / name, number, as_ndvi=as_ndvi, **options)

    model = lc.train(year("trained", 2018), labels, seasons=6, **OPTIONS)
    assert accuracy(lc.classify(year("usual", 2019, east=500), model, **OPTIONS)) > 0.97
    with pytest.raises(ModelError, match=r"another year, and \d+% of its pixels"):
        lc.classify(year("late", 2019, east=500, late=2), model, **OPTIONS)


def test_a_model_of_flanders_maps_the_rest_of_its_series_but_not_the_next_year(data):
    """The year 2018 had a drought, and over half of the fields of 2019 grow other crops."""
    site = data / "sites/flanders_2018_s2"
    with rasterio.open(site / "reference.tif") as reference:
        west, south, east, north = reference.bounds
        x, y = (west + east) / 2, (south + north) / 2
        corners = [box(west, y, x, north), box(x, south, east, y)]
        trained, other = (GeoDataFrame(geometry=[area], crs=reference.crs) for area in corners)
    options = {"mask": site / "masks", **OPTIONS}
    model = lc.train(
        site / "dates", site / "points.gpkg", field="id", seasons=6, area=trained, **options
    )
    assert {2, 12} <= set(np.unique(lc.classify(site / "dates", model, area=other, **options)))

    model = lc.train(site / "dates", site / "points.gpkg", field="id", seasons=6, **options)
    later = data / "sites/flanders_2019_s2"
    with pytest.raises(ModelError, match="another year"):
        lc.classify(later / "dates", model, mask=later / "masks", **OPTIONS)


def test_a_series_that_misses_most_seasons_is_refused(run, tmp_path):
    dates = write_year(tmp_path / "dates", 2020, months=(5, 6, 7))
    with pytest.raises(ModelError, match="fall in 2 of them"):
        lc.classify(dates, run.written["model"], **OPTIONS)
    with pytest.raises(ModelError, match="6 seasons"):
        lc.classify(next(dates.iterdir()), run.written["model"], **OPTIONS)


def test_like_keeps_the_seasons(run, labels, tmp_path):
    dates = write_year(tmp_path / "dates", 2019, months=range(2, 12))
    again = lc.classify(
        dates, labels=labels, like=run.written["model"], output=tmp_path / "map.tif", workers=1
    )
    assert list(again.training.model.signature.seasons) == Period.parse(2019, 2019).split(6)
    assert again.comparison.changed_share < 0.03


def test_train_takes_a_series_only_with_seasons(cli, labels, tmp_path):
    dates = write_year(tmp_path / "dates", 2018, months=(2, 3, 6, 7, 10, 11))
    labels.to_file(tmp_path / "labels.gpkg")
    model = tmp_path / "crops.model"
    quick = ["--set", "score.enabled=false", "--set", "search.iterations=2"]
    cli.run(
        "train", dates, "--labels", tmp_path / "labels.gpkg", "--seasons", 3, "-o", model, *quick
    )
    assert len(lc.load_model(model).signature.seasons) == 3
    with pytest.raises(ConfigError, match="seasons"):
        lc.train(dates, labels, from_=2018, **OPTIONS)


def test_a_cube_of_ndvi_alone_is_mapped_with_its_report(labels, tmp_path):
    paths = sorted(write_year(tmp_path / "dates", 2018, as_ndvi=True).iterdir())
    days = np.array([path.stem[-10:] for path in paths], "datetime64[ns]")
    layers = [rioxarray.open_rasterio(path)[0].drop_vars("band").drop_attrs() for path in paths]
    cube = xr.concat(layers, "time").assign_coords(time=days).rename("ndvi")
    model = tmp_path / "ndvi.model"
    result = lc.classify(
        cube, labels=labels, output=tmp_path / "map.tif", save_model=model, qgis=True, **OPTIONS
    )
    assert accuracy(result.written["map"]) > 0.97
    assert "ndvi" in result.written["report"].read_text(encoding="utf-8")
    later = write_year(tmp_path / "later", 2019, as_ndvi=True)
    assert accuracy(lc.classify(later, model, **OPTIONS)) > 0.97


def test_a_batch_maps_a_series_of_two_footprints_in_cells_and_resumes(run, tmp_path, monkeypatch):
    monkeypatch.setattr("landcover.batch.series.CELL_SIDE", 64)
    dates = write_year(tmp_path / "dates", 2019, cols=slice(0, 56))
    write_year(dates, 2019, day=8, cols=slice(40, SIDE))
    model = run.written["model"]
    maps = tmp_path / "maps"

    def batch():
        return lc.classify_many(dates, model, maps, mosaic=tmp_path / "all.tif", **OPTIONS)

    assert len(batch().to_json()["done"]) == 4
    assert accuracy(tmp_path / "all.tif") > 0.97
    with rasterio.open(tmp_path / "all.tif") as mosaic:
        assert np.array_equal(mosaic.read(1), lc.classify(dates, model, **OPTIONS))
    (maps / "2019_row1_col0.tif").unlink()
    assert len(batch().to_json()["skipped"]) == 3
    write_year(dates, 2019, months=[6], day=25)
    assert len(batch().to_json()["done"]) == 4


def test_a_batch_gives_each_date_of_a_series_its_mask(run, tmp_path):
    dates = write_year(tmp_path / "dates", 2019)
    masks = tmp_path / "masks"
    masks.mkdir()

    def mask_corner(side):
        cloud = np.zeros((1, SIDE, SIDE), "uint8")
        cloud[:, :side, :side] = 1
        for month in range(1, 13):
            path = masks / f"2019-{month:02}-15.tif"
            with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 1, CRS, TRANSFORM, "uint8") as file:
                file.write(cloud)

    for side in (40, 48):
        mask_corner(side)
        result = lc.classify_many(
            dates, run.written["model"], tmp_path / "maps", mask=masks, **OPTIONS
        )
        assert result.areas.pixels.sum() == SIDE**2 - side**2


def series_of(days, period=None):
    scenes = [Scene(str(day), None, (), None, Metadata(date=str(day))) for day in days]
    return Series(tuple(scenes), period=period or Period.parse(days[0], days[-1]))


def test_seasons_over_the_new_year_keep_their_year_offset():
    trained = Period.parse("2017-10", "2018-09").split(2)
    series = series_of(["2021-11-05", "2022-02-01", "2022-06-30"])
    assert seasons_like(trained, series) == Period.parse("2021-10", "2022-09").split(2)


def test_two_years_are_not_chosen_between():
    series = series_of(["2020-03-01", "2020-09-01", "2021-03-01", "2021-09-01"])
    with pytest.raises(ModelError, match="more than one year"):
        seasons_like(Period.parse(2018, 2018).split(2), series)


def test_dates_just_outside_the_trained_days_count():
    trained = Period.parse("2018-04-20", "2018-09-05").split(2)
    [spring, _] = seasons_like(trained, series_of(["2019-04-08", "2019-09-12"]))
    assert spring.start == datetime.date(2019, 4, 20)


@given(st.sets(st.dates(datetime.date(2015, 6, 1), datetime.date(2021, 6, 1)), min_size=2))
def test_a_series_gets_from_its_own_model_the_seasons_that_were_chosen(days):
    series = series_of(sorted(days))
    chosen = choose_seasons(series)
    assert 2 <= len(chosen) <= min(6, len(days))
    assert seasons_like(chosen, series) == chosen
