"""The files of `change` belong together, and its report explains the pictures that it shows."""

import shutil
import subprocess
import sys
import time

import browser
import pytest
from runs import POLYGONS, SITE, STACK

import landcover as lc

LATER = SITE / "simulated_later.tif"
QUICK = {"search.enabled": False, "score.enabled": False}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    lc.change(STACK, LATER, folder / "change.tif", labels=POLYGONS, qgis=True, config=QUICK)
    return folder


@pytest.fixture
def folder(labelled, tmp_path):
    return shutil.copytree(labelled, tmp_path / "copy")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_run_without_labels_removes_what_the_labels_gave(folder):
    lc.change(STACK, LATER, folder / "change.tif", overwrite=True)
    names = sorted(path.name for path in folder.iterdir())
    assert names == [
        *("change-strength.qml", "change-strength.tif"),
        *("change.html", "change.qml", "change.tif", "change.tif.aux.xml"),
    ]


def test_inputs_and_the_users_own_files_stay(folder):
    (folder / "change.qgs").write_text("<!DOCTYPE qgis PUBLIC>\n<qgis/>")
    maps = folder / "change-before.tif", folder / "change-after.tif"
    lc.change(*maps, folder / "change.tif", overwrite=True)
    assert all(path.exists() for path in (*maps, folder / "change.qgs"))
    assert not (folder / "change-before-scene.tif").exists()
    (folder / "change.csv").write_text("plot,owner\n")
    lc.change(STACK, LATER, folder / "change.tif", overwrite=True)
    assert (folder / "change.csv").read_text() == "plot,owner\n"


def test_a_failed_run_leaves_the_earlier_outputs(folder, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    earlier = contents(folder)
    monkeypatch.setattr("landcover.workflows.change.write_change_report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lc.change(STACK, LATER, folder / "change.tif", overwrite=True)
    assert contents(folder) == earlier


def test_a_killed_run_leaves_nothing_that_blocks_the_next(labelled, tmp_path):
    maps = [str(labelled / "change-before.tif"), str(labelled / "change-after.tif")]
    script = (
        "import os, sys, landcover, landcover.workflows.change as change;"
        "change.write_change_report = lambda *_: os._exit(9);"
        "landcover.change(*sys.argv[1:])"
    )
    killed = subprocess.run([sys.executable, "-c", script, *maps, tmp_path / "change.tif"])
    assert killed.returncode == 9
    assert not list(tmp_path.glob("change*"))
    lc.change(*maps, tmp_path / "change.tif")
    assert not list(tmp_path.glob(".*.partial"))
    page = browser.open_page(tmp_path / "change.html")
    assert not any("`" in text for text in page.texts)


def test_the_legends_and_the_lists_follow_the_pictures(labelled, tmp_path):
    def choose(side, index):
        tab.value(
            f"document.querySelector('[name={side}]').value = {index};"
            f"document.querySelector('[name={side}]').dispatchEvent(new Event('change'))"
        )

    def each(selector, expression):
        return tab.value(f"[...document.querySelectorAll('{selector}')].map(one => {expression})")

    def legends():
        return [
            title for title in each(".legend strong", "one.offsetParent && one.innerText") if title
        ]

    (tmp_path / "other.html").write_text("<p>Another page</p>")
    with browser.open_tab() as tab:
        tab.open(labelled / "change.html")
        assert legends() == ["Change"]
        choose("left", 3)
        assert legends() == ["Change"]
        choose("right", 4)
        assert legends() == []
        # The table of hectares beside the map is the legend of the classes.
        assert "forest" in each(".areas th:has(.swatch)", "one.innerText")

        tab.open(tmp_path / "other.html")
        tab.value("history.back()")
        for _ in range(500):
            if tab.value("document.readyState == 'complete' && !!document.querySelector('.live')"):
                break
            time.sleep(0.02)
        tab.screenshot()
        listed = each("select", "one.selectedOptions[0].text")
        shown = each("figure.left img", "one.alt") + each("figure.right img", "one.alt")
        assert listed == shown
        assert ("Change" in legends()) == ("Change" in shown)
