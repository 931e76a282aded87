"""`--probabilities`, and the calibration that it shares with the confidence."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from runs import POINTS, STACK

import landcover as lc
from landcover.core.grid import Window
from landcover.errors import ConfigError, ModelError, OutputError
from landcover.io.model_file import save_model
from landcover.io.scenes.discovery.files import is_result
from landcover.learning.temperature import TemperatureScaling
from landcover.mapping.classified_tile import ClassifiedObjects, ClassifiedTile


@pytest.fixture(scope="module")
def point_model(tmp_path_factory):
    """Unlike the shared runs it has a held-out score, which calibration needs."""
    path = tmp_path_factory.mktemp("calibrated") / "points.model"
    config = lc.load_config(overrides={"search.iterations": 1, "score.folds": 2})
    save_model(lc.train(STACK, POINTS, field="id", config=config).model, path)
    return path


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def assert_match(probabilities, codes, legend):
    """They add up to 1, and the mapped class alone has the largest."""
    mapped = codes != legend.nodata
    assert np.isnan(probabilities[:, ~mapped]).all()
    of_pixels = probabilities[:, mapped]
    assert of_pixels.min() >= 0
    assert (of_pixels.sum(axis=0) == 1).all()
    assert np.array_equal(legend.codes[of_pixels.argmax(axis=0)], codes[mapped])
    assert ((of_pixels == of_pixels.max(axis=0)).sum(axis=0) == 1).all()


def test_the_file_matches_the_map_also_in_filled_gaps(cli, point_model, tmp_path):
    with rasterio.open(STACK) as source:
        values = source.read()
        rows, cols = np.indices(source.shape)
        stripes = (rows + cols // 7) % 32 < 5
        with rasterio.open(tmp_path / "striped.tif", "w", **source.profile) as target:
            target.descriptions = source.descriptions
            target.write(values * ~stripes)
    path = tmp_path / "probabilities.tif"
    result = cli.json(
        *("classify", tmp_path / "striped.tif", "--model", point_model, "--fill-gaps"),
        *("-o", tmp_path / "map.tif", "--probabilities", path),
    )
    assert "Probabilities and confidence are calibrated on held-out labels." in result["notes"]
    legend = lc.load_model(point_model).legend
    [codes] = read(tmp_path / "map.tif")
    assert (codes[stripes] != legend.nodata).mean() > 0.5
    assert_match(read(path), codes, legend)
    with rasterio.open(path) as dataset:
        assert list(dataset.descriptions) == list(legend.names)
    assert is_result(path)


def test_the_array_holds_the_map_and_agrees_with_the_confidence(point_model, tmp_path):
    model = lc.load_model(point_model)
    scene = lc.open_scene(STACK).isel(y=slice(0, 150), x=slice(0, 200))
    array = lc.classify(scene, model, probabilities=True, confidence=True)
    assert array.dims == ("band", "y", "x")
    assert list(array.band) == list(model.legend.names)
    assert_match(array.to_numpy(), array["class"].to_numpy(), model.legend)
    assert float(abs(array.max("band") - array.confidence).median()) < 0.001

    # Calibration changes the confidence and never the map.
    plain = lc.classify(scene, replace(model, temperature_scaling=None), confidence=True)
    assert np.array_equal(plain, array["class"])
    assert float(abs(plain.confidence - array.confidence).max()) > 0.01
    assert array["class"].attrs["LANDCOVER_LEGEND"] == plain.attrs["LANDCOVER_LEGEND"]

    lc.classify(scene, model, tmp_path / "map.tif", objects=tmp_path / "objects.gpkg")
    objects = gpd.read_file(tmp_path / "objects.gpkg", layer="objects")
    of_objects = np.average(objects["confidence"], weights=objects["area_ha"])
    assert of_objects == pytest.approx(float(array.confidence.mean()), abs=0.001)


def test_polygons_give_no_calibration_and_the_result_says_so(polygon_run):
    model = lc.load_model(polygon_run.model)
    assert model.temperature_scaling is None
    scene = lc.open_scene(STACK).isel(y=slice(0, 150), x=slice(0, 200))
    array = lc.classify(scene, model, probabilities=True)
    assert "not calibrated: hand-picked labels" in array.attrs["notes"]
    assert_match(array.to_numpy(), array["class"].to_numpy(), model.legend)


@pytest.mark.parametrize("scaling", [None, TemperatureScaling(4.0, 0.1, (0, 1, 2))])
def test_ties_and_near_ties_go_to_the_mapped_class(scaling):
    just_over = np.nextafter(np.float32(0.5), np.float32(1))
    rows = np.array([[0.5, 0.5, 0, 0], [0.5, just_over, 0, 0], [0, 0, 1, 0]], np.float32)
    window = Window(0, 0, 1, 4)
    labels = np.array([[0, 1, 2, -1]])
    objects = ClassifiedObjects(window, labels, rows, rows, np.ones(3), np.zeros(3), scaling)
    tile = ClassifiedTile(window, labels, objects, labels, rows, None, labels * 0, None)
    pixels = tile.pixel_probabilities()[:, 0].T
    assert pixels[0, 0] > pixels[0, 1]
    assert pixels[1, 1] > pixels[1, 0]
    assert (pixels[:3, 3] == 0).all()  # a class that was never learned
    assert np.isnan(pixels[3]).all()


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_a_known_temperature_is_found_again(temperature):
    random = np.random.default_rng(0)
    true_chances = random.dirichlet(np.full(4, 0.8), 4000)
    truth = (random.random((4000, 1)) > true_chances.cumsum(axis=1)).sum(axis=1)
    stated = true_chances**temperature
    stated /= stated.sum(axis=1, keepdims=True)
    scaling = TemperatureScaling.fit(stated, truth, np.ones(4000), (0, 1, 2, 3))
    assert scaling.temperature == pytest.approx(temperature, rel=0.15)
    assert np.abs(scaling(stated) - true_chances).mean() < 0.02
    assert np.array_equal(scaling(stated).argsort(), stated.argsort())


def test_labels_that_are_all_right_do_not_give_certainty():
    stated = np.tile([0.8, 0.2], (50, 1))
    scaling = TemperatureScaling.fit(stated, np.zeros(50, int), np.ones(50), (0, 1))
    # The 50 right answers are pooled with 200 of which 80% are right.
    assert scaling(stated)[0, 0] == pytest.approx((50 + 160) / 250, abs=0.005)


def test_a_model_with_an_impossible_temperature_is_refused(point_model, tmp_path):
    model = lc.load_model(point_model)
    damaged = model.temperature_scaling._replace(temperature=-1.0)
    save_model(replace(model, temperature_scaling=damaged), tmp_path / "damaged.model")
    with pytest.raises(ModelError, match="temperature"):
        lc.load_model(tmp_path / "damaged.model")


def test_its_file_is_checked_like_the_other_outputs(point_model, tmp_path):
    output = tmp_path / "map.tif"
    for path in (output, tmp_path / "probabilities.png"):
        with pytest.raises(OutputError):
            lc.classify(STACK, point_model, output, probabilities=path)
    with pytest.raises(ConfigError, match="goes to a file"):
        lc.classify(STACK, point_model, output, probabilities=True)
    with pytest.raises(ConfigError, match="Give `output` too"):
        lc.classify(STACK, point_model, probabilities=tmp_path / "probabilities.tif")
    assert not output.exists()
