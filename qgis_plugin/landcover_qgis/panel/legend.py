"""Carrying each class's code, name and colour from one map to the next.

A class is a dictionary of `code`, `name`, `colour` and `label`. The `label` is what the label layer
calls it, and stays the same when the user renames the class in the map layer.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from qgis.core import QgsPalettedRasterRenderer, QgsProject, QgsRasterLayer

from .state import Run

_LEGEND_SETTING = re.compile(rb"^[^\w#\n]*legend\b", re.MULTILINE)


def palette_of(layer: QgsRasterLayer | None) -> dict[int, QgsPalettedRasterRenderer.Class]:
    """Return the entries of a map layer's legend by code. It has none in another kind of style."""
    if layer is None or not isinstance(layer.renderer(), QgsPalettedRasterRenderer):
        return {}
    return {int(entry.value): entry for entry in layer.renderer().classes()}


def current_classes(run: Run | None, class_field: str) -> list[dict[str, Any]]:
    """Return the classes of a run, with the names and colours that its map layer has now.

    There are none if the run took its classes from another field than `class_field`.
    """
    if run is None or run.choices.class_field != class_field:
        return []
    palette = palette_of(QgsProject.instance().mapLayer(run.map_layer_id))
    classes = []
    for land in run.classes or _classes_in_file(run.map_file):
        entry = palette.get(land["code"])
        if entry is not None:
            name = entry.label.strip() or land["name"]
            land = land | {"name": name, "colour": entry.color.name()}
        classes.append(land)
    return classes


def find_class(classes: list[dict[str, Any]], value: Any) -> dict[str, Any] | None:
    """Return the class that a value of the class field stands for."""
    text = str(value).strip().casefold()
    for key in ("label", "name", "code"):
        for land in classes:
            if text == str(land[key]).casefold():
                return land
    return None


def without_removed(
    classes: list[dict[str, Any]], earlier_values: list[str], values: list[str]
) -> list[dict[str, Any]]:
    """Leave out the classes that had labels and now have none, as the command would warn of them.

    `earlier_values` and `values` are those of the class field at the last run and now.
    """
    labelled_before = [find_class(classes, value) for value in earlier_values]
    labelled_now = [find_class(classes, value) for value in values]
    return [land for land in classes if land in labelled_now or land not in labelled_before]


def as_setting(classes: list[dict[str, Any]]) -> str:
    """Return the value for `--set` that fixes these classes, as a TOML table on one line."""
    entries = [
        f"{_quoted(land['label'])} = {{code = {land['code']}, "
        f"name = {_quoted(land['name'])}, colour = {_quoted(land['colour'])}}}"
        for land in classes
    ]
    return "legend={" + ", ".join(entries) + "}"


def with_labels(
    mapped_classes: list[dict[str, Any]], fixed_classes: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return the `classes` of the command's JSON, each with its `label`.

    `fixed_classes` are those that the command was given through `as_setting`.
    """
    label_of = {land["code"]: land["label"] for land in fixed_classes}
    return [
        {
            "code": land["code"],
            "name": land["name"],
            "colour": land["colour"],
            "label": label_of.get(land["code"], land["name"]),
        }
        for land in mapped_classes
    ]


def is_in_settings(options: dict[str, Any]) -> bool:
    """Tell whether the user gives a legend under Settings or in the Settings file."""
    if _LEGEND_SETTING.search(options.get("SET", "").encode()):
        return True
    file = Path(options.get("CONFIG", ""))
    return file.is_file() and bool(_LEGEND_SETTING.search(file.read_bytes()))


def _classes_in_file(map_file: str) -> list[dict[str, Any]]:
    """Read the classes from a map's own style, for a run of release 0.2.0, which kept none."""
    layer = QgsRasterLayer(map_file)
    return [
        {"code": code, "name": entry.label, "colour": entry.color.name(), "label": entry.label}
        for code, entry in palette_of(layer).items()
    ]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML reads a JSON string.
