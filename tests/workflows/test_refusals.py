"""A mistake gets one message that names its cause, and leaves no file."""

import io
import json
import shutil
import zipfile
from pathlib import PurePath

import geopandas
import numpy as np
import pytest
import rasterio
from runs import POINTS, POLYGONS, STACK, UNSCORED, stack_values, write_like, write_places

import landcover as lc
from landcover.errors import ModelError
from landcover.io.model_file import fingerprint, load_model


@pytest.fixture
def refused(cli, tmp_path):
    def message(*words, output="map.tif", early=True):
        folder = tmp_path / "out"
        folder.mkdir(exist_ok=True)
        before = {path: path.read_bytes() for path in folder.iterdir()}
        text = cli.error(*words, "-o", folder / output)
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
        assert text.count("Error:") == 1
        assert not early or text.startswith(("Error:", "Usage:"))  # before any stage has begun
        return text

    return message


def changed_model(source, path, change):
    """`change` gets the description and the first machine's arrays by name, and alters them in
    place.
    """
    with zipfile.ZipFile(source) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    stored = json.loads(contents.pop("model.json"))
    first = [name for name in contents if name.startswith("machine0/")]
    arrays = {PurePath(name).stem: np.load(io.BytesIO(contents.pop(name))) for name in first}
    change(stored, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (contents | {"model.json": json.dumps(stored)}).items():
            archive.writestr(name, content)
        for name, array in arrays.items():
            with archive.open(f"machine0/{name}.npy", "w") as member:
                np.save(member, array)
    return path


@pytest.mark.parametrize(
    "words",
    [
        ("classify", "absent.tif", "--labels", POINTS),
        ("classify", STACK, "--labels", "absent.gpkg"),
        ("classify", STACK, "--model", "absent.model"),
        ("classify", STACK, "--labels", POINTS, "--area", "absent.gpkg"),
        ("classify", STACK, "--labels", POINTS, "--config", "absent.toml"),
        ("train", "absent.tif", "--labels", POINTS),
        ("segment", "absent.tif"),
        ("features", "absent.tif"),
    ],
)
def test_a_missing_file(refused, words):
    assert "absent." in refused(*words)


def test_a_wrong_field(refused, data):
    site = data / "sites" / "gewata"
    message = refused(
        "classify", site / "stack.tif", "--labels", site / "polygons.gpkg", "--field", "kind"
    )
    assert all(word in message for word in ("kind", "Class", "OBJECTID"))
    assert "CRS" not in message
    assert "projection" not in message


@pytest.mark.parametrize(
    ("command", "output"), [("classify", "map.tif"), ("train", "m.model"), ("features", "t.csv")]
)
def test_labels_off_the_scene(refused, data, command, output):
    sites = data / "sites"
    assert "No label falls" in refused(
        command, sites / "para", "--labels", sites / "gewata/polygons.gpkg", output=output
    )


def test_a_single_class(refused, tmp_path):
    labels = write_places(tmp_path / "forest.gpkg", geopandas.read_file(POLYGONS).query("id == 5"))
    assert "class" in refused("classify", STACK, "--labels", labels, "--field", "label")


def test_a_single_class_on_valid_pixels(refused, tmp_path):
    labels = write_places(
        tmp_path / "two.gpkg", geopandas.read_file(POLYGONS).query("id in (2, 5)")
    )
    assert "Only one class, 'forest'" in refused("classify", STACK, "--labels", labels, early=False)


def test_a_scene_with_no_valid_pixel(refused, tmp_path, point_run):
    scene = write_like(tmp_path / "empty.tif", 0 * stack_values())
    assert "no-data" in refused("classify", scene, "--labels", POINTS)
    extras = "--confidence", tmp_path / "out" / "c.tif", "--objects", tmp_path / "out" / "o.gpkg"
    assert "no valid pixel" in refused(
        "classify", scene, "--model", point_run.model, *extras, early=False
    )
    assert "no valid pixel" in refused("segment", scene)
    assert "no valid pixel" in refused("features", scene, output="table.csv")


def test_a_band_file_cut_short(refused, data, tmp_path):
    site = tmp_path / "para"
    site.mkdir()
    for file in (data / "sites" / "para").iterdir():
        content = file.read_bytes()
        (site / file.name).write_bytes(
            content[: len(content) // 2] if "_B4" in file.name else content
        )
    assert "_B4.TIF" in refused(
        "classify", site, "--labels", site / "trainingPolygons.gpkg", *UNSCORED, early=False
    )


@pytest.mark.parametrize(
    ("words", "output"),
    [
        (("classify", STACK, "--labels", POINTS), "map.tif"),
        (("train", STACK, "--labels", POINTS), "m.model"),
        (("segment", STACK), "objects.tif"),
        (("features", STACK), "table.csv"),
    ],
)
def test_an_output_that_exists_or_cannot_be_created(refused, tmp_path, words, output):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / output).write_text("a day's work")
    assert "--overwrite" in refused(*words, output=output)
    assert output in refused(*words, output=f"{output}/below/{output}")


def test_an_input_is_never_replaced(refused, tmp_path):
    (tmp_path / "out").mkdir()
    scene = shutil.copy(STACK, tmp_path / "out" / "map.tif")
    assert "is an input" in refused("classify", scene, "--labels", POINTS, "--overwrite")


@pytest.mark.parametrize(
    "words", [("classify", STACK, "--labels", POINTS), ("segment", STACK), ("features", STACK)]
)
def test_an_output_of_another_format(refused, words):
    assert "picture.png" in refused(*words, output="picture.png")


@pytest.mark.parametrize(
    ("setting", "named"), [("search.antz=3", "search.ants"), ("search.ants=-1", "search.ants")]
)
def test_a_bad_setting(refused, setting, named):
    assert named in refused("classify", STACK, "--labels", POINTS, "--set", setting)


def test_labels_and_a_model_at_once_or_neither(refused, point_run):
    assert "either" in refused("classify", STACK)
    assert "either" in refused("classify", STACK, "--labels", POINTS, "--model", point_run.model)


DAMAGE = {
    "no features": lambda stored, _: stored.pop("features"),
    "unknown feature": lambda stored, _: stored["features"].__setitem__(0, "altitude"),
    "feature lost": lambda stored, _: stored["features"].pop(),
    "no spread": lambda _, arrays: arrays["spread"].fill(0),
    "unknown kind": lambda stored, _: stored["machines"][0].update(kind="oracle"),
    "column out of range": lambda stored, _: stored["machines"][1]["columns"].__setitem__(0, 999),
    "gamma is text": lambda stored, _: stored["machines"][0].update(gamma="wide"),
    "gamma is huge": lambda stored, _: stored["machines"][0].update(gamma=10**400),
    "vast smoothing": lambda stored, _: stored.update(smoothing=1e9),
    "smoothing is text": lambda stored, _: stored.update(smoothing="3"),
    "vast objects": lambda stored, _: stored["segmenter"].update(object_size=1e12),
    "size is text": lambda stored, _: stored["segmenter"].update(object_size="6"),
    "gain lost": lambda stored, _: stored["segmenter"]["gains"].pop(),
    "many grey levels": lambda stored, _: stored["grey_cuts"].update(nir=list(range(99))),
    "short legend": lambda stored, _: stored.update(legend=stored["legend"][:2]),
    "one code twice": lambda stored, _: stored["legend"][0].update(
        code=stored["legend"][1]["code"]
    ),
    "no colour": lambda stored, _: stored["legend"][0].update(colour="greenish"),
    "no signature": lambda stored, _: stored.update(signature=None),
    "no training scene": lambda stored, _: stored.update(scenes=[]),
    "no machine": lambda stored, _: stored.update(machines=[]),
    "array lost": lambda _, arrays: arrays.pop("weights"),
    "array short": lambda _, arrays: arrays.update(support=arrays["support"][:-1]),
    "not a number": lambda _, arrays: arrays["weights"].fill(np.nan),
    "starts out of range": lambda _, arrays: arrays["starts"].__setitem__(1, 10**9),
    "class out of range": lambda _, arrays: arrays["classes"].__setitem__(0, -1),
    "pickled array": lambda _, arrays: arrays.update(support=arrays["support"].astype(object)),
}


def test_a_model_packed_again_is_the_same_model(tmp_path, point_run):
    copy = changed_model(point_run.model, tmp_path / "copy.model", lambda *_: None)
    assert fingerprint(load_model(copy)) == fingerprint(load_model(point_run.model))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_model_with_damaged_contents(refused, tmp_path, point_run, damage):
    model = changed_model(point_run.model, tmp_path / "bad.model", DAMAGE[damage])
    assert "damaged" in refused("classify", STACK, "--model", model)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_model_cut_short(refused, tmp_path, point_run, share):
    content = point_run.model.read_bytes()
    (tmp_path / "cut.model").write_bytes(content[: int(share * len(content))])
    assert "cut.model is damaged" in refused("classify", STACK, "--model", tmp_path / "cut.model")


def test_a_flipped_bit_is_noticed_or_harmless(tmp_path, point_run):
    content, path = point_run.model.read_bytes(), tmp_path / "flipped.model"
    whole, noticed, rng = load_model(point_run.model), 0, np.random.default_rng(0)
    for at in [*rng.integers(len(content), size=60), *range(len(content) - 150, len(content))]:
        path.write_bytes(
            content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :]
        )
        try:
            assert fingerprint(load_model(path)) == fingerprint(whole)
        except ModelError:
            noticed += 1
    assert noticed > 60


def test_a_model_that_unpacks_past_the_limit(refused, monkeypatch, point_run):
    monkeypatch.setattr(
        "landcover.io.model_file.MAX_UNPACKED_BYTES", point_run.model.stat().st_size
    )
    assert "the limit for a model" in refused("classify", STACK, "--model", point_run.model)


def test_what_is_no_model_or_a_later_one(refused, tmp_path, point_run):
    assert "not a landcover model" in refused("classify", STACK, "--model", POINTS)
    assert "not a landcover model" in refused("classify", STACK, "--model", tmp_path)
    later = changed_model(
        point_run.model, tmp_path / "later.model", lambda stored, _: stored.update(format=99)
    )
    assert "Upgrade" in refused("classify", STACK, "--model", later)


def test_a_model_refuses_other_units_pixels_and_bands(refused, tmp_path, point_run):
    def message(values, **changes):
        return refused(
            "classify",
            write_like(tmp_path / "other.tif", values, **changes),
            "--model",
            point_run.model,
        )

    elsewhere = rasterio.Affine(28.5, 0, 730534, 0, -28.5, 228114)  # so that no match bridges them
    assert "far outside" in message(stack_values() / np.float32(255), transform=elsewhere)
    assert "far outside" in message(stack_values() * np.int16(40), transform=elsewhere)
    assert "pixel size" in message(
        stack_values(), transform=rasterio.Affine(10, 0, 630534, 0, -10, 228114)
    )
    assert "lacks swir1, swir2" in message(
        stack_values()[:4], names=("blue", "green", "red", "nir")
    )


def test_a_model_refuses_another_level(cli, refused, data, tmp_path):
    site, model = data / "sites" / "para", tmp_path / "level1.model"
    cli.json("train", site, "--labels", site / "trainingPolygons.gpkg", "-o", model, *UNSCORED)
    stack = lc.open_scene(site).assign_attrs(LANDCOVER_LEVEL="L2")
    with pytest.raises(lc.LandcoverError, match="Level 2"):
        lc.classify(stack.assign_coords(x=stack.x + 100_000), model)


def test_a_study_area_among_several_layers_is_asked_for_by_name(cli, raleigh, tmp_path):
    for layer in ("district", "fields"):
        geopandas.read_file(raleigh / "polygons.gpkg").to_file(tmp_path / "both.gpkg", layer=layer)
    said = cli.error("info", raleigh / "stack.tif", "--area", tmp_path / "both.gpkg")
    assert "'district', 'fields'. Name one, as in" in said
    assert "both.gpkg|layername=district" in said
