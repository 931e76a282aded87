"""Step 5: drawing a random sample, labelling it, and the accuracy and hectares that it gives."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsMapLayerProxyModel, QgsProject, QgsRasterLayer
from qgis.gui import QgsCheckableComboBox, QgsFieldComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QComboBox, QLabel, QSpinBox

from . import files, own_layers
from .job import Outcome
from .labelling import CLASS_FIELD
from .step import Step, Workspace
from .stepper import Walk
from .validation import Validation
from .widgets import (
    BOLD,
    NOTICE,
    FigureTable,
    PlainLabel,
    button,
    chosen_id,
    confirm,
    fill_column,
    form,
    layer_list,
    narrow,
    row,
)

_MOST_DATES_TICKED = 4
_NEW_SAMPLE_QUESTION = (
    "The sample that you have labelled also serves for later maps of this scene. "
    "Its file stays, but the panel would use only the new one.\n\nDraw a new sample?"
)


class ValidateStep(Step):
    """It works on the panel's own map, or on another, such as a map of change."""

    title = "Validate"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._figures: dict[str, Any] = {}
        kinds = QgsMapLayerProxyModel.Filter
        self.map = layer_list(kinds.RasterLayer, "The panel's map")
        self.dates = narrow(QgsCheckableComboBox())
        self.dates.setToolTip("For a map of change, tick the scenes to see side by side.")
        self._dates_row = form({"Dates": self.dates})
        self.districts = layer_list(kinds.PolygonLayer, "None")
        self.district_field = narrow(QgsFieldComboBox())
        self.district_field.setAllowEmptyFieldName(True)
        self.district_field.setToolTip("If it is empty, the likeliest field is taken.")
        self.count = QSpinBox(minimum=1, maximum=100_000, value=300, singleStep=10)
        self.draw_button = button("Draw a sample", self._draw)
        self.label_button = button("Label the sample", self._label)
        self.assess_button = button("Assess", self._assess)
        self.zone = narrow(QComboBox())
        self.accuracy = PlainLabel(style=BOLD)
        self.table = FigureTable()
        self.warnings = PlainLabel(style=NOTICE)
        self.notes = PlainLabel()
        rows = {
            "Map": self.map,
            "Districts": row(self.districts, QLabel("Named by"), self.district_field),
            "Points": row(self.count, self.draw_button),
        }
        rows["Districts"].layout().setStretchFactor(self.district_field, 1)
        fill_column(
            self,
            form(rows),
            self._dates_row,
            row(self.label_button, self.assess_button),
            self.zone,
            self.accuracy,
            self.table,
            self.warnings,
            self.notes,
        ).addStretch(1)

        # Only a choice by the user counts. A list also moves on by itself when its layer goes.
        self.map.activated.connect(self._remember)
        self.districts.activated.connect(self._remember)
        self.district_field.activated.connect(self._remember)
        self.zone.activated.connect(self._show_figures)

    def refresh(self) -> None:
        project = QgsProject.instance()
        choices = self._state.choices
        self.map.setLayer(project.mapLayer(choices.other_map_id))
        self.districts.setLayer(project.mapLayer(choices.districts_id))
        self.district_field.setLayer(self.districts.currentLayer())
        self.district_field.setField(choices.district_field)

        validation = Validation.of(self._work)
        can_run = validation is not None and self._work.can_run
        point_count = len(validation.answers) if validation else 0
        answered_count = validation.answered_count if validation else 0
        self._offer_dates(validation)
        self.draw_button.setEnabled(can_run)
        self.label_button.setEnabled(can_run and point_count > 0)
        self.assess_button.setEnabled(can_run and answered_count > 0)
        progress = f" ({answered_count} of {point_count} done)" if point_count else ""
        self.label_button.setText(f"Label the sample{progress}")
        self._show_result(validation.result() if validation else None)

    def _remember(self, *_: object) -> None:
        districts_id = chosen_id(self.districts)
        is_same_layer = districts_id == self._state.choices.districts_id
        self._state.choose(
            other_map_id=chosen_id(self.map),
            districts_id=districts_id,
            district_field=self.district_field.currentField() if is_same_layer else "",
        )
        self.refresh()

    def _offer_dates(self, validation: Validation | None) -> None:
        """The project's scenes are offered by name, which mostly is the order of their dates."""
        self._dates_row.setVisible(validation is not None and not validation.is_own_map)
        scenes = [
            layer
            for layer in QgsProject.instance().mapLayers().values()
            if isinstance(layer, QgsRasterLayer) and layer.bandCount() > 1
        ]
        scenes.sort(key=lambda scene: scene.name())
        offered = [self.dates.itemData(index) for index in range(self.dates.count())]
        if offered == [scene.id() for scene in scenes]:
            return
        self.dates.clear()
        for index, scene in enumerate(scenes):
            is_ticked = len(scenes) > 1 and index < _MOST_DATES_TICKED
            self.dates.addItem(scene.name(), scene.id())
            state = Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked
            self.dates.setItemCheckState(index, state)

    def _draw(self) -> None:
        validation: Any = Validation.of(self._work)
        if validation.answered_count and not confirm(self, _NEW_SAMPLE_QUESTION):
            return
        self._work.old_maps.keep(validation.map_file)
        path = files.next_numbered(validation.stem, ".gpkg")

        def drawn(outcome: Outcome) -> None:
            own_layers.show_points(path, path.stem, role="sample")
            self._work.say("\n".join(outcome.warnings))
            self.refresh()

        parameters = {"COUNT": self.count.value(), "OUTPUT": str(path)}
        self._work.job.run("sample", validation.map_parameters() | parameters, drawn)

    def _label(self) -> None:
        validation: Any = Validation.of(self._work)
        path = validation.sample_file
        dates = []
        if not validation.is_own_map:
            dates = list(map(QgsProject.instance().mapLayer, self.dates.checkedItemsData()))
        walk = Walk(
            title="Sample point",
            layer_id=own_layers.show_points(path, path.stem, role="sample").id(),
            point_ids=list(validation.answers),
            start=validation.resume_at(),
            field=CLASS_FIELD,
            classes=validation.classes(),
            raster_id=validation.map_layer.id(),
            hidden_ids=[*validation.result_layer_ids(), self._state.choices.labels_id],
            ended=self._labelled,
            dates=tuple(date for date in dates if date is not None),
        )
        self._work.stepper.start(walk)

    def _labelled(self, reached_end: bool) -> None:
        self.refresh()
        if reached_end and self.assess_button.isEnabled():
            self._assess()

    def _assess(self) -> None:
        validation: Any = Validation.of(self._work)
        self._work.old_maps.keep(validation.map_file)
        inputs = validation.inputs()

        def assessed(outcome: Outcome) -> None:
            validation.save_result(inputs, outcome)
            self.changed.emit()

        parameters = {"OUTPUT": str(validation.report_file), "OVERWRITE": True}
        self._work.job.run("assess", validation.assess_parameters() | parameters, assessed)

    def _show_result(self, result: dict[str, Any] | None) -> None:
        result = result or {"figures": {}, "warnings": [], "notes": []}
        self.warnings.say("\n".join(result["warnings"]))
        self.notes.say(" ".join(result["notes"]))
        if result["figures"] != self._figures:
            self._figures = result["figures"]
            self.zone.clear()
            self.zone.addItem("The whole map")
            self.zone.addItems([zone["zone"] for zone in self._figures.get("zones", [])])
        self.zone.setVisible(self.zone.count() > 1)
        self._show_figures()

    def _show_figures(self, *_: object) -> None:
        parts = [self._figures, *self._figures.get("zones", [])]
        weighted = parts[max(self.zone.currentIndex(), 0)].get("area_weighted")
        if not weighted:
            self.accuracy.say("No labelled point counts here." if self._figures else "")
            self.table.show_rows([])
            return
        accuracy, interval = _with_interval(weighted, "overall_accuracy", ".0%")
        self.accuracy.say(f"Accuracy: {accuracy} (95% interval {interval or 'unknown'})")
        rows = [["Class", "Hectares", "User's", "Producer's"]]
        for land in weighted["classes"]:
            cells = [
                _with_interval(land, "hectares", ",.0f"),
                _with_interval(land, "users_accuracy", ".0%"),
                _with_interval(land, "producers_accuracy", ".0%"),
            ]
            rows.append([land["name"], *("\n".join(cell) for cell in cells)])
        self.table.show_rows(rows)


def _with_interval(figures: dict[str, Any], name: str, style: str) -> tuple[str, str]:
    """Return one of the figures of `assess` and its 95% interval, as texts."""
    if figures[name] is None:
        return "–", ""
    value = format(figures[name], style)
    low = figures[f"{name}_low_95"]
    high = figures[f"{name}_high_95"]
    if low is None or high is None:
        return value, ""
    return value, f"{low:{style}}–{high:{style}}"
