"""Band roles, units and cloud, in the forms in which providers and programs deliver scenes."""

import gc
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from landcover.config.sections import SceneSettings
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Status
from landcover.errors import InputError
from landcover.features import catalogue
from landcover.io.scenes.band_labels import band_numbers, roles_in_words
from landcover.io.scenes.bands import NO_QUALITY_BAND
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.opening import open_input
from landcover.model.conversion import select_bands
from landcover.model.signature import Signature

V, F, C, S = Status.VALID, Status.FILL, Status.CLOUD, Status.SHADOW
SIDE = 24
# A forest's reflectance times 10,000.
FOREST = {"B02": 300, "B03": 500, "B04": 350, "B08": 3000, "B11": 1500, "B12": 700}
FOREST |= {"B05": 900, "B06": 2300, "B07": 2800, "B8A": 3100}
SIX, TEN = np.array(list(FOREST.values())[:6]), np.array(list(FOREST.values()))
TEN_BANDS = (*REFLECTIVE_BANDS, "rededge1", "rededge2", "rededge3", "nir08")
LEVEL_2 = np.round((SIX / 1e4 + 0.2) / 2.75e-5)
SCL = {4: V, 0: F, 1: F, 2: V, 3: S, 5: V, 6: V, 7: V, 8: C, 9: C, 10: V, 11: V}
TM, OLI = (1, 2, 3, 4, 5, 7), (2, 3, 4, 5, 6, 7)
TILE, PRODUCT = "T33TWM_20230815T100031", "LC08_L2SP_016035_20200104_20200823_02_T1"


def write(path, layers, labels=None, dtype="uint16", step=1, tags=(), **options):
    side = SIDE // step
    values = np.array([np.broadcast_to(layer, (side, side)) for layer in layers], dtype)
    place = {
        "crs": "EPSG:32633",
        "transform": Affine(10 * step, 0, 500_000, 0, -10 * step, 5_000_000),
    }
    if path.suffix == ".jp2":
        options = {"quality": 100, "reversible": "yes", "driver": "JP2OpenJPEG"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", width=side, height=side, count=len(values), dtype=dtype, **place, **options
    ) as out:
        out.write(values)
        out.descriptions = labels or out.descriptions
        for index, own in enumerate(tags, 1):
            out.update_tags(index, **own)
    return path


def by_row(values, side=SIDE):
    return np.resize(list(values), side)[:, None].repeat(side, axis=1)


def whole(scene):
    return scene.read(scene.grid.window)


def means(scene):
    pixels = whole(scene)
    return pytest.approx(pixels.values[:, pixels.valid].mean(axis=1), rel=1e-4, abs=2e-5)


def zipped(folder):
    shutil.make_archive(folder, "zip", folder.parent, folder.name)
    return folder.with_name(f"{folder.name}.zip")


@pytest.mark.parametrize(
    "labels",
    [
        "SR_B1_median SR_B2_median SR_B3_median SR_B4_median SR_B5_median SR_B7_median",
        "B2_p70 B3_p70 B4_p70 B5_p70 B6_p70 B7_p70 NDVI_p70",
        "20200104_B2 20200104_B3 20200104_B4 20200104_B5 20200104_B6 20200104_B7",
        "medianB2 medianB3 medianB4 medianB5 medianB6 medianB7 B4_stdDev B5_B4",
        "TM1 TM2 TM3 TM4 TM5 TM7",
        "blue_mean green_mean red_mean nir_mean swir_1_mean swir_2_mean "
        "red_variance nir_red_ratio green_ndvi",
        "nbart_blue nbart_green nbart_red nbart_nir_1 nbart_swir_2 nbart_swir_3",
        "Red_River_blue Red_River_green Red_River_red Red_River_nir "
        "Red_River_swir1 Red_River_swir2",
        "blue green red nir08 swir16 swir22 green_cover red_max NIRv",
        "B2 B3 B4 B8 B11 B12 B1 B9",
        "B02_20m B03_20m B04_20m B8A_20m B11_20m B12_20m",
        "485nm 560nm 660nm 830nm 1650nm 2215nm 11450nm",
        "rhos_483 rhos_561 rhos_655 rhos_865 rhos_1609 rhos_2201 rhos_443",
    ],
)
def test_labels_decide_roles_in_any_order(tmp_path, labels):
    labels = labels.split()
    layers = np.arange(1, len(labels) + 1)
    stack = write(tmp_path / "a.tif", layers[::-1], labels[::-1], "uint8")
    for label, layer in zip(labels, layers, strict=True):
        write(tmp_path / "bands" / f"export.{label}.tif", [layer], dtype="uint8")
    for form in (stack, tmp_path / "bands", zipped(tmp_path / "bands")):
        scene = open_input(form)
        assert scene.bands == REFLECTIVE_BANDS and means(scene) == [1, 2, 3, 4, 5, 6]
        assert scene.notes[-1] == NO_QUALITY_BAND


@pytest.mark.parametrize(
    "labels",
    [
        "NDVI EVI NDWI NBR SAVI NDMI",
        "PC_1 PC_2 PC_3 PC_4 PC_5 PC_6",
        "rot grün blau nah mittel fern",
    ],
)
def test_bands_with_names_are_never_taken_by_position(tmp_path, labels):
    with pytest.raises(InputError, match="which is which"):
        open_input(write(tmp_path / "a.tif", SIX, labels.split()))


@given(
    *[st.sampled_from(["", "median", "2020", "LC08_016035", "p70", "dry_season", "0"])] * 2,
    st.permutations(range(6)),
)
def test_a_prefix_and_a_suffix_change_nothing(prefix, suffix, order):
    def dressed(names):
        return ["_".join(filter(None, (prefix, names[at], suffix))) for at in order]

    assert roles_in_words(dressed(REFLECTIVE_BANDS)) == [REFLECTIVE_BANDS[at] for at in order]
    assert band_numbers(dressed([f"SR_B{n}" for n in OLI])) == [f"sr_b{OLI[at]}" for at in order]


@pytest.mark.parametrize(
    "header",
    [
        "wavelength units = Micrometers\nwavelength = {2.215, 1.65, 0.83, 0.66, 0.56, 0.485}",
        "wavelength = {2215, 1650, 830, 660, 560, 485}",
        "band names = {"
        + ", ".join(f"Layer (Band 1:LT52240631988227CUB02_B{n}.TIF)" for n in TM[::-1])
        + "}",
    ],
)
def test_an_envi_header_tells_the_bands(tmp_path, header):
    raster = write(tmp_path / "envi" / "a.dat", SIX[::-1], driver="ENVI")
    raster.with_suffix(".dat.aux.xml").unlink(missing_ok=True)
    text = raster.with_suffix(".hdr").read_text().partition("band names")[0]
    raster.with_suffix(".hdr").write_text(f"{text}{header}\nreflectance scale factor = 10000.0\n")
    for form in (raster, raster.with_suffix(".hdr"), zipped(raster.parent)):
        assert means(open_input(find_scenes([form])[0].paths)) == SIX / 1e4


@pytest.mark.parametrize("told_by", ["order", "long_name", "wavelength"])
def test_netcdf_variables(tmp_path, told_by):
    told = {"long_name": REFLECTIVE_BANDS, "wavelength": (485, 560, 660, 830, 1650, 2215)}.get(
        told_by, ()
    )
    stack = write(
        tmp_path / "a.tif",
        SIX[::-1] if told else SIX,
        dtype="int16",
        tags=[{told_by: t} for t in told[::-1]],
    )
    (folder := tmp_path / "netcdf").mkdir()
    rasterio.shutil.copy(stack, folder / "a.nc", driver="netCDF")
    for form in (folder / "a.nc", zipped(folder)):
        scene = open_input(form)
        gc.collect()
        assert means(scene) == SIX


def safe(parent, level, offset):
    folder = (
        parent
        / f"S2A_MSI{level}_20230815T100031_N0{5 if offset else 3}00_R122_T33TWM_20230815T1.SAFE"
    )
    granule = folder / "GRANULE" / f"{level}_T33TWM"
    for code, value in FOREST.items():
        for step in (1, 2) if code in ("B02", "B03", "B04", "B08") else (2,):
            name = f"R{step}0m/{TILE}_{code}_{step}0m" if level == "L2A" else f"{TILE}_{code}"
            if not (path := granule / "IMG_DATA" / f"{name}.jp2").exists():
                write(path, [value + offset], step=step)
    if level == "L2A":
        write(
            granule / "IMG_DATA" / "R20m" / f"{TILE}_SCL_20m.jp2",
            [by_row(SCL, 12)],
            dtype="uint8",
            step=2,
        )
    write(
        granule / "QI_DATA" / "MSK_CLASSI_B00.jp2", [by_row([0, 1], 4), 1, 0], dtype="uint8", step=6
    )
    element = "BOA_ADD_OFFSET" if level == "L2A" else "RADIO_ADD_OFFSET"
    offsets = "".join(
        f'<{element} band_id="{at}">{-offset}</{element}>' for at in range(13 if offset else 0)
    )
    (folder / f"MTD_MSI{level}.xml").write_text(
        f"<a><PRODUCT_START_TIME>2023-08-15T</PRODUCT_START_TIME>{offsets}</a>"
    )
    return folder


@pytest.mark.parametrize(("level", "offset"), [("L2A", 1000), ("L2A", 0), ("L1C", 1000)])
def test_a_safe_product_in_every_form(tmp_path, level, offset):
    folder = safe(tmp_path / "products", level, offset)
    status = by_row(np.repeat(list(SCL.values()), 2) if level == "L2A" else np.repeat([V, C], 6))
    assert [found.name for found in find_scenes([folder.parent])] == [folder.stem]
    for form in (folder, next(folder.glob("MTD*")), zipped(folder)):
        scene = open_input(form)
        assert (scene.bands, scene.metadata.sensor, scene.metadata.level, scene.metadata.date) == (
            TEN_BANDS,
            "MSI",
            level[:2],
            "2023-08-15",
        )
        pickled = pickle.dumps(scene)
        del scene
        scene = pickle.loads(pickled)
        assert means(scene) == TEN / 1e4 and scene.grid.transform.a == 10
        np.testing.assert_array_equal(whole(scene).status, status)
    assert means(open_input(next(folder.glob("GRANULE/*/IMG_DATA")))) == TEN / 1e4
    assert means(open_input(folder, SceneSettings(bands=["red", "rededge2"]))) == [0.035, 0.23]


def test_real_safe_products(data, tmp_path):
    old, new = sorted((data / "sentinel2").iterdir(), reverse=True)
    with rasterio.open(next(old.rglob("*B04_10m.jp2"))) as file:
        red = file.read(1)
    pixels = whole(open_input(old, SceneSettings(mask_clouds=False)))
    assert pixels.valid.sum() == (red > 0).sum() - 10  # which are 0 in another band
    np.testing.assert_allclose(pixels.values[2][pixels.valid], red[pixels.valid] / 1e4, 1e-6)
    with pytest.raises(InputError, match="no band file for blue"):
        open_input(new)
    folder = safe(tmp_path, "L2A", 1000)
    shutil.copyfile(new / "MTD_MSIL2A.xml", folder / "MTD_MSIL2A.xml")
    assert means(open_input(folder)) == TEN / 1e4
    (folder / "MTD_MSIL2A.xml").write_bytes((new / "MTD_MSIL2A.xml").read_bytes()[:9000])
    with pytest.raises(InputError, match="Cannot parse"):
        open_input(folder)


@pytest.mark.parametrize("name", ["a", f"S2A_MSIL2A_20230815T100031_N0509_R122_{TILE}"])
@pytest.mark.parametrize(
    ("stored", "dtype"),
    [(TEN, "uint16"), (TEN + 1000, "uint16"), (TEN + 0.0, "float64"), (TEN / 1e4, "float32")],
)
def test_sentinel_2_numbers_lose_their_offset_exactly_once(tmp_path, name, stored, dtype):
    stack = write(
        tmp_path / f"{name}.tif", stored, [code.replace("B0", "B") for code in FOREST], dtype
    )
    for code, value in zip(FOREST, stored, strict=True):
        write(
            tmp_path / name / f"{code}.tif",
            [value],
            dtype=dtype,
            step=1 if code in "B02 B03 B04 B08" else 2,
        )
    write(tmp_path / name / "TCI.tif", [1, 2, 3])
    assert len(find_scenes([tmp_path / name])) == 1
    for scene in map(open_input, (stack, tmp_path / name)):
        assert (scene.bands, scene.metadata.units) == (TEN_BANDS, "reflectance") and means(
            scene
        ) == TEN / 1e4


def test_bright_ground_is_not_taken_for_the_offset(tmp_path):
    desert = np.array([1500, 2400, 3500, 4200, 5600, 5000])
    scene = open_input(write(tmp_path / "a.tif", desert, list(FOREST)[:6]))
    assert means(scene) == desert / 1e4 and any(
        "none was subtracted" in note for note in scene.notes
    )


def test_the_red_edge_is_not_near_infrared(tmp_path):
    codes = sorted(set(FOREST) - {"B12"})
    scene = open_input(
        write(tmp_path / "a.tif", map(FOREST.get, codes), [c.replace("B0", "B") for c in codes])
    )
    assert means(scene.select(["nir", "swir1", "rededge1"])) == [0.3, 0.15, 0.09]


def test_the_red_edge_adds_features_but_stays_out_of_the_spectrum():
    added = [
        feature for feature in catalogue(TEN_BANDS) if set(feature.needs) - set(REFLECTIVE_BANDS)
    ]
    assert {"mean_rededge1", "std_nir08"} <= {feature.name for feature in added}
    assert not any(feature.is_band_mean for feature in added)


def test_coarser_bands_agree_with_gdal_in_any_window(tmp_path):
    coarse = np.arange(1, 65).reshape(8, 8)
    write(tmp_path / "red.tif", [7])
    with rasterio.open(write(tmp_path / "nir.tif", [coarse], step=3)) as file:
        expected = file.read(1, out_shape=(SIDE, SIDE))
    scene = open_input(tmp_path)
    for window in (scene.grid.window, Window(1, 2, 8, 23), Window(23, 23, 24, 24)):
        np.testing.assert_array_equal(
            scene.read(window).values[1], expected[window.within(scene.grid.window)]
        )
    with rasterio.open(tmp_path / "nir.tif", "r+") as file:
        file.transform *= Affine.translation(3, 0)
    with pytest.raises(InputError, match="not on the grid"):
        open_input(tmp_path)


@pytest.mark.parametrize(
    ("kind", "codes"), [("L30", "B02 B03 B04 B05 B06 B07"), ("S30", "B02 B03 B04 B8A B11 B12")]
)
def test_hls(tmp_path, kind, codes):
    fmask = {64: V, 255: F, 66: C, 68: C, 72: S, 80: V, 96: V, 192: V}
    layers = dict.fromkeys(("B05", "B08", "B11", "VZA"), 9) | dict(
        zip(codes.split(), SIX, strict=True)
    )
    for code, layer in (layers | {"Fmask": by_row(fmask)}).items():
        write(
            tmp_path / f"HLS.{kind}.T10SEG.2025179T184546.v2.0.{code}.tif", [layer], dtype="int16"
        )
    for form in (tmp_path, tmp_path / "*.B*.tif"):
        scene = open_input(form)
        assert (scene.metadata.level, scene.metadata.date) == ("L2", "2025-06-28") and means(
            scene
        ) == SIX / 1e4
        np.testing.assert_array_equal(whole(scene).status, by_row(fmask.values()))


@pytest.mark.parametrize(
    "pattern",
    [
        f"{PRODUCT}_SR_B{{}}.TIF",
        f"{PRODUCT}_SR_B{{}}_clip.tif",
        "LC08_CU_016006_20200104_20210504_02_SR_B{}.TIF",
    ],
)
@pytest.mark.parametrize(
    ("stored", "dtype"), [(LEVEL_2, "uint16"), (LEVEL_2, "float64"), (SIX / 1e4, "float32")]
)
def test_level_2_needs_no_mtl(tmp_path, pattern, stored, dtype):
    for number, value in zip(OLI, stored, strict=True):
        write(tmp_path / "bands" / pattern.format(number), [value], dtype=dtype)
    stack = write(
        tmp_path / "export.tif", stored, [f"SR_B{number}_median" for number in OLI], dtype
    )
    for scene in map(open_input, (tmp_path / "bands", stack)):
        assert (scene.metadata.units, scene.metadata.level) == ("reflectance", "L2") and means(
            scene
        ) == SIX / 1e4


@pytest.mark.parametrize(
    ("pattern", "stored", "dtype"),
    [
        ("RT_{}_B{}.TIF", SIX / 1e4, "float32"),
        ("{}_B{}.TIF", SIX, "int16"),
        ("{}_B{}_toa.tif", SIX / 1e4, "float32"),
    ],
)
def test_converted_bands_beside_an_mtl_are_not_converted_again(
    data, tmp_path, pattern, stored, dtype
):
    mtl = next((data / "sites/para").glob("*_MTL.txt"))
    shutil.copyfile(mtl, tmp_path / mtl.name)
    for number, value in zip(TM, stored, strict=True):
        write(tmp_path / pattern.format(mtl.name[:21], number), [value], dtype=dtype)
    assert means(open_input(tmp_path)) == stored


@pytest.mark.parametrize("with_mtl", [False, True])
def test_an_espa_order(data, tmp_path, with_mtl):
    mtl = next(data.glob("products/LT05_*/*_MTL.txt"))
    if with_mtl:
        shutil.copyfile(mtl, tmp_path / mtl.name)
    layers = {f"sr_band{n}": value for n, value in zip(TM, SIX, strict=True)} | {
        "sr_ndvi": 7000,
        "toa_band1": 9,
    }
    for ending, layer in (layers | {"pixel_qa": by_row([66, 224, 72])}).items():
        write(tmp_path / f"{mtl.parent.name}_{ending}.tif", [layer], dtype="int16")
    scene = open_input(tmp_path)
    assert scene.metadata.level == "L2" and means(scene) == SIX / 1e4
    np.testing.assert_array_equal(whole(scene).status, by_row([V, C, S]))


@pytest.mark.parametrize(
    ("label", "meanings"),
    [
        ("QA_PIXEL_first", {21824: V, 22280: C, 23888: S, 1: F}),
        ("pixel_qa", {322: V, 324: V, 480: C, 328: S, 1: F}),
        ("BQA", {672: V, 752: C, 928: S}),
        ("BQA", {20480: V, 53248: C}),
        ("cfmask", {0: V, 1: V, 2: S, 3: V, 4: C, 255: F}),
        ("fmask", {0: V, 2: S, 4: C}),
        ("oa_fmask", {1: V, 2: C, 3: S, 4: V}),
        ("Fmask", {64: V, 66: C, 72: S, 255: F}),
        ("SCL", SCL),
        ("QA60", {0: V, 1024: C, 2048: V}),
        ("MSK_CLASSI_OPAQUE", {0: V, 1: C}),
    ],
)
def test_quality_bands_mask_by_their_label_or_by_the_option(tmp_path, label, meanings):
    layers = [*SIX, by_row(meanings)]
    named = write(tmp_path / "a.tif", layers, [*REFLECTIVE_BANDS, label], "float32")
    unnamed, option = (
        write(tmp_path / "b.tif", layers),
        SceneSettings(bands=[*REFLECTIVE_BANDS, label]),
    )
    for scene in (open_input(named), open_input(unnamed, option)):
        assert scene.bands == REFLECTIVE_BANDS and all("offset" in note for note in scene.notes)
        np.testing.assert_array_equal(whole(scene).status, by_row(meanings.values()))


@pytest.mark.parametrize("values", [[21824, 21937.5], [21824, 21937, 22051], [0.40016], [2]])
def test_a_quality_band_that_was_averaged_or_scaled_is_not_used(tmp_path, values):
    scene = open_input(
        write(
            tmp_path / "a.tif", [*SIX, by_row(values)], [*REFLECTIVE_BANDS, "QA_PIXEL"], "float32"
        )
    )
    assert whole(scene).valid.all() and "QA_PIXEL was averaged or scaled" in scene.notes[0]


@pytest.mark.parametrize(
    ("stored", "labels"), [(TEN + 1000, list(FOREST)), (LEVEL_2, [f"SR_B{n}" for n in OLI])]
)
def test_a_model_of_unscaled_numbers_and_six_bands_still_gets_them(tmp_path, stored, labels):
    scene = open_input(write(tmp_path / "a.tif", stored, labels))
    earlier = Signature(REFLECTIVE_BANDS, None, tuple(stored[:6] * 0.9), tuple(stored[:6] * 1.1))
    assert means(select_bands(scene, earlier, [])) == stored[:6]


def test_zips_that_are_damaged_or_hold_no_scene(tmp_path):
    write(tmp_path / "scene" / "a.tif", SIX, REFLECTIVE_BANDS)
    write(tmp_path / "scene" / "older" / "a.tif", SIX)
    archive = zipped(tmp_path / "scene")
    shutil.rmtree(tmp_path / "scene")
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as labels:
        labels.writestr("labels.shp", "")
    assert [found.name for found in find_scenes([tmp_path])] == ["scene"] and means(
        open_input(archive)
    ) == SIX
    archive.write_bytes(archive.read_bytes()[:300])
    with pytest.raises(InputError, match=r"scene\.zip.*cut short"):
        open_input(archive)


def test_info_takes_a_zip_for_a_scene(cli, tmp_path):
    assert cli.json("info", zipped(safe(tmp_path, "L2A", 1000)))["mean"][
        "rededge1"
    ] == pytest.approx(0.09, rel=1e-4)


def test_with_a_mask_the_summary_does_not_say_that_cloud_is_unmasked(cli, data):
    stack, mask = (data / "sites/chiapas" / f"2002-04-16{ending}.tif" for ending in ("", "_fmask"))
    assert NO_QUALITY_BAND not in cli.json("info", stack, "--mask", mask)["notes"]
