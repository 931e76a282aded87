"""The journey after a restart: one round of points, and half of the next. Then QGIS is killed."""

from plugin_hands import key
from plugin_journey import WORK, answer_points, open_project, position, saved_rows, table_of
from plugin_session import layer_names, layer_of, panel, picture, press
from qgis.utils import iface

ENDS_BY_A_KILL = True
ANSWERS = WORK / "labels-answers.gpkg"


def check_keys_answer_skip_and_go_back():
    open_project()
    stepper = press(panel().improve_step.points_button).stepper
    assert position() == "Suggested point: 1 of 30"
    assert layer_names() == ["composite-1", "districts"]
    pixel = stepper.view.outlines[0].asGeometry()
    assert round(pixel.area()) == 900
    assert pixel.centroid().asPoint().distance(iface.mapCanvas().center()) < 0.01
    key("2")
    key("space")
    key("9")  # There is no such class.
    assert position().endswith("3 of 30")
    assert saved_rows(ANSWERS, "class", "seen")[:3] == [("grass", 1), (None, 1), (None, 0)]
    key("BackSpace")
    key("BackSpace")
    assert stepper.classes.currentItem().text().endswith("grass")
    answer_points(11)
    picture("4 point")
    key("Escape")
    assert "Map" in layer_names()
    assert panel().improve_step.points_button.text() == "Carry on at point 12 of 30"


def check_the_end_of_a_round_maps_again():
    step = press(panel().improve_step.points_button).improve_step
    answer_points(19)
    assert not panel().message.isVisible(), panel().message.toPlainText()
    assert layer_of(WORK / "labels-maps" / "map-2.tif").name() == "Map"
    assert set(table_of(step.table)) >= {"water", "grass", "crops"}
    assert "of the map changed" in step.comparison.text()


def check_half_a_round_is_answered():
    press(panel().improve_step.points_button)
    answer_points(13)
    key("1")
    assert position().endswith("15 of 30")
