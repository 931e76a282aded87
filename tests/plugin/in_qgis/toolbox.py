"""The algorithms, each run with the button Run of its own dialog."""

import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import processing
from plugin_session import (
    DATA,
    HERE,
    POLYGONS,
    SCENE,
    SHORT,
    Dialog,
    install,
    layer_names,
    layer_of,
    legend,
    picture,
    project,
    refusal,
    run,
    wait_until,
)
from processing.modeler.ModelerUtils import ModelerUtils
from qgis.core import (
    QgsApplication,
    QgsFeatureRequest,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsProcessingToolboxProxyModel
from qgis.PyQt.QtCore import QModelIndex, QUrl
from qgis.PyQt.QtWidgets import QApplication, QScrollArea

MAP = str(DATA / "my map.tif")
MODEL = str(DATA / "my.model")
TEMPORARY = "TEMPORARY_OUTPUT"


def check_the_zip_installs_with_every_algorithm():
    install()
    algorithms = QgsApplication.processingRegistry().providerById("landcover").algorithms()
    names = {algorithm.name() for algorithm in algorithms}
    assert names == {
        *("search", "composite", "prepare", "classify", "batch", "change"),
        *("refine", "areas", "sample", "assess"),
    }
    for algorithm in algorithms:
        assert "--" not in algorithm.shortHelpString(), algorithm.shortHelpString()
        assert Path(QUrl(algorithm.helpUrl()).toLocalFile()).is_file(), algorithm.helpUrl()
        titles = [output.description() for output in algorithm.outputDefinitions()]
        assert "Output" not in titles and len(set(titles)) == len(titles), titles


def found_by(words):
    """The algorithms of ours that the toolbox shows when these words are typed in its search."""
    toolbox = QgsProcessingToolboxProxyModel()
    toolbox.setFilterString(words)
    ids = []
    branches = [QModelIndex()]
    while branches:
        branch = branches.pop()
        branches += [toolbox.index(row, 0, branch) for row in range(toolbox.rowCount(branch))]
        algorithm = toolbox.toolboxModel().algorithmForIndex(toolbox.mapToSource(branch))
        if algorithm is not None:
            ids.append(algorithm.id())
    return {name.partition(":")[2] for name in ids if name.startswith("landcover:")}


def check_the_toolboxs_search_finds_the_algorithms():
    assert found_by("accuracy") == {"classify", "sample", "assess"}
    assert found_by("classification") >= {"classify", "batch", "change", "refine", "assess"}
    assert found_by("confusion matrix") == {"assess"}


def check_the_parameters_of_release_0_2_0_remain():
    released = json.loads(Path(__file__).with_name("parameters_0.2.0.json").read_text())
    for name, parameters in released.items():
        algorithm = QgsApplication.processingRegistry().algorithmById(f"landcover:{name}")
        current = {parameter.name() for parameter in algorithm.parameterDefinitions()}
        assert current >= set(parameters.split()), name


def check_the_dialogs_need_no_scrolling_sideways():
    for name in ("classify", "change"):
        window = processing.createAlgorithmDialog(f"landcover:{name}")
        window.show()
        window.resize(1000, 1000)
        QApplication.processEvents()
        window.grab().save(str(HERE / f"{name}-dialog.png"))
        for area in window.findChildren(QScrollArea):
            assert not area.horizontalScrollBar().isVisible()
        window.close()


def check_classify_loads_every_output_styled():
    with patch.dict(os.environ, PYTHONHOME="/the/python/of/qgis"):
        done = run(
            "classify",
            SCENE=SCENE,
            LABELS=POLYGONS,
            FIELD="label",
            OUTPUT=MAP,
            SAVE_MODEL=MODEL,
            CONFIDENCE=TEMPORARY,
            OBJECTS=TEMPORARY,
            PROBABILITIES=TEMPORARY,
            SUGGEST=TEMPORARY,
            SET=SHORT,
        )
    assert legend(layer_of(MAP)) == [land["name"] for land in done["classes"]]
    assert layer_of(done["CONFIDENCE"]).renderer().type() == "singlebandpseudocolor"
    assert layer_of(done["OBJECTS"]).renderer().type() == "categorizedSymbol"
    assert layer_of(done["PROBABILITIES"]).renderer().contrastEnhancement().maximumValue() == 1
    points = layer_of(done["SUGGEST"])
    assert points.editorWidgetSetup(points.fields().indexOf("label")).type() == "ValueMap"
    others = [layer_of(done[name]) for name in ("CONFIDENCE", "OBJECTS", "PROBABILITIES")]
    names = [layer.name().lower().replace("-", " ") for layer in (*others, points)]
    assert names == ["confidence", "objects", "probabilities", "points to label next"], names
    assert "“Assess a map's accuracy”" in done["log"] and "`landcover" not in done["log"]
    assert Path(done["REPORT"]).read_text(encoding="utf-8").lower().startswith("<!doctype html")
    (HERE / "from_file.tif").write_bytes(Path(MAP).read_bytes())
    project.removeMapLayers([layer.id() for layer in (*others, points)])


def check_a_script_gets_progress_and_loads_nothing():
    feedback = QgsProcessingFeedback(False)
    percents = []
    feedback.progressChanged.connect(percents.append)
    count = project.count()
    parameters = {
        "SCENE": SCENE,
        "MODEL": MODEL,
        "MASK": str(DATA / "west.gpkg"),
        "OUTPUT": TEMPORARY,
    }
    outputs = processing.run("landcover:classify", parameters, feedback=feedback)
    assert json.loads(outputs["JSON"])["files"]["map"] == outputs["OUTPUT"]
    assert 100 in percents and project.count() == count


def check_a_layer_in_memory_replaces_the_open_map():
    labels = project.addMapLayer(QgsVectorLayer(POLYGONS).materialize(QgsFeatureRequest()))
    labels.startEditing()
    for feature in labels.getFeatures("label = 'water'"):
        labels.changeAttributeValue(feature.id(), labels.fields().indexOf("label"), "étang")
    shown = layer_of(MAP)
    shown.dataProvider().bandStatistics(1)  # GDAL saves these as it closes the file.
    given = {"SCENE": SCENE, "LABELS": labels.id(), "FIELD": "label", "SET": SHORT}
    run("classify", **given, OUTPUT=MAP, OVERWRITE=True, QGIS=True)
    written_project = (DATA / "my map.qgs").read_text(encoding="utf-8")
    assert "<datasource>./my map-training.gpkg|" in written_project
    assert layer_of(MAP) is shown and shown.isValid() and "étang" in legend(shown)
    labels.rollBack()
    project.removeMapLayers([shown.id(), labels.id()])
    assert "étang" in Path(f"{MAP}.aux.xml").read_text(encoding="utf-8")


def check_errors_name_the_dialogs_options():
    assert "“Overwrite”" in refusal("classify", SCENE=SCENE, MODEL=MODEL, OUTPUT=MAP)
    message = refusal("classify", SCENE=SCENE, OUTPUT=MAP)
    assert "“Labels”" in message and "“Model”" in message, message


def check_an_input_with_unsaved_edits_is_not_replaced():
    labels = project.addMapLayer(QgsVectorLayer(POLYGONS, "labels"))
    labels.startEditing()
    labels.deleteFeature(1)
    given = {"SCENE": SCENE, "LABELS": labels.id(), "OUTPUT": MAP, "OVERWRITE": True}
    assert "inputs are never replaced" in refusal("classify", **given, OBJECTS=POLYGONS)
    labels.rollBack()
    project.removeMapLayer(labels)


def check_prepare_loads_the_stack_and_the_labels_styled():
    done = run("prepare", SCENE=SCENE, OUTPUT=str(DATA / "prepared"))
    assert layer_of(done["STACK"]).renderer().redBand() > 3
    assert layer_of(done["LABELS"]).labeling().settings().fieldName == "class"
    QApplication.processEvents()
    assert layer_names() == ["labels", "stack"]


def check_batch_loads_its_maps():
    done = run("batch", INPUT=[SCENE], MODEL=MODEL, OUTPUT=str(DATA / "many"))
    (path,) = done["maps"].values()
    assert legend(layer_of(path)) == [land["name"] for land in done["areas"] if land["code"]]


def check_batch_loads_its_mosaic():
    count = project.count()
    done = run("batch", INPUT=[SCENE], MODEL=MODEL, OUTPUT=str(DATA / "many"), MOSAIC=TEMPORARY)
    assert "forest" in legend(layer_of(done["MOSAIC"])) and project.count() == count + 1


def check_change_loads_its_map_and_takes_several_masks():
    west = project.addMapLayer(QgsVectorLayer(str(DATA / "west.gpkg"), "west"))
    masks = [west.source(), str(DATA / "east.gpkg")]
    done = run("change", BEFORE=SCENE, AFTER=str(DATA / "later.tif"), MASK=masks, OUTPUT=TEMPORARY)
    changes = layer_of(done["OUTPUT"])
    assert done["changed_hectares"] > 0 and len(legend(changes)) == 2
    assert changes.name() == "Change map", changes.name()
    unmasked = QgsRasterLayer(MAP)
    for mask in masks:
        inside = QgsVectorLayer(mask).extent().center()
        assert unmasked.dataProvider().sample(inside, 1)[1]
        assert not changes.dataProvider().sample(inside, 1)[1]


def open_dates(*names):
    """Open a copy of each of these scenes, as the dates of one summer."""
    layers = []
    for month, name in enumerate(names, start=5):
        path = DATA / f"{len(names)} dates" / f"2000-0{month}-15.tif"
        path.parent.mkdir(exist_ok=True)
        shutil.copy(DATA / name, path)
        layers.append(project.addMapLayer(QgsRasterLayer(str(path), path.stem)).id())
    return layers


def check_change_takes_many_dates_with_a_mask_for_each():
    before, after, later = open_dates("scene.tif", "scene.tif", "later.tif")
    west = str(DATA / "west.gpkg")
    shutil.copy(west, DATA / "west again.gpkg")
    masks = [west, str(DATA / "east.gpkg"), str(DATA / "west again.gpkg")]
    done = run("change", BEFORE=before, AFTER=after, LATER=[later], MASK=masks, OUTPUT=TEMPORARY)
    when = layer_of(done["files"]["when"])
    assert when.name() == "Date of change" and any("2000-07-15" in text for text in legend(when))
    # Only one date shows the west, but two show the east.
    changes = layer_of(done["OUTPUT"]).dataProvider()
    has_value = [changes.sample(QgsVectorLayer(mask).extent().center(), 1)[1] for mask in masks]
    assert has_value == [False, True, False], has_value
    project.removeMapLayers([before, after, later])


def check_composite_takes_open_layers_and_loads_in_natural_colour():
    dates = open_dates("scene.tif", "later.tif")
    done = run("composite", DATES=dates, OUTPUT=TEMPORARY)
    stack = layer_of(done["OUTPUT"])
    shown = [done["bands"][number - 1] for number in stack.renderer().usesBands()]
    assert shown == ["red", "green", "blue"] and stack.name() == "Composite"
    project.removeMapLayers(dates)


def check_classify_takes_a_series():
    first, *others = open_dates("scene.tif", "scene.tif", "later.tif", "later.tif")
    series = {"SCENE": first, "MORE_DATES": others, "FROM": "2000-05", "TO": "2000-08"}
    labels = {"LABELS": POLYGONS, "FIELD": "label", "SET": SHORT}
    done = run("classify", **series, **labels, SEASONS=2, OUTPUT=TEMPORARY)
    mapped = layer_of(done["OUTPUT"])
    assert mapped.name() == "Land-cover map" and "forest" in legend(mapped)
    assert "2 seasons" in done["log"], done["log"]
    project.removeMapLayers([first, *others])


def check_classify_takes_several_masks_and_a_named_layer():
    masks = [str(DATA / "west.gpkg"), str(DATA / "east.gpkg")]
    area = project.addMapLayer(QgsVectorLayer(f"{DATA / 'outlines.gpkg'}|layername=area"))
    done = run("classify", SCENE=SCENE, MODEL=MODEL, MASK=masks, AREA=area.id(), OUTPUT=TEMPORARY)
    mapped = layer_of(done["OUTPUT"])
    assert abs(mapped.extent().width() - area.extent().width()) < 2 * 28.5
    for mask in masks:
        _, has_class = mapped.dataProvider().sample(QgsVectorLayer(mask).extent().center(), 1)
        assert not has_class
    project.removeMapLayer(area)


def check_refine():
    merge = "green=forest,shrubland"
    done = run("refine", MAP=MAP, MERGE=merge, MIN_AREA=0.5, OUTPUT=str(DATA / "refined.tif"))
    assert "green" in legend(layer_of(done["OUTPUT"]))


def check_a_project_saved_while_its_map_is_replaced_keeps_it():
    path = str(DATA / "refined.tif")
    shown = layer_of(path)
    given = {"MAP": MAP, "MERGE": "woods=forest,shrubland", "OUTPUT": path, "OVERWRITE": True}
    dialog = Dialog("landcover:refine", given)
    wait_until(lambda: dialog.succeeded is not None or not shown.isValid())
    project.write(str(DATA / "meanwhile.qgs"))
    assert dialog.wait().succeeded and layer_of(path) is shown and "woods" in legend(shown)
    saved = (DATA / "meanwhile.qgs").read_text(encoding="utf-8")
    assert "<datasource>./refined.tif</datasource>" in saved


def check_areas_of_selected_zones_load_as_numbers():
    zones = project.addMapLayer(QgsVectorLayer(POLYGONS).materialize(QgsFeatureRequest()))
    zones.selectByExpression("label = 'forest'")
    zones.startEditing()
    for feature_id in zones.selectedFeatureIds():
        zones.changeAttributeValue(feature_id, zones.fields().indexOf("label"), "007")
    selected = QgsProcessingFeatureSourceDefinition(zones.id(), selectedFeaturesOnly=True)
    done = run("areas", MAP=MAP, ZONES=selected, ZONE_FIELD="label", OUTPUT=TEMPORARY)
    table = layer_of(done["OUTPUT"])
    assert table.name() == "Table of areas", table.name()
    assert table.uniqueValues(0) & zones.uniqueValues(1) == {"007"}
    numeric = [field.name() for field in table.fields() if field.isNumeric()]
    assert numeric == ["code", "pixels", "hectares", "share"]
    hectares = sum(row["hectares"] for row in table.getFeatures())
    assert abs(hectares - sum(land["hectares"] for land in done["areas"])) < 0.1


def check_sample_and_assess_with_unsaved_edits():
    points = layer_of(run("sample", MAP=MAP, COUNT=60, OUTPUT=str(DATA / "points.gpkg"))["OUTPUT"])
    class_index = points.fields().indexOf("class")
    assert points.editorWidgetSetup(class_index).type() == "ValueMap"
    mapped = QgsRasterLayer(MAP)
    names = {entry.value: entry.label for entry in mapped.renderer().classes()}
    points.startEditing()
    for feature in points.getFeatures():
        code, _ = mapped.dataProvider().sample(feature.geometry().asPoint(), 1)
        points.changeAttributeValue(feature.id(), class_index, names[int(code)])
    done = run("assess", MAP=MAP, REFERENCE=points.id(), OUTPUT=TEMPORARY)
    assert (done["samples"], done["overall_accuracy"]) == (60, 1) and done["area_weighted"]
    assert done["OUTPUT"].endswith(".html") and Path(done["OUTPUT"]).is_file()
    points.rollBack()


def add_step(model, step, algorithm, is_result, **parameters):
    """Add an algorithm to a model. A MAP that is given names the step that makes it."""
    source = QgsProcessingModelChildParameterSource
    child = QgsProcessingModelChildAlgorithm(f"landcover:{algorithm}")
    child.setChildId(step)
    for name, value in parameters.items():
        if name == "MAP":
            child.addParameterSources(name, [source.fromChildOutput(value, "OUTPUT")])
        else:
            child.addParameterSources(name, [source.fromStaticValue(value)])
    if is_result:
        output = QgsProcessingModelOutput(step, step)
        output.setChildId(step)
        output.setChildOutputName("OUTPUT")
        child.setModelOutputs({step: output})
    model.addChildAlgorithm(child)


def check_a_model_loads_all_its_results_styled_and_nothing_else():
    model = QgsProcessingModelAlgorithm("chain", "tests")
    add_step(model, "map", "classify", True, SCENE=SCENE, MODEL=MODEL)
    add_step(model, "merged", "refine", False, MAP="map", MERGE="green=forest,shrubland")
    add_step(model, "sieved", "refine", True, MAP="merged", MIN_AREA=1)
    add_step(model, "points", "sample", True, MAP="sieved", COUNT=60)
    add_step(model, "table", "areas", True, MAP="sieved")
    model.updateDestinationParameters()
    names = [parameter.name() for parameter in model.destinationParameterDefinitions()]
    assert model.toFile(str(Path(ModelerUtils.modelsFolders()[0], "chain.model3")))
    QgsApplication.processingRegistry().providerById("model").refreshAlgorithms()
    count = project.count()
    dialog = Dialog("model:chain", dict.fromkeys(names, TEMPORARY)).wait()
    assert dialog.succeeded, dialog.log
    loaded = {name.split(":")[-1]: layer_of(dialog.results[name]) for name in names}
    assert project.count() == count + 4
    assert "forest" in legend(loaded["map"]) and "green" in legend(loaded["sieved"])
    assert loaded["points"].editorWidgetSetup(2).type() == "ValueMap"
    assert loaded["table"].fields().field("hectares").isNumeric()
    picture("toolbox")
