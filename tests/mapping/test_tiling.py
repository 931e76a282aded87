"""Tiles, study areas and stripes must not show in the map or in the objects."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from patches import same_partition
from rasterio.features import rasterize
from runs import (
    POINTS,
    POLYGONS,
    SHORT,
    STACK,
    UNSCORED,
    apply,
    kappa,
    points_at,
    read,
    stack_values,
    train_and_map,
    valid_pixels,
    write_like,
    write_places,
)
from scipy.ndimage import distance_transform_edt
from skimage.measure import label

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def tiles(size):
    return "--set", f"map.tile_size={size}"


def burn(shapes, values, like):
    with rasterio.open(like) as dataset:
        return rasterize(
            zip(shapes, values, strict=True),
            dataset.shape,
            -1,
            transform=dataset.transform,
            dtype="int32",
        )


@pytest.fixture(scope="module")
def area(tmp_path_factory):
    """A ring that covers a corner of no-data too."""
    centre = points_at([170], [190])
    ring = centre.buffer(4400).difference(centre.buffer(700))
    return write_places(tmp_path_factory.mktemp("area") / "area.gpkg", ring)


@pytest.fixture(scope="module")
def untiled_ids(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("ids") / "ids.tif"
    cli.json("segment", STACK, "-o", path, *tiles(2048))
    return read(path)


def test_tiles_leave_no_seams_on_gewata(cli, data, tmp_path):
    site = data / "sites" / "gewata"
    run = train_and_map(
        cli,
        tmp_path,
        site / "stack.tif",
        site / "polygons.gpkg",
        *UNSCORED,
        "--field",
        "Class",
        *tiles(2048),
    )
    assert [row["name"] for row in run.json["classes"]] == ["cropland", "forest", "wetland"]
    whole, tiled = run.codes, apply(cli, tmp_path, site / "stack.tif", run.model, *tiles(512)).codes
    near_border = np.logical_or(*((axis + 4) % 512 < 8 for axis in np.indices(whole.shape)))
    assert (tiled == whole)[whole >= 0].mean() >= 0.995
    assert (tiled == whole)[near_border & (whole >= 0)].mean() >= 0.99
    changes = np.concatenate(
        [(np.diff(codes, axis=0) != 0).sum(1) for codes in (tiled[:1100], tiled.T)]
    )
    borders = np.array([511, 1023, 1099 + 511, 1099 + 1023])
    assert changes[borders].mean() < 1.25 * changes[borders[:, None] + [-4, -3, -2, 2, 3, 4]].mean()


def test_small_tiles_give_one_map_for_any_workers(cli, tmp_path, point_run):
    one, three = (
        apply(cli, tmp_path, STACK, point_run.model, *tiles(100), "--workers", n).codes
        for n in (1, 3)
    )
    assert np.array_equal(one, three)
    assert (one == point_run.codes)[valid_pixels()].mean() >= 0.995


@pytest.mark.parametrize("method", ["multiresolution", "slic", "felzenszwalb"])
def test_segment_gives_each_object_one_id_across_tiles(cli, tmp_path, untiled_ids, method):
    found = cli.json(
        "segment",
        STACK,
        "-o",
        tmp_path / "ids.tif",
        *tiles(150),
        "--set",
        f"segmentation.method={method}",
    )
    ids = read(tmp_path / "ids.tif")
    assert found.keys() >= {"objects", "timings"}
    assert np.array_equal(ids > 0, valid_pixels())
    assert (
        found["objects"]
        == ids.max()
        == len(np.unique(ids[ids > 0]))
        == label(ids, -1, connectivity=1).max()
    )
    assert method != "multiresolution" or same_partition(ids, untiled_ids)


@pytest.mark.parametrize("size", [3, 25, 200])
def test_segment_gives_the_wanted_size(cli, tmp_path, olinda, size):
    found = cli.json("segment", olinda, "-o", tmp_path / "ids.tif", "--object-size", size)
    assert 352 * 349 / found["objects"] == pytest.approx(size, rel=0.15)


def test_features_describe_segments_objects_whatever_the_tiles(cli, tmp_path):
    tables = []
    for size in 150, 384:
        found = cli.json("features", STACK, "-o", tmp_path / f"{size}.parquet", *tiles(size))
        tables.append(pd.read_parquet(tmp_path / f"{size}.parquet"))
    cli.json("segment", STACK, "-o", tmp_path / "ids.tif", *tiles(150))
    ids, table = read(tmp_path / "ids.tif")[valid_pixels()], tables[0]
    assert found.keys() >= {"objects", "timings"}
    assert len(found["features"]) == 70
    assert table["object"].tolist() == list(range(1, found["objects"] + 1))
    assert np.array_equal(table["area"], np.bincount(ids)[1:])
    assert np.allclose(
        table["mean_nir"], np.bincount(ids, stack_values()[3][valid_pixels()])[1:] / table["area"]
    )
    small, large = (
        one.round({"x": 2, "y": 2}).sort_values(["x", "y", "area"])[found["features"]]
        for one in tables
    )
    assert np.isclose(small, large, rtol=1e-3, atol=1e-4).all(1).mean() > 0.999


def test_features_and_segment_share_ids_with_default_settings(cli, tmp_path, untiled_ids):
    cli.json("features", STACK, "-o", tmp_path / "table.parquet")
    cli.json("segment", STACK, "-o", tmp_path / "ids.tif")
    ids = read(tmp_path / "ids.tif")
    assert np.array_equal(
        pd.read_parquet(tmp_path / "table.parquet")["area"], np.bincount(ids[ids > 0])[1:]
    )


def test_outlines_cover_the_id_raster_inside_an_area(cli, tmp_path, area):
    options = "--area", area, "--object-size", 30, *tiles(100)
    for name in "ids.tif", "outlines.gpkg":
        cli.json("segment", STACK, "-o", tmp_path / name, *options)
    outlines = geopandas.read_file(tmp_path / "outlines.gpkg")
    assert np.array_equal(
        burn(outlines.geometry, outlines["object"], tmp_path / "ids.tif"),
        read(tmp_path / "ids.tif"),
    )
    assert np.allclose(outlines.geometry.area, outlines["area"] * 28.5**2)


def test_classified_objects_paint_the_map(cli, tmp_path, point_run, area):
    options = "--area", area, *tiles(128)
    plain = apply(cli, tmp_path, STACK, point_run.model, *options).codes
    run = apply(
        cli, tmp_path, STACK, point_run.model, *options, "--objects", tmp_path / "objects.gpkg"
    )
    objects = geopandas.read_file(tmp_path / "objects.gpkg", layer="objects")
    painted = burn(objects.geometry, objects["class_code"], run.path)
    assert np.array_equal(run.codes, plain)
    assert np.array_equal(painted >= 0, plain >= 0)
    assert (painted == plain).mean() > 0.999
    assert len(objects) == objects["object"].nunique() == run.json["objects"]
    assert shapely.is_valid(objects.geometry).all()
    assert np.allclose(objects["area_ha"], objects.geometry.area / 1e4)
    assert set(objects) >= set(point_run.json["selected_features"])


def test_an_area_cuts_out_the_whole_scenes_map(cli, tmp_path, point_run, area):
    run = apply(cli, tmp_path, STACK, point_run.model, "--area", area)
    inside = burn(geopandas.read_file(area).geometry, [1], run.path) > 0
    with rasterio.open(run.path) as cropped, rasterio.open(STACK) as scene:
        window = scene.window(*cropped.bounds).round_offsets().round_lengths().toslices()
    assert run.codes.size < point_run.codes.size
    assert np.array_equal(run.codes >= 0, inside & valid_pixels()[window])
    assert (run.codes == point_run.codes[window])[inside].mean() > 0.999
    assert sum(row["pixels"] for row in run.json["areas"]) == inside.sum()


def test_labels_outside_the_area_are_not_trained_on(cli, tmp_path, area):
    run = train_and_map(cli, tmp_path, STACK, POINTS, *UNSCORED, "--area", area)
    inside = geopandas.read_file(POINTS).within(geopandas.read_file(area).geometry[0]).sum()
    assert inside / 2 < sum(row["samples"] for row in run.json["classes"]) <= inside


def test_real_stripes_harm_little_and_are_filled_better_than_by_the_nearest_pixel(
    cli, data, tmp_path, point_run
):
    product = data / "products" / "LE71940552012363ASN01"
    gaps = np.any([stack_values(next(product.glob(f"*_B{n}.tif")))[0] == 0 for n in "123457"], 0)
    gaps = np.pad(gaps, ((0, 443 - 274), (0, 489 - 296)), "symmetric") & valid_pixels()
    scene = write_like(tmp_path / "striped.tif", stack_values() * ~gaps)
    run = apply(cli, tmp_path, scene, point_run.model)
    striped = run.codes
    assert "--fill-gaps" in run.said
    assert np.array_equal(striped >= 0, valid_pixels() & ~gaps)
    assert kappa(striped) > kappa(point_run.codes, ~gaps) - 0.02

    filled = apply(
        cli, tmp_path, scene, point_run.model, "--fill-gaps", "--confidence", tmp_path / "c.tif"
    ).codes
    nearest = striped[
        *distance_transform_edt(striped < 0, return_distances=False, return_indices=True)
    ]
    marked = read(tmp_path / "c.tif", 2) == 1
    assert np.array_equal(marked, gaps & (filled >= 0))
    assert marked.sum() > 0.95 * gaps.sum()
    assert (filled == striped)[~gaps].mean() > 0.999
    assert kappa(filled, marked) > kappa(nearest, marked)
    assert (
        apply(cli, tmp_path, scene, point_run.model, "--fill-gaps", *tiles(100)).codes == filled
    ).mean() > 0.999


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1)])
def test_a_sliver_of_a_scene_is_mapped(cli, tmp_path, point_run, shape):
    scene = write_like(
        tmp_path / "sliver.tif", stack_values()[:, 200:, 200:][:, : shape[0], : shape[1]]
    )
    assert (apply(cli, tmp_path, scene, point_run.model, "--fill-gaps").codes > 0).all()
    assert cli.json("features", scene, "-o", tmp_path / "table.csv")["pixels"] == np.prod(shape)


def test_labelled_features_feed_select(cli, tmp_path):
    features = cli.json("features", STACK, "--labels", POLYGONS, "-o", tmp_path / "table.parquet")[
        "features"
    ]
    labelled = pd.read_parquet(tmp_path / "table.parquet").dropna(subset="class")
    assert labelled.groupby("group")["class"].nunique().tolist() == [1] * 29
    found = cli.json("select", tmp_path / "table.parquet", "--target", "class", *SHORT)
    assert list(found["frequency"]) == features
    assert "by group" in found["score_method"]
    assert found["kappa"] > 0.3
