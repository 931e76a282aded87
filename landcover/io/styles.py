"""Layer styles as QGIS reads them, in a `.qml` file, a GeoPackage or a project."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from landcover.legend import Legend

# Tells the styles written here from those that a user has saved.
STYLE_MARK = "<!-- Written by landcover -->"
QGIS_VERSION = "3.22.0"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CONFIDENCE_RAMP = {0: "#67001f", 40: "#d6404d", 70: "#fdc877", 100: "#ffffff"}


def add(parent: Element, path: str, text: object = None, /, **attributes: object) -> Element:
    """Nest the tags of `path`, such as "a/b", below `parent`. The last one gets the text and attributes."""
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.attrib.update({name: str(value) for name, value in attributes.items()})
    parent.text = None if text is None else str(text)
    return parent


def xml_text(root: Element) -> str:
    indent(root)
    return _NOT_IN_XML.sub("\ufffd", tostring(root, encoding="unicode")) + "\n"


def qml(style: Element) -> str:
    root = Element("qgis", version=QGIS_VERSION)
    root.append(style)
    return f"{STYLE_MARK}\n{xml_text(root)}"


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def class_style(legend: Legend) -> Element:
    pipe, renderer = _raster_style("paletted", band=1)
    palette = add(renderer, "colorPalette")
    for land in legend.classes:
        add(palette, "paletteEntry", value=land.code, color=land.colour, alpha=255, label=land.name)
    return pipe


def confidence_style() -> Element:
    pipe, renderer = _raster_style("singlebandpseudocolor", band=1, classificationMin=0, classificationMax=100)
    ramp = add(renderer, "rastershader/colorrampshader", colorRampType="INTERPOLATED", minimumValue=0, maximumValue=100)
    for percent, colour in _CONFIDENCE_RAMP.items():
        add(ramp, "item", value=percent, color=colour, alpha=255, label=f"{percent}%")
    return pipe


def composite_style(bands: Sequence[int], limits: Sequence[Sequence[float]]) -> Element:
    """Three bands, counted from 1, as red, green and blue, each stretched between its two `limits`."""
    channels = ("red", "green", "blue")
    numbers = {f"{channel}Band": band for channel, band in zip(channels, bands, strict=True)}
    pipe, renderer = _raster_style("multibandcolor", **numbers)
    for channel, (low, high) in zip(channels, limits, strict=True):
        stretch = add(renderer, f"{channel}ContrastEnhancement")
        add(stretch, "minValue", low)
        add(stretch, "maxValue", high)
        add(stretch, "algorithm", "StretchToMinimumMaximum")
    return pipe


def object_style(legend: Legend) -> Element:
    renderer = Element("renderer-v2", type="categorizedSymbol", attr="class_code")
    categories, symbols = add(renderer, "categories"), add(renderer, "symbols")
    for number, land in enumerate(legend.classes):
        add(categories, "category", symbol=number, value=land.code, label=land.name, render="true")
        # An edge of the fill's own colour hides the hairlines between neighbours.
        _symbol(symbols, number, "fill", color=land.colour, outline_color=land.colour, outline_width=0)
    return renderer


def outline_style(colour: str, millimetres: float) -> Element:
    renderer = Element("renderer-v2", type="singleSymbol")
    _symbol(add(renderer, "symbols"), 0, "fill", style="no", outline_color=colour, outline_width=millimetres)
    return renderer


def label_style(legend: Legend, points: bool) -> Element:
    """Labels in the colour of their `class`, with a heavy magenta edge where they are `doubtful`."""
    renderer = Element("renderer-v2", type="RuleRenderer")
    rules, symbols = add(renderer, "rules", key="labels"), add(renderer, "symbols")
    kind = "marker" if points else "fill"
    for number, land in enumerate(legend.classes):
        literal = land.name.replace("\\", "\\\\").replace("'", "''")
        add(rules, "rule", key=number, symbol=number, label=land.name, filter=f"\"class\" = '{literal}'")
        _symbol(symbols, number, kind, color=land.colour, outline_color="#000000", outline_width=0.3, size=2)
    add(rules, "rule", key="doubtful", symbol="doubtful", label="Doubtful", filter='"doubtful"')
    _symbol(symbols, "doubtful", kind, color="0,0,0,0", outline_color="#ff00ff", outline_width=0.8, size=3.6)
    return renderer


def drawing_style() -> list[Element]:
    """For labels being drawn: outlines that show their `class`, and a form that offers the names typed so far."""
    captions = Element("labeling", type="simple")
    text = add(captions, "settings/text-style", fieldName="class", fontSize=10, textColor="0,0,0,255")
    add(text, "text-buffer", bufferDraw=1, bufferSize=0.8, bufferColor="255,255,255,255")
    form = Element("fieldConfiguration")
    options = add(add(add(form, "field", name="class"), "editWidget", type="UniqueValues"), "config/Option", type="Map")
    add(options, "Option", name="Editable", type="bool", value="true")
    return [outline_style("#ffff00", 0.6), captions, form]


def _raster_style(kind: str, **attributes: object) -> tuple[Element, Element]:
    pipe = Element("pipe")
    return pipe, add(pipe, "rasterrenderer", type=kind, opacity=1, alphaBand=-1, **attributes)


def _symbol(symbols: Element, name: object, kind: str, **properties: object) -> None:
    symbol = add(symbols, "symbol", name=name, type=kind, alpha=1)
    layer = add(symbol, "layer", enabled=1, **{"class": f"Simple{kind.title()}"})
    options = add(layer, "Option", type="Map")
    for key, value in properties.items():
        add(options, "Option", name=key, type="QString", value=value)
