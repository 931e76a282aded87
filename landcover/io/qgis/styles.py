"""Layer styles as QGIS reads them, in a `.qml` file, a GeoPackage or a project."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from landcover.core.legend import Legend

# Tells the styles written here from those that a user has saved.
_STYLE_MARK = "<!-- Written by landcover -->"
QGIS_VERSION = "3.22.0"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_QGIS_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"
_SYMBOL_KINDS = ("marker", "line", "fill")  # by the dimension of the geometry
_MAGENTA = "#ff00ff"
_CONFIDENCE_RAMP = {0: "#67001f", 40: "#d6404d", 70: "#fdc877", 100: "#ffffff"}
_STRENGTH_RAMP = {0: "#ffffff", 50: "#fee090", 100: "#e6007e", 254: "#2d004b"}


def add(parent: Element, path: str, text: object = None, /, **attributes: object) -> Element:
    """Nest the tags of `path`, such as "a/b", below `parent`, and return the innermost.

    That element gets the text and the attributes.
    """
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.attrib.update({name: str(value) for name, value in attributes.items()})
    if text is not None:
        parent.text = str(text)
    return parent


def xml_text(root: Element) -> str:
    """Return an element as indented XML. A character that XML forbids is replaced."""
    indent(root)
    return _NOT_IN_XML.sub("\ufffd", tostring(root, encoding="unicode")) + "\n"


def qml(*style: Element) -> str:
    """Return the text of a `.qml` file with the parts of one layer's style."""
    root = Element("qgis", version=QGIS_VERSION)
    root.extend(style)
    return f"{_STYLE_MARK}\n{xml_text(root)}"


def is_users_style(path: Path) -> bool:
    """Tell whether `path` is a `.qml` file that the user saved, and that `qml` did not make."""
    if path.suffix != ".qml" or not path.is_file():
        return False
    return not path.read_bytes().startswith(_STYLE_MARK.encode())


def rgb(colour: str) -> tuple[int, ...]:
    """Return the red, green and blue of a colour, each from 0 to 255.

    >>> rgb("#1b7837")
    (27, 120, 55)
    """
    return tuple(bytes.fromhex(colour[1:]))


def class_style(legend: Legend, clear: int | None = None) -> Element:
    """Return the style of a map. The class whose code is `clear` is transparent."""
    pipe, renderer = _raster_style("paletted", band=1)
    palette = add(renderer, "colorPalette")
    for land in legend.classes:
        alpha = 0 if land.code == clear else 255
        add(
            palette,
            "paletteEntry",
            value=land.code,
            color=land.colour,
            alpha=alpha,
            label=land.name,
        )
    return pipe


def confidence_style() -> Element:
    """Return the style of a confidence raster: dark red at 0%, and white at 100%."""
    return _ramp_style(_CONFIDENCE_RAMP)


def strength_style() -> Element:
    """Return the style of the strength of change: white at 0%, and magenta at the threshold."""
    return _ramp_style(_STRENGTH_RAMP)


def _ramp_style(colours: Mapping[int, str]) -> Element:
    """`colours` has the colour of some percentages, from 0 upward."""
    highest = max(colours)
    pipe, renderer = _raster_style(
        "singlebandpseudocolor", band=1, classificationMin=0, classificationMax=highest
    )
    ramp = add(
        renderer,
        "rastershader/colorrampshader",
        colorRampType="INTERPOLATED",
        minimumValue=0,
        maximumValue=highest,
    )
    for percent, colour in colours.items():
        add(ramp, "item", value=percent, color=colour, alpha=255, label=f"{percent}%")
    return pipe


def composite_style(bands: Sequence[int], limits: Sequence[Sequence[float]]) -> Element:
    """Return the style of a colour composite.

    Args:
        bands: The bands to show as red, green and blue, counted from 1.
        limits: For each of them, the values that are drawn darkest and brightest.
    """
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
    """Return the style that fills each object with the colour of its `class_code`."""
    renderer = Element("renderer-v2", type="categorizedSymbol", attr="class_code")
    categories = add(renderer, "categories")
    symbols = add(renderer, "symbols")
    for number, land in enumerate(legend.classes):
        add(categories, "category", symbol=number, value=land.code, label=land.name, render="true")
        # An edge of the fill's own colour hides the hairlines between neighbours.
        _symbol(
            symbols, number, "fill", color=land.colour, outline_color=land.colour, outline_width=0
        )
    return renderer


def outline_style(colour: str, millimetres: float) -> Element:
    """Return the style of polygons with no fill, and an outline of this width."""
    renderer = Element("renderer-v2", type="singleSymbol")
    _symbol(
        add(renderer, "symbols"),
        0,
        "fill",
        style="no",
        outline_color=colour,
        outline_width=millimetres,
    )
    return renderer


def label_style(
    legend: Legend, dimension: int, field: str | None, spellings: Mapping[int, Sequence[str]]
) -> Element:
    """Return the style that draws labels in their class's colour, and any other in yellow.

    Args:
        legend: The classes.
        dimension: 0 for points, 1 for lines and 2 for polygons.
        field: The class field, or None if all the labels are of one class.
        spellings: The values in `field` that mean each class, by its index in the legend.
    """
    entries = []
    for index, values in sorted(spellings.items()):
        land = legend.classes[index]
        entries.append((land.name, land.colour, _filter_for(field, values)))
    entries.append(("Other", "#ffff00", "ELSE"))

    renderer, rules, symbols = _rule_style()
    for number, (name, colour, expression) in enumerate(entries):
        add(rules, "rule", key=number, symbol=number, label=name, filter=expression)
        _label_symbol(symbols, number, _SYMBOL_KINDS[dimension], colour)
    return renderer


def _filter_for(field: str | None, values: Sequence[str]) -> str:
    """The QGIS expression that is true where `field` has one of these values."""
    if not field:
        return "TRUE"
    escaped_field = field.replace('"', '""')
    escaped_values = [value.replace("\\", "\\\\").replace("'", "''") for value in values]
    literals = ", ".join(f"'{value}'" for value in escaped_values)
    return f'"{escaped_field}" IN ({literals})'


def _label_symbol(symbols: Element, number: int, kind: str, colour: str) -> None:
    """A black and white edge shows on any scene, and on a map of the label's own colour."""
    if kind == "line":
        symbol = _symbol(symbols, number, kind, line_color="#ffffff", line_width=1.8)
        _symbol_layer(symbol, kind, line_color="#000000", line_width=1.2)
        _symbol_layer(symbol, kind, line_color=colour, line_width=0.6)
    else:
        symbol = _symbol(
            symbols, number, kind, color=colour, outline_color="#ffffff", outline_width=0.9, size=2
        )
        _symbol_layer(
            symbol, kind, color=colour, outline_color="#000000", outline_width=0.3, size=2
        )


def doubt_style(dimension: int) -> Element:
    """Return the style that draws a magenta edge around the labels that are `doubtful`.

    `dimension` is 0 for points, 1 for lines and 2 for polygons. Other labels are not drawn.
    """
    renderer, rules, symbols = _rule_style()
    add(rules, "rule", key=0, symbol=0, label="Doubtful", filter='"doubtful"')
    kind = _SYMBOL_KINDS[dimension]
    if kind == "line":  # The edge runs on either side, so that the line's class still shows.
        symbol = _symbol(symbols, 0, kind, line_color=_MAGENTA, line_width=0.6, offset=0.9)
        _symbol_layer(symbol, kind, line_color=_MAGENTA, line_width=0.6, offset=-0.9)
    else:
        _symbol(
            symbols, 0, kind, color="0,0,0,0", outline_color=_MAGENTA, outline_width=0.8, size=3.6
        )
    return renderer


def drawing_style() -> list[Element]:
    """Return the style for labels being drawn: outlines with their `class`, and its form."""
    captions = Element("labeling", type="simple")
    text = add(
        captions, "settings/text-style", fieldName="class", fontSize=10, textColor="0,0,0,255"
    )
    add(text, "text-buffer", bufferDraw=1, bufferSize=0.8, bufferColor="255,255,255,255")
    return [outline_style("#ffff00", 0.6), captions, class_form("class")]


def class_form(field: str) -> Element:
    """Return the form in which `field` offers the classes typed so far."""
    form = Element("fieldConfiguration")
    add(_widget(form, field, "UniqueValues"), "Option", name="Editable", type="bool", value="true")
    return form


def sample_style(
    field: str, values: Mapping[str, str | int], hidden: Sequence[str]
) -> list[Element]:
    """Return the style for sample points: a ring that leaves its pixel in sight.

    In the form, `field` is a list of the classes. `values` has what the field holds for each, by
    its name. The `hidden` fields are not shown.
    """
    ring = Element("renderer-v2", type="singleSymbol")
    _symbol(
        add(ring, "symbols"),
        0,
        "marker",
        color="0,0,0,0",
        outline_color="#ffff00",
        outline_width=0.5,
        size=4,
    )
    form = Element("fieldConfiguration")
    choices = add(_widget(form, field, "ValueMap"), "Option", name="map", type="List")
    # The first choice is QGIS's own mark for an empty value, so that a label can be taken back.
    for name, value in [("(not labelled)", _QGIS_NULL), *values.items()]:
        add(add(choices, "Option", type="Map"), "Option", name=name, value=value, type="QString")
    for name in hidden:
        add(add(form, "field", name=name), "editWidget", type="Hidden")
    table = Element("attributetableconfig")
    columns = add(table, "columns")
    for name in ("point", field, *hidden):
        add(columns, "column", name=name, type="field", width=-1, hidden=int(name in hidden))
    return [ring, form, table]


def _widget(form: Element, field: str, kind: str) -> Element:
    """Give `field` a widget, and return the element that holds its options."""
    widget = add(add(form, "field", name=field), "editWidget", type=kind)
    return add(widget, "config/Option", type="Map")


def _rule_style() -> tuple[Element, Element, Element]:
    """An empty rule-based renderer, and its elements for the rules and for their symbols."""
    renderer = Element("renderer-v2", type="RuleRenderer")
    return renderer, add(renderer, "rules", key="labels"), add(renderer, "symbols")


def _raster_style(kind: str, **attributes: object) -> tuple[Element, Element]:
    """An empty raster style, and the renderer inside it."""
    pipe = Element("pipe")
    return pipe, add(pipe, "rasterrenderer", type=kind, opacity=1, alphaBand=-1, **attributes)


def _symbol(symbols: Element, name: object, kind: str, **properties: object) -> Element:
    symbol = add(symbols, "symbol", name=name, type=kind, alpha=1)
    _symbol_layer(symbol, kind, **properties)
    return symbol


def _symbol_layer(symbol: Element, kind: str, **properties: object) -> None:
    layer = add(symbol, "layer", enabled=1, **{"class": f"Simple{kind.title()}"})
    options = add(layer, "Option", type="Map")
    for key, value in properties.items():
        add(options, "Option", name=key, type="QString", value=value)
