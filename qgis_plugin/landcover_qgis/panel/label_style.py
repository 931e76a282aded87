"""Showing labels in the colours of their classes, without hiding the scene."""

from __future__ import annotations

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsExpression,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsMarkerSymbol,
    QgsPalLayerSettings,
    QgsRendererCategory,
    QgsSimpleLineSymbolLayer,
    QgsSymbol,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QApplication

from .spelling import spelling
from .state import LandClass

# It begins the expression of our style, and so tells that style from one of the user's own.
_EXPRESSION_START = "lower(trim(to_string("
_NO_COLOUR_YET = "#ffff00"


def is_coloured(layer: QgsVectorLayer) -> bool:
    """Tell whether a layer has the style of `colour_by_class`."""
    renderer = layer.renderer()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer):
        return False
    return renderer.classAttribute().startswith(_EXPRESSION_START)


def colour_by_class(
    layer: QgsVectorLayer, field: str, classes: list[LandClass], draws_others: bool = True
) -> None:
    """Colour a layer by its class `field`. Any style of the user's but a single symbol stays.

    With `draws_others`, features of no class are drawn too, in yellow.
    """
    renderer = layer.renderer()
    expression = _spelling_expression(field)
    wanted = [(spelling(land.value), land.title, land.colour or _NO_COLOUR_YET) for land in classes]
    if draws_others:
        wanted.append(("", "no class", _NO_COLOUR_YET))
    if is_coloured(layer):
        shown = [
            (category.value(), category.label(), category.symbol().color().name())
            for category in renderer.categories()
        ]
        if shown == wanted and renderer.classAttribute() == expression:
            return
    elif renderer is None or renderer.type() != "singleSymbol":
        return
    elif layer.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry:
        _add_captions(layer, field)
    categories = [
        QgsRendererCategory(value, _symbol(layer, colour), title) for value, title, colour in wanted
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer(expression, categories))
    layer.triggerRepaint()


def _spelling_expression(field: str) -> str:
    """Return `spelling` of a field, in the language of QGIS's expressions."""
    single_spaced = f"regexp_replace({QgsExpression.quotedColumnRef(field)}, '[[:space:]]+', ' ')"
    return f"{_EXPRESSION_START}regexp_replace({single_spaced}, '[. ]+$', ''))))"


def _symbol(layer: QgsVectorLayer, colour: str) -> QgsSymbol:
    """A black edge keeps a label in sight on a map of its own colour."""
    kind = layer.geometryType()
    if kind == QgsWkbTypes.GeometryType.PointGeometry:
        return QgsMarkerSymbol.createSimple({"color": colour, "outline_color": "black"})
    # A polygon gets only lines, since even an empty fill turns solid once it is selected.
    is_polygon = kind == QgsWkbTypes.GeometryType.PolygonGeometry
    symbol = QgsFillSymbol() if is_polygon else QgsLineSymbol()
    edge = QgsSimpleLineSymbolLayer(QColor("black"), 1.1)
    edge.setLocked(True)
    symbol.changeSymbolLayer(0, edge)
    symbol.appendSymbolLayer(QgsSimpleLineSymbolLayer(QColor(colour), 0.6))
    return symbol


def _add_captions(layer: QgsVectorLayer, field: str) -> None:
    """Write each polygon's class outside it. Captions of another field are the user's own."""
    if layer.labelsEnabled() and layer.labeling().settings().fieldName != field:
        return
    captions = QgsPalLayerSettings()
    captions.fieldName = field
    captions.placement = QgsPalLayerSettings.Placement.OutsidePolygons
    captions.dist = 1
    text_format = captions.format()
    # The default font of some builds is not installed, and QGIS would try to download it.
    text_format.setFont(QApplication.font())
    text_format.buffer().setEnabled(True)
    text_format.buffer().setSize(0.6)
    text_format.setSize(8)
    captions.setFormat(text_format)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(captions))
    layer.setLabelsEnabled(True)
