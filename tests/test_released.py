"""What each release wrote must open in every later one."""

import json
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
import runs
from affine import Affine
from runs import POINTS, POLYGONS, SITE, STACK

from landcover.config import load_config
from landcover.core.grid import Window
from landcover.core.tiles import tiles_of
from landcover.errors import ModelError
from landcover.io.model_file import fingerprint, load_model, save_model
from landcover.io.scenes.opening import open_input

RELEASED = Path(__file__).parent / "released" / "0.1.0"
MODELS = {"points": 0.596, "polygons": 0.539}

SECOND_RELEASE = RELEASED.with_name("0.2.0")
# For each model of 0.2.0: the map that it made, its labels, and the options of its scene.
SECOND_MODELS = {
    "points": ("map.tif", POINTS, ()),
    "polygons": ("polygons.tif", POLYGONS, ()),
    "two_dates": ("two_dates.tif", POINTS, ("--with", SITE / "simulated_later.tif")),
}


def description(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def rewritten(path, change):
    """The model of the points, still in format 1, with another description."""
    with zipfile.ZipFile(RELEASED / "points.model") as old, zipfile.ZipFile(path, "w") as new:
        stored = json.loads(old.read("model.json"))
        change(stored)
        for name in old.namelist():
            new.writestr(name, json.dumps(stored) if name == "model.json" else old.read(name))
    return load_model(path)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_whole_and_maps_as_well(cli, tmp_path, name):
    path = RELEASED / f"{name}.model"
    stored, model = description(path), load_model(path)
    assert stored["format"] == 1
    assert (
        model.legend.to_json() == stored["legend"]
        and list(model.feature_names) == stored["features"]
    )
    assert (
        model.record == stored["record"]
        and cli.json("info", path)["kappa"] == stored["record"]["kappa"]
    )
    run = runs.apply(cli, tmp_path, STACK, path)
    assert runs.kappa(run.codes) >= MODELS[name] - 0.015
    assert run.json["unfamiliar_share"] < 0.05


def test_a_migrated_model_keeps_its_name_and_can_be_saved(tmp_path):
    model = load_model(RELEASED / "points.model")
    save_model(model, tmp_path / "new.model")
    again = load_model(tmp_path / "new.model")
    with rasterio.open(RELEASED / "map.tif") as made:
        assert (
            fingerprint(again)
            == fingerprint(model)
            == json.loads(made.tags()["LANDCOVER_PROVENANCE"])["model"]
        )
    assert description(tmp_path / "new.model")["format"] == 3
    np.testing.assert_array_equal(again.domain.known.spectra, model.domain.known.spectra)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("east", [0, 100_000])
@pytest.mark.parametrize("slip", [lambda v: v * 2, lambda v: v * 1.25, lambda v: np.roll(v, 1, 0)])
def test_an_old_model_refuses_changed_values(tmp_path, name, east, slip):
    moved = Affine.translation(east, 0) * open_input(STACK).grid.transform
    path = runs.write_like(
        tmp_path / "changed.tif", slip(runs.stack_values().astype("f4")), transform=moved
    )
    with pytest.raises(ModelError, match="unlike what the model learned from"):
        load_model(RELEASED / f"{name}.model").prepare(open_input(path))


@pytest.mark.parametrize("name", MODELS)
def test_an_old_model_admits_every_crop(name):
    model, scene = load_model(RELEASED / f"{name}.model"), open_input(STACK)
    for window in [*tiles_of(scene.grid.window, 150), *tiles_of(Window(120, 100, 260, 240), 20)]:
        crop = scene.crop(window)
        assert model.prepare(crop).grid == crop.grid


def test_an_old_model_without_band_means_checks_ranges(tmp_path):
    model = rewritten(
        tmp_path / "old.model", lambda stored: stored["features"].__setitem__(0, "ndvi")
    )
    assert model.domain.known is None and model.prepare(open_input(STACK))
    with pytest.raises(ModelError, match="its blue runs from"):
        model.prepare(
            open_input(
                runs.write_like(tmp_path / "bright.tif", runs.stack_values().astype("f4") * 3)
            )
        )


def test_an_old_pixel_size_is_put_on_the_ground(tmp_path):
    def to_web_mercator(stored):  # at 60° north, where its scale is 2
        crs = rasterio.CRS.from_epsg(3857).to_wkt()
        stored["trained"][0]["grid"].update(crs=crs, transform=[60, 0, 0, 0, -60, 8_413_000])
        stored["signature"]["pixel_size"] = 60

    model = rewritten(tmp_path / "old.model", to_web_mercator)
    assert model.domain.scenes[0].pixel_size == pytest.approx(30, rel=0.01)


@pytest.mark.parametrize("release", [RELEASED, SECOND_RELEASE], ids=lambda path: path.name)
def test_the_map_still_knows_where_it_was_trained(cli, release):
    result = cli.json("assess", release / "map.tif", "--reference", POLYGONS, "--field", "id")
    assert result["left_out"]["trained"] == 9


def test_the_sample_keeps_its_design(cli):
    result = cli.json("assess", RELEASED / "map.tif", "--reference", RELEASED / "sample.gpkg")
    assert (result["design"], result["samples"]) == ("recorded", 300)
    assert result["overall_accuracy"] == pytest.approx(223 / 300)
    assert result["area_weighted"]["overall_accuracy"] == pytest.approx(
        0.7513, abs=5e-4
    )  # as 0.1.0 gave it


@pytest.mark.parametrize("release", [RELEASED, SECOND_RELEASE], ids=lambda path: path.name)
def test_each_setting_keeps_its_value(release):
    path = release / "settings.toml"
    loaded = load_config(path).model_dump(mode="json")
    for section, written in tomllib.loads(path.read_text(encoding="utf-8")).items():
        kept = (
            {key: loaded[section][key] for key in written}
            if isinstance(written, dict)
            else loaded[section]
        )
        assert kept == written


def model_that_made(map_path):
    with rasterio.open(map_path) as made:
        return json.loads(made.tags()["LANDCOVER_PROVENANCE"])["model"]


@pytest.mark.parametrize("name", SECOND_MODELS)
def test_a_model_of_format_2_gives_its_map_under_its_fingerprint(cli, tmp_path, name):
    map_name, _, options = SECOND_MODELS[name]
    run = runs.apply(cli, tmp_path, STACK, SECOND_RELEASE / f"{name}.model", *options)
    released = runs.read(SECOND_RELEASE / map_name)
    np.testing.assert_array_equal(run.codes >= 0, released >= 0)
    assert np.mean((run.codes == released)[released >= 0]) >= 0.99
    assert model_that_made(run.path) == model_that_made(SECOND_RELEASE / map_name)


@pytest.mark.parametrize("name", SECOND_MODELS)
def test_like_takes_a_model_of_format_2(cli, tmp_path, name):
    _, labels, options = SECOND_MODELS[name]
    model = SECOND_RELEASE / f"{name}.model"
    training = "--labels", labels, "--field", "id", "--like", model
    result = cli.json("classify", STACK, *options, *training, "-o", tmp_path / "map.tif")
    comparison = result["comparison"]
    assert result["evaluations"] == 0
    assert comparison["changed_share"] <= 0.01
    assert comparison["kappa_before"] == pytest.approx(result["kappa"], abs=0.01)


def test_the_sample_by_zones_keeps_its_design(cli):
    reference = "--reference", SECOND_RELEASE / "sample.gpkg"
    zones = "--zones", SITE / "simulated_districts.gpkg"
    result = cli.json("assess", SECOND_RELEASE / "map.tif", *reference, *zones)
    assert result["area_weighted"]["overall_accuracy"] == pytest.approx(0.7608, abs=1e-4)


def test_the_change_map_names_its_transitions(cli):
    areas = cli.json("areas", SECOND_RELEASE / "change.tif")["areas"]
    hectares = {area["name"]: area["hectares"] for area in areas}
    assert hectares["unchanged"] == pytest.approx(10_523.5, abs=0.05)
    assert hectares["herbaceous to forest"] > 0
