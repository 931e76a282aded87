"""Finding and setting up `landcover`. No program is on the path, and pip has no network."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

from plugin_session import HERE, SCENE, install, panel, press, refusal
from qgis.core import QgsApplication, QgsSettings

ENVIRONMENT = Path(QgsApplication.qgisSettingsDirPath(), "landcover", "environment")


def why_nothing_runs():
    return refusal("sample", MAP=SCENE, OUTPUT=str(HERE / "points.gpkg"))


def which_but_uv(name):
    return None if name == "uv" else shutil.which(name)


def packages():
    (folder,) = ENVIRONMENT.glob("lib/*/site-packages")
    return folder


def check_a_missing_landcover_is_offered_to_be_set_up():
    install()
    assert "not installed. Open Raster > Landcover and press Set up." in why_nothing_runs()
    assert panel().set_up_box.isVisible()


def check_an_outdated_landcover_is_named():
    QgsSettings().setValue("landcover/program", str(HERE / "outdated" / "landcover"))
    assert "outdated/landcover is older than this plugin" in why_nothing_runs()
    QgsSettings().remove("landcover/program")


def check_a_set_up_that_fails_says_so_and_does_not_count():
    with patch("landcover_qgis.set_up.which", which_but_uv):
        message = press(panel().set_up_box.set_up_button).message.toPlainText()
    assert "installing its libraries failed" in message, message
    assert "not installed" in why_nothing_runs()


def check_set_up_carries_on_and_installs_the_wheel():
    # The libraries of the tests stand in for a download.
    (packages() / "libraries.pth").write_text(os.environ["PLUGIN_LIBRARIES"])
    press(panel().set_up_box.set_up_button)
    assert not panel().set_up_box.isVisible(), panel().message.toPlainText()
    assert (packages() / "landcover" / "report" / "templates").is_dir()


def check_the_set_up_of_another_version_does_not_count():
    (ENVIRONMENT / "wheel.sha256").write_text("of an earlier plugin")
    assert "another version of this plugin" in why_nothing_runs()


def check_uv_takes_over_from_a_python_that_makes_a_broken_environment():
    (ENVIRONMENT / "bin" / "python").unlink()
    os.environ["PATH"] = f"{HERE / 'broken'}{os.pathsep}{os.environ['PATH']}"
    panel().set_up_box.look_for_landcover()
    press(panel().set_up_box.set_up_button)
    assert not panel().set_up_box.isVisible(), panel().message.toPlainText()
    assert (HERE / "broken python ran").exists()
    assert (HERE / "uv ran").read_text().strip() == "only-managed"
