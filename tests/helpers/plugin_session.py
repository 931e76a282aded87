"""Using the plugin inside QGIS as a person does: through its dialogs, buttons and questions.

`run_checks` runs a file of tests/plugin/in_qgis. Its checks run in order, in the folder
PLUGIN_SESSION, and later ones use what earlier ones made.
"""

import faulthandler
import json
import os
import runpy
import signal
import sys
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import processing
import pyplugin_installer
from plugin_hands import click
from qgis.core import QgsProject
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAbstractButton, QApplication, QMessageBox, QTextEdit
from qgis.utils import iface, plugins

HERE = Path(os.environ["PLUGIN_SESSION"])
DATA = HERE / "données d'été"
SCENE = str(DATA / "scene.tif")
POLYGONS = str(DATA / "polygons.gpkg")
SHORT = "search.iterations=1\nscore.iterations=1\nscore.folds=2"
# A wait ends as soon as its condition holds. This allows for a busy machine that must compile.
PATIENCE_SECONDS = int(os.environ.get("LANDCOVER_PATIENCE", "600"))
project = QgsProject.instance()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it took too long"
        loop = QEventLoop()
        QTimer.singleShot(20, loop.quit)
        loop.exec()


@contextmanager
def answering(*answers):
    """Press one of these buttons in every message box that opens, and collect the boxes' texts."""
    questions = []

    def look():
        box = QApplication.activeModalWidget()
        if isinstance(box, QMessageBox):
            questions.append(box.text())
            offered = [box.button(answer) for answer in answers if box.button(answer)]
            (offered or box.buttons())[0].click()

    timer = QTimer(interval=20, timeout=look)
    timer.start()
    try:
        yield questions
    finally:
        timer.stop()


def install():
    pyplugin_installer.instance().installFromZipFile(str(HERE / "landcover-qgis.zip"))


def new_project():
    buttons = QMessageBox.StandardButton
    with answering(buttons.Discard, buttons.Yes) as questions:
        iface.actionNewProject().trigger()
    assert project.count() == 0, questions


def layer_of(path):
    layers = project.mapLayers().values()
    (layer,) = [layer for layer in layers if layer.source().partition("|")[0] == str(path)]
    return layer


def legend(layer):
    return [entry.label for entry in layer.renderer().classes()]


def palette(layer):
    """The code and the colour of each class, by name."""
    entries = layer.renderer().classes()
    return {entry.label: [int(entry.value), entry.color.name()] for entry in entries}


def layer_names():
    """Those of the ticked layers, from top to bottom."""
    root = project.layerTreeRoot()
    return [layer.name() for layer in root.layerOrder() if root.findLayer(layer).isVisible()]


def picture(name):
    """Leave a screenshot in the session's folder, for a person to look at."""
    canvas = iface.mapCanvas()
    canvas.refresh()
    QTest.qWait(100)
    wait_until(lambda: not canvas.isDrawing())
    iface.mainWindow().grab().save(str(HERE / f"{name}.png"))


class Dialog:
    """An algorithm's dialog from the toolbox, filled in, with Run pressed."""

    def __init__(self, algorithm, parameters):
        self.succeeded = None
        self.window = processing.createAlgorithmDialog(algorithm, parameters)
        self.window.algorithmFinished.connect(self._finished)
        self.window.show()
        with answering(QMessageBox.StandardButton.Ok) as complaints:
            self.window.runButton().click()
        assert not complaints and not self.window.messageBar().items(), complaints

    def _finished(self, succeeded, results):
        self.succeeded = succeeded
        self.results = results

    def wait(self):
        wait_until(self.window.runButton().isEnabled)
        self.log = self.window.findChild(QTextEdit, "txtLog").toPlainText()
        self.window.close()
        assert "Traceback" not in self.log and "not correctly generated" not in self.log, self.log
        return self


def run(name, **parameters):
    """The outputs, the log and the command's figures of an algorithm run from its dialog."""
    command = sys.modules["landcover_qgis.command"]
    run_command = command.run
    figures = {}

    def run_and_keep_figures(*arguments):
        result = run_command(*arguments)
        figures.update(result["json"])
        return result

    with patch.object(command, "run", run_and_keep_figures):
        dialog = Dialog(f"landcover:{name}", parameters).wait()
    assert dialog.succeeded and "JSON" not in dialog.log, dialog.log
    return dialog.results | figures | {"log": dialog.log}


def refusal(name, **parameters):
    """The log of a dialog whose run fails. It must load nothing."""
    count = project.count()
    dialog = Dialog(f"landcover:{name}", parameters).wait()
    assert not dialog.succeeded and project.count() == count, dialog.log
    return dialog.log


def panel():
    """The panel, opened from its button, once it is idle."""
    plugin = plugins["landcover_qgis"]
    plugin.action.trigger()
    wait_until(lambda: not plugin.panel.job.busy)
    return plugin.panel


def press(button):
    click(button)
    return panel()


def open_step(title):
    """Click the title of one of the panel's steps, and return the step."""
    steps = panel().steps
    buttons = steps.findChildren(QAbstractButton, "qt_toolbox_toolboxbutton")
    (header,) = [button for button in buttons if button.text().endswith(title)]
    click(header)
    assert steps.currentWidget().title == title
    return steps.currentWidget()


def set_option(name, value):
    box = panel().scene_step.options_box
    box.wrappers[name].setParameterValue(value, box.context)


def make_map(expected_file):
    """Press Map, and return the layer that shows the file."""
    press(panel().map_button)
    assert Path(expected_file).exists(), panel().message.toPlainText()
    return layer_of(expected_file)


def click_row(list_widget, start_of_text):
    (item,) = list_widget.findItems(start_of_text, Qt.MatchFlag.MatchStartsWith)
    list_widget.scrollToItem(item)
    centre = list_widget.visualItemRect(item).center()
    click(list_widget.viewport(), centre)


def run_checks(path):
    """Run a file's checks, write how each ended, and end QGIS."""
    faulthandler.enable(sys.__stderr__)  # to show where QGIS crashes
    outcomes = {}
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    iface.mainWindow().setGeometry(0, 0, 1366, 700)  # what a small laptop leaves for a window
    iface.mainWindow().activateWindow()
    try:
        checks = runpy.run_path(path)
    except Exception:  # QGIS would wait in a dialog.
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    for name, check in checks.items():
        if not name.startswith("check_"):
            continue
        try:
            with patch("sys.excepthook") as unhandled:  # For a slot, QGIS would open a dialog.
                check()
            if unhandled.called:
                raise unhandled.call_args.args[1]
            outcomes[name] = "passed"
        except Exception:
            outcomes[name] = traceback.format_exc()
            iface.mainWindow().grab().save(str(HERE / f"failed {name}.png"))
        (HERE / f"{Path(path).stem}.json").write_text(json.dumps(outcomes))
    if checks.get("ENDS_BY_A_KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
    buttons = QMessageBox.StandardButton
    with answering(buttons.Discard, buttons.Yes):
        iface.actionExit().trigger()
