"""Maps from other programs: which of their values are classes, in every command."""

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
from runs import REFERENCE, points_at, read, write_like

import landcover as lc
from landcover.errors import InputError
from landcover.io.labels.reading import read_labels

PIXEL_HECTARES = 28.5**2 / 1e4
CLASSES = read(REFERENCE)[100:300, 100:300]  # with no no-data
FOREST = (CLASSES == 5).astype("uint8")
WATER_AS_ZERO = np.where(CLASSES == 6, 0, CLASSES).astype("uint8")


def save(path, values, nodata=None):
    return write_like(path, values[None], names=["class"], nodata=nodata)


def pixels_by_name(path, **options):
    rows = lc.areas(path, **options).to_json()["areas"]
    return {row["name"]: row["pixels"] for row in rows if row["code"] is not None}


def counts(values):
    codes, pixels = np.unique(values, return_counts=True)
    return dict(zip(map(str, codes), pixels.tolist(), strict=True))


def values_under(points, values):
    with rasterio.open(REFERENCE) as dataset:
        return values[
            rasterio.transform.rowcol(dataset.transform, points.geometry.x, points.geometry.y)
        ]


def points_with_truth(values):
    rows, cols = np.mgrid[2:200:5, 2:200:5].reshape(2, -1)
    return points_at(rows, cols, code=values[rows, cols].astype(int))


@pytest.mark.parametrize(
    ("before", "nodata"), [(FOREST, 255), (WATER_AS_ZERO, 255), (FOREST, None)]
)
def test_zero_is_a_class_beside_other_no_data_or_in_a_map_of_one_thing(before, nodata, tmp_path):
    after = before.copy()
    after[50:110, 50:110] = 0
    first = save(tmp_path / "first.tif", before, nodata)
    second = save(tmp_path / "second.tif", after, nodata)
    change = lc.change(first, second, tmp_path / "change.tif")
    assert change.changed_hectares == pytest.approx((before != after).sum() * PIXEL_HECTARES, 1e-3)
    assert pixels_by_name(second) == counts(after)
    assert np.array_equal(lc.refine(second), after)
    assert 0 in values_under(lc.sample(second, 200), after)
    assert lc.assess(second, points_with_truth(after)).confusion.total == 1600
    assert read_labels(second).legend.names == list(counts(after))


def test_nan_in_an_array_marks_no_data_too(tmp_path):
    values = WATER_AS_ZERO.copy()
    values[:10] = 255
    array = rioxarray.open_rasterio(save(tmp_path / "map.tif", values, 255), masked=True)
    assert pixels_by_name(array) == counts(values[10:])


def test_an_untagged_zero_around_the_map_is_no_data(tmp_path):
    path = save(tmp_path / "map.tif", np.tril(CLASSES).astype("uint8"))
    assert pixels_by_name(path) == counts(CLASSES[np.tril_indices(200)])
    assert "'0' of map.tif was taken as no-data" in lc.areas(path).notes[0]


def test_an_untagged_zero_among_the_classes_is_settled_by_the_user(cli, tmp_path):
    path = save(tmp_path / "map.tif", WATER_AS_ZERO)
    assert "--set legend.0.name=no-data" in cli.error("areas", path)
    others = counts(WATER_AS_ZERO)
    water = others.pop("0")
    assert pixels_by_name(path, config={"legend.0.name": "water"}) == {"water": water, **others}
    assert pixels_by_name(path, config={"legend.0.name": "no-data"}) == others
    refined = lc.refine(path, tmp_path / "refined.tif", config={"legend.0.name": "no-data"})
    assert (refined.legend.names, refined.warnings) == (list(others), [])


def test_every_command_takes_the_name_of_zero(cli, tmp_path):
    path = save(tmp_path / "map.tif", WATER_AS_ZERO)
    flooded = save(tmp_path / "flooded.tif", WATER_AS_ZERO * (CLASSES != 5))
    points_with_truth(WATER_AS_ZERO).to_file(tmp_path / "truth.gpkg")
    for command in (
        ["areas", path],
        ["refine", path, "-o", tmp_path / "refined.tif"],
        ["sample", path, "-n", 200, "-o", tmp_path / "points.gpkg"],
        ["assess", path, "--reference", tmp_path / "truth.gpkg"],
        ["change", path, flooded, "-o", tmp_path / "change.tif"],
    ):
        assert "'water'" in str(cli.json(*command, "--set", "legend.0.name=water")), command


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [
        ("int16", -999, -32768),
        ("int32", -9999, None),
        ("float32", -3.4e38, -1),
        ("uint16", 65535, 0),
    ],
)
def test_a_customary_fill_value_is_no_data_beside_the_tagged_one(dtype, fill, nodata, tmp_path):
    values = CLASSES.astype(dtype)
    values[:20] = fill
    values[:5] = nodata if nodata is not None else fill
    path = save(tmp_path / "map.tif", values, nodata)
    assert pixels_by_name(path) == counts(CLASSES[20:])
    assert "was taken as no-data" in lc.areas(path).notes[0]


def test_a_map_may_have_256_classes(tmp_path):
    crops = np.arange(1, 257, dtype="uint16").reshape(16, 16).repeat(13, 0).repeat(13, 1)
    path = save(tmp_path / "crops.tif", crops, nodata=0)
    assert pixels_by_name(path) == counts(crops)
    assert np.array_equal(lc.refine(path, min_area=1), crops)
    lc.refine(path, tmp_path / "fields.gpkg")
    assert sorted(geopandas.read_file(tmp_path / "fields.gpkg", layer="objects")["class_code"]) == [
        *range(1, 257)
    ]

    points = lc.sample(path, 1024)
    points["class"] = values_under(points, crops).astype(int)
    assert points["class"].nunique() == 256
    for reference in (points, path):
        assert lc.assess(path, reference).confusion.overall_accuracy == 1

    rotated = save(tmp_path / "rotated.tif", np.where(crops == 256, 255, crops), nodata=0)
    (transition,) = lc.change(path, rotated, tmp_path / "change.tif").transitions
    assert transition.land.name == "256 to 255"
    with pytest.raises(InputError, match="limit of 64 classes"):
        read_labels(path)


def test_change_does_not_take_a_band_of_an_image_for_a_map(raleigh, tmp_path):
    band = save(tmp_path / "nir.tif", read(raleigh / "stack.tif", 4).clip(0).astype("uint8"), 0)
    with pytest.raises(InputError, match="one band of an image"):
        lc.change(band, band, tmp_path / "change.tif")


def test_a_map_past_the_size_limit_is_refused_from_its_header(tmp_path):
    path = tmp_path / "huge.vrt"
    path.write_text(
        '<VRTDataset rasterXSize="200000" rasterYSize="200000">'
        "<GeoTransform>0, 30, 0, 0, 0, -30</GeoTransform>"
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    with pytest.raises(InputError, match="past the limit"):
        lc.areas(path)


def test_a_merged_class_takes_the_colour_of_its_new_name(tmp_path):
    path = save(tmp_path / "map.tif", CLASSES.astype("uint8"), nodata=0)
    original = {land.code: land.colour for land in lc.areas(path).legend.classes}
    merges = {"water": [1], "loss": [3], "rest": [4, 5]}
    merged = lc.refine(path, tmp_path / "merged.tif", merge=merges).legend.classes
    assert [land.colour for land in merged[:3]] == ["#2b6fd6", "#e31a8d", original[4]]
