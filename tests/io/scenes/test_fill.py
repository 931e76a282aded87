"""Fill that no tag declares, files that are cut short, and what counts as a stripe."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
from hypothesis import given
from hypothesis import strategies as st
from runs import STACK, apply, stack_values, valid_pixels, write_like
from scipy import ndimage

import landcover as lc
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Pixels
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.reading.borders import border_of

INLAND = np.s_[:, 60:380, 70:420]  # of Raleigh, with no fill


def untagged(path, values):
    return write_like(path, values, nodata=None)


def pixels_of(path):
    scene = open_input(path)
    return scene.read(scene.grid.window)


@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint16", 65535), ("uint8", 255), ("int16", -1), ("float32", 9999.5)]
)
def test_a_border_of_one_value_is_fill_and_a_saturated_roof_is_not(tmp_path, dtype, fill):
    values = stack_values().astype(dtype)
    values[:, ~valid_pixels()] = fill
    values[:, 200:230, 200:230] = 255
    path = untagged(tmp_path / "collar.tif", values)
    pixels = pixels_of(path)
    assert (
        np.array_equal(pixels.valid, valid_pixels()) and not pixels.values[:, ~pixels.valid].any()
    )
    assert lc.info(rioxarray.open_rasterio(path)).pixels["valid"] == 135092


@pytest.mark.parametrize("fill", [255, -1])
def test_a_border_is_fill_where_only_some_bands_have_it(tmp_path, fill):
    values = stack_values()[INLAND].clip(0, 254).astype("int16")
    for band, width in zip(values, (30, 32, 34, 36, 38, 40), strict=True):
        band[:, :width] = fill
    valid = pixels_of(untagged(tmp_path / "edges.tif", values)).valid
    assert not valid[:, :40].any() and valid[:, 40:].all()


def test_flat_ground_is_mapped_and_a_void_in_the_terrain_is_not(tmp_path):
    terrain = np.zeros((2, *valid_pixels().shape), "int16")
    terrain[0, 200:210, 200:210] = -32768
    names = *REFLECTIVE_BANDS, "elevation", "slope"
    path = write_like(
        tmp_path / "terrain.tif", np.vstack([stack_values(), terrain]), names=names, nodata=0
    )
    assert pixels_of(path).valid.sum() == 135092 - 100


def test_a_saturated_cloud_on_the_edge_is_not_fill(tmp_path):
    values = stack_values()[INLAND]
    distance = np.hypot(*np.indices(values.shape[1:]))
    # Opaque for 150 pixels from a corner, with blue saturating first.
    cloud = np.clip(255 + 3 * (np.arange(175, 149, -5)[:, None, None] - distance), 0, 255).astype(
        "uint8"
    )
    assert pixels_of(untagged(tmp_path / "cloud.tif", np.maximum(values, cloud))).valid.all()
    values[:, :6, :6] = 255
    assert pixels_of(untagged(tmp_path / "roof.tif", values)).valid.all()


@given(st.integers(0, 2**32 - 1), st.floats(0.1, 0.6))
def test_a_saturated_border_is_what_scipy_joins_to_the_edge(seed, share):
    white = np.random.default_rng(seed).random((300, 23)) < share
    white[:, 0] = True
    values = np.pad(np.where(white, 255, 7), 1).astype("float32")

    def read(window):
        part = values[window.within(Window(-1, -1, 301, 24))]
        return Pixels(np.stack([part, part + (part == 7)]), (part == 0).astype("uint8"))

    patches, _ = ndimage.label(white, np.ones((3, 3)))
    outer = white & np.isin(patches, np.r_[patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    border = border_of(f"{seed} {share}", Window(0, 0, 300, 23), read)
    assert np.array_equal(border.covers(Window(0, 0, 300, 23)), outer)
    assert np.array_equal(border.covers(Window(250, 5, 280, 15)), outer[250:280, 5:15])


@pytest.mark.parametrize("through_vrt", [False, True])
@pytest.mark.parametrize(
    ("driver", "name"), [("ENVI", "s.dat"), ("EHdr", "s.bil"), ("ERS", "s.ers"), ("PAux", "s.raw")]
)
def test_a_raw_stack_that_is_cut_short_is_refused(cli, tmp_path, driver, name, through_vrt):
    path, values = tmp_path / name, stack_values()
    with rasterio.open(STACK) as stack:
        place = {"height": stack.height, "width": stack.width, "transform": stack.transform}
    with rasterio.open(path, "w", driver, count=6, dtype="uint8", **place) as copy:
        copy.write(values)
    body = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    if through_vrt:
        rasterio.shutil.copy(path, path := tmp_path / "s.vrt", driver="VRT")
    command = "info", path, "--bands", ",".join(REFLECTIVE_BANDS)
    assert cli.json(*command)["valid_pixels"] >= 135092
    body.write_bytes(body.read_bytes()[: values.size * 2 // 3])
    assert "cut short" in cli.error(*command)


@pytest.mark.lowest
def test_a_prepared_stack_and_an_array_fill_the_gaps_that_their_source_does(
    cli, tmp_path, point_run
):
    values = stack_values().astype("uint16")
    quality = np.zeros_like(values[:1])
    values[:, 100:106] = 0
    quality[:, 200:208, 100:300], quality[:, 300:305, 100:300] = 1 << 3, 1 << 4  # cloud and shadow
    source = write_like(
        tmp_path / "s.tif",
        np.vstack([values, quality]),
        names=(*REFLECTIVE_BANDS, "QA_PIXEL"),
        nodata=None,
    )
    expected = apply(cli, tmp_path, source, point_run.model, "--fill-gaps").codes
    assert (expected[100:106, 100:300] > 0).all() and (expected[200:208, 100:300] < 0).all()

    stack = lc.prepare(source, tmp_path / "prepared").stack
    assert np.array_equal(
        apply(cli, tmp_path, stack, point_run.model, "--fill-gaps").codes, expected
    )
    for array in lc.open_scene(source).compute(), rioxarray.open_rasterio(stack):
        found = lc.classify(array, lc.load_model(point_run.model), fill_gaps=True)
        assert np.array_equal(found.to_numpy() == found.rio.nodata, expected < 0)


@pytest.mark.lowest
def test_a_prepared_stack_keeps_whole_blocks_of_cloud(tmp_path):
    values = np.full((7, 600, 1100), 1 << 3, "uint16")
    values[:6] += np.arange(6, dtype="uint16")[:, None, None]
    values[6, :, 1050:] = 0
    source = write_like(
        tmp_path / "s.tif", values, names=(*REFLECTIVE_BANDS, "QA_PIXEL"), nodata=None
    )
    assert lc.info(lc.prepare(source, tmp_path / "prepared").stack).pixels["cloud"] == 600 * 1050


@pytest.mark.parametrize("size", [0, 2, 4])
def test_holes_are_not_called_stripes(cli, tmp_path, point_run, size):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(valid_pixels().shape), size)
    path = write_like(tmp_path / "holes.tif", stack_values() * (noise < np.quantile(noise, 0.85)))
    survey = lc.info(path)
    assert survey.shares["gaps"] > 0.02 and not survey.striped
    assert "SLC-off" not in apply(cli, tmp_path, path, point_run.model).said


def test_real_stripes_are_found_among_cloud_holes(data):
    assert lc.info(data / "sites" / "menindee" / "2010-02-01.tif").striped


def test_the_fringes_of_untagged_stripes_are_fill_and_a_dark_lake_is_not(data, tmp_path):
    product = data / "products" / "LE71940552012363ASN01"
    values = np.vstack([stack_values(next(product.glob(f"*_B{n}.tif"))) for n in "123457"]).astype(
        "uint8"
    )
    valid = pixels_of(untagged(tmp_path / "striped.tif", values)).valid
    inner = np.s_[10:-10]  # beyond, the middle of a stripe may lie off the clip
    assert np.array_equal(valid[inner], values.all(axis=0)[inner])
    lake = stack_values()
    lake[4:, 200:230, 200:230] = 0
    assert pixels_of(untagged(tmp_path / "lake.tif", lake)).valid.sum() == 135092
