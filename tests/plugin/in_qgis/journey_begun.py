"""The six steps, from an empty profile, on a laptop's screen: here up to the first map."""

from plugin_hands import choosing, click, fill_in, in_dialog, move, on_canvas, pick, typing
from plugin_journey import PROJECT, SITE, WORK, saved_rows
from plugin_session import (
    HERE,
    SHORT,
    answering,
    click_row,
    install,
    layer_names,
    layer_of,
    open_step,
    palette,
    panel,
    picture,
    press,
    project,
    set_option,
    wait_until,
)
from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QComboBox, QMessageBox
from qgis.utils import iface

LABELS = WORK / "labels.gpkg"


def saved_classes():
    return sorted(name for (name,) in saved_rows(LABELS, "class"))


def label_colours():
    categories = layer_of(LABELS).renderer().categories()
    return {category.label(): category.symbol().color().name() for category in categories}


def get_image():
    box = panel().scene_step.fetch_box
    assert box.service.text() == SITE["api"]  # or the search would ask a public service
    with choosing(WORK):
        press(box.get_button)


def take_patch(x, y):
    tool = panel().label_step.patch_tool
    move(*on_canvas(x, y))
    wait_until(lambda: tool.patch.contains(QgsGeometry.fromPointXY(QgsPointXY(x, y))))
    shown = QgsGeometry(tool.patch)
    click(*on_canvas(x, y))
    return shown


def check_an_empty_search_names_the_panels_controls():
    install()
    WORK.mkdir()
    districts = project.addMapLayer(QgsVectorLayer(str(HERE / "districts.gpkg"), "districts"))
    districts.setOpacity(0.1)
    wait_until(iface.mapCanvas().layerCount)
    box = panel().scene_step.fetch_box
    assert panel().minimumSizeHint().height() < 400
    set_option("SET", f"{SHORT}\nsuggest.count=30")
    fill_in(box.service, SITE["api"])
    fill_in(box.collection.lineEdit(), "made")
    fill_in(box.first_day, "2016")
    fill_in(box.last_day, "2015")
    pick(box.area, "districts")
    get_image()
    message = panel().message.toPlainText()
    assert "“From" in message and "--" not in message, message


def check_the_canvas_and_a_period_give_an_image_without_gaps():
    step = panel().scene_step
    pick(step.fetch_box.area, "What the canvas shows")
    iface.mapCanvas().setDestinationCrs(layer_of(HERE / "districts.gpkg").crs())
    iface.mapCanvas().setExtent(QgsRectangle(*SITE["bounds"]))
    fill_in(step.fetch_box.first_day, "2015-06")
    get_image()
    assert step.scene.currentLayer(), panel().message.toPlainText()
    scene = layer_of(WORK / "composite-1.tif")
    assert step.scene.currentLayer() is scene
    for x, y in SITE["gaps"]:
        assert scene.dataProvider().sample(QgsPointXY(x, y), 1)[1]
    assert "not masked" in step.notes.text() and step.notes.isVisible()
    wait_until(lambda: scene.renderer().usesBands() == [5, 4, 3])
    press(step.natural_button)
    wait_until(lambda: scene.renderer().usesBands() == [3, 2, 1])
    press(step.false_button)
    wait_until(lambda: scene.renderer().usesBands() == [5, 4, 3])
    picture("1 scene")


def check_new_classes_get_their_customary_colours():
    step = open_step("Classes")
    assert step.labels.currentLayer() is layer_of(LABELS)
    for name in ("water", "meadow", "crops", "soy", "Water"):
        with typing(name):
            press(step.add_button)
    assert "already" in panel().message.toPlainText() and step.classes.count() == 4
    wait_until(lambda: "#ffff00" not in list(label_colours().values())[:4])
    assert label_colours()["water"] == "#2b6fd6"


def check_a_click_takes_the_patch_that_is_shown_and_saves_it():
    step = open_step("Label")
    press(step.patch_button)
    shown = []
    for index, name in enumerate(("water", "meadow", "crops")):
        click_row(step.classes, name)
        shown += [take_patch(x, y) for x, y in SITE["places"][index]]
    assert saved_classes() == sorted(["water", "meadow", "crops"] * 3)
    for label in layer_of(LABELS).getFeatures():
        assert label.geometry().isGeosEqual(shown[label.id() - 1])
    take_patch(*SITE["gaps"][0])
    press(step.undo_button)
    assert len(saved_classes()) == 9
    move(*on_canvas(*SITE["gaps"][1]))
    wait_until(lambda: not step.patch_tool.patch.isNull())
    picture("3 label")


def check_a_drawn_label_is_saved():
    step = open_step("Label")
    click_row(step.classes, "soy")
    press(step.draw_button)
    x, y = SITE["places"][2][0]
    for east, north in ((-60, -60), (60, -60), (60, 60), (-60, 60)):
        click(*on_canvas(x + east, y + north))
    click(*on_canvas(x, y), button=Qt.MouseButton.RightButton)
    assert saved_classes().count("soy") == 1


def check_classes_are_renamed_recoloured_deleted_and_merged_with_undo():
    step = open_step("Classes")
    before = saved_classes()
    click_row(step.classes, "crops")
    with answering(QMessageBox.StandardButton.Yes):
        press(step.delete_button)
    assert "crops" not in saved_classes()
    with typing("lake"):
        click_row(step.classes, "water")
        press(step.rename_button)
    assert saved_classes().count("lake") == 3
    press(step.undo_button)
    press(step.undo_button)
    assert saved_classes() == before

    click_row(step.classes, "meadow")
    with typing("grass"):
        press(step.rename_button)
    click_row(step.classes, "soy")
    with in_dialog(lambda dialog: pick(dialog.findChild(QComboBox), "crops")):
        press(step.merge_button)
    with in_dialog(lambda dialog: dialog.setCurrentColor(QColor("#ff8800"))):
        press(step.colour_button)
    assert saved_classes() == ["crops"] * 4 + ["grass"] * 3 + ["water"] * 3
    assert label_colours()["crops"] == "#ff8800"
    picture("2 classes")


def check_the_first_map_has_the_classes_colours():
    colours = label_colours()
    step = press(panel().map_button).improve_step
    assert step.isVisible(), panel().message.toPlainText()
    mapped = palette(layer_of(WORK / "labels-maps" / "map-1.tif"))
    assert {name: colour for name, (_, colour) in mapped.items()}.items() < colours.items()
    assert layer_names()[:2] == ["labels", "Map"]
    assert "not yet estimated" in step.estimate.text() and "of 10 polygons" in step.notes.text()
    picture("4 first map")
    layer_of(LABELS).commitChanges()
    assert project.write(str(PROJECT))
