"""Styles for the rasters that the command writes without one."""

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
    if not set(colours) <= set(bands):
        return
    numbers = [bands.index(colour) + 1 for colour in colours]
    layer.setRenderer(QgsMultiBandColorRenderer(layer.dataProvider(), *numbers))
    layer.setContrastEnhancement(_STRETCH, QgsRasterMinMaxOrigin.Limits.CumulativeCut)


def first_probability(layer: QgsRasterLayer) -> None:
    """Show the first class's probability, from black at 0 to white at 1."""
    stretch = QgsContrastEnhancement(layer.dataProvider().dataType(1))
    stretch.setContrastEnhancementAlgorithm(_STRETCH)
    stretch.setMinimumValue(0)
    stretch.setMaximumValue(1)
    renderer = QgsSingleBandGrayRenderer(layer.dataProvider(), 1)
    renderer.setContrastEnhancement(stretch)
    layer.setRenderer(renderer)
