"""`--mask`: each date has its own mask, and a mask's values are never guessed at."""

import datetime
import shutil

import numpy as np
import pytest
import rasterio
import runs
from batch_inputs import QUICK, cut, quick_model, read
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import landcover as lc
from landcover.api.call import Call
from landcover.errors import InputError, Message, Option, spell
from landcover.series.dates import date_in_name

SIDE = 60
APRIL, JUNE = "2020-04-10", "2020-06-15"


def write_mask(path, like, values, **tags):
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(like) as scene:
        place = {"crs": scene.crs, "transform": scene.transform}
    height, width = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="uint8", **place) as mask:
        mask.write(values.astype("uint8"), 1)
        mask.update_tags(1, **tags)
    return path


def rows(start, stop):
    marked = np.zeros((SIDE, SIDE), bool)
    marked[start:stop] = True
    return marked


def write_scene(folder, name):
    return cut(runs.STACK, folder / f"{name}.tif", (150, 150 + SIDE), (150, 150 + SIDE))


@pytest.fixture
def april(tmp_path):
    return write_scene(tmp_path, APRIL)


@pytest.fixture
def june(tmp_path):
    return write_scene(tmp_path, JUNE)


@pytest.fixture
def masks(tmp_path, april):
    """April's cloud is on the first 10 rows, and June's on the next 20. July's is everywhere."""
    clouds = {"cloud_20200410": rows(0, 10), JUNE: rows(10, 30), "2020_07_01": rows(0, SIDE)}
    for name, cloud in clouds.items():
        write_mask(tmp_path / "masks" / f"{name}.tif", april, cloud)
    return tmp_path / "masks"


@pytest.mark.parametrize("form", ["folder", "pattern", "list"])
def test_each_date_has_its_own_mask_and_polygons_hold_for_all(april, june, masks, tmp_path, form):
    forms = {"folder": [masks], "pattern": [masks / "*.tif"], "list": sorted(masks.iterdir())}
    with rasterio.open(april) as scene:
        corners = (*scene.transform * (0, SIDE), *scene.transform * (SIDE, 55))
        town = GeoDataFrame(geometry=[box(*corners)], crs=scene.crs)
    prepared = lc.prepare(april, tmp_path / "out", with_=june, mask=[*forms[form], town])
    with rasterio.open(prepared.stack) as stack:
        missing = dict(zip(stack.descriptions, np.isnan(stack.read()), strict=True))
    np.testing.assert_array_equal(missing["red"], rows(0, 10) | rows(55, SIDE))
    np.testing.assert_array_equal(missing["red_date2"], rows(10, 30) | rows(55, SIDE))


def test_a_date_to_fill_from_has_its_own_mask(april, june, masks):
    write_mask(masks / f"{JUNE}.tif", april, rows(6, 30))
    pixels = lc.info(april, fill_from=june, mask=masks).pixels
    assert (pixels["filled"], pixels["cloud"]) == (6 * SIDE, 4 * SIDE)


def test_the_option_is_repeated_and_a_scene_may_state_its_date(cli, april, june, masks, tmp_path):
    undated = write_scene(tmp_path, "spring")
    with rasterio.open(undated, "r+") as scene:
        scene.update_tags(LANDCOVER_DATE=APRIL)
    words = [word for mask in masks.iterdir() for word in ("--mask", mask)]
    said = " ".join(cli.run("info", undated, "--with", june, *words).output.split())
    assert "spring lacks 16.7%" in said and f"{JUNE} lacks 33.3%" in said


@pytest.mark.parametrize("name", ["2000", "16-04-2002"])
def test_a_name_that_is_a_year_or_another_spelling_is_matched_too(april, tmp_path, name):
    mask = write_mask(tmp_path / f"mask_{name}.tif", april, rows(0, 30))
    notes = lc.info(april, with_=write_scene(tmp_path, name), mask=mask).notes
    assert [note for note in notes if "lacks" in note] == [
        f"The date {name} lacks 50.0% of the valid pixels. A map predicts it there."
    ]


def test_one_mask_of_no_scenes_date_is_for_the_scene_but_a_folder_is_refused(masks, tmp_path):
    scene = write_scene(tmp_path, "scene")
    assert lc.info(scene, mask=masks / f"{JUNE}.tif").pixels["cloud"] == 20 * SIDE
    with pytest.raises(InputError, match="none has the date of a scene"):
        lc.info(scene, mask=masks)


def test_a_batch_gives_each_input_its_mask(raleigh, april, june, masks, tmp_path):
    model = quick_model(raleigh, "id")
    for folder, mask, april_cloud in (
        (tmp_path / "both", masks, rows(0, 10)),
        (tmp_path / "one", masks / f"{JUNE}.tif", rows(0, 0)),
    ):
        lc.classify_many([april, june], model, folder, mask=mask, workers=1)
        np.testing.assert_array_equal(read(folder / f"{APRIL}.tif") == 0, april_cloud)
        np.testing.assert_array_equal(read(folder / f"{JUNE}.tif") == 0, rows(10, 30))


def test_training_gives_each_scene_its_mask(april, june, masks, tmp_path):
    """The class `north` is labelled under June's cloud alone, and April's mask hides all."""
    with rasterio.open(april) as scene:
        places = [(col, row) for row in (12, 20, 27, 40, 48, 56) for col in range(4, SIDE, 8)]
        points = [box(*scene.transform * p, *scene.transform * np.add(p, 2)) for p in places]
        classes = ["north" if row < 30 else "south" for _, row in places]
        labels = GeoDataFrame({"class": classes}, geometry=points, crs=scene.crs)
    trained = lc.train([april, june], labels, mask=masks / f"{JUNE}.tif", config=QUICK, workers=1)
    assert trained.samples[0] > 0
    assert [note for note in trained.notes if "is used for" in note] == [
        f"The mask {JUNE}.tif is used for {JUNE}."
    ]


def test_change_matches_masks_by_date_in_any_order(april, june, masks, tmp_path):
    result = lc.change(april, june, tmp_path / "change.tif", mask=sorted(masks.iterdir()))
    np.testing.assert_array_equal(read(tmp_path / "change.tif") == 0, rows(0, 30))
    assert f"cloud_20200410.tif is used for {APRIL}" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mask", [0, 1, 3]),
        ("fmask", [0, 1, 3]),
        ("mask", [0, 1, 2]),
        ("mask", [0, 1, 2, 3, 4]),
        ("fmask", [0, 1, 2, 3]),  # python-fmask's, where 2 is cloud and 3 is shadow
        ("clear_sky", [0, 1]),
    ],
)
def test_values_that_leave_a_doubt_are_asked_about(cli, april, tmp_path, name, values):
    mask = write_mask(tmp_path / f"{name}.tif", april, np.resize(values, (SIDE, SIDE)))
    assert "--set scene.cloud_values=" in cli.error("info", april, "--mask", mask)


@pytest.mark.parametrize("answer", ["1,3", "[1, 3]", "0", "0,2"])
def test_the_user_says_which_values_are_cloud(cli, april, tmp_path, answer):
    mask = write_mask(tmp_path / "mask.tif", april, np.resize([0, 1, 0, 3], (SIDE, SIDE)))
    said = cli.run("info", april, "--mask", mask, "--set", f"scene.cloud_values={answer}").output
    assert ["cloud", "1,800", "50.0%"] in [line.split() for line in said.splitlines()]


def test_an_fmask_of_0_and_1_is_refused_until_the_user_says_what_1_is(april, june, tmp_path):
    mask = write_mask(tmp_path / f"{APRIL}_fmask.tif", april, rows(0, 10))
    with pytest.raises(InputError, match="1 is water, but it marks only 1"):
        lc.info(april, mask=mask)
    with pytest.raises(InputError, match="1 is water, but it marks only 1"):
        lc.composite(tmp_path)  # which finds the mask beside its date
    for values, cloud in (([1], 10 * SIDE), ([2, 4], 0)):
        info = lc.info(april, mask=mask, config={"scene.cloud_values": values})
        assert info.pixels["cloud"] == cloud


@pytest.mark.parametrize("clear_values", [[1], [1, 3]])
def test_a_cloudy_dates_fmask_shows_the_classes_of_a_clear_one(april, june, tmp_path, clear_values):
    water_and_snow = np.resize(np.uint8(clear_values), (SIDE, SIDE))
    write_mask(tmp_path / f"{APRIL}_fmask.tif", april, water_and_snow)
    write_mask(tmp_path / f"{JUNE}_fmask.tif", june, rows(0, 10) * 4)
    beside = lc.composite(tmp_path, output=tmp_path / "out" / "a.tif")
    given = lc.composite([april, june], output=tmp_path / "b.tif", mask=tmp_path / "*_fmask.tif")
    for result in beside, given:
        assert result.pixels_by_views[:3] == (0, 10 * SIDE, (SIDE - 10) * SIDE)


def test_a_mask_that_names_its_classes_is_taken_at_its_word(april, tmp_path):
    mask = write_mask(
        tmp_path / "fmask.tif",
        april,
        np.resize([0, 1, 1, 2, 3, 4], (SIDE, SIDE)),
        flag_values="0 1 2 3 4",
        flag_meanings="cloud_free thick_cloud snow cloud_shadow water",
    )
    pixels = lc.info(april, mask=mask).pixels
    assert (pixels["cloud"], pixels["shadow"]) == (1200, 600)


def test_chiapas_recoded_is_not_read_as_fmask(data, tmp_path):
    site = data / "sites" / "chiapas"
    recoded = shutil.copyfile(site / "2002-04-16_fmask.tif", tmp_path / "2002-04-16_fmask.tif")
    with rasterio.open(recoded, "r+") as mask:
        mask.write(np.uint8([0, 0, 3, 0, 1])[mask.read()])
    with pytest.raises(InputError, match="holds the values 0, 1, 3"):
        lc.info(site / "2002-04-16.tif", mask=recoded)
    answer = {"scene.cloud_values": [1, 3]}
    assert lc.info(site / "2002-04-16.tif", mask=recoded, config=answer).pixels["cloud"] == 16_804


def test_chiapas_keeps_its_clear_date(data):
    site = data / "sites" / "chiapas"
    clear, cloudy = site / "1999-11-18.tif", site / "2002-04-16.tif"
    mask = site / "2002-04-16_fmask.tif"
    assert lc.info(clear, fill_from=cloudy, mask=mask).pixels["filled"] == 0
    lacks = [note for note in lc.info(clear, with_=cloudy, mask=mask).notes if "lacks" in note]
    assert len(lacks) == 1 and f"2002-04-16 lacks {16_804 / 250**2:.1%}" in lacks[0]


@given(
    st.dates(datetime.date(1972, 1, 1), datetime.date(2099, 12, 31)),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "mask_%Y_%m_%d_v2.tif",
            "%Y.%m.%d",
            "LC08_L2SP_098084_%Y%m%d_20990101_02_T1",
            "S2B_MSIL2A_%Y%m%dT133229_N0214_R081_T22HBD",
            "HLS.L30.T10SEG.%Y%jT184546.v2.0.Fmask.tif",
            "LE7022049%Y%jEDC00_cfmask",
        ]
    ),
)
def test_a_date_is_found_in_a_name(day, spelling):
    assert date_in_name(day.strftime(spelling)) == day.isoformat()


def test_info_refuses_a_scene_that_polygons_mask_whole(april):
    with rasterio.open(april) as scene:
        everywhere = GeoDataFrame(geometry=[box(*scene.bounds)], crs=scene.crs)
    with pytest.raises(InputError, match="No pixel of 2020-04-10 is left"):
        lc.info(april, mask=everywhere)


def test_a_note_on_a_date_to_fill_from_spells_its_option_for_the_terminal(april, june):
    first, other = (Call({}).scene(path) for path in (april, june))
    other = other.with_notes(Message(f"Name them in {Option('bands')}."))
    assert list(map(spell, first.new_notes_of(other))) == [f"{JUNE}: Name them in --bands."]
