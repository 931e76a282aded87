"""`--with`, on a made-up plain of four crops that no single date can tell apart."""

import re

import numpy as np
import pytest
import rasterio
from affine import Affine
from batch_inputs import QUICK, cut, cut_up, read
from geopandas import GeoDataFrame, points_from_xy
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import landcover as lc
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import ModelError
from landcover.series.prediction import BandPredictor

SIDE, FIELD = 144, 9
PLACE = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 5_000_000)}
BARE, GREEN = np.array([[900, 1200, 1500, 2200, 3000, 2600], [400, 700, 500, 4000, 1800, 900]])[
    ..., None, None
]
# How green each class is on each date. Classes 1 to 3 are alike on the first date, and any two
# differ on two of the others.
GREENNESS = np.array(
    [[0.5, 0.9, 0.1, 0.1], [0.5, 0.1, 0.9, 0.1], [0.5, 0.1, 0.1, 0.9], [0, 0, 0, 0]]
)
TRUTH = np.kron(
    np.random.default_rng(0).integers(1, 5, (SIDE // FIELD,) * 2), np.ones((FIELD, FIELD), int)
)
OPTIONS = {"config": QUICK, "workers": 1}


def spectra(date):
    rng = np.random.default_rng(date)
    green = GREENNESS[TRUTH - 1, date] + np.kron(
        rng.normal(0, 0.05, (SIDE // FIELD,) * 2), np.ones((FIELD, FIELD))
    )
    return (BARE + green * (GREEN - BARE)) * (1 + date / 5) + rng.normal(0, 60, (6, SIDE, SIDE))


def write(path, values, cloud=None, day=None, names=REFLECTIVE_BANDS, **placed):
    values = values.astype("float32")
    if cloud:
        values[:, *cloud] = np.nan
    with rasterio.open(
        path, "w", "GTiff", SIDE, SIDE, len(values), dtype="float32", **PLACE | placed
    ) as target:
        target.write(values)
        target.descriptions = names
        target.update_tags(**({"LANDCOVER_DATE": day} if day else {}))
    return path


@pytest.fixture(scope="module")
def labels():
    rows, cols = np.random.default_rng(1).integers(SIDE, size=(2, 200))
    points = points_from_xy(*rasterio.transform.xy(PLACE["transform"], rows, cols))
    return GeoDataFrame({"id": TRUTH[rows, cols]}, geometry=points, crs=PLACE["crs"])


@pytest.fixture(scope="module")
def dates(tmp_path_factory):
    """Each has cloud of its own, and all share that over the first corner."""
    folder, paths = tmp_path_factory.mktemp("dates"), []
    for date in range(4):
        values = spectra(date)
        values[:, :5, :5] = np.nan
        paths.append(
            write(folder / f"season{date + 1}.tif", values, np.s_[36 * date : 36 * date + 31, 40:])
        )
    return paths


@pytest.fixture(scope="module")
def model(dates, labels):
    lc.train(
        dates[0], labels, path := dates[0].with_name("crops.model"), with_=dates[1:], **OPTIONS
    )
    return path


@pytest.fixture(scope="module")
def classes(dates, model):
    return lc.classify(dates[0], model, with_=dates[1:], workers=1).to_numpy()


def test_seasons_part_classes_and_cloud_on_any_date_leaves_no_hole(classes):
    assert np.argwhere(classes == 0).tolist() == np.argwhere(np.ones((5, 5))).tolist()
    for date in range(4):
        cloud = np.s_[36 * date : 36 * date + 31, 40:]
        assert (classes[cloud] == TRUTH[cloud]).mean() > 0.97


def test_tiles_and_files_leave_no_seams(dates, model, classes, tmp_path):
    np.testing.assert_array_equal(
        lc.classify(dates[0], model, with_=dates[1:], config={"map.tile_size": 64}), classes
    )
    cut_up(dates[0], tmp_path / "tiles", 2)
    lc.classify_many(
        tmp_path / "tiles", model, tmp_path / "maps", mosaic=tmp_path / "all.tif", with_=dates[1:]
    )
    np.testing.assert_array_equal(read(tmp_path / "all.tif"), classes)


def test_what_a_mask_leaves_out_stays_out(dates):
    mask = GeoDataFrame(
        geometry=[box(500_000 + 30 * 30, 5_000_000 - 30 * 20, 500_000 + 30 * 50, 5_000_000)],
        crs=32633,
    )
    lacking = np.isnan(lc.open_scene(dates[0], with_=dates[1], mask=mask)[0].to_numpy())
    assert lacking[:20, 30:50].all() and lacking.sum() == 20 * 20 + 5 * 5


def test_a_model_says_which_dates_it_needs_and_refuses_others(cli, dates, model, tmp_path):
    def refusal(first, *others):
        words = [word for other in others for word in ("--with", other)]
        return cli.error("classify", first, *words, "--model", model, "-o", tmp_path / "map.tif")

    needs = "4 dates.*" + ".*".join(date.stem for date in dates)
    assert re.search(needs, cli.run("info", model).stdout)
    assert re.search(f"{needs}.*comes with 2.*--with", refusal(*dates[:2]))
    assert "trained on 4 dates, and season1 comes with 5" in refusal(*dates, dates[1])
    assert "dates 2 (season4) and 4 (season2) seem to be in the wrong order" in refusal(
        dates[0], *dates[:0:-1]
    )
    assert "dates 1 (season2) and 2 (season1) seem" in refusal(dates[1], dates[0], *dates[2:])


def test_days_tell_the_order_of_dates_that_look_alike(labels, tmp_path):
    def scenes(*days):
        return [write(tmp_path / f"{day}.tif", spectra(1), day=day) for day in days]

    spring, autumn, next_spring, next_autumn = scenes(
        "2020-04-10", "2020-09-20", "2021-05-01", "2021-09-02"
    )
    trained = lc.train(spring, labels, with_=autumn, **OPTIONS)
    assert lc.classify(next_spring, trained, with_=next_autumn).all()
    with pytest.raises(
        ModelError,
        match="wrong order: the model needs 2 dates, like 2020-04-10 and then 2020-09-20",
    ):
        lc.classify(next_autumn, trained, with_=next_spring)


def test_a_date_that_shows_nothing_is_named_and_changes_nothing(dates, labels, model, tmp_path):
    cloudy = write(tmp_path / "cloudy.tif", spectra(1), np.s_[:, :])
    far = write(
        tmp_path / "far.tif", spectra(1), transform=Affine(30, 0, 100_000, 0, -30, 5_000_000)
    )
    alone, useless = (
        lc.train(dates[0], labels, with_=others, **OPTIONS) for others in ([], [cloudy, far])
    )
    notes = " ".join(useless.notes)
    assert "cloudy is all cloud or no-data" in notes and "far does not reach" in notes
    np.testing.assert_array_equal(
        lc.classify(dates[0], alone), lc.classify(dates[0], useless, with_=[cloudy, far])
    )
    # To a model that needs it, it is ground that one date lacks.
    mapped = lc.classify(dates[0], model, with_=[cloudy, *dates[2:]])
    assert "cloudy is all cloud" in mapped.attrs["notes"]
    assert (mapped.to_numpy() == TRUTH)[:, :40].mean() > 0.97


def test_each_date_has_its_features_and_a_say_in_the_objects(tmp_path):
    flat, other = (
        write(tmp_path / "flat.tif", np.tile(BARE, (SIDE, SIDE))),
        write(tmp_path / "b.tif", spectra(1)),
    )
    ids, table = (
        lc.segment(flat, with_=other).to_numpy(),
        lc.measure(flat, with_=other, outlines=False),
    )
    is_green = np.bincount(ids.ravel(), (TRUTH == 1).ravel())[1:] / np.bincount(ids.ravel())[1:]
    assert np.isin(is_green, (0, 1)).mean() > 0.99
    red, nir = (
        np.bincount(ids.ravel(), band.ravel())[1:] / np.bincount(ids.ravel())[1:]
        for band in spectra(1)[2:4]
    )
    expected = (nir - red) / (nir + red) - (2200 - 1500) / (2200 + 1500)
    np.testing.assert_allclose(np.sort(table["change_ndvi_date2"]), np.sort(expected), atol=1e-4)
    np.testing.assert_allclose(np.sort(table["change_nir_date2"]), np.sort(nir - 2200), atol=0.1)


def test_the_subset_stays_small_with_four_dates_of_ten_bands(labels, tmp_path):
    names = (*REFLECTIVE_BANDS, "rededge1", "rededge2", "rededge3", "nir08")
    first, *others = (
        write(tmp_path / f"{n}.tif", spectra(n)[[*range(6), 2, 3, 3, 3]], names=names)
        for n in range(4)
    )
    model = lc.train(first, labels, with_=others, bands=names, **OPTIONS).model
    assert len(model.signature.bands) == 40 and 10 < len(model.feature_names) <= 24


def test_a_layer_parts_classes_that_the_image_cannot(labels, tmp_path):
    scene = write(tmp_path / "scene.tif", spectra(0))
    extra = {
        "soil": write(tmp_path / "soil.tif", TRUTH[None] * 10, np.s_[:20, :20], names=["soil"])
    }
    mapped = lc.classify(
        scene, lc.train(scene, labels, extra=extra, **OPTIONS), extra=extra
    ).to_numpy()
    assert mapped.all() and (mapped == TRUTH)[20:].mean() > 0.9


def test_a_prepared_stack_of_dates_is_mapped_like_its_dates(dates, model, classes, tmp_path):
    stack = lc.prepare(dates[0], tmp_path, with_=dates[1:]).stack
    assert (lc.classify(stack, model).to_numpy() == classes).all()


@given(st.integers(0, 1000))
def test_a_predictor_finds_each_kinds_own_change_with_no_whole_row(seed):
    """Dark ground brightens and bright ground darkens. Dates 2 and 3 are never seen together."""
    rng = np.random.default_rng(seed)
    first = rng.choice([100, 200, 300], 400) + rng.normal(0, 3, 400)
    whole = np.array(
        [first, first + np.where(abs(first - 200) < 50, 80, -40), 2 * first], np.float32
    )
    seen = whole.copy()
    seen[1, ::2] = seen[2, 1::2] = np.nan
    predictor = BandPredictor.fit(("red", "red_date2", "red_date3"), seen.T)
    predictor.predict(seen, np.arange(0, 400, 2), seen=np.array([True, False, True]))
    predictor.predict(seen, np.arange(1, 400, 2), seen=np.array([True, True, False]))
    assert np.abs(seen - whole).mean() < 3


def test_training_on_tiles_of_which_a_date_reaches_only_one(dates, labels, tmp_path):
    west = cut(dates[0], tmp_path / "west.tif", cols=(0, 72))
    east = cut(dates[0], tmp_path / "east.tif", cols=(72, SIDE))
    others = [cut(dates[1], tmp_path / "part.tif", cols=(72, SIDE)), *dates[2:]]
    trained = lc.train([west, east], labels, with_=others, **OPTIONS)
    # The date that misses the first tile is kept, since it shows the second.
    assert {"red", "red_date2", "red_date3", "red_date4"} <= set(trained.model.signature.bands)
    assert (lc.classify(west, trained, with_=others).to_numpy() == TRUTH[:, :72])[
        :, :40
    ].mean() > 0.97


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_report_is_drawn_though_the_first_date_has_cloud(dates, labels, tmp_path):
    lc.classify(dates[0], labels=labels, output=tmp_path / "map.tif", with_=dates[1:], **OPTIONS)
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    assert "Scene (" in page and "Date 2 is “season2”." in page and "Date 4 is “season4”." in page


def test_a_model_asks_for_its_layer_as_it_was_given(dates, labels, tmp_path):
    extra = {"dem": write(tmp_path / "dem.tif", TRUTH[None] * 10, np.s_[:20, :20], names=["dem"])}
    trained = lc.train(dates[1], labels, extra=extra, **OPTIONS)
    with pytest.raises(ModelError, match=r"lacks elevation, which the model needs.* with .*extra"):
        lc.classify(dates[1], trained)


def test_where_a_date_does_not_reach_is_reported_and_flagged(labels, tmp_path):
    first = write(tmp_path / "first.tif", spectra(0))
    west = cut(write(tmp_path / "whole.tif", spectra(1)), tmp_path / "west.tif", cols=(0, 108))
    trained = lc.train(first, labels, with_=west, **OPTIONS)
    assert re.search(r"The date west is predicted on about 2[3-7]%", " ".join(trained.notes))

    confidence = tmp_path / "confidence.tif"
    result = lc.classify(first, trained, tmp_path / "map.tif", with_=west, confidence=confidence)
    assert result.to_json()["predicted_pixels"] == 36 * SIDE
    assert "lacks 25.0% of the map" in " ".join(result.notes)
    with rasterio.open(confidence) as raster:
        flags = raster.read(2)
    assert flags[:, 108:].all() and not flags[:, :108].any()


def test_a_layer_that_the_model_does_not_need_changes_nothing(labels, tmp_path):
    first = write(tmp_path / "first.tif", spectra(1), np.s_[:30, :])
    rain = {"rain": write(tmp_path / "rain.tif", TRUTH[None], names=["rain"])}
    trained = lc.train(first, labels, **OPTIONS)
    np.testing.assert_array_equal(
        lc.classify(first, trained, extra=rain), lc.classify(first, trained)
    )
