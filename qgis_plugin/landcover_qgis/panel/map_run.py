"""One press of Map: what the algorithm `classify` is given, and what is kept of its results."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import QgsFeature, QgsVectorLayer

from ..snapshot import feature_numbers
from . import answers, files, legend
from .classes import Classes
from .job import Outcome
from .options_box import as_parameters
from .state import LandClass, ProjectState, Run

_LEGEND_FROM_SETTINGS = (
    "Your settings give a legend, so the names and colours that you changed were not kept. "
    "Change them in the settings, or take the legend out of the settings."
)
_SHOWN_COLUMNS = ("Class", "Producer's", "User's", "Hectares")


class MapRun:
    """A map that is being made from what is chosen now.

    Each map gets new files in `folder`. So the map on the screen is never written over, and a run
    that fails loses nothing.
    """

    def __init__(self, state: ProjectState, classes: Classes, folder: Path) -> None:
        scene: Any = state.scene()
        answered = classes.answers()
        self._last = state.last_run()
        self._run = Run(
            choices=state.choices,
            scene_source=scene.source(),
            map_file=str(files.next_numbered(folder / "map", ".tif")),
            map_layer_id=self._last.map_layer_id if self._last else "",
            seen_points=answers.count_seen(answered),
        )
        self._classes = classes.listed
        # The command would warn of a class that has no label.
        self._fixed_classes = [land for land in classes.listed if classes.count(land)]
        self._warnings: list[str] = []
        if legend.is_in_settings(state.choices.options):
            self._fixed_classes = []
            if self._last and _has_edits(classes.listed, self._last):
                self._warnings.append(_LEGEND_FROM_SETTINGS)

        # Ids change when edits are saved, so a label to check is found again by its geometry.
        self._labels = _by_number(state.labels())
        self._answers: dict[int, QgsFeature] = {}
        self._answers_file: Path | None = None
        if self._run.seen_points:
            self._answers = _by_number(answered)
            self._answers_file = answers.copy_for_command(answered)

    def parameters(self, search_afresh: bool) -> dict[str, Any]:
        """Return the parameters of `classify`. It trains like the last model where it can."""
        run = self._run
        labels = [run.choices.labels_id]
        if self._answers_file is not None:
            labels.append(str(self._answers_file))
        parameters = as_parameters(run.choices.options) | {
            "SCENE": run.choices.scene_id,
            "LABELS": labels,
            "FIELD": run.choices.class_field,
            "OUTPUT": run.map_file,
            "SAVE_MODEL": str(run.model_file),
            "CONFIDENCE": str(run.confidence_file),
            "SUGGEST": str(run.suggestions_file),
        }
        parameters["SET"] = [parameters.get("SET"), legend.as_setting(self._fixed_classes)]
        if self._last and not search_afresh and self._only_labels_differ(self._last):
            parameters["LIKE"] = str(self._last.model_file)
        return parameters

    def finish(self, outcome: Outcome) -> tuple[Run, list[LandClass]]:
        """Return the run to keep, and the classes with the codes that they now have."""
        figures = outcome.figures
        comparison = figures.get("comparison") or {}
        score = {
            "text": figures["score_text"],
            "method": figures["score_method"],
            "comparison": comparison.get("text", ""),
            "accuracy": figures.get("map_accuracy"),
            "table": _shown_columns(outcome.tables[0]),
            "doubts": [self._located(doubt) for doubt in figures["doubtful"]],
            "warnings": self._naming_answers([*outcome.warnings, *self._warnings]),
            "notes": self._naming_answers(outcome.notes),
        }
        mapped = [
            {key: land[key] for key in ("code", "name", "colour")} for land in figures["classes"]
        ]
        mapped_codes = [land["code"] for land in mapped]
        classes = []
        for land in self._classes:
            keeps_code = land in self._fixed_classes and land.code in mapped_codes
            classes.append(land if keeps_code else replace(land, code=None))
        return replace(self._run, classes=mapped, score=score), legend.with_codes(classes, mapped)

    def _located(self, doubt: dict[str, Any]) -> dict[str, Any]:
        """Add the label's geometry. With two label files, the command numbers it `FILE:NUMBER`."""
        file_name, _, number = str(doubt["feature"]).rpartition(":")
        is_answer = self._answers_file is not None and file_name == self._answers_file.name
        features = self._answers if is_answer else self._labels
        wkb = bytes(features[int(number)].geometry().asWkb()).hex()
        return doubt | {"feature": int(number), "is_answer": is_answer, "wkb": wkb}

    def _naming_answers(self, texts: list[str]) -> list[str]:
        if self._answers_file is None:
            return texts
        return [text.replace(str(self._answers_file), "“Answered points”") for text in texts]

    def _only_labels_differ(self, last: Run) -> bool:
        choices = self._run.choices
        return (
            last.model_file.is_file()
            and Path(last.scene_source) == Path(self._run.scene_source)
            and last.choices.class_field == choices.class_field
            and last.choices.options == choices.options
        )


def _by_number(layer: QgsVectorLayer) -> dict[int, QgsFeature]:
    features = {feature.id(): feature for feature in layer.getFeatures()}
    return {number: features[key] for key, number in feature_numbers(features).items()}


def _has_edits(classes: list[LandClass], last: Run) -> bool:
    """Tell whether a mapped class was renamed or recoloured after the `last` map."""
    mapped = legend.mapped_classes(last)
    return any(
        {"code": land.code, "name": land.name, "colour": land.colour} not in mapped
        for land in classes
        if land.code is not None
    )


def _shown_columns(table: list[list[str]]) -> list[list[str]]:
    shown = [index for index, title in enumerate(table[0]) if title in _SHOWN_COLUMNS]
    return [[row[index] for index in shown] for row in table]
