"""Real labels and a real map, saved as other programs save them, through the commands."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rioxarray
import runs

import landcover as lc
from landcover.io.input_files import files_behind
from landcover.io.labels.reading import read_labels

NAMES = ["developed", "agriculture", "herbaceous", "shrubland", "forest", "water", "sediment"]


def test_a_map_with_an_attribute_table(tmp_path, raleigh):
    with rasterio.open(raleigh / "reference.tif") as source:
        profile, codes = source.profile, source.read()
    order = sorted(NAMES)
    for name, values in {
        "rat": codes,
        "sorted": np.array([0, *(order.index(n) + 1 for n in NAMES)])[codes],
    }.items():
        with rasterio.open(tmp_path / f"{name}.tif", "w", **profile) as target:
            target.write(values.astype(codes.dtype))
    fields = "<FieldDefn><Name>Class</Name><Type>2</Type><Usage>2</Usage></FieldDefn>"
    rows = "".join(f'<Row index="{at}"><F>{name}</F></Row>' for at, name in enumerate(["", *NAMES]))
    table = f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>"
    (tmp_path / "rat.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{table}</PAMRasterBand></PAMDataset>'
    )
    (tmp_path / "sorted.clr").write_text(
        "".join(f"{at} 0 0 {at} {name}\n" for at, name in enumerate(order, 1))
    )
    points = gpd.read_file(runs.POINTS)
    by_code = lc.assess(
        raleigh / "reference.tif", points[["id", "geometry"]], field="id"
    ).confusion.overall_accuracy
    assert (
        lc.assess(tmp_path / "rat.tif", points[["label", "geometry"]]).confusion.overall_accuracy
        == by_code
        > 0.9
    )
    assert lc.assess(tmp_path / "rat.tif", tmp_path / "sorted.tif").confusion.overall_accuracy == 1


@pytest.mark.parametrize(
    ("name", "driver", "header"), [("a.bip", "ENVI", "a.hdr"), ("a.sdat", "SAGA", "a.sgrd")]
)
def test_a_class_raster_with_a_header(tmp_path, name, driver, header):
    grid = {"width": 3, "height": 1, "crs": 32617, "transform": rasterio.Affine.scale(30, -30)}
    with rasterio.open(tmp_path / name, "w", driver, count=1, dtype="uint8", **grid) as target:
        target.write(np.uint8([[[7, 4, 7]]]))
    assert read_labels(tmp_path / name).legend.codes.tolist() == [4, 7]
    assert tmp_path / header in files_behind([tmp_path / name])


def test_para_from_arcgis_and_a_workbook(tmp_path, data):
    polygons = gpd.read_file(data / "sites/para/trainingPolygons.gpkg")
    names = polygons["class"].replace("water", "água")
    code = names.factorize()[0] + 1
    fields = {
        "Classname": names,
        "Classvalue": code * 10,
        "RED": code,
        "GREEN": 0,
        "BLUE": 0,
        "Count": code % 2,
    }
    gpd.GeoDataFrame(fields, geometry=polygons.geometry).to_file(
        tmp_path / "a.shp", encoding="utf-8"
    )
    (tmp_path / "a.cpg").unlink()
    spots = polygons.representative_point().to_crs(4326)
    names.to_frame().assign(lon=spots.x, lat=spots.y).to_excel(tmp_path / "a.xlsx")
    for name, objects in {"a.shp": 1333, "a.xlsx": 36}.items():
        classes = lc.measure(data / "sites/para", tmp_path / name, outlines=False)["class"].dropna()
        assert (len(classes), set(classes)) == (objects, set(names))


def test_flag_meanings_match_names_with_spaces(raleigh):
    with rioxarray.open_rasterio(raleigh / "reference.tif") as array:
        array.attrs |= {
            "flag_values": np.arange(1, 8),
            "flag_meanings": " ".join(f"{name}_land" for name in NAMES),
        }
        points = gpd.read_file(runs.POINTS)
        spaced = points[["geometry"]].assign(label=points["label"] + " land")
        assert lc.assess(array, spaced).confusion.overall_accuracy > 0.9
