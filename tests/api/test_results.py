"""The terminal, Python and the report show one result, and each spells options in its own way."""

import json
import pickle
import subprocess
import sys

import geopandas as gpd
import pandas as pd
import pytest
import rioxarray
import runs
import shapely
from hypothesis import given
from hypothesis import strategies as st

import landcover as lc
from landcover.api.call import SceneOptions
from landcover.cli import COMMANDS, options
from landcover.errors import InputError, Message, Option, spell


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """A corner of Raleigh, whose first rows are no-data."""
    path = tmp_path_factory.mktemp("results") / "corner.tif"
    rioxarray.open_rasterio(runs.STACK)[:, :120, :120].rio.to_raster(path)
    return path


@pytest.mark.parametrize(
    ("option", "keyword", "flag"),
    [
        (Option("overwrite", True), "overwrite=True", "--overwrite"),
        (Option("standard_error"), "`standard_error`", "--standard-error"),
        (Option("count", 14), "count=14", "-n 14"),
        (Option("bands", "red,nir"), 'bands="red,nir"', "--bands red,nir"),
        (
            Option("map.fill_gaps", True),
            'config={"map.fill_gaps": True}',
            "--set map.fill_gaps=true",
        ),
    ],
)
def test_an_error_carries_its_option_even_from_another_process(option, keyword, flag):
    error = pickle.loads(pickle.dumps(InputError(f"Give {option}.")))
    assert str(error) == f"Give {keyword}."
    assert spell(error.message) == f"Give {flag}."
    assert spell(Message("a.tif: ", error.message)) == f"a.tif: Give {flag}."


@given(st.text(st.characters(exclude_characters="\0")), st.text())
def test_text_around_and_inside_an_option_is_kept(text, value):
    assert spell(Message(f"{text}{Option('field', value)}{text}")) == f"{text}--field {value}{text}"


def test_a_path_that_looks_like_options_survives(cli, stack, tmp_path):
    (folder := tmp_path / "Nairobi -area 2020 --overwrite").mkdir()
    (output := folder / "objects.tif").touch()
    message = f"{output} already exists. Choose another name, or pass {{}} to replace it."
    with pytest.raises(lc.LandcoverError) as caught:
        lc.segment(stack, output)
    assert str(caught.value) == message.format("overwrite=True")
    assert message.format("--overwrite") in cli.error("segment", stack, "-o", output)


def test_a_note_is_spelled_for_the_terminal_its_json_and_python(cli, stack):
    bands = "green,blue,red,nir,swir1,swir2"
    assert lc.info(stack, bands=bands).notes[0].startswith("`bands` overrules")
    assert cli.json("info", stack, "--bands", bands)["notes"][0].startswith("--bands overrules")
    assert "--bands overrules" in cli.run("info", stack, "--bands", bands).stdout


def test_terminal_and_python_show_the_same(cli, stack, point_run, tmp_path):
    objects, land = tmp_path / "objects.tif", tmp_path / "map.tif"
    for result, words in [
        (lc.info(stack), ["info", stack]),
        (lc.info(point_run.model), ["info", point_run.model]),
        (lc.segment(stack, objects), ["segment", stack, "-o", objects, "--overwrite"]),
        (
            lc.classify(stack, point_run.model, land),
            ["classify", stack, "--model", point_run.model, "-o", land, "--overwrite"],
        ),
        (lc.assess(land, runs.REFERENCE), ["assess", land, "--reference", runs.REFERENCE]),
    ]:
        run = cli.run(*words)
        warnings = [line for line in run.stderr.splitlines() if line.startswith("Warning: ")]
        printed = [word for word in " ".join([run.stdout, *warnings]).split() if word.strip("─-")]
        assert printed == [word for word in repr(result).split() if word.strip("-")]
        untimed = {"timings": None}
        assert cli.json(*words) | untimed == json.loads(json.dumps(result.to_json())) | untimed


def test_labels_on_no_valid_pixel_get_one_warning_everywhere(cli, stack, tmp_path):
    scene, path = lc.open_scene(stack), tmp_path / "labels.gpkg"
    assert scene[:, 0, 0].isnull().all()
    gpd.GeoDataFrame(
        {"class": ["water"]}, geometry=[shapely.Point(scene.x[0], scene.y[0])], crs=scene.rio.crs
    ).to_file(path)
    warnings = cli.json("features", stack, "--labels", path, "-o", tmp_path / "a.csv")["warnings"]
    assert "No label lies on a valid pixel" in warnings[-1]
    assert lc.measure(stack, path, outlines=False).attrs["warnings"] == warnings
    assert lc.measure(stack, path, output=tmp_path / "b.csv").warnings == warnings


def test_a_map_in_memory_has_the_provenance_of_its_file(stack, point_run, tmp_path):
    lc.classify(stack, point_run.model, tmp_path / "map.tif")
    on_disk, in_memory = (
        rioxarray.open_rasterio(tmp_path / "map.tif"),
        lc.classify(stack, point_run.model),
    )
    tags = [
        {key: value for key, value in one.attrs.items() if key.startswith("LANDCOVER_")}
        for one in (on_disk, in_memory)
    ]
    assert tags[0] == tags[1] and "kappa" in str(tags[1])


def test_select_warns_of_a_column_that_it_leaves_out():
    table = pd.DataFrame(
        {
            "a": range(20),
            "b": [n * 7 % 20 / 3 for n in range(20)],
            "flat": 1,
            "kind": ["x", "y"] * 10,
        }
    )
    table["a"] = table["a"] % 2 + table["b"] / 9
    result = lc.select(table, "kind", config={"search.iterations": 1, "score.enabled": False})
    assert result.warnings[0].startswith("The column 'flat' is not a feature")


def test_every_scene_option_is_a_keyword_and_on_every_command_that_reads_a_scene():
    names = {param.name for param in options.scene()(lambda: None).__click_params__}
    assert names - {"scene"} <= set(SceneOptions.__annotations__)
    for command in ("classify", "train", "segment", "features", "prepare", "info"):
        assert names <= {param.name for param in COMMANDS[command].params}


def test_help_imports_nothing_heavy():
    program = "import sys; from landcover.cli import main; "
    program += "main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "click" in loaded and not {"numpy", "pydantic", "rasterio", "rich"} & set(loaded)
