"""Labels from several files, options given twice, and rasters with unlabelled ground."""

import geopandas as gpd
import numpy as np
import pytest
import runs

import landcover as lc
from landcover.config import load_config
from landcover.config.sections import LabelSettings
from landcover.errors import InputError
from landcover.io.labels.reading import read_labels
from landcover.io.scenes.opening import open_input
from landcover.training.samples import collect_samples


@pytest.fixture(scope="module")
def polygons():
    return gpd.read_file(runs.POLYGONS)


def named(labels):
    """Each place's class and centre, in no order."""
    places = labels.places.to_crs(3358)
    names = np.array(labels.legend.names)[places["class_index"]]
    return sorted(zip(names, places.centroid.x.round(), places.centroid.y.round(), strict=True))


def test_para_in_two_files_or_a_file_for_each_class(cli, data, tmp_path):
    site = data / "sites" / "para"
    whole = gpd.read_file(site / "trainingPolygons.gpkg")
    first, second = (runs.write_places(tmp_path / f"{n}.shp", whole[n::2]) for n in (0, 1))
    (tmp_path / "by_class").mkdir()
    for name, part in whole.groupby("class"):
        part.assign(id=0)[["id", "geometry"]].to_file(tmp_path / "by_class" / f"{name}.shp")
    words = (
        "train",
        site,
        "--labels",
        first,
        "--labels",
        second,
        "-o",
        tmp_path / "model",
        *runs.UNSCORED,
    )
    assert sum(land["samples"] for land in cli.json(*words)["classes"]) == 1333
    labels = read_labels(tmp_path / "by_class")
    assert labels.legend.names == sorted(set(whole["class"]))
    assert len(collect_samples([open_input(site)], labels, load_config()).samples.y) == 1333


def test_a_folder_with_a_file_for_each_class(polygons, tmp_path):
    for name, part in polygons.groupby("label"):
        part[["geometry"]].to_file(tmp_path / f"{name}.shp")
    assert named(read_labels(tmp_path)) == named(read_labels(polygons))


def test_files_may_differ_in_format_crs_and_field(polygons, tmp_path):
    first = runs.write_places(tmp_path / "a.gpkg", polygons[:10][["label", "geometry"]])
    other = polygons[10:][["label", "geometry"]].rename(columns={"label": "Cover"}).to_crs(32617)
    second = runs.write_places(tmp_path / "b.shp", other)
    labels = read_labels([first, second, first])
    assert named(labels) == named(read_labels(polygons))
    assert labels.places["feature"].iloc[[0, -1]].tolist() == [
        "a.gpkg:1",
        f"b.shp:{len(other) - 1}",
    ]
    assert tmp_path / "b.dbf" in labels.files
    with pytest.raises(InputError, match=r"no field 'label' in .*b\.shp"):
        read_labels([first, second], LabelSettings(field="label"))
    with pytest.raises(InputError, match="codes and others names"):
        read_labels([first, polygons[["id", "geometry"]]])
    with pytest.raises(InputError, match="CRS of 'table 2' is not stated"):
        read_labels([first, other.set_crs(None, allow_override=True)])
    with pytest.raises(InputError, match="cannot be joined"):
        read_labels([first, runs.REFERENCE])


def test_a_file_for_each_class_keeps_its_codes_and_ignores_serial_numbers(polygons, tmp_path):
    for folder in "coded", "numbered":
        (tmp_path / folder).mkdir()
    for name, part in polygons.groupby("label"):
        part.to_file(tmp_path / "coded" / f"{name[::-1]}.gpkg")
        part.assign(id=range(len(part)))[["id", "geometry"]].to_file(
            tmp_path / "numbered" / f"{name}.shp"
        )
    assert read_labels(tmp_path / "coded").legend == read_labels(polygons).legend
    assert named(read_labels(tmp_path / "numbered")) == named(read_labels(polygons))


def test_the_api_takes_a_list(polygons, tmp_path):
    halves = [str(runs.write_places(tmp_path / "a.gpkg", polygons[::2])), polygons[1::2]]
    parts, whole = (lc.assess(runs.REFERENCE, given) for given in (halves, polygons))
    assert np.array_equal(parts.confusion.counts, whole.confusion.counts)


@pytest.mark.parametrize(
    "words",
    [
        ("assess", "map.tif", "--reference", "a", "--reference=b"),
        ("classify", "scene", "-oa", "--output", "b"),
        ("batch", "scenes", "--config", "a", "--config", "b"),
        ("info", "scene", "--area", "a", "--area", "b"),
    ],
)
def test_an_option_with_two_values_is_refused(cli, words):
    assert "takes one value, but got a and b" in cli.error(*words)


def test_a_repeat_that_loses_nothing_passes_and_an_overruled_setting_is_named(cli):
    result = cli.run(
        "info", runs.STACK, "--workers", 1, "--workers", 1, "--set", "seed=3", "--seed", 4
    )
    assert (result.exit_code, result.stderr.count("given twice")) == (0, 1)
    assert "4 is used, not 3" in result.stderr


def test_a_sample_is_replaced_only_until_it_is_labelled(cli, tmp_path):
    path = tmp_path / "sample.gpkg"
    words = "sample", runs.REFERENCE, "-n", 50, "-o", path, "--overwrite"
    assert cli.json(*words) == cli.json(*words)
    gpd.read_file(path, layer=0).assign(**{"class": "5"}).to_file(path, layer="sample")
    assert "never replaced" in cli.error(*words)
    assert (gpd.read_file(path, layer="sample")["class"] == "5").all()


def test_zero_in_a_label_raster_is_unlabelled_unless_named(tmp_path):
    codes = np.zeros((1, *runs.read(runs.REFERENCE).shape), np.uint8)
    codes[0, 100:110], codes[0, 200:210] = 1, 2
    path = runs.write_like(tmp_path / "labels.tif", codes, runs.REFERENCE, nodata=None)
    labels = read_labels(path)
    placed = labels.on(open_input(runs.STACK).grid)
    assert (labels.legend.names, len(placed.pixels(placed.grid.window).rows)) == (
        ["1", "2"],
        np.count_nonzero(codes),
    )
    assert (
        read_labels(path, legend=load_config(None, {"legend.0.name": "water"}).legend).legend.names[
            0
        ]
        == "water"
    )
    binary = runs.write_like(tmp_path / "binary.tif", codes.clip(0, 1), runs.REFERENCE, nodata=None)
    assert read_labels(binary).legend.names == ["0", "1"]
