import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import matplotlib
import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
import xarray as xr
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

import landcover as lc
from landcover.api.call import Call
from landcover.io.scenes.discovery.arrays import ArraySource, array_bands
from landcover.io.scenes.reading.band_reader import BandReader

matplotlib.use("agg")

ROOT = Path(__file__).parents[2]
QUICK = {"search.iterations": 1, "score.enabled": False, "svm.folds": 2}
BANDS = ["blue", "green", "red", "nir", "swir1", "swir2"]


@pytest.fixture(scope="module")
def stack(raleigh, tmp_path_factory):
    """A corner of Raleigh that holds some no-data."""
    path = tmp_path_factory.mktemp("api") / "corner.tif"
    rioxarray.open_rasterio(raleigh / "stack.tif")[:, :190, :200].rio.to_raster(path)
    return path


@pytest.fixture(scope="module")
def points(raleigh):
    return gpd.read_file(raleigh / "points.gpkg")


@pytest.fixture(scope="module")
def training(stack, points):
    return lc.train(str(stack), points, field="label", config=QUICK)


@pytest.fixture(scope="module")
def mapped(stack, training):
    return lc.classify(stack, training)


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def values_of(raster, **options):
    scene = Call(options).scene(raster)
    return scene, scene.read(scene.grid.window)


def test_importing_the_package_loads_no_library():
    code = "import sys, landcover; print({'numpy', 'pydantic', 'rasterio'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "set()\n"
    )


def test_every_name_is_typed_and_documented_and_is_no_module():
    tree = ast.parse(Path(lc.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    assert {
        node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname
    } == set(lc.__all__)
    assert not {path.stem for path in Path(lc.__file__).parent.iterdir()} & set(lc.__all__)
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in lc.__all__ if not hasattr(lc, name) or name not in manual] == []


def test_applying_a_model_to_files_loads_no_heavy_library(stack, training, tmp_path):
    lc.save_model(training, tmp_path / "model")
    code = (
        "import sys, landcover; landcover.classify(*sys.argv[1:]);"
        "print({'sklearn', 'pandas', 'xarray', 'dask', 'matplotlib'} & set(sys.modules))"
    )
    words = [sys.executable, "-c", code, stack, tmp_path / "model", tmp_path / "map.tif"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


@pytest.mark.lowest
def test_the_map_is_that_of_the_command_line(cli, raleigh, stack, mapped, tmp_path):
    settings = [
        word for key, value in QUICK.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]
    labels = "--labels", raleigh / "points.gpkg", "--field", "label"
    cli.json("classify", stack, *labels, "-o", tmp_path / "map.tif", *settings)
    written = rioxarray.open_rasterio(tmp_path / "map.tif")[0]
    np.testing.assert_array_equal(mapped, written)
    assert (mapped.rio.crs, mapped.rio.nodata) == (written.rio.crs, written.rio.nodata)
    assert mapped.rio.transform().almost_equals(written.rio.transform())


@pytest.mark.lowest
def test_classifying_from_labels_writes_the_map_and_report(stack, points, mapped, tmp_path):
    run = lc.classify(
        stack, labels=points, output=tmp_path / "map.tif", field="label", config=QUICK
    )
    np.testing.assert_array_equal(read(run.written["map"]), mapped)
    assert run.written["report"].exists() and "forest" in run._repr_html_()


def as_odc(path):
    from odc.geo.geobox import GeoBox
    from odc.geo.xr import wrap_xr

    with rasterio.open(path) as file:
        box = GeoBox(file.shape, file.transform, file.crs.to_wkt())
        layers = dict(
            zip(["blue", "green", "red", "nir08", "swir16", "swir22"], file.read(), strict=True)
        )
    return xr.Dataset(
        {name: wrap_xr(layer, box, time="2000-05-01", nodata=0) for name, layer in layers.items()}
    )


FORMS = {
    "opened": lc.open_scene,
    "opened and loaded": lambda path: lc.open_scene(path).load(),
    "opened and reordered": lambda path: lc.open_scene(path).sel(band=BANDS[::-1]),
    "rioxarray": rioxarray.open_rasterio,
    "masked": lambda path: rioxarray.open_rasterio(path, masked=True),
    "dask": lambda path: rioxarray.open_rasterio(path, chunks=70),
    "bands reversed": lambda path: rioxarray.open_rasterio(path)[::-1],
    "bands last": lambda path: rioxarray.open_rasterio(path).transpose("x", "y", "band"),
    "ascending": lambda path: rioxarray.open_rasterio(path).sortby("y"),
    "one date": lambda path: rioxarray.open_rasterio(path).expand_dims(time=1),
    "variables": lambda path: rioxarray.open_rasterio(path, band_as_variable=True),
    "odc": as_odc,
    "odc dask": lambda path: as_odc(path).chunk(90),
    "odc array": lambda path: as_odc(path).to_dataarray("band").assign_attrs(nodata=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_array_gives_the_map_of_its_file(stack, training, mapped, form):
    raster = FORMS[form](stack)
    found = lc.classify(raster, training)
    np.testing.assert_array_equal(found, mapped)
    assert xr.align(found, raster)[0].shape == mapped.shape


def test_a_large_lazy_array_is_read_by_window(stack, training, mapped, monkeypatch):
    monkeypatch.setattr("landcover.io.scenes.discovery.arrays._LOADED_BYTES", 0)
    raster = lc.open_scene(stack).chunk(64) * 1
    assert array_bands(raster)[0][0].source.layers.chunks
    np.testing.assert_array_equal(lc.classify(raster, training), mapped)


def test_training_on_an_array_gives_the_model_of_its_file(stack, points, mapped):
    trained = lc.train(
        rioxarray.open_rasterio(stack, masked=True), points, field="label", config=QUICK
    )
    np.testing.assert_array_equal(lc.classify(stack, trained), mapped)


def test_only_an_untouched_scene_is_read_from_its_file(stack):
    scene = lc.open_scene(stack)
    assert values_of(scene)[0].read.layers[0].source.path.suffix == ".tif"
    edited = scene.copy()
    edited[:, 100:150, 100:150] = 7
    for changed in (
        scene * 2,
        scene[:, 50:, 60:],
        scene.where(scene.x > scene.x[90]),
        edited,
        scene[:4, ::2, ::2],
    ):
        opened, pixels = values_of(changed)
        assert isinstance(opened.read, BandReader) and isinstance(
            opened.read.layers[0].source, ArraySource
        )
        np.testing.assert_array_equal(np.where(pixels.valid, pixels.values, np.nan), changed)
        assert opened.grid.transform * (0.5, 0.5) == pytest.approx(
            (changed.x.item(0), changed.y.item(0)), abs=1e-6
        )
    assert (
        values_of(scene.assign_coords(x=scene.x + 57))[0].grid.bounds[0]
        == scene.rio.bounds()[0] + 57
    )
    assert values_of(scene.rio.write_crs(32617))[0].grid.crs == "EPSG:32617"
    renamed = values_of(scene.assign_coords(band=BANDS[::-1]))[1]
    np.testing.assert_array_equal(renamed.values[::-1], values_of(scene)[1].values)


def test_one_bands_setting_names_the_bands_once(stack):
    backwards = lc.open_scene(stack, bands=BANDS[::-1])
    for raster in (backwards, backwards * 1):
        np.testing.assert_array_equal(
            values_of(raster, bands=BANDS[::-1])[1].values[5], values_of(stack)[1].values[0]
        )


def test_stale_units_and_scales_are_noticed(stack):
    numbers = rioxarray.open_rasterio(stack, masked=True).assign_attrs(scale_factor=0.002)
    scaled, pixels = values_of(numbers)
    assert scaled.metadata.units == "reflectance"
    by_hand, again = values_of((numbers * 0.002).assign_attrs(numbers.attrs))
    np.testing.assert_allclose(again.values, pixels.values, rtol=1e-6)
    assert "not applied" in " ".join(by_hand.notes)
    opened = lc.open_scene(numbers)
    stretched = values_of((opened * 10_000).assign_attrs(opened.attrs))[0]
    assert stretched.metadata.units is None and "values are not" in " ".join(stretched.notes)


def test_a_product_is_opened_as_masked_reflectance(data):
    scene = lc.open_scene(
        next((data / "products").glob("LC08_L2SP_*")), config={"scene.mask_clouds": False}
    )
    assert float(scene.sel(band="red")[40, 20]) == pytest.approx(0.4103, abs=1e-4)
    sliced = values_of(scene[:, 10:])[0]
    assert (sliced.metadata.units, sliced.metadata.level, sliced.bands) == (
        "reflectance",
        "L2",
        tuple(scene.band.values),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a.expand_dims(time=2), "2 steps along time"),
        (lambda a: a.isel(x=[0, 1, 5, 6]), "not evenly spaced"),
        (lambda a: a.sel(y=slice(0, 1e7)), "no pixels"),
        (lambda a: a.drop_attrs()[::-1], r'bands="\?,\?'),
        (lambda a: xr.DataArray(a.values), "Rename its rows"),
        (lambda a: (a * 0.01 - 0.2).assign_attrs(a.attrs), "fill seems to be -0.2"),
        (lambda a: a.values, "not ndarray"),
    ],
)
def test_an_unusable_array_gets_a_message(stack, change, message):
    with pytest.raises(lc.LandcoverError, match=message):
        lc.info(change(rioxarray.open_rasterio(stack)))


def test_an_area_in_memory_crops_like_a_file(stack, training, mapped):
    area = gpd.GeoSeries(
        [shapely.Point(mapped.x[110], mapped.y[100]).buffer(1000)], crs=mapped.rio.crs
    )
    for scene in (stack, lc.open_scene(stack) * 1):
        part = lc.classify(scene, training, area=area, confidence=True)
        inside = part.values != part.rio.nodata
        assert inside.sum() == pytest.approx(np.pi * (1000 / 28.5) ** 2, rel=0.01)
        np.testing.assert_array_equal(
            part.values[inside], mapped.sel(x=part.x, y=part.y, method="nearest").values[inside]
        )
        np.testing.assert_array_equal(part.confidence.notnull(), inside)


@pytest.mark.lowest
def test_objects_and_their_features_agree(stack, points):
    objects, table = lc.segment(stack), lc.measure(stack, points, field="label")
    np.testing.assert_array_equal(
        np.sort(np.bincount(objects.values.ravel())[1:]), np.sort(table["area"])
    )
    np.testing.assert_allclose(table.geometry.area, table["area"] * 28.5**2)
    assert len(table.attrs["features"]) == 70 and table.crs == objects.rio.crs
    assert set(table["class"].dropna()) <= set(points["label"])
    chosen = lc.select(table, "class", config=QUICK)
    assert set(chosen.columns) <= set(table.attrs["features"]) and chosen.selected[0] in repr(
        chosen
    )


def test_a_scene_is_surveyed_and_prepared(stack, tmp_path):
    survey, values = lc.info(lc.open_scene(stack)), rioxarray.open_rasterio(stack, masked=True)
    assert survey.mean["nir"] == pytest.approx(
        float(values[3].where(values.notnull().all("band")).mean())
    )
    assert f"{lc.prepare(values, tmp_path).valid_pixels:,}" in repr(survey)


def test_balancing_methods_are_compared_on_a_table(stack, points):
    table = lc.measure(stack, points, field="label", outlines=False).dropna(subset="class")
    study = {"methods": ["none", "smote"], "classifiers": "svm", "repeats": 1, "folds": 2}
    done = lc.compare(table, "class", config={"compare": study}, workers=1)
    assert (
        set(done.standings.ranking.index) == {"none", "smote"}
        and ">smote</td>" in done._repr_html_()
    )


def test_an_array_is_assessed_like_its_file(raleigh, stack, training, mapped, tmp_path):
    lc.classify(stack, training, tmp_path / "map.tif")
    result = lc.assess(mapped, raleigh / "polygons.gpkg", field="label")
    assert (
        result.to_json()
        == lc.assess(tmp_path / "map.tif", raleigh / "polygons.gpkg", field="label").to_json()
    )
    with pytest.raises(lc.LandcoverError, match="used in training"):
        lc.assess(mapped[40:].sortby("y"), raleigh / "points.gpkg", field="label")
    assert (
        "which pixels were trained on"
        in lc.assess(mapped.drop_attrs(deep=False).drop_vars("trained"), mapped).warnings[0]
    )


def test_a_saved_array_holds_no_position_of_a_label(raleigh, stack, training, mapped, tmp_path):
    mapped.rio.to_raster(tmp_path / "saved.tif")
    assert (
        json.loads(mapped.trained.places)["runs"].encode()
        not in (tmp_path / "saved.tif").read_bytes()
    )
    assert (
        "is missing"
        in lc.assess(tmp_path / "saved.tif", raleigh / "points.gpkg", field="label").warnings[0]
    )
    lc.classify(stack, training, tmp_path / "map.tif")
    for array in (
        rioxarray.open_rasterio(tmp_path / "map.tif")[0, 40:],
        mapped.drop_attrs(deep=False).rio.write_nodata(0),
    ):
        with pytest.raises(lc.LandcoverError, match="used in training"):
            lc.assess(array, raleigh / "points.gpkg", field="id")


@pytest.mark.lowest
def test_a_sample_comes_back_with_its_design(training, mapped):
    drawn = lc.sample(mapped, 120, seed=3)
    codes = mapped.sel(
        x=xr.DataArray(drawn.geometry.x), y=xr.DataArray(drawn.geometry.y), method="nearest"
    ).values
    truth = np.where(np.arange(120) % 4, codes, codes[0])
    drawn["class"] = [
        {land.code: land.name for land in training.model.legend.classes}[code] for code in truth
    ]
    result = lc.assess(mapped, drawn)
    assert (result.design, result.confusion.total) == ("recorded", 120)
    assert result.confusion.kappa == pytest.approx(cohen_kappa_score(codes, truth))
    assert "Area-weighted" in repr(result)


def test_another_estimator_maps_but_is_not_saved(stack, points, mapped, tmp_path):
    trained = lc.train(
        stack, points, field="label", estimator=LogisticRegression(max_iter=500), config=QUICK
    )
    np.testing.assert_array_equal(lc.classify(stack, trained) == 0, mapped == 0)
    with pytest.raises(lc.LandcoverError, match="cannot be saved"):
        lc.save_model(trained, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_outputs_are_kept_and_inputs_never_replaced(stack, training, mapped, tmp_path):
    lc.save_model(training, tmp_path / "model")
    np.testing.assert_array_equal(
        lc.classify(stack, lc.load_model(str(tmp_path / "model"))), mapped
    )
    with pytest.raises(lc.LandcoverError, match="overwrite=True"):
        lc.save_model(training, tmp_path / "model")
    for scene in (
        lc.open_scene(stack),
        lc.open_scene(stack)[:, 5:] * 1,
        rioxarray.open_rasterio(stack),
    ):
        with pytest.raises(lc.LandcoverError, match="is an input"):
            lc.classify(scene, training, stack, overwrite=True)


@pytest.mark.lowest
def test_many_scenes_are_mapped_into_a_folder(stack, training, mapped, tmp_path):
    done = lc.classify_many([str(stack)], training, tmp_path, workers=1)
    np.testing.assert_array_equal(read(tmp_path / "corner.tif"), mapped)
    assert len(done.to_json()["done"]) == 1 and len(repr(done)) < 1500


def test_settings_come_in_any_form(tmp_path):
    (tmp_path / "a.toml").write_text("seed = 4\n[search]\nants = 7\n[labels]\nlayer = 'a'")
    nested = {"search.ants": 7, "seed": 4, "labels": {"layer": "a"}}
    for config in (str(tmp_path / "a.toml"), nested, lc.load_config(tmp_path / "a.toml")):
        found = Call({"config": config, "field": "id", "seed": 0}).config
        assert (found.search.ants, found.seed, found.labels.layer, found.labels.field) == (
            7,
            0,
            "a",
            "id",
        )
    assert nested["labels"] == {"layer": "a"}
    for options, message in [
        ({"feild": "id"}, "feild"),
        ({"config": {"search.ant": 1}}, "search.ants"),
    ]:
        with pytest.raises(lc.LandcoverError, match=message):
            Call(options)


def test_progress_shows_only_when_asked(stack, training, capfd):
    lc.classify(stack, training, progress=True)
    assert "Classifying: 1 of 1" in capfd.readouterr().err
    lc.classify(stack, training)
    assert capfd.readouterr() == ("", "")


def test_users_text_stays_text(stack, points):
    name = "<img src=x> $a_{$ & _b"
    renamed = points.replace({"label": {"forest": name}})
    trained = lc.train(stack, renamed, field="label", config=QUICK)
    found = lc.classify(stack, trained)
    for result in (trained, trained.model, lc.assess(found, found)):
        assert "&lt;img" in result._repr_html_() and "<img" not in result._repr_html_()
        assert name in repr(result) and len(repr(result)) < 4000
    axes = lc.plot_map(found, ax=Figure().subplots())
    axes.figure.draw_without_rendering()
    assert name in [text.get_text().replace("\\", "") for text in axes.get_legend().texts]


def test_a_plot_names_bare_codes_by_the_configs_legend(mapped):
    codes = mapped[:2, :2].copy(data=np.array([[1, 2], [1, 2]], np.uint8)).drop_attrs()
    codes = codes.rio.write_crs(mapped.rio.crs)
    legend = {"2": {"name": "lake", "colour": "#0000ff"}}
    axes = lc.plot_map(codes, ax=Figure().subplots(), config={"legend": legend})
    assert axes.get_legend().texts[1].get_text() == "lake"
    assert axes.images[0].get_array()[0, 1].tolist() == [0, 0, 255, 255]


@pytest.mark.lowest
def test_pictures_show_the_pixels_in_place(stack, training, mapped, monkeypatch):
    monkeypatch.setattr("landcover.api.plots.MAX_SIDE", 70)
    axes = lc.plot_map(mapped.sortby("y"), ax=Figure().subplots())
    colours = {land.code: land.colour.lower() for land in training.model.legend.classes}
    assert (
        f"#{bytes(axes.images[0].get_array()[30, 40, :3]).hex()}" == colours[int(mapped[90, 120])]
    )
    assert axes.get_xlim() == pytest.approx(mapped.rio.bounds()[::2])
    # Two objects of two pixels, side by side: 8 sides around them and 2 between.
    objects = mapped[100:102, 100:102].copy(data=np.array([[1, 2], [1, 2]]))
    axes = lc.plot_objects(objects, stack, ax=Figure().subplots())
    assert sum(len(path.vertices) for path in axes.collections[0].get_paths()) == 3 * 10


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_scenes", tmp_path / "sample_scenes")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec("\n".join(blocks), {})
    assert (tmp_path / "map.tif").exists()


def test_info_gives_the_pixel_size_of_a_rotated_grid(tmp_path):
    # A column's step is 24 m east and 18 m north, which is 30 m.
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(24, 18, 5e5, 18, -24, 4e6)}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 8, 8, 6, dtype="uint8", **place) as scene:
        scene.write(np.full((6, 8, 8), 50, np.uint8))
    assert "pixels of 30 x 30 metre" in str(lc.info(tmp_path / "a.tif", bands=BANDS))


def test_a_section_among_overrides_keeps_the_settings_that_it_does_not_name(tmp_path):
    (tmp_path / "a.toml").write_text("[search]\nantlions = 7")
    overrides = {"search.iterations": 2, "search": {"ants": 3}}
    search = lc.load_config(tmp_path / "a.toml", overrides).search
    assert (search.antlions, search.iterations, search.ants) == (7, 2, 3)
    assert overrides["search"] == {"ants": 3}


@pytest.mark.parametrize("bands", ["red, nir,-", "[red,nir,-]", ("red", "nir", "-")])
@pytest.mark.parametrize("values", ["2,4", "2 4", (2, 4)])
def test_lists_of_the_scene_may_be_typed_as_text(bands, values):
    scene = lc.load_config(overrides={"scene.bands": bands, "scene.cloud_values": values}).scene
    assert (scene.bands, scene.cloud_values) == (["red", "nir", "-"], [2, 4])
