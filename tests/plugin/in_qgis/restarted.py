"""A second QGIS with the profile, and the saved project, that panel.py has left."""

import json
import shutil

from plugin_session import (
    DATA,
    HERE,
    POLYGONS,
    SCENE,
    SHORT,
    click_row,
    make_map,
    new_project,
    palette,
    panel,
    picture,
    project,
)
from qgis.core import QgsRasterLayer, QgsVectorLayer
from qgis.utils import iface

COPY = HERE / "elsewhere" / "copy"
BEFORE = json.loads((HERE / "before the restart.json").read_text())


def assert_the_loop_carries_on(folder, next_map):
    options = panel().scene_step.options_box.wrappers
    (area,) = project.mapLayersByName("area")
    assert options["AREA"].parameterValue() == area.id()
    assert options["OBJECT_SIZE"].parameterValue() == 9
    masks = [str(folder / "west.gpkg"), f"{folder / 'outlines.gpkg'}|layername=east"]
    assert options["MASK"].parameterValue() == masks
    assert options["CONFIG"].parameterValue() == str(folder / "settings.toml")
    assert panel().scene_step.scene.currentLayer().name() == "later"
    assert panel().improve_step.score.isVisible()
    assert panel().improve_step.score.text() == BEFORE["score"]
    assert not project.isDirty()

    doubts = panel().improve_step.doubts
    click_row(doubts, doubts.item(0).text())
    assert panel().classes_step.labels.currentLayer().selectedFeatureCount() == 1
    assert palette(make_map(folder / "polygons-maps" / next_map)) == BEFORE["palette"]
    assert panel().improve_step.comparison.text().startswith("The map is unchanged")


def check_the_loop_carries_on():
    assert iface.addProject(str(DATA / "loop.qgz"))
    assert_the_loop_carries_on(DATA, "map-6.tif")
    picture("restarted")


def check_a_project_of_release_0_2_0_carries_on():
    new_project()
    maps = DATA / "polygons-maps"
    scene = project.addMapLayer(QgsRasterLayer(SCENE, "scene"))
    shown = project.addMapLayer(QgsRasterLayer(str(maps / "map-1.tif"), "Map"))
    labels = project.addMapLayer(QgsVectorLayer(POLYGONS, "labels"))
    before = palette(shown)
    last_run = {
        "field": "label",
        "model": "/the/folder/before/it/was/copied/map-1.model",
        "on": [SCENE, {"BANDS": "", "WITH": "[]", "FILL_GAPS": "False", "SET": SHORT, "SEED": "0"}],
        "layer": shown.id(),
        "scene": scene.id(),
    }
    labels.setCustomProperty("landcover/last_run", json.dumps(last_run))
    # That release wrote no entry of the project's own.
    project.writeProject.connect(forget_entry)
    assert project.write(str(DATA / "old.qgz"))
    project.writeProject.disconnect(forget_entry)
    assert iface.addProject(str(DATA / "old.qgz"))
    after = palette(make_map(maps / "map-7.tif"))
    assert before.items() < after.items() and project.count() == 3
    assert "of the map changed" in panel().improve_step.comparison.text()


def forget_entry():
    project.removeEntry("landcover", "panel")


def check_the_loop_carries_on_in_a_copied_folder():
    new_project()
    shutil.copytree(DATA, COPY)
    hidden = DATA.rename(HERE / "hidden")
    try:
        assert iface.addProject(str(COPY / "loop.qgz"))
        assert_the_loop_carries_on(COPY, "map-8.tif")
    finally:
        hidden.rename(DATA)
