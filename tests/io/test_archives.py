"""Scenes in a zip or a tar."""

import io
import shutil
import tarfile
import tempfile

import numpy as np
import pytest
import rasterio.shutil
import runs

import landcover as lc
from landcover.io.archives import Archive


@pytest.mark.parametrize("inner", ["scene", "Châu Thành", "long" * 30])
@pytest.mark.parametrize("form", ["tar", "gztar", "zip"])
def test_side_files_count_in_every_archive(tmp_path, form, inner):
    folder = tmp_path / "in" / inner
    folder.mkdir(parents=True)
    # A baseline TIFF keeps its grid, no-data value and band names in a side file.
    rasterio.shutil.copy(runs.STACK, folder / "stack.tif", profile="BASELINE")
    scene = lc.open_scene(shutil.make_archive(tmp_path / "scene", form, folder.parent))
    expected = lc.open_scene(runs.STACK)
    np.testing.assert_array_equal(scene, expected)
    np.testing.assert_array_equal(scene.x, expected.x)


def test_a_plain_tar_is_read_in_place(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(runs.STACK, "./stack.tif")
    archive = Archive(tmp_path / "a.tar")
    (name,) = archive.list_files(lambda name: True)
    assert archive.gdal_path(name) == f"/vsitar/{tmp_path / 'a.tar'}/stack.tif"
    assert archive.read(name, 9) == runs.STACK.read_bytes()[:9]


@pytest.mark.parametrize("name", ["../../b.tif", "/b.tif", "a\\..\\..\\b.tif", "C:/b.tif"])
def test_no_member_is_unpacked_outside_its_folder(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    archive = Archive(tmp_path / "a.tgz")
    archive.list_files(lambda name: True)
    (folder,) = tmp_path.glob("*.temporary")
    assert archive.gdal_path(name).resolve().is_relative_to(folder / "files")
