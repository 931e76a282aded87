"""Run inside QGIS by `qgis --code`: install the plugin from its zip, use it, and write how each check ended.

The checks run in order, in the folder PLUGIN_SESSION, and later ones use what earlier ones made.
"""

import json
import os
import subprocess
import time
import traceback
from pathlib import Path
from unittest.mock import patch

import processing
import pyplugin_installer
from qgis.core import (
    QgsApplication,
    QgsFeatureRequest,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsRasterLayer,
    QgsSettings,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QEventLoop, QPoint, Qt, QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog
from qgis.utils import iface, plugins, unloadPlugin

HERE = Path(os.environ["PLUGIN_SESSION"])
DATA = HERE / "données d'été"
SCENE, POLYGONS, MAP, MODEL = (
    str(DATA / name) for name in ("scene.tif", "polygons.gpkg", "my map.tif", "my.model")
)
SHORT = "search.iterations=1\nscore.iterations=1\nscore.folds=2"
project = QgsProject.instance()


class Heard(QgsProcessingFeedback):
    def __init__(self):
        super().__init__(False)
        self.stages, self.errors, self.percents = [], [], []
        self.progressChanged.connect(self.percents.append)

    def setProgressText(self, text):
        self.stages.append(text)

    def reportError(self, text, fatalError=False):
        self.errors.append(text)


def run(name, feedback=None, **parameters):
    """As the dialog does: results are loaded, with their styles."""
    results = processing.runAndLoadResults(
        f"landcover:{name}", parameters, feedback=feedback or Heard()
    )
    return results | json.loads(results["JSON"])


def refusal(name, **parameters):
    try:
        run(name, heard := Heard(), **parameters)
    except QgsProcessingException as error:
        said = " ".join([*heard.errors, str(error)])
        assert "Traceback" not in said, said
        return said
    raise AssertionError("it ran")


def layer_of(path):
    (layer,) = [
        layer
        for layer in project.mapLayers().values()
        if layer.source().partition("|")[0] == str(path)
    ]
    return layer


def legend(layer):
    return [entry.label for entry in layer.renderer().classes()]


def wait_until(condition, seconds=120):
    deadline, loop = time.monotonic() + seconds, QEventLoop()

    def tick():
        if condition() or time.monotonic() > deadline:
            loop.quit()

    timer = QTimer(interval=20, timeout=tick)
    timer.start()
    loop.exec()
    timer.stop()
    assert condition(), "it took too long"


def panel():
    plugins["landcover_qgis"].action.trigger()
    found = plugins["landcover_qgis"].panel
    wait_until(lambda: not found.job.busy)
    return found


def press(button):
    assert button.isEnabled(), button.text()
    button.click()
    return panel()


def processes():
    """Those of the command that are still alive."""
    listed = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    return [line for line in listed.splitlines() if "--events" in line and str(HERE) in line]


def click_on_map(points, crs_of):
    canvas = iface.mapCanvas()
    canvas.setDestinationCrs(crs_of.crs())
    canvas.setExtent(crs_of.extent())
    for point, button in [
        *((one, Qt.MouseButton.LeftButton) for one in points),
        (points[-1], Qt.MouseButton.RightButton),
    ]:
        at = canvas.getCoordinateTransform().transform(point)
        QTest.mouseClick(canvas.viewport(), button, pos=QPoint(int(at.x()), int(at.y())))


def check_the_zip_installs_with_every_algorithm():
    pyplugin_installer.instance().installFromZipFile(str(HERE / "landcover-qgis.zip"))
    algorithms = QgsApplication.processingRegistry().providerById("landcover").algorithms()
    names = {algorithm.name() for algorithm in algorithms}
    assert names == {
        "prepare",
        "classify",
        "batch",
        "change",
        "refine",
        "areas",
        "sample",
        "assess",
    }, names
    for algorithm in algorithms:
        assert "--" not in algorithm.shortHelpString(), algorithm.shortHelpString()
        processing.createAlgorithmDialog(algorithm.id()).close()


def check_a_missing_landcover_is_offered_to_be_set_up():
    assert "not installed. Open Raster > Landcover and press Set up." in refusal(
        "sample", MAP=SCENE, OUTPUT="points.gpkg"
    )
    assert panel().set_up_button.isVisible()


def check_an_outdated_landcover_is_named():
    QgsSettings().setValue("landcover/program", str(HERE / "outdated" / "landcover"))
    assert "outdated/landcover is older than this plugin" in refusal(
        "sample", MAP=SCENE, OUTPUT="points.gpkg"
    )
    QgsSettings().remove("landcover/program")


def check_a_set_up_that_fails_says_so_and_does_not_count():
    said = press(panel().set_up_button).message.text()  # pip is kept from the network
    assert "installing its libraries failed" in said, said
    assert "not installed" in refusal("sample", MAP=SCENE, OUTPUT="points.gpkg")


def check_set_up_carries_on_and_installs_the_wheel():
    (packages,) = Path(QgsApplication.qgisSettingsDirPath()).glob(
        "landcover/environment/lib/*/site-packages"
    )
    (packages / "libraries.pth").write_text(
        os.environ["PLUGIN_LIBRARIES"]
    )  # in place of a download
    assert not press(panel().set_up_button).set_up_button.isVisible(), panel().message.text()
    assert (packages / "landcover" / "report" / "templates").is_dir()
    # The other checks use one on the path, whose kernels are compiled already.
    (packages.parents[2] / "wheel.sha256").write_text("of an earlier plugin")
    assert "another version of this plugin" in refusal("sample", MAP=SCENE, OUTPUT="points.gpkg")
    os.environ["PATH"] = f"{HERE / 'current'}{os.pathsep}{os.environ['PATH']}"


def check_classify_shows_progress_and_loads_a_styled_map():
    heard = Heard()
    os.environ["PYTHONHOME"] = "/the/python/of/qgis"
    done = run(
        "classify",
        heard,
        SCENE=SCENE,
        LABELS=POLYGONS,
        FIELD="label",
        OUTPUT=MAP,
        SAVE_MODEL=MODEL,
        SET=SHORT,
    )
    del os.environ["PYTHONHOME"]
    assert "Classifying" in heard.stages and any(0 < percent < 100 for percent in heard.percents)
    assert legend(layer_of(MAP)) == [one["name"] for one in done["classes"]]
    assert Path(done["REPORT"]).read_text(encoding="utf-8").lower().startswith("<!doctype html")
    (HERE / "from_file.tif").write_bytes(Path(MAP).read_bytes())


def check_errors_name_the_dialogs_options():
    assert "“Overwrite”" in refusal("classify", SCENE=SCENE, MODEL=MODEL, OUTPUT=MAP)
    assert "either “Labels”, to train on this scene, or “Model”" in refusal(
        "classify", SCENE=SCENE, OUTPUT=MAP
    )


def check_a_layer_in_memory_replaces_the_open_map():
    labels = QgsVectorLayer(POLYGONS).materialize(QgsFeatureRequest())
    labels.startEditing()
    for feature in labels.getFeatures("label = 'water'"):
        labels.changeAttributeValue(feature.id(), labels.fields().indexOf("label"), "étang")
    shown = layer_of(MAP)
    shown.dataProvider().bandStatistics(1)  # which GDAL saves as it closes the file
    run(
        "classify",
        SCENE=QgsRasterLayer(SCENE),
        LABELS=labels,
        FIELD="label",
        OUTPUT=MAP,
        OVERWRITE=True,
        SET=SHORT,
    )
    assert layer_of(MAP) is shown and shown.isValid() and "étang" in legend(shown)
    project.removeMapLayer(shown)
    assert "étang" in Path(f"{MAP}.aux.xml").read_text(encoding="utf-8")


def check_an_input_with_unsaved_edits_is_not_replaced():
    labels = QgsVectorLayer(POLYGONS)
    labels.startEditing()
    labels.deleteFeature(1)
    given = {
        "SCENE": SCENE,
        "LABELS": labels,
        "OUTPUT": MAP,
        "OBJECTS": POLYGONS,
        "OVERWRITE": True,
    }
    assert "inputs are never replaced" in refusal("classify", **given)


def check_prepare_loads_the_stack_and_the_labels_styled():
    done = run("prepare", SCENE=SCENE, OUTPUT=str(DATA / "prepared"))
    assert layer_of(done["STACK"]).renderer().redBand() > 3
    assert layer_of(done["LABELS"]).labeling().settings().fieldName == "class"


def check_batch_loads_its_maps():
    done = run("batch", INPUT=[SCENE], MODEL=MODEL, OUTPUT=str(DATA / "many"))
    (path,) = done["maps"].values()
    assert legend(layer_of(path)) == [one["name"] for one in done["areas"] if one["code"]]


def check_change():
    done = run(
        "change", BEFORE=SCENE, AFTER=str(DATA / "later.tif"), OUTPUT=str(DATA / "change.tif")
    )
    assert done["changed_hectares"] > 0 and len(legend(layer_of(done["OUTPUT"]))) == 2


def check_refine():
    done = run(
        "refine",
        MAP=MAP,
        MERGE="green=forest,shrubland",
        MIN_AREA=0.5,
        OUTPUT=str(DATA / "refined.tif"),
    )
    assert "green" in legend(layer_of(done["OUTPUT"]))


def check_the_dialog_replaces_an_open_map_in_the_background():
    path, ended = str(DATA / "refined.tif"), []
    shown = layer_of(path)
    given = {"MAP": MAP, "MERGE": "woods=forest,shrubland", "OUTPUT": path, "OVERWRITE": True}
    dialog = processing.createAlgorithmDialog("landcover:refine", given)
    dialog.algorithmFinished.connect(lambda succeeded, _: ended.append(succeeded))
    dialog.runButton().click()
    wait_until(lambda: ended or not shown.isValid())
    project.write(str(DATA / "meanwhile.qgs"))
    wait_until(lambda: ended)
    assert ended == [True] and layer_of(path) is shown and "woods" in legend(shown)
    assert "<datasource>./refined.tif</datasource>" in (DATA / "meanwhile.qgs").read_text(
        encoding="utf-8"
    )


def check_areas_of_selected_zones():
    zones = project.addMapLayer(QgsVectorLayer(POLYGONS, "zones"))
    zones.selectByExpression("label = 'forest'")
    selected = QgsProcessingFeatureSourceDefinition(zones.id(), selectedFeaturesOnly=True)
    done = run("areas", MAP=MAP, ZONES=selected, ZONE_FIELD="label", OUTPUT=str(DATA / "areas.csv"))
    assert {zone["zone"] for zone in done["zones"]} & zones.uniqueValues(1) == {"forest"}
    assert layer_of(done["OUTPUT"]).featureCount() > 0


def check_sample_and_assess_with_unsaved_edits():
    points = layer_of(run("sample", MAP=MAP, COUNT=60, OUTPUT=str(DATA / "points.gpkg"))["OUTPUT"])
    mapped = QgsRasterLayer(MAP)
    names = {entry.value: entry.label for entry in mapped.renderer().classes()}
    points.startEditing()
    for feature in points.getFeatures():
        code = mapped.dataProvider().sample(feature.geometry().asPoint(), 1)[0]
        points.changeAttributeValue(
            feature.id(), points.fields().indexOf("class"), names[int(code)]
        )
    done = run("assess", MAP=mapped, REFERENCE=points, OUTPUT="TEMPORARY_OUTPUT")
    assert (done["samples"], done["overall_accuracy"]) == (60, 1) and done["area_weighted"]
    assert done["OUTPUT"].endswith(".html") and Path(done["OUTPUT"]).is_file()
    points.rollBack()


def check_a_model_chains_algorithms():
    source, model = (
        QgsProcessingModelChildParameterSource,
        QgsProcessingModelAlgorithm("chain", "tests"),
    )
    fixed = {"MAP": MAP, "MERGE": "green=forest,shrubland"}
    steps = {
        "refine": {name: source.fromStaticValue(value) for name, value in fixed.items()},
        "areas": {
            "MAP": source.fromChildOutput("refine", "OUTPUT"),
            "OUTPUT": source.fromStaticValue(str(DATA / "m.csv")),
        },
    }
    for name, sources in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"landcover:{name}")
        child.setChildId(name)
        for parameter, given in sources.items():
            child.addParameterSources(parameter, [given])
        model.addChildAlgorithm(child)
    before = project.count()
    processing.runAndLoadResults(model, {}, feedback=Heard())
    assert "green" in (DATA / "m.csv").read_text(encoding="utf-8") and project.count() == before


def check_the_panel_maps_and_finds_a_wrong_label():
    project.clear()
    project.addMapLayer(QgsRasterLayer(SCENE, "scene"))
    labels = project.addMapLayer(QgsVectorLayer(POLYGONS, "labels"))
    panel().options["SET"].setParameterValue(SHORT, panel()._context)
    assert panel().field.currentField() == "label"
    press(panel().map_button)
    assert panel().score.isVisible(), panel().message.text()
    assert [layer.name() for layer in project.layerTreeRoot().layerOrder()] == [
        "labels",
        "Map",
        "scene",
    ]
    assert panel().scene.currentLayer().name() == "scene"
    (HERE / "from_panel.tif").write_bytes((DATA / "polygons-maps" / "map-1.tif").read_bytes())
    first = panel().doubts.item(0)
    panel().doubts.itemClicked.emit(first)
    (doubted,) = labels.selectedFeatures()
    assert first.text().startswith(f"{doubted.id()}: {doubted['label']}, looks like")
    assert iface.mapCanvas().extent().contains(doubted.geometry().boundingBox())


def check_the_panel_maps_again_after_edits():
    labels, shown, score = (
        panel().labels.currentLayer(),
        project.mapLayersByName("Map")[0],
        panel().score.text(),
    )
    panel().classes.setCurrentItem(
        panel().classes.findItems("forest", Qt.MatchFlag.MatchStartsWith)[0]
    )
    press(panel().relabel_button)
    assert labels.selectedFeatures()[0].attributes()[1:] == [
        "forest",
        5,
    ]  # the code follows the name
    with patch.object(QInputDialog, "getText", return_value=("café <b>", True)):
        press(panel().add_button)
    press(panel().draw_button)
    x, y = shown.extent().center()
    click_on_map(
        [QgsPointXY(x + dx, y + dy) for dx, dy in ((0, 0), (400, 0), (400, 400), (0, 400))], shown
    )
    wait_until(lambda: panel().classes.currentItem().text() == "café <b> (1)", 5)
    press(panel().map_button)
    assert shown.source().endswith("map-2.tif"), panel().message.text()
    assert "café <b>" in legend(shown) and labels.isModified()
    assert panel().score.text() != score and "%" in panel().change.text(), panel().change.text()


def check_a_saved_project_carries_the_loop_on():
    assert panel().labels.currentLayer().commitChanges() and project.write(str(DATA / "loop.qgz"))
    project.clear()
    assert iface.addProject(str(DATA / "loop.qgz"))
    assert panel().scene.currentLayer().name() == "scene" and panel().afresh.isEnabled()
    assert panel().classes.findItems("café <b> (1)", Qt.MatchFlag.MatchExactly)


def check_cancelling_keeps_the_map_and_leaves_nothing():
    files = set((DATA / "polygons-maps").iterdir())
    panel().options["SET"].setParameterValue("search.iterations=1000", panel()._context)
    job = panel().job
    panel().map_button.click()
    wait_until(
        lambda: "Measuring" in job.stage.text() or not job.busy
    )  # so QGIS answers while the command runs
    assert processes(), panel().message.text()
    assert press(job.cancel_button).message.text() == "Cancelled."
    assert not processes() and set((DATA / "polygons-maps").iterdir()) == files
    assert project.mapLayersByName("Map")[0].source().endswith("map-2.tif")


def check_open_prepares_a_scene_for_labelling():
    chosen = {
        "getOpenFileName": lambda *_: (SCENE, ""),
        "getExistingDirectory": lambda *_: str(DATA / "opened"),
    }
    with patch.multiple(QFileDialog, **chosen):
        press(panel().open_button)
    assert panel().scene.currentLayer().source() == str(DATA / "opened" / "stack.tif"), (
        panel().message.text()
    )
    assert panel().labels.currentLayer().labelsEnabled() and panel().field.currentField() == "class"


def check_new_labels_never_replace_a_file():
    for name in ("new.gpkg", "polygons.gpkg"):
        with patch.object(QFileDialog, "getSaveFileName", return_value=(str(DATA / name), "")):
            press(panel().new_button)
    assert "never replaced" in panel().message.text()
    assert (panel().labels.currentLayer().name(), panel().field.currentField()) == ("new", "class")


def check_unloading_ends_a_run():
    panel_now = panel()
    panel_now.labels.setLayer(project.mapLayersByName("labels")[0])
    panel_now.map_button.click()
    wait_until(lambda: processes() or not panel_now.job.busy)
    assert processes()
    assert unloadPlugin("landcover_qgis")
    assert not processes() and not QgsApplication.processingRegistry().providerById("landcover")


def main():
    outcomes = {}
    for name, check in [
        (name, check) for name, check in globals().items() if name.startswith("check_")
    ]:
        try:
            with patch("sys.excepthook") as unhandled:  # in a slot, where QGIS would open a dialog
                check()
            if unhandled.called:
                raise unhandled.call_args.args[1]
            outcomes[name] = "passed"
        except Exception:
            outcomes[name] = traceback.format_exc()
        (HERE / "outcomes.json").write_text(json.dumps(outcomes))
    os._exit(0)  # QGIS would ask whether to save


QTimer.singleShot(0, main)
