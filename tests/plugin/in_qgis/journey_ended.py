"""The journey after the kill, from the project as it was saved before the first round."""

import json

from plugin_hands import choosing, fill_in, key, pick, typing
from plugin_journey import WORK, answer_points, open_project, position, saved_rows, table_of
from plugin_session import (
    HERE,
    click_row,
    layer_names,
    layer_of,
    open_step,
    panel,
    picture,
    press,
    project,
    run,
    wait_until,
)
from qgis.core import QgsLayoutExporter, QgsLayoutItemLegend, QgsRasterLayer
from qgis.PyQt.QtWidgets import QDockWidget
from qgis.utils import iface

MAPS = WORK / "labels-maps"
SAMPLE = WORK / "labels-composite-1-sample-1.gpkg"


def close_results_viewer():
    iface.mainWindow().findChild(QDockWidget, "ResultsViewer").hide()
    iface.mainWindow().activateWindow()


def check_no_answer_is_lost_and_the_estimate_shows():
    open_project()
    step = panel().improve_step
    assert step.points_button.text() == "Carry on at point 15 of 30"
    rows = saved_rows(WORK / "labels-answers.gpkg", "class", "seen")
    assert sum(seen for _, seen in rows) == 44 and rows[43] == ("water", 1)
    press(step.points_button)
    key("BackSpace")
    answer_points(17)
    assert panel().improve_step.estimate.text().startswith("Estimated accuracy: ")
    assert step.rounds.text().startswith("By round: ")
    picture("4 improve")
    press(step.confidence)
    assert layer_names()[2:4] == ["Confidence", "Map"], layer_names()
    picture("4 confidence")


def check_a_sample_is_labelled_without_the_map():
    step = open_step("Validate")
    pick(step.districts, "districts")
    fill_in(step.count, "36")
    key("Return")
    press(step.draw_button)
    press(step.label_button)
    assert position() == "Sample point: 1 of 36" and layer_names() == ["composite-1", "districts"]
    answer_points(36)
    assert panel().validate_step.accuracy.text(), panel().message.toPlainText()

    zones = {"ZONES": str(HERE / "districts.gpkg"), "OUTPUT": str(HERE / "by hand.html")}
    figures = run("assess", MAP=str(MAPS / "map-3.tif"), REFERENCE=str(SAMPLE), **zones)
    weighted = figures["area_weighted"]
    assert weighted["overall_accuracy"] > 0.6
    assert step.accuracy.text().startswith(f"Accuracy: {weighted['overall_accuracy']:.0%} (")
    close_results_viewer()
    picture("5 validate")
    pick(step.zone, "East")
    for land in figures["zones"][1]["area_weighted"]["classes"]:
        interval = f"{land['hectares_low_95']:,.0f}–{land['hectares_high_95']:,.0f}"
        assert table_of(step.table)[land["name"]][0] == f"{land['hectares']:,.0f}\n{interval}"


def check_the_sample_serves_a_later_map_with_a_renamed_class():
    step = open_step("Classes")
    click_row(step.classes, "grass")
    with typing("pasture"):
        press(step.rename_button)
    press(panel().map_button)
    assert layer_of(MAPS / "map-4-confidence.tif").name() == "Confidence"
    press(panel().improve_step.confidence)
    step = open_step("Validate")
    assert not step.accuracy.isVisible()
    press(step.assess_button)
    assert set(table_of(step.table)) == {"water", "pasture", "crops"}
    assert ("grass",) in saved_rows(SAMPLE, "class")


def check_figures_are_withdrawn_while_the_districts_differ():
    districts = layer_of(HERE / "districts.gpkg")
    first = next(districts.getFeatures())
    districts.startEditing()
    districts.translateFeature(first.id(), 0.001, 0)
    assert not open_step("Deliver").accuracy_button.isEnabled()
    districts.rollBack()
    assert open_step("Validate").accuracy.isVisible()


def check_the_districts_carry_their_figures():
    press(open_step("Deliver").districts_button)
    assert panel().deliver_step.accuracy_button.isEnabled()
    figures = json.loads((MAPS / "map-4-accuracy.json").read_text())["figures"]
    districts = layer_of(MAPS / "map-4-districts-1.gpkg").getFeatures()
    assert {district["zone"]: district["accuracy"] for district in districts} == {
        zone["zone"]: zone["area_weighted"]["overall_accuracy"] for zone in figures["zones"][:2]
    }


def check_the_map_is_saved_and_its_legend_prints_only_the_classes():
    step = open_step("Deliver")
    with choosing(WORK / "final.tif"):
        press(step.save_button)
    assert (WORK / "final-accuracy.html").is_file() and layer_of(WORK / "final.tif").isValid()
    picture("6 deliver")
    press(step.layout_button)
    (layout,) = project.layoutManager().printLayouts()
    settings = QgsLayoutExporter.ImageExportSettings()
    settings.dpi = 90
    QgsLayoutExporter(layout).exportToImage(str(HERE / "6 layout.png"), settings)
    (legend,) = [item for item in layout.items() if isinstance(item, QgsLayoutItemLegend)]
    (node,) = legend.model().rootGroup().children()
    assert layout.referenceMap().extent().buffered(1).contains(node.layer().extent())
    entries = [entry.data(0) for entry in legend.model().layerLegendNodes(node)]
    assert sorted(entries) == ["crops", "pasture", "water"]
    for designer in iface.openLayoutDesigners():
        designer.close()
    iface.mainWindow().activateWindow()


def check_a_map_of_change_is_labelled_on_its_dates_side_by_side():
    dates = [
        project.addMapLayer(QgsRasterLayer(str(HERE / f"{name}.tif"), name))
        for name in ("2015", "2016")
    ]
    run("change", BEFORE=dates[0].id(), AFTER=dates[1].id(), OUTPUT=str(WORK / "change.tif"))
    close_results_viewer()
    step = open_step("Validate")
    pick(step.map, layer_of(WORK / "change.tif").name())
    pick(step.districts, "None")
    step.dates.toggleItemCheckState(2)  # the composite
    press(step.draw_button)
    stepper = press(step.label_button).stepper
    key("2")
    canvases = stepper.view.date_canvases
    assert [canvas.layers() for canvas in canvases] == [[date] for date in dates]
    assert all(canvas.center().distance(iface.mapCanvas().center()) < 1 for canvas in canvases)
    assert layer_of(WORK / "change.tif").name() not in layer_names()
    wait_until(lambda: not any(canvas.isDrawing() for canvas in canvases))
    picture("5 change")
    answer = stepper.classes.item(1).text().removeprefix("2").strip()
    key("Escape")
    assert saved_rows(WORK / "change-sample-1.gpkg", "class")[0] == (answer,)
