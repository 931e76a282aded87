"""Clicks and keys for a session in QGIS.

Qt makes the events. With LANDCOVER_XDOTOOL=1, `xdotool` sends them through the X server instead,
which is slower, but also shows whether a widget is on the screen and has the focus.
"""

import os
import subprocess
from contextlib import contextmanager

from qgis.core import QgsPointXY
from qgis.PyQt.QtCore import QEvent, QPoint, Qt, QTimer
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QLineEdit, QScrollArea
from qgis.utils import iface

_USES_XDOTOOL = bool(os.environ.get("LANDCOVER_XDOTOOL"))
_KEYS = {
    "space": Qt.Key.Key_Space,
    "BackSpace": Qt.Key.Key_Backspace,
    "Escape": Qt.Key.Key_Escape,
    "Return": Qt.Key.Key_Return,
    "Down": Qt.Key.Key_Down,
}


def _xdotool(*words):
    subprocess.run(["xdotool", *map(str, words)], check=True)
    QTest.qWait(60)


def move(widget, position):
    if _USES_XDOTOOL:
        on_screen = widget.mapToGlobal(position)
        _xdotool("mousemove", on_screen.x(), on_screen.y())
    else:  # QTest would move the X server's pointer, whose event comes at some later time.
        none = Qt.MouseButton.NoButton
        event = QMouseEvent(
            QEvent.Type.MouseMove, position, none, none, Qt.KeyboardModifier.NoModifier
        )
        QApplication.sendEvent(widget, event)


def click(widget, position=None, button=Qt.MouseButton.LeftButton):
    """Scroll to a widget, and click it."""
    QTest.qWait(1)  # for its layout
    assert widget.isEnabled() and widget.isVisible(), getattr(widget, "text", lambda: widget)()
    parent = widget.parentWidget()
    while parent is not None:
        if isinstance(parent, QScrollArea):
            parent.ensureWidgetVisible(widget)
        parent = parent.parentWidget()
    if position is None:
        position = QPoint(10, widget.height() // 2)
    if _USES_XDOTOOL:
        move(widget, position)
        _xdotool("click", 1 if button == Qt.MouseButton.LeftButton else 3)
    else:
        QTest.mouseClick(widget, button, pos=position)


def on_canvas(x, y):
    """The widget and the position in it of a point in the canvas's CRS."""
    canvas = iface.mapCanvas()
    pixel = canvas.getCoordinateTransform().transform(QgsPointXY(x, y))
    return canvas.viewport(), QPoint(round(pixel.x()), round(pixel.y()))


def key(name):
    """Press a key, named as X names it, wherever the focus is."""
    if _USES_XDOTOOL:
        _xdotool("key", name)
    else:
        QTest.keyClick(QApplication.focusWidget(), _KEYS.get(name, name))


def fill_in(widget, text):
    """Replace the text of a box."""
    widget.setFocus()
    if _USES_XDOTOOL:
        click(widget)
        _xdotool("key", "ctrl+a")
        _xdotool("type", "--", text)
    else:
        QTest.keyClick(widget, "a", Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(widget, text)


def pick(combo_box, start_of_text):
    """Choose an entry of a list with the keyboard."""
    index = combo_box.findText(start_of_text, Qt.MatchFlag.MatchStartsWith)
    assert index >= 0, start_of_text
    arrow = Qt.Key.Key_Down if index > combo_box.currentIndex() else Qt.Key.Key_Up
    combo_box.setFocus()
    for _ in range(abs(index - combo_box.currentIndex())):
        if _USES_XDOTOOL:
            _xdotool("key", "Down" if arrow == Qt.Key.Key_Down else "Up")
        else:
            QTest.keyClick(combo_box, arrow)
    assert combo_box.currentIndex() == index


@contextmanager
def in_dialog(act):
    """Call `act` with the dialog that opens, and then press Enter in it."""
    handled = []

    def look():
        dialog = QApplication.activeModalWidget()
        if dialog is None or handled:
            return
        handled.append(dialog)
        try:
            dialog.activateWindow()
            QTest.qWaitForWindowActive(dialog)
            act(dialog)
            QTest.keyClick(dialog, Qt.Key.Key_Return)
        except Exception:
            dialog.reject()
            raise

    timer = QTimer(interval=20, timeout=look)
    timer.start()
    try:
        yield
    finally:
        timer.stop()
    assert handled, "no dialog opened"
    iface.mainWindow().activateWindow()  # No window manager does it.
    QTest.qWaitForWindowActive(iface.mainWindow())


def typing(text):
    """Type a text into the dialog that opens, and press Enter."""
    return in_dialog(lambda dialog: fill_in(dialog.findChild(QLineEdit), text))


def choosing(path):
    """Give a path to the file dialog that opens, and press Enter."""

    def choose(dialog):
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        assert dialog.selectedFiles() == [str(path)]

    return in_dialog(choose)
