"""Step 6: the reports, the districts with their figures, and the map to hand over or print."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from qgis.core import QgsFillSymbol, QgsRasterLayer, QgsSingleSymbolRenderer, QgsVectorLayer
from qgis.PyQt.QtWidgets import QFileDialog

from . import files, map_layer, own_layers, print_layout
from .job import Outcome
from .step import Step, Workspace, open_in_browser
from .validation import Validation
from .widgets import PlainLabel, button, fill_column, row

# The endings of the files that go with a map. The first follow its stem, the others its whole name.
_AFTER_STEM = (".qml", ".html", "-accuracy.html")
_AFTER_NAME = (".aux.xml", ".trained.json")


class DeliverStep(Step):
    """It works on the map that is chosen in step 5."""

    title = "Deliver"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.status = PlainLabel()
        self.report_button = button("Map report", self._open_report)
        self.accuracy_button = button("Accuracy report", self._open_accuracy)
        self.districts_button = button(
            "Add the districts with their figures", self._add_districts, "Choose them in step 5."
        )
        self.save_button = button(
            "Save the map as…", self._save, "Copy it, with its legend and its reports."
        )
        self.layout_button = button("Print layout", self._open_layout)
        fill_column(
            self,
            self.status,
            row(self.report_button, self.accuracy_button),
            self.districts_button,
            row(self.save_button, self.layout_button),
        ).addStretch(1)

    def refresh(self) -> None:
        validation = Validation.of(self._work)
        self.setEnabled(validation is not None and not self._work.job.busy)
        if validation is None:
            self.status.say("Press Map to make a map.")
            return
        is_validated = validation.result() is not None
        if is_validated:
            self.status.say(f"{validation.map_file.name} has been validated.")
        else:
            self.status.say(
                f"{validation.map_file.name} has not been validated, so its hectares are only "
                "as mapped. For an accuracy and intervals, go to step 5."
            )
        self.report_button.setEnabled(validation.map_file.with_suffix(".html").is_file())
        self.accuracy_button.setEnabled(is_validated)
        self.districts_button.setEnabled("ZONES" in validation.map_parameters())

    def _kept_map(self) -> Any:
        """Return the validation of the map, which is never deleted once it is delivered."""
        validation: Any = Validation.of(self._work)
        self._work.old_maps.keep(validation.map_file)
        return validation

    def _open_report(self) -> None:
        open_in_browser(self._kept_map().map_file.with_suffix(".html"))

    def _open_accuracy(self) -> None:
        open_in_browser(self._kept_map().report_file)

    def _add_districts(self) -> None:
        validation = self._kept_map()
        map_file = validation.map_file
        path = files.next_numbered(map_file.with_name(f"{map_file.stem}-districts"), ".gpkg")

        def add(outcome: Outcome) -> None:
            layer = QgsVectorLayer(str(path), f"Districts of {map_file.stem}")
            outline = QgsFillSymbol.createSimple({"style": "no", "outline_width": "0.5"})
            layer.setRenderer(QgsSingleSymbolRenderer(outline))
            self._work.iface.setActiveLayer(own_layers.add_on_top(layer, role="districts"))
            self._work.say(f"The figures are in the attribute table of “{layer.name()}”.")

        output = {"OUTPUT": str(path)}
        if validation.result() is None:
            self._work.job.run("areas", validation.map_parameters() | output, add)
        else:
            self._work.job.run("assess", validation.assess_parameters() | output, add)

    def _save(self) -> None:
        validation = self._kept_map()
        name, _ = QFileDialog.getSaveFileName(
            self,
            "Save the map",
            str(validation.stem.with_name("Land cover.tif")),
            "*.tif",
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if not name:
            return
        new_stem = name.removesuffix(".tif")
        old_stem = validation.map_file.with_suffix("")
        copies = {validation.map_file: Path(f"{new_stem}.tif")}
        for ending in _AFTER_STEM:
            copies[Path(f"{old_stem}{ending}")] = Path(f"{new_stem}{ending}")
        for ending in _AFTER_NAME:
            copies[Path(f"{validation.map_file}{ending}")] = Path(f"{new_stem}.tif{ending}")
        if validation.result() is None:  # Any report is of other answers.
            del copies[validation.report_file]
        for copy in copies.values():
            if copy.exists():
                self._work.say(f"{copy} exists. Choose another name.")
                return
        try:
            for original, copy in copies.items():
                if original.is_file():
                    shutil.copyfile(original, copy)
        except OSError as error:
            self._work.say(f"The map could not be saved: {error}")
            return
        validation.map_layer.saveNamedStyle(f"{new_stem}.qml")
        layer = QgsRasterLayer(f"{new_stem}.tif", Path(new_stem).name)
        map_layer.list_only_classes(own_layers.add_on_top(layer, role="saved map"))

    def _open_layout(self) -> None:
        """The layout gets a layer of its own, since the panel's layer changes with each map."""
        validation = self._kept_map()
        layer = validation.map_layer.clone()
        layer.setName("Land cover" if validation.is_own_map else validation.map_layer.name())
        own_layers.add_on_top(layer, role="printed map")
        self._work.iface.openLayoutDesigner(print_layout.add_layout(layer))
