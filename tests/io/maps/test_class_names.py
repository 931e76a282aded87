"""Class names and colours, wherever other programs keep them."""

import shutil

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rioxarray
from affine import Affine

from landcover.io.maps.arrays import map_of
from landcover.io.maps.reading import open_map

NAMES, COLOURS = ["água", "bare_soil"], ["#0000ff", "#c86400"]
COLUMNS = [("Value", 0, 5), ("Notes", 2, 0), ("Cover", 2, 2), ("R", 0, 6), ("G", 0, 7), ("B", 0, 8)]
ROWS = [(1, "wet", "água", 0, 0, 255), (3, "dry", "bare_soil", 200, 100, 0)]
FLAGS = {"flag_values": "{1,3}", "flag_meanings": "água bare_soil"}


def pam(inner):
    return f'<PAMDataset><PAMRasterBand band="1">{inner}</PAMRasterBand></PAMDataset>'


def table(columns, rows):
    fields = "".join(
        f'<FieldDefn index="{at}"><Name>{name}</Name>'
        f"<Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>"
        for at, (name, kind, usage) in enumerate(columns)
    )
    cells = "".join(
        f'<Row index="{at}">{"".join(f"<F>{c}</F>" for c in row)}</Row>'
        for at, row in enumerate(rows)
    )
    return pam(f"<GDALRasterAttributeTable>{fields}{cells}</GDALRasterAttributeTable>")


BY_ROW = table([("Class_Names", 2, 2)], [["Unclassified"], ["água"], [""], ["bare_soil"]])
CATEGORY_TAGS = "".join(f"<Category>{name}</Category>" for name in ("", "água", "", "bare_soil"))
CATEGORIES = pam(f"<CategoryNames>{CATEGORY_TAGS}</CategoryNames>")
ENTRIES = (
    '<{0} value="1" color="#0000ff" label="1 - água"/>'
    '<{0} value="3.0" color="#c86400" label="bare_soil"/>'
)


@pytest.fixture
def path(tmp_path):
    profile = {
        "count": 1,
        "dtype": "uint8",
        "crs": "EPSG:32617",
        "transform": Affine.scale(30, -30),
    }
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 2, 2, **profile) as dataset:
        dataset.write(np.array([[[1, 3], [3, 1]]], "uint8"))
    return tmp_path / "a.tif"


def legend(path):
    classes = open_map(path).info.legend.classes
    return [land.name for land in classes], [land.colour for land in classes]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tif.aux.xml", table(COLUMNS, ROWS)),
        ("a.qml", f"<qgis><colorPalette>{ENTRIES.format('paletteEntry')}</colorPalette></qgis>"),
        ("a.qml", f"<qgis><colorrampshader>{ENTRIES.format('item')}</colorrampshader></qgis>"),
        ("a.clr", "1 0 0 255 255 água\r\n3 200 100 0 255 bare_soil\r\n"),
        ("a.tif.clr", "# classes\n1 0 0 255 água\n3 200 100 0 bare_soil"),
    ],
    ids=range(5),
)
def test_side_files(path, name, text):
    path.with_name(name).write_text(text, "utf-8")
    assert legend(path) == (NAMES, COLOURS)


def test_esri_attribute_table(path):
    pyogrio.write_dataframe(
        pd.DataFrame(ROWS, columns=["VALUE", "Notes", "Class_name", "Red", "Green", "Blue"]),
        path.with_name("b.dbf"),
    )
    shutil.move(path.with_name("b.dbf"), path.with_name("a.tif.vat.dbf"))
    assert legend(path) == (NAMES, COLOURS)


@pytest.mark.parametrize(
    ("text", "name"),
    [(BY_ROW, "b.img"), (table(COLUMNS, ROWS), "b.img"), (CATEGORIES, "b.dat")],
    ids=range(3),
)
def test_inside_erdas_and_envi_files(path, text, name):
    path.with_name("a.tif.aux.xml").write_text(text, "utf-8")
    rasterio.shutil.copy(path, path.with_name(name), driver="HFA" if name == "b.img" else "ENVI")
    path.with_name(f"{name}.aux.xml").unlink(missing_ok=True)
    assert legend(path)[0] == legend(path.with_name(name))[0] == NAMES


@pytest.mark.parametrize(
    "tags",
    [
        FLAGS,
        {
            "Map_class_names": "água,bare_soil",
            "Map_class_values": "1,3",
            "Map_class_palette": "0000ff,c86400",
        },
        {"lc_class_names": "['água', 'bare_soil']", "lc_class_values": "[1, 3]"},
    ],
)
def test_tags_and_attributes(path, tags):
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(**tags)
    assert legend(path)[0] == NAMES
    assert (legend(path)[1] == COLOURS) == ("Map_class_palette" in tags)
    with rioxarray.open_rasterio(path) as array:
        assert map_of(array).info.legend.names == NAMES


def test_numbers_and_damaged_side_files_name_nothing(path):
    path.with_name("a.clr").write_text("1 0 0 255 255 1\n3 200 100 0\n")
    for name in ("a.qml", "a.tif.vat.dbf"):
        path.with_name(name).write_text("<damaged")
    assert legend(path) == (["1", "3"], COLOURS)
