"""What QGIS loads: the Processing provider and, on a desktop, the panel with its button."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction

from . import process
from .algorithms import Provider
from .panel.state import ProjectState


class Plugin:
    """QGIS calls `initGui` and `unload`, and `qgis_process` calls `initProcessing`."""

    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Any = None
        self.state: Any = None
        self.panel: Any = None
        self.action: Any = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        # Its paths must follow a project that is saved elsewhere, also while the panel is closed.
        self.state = ProjectState()
        self.action = QAction(self.provider.icon(), "Landcover", self.iface.mainWindow())
        self.action.triggered.connect(self.show_panel)
        self.iface.addToolBarIcon(self.action)
        self.iface.rasterMenu().addAction(self.action)

    def show_panel(self) -> None:
        """Open the panel. It is built on first use, so that QGIS starts no more slowly."""
        from .panel.dock import Panel

        if self.panel is None:
            self.panel = Panel(self.iface, self.state)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.panel)
        self.panel.setUserVisible(True)

    def unload(self) -> None:
        if self.panel is not None:
            self.panel.shut_down()
            self.iface.removeDockWidget(self.panel)
            self.panel.deleteLater()
        process.stop_all()
        if self.action is not None:
            self.state.shut_down()
            self.iface.removeToolBarIcon(self.action)
            self.iface.rasterMenu().removeAction(self.action)
            self.action.deleteLater()
        QgsApplication.processingRegistry().removeProvider(self.provider)
        self.provider = self.state = self.panel = self.action = None
