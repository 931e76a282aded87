"""Step 4: how good the map is, and the two ways to a better one: new points, and wrong labels."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateTransform,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QListWidget

from . import answers, files, map_layer
from .state import Run
from .step import Step, Workspace
from .stepper import Walk
from .widgets import BOLD, NOTICE, FigureTable, PlainLabel, button, fill_column, row

_MARGIN_IN_PIXELS = 25  # of the scene, on each side of a label to check
_OF_LABELS = "These accuracies are those of held-out labels, and not of the whole map."
_NO_ESTIMATE = "The map's accuracy is not yet estimated. For that, label suggested points."


class ImproveStep(Step):
    """It shows the last map of the chosen labels."""

    title = "Improve"
    round_ended = pyqtSignal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._shown_run: Any = object()
        self.estimate = PlainLabel(style=BOLD)
        self.rounds = PlainLabel()
        self.points_button = button(
            "Label suggested points", self._label_points, "At the end, a new map is made."
        )
        self.confidence = QCheckBox("Show confidence", toolTip="The map is least sure where red.")
        self.confidence.clicked.connect(self._toggle_confidence)
        self.search_afresh = QCheckBox("Search afresh")
        self.search_afresh.setToolTip(
            "The next map chooses its features again. It is slower, and is not compared with this."
        )
        self.warnings = PlainLabel(style=NOTICE)
        self.table = FigureTable()
        self.notes = PlainLabel()
        self.score = PlainLabel()
        self.comparison = PlainLabel()
        self.doubts_title = PlainLabel(style=BOLD)
        self.doubts = QListWidget()
        self.doubts.setFixedHeight(4 * self.fontMetrics().height())
        self.doubts.itemClicked.connect(self._go_to_label)
        self.doubts.itemActivated.connect(self._go_to_label)
        fill_column(
            self,
            self.estimate,
            self.rounds,
            self.points_button,
            row(self.confidence, self.search_afresh),
            self.warnings,
            self.table,
            self.notes,
            self.comparison,
            self.score,
            self.doubts_title,
            self.doubts,
        ).addStretch(1)

    def restore(self) -> None:
        self.search_afresh.setChecked(False)

    def refresh(self) -> None:
        run = self._state.last_run()
        points = answers.open_round(self._work.classes.answers())
        seen_count = sum(point[answers.SEEN] for point in points)
        if seen_count:
            self.points_button.setText(f"Carry on at point {seen_count + 1} of {len(points)}")
        else:
            self.points_button.setText("Label suggested points")
        has_points = bool(points) or self._has_new_suggestions(run)
        self.points_button.setEnabled(
            has_points and self._work.can_run and self._state.scene() is not None
        )
        self.search_afresh.setEnabled(run is not None)
        self.confidence.setEnabled(run is not None and run.confidence_file.is_file())
        self.confidence.setChecked(run is not None and map_layer.confidence_layer(run) is not None)
        if run is not self._shown_run:
            self._shown_run = run
            self._show_score(run.score if run else {})

    def _has_new_suggestions(self, run: Run | None) -> bool:
        """Those of a map have been used once more points are seen than it was made with."""
        if run is None or not run.suggestions_file.is_file():
            return False
        return (
            run.choices.class_field == self._state.choices.class_field
            and run.seen_points >= answers.count_seen(self._work.classes.answers())
        )

    def _show_score(self, score: dict[str, Any]) -> None:
        accuracy = score.get("accuracy")
        if accuracy:
            self.estimate.say(
                f"Estimated accuracy: {accuracy['estimate']:.0%} "
                f"(95% interval {accuracy['low_95']:.0%} to {accuracy['high_95']:.0%})"
            )
        else:
            self.estimate.say(_NO_ESTIMATE if score else "Press Map to make a map.")
        self.rounds.say(_describe_rounds(accuracy) if accuracy else "")
        self.warnings.say("\n".join(score.get("warnings", [])))
        self.table.show_rows(score.get("table", []))
        notes = score.get("notes", [])
        if self.table.columnCount() > 2 and score:
            notes = [_OF_LABELS, *notes]
        self.notes.say(" ".join(notes))
        self.comparison.say(score.get("comparison", ""))
        self.score.say("\n".join(filter(None, [score.get("text"), score.get("method")])))
        doubts = score.get("doubts", [])
        self.doubts.clear()
        for doubt in doubts:
            name = f"Point {doubt['feature']}" if doubt["is_answer"] else doubt["feature"]
            self.doubts.addItem(f"{name}: {doubt['labelled']}, looks like {doubt['mapped']}")
        self.doubts_title.say("Labels to check" if doubts else "")
        self.doubts.setVisible(bool(doubts))

    def _toggle_confidence(self) -> None:
        run: Any = self._state.last_run()
        layer = map_layer.confidence_layer(run)
        if self.confidence.isChecked():
            map_layer.show_confidence(run)
        elif layer is not None:
            QgsProject.instance().removeMapLayer(layer)
            self._work.iface.mapCanvas().refresh()

    def _label_points(self) -> None:
        run: Any = self._state.last_run()
        path: Any = files.answers_file(self._state.choices)
        suggestions = run.suggestions_file if self._has_new_suggestions(run) else None
        try:
            layer = answers.start_round(path, suggestions)
        except (QgsProcessingException, OSError) as error:
            self._work.say(str(error))
            return
        points = answers.open_round(layer)
        if not points:
            self._work.say("The map has no more points to suggest.")
            return
        start = [point[answers.SEEN] for point in points].index(0)
        point_ids = [point.id() for point in points]
        self._walk("Suggested point", layer, point_ids, start, is_round=True)

    def _walk(
        self, title: str, layer: QgsVectorLayer, point_ids: list[int], start: int, is_round: bool
    ) -> None:
        def ended(reached_end: bool) -> None:
            self._work.classes.refresh()
            if reached_end and is_round:
                self.round_ended.emit()

        choices = self._state.choices
        self._work.classes.colour_labels()
        walk = Walk(
            title=title,
            layer_id=layer.id(),
            point_ids=point_ids,
            start=start,
            field=choices.class_field,
            classes=self._work.classes.listed,
            raster_id=choices.scene_id,
            hidden_ids=[choices.labels_id, self._shown_run.map_layer_id if self._shown_run else ""],
            ended=ended,
            seen_field=answers.SEEN,
        )
        self._work.stepper.start(walk)

    def _go_to_label(self, *_: object) -> None:
        """Zoom to a label and select it, ready to be relabelled. An answer is asked for again."""
        doubt = self._shown_run.score["doubts"][self.doubts.currentRow()]
        labels = self._state.labels()
        scene = self._state.scene()
        if labels is None or scene is None or self._work.stepper.is_active:
            return
        if doubt["is_answer"]:
            path: Any = files.answers_file(self._state.choices)
            if path.is_file():
                layer = answers.start_round(path, suggestions_file=None)
                self._walk("Point to check", layer, [doubt["feature"]], 0, is_round=False)
            return
        geometry = QgsGeometry()
        geometry.fromWkb(bytes.fromhex(doubt["wkb"]))
        nearby = labels.getFeatures(geometry.boundingBox().buffered(1e-6))
        labels.selectByIds(
            [feature.id() for feature in nearby if feature.geometry().isGeosEqual(geometry)]
        )
        self._work.iface.setActiveLayer(labels)

        to_scene = QgsCoordinateTransform(labels.crs(), scene.crs(), QgsProject.instance())
        box = to_scene.transformBoundingBox(geometry.boundingBox())
        box.grow(_MARGIN_IN_PIXELS * scene.rasterUnitsPerPixelX())
        canvas = self._work.iface.mapCanvas()
        canvas.setReferencedExtent(QgsReferencedRectangle(box, scene.crs()))
        canvas.refresh()
        canvas.flashGeometries([geometry], labels.crs())


def _describe_rounds(accuracy: dict[str, Any]) -> str:
    estimates = [
        f"{entry['estimate']:.0%} after {entry['answered']}" for entry in accuracy["rounds"]
    ]
    verdict = "still helped" if accuracy["last_round_helped"] else "did not clearly help"
    return f"By round: {', '.join(estimates)} points. The last round {verdict}."
