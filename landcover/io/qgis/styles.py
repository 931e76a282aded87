"""Layer styles as QGIS reads them, in a `.qml` file, a GeoPackage or a project."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from landcover.core.legend import Legend

# Tells the styles written here from those that a user has saved.
STYLE_MARK = "<!-- Written by landcover -->"
QGIS_VERSION = "3.22.0"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_QGIS_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"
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


def qml(*style: Element) -> str:
    root = Element("qgis", version=QGIS_VERSION)
    root.extend(style)
    return f"{STYLE_MARK}\n{xml_text(root)}"


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def class_style(legend: Legend, clear: int | None = None) -> Element:
    """The class whose code is `clear` lets the layers below show."""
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
    pipe, renderer = _raster_style(
        "singlebandpseudocolor", band=1, classificationMin=0, classificationMax=100
    )
    ramp = add(
        renderer,
        "rastershader/colorrampshader",
        colorRampType="INTERPOLATED",
        minimumValue=0,
        maximumValue=100,
    )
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
        _symbol(
            symbols, number, "fill", color=land.colour, outline_color=land.colour, outline_width=0
        )
    return renderer


def outline_style(colour: str, millimetres: float) -> Element:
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
    legend: Legend, dimension: int, field: str | None, values: Mapping[int, Sequence[str]]
) -> Element:
    """Labels in their class's colour. `values` gives the spellings of each class in `field`; new ones are yellow."""
    renderer = Element("renderer-v2", type="RuleRenderer")
    rules, symbols = add(renderer, "rules", key="labels"), add(renderer, "symbols")
    entries = []
    for index, spellings in sorted(values.items()):
        literals = ", ".join(
            "'" + text.replace("\\", "\\\\").replace("'", "''") + "'" for text in spellings
        )
        test = '"{}" IN ({})'.format(field.replace('"', '""'), literals) if field else "TRUE"
        entries.append((legend.classes[index].name, legend.classes[index].colour, test))
    for number, (name, colour, test) in enumerate([*entries, ("Other", "#ffff00", "ELSE")]):
        add(rules, "rule", key=number, symbol=number, label=name, filter=test)
        # A black and white casing shows on any ground, and on a map of the label's own colour.
        if dimension == 1:
            symbol = _symbol(symbols, number, "line", line_color="#ffffff", line_width=1.8)
            _symbol_layer(symbol, "line", line_color="#000000", line_width=1.2)
            _symbol_layer(symbol, "line", line_color=colour, line_width=0.6)
        else:
            kind = "fill" if dimension else "marker"
            symbol = _symbol(
                symbols,
                number,
                kind,
                color=colour,
                outline_color="#ffffff",
                outline_width=0.9,
                size=2,
            )
            _symbol_layer(
                symbol, kind, color=colour, outline_color="#000000", outline_width=0.3, size=2
            )
    return renderer


def doubt_style(dimension: int) -> Element:
    """A heavy magenta edge around the labels that are `doubtful`, and nothing for the rest."""
    renderer = Element("renderer-v2", type="RuleRenderer")
    add(
        add(renderer, "rules", key="labels"),
        "rule",
        key=0,
        symbol=0,
        label="Doubtful",
        filter='"doubtful"',
    )
    edge = {"color": "0,0,0,0", "outline_color": "#ff00ff", "outline_width": 0.8, "size": 3.6}
    if dimension == 1:  # to either side, so that its class still shows
        symbol = _symbol(
            add(renderer, "symbols"), 0, "line", line_color="#ff00ff", line_width=0.6, offset=0.9
        )
        _symbol_layer(symbol, "line", line_color="#ff00ff", line_width=0.6, offset=-0.9)
    else:
        _symbol(add(renderer, "symbols"), 0, "fill" if dimension else "marker", **edge)
    return renderer


def drawing_style() -> list[Element]:
    """For labels being drawn: outlines that show their `class`, and its form."""
    captions = Element("labeling", type="simple")
    text = add(
        captions, "settings/text-style", fieldName="class", fontSize=10, textColor="0,0,0,255"
    )
    add(text, "text-buffer", bufferDraw=1, bufferSize=0.8, bufferColor="255,255,255,255")
    return [outline_style("#ffff00", 0.6), captions, class_form("class")]


def class_form(field: str) -> Element:
    """A form that offers the classes typed so far."""
    form = Element("fieldConfiguration")
    add(_widget(form, field, "UniqueValues"), "Option", name="Editable", type="bool", value="true")
    return form


def sample_style(field: str, names: Sequence[str], hidden: Sequence[str]) -> list[Element]:
    """For points to label: a ring that leaves its pixel in sight, a list of `names`, and no view of `hidden` fields."""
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
    form, table = Element("fieldConfiguration"), Element("attributetableconfig")
    choices = add(_widget(form, field, "ValueMap"), "Option", name="map", type="List")
    # The first choice is QGIS's own mark for an empty value, so that a label can be taken back.
    for name, value in [("(not labelled)", _QGIS_NULL), *zip(names, names, strict=True)]:
        add(add(choices, "Option", type="Map"), "Option", name=name, value=value, type="QString")
    for name in hidden:
        add(add(form, "field", name=name), "editWidget", type="Hidden")
    columns = add(table, "columns")
    for name in ("point", field, *hidden):
        add(columns, "column", name=name, type="field", width=-1, hidden=int(name in hidden))
    return [ring, form, table]


def _widget(form: Element, field: str, kind: str) -> Element:
    """Give `field` a widget, and return the element that holds its options."""
    widget = add(add(form, "field", name=field), "editWidget", type=kind)
    return add(widget, "config/Option", type="Map")


def _raster_style(kind: str, **attributes: object) -> tuple[Element, Element]:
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
