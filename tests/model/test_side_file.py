"""A model that is sent to a colleague does not show where its labels lie."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import rasterio
import runs
from affine import Affine
from runs import POINTS, SITE, STACK

import landcover as lc
from landcover.io.model_file import fingerprint, load_model, side_file
from landcover.model.training_domain import TrainingDomain

RELEASED = SITE.parents[1] / "tests" / "released" / "0.2.0"
QUICK = {"search.enabled": False, "score.enabled": False, "svm.folds": 2}


@pytest.fixture
def sent(point_run, tmp_path):
    """A copy of the model, without its side file."""
    return shutil.copyfile(point_run.model, tmp_path / "sent.model")


def warned(result):
    return [text for text in result["warnings"] if "side file" in text]


def test_an_old_model_is_split_when_it_is_saved_again(tmp_path):
    old = load_model(RELEASED / "points.model")
    lc.save_model(old, tmp_path / "new.model")
    with zipfile.ZipFile(tmp_path / "new.model") as archive:
        folders = {name.partition("/")[0].rstrip("0123456789") for name in archive.namelist()}
        keys = set(json.loads(archive.read("model.json")))
    assert folders == {"model.json", "machine", "sample", "known"}
    assert not keys & {"trained", "corrections", "subsets"}

    new = load_model(tmp_path / "new.model")
    assert fingerprint(new) == fingerprint(old)
    np.testing.assert_array_equal(new.trained[0].edges, old.trained[0].edges)
    np.testing.assert_array_equal(new.sites.folds.marks, old.sites.folds.marks)
    np.testing.assert_array_equal(lc.classify(STACK, new), lc.classify(STACK, old))


def test_no_labelled_spectrum_can_be_looked_up_in_the_pixel_sample(monkeypatch):
    learned_spectra = []
    make_domain = TrainingDomain.of

    def watched(scenes, spectra, *rest):
        learned_spectra.append(spectra)
        return make_domain(scenes, spectra, *rest)

    monkeypatch.setattr(TrainingDomain, "of", watched)
    # The sample holds nearly every pixel of so small a scene, and many objects are one pixel.
    scene = lc.open_scene(STACK)[:, 200:260, 200:260].load()
    rows, cols = np.random.default_rng(0).integers(200, 260, (2, 30))
    labels = runs.points_at(rows, cols, id=1 + np.arange(30) % 2)
    config = QUICK | {"segmentation.object_size": 2}
    domain = lc.train(scene, labels, field="id", config=config).model.domain

    def as_set(spectra):
        return set(map(tuple, spectra.round(2).tolist()))

    [labelled_objects] = map(as_set, learned_spectra)
    one_pixel_objects = labelled_objects & as_set(runs.stack_values()[:, rows, cols].T)
    assert one_pixel_objects and one_pixel_objects <= as_set(domain.known.spectra)
    assert not labelled_objects & as_set(domain.values)
    # Most of the gaps in the sample are not labels.
    assert 10 * len(one_pixel_objects) < 3600 - len(domain.values) < 400


def test_another_scene_is_mapped_the_same_without_the_side_file(cli, tmp_path, point_run, sent):
    with rasterio.open(STACK) as source:
        moved = source.transform * Affine.translation(4000, 0)
    scene = runs.write_like(tmp_path / "east.tif", runs.stack_values(), transform=moved)
    expected = runs.apply(cli, tmp_path, scene, point_run.model).codes
    run = runs.apply(cli, tmp_path, scene, sent)
    np.testing.assert_array_equal(run.codes, expected)
    assert "side file" not in run.said
    assert fingerprint(load_model(sent)) == fingerprint(load_model(point_run.model))


@pytest.mark.parametrize("problem", ["is missing", "is damaged", "belongs to another model"])
def test_the_labelled_scene_gets_a_warning(cli, tmp_path, point_run, polygon_run, sent, problem):
    if problem == "is damaged":
        side_file(sent).write_bytes(side_file(point_run.model).read_bytes()[:500])
    if problem == "belongs to another model":
        shutil.copy(side_file(polygon_run.model), side_file(sent))
    run = runs.apply(cli, tmp_path, STACK, sent)
    [warning] = warned(run.json)
    assert f"sent.model.trained {problem}" in warning
    assert not (tmp_path / "map.tif.trained.json").exists()


def test_assess_warns_that_it_cannot_leave_the_labels_out(cli, tmp_path, point_run, sent):
    reference = "--reference", POINTS, "--field", "id"
    run = runs.apply(cli, tmp_path, STACK, sent)
    [warning] = warned(cli.json("assess", run.path, *reference))
    assert "too high" in warning
    assert not warned(cli.json("assess", point_run.path, "--reference", runs.POLYGONS))


def test_a_model_and_its_side_file_can_be_renamed(cli, tmp_path, point_run, sent):
    shutil.copy(side_file(point_run.model), side_file(sent))
    run = runs.apply(cli, tmp_path, STACK, sent)
    assert not warned(run.json)
    np.testing.assert_array_equal(run.codes, point_run.codes)


def test_another_date_of_the_labelled_area_gets_a_note(cli, tmp_path, sent):
    values = runs.stack_values()
    later = runs.write_like(tmp_path / "later.tif", (values + 5.0 * (values > 0)).astype("f4"))
    run = runs.apply(cli, tmp_path, later, sent)
    assert not warned(run.json)
    assert "cannot leave the labelled pixels out" in run.said


def test_like_gets_a_warning(cli, tmp_path, sent):
    result = cli.json(
        "classify", STACK, "--labels", POINTS, "--like", sent, "-o", tmp_path / "map.tif"
    )
    [warning] = warned(result)
    assert "sent.model.trained is missing" in warning


def test_the_positions_travel_with_the_model_to_a_worker(point_run):
    model = load_model(point_run.model)
    on_worker = pickle.loads(pickle.dumps(model))
    assert on_worker.trained[0].pixels == model.trained[0].pixels > 500
    assert len(on_worker.corrections) == 1


def test_batch_makes_the_map_again_once_the_side_file_is_there(cli, tmp_path, point_run, sent):
    command = "batch", STACK, "--model", sent, "-o", tmp_path / "maps"
    assert warned(cli.json(*command))
    shutil.copy(side_file(point_run.model), side_file(sent))
    assert not warned(cli.json(*command))
    np.testing.assert_array_equal(runs.read(tmp_path / "maps" / "stack.tif"), point_run.codes)


@pytest.mark.parametrize("command", ["train", "classify"])
def test_the_side_file_is_not_replaced_without_overwrite(cli, tmp_path, command):
    model = tmp_path / "a.model"
    side_file(model).write_text("a day's work")
    outputs = ["-o", model]
    if command == "classify":
        outputs = ["-o", tmp_path / "map.tif", "--save-model", model]
    message = cli.error(command, STACK, "--labels", POINTS, *outputs)
    assert "a.model.trained already exists" in message


def test_a_model_is_saved_again_without_its_side_file(tmp_path, point_run, sent):
    lc.save_model(lc.load_model(sent), tmp_path / "again.model")
    assert (tmp_path / "again.model").read_bytes() == point_run.model.read_bytes()
    assert not side_file(tmp_path / "again.model").exists()


def test_the_side_file_is_not_taken_for_the_model(cli, tmp_path, point_run):
    wrong = side_file(point_run.model)
    message = cli.error("classify", STACK, "--model", wrong, "-o", tmp_path / "map.tif")
    assert "Give the model itself" in message
