"""Carrying each class's code, name and colour between the panel, the map layer and the command."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import QgsPalettedRasterRenderer, QgsRasterLayer
from qgis.PyQt.QtGui import QColor

from .spelling import spelling
from .state import LandClass, Run

_LEGEND_SETTING = re.compile(rb"^[^\w#\n]*legend\b", re.MULTILINE)


def palette_of(layer: QgsRasterLayer | None) -> dict[int, QgsPalettedRasterRenderer.Class]:
    """Return the entries of a map layer's legend by code. It has none in another kind of style."""
    if layer is None or not isinstance(layer.renderer(), QgsPalettedRasterRenderer):
        return {}
    return {int(entry.value): entry for entry in layer.renderer().classes()}


def set_palette(layer: QgsRasterLayer, entries: list[QgsPalettedRasterRenderer.Class]) -> None:
    """Give a map layer another legend."""
    renderer = QgsPalettedRasterRenderer(layer.dataProvider(), 1, entries)
    renderer.setOpacity(layer.opacity())
    layer.setRenderer(renderer)
    layer.triggerRepaint()


def mapped_classes(run: Run) -> list[dict[str, Any]]:
    """Return the `code`, `name` and `colour` of each class in the file of a run's map."""
    if run.classes:
        return run.classes
    layer = QgsRasterLayer(run.map_file)  # Release 0.2.0 did not keep them with the run.
    return [
        {"code": code, "name": entry.label, "colour": entry.color.name()}
        for code, entry in palette_of(layer).items()
    ]


def with_codes(classes: list[LandClass], mapped: list[dict[str, Any]]) -> list[LandClass]:
    """Give each class without a code the code, name and colour that it has in a map, if any."""
    taken = {land.code for land in classes}
    free = [entry for entry in mapped if entry["code"] not in taken]
    entry_of = {spelling(entry["code"]): entry for entry in free}
    entry_of |= {spelling(entry["name"]): entry for entry in free}
    coded = []
    for land in classes:
        entry = entry_of.get(spelling(land.title)) or entry_of.get(spelling(land.value))
        if land.code is None and entry is not None and entry["code"] not in taken:
            taken.add(entry["code"])
            land = replace(land, has_fixed_colour=True, **entry)
        coded.append(land)
    return coded


def as_in_layer(classes: list[LandClass], layer: QgsRasterLayer | None) -> list[LandClass]:
    """Return the classes with the names and colours that the user gave them in the map layer."""
    palette = palette_of(layer)
    updated = []
    for land in classes:
        if land.code in palette:
            entry = palette[land.code]
            land = replace(renamed(land, entry.label.strip()), colour=entry.color.name())
        updated.append(land)
    return updated


def show_in_layer(classes: list[LandClass], layer: QgsRasterLayer | None) -> None:
    """Give the map layer the names and colours of the classes."""
    palette = palette_of(layer)
    if not palette:
        return
    for land in classes:
        if land.code in palette:
            colour = QColor(land.colour)
            colour.setAlpha(palette[land.code].color.alpha())
            palette[land.code] = QgsPalettedRasterRenderer.Class(land.code, colour, land.title)
    set_palette(layer, list(palette.values()))


def renamed(land: LandClass, name: str) -> LandClass:
    """Return a class under another name. It remembers the old one, which a sample may hold."""
    if name in ("", land.title):
        return land
    return replace(land, name=name, former_names=[*land.former_names, land.title])


def as_setting(classes: list[LandClass]) -> str:
    """Return the value for `--set` that fixes what is known of the classes, as one line of TOML."""
    entries = []
    for land in classes:
        known = []
        if land.code is not None:
            known.append(f"code = {land.code}")
        if land.name:
            known.append(f"name = {_quoted(land.name)}")
        if land.has_fixed_colour and land.colour:
            known.append(f"colour = {_quoted(land.colour)}")
        if known:
            entries.append(f"{_quoted(spelling(land.value))} = {{{', '.join(known)}}}")
    if not entries:
        return ""
    return "legend={" + ", ".join(entries) + "}"


def is_in_settings(options: dict[str, Any]) -> bool:
    """Tell whether the user gives a legend under Settings or in the Settings file."""
    if _LEGEND_SETTING.search(options.get("SET", "").encode()):
        return True
    file = Path(options.get("CONFIG", ""))
    return file.is_file() and bool(_LEGEND_SETTING.search(file.read_bytes()))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML reads a JSON string.
