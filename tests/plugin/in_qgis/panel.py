"""The panel's loop. It leaves a saved project, which restarted.py opens in another QGIS."""

import json
import subprocess
from unittest.mock import patch

from plugin_session import (
    DATA,
    HERE,
    POLYGONS,
    SCENE,
    SHORT,
    answering,
    click_row,
    install,
    layer_names,
    layer_of,
    legend,
    make_map,
    new_project,
    open_step,
    palette,
    panel,
    picture,
    press,
    project,
    run,
    set_option,
    wait_until,
)
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsPalettedRasterRenderer,
    QgsPointXY,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog, QMessageBox
from qgis.utils import iface, unloadPlugin

MAPS = DATA / "polygons-maps"
NEW_CLASS = 'acacia "St. é" = <b>'  # It sorts first, and TOML must quote it.
ENDLESS = "search.iterations=1000\nscore.iterations=1000\nsegmentation.object_size=2"


def start_project(scene=SCENE, labels=POLYGONS, settings=SHORT):
    new_project()
    project.addMapLayer(QgsRasterLayer(str(scene), "scene"))
    project.addMapLayer(QgsVectorLayer(str(labels), "labels"))
    set_option("SET", settings)


def named(name):
    (layer,) = project.mapLayersByName(name)
    return layer


def processes():
    """Those of the command that are still alive."""
    listed = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    return [line for line in listed.splitlines() if "--events" in line and str(HERE) in line]


def start_endless_run():
    set_option("SET", ENDLESS)
    dock = panel()
    dock.map_button.click()
    wait_until(lambda: processes() or not dock.job.busy)
    assert processes(), dock.message.toPlainText()
    return dock


def draw_square(layer):
    """Click four corners at the centre of a layer, and right-click."""
    canvas = iface.mapCanvas()
    canvas.setDestinationCrs(layer.crs())
    canvas.setExtent(layer.extent())
    x, y = layer.extent().center()
    for east, north in ((0, 0), (400, 0), (400, 400), (0, 400)):
        corner = canvas.getCoordinateTransform().transform(QgsPointXY(x + east, y + north))
        position = QPoint(int(corner.x()), int(corner.y()))
        QTest.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=position)
    QTest.mouseClick(canvas.viewport(), Qt.MouseButton.RightButton, pos=position)


def check_it_maps_and_leads_to_a_wrong_label():
    install()
    start_project()
    assert panel().classes_step.field.currentField() == "label"
    make_map(MAPS / "map-1.tif")
    assert layer_names() == ["labels", "Map", "scene"]
    assert panel().scene_step.scene.count() == 1
    advice = panel().improve_step.warnings.text()
    assert "“Label suggested points”" in advice and "`" not in advice and "--" not in advice, advice
    doubts = panel().improve_step.doubts
    click_row(doubts, doubts.item(0).text())
    (doubted,) = named("labels").selectedFeatures()
    assert doubts.item(0).text().startswith(f"{doubted.id()}: {doubted['label']}, looks like")
    assert iface.mapCanvas().extent().contains(doubted.geometry().boundingBox())


def check_a_fixed_label_gives_one_score_and_one_verdict():
    first_score = panel().improve_step.score.text()
    click_row(open_step("Label").classes, "forest")
    # The panel does not save the user's own edits, and its edits then join them.
    named("labels").startEditing()
    named("labels").changeAttributeValue(34, 1, named("labels").getFeature(34)["label"].upper())
    press(panel().label_step.relabel_button)
    (fixed,) = named("labels").selectedFeatures()
    assert fixed.attributes()[1:] == ["forest", 5]  # The code follows the name.
    assert make_map(MAPS / "map-2.tif") is named("Map") and named("labels").isModified()
    assert panel().improve_step.score.text() != first_score
    comparison = panel().improve_step.comparison.text()
    assert "Judged by today's labels" in comparison and "went from" not in comparison, comparison


def check_a_class_keeps_its_new_name_and_colour():
    (MAPS / "map-2-note.txt").write_text("The best so far.")
    first = project.addMapLayer(QgsRasterLayer(str(MAPS / "map-1.tif")), addToLegend=False)
    shown = named("Map")
    entries = shown.renderer().classes()
    for entry in entries:
        if entry.label == "forest":
            entry.label = "Woodland"
            entry.color = QColor(255, 0, 255, 200)
    shown.setRenderer(QgsPalettedRasterRenderer(shown.dataProvider(), 1, entries))
    shown.setOpacity(0.8)
    edited = palette(shown)
    make_map(MAPS / "map-3.tif")
    project.removeMapLayer(first)
    assert palette(shown) == edited == palette(QgsRasterLayer(str(MAPS / "map-3.tif")))
    assert {entry.color.alpha() for entry in shown.renderer().classes()} == {200, 255}
    assert shown.opacity() == 0.8
    assert panel().improve_step.comparison.text().startswith("The map is unchanged")


def check_a_new_class_changes_no_other_code():
    before = palette(named("Map"))
    with patch.object(QInputDialog, "getText", return_value=(NEW_CLASS, True)):
        press(open_step("Classes").add_button)
    box = open_step("Label")
    click_row(box.classes, NEW_CLASS)
    press(box.draw_button)
    draw_square(named("Map"))
    wait_until(lambda: box.classes.currentItem().text() == f"{NEW_CLASS} (1)")
    press(open_step("Improve").search_afresh)
    after = palette(make_map(MAPS / "map-4.tif"))
    assert after.pop(NEW_CLASS)[0] == 8 and after == before
    assert not panel().improve_step.comparison.isVisible()


def check_the_map_of_another_scene_is_not_hidden_and_marks_the_project():
    assert named("labels").commitChanges()
    iface.setActiveLayer(named("labels"))  # QGIS puts new layers above this one.
    later = project.addMapLayer(QgsRasterLayer(str(DATA / "later.tif"), "later"))
    area = project.addMapLayer(QgsVectorLayer(str(DATA / "area.gpkg"), "area"))  # a solid fill
    project.layerTreeRoot().findLayer(named("Map")).setItemVisibilityChecked(False)
    assert project.write(str(DATA / "loop.qgz"))
    panel().scene_step.scene.setLayer(later)
    assert project.isDirty()
    set_option("AREA", area.id())
    set_option("OBJECT_SIZE", 9)
    set_option("MASK", [str(DATA / "west.gpkg"), f"{DATA / 'outlines.gpkg'}|layername=east"])
    set_option("CONFIG", str(DATA / "settings.toml"))
    assert project.write()
    make_map(MAPS / "map-5.tif")
    assert layer_names()[:2] == ["labels", "Map"] and project.isDirty()
    assert "Woodland" in legend(named("Map")) and NEW_CLASS in legend(named("Map"))

    assert project.write()
    shown = {"score": panel().improve_step.score.text(), "palette": palette(named("Map"))}
    (HERE / "before the restart.json").write_text(json.dumps(shown))
    picture("panel")


def check_only_maps_that_nobody_kept_are_deleted():
    # The project was saved with map 4. Map 1 was open, and map 2 has a note of the user's.
    assert {path.name[:5] for path in MAPS.iterdir()} == {"map-1", "map-2", "map-4", "map-5"}


def check_other_labels_get_a_map_of_their_own_on_top():
    iface.setActiveLayer(named("scene"))
    others = project.addMapLayer(QgsVectorLayer(str(DATA / "others.gpkg"), "others"))
    panel().classes_step.labels.setLayer(others)
    assert not panel().improve_step.score.isVisible()
    shown = make_map(DATA / "others-maps" / "map-1.tif")
    assert project.layerTreeRoot().layerOrder()[1:3] == [others, shown]
    panel().classes_step.labels.setLayer(named("labels"))
    assert panel().improve_step.score.isVisible()


def check_a_class_that_has_lost_its_labels_goes_quietly():
    others = named("others")
    panel().classes_step.labels.setLayer(others)
    before = palette(layer_of(DATA / "others-maps" / "map-1.tif"))
    others.startEditing()
    others.deleteFeatures([label.id() for label in others.getFeatures("label = 'developed'")])
    del before["developed"]
    assert palette(make_map(DATA / "others-maps" / "map-2.tif")) == before
    assert "legend" not in panel().improve_step.warnings.text()
    others.rollBack()


def check_a_legend_in_the_settings_goes_first():
    set_option("SET", f"{SHORT}\nlegend.water.colour=#000080")
    assert palette(make_map(DATA / "others-maps" / "map-3.tif"))["water"][1] == "#000080"
    panel().classes_step.labels.setLayer(named("labels"))


def check_closing_the_study_area_does_not_choose_another():
    project.removeMapLayer(named("area"))
    assert not panel().scene_step.options_box.wrappers["AREA"].parameterValue()


def check_cancelling_keeps_the_map_and_leaves_nothing():
    files = set(MAPS.iterdir())
    dock = start_endless_run()
    assert press(dock.job.cancel_button).message.toPlainText() == "Cancelled."
    assert not processes() and set(MAPS.iterdir()) == files
    assert layer_of(MAPS / "map-5.tif").isValid()


def check_a_new_project_ends_the_run_and_forgets_the_options():
    start_endless_run()
    new_project()
    assert not panel().map_button.isEnabled() and not processes() and not project.isDirty()
    assert panel().scene_step.options_box.title() == "More options"
    assert not any(
        wrapper.parameterValue() for wrapper in panel().scene_step.options_box.wrappers.values()
    )


def check_ten_projects_in_a_row():
    for number in range(1, 11):
        start_project(labels=DATA / "others.gpkg", settings=f"{SHORT}\nscore.enabled=false")
        panel().scene_step.options_box.folder.setFilePath(str(HERE / "rounds"))
        named("labels").startEditing()
        named("labels").deleteFeature(number)
        make_map(HERE / "rounds" / f"map-{number}.tif")
        assert layer_names() == ["labels", "Map", "scene"]
        assert panel().scene_step.scene.count() == 1


def check_a_validation_sample_is_trained_on_only_after_a_question():
    mapped = named("Map")
    run("sample", MAP=mapped.id(), COUNT=60, OUTPUT=str(HERE / "sample.gpkg"))
    points = layer_of(HERE / "sample.gpkg")
    features = list(points.getFeatures())
    # In QGIS 3.22, a GeoPackage can read as empty if editing starts while it is being drawn.
    iface.mapCanvas().waitWhileRendering()
    points.startEditing()
    for feature in features:
        code, _ = mapped.dataProvider().sample(feature.geometry().asPoint(), 1)
        points.changeAttributeValue(feature.id(), points.fields().indexOf("class"), f"c{code:.0f}")
    assert points.isModified(), (points.featureCount(), points.dataProvider().errors())
    panel().classes_step.labels.setLayer(points)
    with answering(QMessageBox.StandardButton.No) as questions:
        press(panel().map_button)
    assert "validation sample" in questions[0] and not (HERE / "rounds" / "map-11.tif").exists()
    with answering(QMessageBox.StandardButton.Yes):
        make_map(HERE / "rounds" / "map-11.tif")
    assert "is a validation sample" in panel().improve_step.warnings.text()


def check_open_prepares_a_scene_for_labelling():
    new_project()
    scene_step = open_step("Scene")
    with (
        patch.object(QFileDialog, "getOpenFileName", return_value=(SCENE, "")),
        patch.object(QFileDialog, "getExistingDirectory", return_value=str(HERE / "opened")),
    ):
        press(scene_step.open_button)
    inputs = panel().classes_step
    assert scene_step.scene.currentLayer() is layer_of(HERE / "opened" / "stack.tif")
    assert inputs.labels.currentLayer().labelsEnabled() and inputs.field.currentField() == "class"


def check_advice_names_only_controls_that_exist():
    from landcover_qgis.panel.advice import spell

    with (
        patch.object(QFileDialog, "getOpenFileName", return_value=(SCENE, "")),
        patch.object(QFileDialog, "getExistingDirectory", return_value=str(HERE / "opened")),
    ):
        press(open_step("Scene").open_button)
    assert "“Overwrite” in “Prepare a scene for labelling”" in panel().message.toPlainText()
    assert spell("prepare", "--bands") == "“Bands” under More options"
    assert spell("sample", "-n", "14") == "“Points: 14” in step 5"


def check_spellings_of_one_class_are_counted_and_drawn_as_one():
    from landcover_qgis.panel.label_style import colour_by_class
    from landcover_qgis.panel.spelling import spelling
    from landcover_qgis.panel.state import LandClass

    names = ["Große Wiese", " große  wiese ", "Große WIESE."]
    for kind, values in (("string", names), ("double", [10, 10.0]), ("integer", [10])):
        assert len(set(map(spelling, values))) == 1
        layer = QgsVectorLayer(f"Point?field=class:{kind}", "labels", "memory")
        colour_by_class(layer, "class", [LandClass(values[0], colour="#00aa00")])
        renderer = layer.renderer()
        context = QgsRenderContext()
        renderer.startRender(context, layer.fields())
        for value in values:
            label = QgsFeature(layer.fields())
            label["class"] = value
            context.expressionContext().setFeature(label)
            assert renderer.symbolForFeature(label, context).color().name() == "#00aa00"
        renderer.stopRender(context)


def check_new_labels_never_replace_a_file():
    inputs = open_step("Classes")
    for name in ("new.gpkg", "polygons.gpkg"):
        with patch.object(QFileDialog, "getSaveFileName", return_value=(str(DATA / name), "")):
            press(inputs.new_button)
    assert "never replaced" in panel().message.toPlainText()
    assert (inputs.labels.currentLayer().name(), inputs.field.currentField()) == ("new", "class")


def check_a_saved_copy_of_a_tiff_keeps_its_record_of_training():
    scene = {"SCENE": SCENE, "LABELS": POLYGONS, "FIELD": "label", "SET": SHORT}
    run("classify", **scene, OUTPUT=str(HERE / "other.tiff"))
    panel().work.state.choose(other_map_id=layer_of(HERE / "other.tiff").id())
    with patch.object(QFileDialog, "getSaveFileName", return_value=(str(HERE / "saved.tif"), "")):
        press(open_step("Deliver").save_button)
    record = (HERE / "other.tiff.trained.json").read_bytes()
    assert (HERE / "saved.tif.trained.json").read_bytes() == record


def check_unloading_ends_a_run():
    start_project()
    start_endless_run()
    assert unloadPlugin("landcover_qgis")
    assert not processes() and not QgsApplication.processingRegistry().providerById("landcover")
    new_project()
