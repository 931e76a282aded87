"""The labelled objects of one or more scenes, measured. Only the tiles that hold labels are read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.warp import transform

from landcover.config import Config, settle
from landcover.core.grid import Grid, Window
from landcover.core.names import counted, listed
from landcover.core.places import TrainedPlaces
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.summary import Detail
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError, TrainingError
from landcover.features import Feature, catalogue, measure
from landcover.learning.folds import subsample
from landcover.mapping.halo import Reach, objects_around
from landcover.mapping.object_classes import MeasuredObjects
from landcover.mapping.smoothing import colours_of
from landcover.model import Calibration
from landcover.training.calibration import CALIBRATION_WINDOW, calibrate_on
from landcover.training.labelling import BLOCK, Votes, group_places, link

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels, PlacedLabels

MAX_SAMPLES = 5000  # each brings the features of about 70 objects that it is smoothed with
_TILE_SIZE = 512
_SMALL_PLACE = 7  # pixels a side of its box


class Neighbourhood(NamedTuple):
    """One tile's labelled objects, and those around them that have a say in their classes."""

    scene: int
    window: Window
    measured: MeasuredObjects
    outer_means: np.ndarray  # of further objects, of which only the spectrum counts
    outer_centres: np.ndarray
    pixels: np.ndarray  # the flat indices in `window` of all these objects' pixels
    owners: np.ndarray  # and each one's object: the measured ones, then the outer ones

    @property
    def labels(self) -> np.ndarray:
        labels = np.full(self.window.shape, -1, np.int32)
        labels.flat[self.pixels] = self.owners
        return labels


@dataclass(frozen=True, eq=False)
class LabelledObjects:
    """The samples. Each array has a row for each."""

    config: Config  # with every "auto" settled
    calibration: Calibration
    features: list[Feature]
    grids: list[Grid]  # of the scenes
    neighbourhoods: list[Neighbourhood]
    rows: np.ndarray  # among the measured objects of all the neighbourhoods, end to end
    x: np.ndarray
    y: np.ndarray
    scenes: np.ndarray  # the index of its scene
    centres: np.ndarray
    pixels: np.ndarray  # the row and column of one of its labelled pixels
    values: np.ndarray  # that pixel's bands
    tied: np.ndarray  # no class has most labels in it, so it is scored but never learned from
    shapes: (
        np.ndarray
    )  # of its label: "Point", "LineString" or "Polygon", which a class raster counts as
    groups: np.ndarray  # what is held out together
    votes: Votes  # whose `objects` count the samples
    hand_picked: bool  # the labels are polygons or clusters of points
    held_out_by: str
    objects: int  # segmented in the labelled tiles
    trained: tuple[TrainedPlaces, ...]
    notes: list[str]
    warnings: list[str]


class _Job(NamedTuple):
    scene: int
    core: Window
    blocks: list[Window]  # small windows that hold labels
    places: np.ndarray
    samples: float  # roughly how many objects are labelled


class _Dispute(NamedTuple):
    pixels: int
    places: np.ndarray


class _Found(NamedTuple):
    neighbourhood: Neighbourhood
    votes: Votes
    pixels: np.ndarray  # for each row of the votes: a labelled pixel of its object
    values: np.ndarray
    trained: TrainedPlaces
    usable: np.ndarray  # places with a valid pixel
    objects: int


def gather(
    scenes: Sequence[Scene], labels: Labels, config: Config, calibration: Calibration | None = None
) -> LabelledObjects:
    placed = [labels.on(scene.grid) for scene in scenes]
    plans = [_plan(index, scenes[index], on, config) for index, on in enumerate(placed)]
    jobs, disputes = (
        [job for plan in plans for job in plan[0]],
        [one for plan in plans for one in plan[1]],
    )
    if disputes and not jobs:
        raise InputError(
            "Every label on the scene lies under one of another class. Remove those that are wrong."
        )
    if not jobs:
        inside = " inside the study area" if scenes[0].area else ""
        raise InputError(
            f"No label falls on {listed([scene.name for scene in scenes])}{inside}. {placed[0].describe_extents()}"
        )
    clusters, hand_picked = group_places(labels, placed)
    config = settle(
        config, hand_picked, _small_places(placed), companions=config.svm.means_share > 0
    )
    calibration = calibration or calibrate_on(
        [(scenes[job.scene], block) for job in jobs for block in job.blocks], config
    )
    if calibration is None:
        raise _all_masked()
    features, share = (
        catalogue(scenes[0].bands),
        min(1, MAX_SAMPLES / sum(job.samples for job in jobs)),
    )

    def work(job: _Job) -> _Found:
        return _measure_tile(
            job, scenes[job.scene], placed[job.scene], calibration, features, share, config
        )

    found = list(track(stream(work, jobs, config.workers), "Measuring labelled objects", len(jobs)))
    if not any(len(one.votes.objects) for one in found):
        raise _all_masked()
    (rows, owners, centres, x, pixels, values), votes = _join(found)
    groups, held_out_by = _group(votes, owners, centres, scenes, labels, clusters, hand_picked)
    by_scene = [
        [one for job, one in zip(jobs, found, strict=True) if job.scene == i]
        for i in range(len(scenes))
    ]
    notes, warnings = _account(labels, placed, jobs, found, disputes)
    if (tied := votes.tied()).any():
        notes.append(
            f"Training leaves out {counted(int(tied.sum()), 'object')} in which classes have equal labels."
        )
    if share < 1:
        notes.append(
            Detail(
                f"The labels cover many objects; {len(rows):,} of them, drawn by class and place, are used."
            )
        )
    warnings += [
        f"No usable label falls on {scene.name}, so it takes no part in training."
        for scene, parts in zip(scenes, by_scene, strict=True)
        if not any(len(part.usable) for part in parts)
    ]
    trained = tuple(
        TrainedPlaces.union(scene.grid, [part.trained for part in parts])
        for scene, parts in zip(scenes, by_scene, strict=True)
        if parts
    )
    return LabelledObjects(
        config=config,
        calibration=calibration,
        features=features,
        grids=[scene.grid for scene in scenes],
        neighbourhoods=[one.neighbourhood for one in found if len(one.votes.objects)],
        rows=rows,
        x=x,
        y=votes.winners().classes,
        scenes=owners,
        centres=centres,
        pixels=pixels,
        values=values,
        tied=tied,
        shapes=_shapes(labels, votes.winners().places),
        groups=groups,
        votes=votes,
        hand_picked=hand_picked,
        held_out_by=held_out_by,
        objects=sum(one.objects for one in found),
        trained=trained,
        notes=notes,
        warnings=warnings,
    )


def _small_places(placed: Sequence[PlacedLabels]) -> bool:
    """Whether a typical place is small. Analysts draw small places where the land's patches are."""
    boxes = np.concatenate([on.boxes for on in placed])
    return bool(np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1, float))) < _SMALL_PLACE)


def _shapes(labels: Labels, places: np.ndarray) -> np.ndarray:
    return (
        np.full(len(places), "Polygon")
        if labels.places is None
        else labels.places.geom_type.to_numpy()[places]
    )


def _all_masked() -> TrainingError:
    return TrainingError(
        "Every label lies on no-data or cloud. Label places where the scene has valid pixels."
    )


def _plan(
    index: int, scene: Scene, placed: PlacedLabels, config: Config
) -> tuple[list[_Job], list[_Dispute]]:
    """A job for each tile that holds labels, cut down to the box around them; and where classes clash."""
    jobs, disputes, side = [], [], max(int(config.segmentation.object_size**0.5), 1)
    top, left, bottom, right = placed.boxes.T
    for tile in tiles_of(scene.grid.window, _TILE_SIZE):
        if not (
            (top < tile.bottom) & (bottom > tile.top) & (left < tile.right) & (right > tile.left)
        ).any():
            continue
        pixels = placed.pixels(tile)
        inside = scene.inside(tile)[pixels.rows - tile.top, pixels.cols - tile.left]
        if pixels.contested:
            disputes.append(_Dispute(pixels.contested, pixels.disputed))
        if inside.any():
            rows, cols, places = pixels.rows[inside], pixels.cols[inside], pixels.places_at(inside)
            core = Window(
                int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1
            )
            blocks = [
                block
                for block in tiles_of(tile, CALIBRATION_WINDOW)
                if block.holds(rows, cols).any()
            ]
            # Dense points share objects, so there are no more of those than squares of an object's size.
            squares = np.count_nonzero(
                np.bincount((rows - tile.top) // side * _TILE_SIZE + (cols - tile.left) // side)
            )
            samples = max(
                len(rows) / config.segmentation.object_size, min(len(places), int(squares))
            )
            jobs.append(_Job(index, core, blocks, places, samples))
    return jobs, disputes


def _measure_tile(
    job: _Job,
    scene: Scene,
    placed: PlacedLabels,
    calibration: Calibration,
    features: list[Feature],
    share: float,
    config: Config,
) -> _Found:
    reach = Reach(float(config.map.smoothing), config.map.keep_detail)
    window, objects = objects_around(scene, job.core, calibration, features, reach)
    pixels = placed.pixels(job.core)
    at = pixels.rows - window.top, pixels.cols - window.left
    usable = (objects.patch.valid & scene.inside(window))[at]
    votes = Votes.tally(objects.labels[at][usable], pixels.classes[usable], pixels.places[usable])
    places, winners = pixels.places_at(usable), votes.winners()
    if share < 1:
        limit = max(round(share * len(winners.objects)), 4 * len(np.unique(winners.classes)))
        winners = winners.take(subsample(winners.classes, winners.places, limit, config.seed))
        votes = votes.take(np.isin(votes.objects, winners.objects))
    inner = _near(objects.centres, winners.objects, reach.context)
    outer = np.setdiff1d(
        _near(objects.centres, winners.objects, reach.sight + 1), inner, assume_unique=True
    )
    centres, numbers = objects.centres + window[:2], np.full(objects.count + 1, -1, np.int32)
    numbers[np.append(inner, outer)] = np.arange(len(inner) + len(outer))
    owners, colours = (
        numbers.take(objects.labels).ravel(),
        colours_of(objects, calibration.segmenter),
    )
    neighbourhood = Neighbourhood(
        scene=job.scene,
        window=window,
        measured=MeasuredObjects(
            measure(objects, features, inner), centres[inner], colours[inner], objects.sizes[inner]
        ),
        outer_means=measure(
            objects, [feature for feature in features if feature.is_band_mean], outer
        ),
        outer_centres=centres[outer],
        pixels=np.flatnonzero(owners >= 0).astype(np.int32),
        owners=owners[owners >= 0],
    )
    labelled = np.column_stack(at)[usable]
    one_each = np.zeros(objects.count, np.intp)
    one_each[objects.labels[at][usable]] = np.arange(len(labelled))
    rows, cols = labelled[one_each[votes.objects]].T
    return _Found(
        neighbourhood=neighbourhood,
        votes=votes._replace(objects=numbers[votes.objects]),
        pixels=np.column_stack([rows + window.top, cols + window.left]),
        values=np.column_stack([objects.patch.band(band)[rows, cols] for band in scene.bands]),
        trained=TrainedPlaces.of(scene.grid, pixels.rows[usable], pixels.cols[usable]),
        usable=places,
        objects=int(job.core.holds(*centres.T).sum()),
    )


def _near(centres: np.ndarray, chosen: np.ndarray, reach: float) -> np.ndarray:
    """The indices of the centres in a box `reach` around any chosen one."""
    cells, pixels = centres.astype(int), int(np.ceil(reach))
    marked = np.zeros(cells.max(0, initial=0) + 1, bool)
    for row, col in cells[chosen].tolist():
        marked[max(row - pixels, 0) : row + pixels + 1, max(col - pixels, 0) : col + pixels + 1] = (
            True
        )
    return np.flatnonzero(marked[cells[:, 0], cells[:, 1]])


def _join(found: list[_Found]) -> tuple[list[np.ndarray], Votes]:
    """Each sample's row, scene, centre, features, pixel and that pixel's values; and the votes on them.

    An object on the border of two tiles comes from both; its centre and size tell that it is one.
    """
    keys, parts, start = [], [], 0
    for near, votes, pixels, values, *_ in found:
        (table, centres, _, sizes), own = near.measured, votes.objects
        scene = np.full(len(own), near.scene)
        keys.append(np.column_stack([scene, np.rint(centres[own] * sizes[own, None]), sizes[own]]))
        parts.append((start + own, scene, centres[own], table[own], pixels, values))
        start += len(sizes)
    _, firsts, numbers = np.unique(
        np.concatenate(keys), axis=0, return_index=True, return_inverse=True
    )
    counts = (
        np.concatenate(column) for column in zip(*(one.votes[1:] for one in found), strict=True)
    )
    return [np.concatenate(column)[firsts] for column in zip(*parts, strict=True)], Votes.tally(
        numbers.ravel(), *counts
    )


def _group(
    votes: Votes,
    owners: np.ndarray,
    centres: np.ndarray,
    scenes: Sequence[Scene],
    labels: Labels,
    clusters: np.ndarray | None,
    hand_picked: bool,
) -> tuple[np.ndarray, str]:
    kind, shapes = labels.kind, set() if labels.places is None else set(labels.places.geom_type)
    if kind == "polygons" and clusters is None:
        return votes.winners().places, "polygon" if shapes == {"Polygon"} else "label"
    if kind == "raster" or (kind == "points" and clusters is not None and not hand_picked):
        return _blocks(owners, centres, scenes), f"block of {BLOCK} × {BLOCK} pixels"
    # Two points in one object, and one point in two scenes, are the same ground.
    places = votes.places if clusters is None else clusters[votes.places]
    groups = link(len(centres) + places.max() + 1, votes.objects, len(centres) + places)[
        : len(centres)
    ]
    return groups, "point" if clusters is None else "cluster of points"


def _blocks(owners: np.ndarray, centres: np.ndarray, scenes: Sequence[Scene]) -> np.ndarray:
    """Blocks on the first scene's grid, so that the same ground in another scene falls in the same one."""
    first, blocks = scenes[0].grid, np.empty((len(centres), 2))
    for index, scene in enumerate(scenes):
        rows, cols = centres[owners == index].T
        x, y = map(np.array, scene.grid.transform * (cols, rows))
        if first.crs and scene.grid.crs and len(x):
            x, y = map(np.array, transform(scene.grid.crs, first.crs, x, y))
        blocks[owners == index] = np.transpose(~first.transform * (x, y)) // BLOCK
    return np.unique(blocks, axis=0, return_inverse=True)[1].reshape(-1)


def _account(
    labels: Labels,
    placed: list[PlacedLabels],
    jobs: list[_Job],
    found: list[_Found],
    disputes: list[_Dispute],
) -> tuple[list[str], list[str]]:
    """Notes and warnings on the labels that were left out or altered."""
    notes, warnings = [], []
    if labels.places is not None:
        places = [job.places for job in jobs]
        on_scene, met = (
            len(np.unique(np.concatenate(places + more)))
            for more in ([], [d.places for d in disputes])
        )
        usable = len(np.unique(np.concatenate([one.usable for one in found])))
        shapes = {shape.removeprefix("Multi") for shape in labels.places.geom_type}
        noun = "label" if len(shapes) > 1 else shapes.pop().lower().removesuffix("string")
        lost = {
            "off the scene or study area": len(labels.places) - met,
            "on no-data or cloud": on_scene - usable,
            "under a label of another class": met - on_scene,
        }
        reasons = [
            f"{count:,} {'is' if count == 1 else 'are'} {reason}"
            for reason, count in lost.items()
            if count
        ]
        notes.append(
            f"Used {usable:,} of {counted(len(labels.places), noun)}{'; ' * any(reasons)}{' and '.join(reasons)}."
        )
    if small := max(on.small for on in placed):
        notes.append(f"{counted(small, 'polygon')} smaller than a pixel took the pixel beneath.")
    if contested := sum(dispute.pixels for dispute in disputes):
        warnings.append(
            f"Skipped {counted(contested, 'pixel')} where labels of different classes overlap."
        )
    return notes, warnings
