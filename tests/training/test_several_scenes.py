"""Training on scenes of several days, sensors and pixel sizes. All are made from Raleigh."""

import numpy as np
import pytest
import runs
from affine import Affine
from runs import POINTS, STACK

import landcover as lc
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.io.model_file import fingerprint
from landcover.io.scenes.opening import open_input

QUICK = {"search.enabled": False, "score.enabled": False, "workers": 1}
WEST = Window(100, 60, 300, 260)
EAST = Window(100, 220, 300, 340)
FAR_EAST = Window(100, 360, 300, 430)


def hazy(values):
    return 0.7 * values + np.float32([40, 30, 25, 10, 5, 3])[:, None, None]


def write(path, window, change=np.copy, names=REFLECTIVE_BANDS, scale=1, east=0):
    grid = open_input(STACK).grid
    values = change(runs.stack_values().astype("f4")[:, *window.within(grid.window)])
    transform = Affine.translation(east, 0) * grid[window].transform * Affine.scale(scale)
    return runs.write_like(path, values, names=names, transform=transform)


def train(scenes, output=None, **config):
    return lc.train(scenes, POINTS, output, field="id", config=QUICK | config)


@pytest.fixture(scope="module")
def strips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strips")
    return [write(folder / "west.tif", WEST), write(folder / "east.tif", EAST, hazy)]


@pytest.fixture(scope="module")
def trained(strips):
    return train(strips, strips[0].with_name("both.model"))


def test_overlapping_scenes_are_matched_in_any_order(strips, trained):
    assert "east: The scene was matched to west" in " ".join(trained.notes)
    sample = trained.model.domain.scenes[1].sample
    true_values = open_input(STACK).read(EAST).values[:, *sample.places.T].T
    assert np.abs(sample.values - true_values).mean() < 0.5
    backwards = train(strips[::-1])
    assert fingerprint(backwards.model) == fingerprint(trained.model)
    assert list(backwards.scene_kappas) == ["east", "west"]


@pytest.mark.parametrize("match", [True, False])
def test_a_matched_scene_is_read_again_exactly_as_in_training(strips, trained, match):
    model = lc.load_model(strips[0].with_name("both.model"))
    scene = model.prepare(open_input(strips[1]), match=match)
    correction = model.corrections[1]
    values = scene.read(scene.grid.window).values[:, *correction.kriging.places.T].T
    np.testing.assert_array_equal(values, correction.values)


def test_the_recorded_match_serves_that_day_on_other_land(trained, tmp_path):
    scene = trained.model.prepare(open_input(write(tmp_path / "far.tif", FAR_EAST, hazy)))
    errors = scene.read(scene.grid.window).values - open_input(STACK).read(FAR_EAST).values
    assert np.abs(errors).mean() < 0.5
    assert not trained.model.prepare(open_input(write(tmp_path / "clear.tif", FAR_EAST))).matches


def test_like_keeps_the_matches(strips, trained):
    earlier = strips[0].with_name("both.model")
    again = lc.classify(
        strips[1],
        output=earlier.with_name("map.tif"),
        labels=POINTS,
        field="id",
        like=earlier,
        qgis=True,
    )
    [scene] = again.training.model.domain.scenes
    assert [match.matched_to for match in scene.matches] == ["west"]
    assert [match["matched_to"] for match in again.to_json()["matches"]] == ["west"]


def test_scenes_apart_or_with_matching_off_are_learned_as_they_are(strips, tmp_path):
    apart = train([strips[0], write(tmp_path / "far.tif", FAR_EAST, hazy)])
    assert "far is learned as it is" in " ".join(apart.notes)
    for model in (apart.model, train(strips, **{"map.match": False}).model):
        assert not any(scene.matches for scene in model.domain.scenes)


def test_another_sensor_with_other_bands_units_and_pixels(strips, tmp_path):
    def as_other_sensor(values):
        return (100 * hazy(values))[1:].repeat(3, axis=1).repeat(3, axis=2)

    window = Window(150, 200, 260, 310)
    fine = write(tmp_path / "fine.tif", window, as_other_sensor, REFLECTIVE_BANDS[1:], scale=1 / 3)
    training = train([fine, strips[0]])
    assert training.model.signature.bands == REFLECTIVE_BANDS[1:]
    assert "lack 'blue'" in " ".join(training.notes)
    coarse_map = lc.classify(STACK, training.model).values[150:260, 200:310]
    fine_map = lc.classify(fine, training.model).values[1::3, 1::3]
    assert np.mean(coarse_map == fine_map) > 0.8


def test_a_scene_in_other_units_is_refused_in_the_words_of_training(tmp_path):
    whole = open_input(STACK).grid.window
    first = write(tmp_path / "first.tif", whole)
    other = write(tmp_path / "other.tif", whole, lambda values: values * 40, east=100_000)
    with pytest.raises(lc.LandcoverError, match=r"starts from first.*other.*`seasons` makes"):
        train([first, other])
