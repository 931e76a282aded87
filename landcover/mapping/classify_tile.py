"""Applying a model to one tile: the unit of work of `classify` and `batch`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.assessment.areas import OBSCURED, ClassAreas
from landcover.core.grid import Grid, Window
from landcover.core.scene import REFLECTIVE_BANDS, Scene, Status
from landcover.core.stripes import MAX_GAP, count_stripes, find_gaps
from landcover.features import Objects, measure
from landcover.mapping import smoothing, tiling
from landcover.model import Model

_PREVIEW_SIDE = 720


class Judged(NamedTuple):
    """The objects of a tile and its halo, with their chosen features and smoothed class probabilities."""

    window: Window
    objects: Objects
    table: np.ndarray
    probabilities: np.ndarray
    familiarity: np.ndarray  # 1 for a spectrum like those seen in training, and less for any other


class TileClasses(NamedTuple):
    tile: Window
    classes: np.ndarray  # int8 legend indices; -1 where there is no class
    confidence: np.ndarray | None  # the class's probability times the familiarity; NaN where there is none
    filled: np.ndarray | None  # pixels of gaps that were given a class
    inside: np.ndarray  # the study area
    objects: int  # whose centres lie in the tile
    gaps: int  # the pixels of those that form stripes
    imaged: int
    unfamiliar: int  # pixels
    glimpse: np.ndarray  # the reflective bands of the pixels that a preview shows, band last
    obscured: ClassAreas  # ground left without a class, by the reasons of OBSCURED


def preview_step(grid: Grid) -> int:
    """A preview shows every so-manyth row and column, so that its size has a limit whatever the scene's."""
    return -(-max(grid.height, grid.width) // _PREVIEW_SIDE)


def previewed(grid: Grid, tile: Window) -> tuple[slice, slice]:
    """The rows and columns of a tile that a preview of the whole grid shows."""
    step = preview_step(grid)
    return slice(-tile.top % step, None, step), slice(-tile.left % step, None, step)


def judge(scene: Scene, model: Model, tile: Window, fill_gaps: bool = False) -> Judged:
    """`scene` has been through `model.admit`."""
    features = model.features
    calibration = model.segmenter, model.grey_cuts
    window, objects = tiling.objects_around(scene, tile, calibration, features, model.smoothing, fill_gaps)
    if not objects.count:
        return Judged(
            window, objects, np.empty((0, len(features))), np.empty((0, len(model.legend.classes))), np.empty(0)
        )
    table = measure(objects, features)
    colours = tiling.colours_of(objects, model.segmenter)
    raw = model.classifier.votes(table)
    smoothed = smoothing.smooth(raw, objects.centres, colours, objects.sizes, model.smoothing)
    lanes = [REFLECTIVE_BANDS.index(band) for band in scene.bands if band in REFLECTIVE_BANDS]
    return Judged(window, objects, table, smoothed, model.experience.familiarity(objects.means[:, lanes]))


def paint(scene: Scene, judged: Judged, tile: Window, fill_gaps: bool, confidence: bool) -> TileClasses:
    """Give each pixel its object's class."""
    window, objects, _, probabilities, familiarity = judged
    core, inside, status = tile.within(window), scene.inside(tile), objects.patch.status
    labels = np.where(inside, objects.labels[core], np.int32(-1))
    unfamiliar = np.count_nonzero(np.append(familiarity < 1, False).take(labels))
    gaps, filled = find_gaps(status)[core] & inside, None
    if fill_gaps:
        wanted = np.zeros(window.shape, bool)
        wanted[core] = gaps
        # Each gap pixel becomes an object of its own.
        across = smoothing.fill_gaps(objects.labels, wanted, probabilities, MAX_GAP)
        labels[gaps] = np.where(np.isnan(across[:, 0]), -1, len(probabilities) + np.arange(len(across)))
        probabilities, filled = np.vstack([probabilities, across]), gaps & (labels >= 0)
        if confidence:  # a gap is as familiar as its sides
            sides = smoothing.fill_gaps(
                objects.labels, wanted, np.column_stack([familiarity, 1 - familiarity]), MAX_GAP
            )
            familiarity = np.append(familiarity, sides[:, 0] / sides.sum(1))
    winners = probabilities.argmax(1)
    classes = np.append(winners, -1).astype(np.int8).take(labels)
    sure = (
        np.append(probabilities[np.arange(len(winners)), winners] * familiarity, np.nan).astype("f4").take(labels)
        if confidence
        else None
    )
    rows, cols = (objects.centres + np.subtract(window[:2], tile[:2])).T
    held = Window(0, 0, *tile.shape).holds(rows, cols)
    count = np.count_nonzero(inside[rows[held].astype(int), cols[held].astype(int)])
    imaged = np.count_nonzero((status[core] != np.uint8(Status.FILL)) & inside)
    counts = int(count), count_stripes(gaps), int(imaged), int(unfamiliar)
    glimpse = objects.patch.spectra[core][previewed(scene.grid, tile)][..., : len(REFLECTIVE_BANDS)].copy()
    obscured = _count_obscured(scene.grid, tile, status[core], gaps, inside & (classes < 0))
    return TileClasses(tile, classes, sure, filled, inside, *counts, glimpse, obscured)


def _count_obscured(grid: Grid, tile: Window, status: np.ndarray, gaps: np.ndarray, blank: np.ndarray) -> ClassAreas:
    """`blank` is the pixels of the study area that have no class."""
    if not blank.any():
        return ClassAreas.empty(len(OBSCURED))
    masks = [blank & ((status == np.uint8(Status.CLOUD)) | (status == np.uint8(Status.SHADOW))), blank & gaps]
    pixels, hectares = np.array(list(map(np.count_nonzero, masks))), np.asarray(grid.pixel_hectares(tile))
    return ClassAreas(
        pixels, np.array([hectares[mask].sum() for mask in masks]) if hectares.ndim else pixels * hectares
    )


def classify_tile(
    scene: Scene, model: Model, tile: Window, fill_gaps: bool = False, confidence: bool = False
) -> TileClasses:
    return paint(scene, judge(scene, model, tile, fill_gaps), tile, fill_gaps, confidence)
