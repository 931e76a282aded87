import shutil

import geopandas
import numpy as np
import pytest

from landcover.io.scenes.opening import open_input


@pytest.mark.parametrize(
    "source",
    ["sites/raleigh/stack.tif", "products/LC08_L2SP_098084_20210503_20210508_02_T1", "sites/para"],
)
def test_the_stack_reads_as_the_scene_did(cli, data, tmp_path, source):
    result = cli.json("prepare", data / source, "-o", tmp_path)
    scene, stack = open_input(data / source), open_input(tmp_path / "stack.tif")
    assert (stack.grid, stack.bands) == (scene.grid, scene.bands)
    for name in "units", "sensor", "level", "date":
        assert getattr(stack.metadata, name) == getattr(scene.metadata, name)
    before, after = scene.read(scene.grid.window), stack.read(stack.grid.window)
    assert np.array_equal(after.values, before.values)
    assert np.array_equal(after.valid, before.valid)
    assert result["valid_pixels"] == before.valid.sum()


def test_it_makes_an_empty_label_layer_and_gives_the_next_command(cli, olinda, tmp_path):
    printed = cli.run(
        "prepare", olinda, "--bands", "blue,green,red,nir,swir1,swir2", "-o", tmp_path / "new"
    ).stdout
    assert f"landcover classify {tmp_path / 'new' / 'stack.tif'} --labels" in printed
    assert {path.name for path in (tmp_path / "new").iterdir()} == {
        "stack.tif",
        "labels.gpkg",
        "project.qgs",
    }
    labels = geopandas.read_file(tmp_path / "new" / "labels.gpkg")
    assert (list(labels), len(labels)) == (["class", "geometry"], 0)


def test_drawn_labels_survive_overwrite(cli, raleigh, tmp_path):
    command = ("prepare", raleigh / "stack.tif", "-o", tmp_path)
    assert not cli.json(*command)["labels_kept"]
    shutil.copyfile(raleigh / "polygons.gpkg", tmp_path / "labels.gpkg")
    assert "--overwrite" in cli.error(*command)
    assert cli.json(*command, "--overwrite")["labels_kept"]
    assert (tmp_path / "labels.gpkg").read_bytes() == (raleigh / "polygons.gpkg").read_bytes()
    (tmp_path / "labels.gpkg").write_text("damaged")
    assert "never replaced" in cli.error(*command, "--overwrite")


def test_the_scene_itself_is_never_replaced(cli, raleigh, tmp_path):
    stack = shutil.copyfile(raleigh / "stack.tif", tmp_path / "stack.tif")
    assert "is an input" in cli.error("prepare", stack, "-o", tmp_path, "--overwrite")


def test_an_area_crops_and_masks_the_stack(cli, raleigh, tmp_path):
    area = raleigh / "polygons.gpkg"
    cli.json("prepare", raleigh / "stack.tif", "--area", area, "-o", tmp_path)
    scene, stack = open_input(raleigh / "stack.tif", area=area), open_input(tmp_path / "stack.tif")
    window = scene.grid.window
    assert stack.grid == scene.grid
    assert np.array_equal(stack.read(window).valid, scene.read(window).valid & scene.inside(window))
