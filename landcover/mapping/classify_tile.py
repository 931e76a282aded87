"""The stages of mapping, applied to one tile: the unit of work of `classify` and `batch`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.assessment.areas import OBSCURED, ClassAreas
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Scene, Status
from landcover.core.stripes import MAX_GAP, count_stripes, find_gaps
from landcover.features import Objects, measure
from landcover.mapping import smoothing
from landcover.mapping.corrections import krigings_for
from landcover.mapping.halo import Reach, halo, objects_around
from landcover.mapping.object_classes import MeasuredObjects, classify_in_context, refine
from landcover.model import Model

FROM_DATE, ACROSS_GAP = 1, 2  # the further from seen ground, the higher


class ClassifiedObjects(NamedTuple):
    """The objects of a tile and its halo. The last three arrays have a row for each."""

    window: Window  # the tile with its halo
    labels: np.ndarray  # each pixel's object, or -1
    table: np.ndarray  # the model's features
    probabilities: np.ndarray  # by legend index, smoothed
    familiarity: np.ndarray  # 1 for a spectrum like those seen in training, and less for any other


@dataclass(frozen=True, eq=False)
class TileCounts:
    """What a tile adds to the summary of its map. All is counted inside the study area."""

    areas: ClassAreas
    obscured: ClassAreas  # ground left without a class, by the reasons of OBSCURED
    objects: int  # whose centres lie in the tile
    stripe_pixels: int
    imaged_pixels: int
    unfamiliar_pixels: int
    filled_pixels: int  # from other dates

    def __add__(self, other: TileCounts) -> TileCounts:
        return TileCounts(
            **{name: count + getattr(other, name) for name, count in vars(self).items()}
        )


class TileClasses(NamedTuple):
    tile: Window
    classes: np.ndarray  # int8 legend indices; -1 where there is no class
    confidence: (
        np.ndarray | None
    )  # the class's probability times the familiarity; NaN where there is none
    filled: (
        np.ndarray | None
    )  # uint8: FROM_DATE or ACROSS_GAP for a mapped pixel that the scene lacks, else 0
    counts: TileCounts


def classify_tile(
    scene: Scene, model: Model, tile: Window, fill_gaps: bool = False, confidence: bool = False
) -> tuple[TileClasses, ClassifiedObjects]:
    """Read, segment, measure, classify, smooth, refine and paint. `scene` has been through `model.prepare`."""
    features, reach = model.measured, Reach(model.smoothing, model.keep_detail, fill_gaps)
    window, objects = objects_around(scene, tile, model.calibration, features, reach)
    if objects.count:
        table, centres = measure(objects, features), objects.centres + window[:2]
        colours = smoothing.colours_of(objects, model.calibration.segmenter)
        measured = MeasuredObjects(table, centres, colours, objects.sizes)
        opinion = classify_in_context(
            measured, scene.grid.ground_origin, model.classifier, *reach[:2]
        )
        krigings = list(
            krigings_for(scene, model, tile.pad(halo(model.calibration.segmenter, [], reach)))
        )
        probabilities = refine(
            opinion, centres, objects.labels, window[:2], krigings, model.keep_detail
        )
        familiarity = _familiarity(scene, model, objects)
        classified = ClassifiedObjects(
            window, objects.labels, table[:, : len(model.features)], probabilities, familiarity
        )
    else:
        classified = _no_objects(model, window, objects.labels)
    return _paint(scene, tile, objects, classified, fill_gaps, confidence), classified


def _familiarity(scene: Scene, model: Model, objects: Objects) -> np.ndarray:
    lanes = [objects.layout.lane(band) for band in scene.bands if band in REFLECTIVE_BANDS]
    return model.domain.familiarity(objects.means[:, lanes])


def _no_objects(model: Model, window: Window, labels: np.ndarray) -> ClassifiedObjects:
    table, probabilities = (
        np.empty((0, len(model.features))),
        np.empty((0, len(model.legend.classes))),
    )
    return ClassifiedObjects(window, labels, table, probabilities, np.empty(0))


def _paint(
    scene: Scene,
    tile: Window,
    objects: Objects,
    classified: ClassifiedObjects,
    fill_gaps: bool,
    confidence: bool,
) -> TileClasses:
    """Give each pixel its object's class, and count what the tile holds."""
    window, probabilities, familiarity = (
        classified.window,
        classified.probabilities,
        classified.familiarity,
    )
    core, inside = tile.within(window), scene.inside(tile)
    labels = np.where(inside, objects.labels[core], np.int32(-1))
    unfamiliar = np.count_nonzero(np.append(familiarity < 1, False).take(labels))
    status, gaps, sure = (
        objects.patch.status[core],
        find_gaps(objects.patch.status)[core] & inside,
        None,
    )
    filled = ((status == np.uint8(Status.FILLED)) & inside) * np.uint8(FROM_DATE)
    filled_pixels = int(np.count_nonzero(filled))
    if fill_gaps:
        wanted = np.zeros(window.shape, bool)
        wanted[core] = gaps
        # Each gap pixel becomes an object of its own.
        across = smoothing.fill_gaps(objects.labels, wanted, probabilities, MAX_GAP)
        labels[gaps] = np.where(
            np.isnan(across[:, 0]), -1, len(probabilities) + np.arange(len(across))
        )
        probabilities, filled[gaps & (labels >= 0)] = np.vstack([probabilities, across]), ACROSS_GAP
        if confidence:  # a gap is as familiar as its sides
            both = np.column_stack([familiarity, 1 - familiarity])
            sides = smoothing.fill_gaps(objects.labels, wanted, both, MAX_GAP)
            familiarity = np.append(familiarity, sides[:, 0] / sides.sum(1))
    winners = probabilities.argmax(1)
    classes = np.append(winners, -1).astype(np.int8).take(labels)
    if confidence:
        by_object = probabilities[np.arange(len(winners)), winners] * familiarity
        sure = np.append(by_object, np.nan).astype(np.float32).take(labels)
    hectares = scene.grid.pixel_hectares(tile)
    counts = TileCounts(
        areas=ClassAreas.count(classes, inside, hectares, probabilities.shape[1]),
        obscured=_count_obscured(status, gaps, inside & (classes < 0), hectares),
        objects=_count_centres(objects.centres + np.subtract(window[:2], tile[:2]), inside),
        stripe_pixels=count_stripes(gaps),
        imaged_pixels=int(np.count_nonzero((status != np.uint8(Status.FILL)) & inside)),
        unfamiliar_pixels=int(unfamiliar),
        filled_pixels=filled_pixels,
    )
    return TileClasses(tile, classes, sure, filled, counts)


def _count_centres(centres: np.ndarray, inside: np.ndarray) -> int:
    rows, cols = centres[Window(0, 0, *inside.shape).holds(*centres.T)].astype(int).T
    return int(np.count_nonzero(inside[rows, cols]))


def _count_obscured(
    status: np.ndarray, gaps: np.ndarray, blank: np.ndarray, hectares: np.ndarray | float
) -> ClassAreas:
    """`blank` is the pixels of the study area that have no class."""
    cloud = blank & ((status == np.uint8(Status.CLOUD)) | (status == np.uint8(Status.SHADOW)))
    obscured = cloud | (blank & gaps)
    if isinstance(hectares, np.ndarray):
        hectares = hectares[obscured]
    return ClassAreas.count(np.where(cloud[obscured], 0, 1), None, hectares, len(OBSCURED))
