"""The part of plugin.py that QGIS runs. It writes the seconds of each action to times.json."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager
from unittest.mock import patch

from plugin_hands import click, key, move, on_canvas
from plugin_session import HERE, install, open_step, panel, press, project, wait_until
from qgis.core import QgsGeometry, QgsRasterLayer, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface

ROUND_POINTS = 25
times = defaultdict(list)
canvas = iface.mapCanvas()
drawn_at = [0.0]
canvas.mapCanvasRefreshed.connect(lambda: drawn_at.append(time.perf_counter()))


@contextmanager
def timing(name):
    start = time.perf_counter()
    yield
    times[name].append(time.perf_counter() - start)


def wait_until_drawn():
    """Wait for a drawing that ends after this call, and that no other follows at once."""
    count = len(drawn_at)
    wait_until(lambda: len(drawn_at) > count and not canvas.isDrawing())


def settle():
    QTest.qWait(400)
    wait_until(lambda: not canvas.isDrawing())


def point_at_patch(point):
    move(*on_canvas(point.x(), point.y()))
    tool = panel().label_step.patch_tool
    around = QgsGeometry.fromPointXY(point).buffer(canvas.mapUnitsPerPixel(), 4)
    wait_until(lambda: tool.patch.intersects(around))


def check_patches():
    install()
    scene = project.addMapLayer(QgsRasterLayer(str(HERE / "scene.tif"), "scene"))
    project.addMapLayer(QgsVectorLayer(str(HERE / "labels.gpkg"), "labels"))
    panel()
    settle()
    extent = scene.extent()
    for number in range(1, 11):  # along the scene's diagonal, so that each reads other pixels
        x = extent.xMinimum() + extent.width() * number / 11
        y = extent.yMinimum() + extent.height() * number / 11
        canvas.setExtent(QgsRectangle(x - 2000, y - 2000, x + 2000, y + 2000))
        canvas.refresh()
        settle()
        with timing("first patch" if number == 1 else "patch"):
            if number == 1:
                step = open_step("Label")
                click(step.patch_button)
            point_at_patch(canvas.center())
        inside = step.patch_tool.patch.pointOnSurface().asPoint()
        with timing("click"):
            click(*on_canvas(inside.x(), inside.y()))
            wait_until_drawn()
        press(step.undo_button)


def check_a_round():
    from landcover_qgis import process

    canvas.zoomToFullExtent()
    step = press(panel().map_button).improve_step
    settle()
    press(step.points_button)
    settle()
    for number in range(ROUND_POINTS - 1):
        with timing("key"):
            key(str(1 + number % 3))
            wait_until_drawn()

    run_program = process.run

    def timed_run(*arguments):
        with timing("command"):
            return run_program(*arguments)

    with patch.object(process, "run", timed_run):
        start = time.perf_counter()
        key("1")
        panel()
        settle()
    assert project.mapLayersByName("Map")[0].source().endswith("map-2.tif")
    times["round"].append(drawn_at[-1] - start - times["command"][0])
    (HERE / "times.json").write_text(json.dumps(times))
