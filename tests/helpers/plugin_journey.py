"""What the sessions of the journey through the six steps share. `truth.tif` is the analyst."""

import json
import sqlite3
from contextlib import closing

from plugin_hands import key
from plugin_session import HERE, panel
from qgis.core import QgsRasterLayer
from qgis.utils import iface

WORK = HERE / "work"
PROJECT = WORK / "journey.qgz"
SITE = json.loads((HERE / "site.json").read_text())
TRUTH = QgsRasterLayer(str(HERE / "truth.tif"))


def open_project():
    assert PROJECT.is_file()  # or QGIS would wait in a dialog
    assert iface.addProject(str(PROJECT))


def answer_points(count):
    """Press the digit of the true class at the centre of the canvas, for some points."""
    for _ in range(count):
        code, _ = TRUTH.dataProvider().sample(iface.mapCanvas().center(), 1)
        key(str(int(code)) if code in range(1, len(SITE["classes"]) + 1) else "space")


def position():
    return panel().stepper.position.text()


def saved_rows(path, *fields):
    """Read a GeoPackage of the panel's without QGIS."""
    with closing(sqlite3.connect(path)) as database:
        return database.execute(f'SELECT {", ".join(fields)} FROM "{path.stem}"').fetchall()


def table_of(widget):
    """The cells of a table after the first column, by the text in that column."""
    return {
        widget.item(row, 0).text(): [
            widget.item(row, column).text() for column in range(1, widget.columnCount())
        ]
        for row in range(widget.rowCount())
    }
