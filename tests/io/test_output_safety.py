"""No run harms an input, another run's output, or the runs that follow it."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import geopandas
import pytest
import rasterio.shutil
from runs import POLYGONS, REFERENCE, SITE, STACK

import landcover
from landcover.errors import OutputError
from landcover.io.claims import claiming, temporary_folder
from landcover.io.input_files import files_behind
from landcover.io.outputs import check_outputs, one_run, replacing, write_text

# The command line, stopped for good once a map's scratch file is open.
STALLED = """
import time
from landcover.__main__ import run
from landcover.io.maps import writing
writing.MapSink.add = lambda *_: (print(flush=True), time.sleep(60))
run()
"""


def nested_vrt(source, folder):
    """b.vrt points to a.vrt, which points to a copy of `source`."""
    rasterio.shutil.copy(
        shutil.copyfile(source, folder / "src.tif"), folder / "a.vrt", driver="VRT"
    )
    (folder / "b.vrt").write_text((folder / "a.vrt").read_text().replace("src.tif", "a.vrt"))
    return folder / "b.vrt"


@contextmanager
def stalled(*words, temporary):
    command = [sys.executable, "-c", STALLED, *map(str, words), "--quiet"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}
    ) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture
def packed_run(polygon_run, tmp_path):
    with tarfile.open(tmp_path / "scene.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(STACK, "stack.tif")
    (tmp_path / "tmp").mkdir()
    return (
        "classify",
        tmp_path / "scene.tar.gz",
        "--model",
        polygon_run.model,
        "-o",
        tmp_path / "out/map.tif",
    )


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM that a process can handle")
def test_sigterm_leaves_nothing(packed_run, tmp_path):
    with stalled(*packed_run, temporary=tmp_path / "tmp") as process:
        assert list(tmp_path.glob("out/.*.partial")) and list(tmp_path.glob("tmp/landcover-*"))
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not (tmp_path / "out").exists() and not list(tmp_path.glob("tmp/landcover-*"))


def test_a_live_run_keeps_others_out_and_a_killed_one_is_cleared(
    cli, packed_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    with stalled(*packed_run, temporary=tmp_path / "tmp"):
        unpacked = list(tmp_path.glob("tmp/landcover-*"))
        assert "Another run is writing" in cli.error(*packed_run)
        assert "Another run is writing" in cli.error(
            "segment", STACK, "-o", packed_run[-1], "--overwrite"
        )
        assert list(tmp_path.glob("out/.*.partial")) and unpacked[0].exists()
    cli.json(*packed_run)
    assert not list(tmp_path.glob("out/.*")) and not unpacked[0].exists()


def test_of_runs_that_start_together_exactly_one_writes(tmp_path):
    start = threading.Barrier(4)

    def attempt(path):
        start.wait()
        try:
            with one_run():
                check_outputs([path], [], overwrite=False)
                write_text(path, str(threading.get_ident()))
        except OutputError:
            return None
        return str(threading.get_ident())

    with ThreadPoolExecutor(4) as pool:
        for number in range(5):
            path = tmp_path / f"new{number}" / "table.csv"
            assert list(filter(None, pool.map(attempt, [path] * 4))) == [path.read_text()]
            assert list(path.parent.iterdir()) == [path]


def test_a_claim_is_removed_once_a_rival_has_closed_its_lock(tmp_path, monkeypatch):
    """Windows removes no file that is open, which the first two removals here imitate."""
    removals = [lambda *_, **__: None, lambda *_, **__: None, shutil.rmtree]
    monkeypatch.setattr(shutil, "rmtree", lambda *args, **kw: removals.pop(0)(*args, **kw))
    with claiming([tmp_path / "map.tif"]):
        assert list(tmp_path.glob(".*.claim"))
    assert not list(tmp_path.iterdir())


def test_the_api_heeds_claims_and_other_names_stay_free(polygon_run, tmp_path):
    with claiming([tmp_path / "a.model"]):
        with pytest.raises(OutputError, match="Another run is writing"):
            landcover.save_model(polygon_run.model, tmp_path / "a.model")
        landcover.save_model(polygon_run.model, tmp_path / "b.model")
    assert {path.name for path in tmp_path.iterdir()} == {"b.model", "b.model.trained"}


def test_scratch_has_the_permissions_of_any_new_folder(tmp_path):
    """Windows hands a private folder's permissions to what is renamed out of it."""
    (tmp_path / "plain").mkdir()
    with replacing(tmp_path / "file") as scratch, temporary_folder() as private:
        scratch.touch()
        assert scratch.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode
        assert os.name == "nt" or stat.S_IMODE(private.stat().st_mode) == 0o700


def test_a_folder_that_denies_writing_is_tried_once(tmp_path, monkeypatch):
    tries = []

    def deny(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("pathlib.Path.mkdir", deny)
    with pytest.raises(OutputError, match=r"Cannot create .* Access is denied"):
        check_outputs([tmp_path / "map.tif"], [], overwrite=False)
    assert len(tries) == 1


@pytest.mark.parametrize("role", ["scene", "labels"])
def test_the_source_of_nested_vrts_is_never_replaced(cli, tmp_path, role):
    source = STACK if role == "scene" else REFERENCE
    given = {"scene": STACK, "labels": POLYGONS, role: nested_vrt(source, tmp_path)}
    words = (
        "classify",
        given["scene"],
        "--labels",
        given["labels"],
        *("--field", "id") * (role == "scene"),
    )
    assert "inputs are never replaced" in cli.error(
        *words, "-o", tmp_path / "src.tif", "--overwrite"
    )
    assert (tmp_path / "src.tif").read_bytes() == source.read_bytes()


def test_the_source_of_a_map_is_never_replaced(cli, tmp_path):
    vrt = nested_vrt(REFERENCE, tmp_path)
    (tmp_path / "src.tif").rename(tmp_path / "src.gpkg")
    (tmp_path / "a.vrt").write_text((tmp_path / "a.vrt").read_text().replace("src.tif", "src.gpkg"))
    assert "inputs are never replaced" in cli.error(
        "sample", vrt, "-n", 50, "-o", tmp_path / "src.gpkg", "--overwrite"
    )


def test_a_config_and_a_shapefiles_parts_are_never_replaced(cli, tmp_path):
    (config := tmp_path / "settings.toml").write_text("seed = 1")
    geopandas.read_file(POLYGONS).to_file(area := tmp_path / "area.shp")
    words = (
        "train",
        STACK,
        "--labels",
        POLYGONS,
        "--field",
        "id",
        "--config",
        config,
        "--area",
        area,
        "--overwrite",
    )
    for output in (config, area.with_suffix(".dbf")):
        assert "inputs are never replaced" in cli.error(*words, "-o", output)
    config = config.rename(tmp_path / "settings.csv")
    with pytest.raises(OutputError, match="inputs are never replaced"):
        landcover.measure(SITE / "stack.tif", output=config, config=config, overwrite=True)


def test_sources_are_found_in_every_form_of_address(tmp_path):
    zipfile.ZipFile(tmp_path / "z.zip", "w").close()
    for name in ("n.nc", "v.tif", "p.shp", "p.dbf", "unused.tif"):
        (tmp_path / name).touch()
    rasterio.shutil.copy(REFERENCE, tmp_path / "e.dat", driver="ENVI")
    addresses = [
        "/vsizip/z.zip/in/a.tif",
        'NETCDF:"n.nc":red',
        "vrt://v.tif?bands=1",
        "p.shp",
        "e.dat",
        "loop.vrt",
    ]
    sources = "".join(
        f'<SourceFilename relativeToVRT="1">{address}</SourceFilename>' for address in addresses
    )
    (tmp_path / "loop.vrt").write_text(f"<VRTDataset>{sources}</VRTDataset>")
    # Where letter case does not count, p.dbf may be listed as p.DBF.
    found = {path.name.lower() for path in files_behind([tmp_path / "loop.vrt"])}
    found.discard("e.dat.aux.xml")
    assert found == {"loop.vrt", "z.zip", "n.nc", "v.tif", "p.shp", "p.dbf", "e.dat", "e.hdr"}
