"""Styles for scenes, and for the other rasters that the command writes without one."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import (
    QgsContrastEnhancement,
    QgsMultiBandColorRenderer,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
    QgsSingleBandGrayRenderer,
)

_STRETCH = QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum


def natural_colour(layer: QgsRasterLayer, bands: Sequence[str]) -> None:
    """Show a stack whose bands have these names in natural colour, if it has the three colours."""
    colours = ("red", "green", "blue")  # Of several seasons, the first has these plain names.
    if set(colours) <= set(bands):
        show_bands(layer, [bands.index(colour) + 1 for colour in colours])


def show_bands(layer: QgsRasterLayer, numbers: Sequence[int]) -> None:
    """Show three bands as red, green and blue, stretched from the 2nd to the 98th percentile."""
    renderer = QgsMultiBandColorRenderer(layer.dataProvider(), *numbers)
    renderer.setOpacity(layer.opacity())
    layer.setRenderer(renderer)
    layer.setContrastEnhancement(_STRETCH, QgsRasterMinMaxOrigin.Limits.CumulativeCut)
    layer.triggerRepaint()


def first_probability(layer: QgsRasterLayer) -> None:
    """Show the first class's probability, from black at 0 to white at 1."""
    stretch = QgsContrastEnhancement(layer.dataProvider().dataType(1))
    stretch.setContrastEnhancementAlgorithm(_STRETCH)
    stretch.setMinimumValue(0)
    stretch.setMaximumValue(1)
    renderer = QgsSingleBandGrayRenderer(layer.dataProvider(), 1)
    renderer.setContrastEnhancement(stretch)
    layer.setRenderer(renderer)
