"""Changes to labels that are saved at once, and can still be undone afterwards."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from qgis.core import QgsFeature, QgsVectorLayer


class EditError(Exception):
    """A layer could not be changed. The message is for the user."""


class Change(NamedTuple):
    """One feature before and after. An added one has no `old`, and a deleted one has no `new`."""

    old: QgsFeature | None
    new: QgsFeature | None


def changed(feature: QgsFeature, attributes: dict[int, Any]) -> Change:
    """Return the change that gives a feature these attributes, by the index of their field."""
    new = QgsFeature(feature)
    for index, value in attributes.items():
        new.setAttribute(index, value)
    return Change(feature, new)


def start_editing(layer: QgsVectorLayer) -> None:
    """Make a layer editable, or raise an `EditError`."""
    if not (layer.isEditable() or layer.startEditing()):
        raise EditError(
            f"“{layer.name()}” cannot be edited. Export it as a GeoPackage, and choose that."
        )


def apply(layer: QgsVectorLayer, changes: list[Change]) -> None:
    """Make the changes and save them. If the layer has unsaved edits, they join those instead."""
    if not changes:
        return
    was_editable = layer.isEditable()
    had_unsaved_edits = layer.isModified()
    start_editing(layer)
    layer.beginEditCommand("Landcover")
    for old, new in changes:
        if old is None:
            layer.addFeature(QgsFeature(new))
        elif new is None:
            layer.deleteFeature(old.id())
        else:
            for index, value in enumerate(new.attributes()):
                if value != old[index]:
                    layer.changeAttributeValue(old.id(), index, value)
    layer.endEditCommand()
    layer.triggerRepaint()
    if not had_unsaved_edits and not layer.commitChanges(not was_editable):
        reasons = " ".join(" ".join(layer.commitErrors()).split())
        layer.rollBack()
        raise EditError(f"“{layer.name()}” could not be saved. {reasons}")


def revert(layer: QgsVectorLayer, changes: list[Change], field: str) -> None:
    """Take changes back. A label that has been moved or given another class since is left alone.

    Ids change when a layer is saved, so a label is found again by its place and its class `field`.
    """

    def identity(feature: QgsFeature) -> tuple[str, str]:
        return feature.geometry().boundingBox().toString(7), str(feature[field])

    present = defaultdict(list)
    for feature in layer.getFeatures():
        present[identity(feature)].append(feature)
    reversed_changes = []
    for old, new in changes:
        if new is None:
            reversed_changes.append(Change(None, old))
        elif present[identity(new)]:
            feature = present[identity(new)].pop()
            if old is None:
                reversed_changes.append(Change(feature, None))
            else:
                values = enumerate(old.attributes())
                earlier = {index: value for index, value in values if value != new[index]}
                reversed_changes.append(changed(feature, earlier))
    apply(layer, reversed_changes)
