"""A model has a record of each training scene, and compares another scene with all of them."""

from dataclasses import replace

import pytest
from affine import Affine
from runs import POINTS, STACK

from landcover.config import load_config
from landcover.errors import ModelError
from landcover.io.labels.reading import read_labels
from landcover.io.model_file import load_model, save_model
from landcover.io.scenes.opening import open_input
from landcover.training.train import train

QUICK = {"search.enabled": False, "score.enabled": False, "svm.folds": 2}


def with_pixel_size(scene, factor):
    transform = scene.grid.transform * Affine.scale(factor)
    return replace(scene, grid=replace(scene.grid, transform=transform))


@pytest.fixture(scope="module")
def scene():
    return open_input(STACK)


@pytest.fixture(scope="module")
def model(scene, tmp_path_factory):
    first = scene.with_metadata(sensor="TM", date="2000-05-01", sun=(55.0, 130.0))
    second = with_pixel_size(scene, 1.25).with_metadata(sensor="ETM", level="L2")
    config = load_config(None, QUICK)
    trained = train([first, second], read_labels(POINTS, config.labels), config)
    path = tmp_path_factory.mktemp("scenes") / "two.model"
    save_model(trained.model, path)
    return load_model(path)


def test_each_scene_is_recorded(model, scene):
    second, first = model.domain.scenes  # the one with more labels leads
    assert (first.metadata.date, first.metadata.sun) == ("2000-05-01", (55.0, 130.0))
    assert first.grid == scene.grid
    assert first.describe() == "TM, 28.5 m pixels"
    assert second.describe() == "ETM, L2, 35.62 m pixels"
    rows, cols = first.sample.places.T
    assert (first.sample.values == scene.read(scene.grid.window).values[:, rows, cols].T).all()


def test_the_sensor_of_any_training_scene_needs_no_note(model, scene):
    def notes(sensor):
        return " ".join(model.prepare(scene.with_metadata(sensor=sensor)).notes)

    assert "sensor" not in notes("TM") + notes("ETM")
    assert "trained on the sensor ETM and TM" in notes("OLI")


def test_a_level_that_only_a_later_scene_states_is_checked(model, scene):
    with pytest.raises(ModelError, match="trained on Level 2"):
        model.prepare(scene.with_metadata(level="L1"))


def test_the_nearest_pixel_size_is_checked(model, scene):
    # Pixels may differ by a factor of 1.4, and 1.25 × 1.4 is 1.75.
    assert model.prepare(with_pixel_size(scene, 1.7), judge=False).bands == scene.bands
    with pytest.raises(ModelError, match=r"pixel size of 35\.62 m"):
        model.prepare(with_pixel_size(scene, 1.8), judge=False)
