"""The same labels, as spreadsheets, GPS units, survey tools and other classifiers save them."""

import re
import shutil
import zipfile

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyogrio
import pytest
import shapely
import xlwt

from landcover.config.sections import LabelSettings
from landcover.errors import InputError
from landcover.io.labels.reading import read_labels
from landcover.io.tables.positions import parse_angle
from landcover.io.tables.samples import read_samples

N = 36
RNG = np.random.default_rng(0)
LON, LAT = RNG.uniform(-49.93, -49.85, N).round(6), RNG.uniform(-3.79, -3.71, N).round(6)
NAMES = ["floresta", "água", "área aberta"]
CLASS, CODE, SERIAL = np.tile(NAMES, N // 3), np.tile([1, 2, 3], N // 3), np.arange(1, N + 1)
WHO, UUID = np.repeat(["team a", "team b"], N // 2), [f"uuid:{n:04x}f" for n in SERIAL]
POINTS = gpd.GeoDataFrame({"class": CLASS}, geometry=shapely.points(LON, LAT), crs=4326)
UTM = POINTS.to_crs(32722).geometry
GEOPOINT = [f"{lat} {lon} 31.5 4.9" for lon, lat in zip(LON, LAT, strict=True)]
ROWS = list(zip(SERIAL.tolist(), LAT.tolist(), LON.tolist(), CLASS.tolist(), strict=True))


def angles(values, form):
    return [
        form.format(d=int(v), m=int(v * 60 % 60), s=v * 3600 % 60, dm=v * 60 % 60, dd=v)
        for v in np.abs(values)
    ]


def read(path, **settings):
    return read_labels(path, LabelSettings(**settings))


def assert_the_points(path, **settings):
    labels = read(path, **settings)
    places = labels.places.to_crs(4326) if labels.places.crs else labels.places
    assert np.array(labels.legend.names)[places["class_index"]].tolist() == CLASS.tolist()
    assert np.abs(shapely.get_coordinates(places.geometry) - np.c_[LON, LAT]).max() < 1e-6
    return labels


TABLES = {
    "earth engine": {
        "system:index": SERIAL,
        "class": CLASS,
        ".geo": shapely.to_geojson(POINTS.geometry),
    },
    "earth engine without shapes": {
        "class": CLASS,
        "latitude": LAT,
        "longitude": LON,
        ".geo": '{"type":"MultiPoint","coordinates":[]}',
    },
    "collect earth": {
        "id": SERIAL,
        "location_srs": "EPSG:32722",
        "location_x": UTM.x,
        "location_y": UTM.y,
        "operator": WHO,
        "land_use_category": np.tile(list("FWO"), N // 3),
        "land_use_category_label": CLASS,
        "land_use_subdivision_label": WHO,
    },
    "collect earth online": {
        "plotid": SERIAL // 4,
        "sampleid": SERIAL,
        "lon": LON,
        "lat": LAT,
        "email": WHO,
        "flagged": SERIAL > 30,
        "imagery_title": WHO,
        "sample_geom": POINTS.geometry.to_wkt(),
        "pl_class": CODE[::-1],
        "What is here?": CLASS,
    },
    "its plots": {"plotid": SERIAL, "center_lon": LON, "center_lat": LAT, "size_m": 30}
    | {f"Cover:{name}": np.where(name == CLASS, 80, 10) for name in NAMES},
    "mapsource": {
        "Name": SERIAL,
        "Description": CLASS,
        "Type": "Waypoint",
        "Position": GEOPOINT,
        "Symbol": "Flag",
    },
    "letters apart": {
        "Lat": -LAT,
        "N/S": "S",
        "Lon": -LON,
        "E/W": "W",
        "geo": "PA",
        "class": CLASS,
    },
    "initials": {"E": UTM.x, "N": UTM.y, "EPSG": 32722, "class": CLASS},
    "odk": {
        "SubmissionDate": "2024-05-01",
        "site-gps-Latitude": LAT,
        "site-gps-Longitude": LON,
        "site-gps-Altitude": CODE,
        "site-vegetation": CLASS,
        "meta-instanceID": UUID,
        "KEY": UUID,
        "SubmitterID": SERIAL % 2,
        "SubmitterName": WHO,
    },
    "odk geopoint": {"where": GEOPOINT, "class": CLASS},
    "kobo": {
        "start-geopoint": GEOPOINT[0],
        "_start-geopoint_latitude": 1,
        "_start-geopoint_longitude": 2,
        "Record your location": GEOPOINT,
        "_Record your location_latitude": LAT,
        "_Record your location_longitude": LON,
        "enumerator": WHO,
        "plot/land_cover": CLASS,
        "_uuid": UUID,
        "_submitted_by": WHO,
        "_index": SERIAL,
    },
    "survey123": {
        "ObjectID": SERIAL,
        "GlobalID": UUID,
        "Creator": WHO,
        "Vegetation": CLASS,
        "x": LON,
        "y": LAT,
    },
    "epicollect": {
        "ec5_uuid": UUID,
        "created_by": WHO,
        "title": CLASS,
        "1_Land_cover": CLASS,
        "lat_2_Place": LAT,
        "long_2_Place": LON,
        "accuracy_2_Place": SERIAL % 4,
        "UTM_Northing_2_Place": UTM.y.round(),
        "UTM_Easting_2_Place": UTM.x.round(),
        "UTM_Zone_2_Place": "22M",
    },
    "utm": {"Zone": "22M", "Easting (m)": UTM.x, "Northing (m)": UTM.y, "class": CLASS},
    "seconds": {
        "GPSLatitude": angles(LAT, "{d}°{m}'{s:.3f}\"S"),
        "GPSLongitude": angles(LON, "{d}° {m}′ {s:.3f}″ W"),
        "class": CLASS,
    },
    "one cell": {
        "Position": np.char.add(angles(LAT, "S{d} {dm:.5f} "), angles(LON, "W{d} {dm:.5f}")),
        "class": CLASS,
    },
    "pasted": {
        "Coordinates": [f"{lat}, {lon}" for lon, lat in zip(LON, LAT, strict=True)],
        "class": CLASS,
    },
    "unsigned": {"Latitude (°S)": -LAT, "Longitude (°W)": -LON, "class": CLASS},
    "parts": {
        "lat_deg": 3,
        "lat_min": -LAT * 60 % 60,
        "lat_hem": "S",
        "lon_deg": -49,
        "lon_min": -LON * 60 % 60,
        "class": CLASS,
    },
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("tool", TABLES)
def test_tables_of_survey_tools(tmp_path, tool, suffix):
    table, path = pd.DataFrame(TABLES[tool]), tmp_path / f"a{suffix}"
    (table.to_csv if suffix == ".csv" else table.to_excel)(path, index=False)
    assert_the_points(path)


@pytest.mark.parametrize(
    "form", ["{d}:{m}:{s:.4f}S", "s {d}º{dm:.6f}'", "-{d} {m} {s:.4f}", "{d}d{m}m{s:.4f}s S"]
)
def test_angles_come_back(form):
    values = np.r_[0.5, np.random.default_rng(1).uniform(0, 90, 200)]
    for mark in ".,":
        found = [parse_angle(text.replace(".", mark), "latitude") for text in angles(values, form)]
        assert found == pytest.approx(-values, abs=1e-7)


@pytest.mark.parametrize(
    "text", ["3°75'S", "3.5°30'S", "-3.5 N", "3.5 W", "N 3.5 S", "0345.123S", "3 1 2 3"]
)
def test_doubtful_angles_are_not_guessed(text):
    assert np.isnan(parse_angle(text, "latitude"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a_lat,a_lon,b_lat,b_lon,class\n1,2,3,4,x\n", "several positions: 'a_lat', 'b_lat'"),
        ("gps,class\n1.5 2.5,x\n1.6 2.5,x\nlost,y\n", "row 4, column 'gps', 'lost'"),
        ("id,x,y,class\n1,2,3,\n2,3,4,\n", "'class' .* is empty"),
        ("x,y,srs,class\n1,2,local,x\n", "unknown CRS 'local'"),
    ],
)
def test_unclear_tables_are_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv")


def test_odk_traces_and_shapes(tmp_path):
    trace = "1.0 5.0 0 0;1.0 6.0 0 0;2.0 6.0 0 0"
    (tmp_path / "a.csv").write_text(
        f"path,field,class\n{trace},,road\n,{trace};1.0 5.0 0 0;,crop\n"
    )
    wanted = ["LINESTRING (5 1, 6 1, 6 2)", "POLYGON ((5 1, 6 1, 6 2, 5 1))"]
    assert read(tmp_path / "a.csv").places.geometry.to_wkt().tolist() == wanted


def write_book(path, sheets, merged=()):
    """`merged` has the first and last row and column of ranges, from 0, on the last sheet."""
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        for name, rows in sheets.items():
            sheet = book.add_sheet(name, cell_overwrite_ok=True)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    sheet.write(number, column, cell)
        for cells in merged:
            sheet.merge(*cells)
    else:
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for top, bottom, left, right in merged:
            sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_a_workbook_with_notes_a_title_and_merged_headers(tmp_path, suffix):
    head = [
        ["Survey of 1988"],
        [],
        ["No", "Position", None, "Class"],
        [None, "Latitude", "Longitude"],
    ]
    rows = [
        (1, str(LAT[0]).replace(".", ","), *ROWS[0][2:]),
        *ROWS[1:],
    ]  # one number was typed as text
    notes = {
        "Notes": [["Location", "Pará"], ["By", "By"]],
        "Legend": [["Class", "Code"], *zip(NAMES, [1, 2, 3], strict=True)],
    }
    merged = [(0, 0, 0, 3), (2, 3, 0, 0), (2, 2, 1, 2), (2, 3, 3, 3)]
    labels = assert_the_points(
        write_book(tmp_path / f"a{suffix}", notes | {"Data": head + rows}, merged)
    )
    assert labels.places["feature"][0] == 5


def test_degrees_minutes_and_seconds_under_merged_headers(tmp_path):
    head = [["Latitude", None, None, "Longitude", None, None, "Class"], ["Deg", "Min", "Sec"] * 2]
    rows = [
        [-3, 45, 0, -49, 52, 30, "forest"],
        [-3, 42, 36, -49, 54, 0, None],
        [-3, 45, 0, -50, 0, 0, "water"],
    ]
    places = read(write_book(tmp_path / "a.xlsx", {"a": head + rows}, [(2, 3, 6, 6)])).places
    assert shapely.get_coordinates(places.geometry).ravel() == pytest.approx(
        [-49.875, -3.75, -49.9, -3.71, -50, -3.75]
    )
    assert places["class_index"].tolist() == [0, 0, 1]


def test_opendocument(tmp_path):
    pyogrio.write_dataframe(
        pd.DataFrame({"lon": LON, "lat": LAT, "class": CLASS}), tmp_path / "a.ods"
    )
    assert_the_points(tmp_path / "a.ods")


def test_cells_merged_downwards_in_opendocument(tmp_path):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(value, more=""):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        return (
            f'<table:table-cell office:value-type="{kind}" {more}>'
            f"<text:p>{value}</text:p></table:table-cell>"
        )

    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        f'<table:table-row table:number-rows-repeated="2">{gap}</table:table-row>',
        row(gap, *map(cell, ["lon", "lat", "class"])),
        row(gap, cell(-49.1), cell(-3.1), cell("forest", 'table:number-rows-spanned="2"')),
        row(gap, cell(-49.2), cell(-3.2), "<table:covered-table-cell/>"),
        row(gap, cell(-49.3), cell(-3.3)),
        row(gap, cell(-49.4), cell(-3.4), cell("water")),
    ]
    pyogrio.write_dataframe(pd.DataFrame({"a": [1]}), tmp_path / "plain.ods")
    with (
        zipfile.ZipFile(tmp_path / "plain.ods") as plain,
        zipfile.ZipFile(tmp_path / "a.ods", "w") as merged,
    ):
        for name in plain.namelist():
            merged.writestr(
                name,
                re.sub(
                    "(?s)<table:table-row.*</table:table-row>",
                    "".join(rows),
                    plain.read(name).decode(),
                ),
            )
    places = read(tmp_path / "a.ods").places
    assert dict(zip(places["feature"], places["class_index"], strict=True)) == {4: 0, 5: 0, 7: 1}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_zipped_table(tmp_path, name):
    table = pd.DataFrame({"lon": LON, "lat": LAT, "class": CLASS})
    (table.to_csv if name == "a.csv" else table.to_excel)(tmp_path / name, index=False)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / name, f"survey/{name}")
        archive.writestr(f"__MACOSX/survey/._{name}", b"\0")
        archive.writestr("readme.txt", "Points, by team")
    assert_the_points(tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", table.to_csv())
    with pytest.raises(InputError, match=f"holds the tables 'survey/{name}'.*'b.csv'"):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["id", "No", "site_id"])
def test_row_numbers_are_not_taken_for_classes(tmp_path, name):
    pd.DataFrame({name: [1, 2, 3, 5, 6], "lon": LON[:5], "lat": LAT[:5]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    with pytest.raises(InputError, match=r"No field of .* looks like classes"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", field=name).legend.codes.tolist() == [1, 2, 3, 5, 6]


def test_one_polygon_for_each_class_may_have_its_code_in_id(tmp_path):
    squares = (
        gpd.GeoSeries.from_xy(LON[:3], LAT[:3], crs=4326)
        .to_crs(3857)
        .buffer(60, cap_style="square")
    )
    gpd.GeoDataFrame({"id": [1, 2, 3]}, geometry=squares).to_file(tmp_path / "a.gpkg")
    assert read(tmp_path / "a.gpkg").legend.codes.tolist() == [1, 2, 3]


def test_a_table_with_no_header(tmp_path):
    pd.DataFrame(ROWS).to_csv(tmp_path / "a.csv", index=False, header=False)
    for reader in read, lambda path: read_samples(path, "class"):
        with pytest.raises(InputError, match="no header: row 1 holds '1'"):
            reader(tmp_path / "a.csv")


def test_several_sheets_of_points(tmp_path):
    sheets = {name: [["no", "lat", "lon", "class"], *ROWS[at::3]] for at, name in enumerate(NAMES)}
    path = write_book(tmp_path / "a.xlsx", sheets)
    with pytest.raises(InputError, match="sheets 'floresta', 'água'"):
        read(path)
    with pytest.raises(InputError, match="no sheet 'x'"):
        read(path, layer="x")
    assert len(read_labels(path, LabelSettings(layer="ÁGUA"), min_classes=1).places) == 12
    labels = read(path, field="sheet")
    assert (labels.legend.names, labels.places["feature"][12], len(labels.places)) == (
        NAMES,
        "água:2",
        N,
    )


def test_a_workbook_of_samples(tmp_path):
    head = [["Samples"], ["id", "Red", None, "Class"], [None, "mean", "spread"]]
    sheets = {"Legend": [["Class", "Code"], ["floresta", 1], ["água", 2]], "Data": head + ROWS}
    samples = read_samples(write_book(tmp_path / "a.xlsx", sheets), "class")
    assert samples.columns == ["mean", "spread"] and np.array_equal(samples.x, np.c_[LAT, LON])
    assert np.array_equal(samples.y, CODE - 1)
    with pytest.raises(InputError, match="each of the sheets 'Data', 'More'"):
        read_samples(write_book(tmp_path / "b.xlsx", sheets | {"More": head + ROWS}), "class")
    (tmp_path / "c.xlsx").write_text("words")
    with pytest.raises(InputError, match="Cannot read"):
        read_samples(tmp_path / "c.xlsx", "class")


@pytest.mark.parametrize(
    "tags", ["<name>{0} {1}</name>", "<name>{1:03}</name><cmt>{0}</cmt><desc>{0}</desc>"]
)
def test_gpx_waypoints_beside_a_track(tmp_path, tags):
    rest = "<sym>Flag, Blue</sym><type>user</type>"
    marks = "".join(
        f'<wpt lat="{y}" lon="{x}">{tags.format(name, n)}{rest}</wpt>' for n, y, x, name in ROWS
    )
    track = (
        "<trk><name>road</name>"
        '<trkseg><trkpt lat="1" lon="2"/><trkpt lat="1" lon="3"/></trkseg></trk>'
    )
    path = tmp_path / "a.gpx"
    path.write_text(
        f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{marks}{track}</gpx>',
        "utf-8",
    )
    assert_the_points(path)
    assert read_labels(
        path, LabelSettings(layer="tracks"), min_classes=1
    ).places.geom_type.tolist() == ["LineString"]


def test_garmin_basecamp_csv(tmp_path):
    marks = "".join(f'{n},{y},{x},31,{name}{n},,"Flag, Blue",user,\n' for n, y, x, name in ROWS)
    (tmp_path / "a.csv").write_text(
        "metadata\nID,name,desc,time,keywords,minlat,minlon,maxlat,maxlon,\n1,,,,,-4,-50,-3,-49,\n\n"
        f"wpt\nID,lat,lon,ele,name,cmt,sym,type,\n{marks}\ntrkpt\nID,trksegID,lat,lon\n"
        + "1,1,-3.7,-49.9\n"
        * 99,
        "utf-8",
    )
    assert_the_points(tmp_path / "a.csv")


def test_qfield_and_a_zipped_geodatabase(tmp_path):
    points = POINTS.assign(uuid=UUID, horizontal_accuracy=SERIAL % 5, surveyor=WHO, photo=UUID)
    points.to_file(tmp_path / "a.gpkg")
    assert_the_points(tmp_path / "a.gpkg")
    points.assign(horizontal_accuracy=1.5).to_file(tmp_path / "a.gdb", driver="OpenFileGDB")
    assert_the_points(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a.gdb"))


@pytest.mark.parametrize("field", [None, "Classvalue"])
def test_arcgis_training_samples(tmp_path, field):
    fields = {"Classcode": CODE.astype(str), "Classname": CLASS, "Classvalue": CODE * 10}
    fields |= {"RED": CODE * 16, "GREEN": 255, "BLUE": CODE, "Count": SERIAL % 7}
    gpd.GeoDataFrame(fields, geometry=POINTS.geometry).to_file(tmp_path / "a.shp")
    found = assert_the_points(tmp_path / "a.shp", field=field).legend.classes
    assert found == (
        (10, "floresta", "#10ff01"),
        (20, "água", "#20ff02"),
        (30, "área aberta", "#30ff03"),
    )


@pytest.mark.parametrize(("suffix", "word"), [(".shp", "info"), (".gpkg", "name")])
def test_scp(tmp_path, suffix, word):
    fields = {
        "MC_ID": CODE * 2,
        f"MC_{word}": CLASS,
        "C_ID": SERIAL,
        f"C_{word}": WHO,
        "SCP_UID": UUID,
    }
    (tmp_path / "in").mkdir()
    gpd.GeoDataFrame(fields, geometry=POINTS.geometry).to_file(tmp_path / "in" / f"a{suffix}")
    path = shutil.move(
        shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in"), tmp_path / "a.scp"
    )
    assert assert_the_points(path).legend.codes.tolist() == [2, 4, 6]
    assert read(path, field=f"C_{word}").legend.names == ["team a", "team b"]


def test_scpx(tmp_path):
    fields = {"roi_id": UUID, "macroclass_id": CODE, "class_id": 7 + (SERIAL > N // 2)}
    gpd.GeoDataFrame(fields, geometry=POINTS.geometry).to_file(tmp_path / "geometry.gpkg")
    table = np.zeros(
        N, "U64,i2,i2,U512,b,f8,f8,f8,b,b,U64,i2,U64"
    )  # as remotior_sensus declares it
    table["f0"], table["f3"] = UUID, WHO
    entries = "".join(
        f'<macroclass id="{n}" name="{name}" color="#00000{n}"/>' for n, name in enumerate(NAMES, 1)
    )
    with zipfile.ZipFile(tmp_path / "a.scpx", "w") as archive:
        archive.write(tmp_path / "geometry.gpkg", "geometry.gpkg")
        archive.writestr("macroclasses.xml", f"<macroclasses>{entries}</macroclasses>")
        archive.writestr("table", table.tobytes())
    assert assert_the_points(tmp_path / "a.scpx").legend.classes[1] == (2, "água", "#000002")
    classes = read(tmp_path / "a.scpx", field="class_id").legend.classes
    assert [land[:2] for land in classes] == [(7, "team a"), (8, "team b")]


@pytest.mark.parametrize(
    ("encoding", "names"), [("utf-8", NAMES), ("cp1252", NAMES), ("utf-8", ["лес", "森林", "水"])]
)
def test_a_shapefile_that_states_no_encoding(tmp_path, encoding, names):
    POINTS.assign(**{"class": np.tile(names, N // 3)}).to_file(
        tmp_path / "a.shp", encoding=encoding
    )
    (tmp_path / "a.cpg").unlink()
    assert read(tmp_path / "a.shp").legend.names == sorted(names)


def test_a_kml_field_named_id(tmp_path):
    POINTS.assign(id=CODE * 10).to_file(tmp_path / "a.kml", driver="KML")
    assert assert_the_points(tmp_path / "a.kml", field="id").legend.codes.tolist() == [10, 20, 30]
    text = (tmp_path / "a.kml").read_text("utf-8")
    text = re.sub(
        r"<SimpleData (.*?)>(.*?)</SimpleData>", r"<Data \1><value>\2</value></Data>", text
    )
    (tmp_path / "b.kml").write_text(
        re.sub(r"(?s)<Schema .*?</Schema>|</?SchemaData.*?>", "", text), "utf-8"
    )
    assert assert_the_points(tmp_path / "b.kml", field="id").legend.codes.tolist() == [10, 20, 30]


def read_shapes(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    return read(tmp_path / "a.csv").places.geometry


OUTLINE = "1.0 5.0 0 0;1.0 6.0 0 0;2.0 6.0 0 0;1.0 5.0 0 0"
OUTLINE_WKT = "POLYGON ((5 1, 6 1, 6 2, 5 1))"


@pytest.mark.parametrize(
    "opened",
    [
        "start-geopoint,_start-geopoint_latitude,_start-geopoint_longitude",
        "note,meta-start_geopoint-Latitude,meta-start_geopoint-Longitude",
    ],
)
def test_each_row_takes_its_answer_and_not_where_the_form_was_opened(tmp_path, opened):
    text = (
        f"{opened},tree,_tree_latitude,_tree_longitude,field,class\n"
        f",9.5,9.5,,,,{OUTLINE},crop\n"
        ",9.5,9.5,3.5 4.5 0 0,3.5,4.5,,forest\n"
        ",9.5,9.5,,,,,water\n"
    )
    assert read_shapes(tmp_path, text).to_wkt().tolist() == [OUTLINE_WKT, "POINT (4.5 3.5)"]
    text = f"{opened},field,class\n,9.5,9.5,{OUTLINE},crop\n,9.5,9.5,{OUTLINE},forest\n"
    assert read_shapes(tmp_path, text).to_wkt().tolist() == [OUTLINE_WKT] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start-geopoint,class\n1.5 2.5 0 0,a\n", "where the form was opened"),
        (f"car_lat,car_lon,field,class\n9.5,9.5,{OUTLINE},a\n", "several positions"),
        ("lat_deg,lat_min,lon,class\n-1,2.5,3.5,a\n0,13.2,3.5,b\n", "row 3.*saves -0 as 0"),
        ("x,y,utm_zone,class\n5e5,9e6,22M,a\n5e5,9e6,23M,b\n5e5,9e6,,b\n", "Row 4 .* no CRS"),
        ("wkt,x,y,class\nPOINT (1 2),1,2,a\nPOINT (1,1,2,b\n", "row 3, column 'wkt'"),
        ('x,y,class\n"120,500","45,300",a\n', "decimal mark or a thousands mark"),
        ("geometry,class\npoints,a\n", "'points' is not a position"),
    ],
)
def test_positions_in_doubt_are_not_guessed(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_shapes(tmp_path, text)


@pytest.mark.parametrize("parts", ["-0,13.2,0", "−0,13,12", "0,-13.2,0", "-0.0,13.2,", "0,-13,-12"])
def test_an_angle_under_one_degree_keeps_its_sign(tmp_path, parts):
    text = f"lat_deg,lat_min,lat_sec,lon,class\n{parts},5.5,a\n0,6,0,5.5,b\n-1,30,0,5.5,b\n"
    assert read_shapes(tmp_path, text).y.tolist() == pytest.approx([-0.22, 0.1, -1.5])
    assert parse_angle("0° -13.2'", "latitude") == pytest.approx(-0.22)


@pytest.mark.parametrize("word", ["points", "Point", "point (GPS)", ""])
def test_a_geometry_column_that_holds_a_word_is_passed_over(tmp_path, word):
    text = f"XCOORD,YCOORD,GEOMETRY,class\n630000,220000,{word},a\n630030,220030,{word},b\n"
    assert read_shapes(tmp_path, text).x.tolist() == [630000, 630030]


@pytest.mark.parametrize(
    "text",
    [
        "lon,lat,epsg,class\n1.5,2.5,4267,a\n1.5,3.5,4267,b\n",
        "geom,class\nSRID=4267;POINT(1.5 2.5),a\nSRID=4267;POINT(1.5 3.5),b\n",
    ],
)
def test_a_stated_datum_is_used(tmp_path, text):
    assert read_shapes(tmp_path, text).crs.to_epsg() == 4267
