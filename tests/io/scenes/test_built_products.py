"""Every reader, on products that are built here from the Raleigh sample."""

import json
import math
import pickle
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

from landcover.config.sections import SceneSettings
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Status
from landcover.errors import InputError
from landcover.io.scenes.bands import read_bands
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.missions import registry
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.sources import ProductFile

TM_BANDS, OLI_BANDS = (1, 2, 3, 4, 5, 7), (2, 3, 4, 5, 6, 7)
V, F, C, S = Status.VALID, Status.FILL, Status.CLOUD, Status.SHADOW
# Quality values from the tables in USGS's product guides. Each fills one row of the quality band.
QA_PIXEL = {21824: V, 1: F, 22280: C, 21826: C, 23888: S, 21952: V, 30048: V, 54596: V}
BQA = {672: V, 1: F, 752: C, 928: S, 704: V, 1696: V}
OLD_BQA = {20480: V, 1: F, 53248: C, 36864: V}

# With the sun 30 degrees high, Level-1 reflectance is twice what the MTL's factors give.
TOP_OF_ATMOSPHERE = (0.004, -0.02)
# Pi d² / (E sin 30°), on 4 January when d is 0.98328, with Chander's irradiances for Landsat 7.
PER_RADIANCE = (2 * math.pi * 0.98328**2 / np.array([1997, 1812, 1533, 1039, 230.8, 84.9]))[
    :, None, None
]
PRODUCTS = {
    "LC08_L2SP_016035_20200104_20200823_02_T1": ("OLI_TIRS", "QA_PIXEL", QA_PIXEL, (2.75e-5, -0.2)),
    "LE07_L2SP_016035_20200104_20200823_02_T1": ("ETM", "QA_PIXEL", QA_PIXEL, (2.75e-5, -0.2)),
    "LC09_L1TP_016035_20200104_20200823_02_T1": (
        "OLI_TIRS",
        "QA_PIXEL",
        QA_PIXEL,
        TOP_OF_ATMOSPHERE,
    ),
    "LT05_L1TP_016035_20200104_20200823_01_T1": ("TM", "BQA", BQA, TOP_OF_ATMOSPHERE),
    "LC80160352020004LGN00": ("OLI_TIRS", "BQA", OLD_BQA, TOP_OF_ATMOSPHERE),
    "LE70160352020004EDC00": ("ETM", None, {}, (0.8 * PER_RADIANCE, -6 * PER_RADIANCE)),
}
OLI_L2, ETM_L2, _, TM_L1, *_ = PRODUCTS


@pytest.fixture(scope="module")
def sample(raleigh):
    """Digital numbers with no fill, and a way to write rasters on their grid."""
    with rasterio.open(raleigh / "stack.tif") as stack:
        numbers, place = (
            stack.read(window=((200, 240), (200, 250))),
            {"crs": stack.crs, "transform": stack.transform},
        )

    def write(path, values, descriptions=None):
        values = np.reshape(values, (-1, 40, 50))
        with rasterio.open(
            path, "w", "GTiff", 50, 40, len(values), dtype="uint16", **place
        ) as raster:
            raster.write(values)
            raster.descriptions = descriptions or raster.descriptions
        return path

    return SimpleNamespace(numbers=numbers.astype("uint16"), write=write)


def by_row(values):
    return np.resize(list(values), 40)[:, None].repeat(50, axis=1)


def mtl_groups(product, bands):
    def factors(quantity, scale, offset):
        return {
            f"{quantity}_{kind}_BAND_{n}": value
            for n in bands
            for kind, value in (("MULT", scale), ("ADD", offset))
        }

    mission = product[3] if "_" in product else product[2]
    image = {
        "SPACECRAFT_ID": f"LANDSAT_{mission}",
        "SENSOR_ID": PRODUCTS[product][0],
        "SUN_ELEVATION": 30,
    }
    groups = {"IMAGE_ATTRIBUTES": image | {"DATE_ACQUIRED": "2020-01-04"}}
    if "_" in product:
        groups["PRODUCT_CONTENTS"] = {
            "PROCESSING_LEVEL": product[5:9],
            "COLLECTION_NUMBER": product[35:37],
        }
    if "_L2" in product:
        kelvin = {"TEMPERATURE_MULT_BAND_ST_B6": 0.00341802, "TEMPERATURE_ADD_BAND_ST_B6": 149}
        groups["LEVEL2_PARAMETERS"] = factors("REFLECTANCE", 2.75e-5, -0.2) | kelvin
    reflectance = {} if product.startswith("LE7") else factors("REFLECTANCE", 0.002, -0.01)
    return groups | {"LEVEL1_RADIOMETRIC_RESCALING": factors("RADIANCE", 0.8, -6) | reflectance}


def mtl_text(groups, form):
    if form == "json":
        return json.dumps({"LANDSAT_METADATA_FILE": groups})
    group, field = {
        "txt": ("GROUP = {0}\n{1}END_GROUP = {0}\n", '  {0} = "{1}"\n'),
        "xml": ("<{0}>{1}</{0}>", "<{0}>{1}</{0}>"),
    }[form]
    inner = (
        group.format(name, "".join(field.format(*pair) for pair in own.items()))
        for name, own in groups.items()
    )
    return group.format("LANDSAT_METADATA_FILE", "".join(inner))


def build(sample, parent, product, form="txt"):
    sensor, quality_name, quality, _ = PRODUCTS[product]
    bands = OLI_BANDS if sensor == "OLI_TIRS" else TM_BANDS
    (folder := parent / product).mkdir()
    for number, values in zip(bands, sample.numbers, strict=True):
        sample.write(
            folder / f"{product}_{'SR_B' if '_L2' in product else 'B'}{number}.TIF", values
        )
    if quality:
        sample.write(folder / f"{product}_{quality_name}.TIF", by_row(quality))
    if form:
        (folder / f"{product}_MTL.{form}").write_text(mtl_text(mtl_groups(product, bands), form))
    return folder


def pack(folder, ending):
    archive = folder.with_name(folder.name + ending)
    with tarfile.open(archive, "w:gz" if ending.endswith("gz") else "w") as tar:
        tar.add(folder, folder.name)
    return archive


def assert_reads(scene, expected, quality=None):
    values, status, _ = scene.read(scene.grid.window)
    np.testing.assert_array_equal(status, by_row(quality.values() if quality else [V]))
    np.testing.assert_allclose(values, np.where(status == V, expected, 0), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(
    ("form", "ending"), [("txt", ".tar.gz"), ("xml", ".tar"), ("json", ".tgz")]
)
def test_a_product_gives_masked_reflectance_in_every_form(sample, tmp_path, product, form, ending):
    sensor, _, quality, (scale, offset) = PRODUCTS[product]
    folder = build(sample, tmp_path, product, form)
    for given in (
        folder,
        folder / f"{product}_MTL.{form}",
        folder / "*_B?.TIF",
        folder / "*",
        pack(folder, ending),
    ):
        scene = open_input(given)
        assert (scene.name, scene.metadata.sensor, scene.metadata.date, scene.metadata.units) == (
            product,
            sensor,
            "2020-01-04",
            "reflectance",
        )
        assert (scene.bands, scene.metadata.level) == (
            REFLECTIVE_BANDS,
            "L2" if "_L2" in product else "L1",
        )
        assert scene.unscaled() is None
        assert_reads(pickle.loads(pickle.dumps(scene)), sample.numbers * scale + offset, quality)


def test_without_its_mtl_a_product_keeps_its_numbers_and_its_clouds(sample, tmp_path):
    folder = build(sample, tmp_path, TM_L1, form=None)
    scene = open_input(folder)
    assert (scene.metadata.units, scene.metadata.sensor, scene.metadata.date) == (
        None,
        "TM",
        "2020-01-04",
    ) and "no MTL" in scene.notes[0]
    assert_reads(scene, sample.numbers, BQA)
    assert_reads(open_input(folder, SceneSettings(mask_clouds=False)), sample.numbers)


def test_thermal_is_read_from_an_archive_in_kelvin(sample, tmp_path):
    folder = build(sample, tmp_path, ETM_L2)
    sample.write(folder / f"{ETM_L2}_ST_B6.TIF", by_row([44_000]))
    scene = open_input(pack(folder, ".tar.gz"), SceneSettings(bands=["thermal", "red"]))
    assert scene.bands == ("red", "thermal")
    assert_reads(scene.select(["thermal"]), np.full((1, 40, 50), 299.39288), QA_PIXEL)


@pytest.mark.parametrize("form", ["txt", "xml", "json"])
def test_a_cut_mtl_is_named(sample, tmp_path, form):
    mtl = build(sample, tmp_path, OLI_L2, form) / f"{OLI_L2}_MTL.{form}"
    mtl.write_text(mtl.read_text()[:300])
    with pytest.raises(InputError, match=f"Cannot parse .*_MTL.{form}"):
        open_input(mtl)


def test_products_in_one_folder_are_told_apart(sample, tmp_path):
    for product in (OLI_L2, TM_L1):
        for file in list(build(sample, tmp_path, product).iterdir()):
            file.rename(tmp_path / file.name)
    sample.write(tmp_path / f"{TM_L1}_stack.tif", sample.numbers)
    assert [found.name for found in find_scenes([tmp_path])] == [OLI_L2, TM_L1, f"{TM_L1}_stack"]
    with pytest.raises(InputError, match="holds 2 products"):
        open_input(tmp_path)


@pytest.mark.parametrize(
    "labels",
    [REFLECTIVE_BANDS, [f"B{n}" for n in TM_BANDS], [f"SR_B{n}" for n in OLI_BANDS]],
    ids=["names", "TM", "OLI"],
)
def test_band_files_and_stacks_are_named_and_masked_by_their_labels(sample, tmp_path, labels):
    labels, layers = ["QA_PIXEL", *labels[::-1]], [by_row(QA_PIXEL), *sample.numbers[::-1]]
    (folder := tmp_path / "bands").mkdir()
    for label, layer in zip(labels, layers, strict=True):
        sample.write(folder / f"{label}.tif", layer)
    for given in (
        folder,
        pack(folder, ".tar.gz"),
        sample.write(tmp_path / "stack.tif", layers, labels),
    ):
        assert_reads(open_input(given), sample.numbers, QA_PIXEL)


def test_a_lone_thermal_gain_keeps_six_bands_from_being_guessed(sample, tmp_path):
    with pytest.raises(InputError, match="which is which"):
        open_input(sample.write(tmp_path / "stack.tif", sample.numbers, [*"12345", "B6_VCID_1"]))


def test_crops_and_selections_compose_and_keep_the_stored_numbers(sample, tmp_path):
    path = sample.write(tmp_path / "stack.tif", sample.numbers, REFLECTIVE_BANDS)
    with rasterio.open(path, "r+") as stack:
        stack.scales = [0.001] * 6
    scene = open_input(path)
    first = scene.crop(
        Window(5, 10, 35, 40), lambda window: np.indices(window.shape)[0] + window.top < 4
    )
    part = first.select(["nir", "blue"]).crop(Window(2, 3, 12, 13))
    assert part.grid == scene.grid[Window(7, 13, 17, 23)]
    assert part.inside(part.grid.window).sum(axis=1).tolist() == [10, 10] + [0] * 8
    around, stored = part.grid.window.pad(1), sample.numbers[[3, 0], 6:18, 12:24]
    np.testing.assert_allclose(part.read(around).values, stored / 1000, rtol=1e-6)
    np.testing.assert_array_equal(part.unscaled().read(around).values, stored)


def test_one_line_registers_another_mission(sample, tmp_path, monkeypatch):
    def recognise(name):
        if name.startswith("TOY1."):
            return ProductFile("band", "TOY1", "TOY1", name.split(".")[1])
        return None

    def describe_product(metadata, sources, names, mask_clouds):
        return SceneDescription.of(
            "toy", {recognise(source.name).band: read_bands(source)[0] for source in sources}, []
        )

    toy = SimpleNamespace(
        NAME="Toy",
        SENSORS={"TOY": "Toy imager"},
        recognise=recognise,
        describe_product=describe_product,
        sensor_named=lambda texts: "TOY" if "toy" in texts[0] else None,
        read_band_numbers=lambda labels, sensor: (
            sensor and ([*REFLECTIVE_BANDS[::-1], None], "Toy")
        ),
        quality_rule=lambda label, seen, sensor: (
            (lambda classes: {C: classes == 9}) if label == "sky" else None
        ),
        calibrate=lambda bands, sensor, clues, masks: None,
        FOLDERS=(),
    )
    monkeypatch.setattr(registry, "MISSIONS", [*registry.MISSIONS, toy])
    (folder := tmp_path / "product").mkdir()
    for band, values in zip(REFLECTIVE_BANDS, sample.numbers, strict=True):
        sample.write(folder / f"TOY1.{band}.tif", values)
    assert [found.name for found in find_scenes([folder / "*"])] == ["TOY1"]
    assert open_input(pack(folder, ".tar.gz")).name == "toy"
    # Landsat 8 has the same numbers for other bands.
    labels = [*(f"B{number}" for number in OLI_BANDS), "SKY"]
    stack = sample.write(tmp_path / "toy.tif", [*sample.numbers[::-1], by_row([4, 9])], labels)
    assert_reads(open_input(stack), sample.numbers, {4: V, 9: C})
    assert registry.display_name("TOY") == "Toy imager"
