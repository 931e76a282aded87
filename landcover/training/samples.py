"""The labelled objects of one or more scenes, measured. Only the tiles that hold labels are read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.warp import transform

from landcover.config import Config
from landcover.config.automatic import settle
from landcover.core.grid import Window
from landcover.core.names import counted, listed
from landcover.core.places import TrainedPlaces
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError, TrainingError
from landcover.features import Feature, catalogue, measure
from landcover.learning.folds import subsample
from landcover.mapping.halo import objects_around
from landcover.mapping.smoothing import REACH_IN_DEVIATIONS, colours_of
from landcover.model import Calibration
from landcover.training.calibration import CALIBRATION_WINDOW, calibrate_on
from landcover.training.labelling import BLOCK, Votes, group_places, link

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels, PlacedLabels

MAX_SAMPLES = 5000  # each brings the features of about 70 objects that it is smoothed with
_TILE_SIZE = 512


class Neighbourhood(NamedTuple):
    """One tile's labelled objects, and those around them that have a say in their classes."""

    scene: int
    table: np.ndarray
    centres: np.ndarray  # rows and columns of the scene
    colours: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelledObjects:
    """The samples. Each array has a row for each."""

    config: Config  # with every "auto" settled
    calibration: Calibration
    features: list[Feature]
    neighbourhoods: list[Neighbourhood]
    rows: np.ndarray  # among the objects of all the neighbourhoods, end to end
    x: np.ndarray
    y: np.ndarray
    scenes: np.ndarray  # the index of its scene
    tied: np.ndarray  # no class has most labels in it, so it is scored but never learned from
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
    trained: TrainedPlaces
    usable: np.ndarray  # places with a valid pixel
    objects: int


def gather(scenes: Sequence[Scene], labels: Labels, config: Config) -> LabelledObjects:
    placed = [labels.on(scene.grid) for scene in scenes]
    plans = [_plan(index, scenes[index], on, config) for index, on in enumerate(placed)]
    jobs, disputes = [job for plan in plans for job in plan[0]], [one for plan in plans for one in plan[1]]
    if disputes and not jobs:
        raise InputError("Every label on the scene lies under one of another class. Remove those that are wrong.")
    if not jobs:
        inside = " inside the study area" if scenes[0].area else ""
        raise InputError(
            f"No label falls on {listed([scene.name for scene in scenes])}{inside}. {placed[0].describe_extents()}"
        )
    clusters, hand_picked = group_places(labels, placed)
    config = settle(config, hand_picked)
    calibration = calibrate_on([(scenes[job.scene], block) for job in jobs for block in job.blocks], config)
    if calibration is None:
        raise _all_masked()
    features, share = catalogue(scenes[0].bands), min(1, MAX_SAMPLES / sum(job.samples for job in jobs))

    def work(job: _Job) -> _Found:
        return _measure_tile(job, scenes[job.scene], placed[job.scene], calibration, features, share, config)

    found = list(track(stream(work, jobs, config.workers), "Measuring labelled objects", len(jobs)))
    if not any(len(one.votes.objects) for one in found):
        raise _all_masked()
    rows, owners, centres, x, votes = _join(found)
    groups, held_out_by = _group(votes, owners, centres, scenes, labels.kind, clusters, hand_picked)
    by_scene = [[one for job, one in zip(jobs, found, strict=True) if job.scene == i] for i in range(len(scenes))]
    notes, warnings = _account(labels, placed, jobs, found, disputes)
    if (tied := votes.tied()).any():
        notes.append(f"Training leaves out {counted(int(tied.sum()), 'object')} in which classes have equal labels.")
    if share < 1:
        notes.append(f"The labels cover many objects; {len(rows):,} of them, drawn by class and place, are used.")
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
        neighbourhoods=[one.neighbourhood for one in found],
        rows=rows,
        x=x,
        y=votes.winners().classes,
        scenes=owners,
        tied=tied,
        groups=groups,
        votes=votes,
        hand_picked=hand_picked,
        held_out_by=held_out_by,
        objects=sum(one.objects for one in found),
        trained=trained,
        notes=notes,
        warnings=warnings,
    )


def _all_masked() -> TrainingError:
    return TrainingError("Every label lies on no-data or cloud. Label places where the scene has valid pixels.")


def _plan(index: int, scene: Scene, placed: PlacedLabels, config: Config) -> tuple[list[_Job], list[_Dispute]]:
    """A job for each tile that holds labels, cut down to the box around them; and where classes clash."""
    jobs, disputes, side = [], [], max(int(config.segmentation.object_size**0.5), 1)
    top, left, bottom, right = placed.boxes.T
    for tile in tiles_of(scene.grid.window, _TILE_SIZE):
        if not ((top < tile.bottom) & (bottom > tile.top) & (left < tile.right) & (right > tile.left)).any():
            continue
        pixels = placed.pixels(tile)
        inside = scene.inside(tile)[pixels.rows - tile.top, pixels.cols - tile.left]
        if pixels.contested:
            disputes.append(_Dispute(pixels.contested, pixels.disputed))
        if inside.any():
            rows, cols, places = pixels.rows[inside], pixels.cols[inside], pixels.places_at(inside)
            core = Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
            blocks = [block for block in tiles_of(tile, CALIBRATION_WINDOW) if block.holds(rows, cols).any()]
            # Dense points share objects, so there are no more of those than squares of an object's size.
            squares = np.count_nonzero(np.bincount((rows - tile.top) // side * _TILE_SIZE + (cols - tile.left) // side))
            samples = max(len(rows) / config.segmentation.object_size, min(len(places), int(squares)))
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
    segmenter, smoothing = calibration.segmenter, float(config.map.smoothing)
    window, objects = objects_around(scene, job.core, calibration, features, smoothing)
    pixels = placed.pixels(job.core)
    at = pixels.rows - window.top, pixels.cols - window.left
    usable = (objects.patch.valid & scene.inside(window))[at]
    votes = Votes.tally(objects.labels[at][usable], pixels.classes[usable], pixels.places[usable])
    places, winners = pixels.places_at(usable), votes.winners()
    if share < 1:
        limit = max(round(share * len(winners.objects)), 4 * len(np.unique(winners.classes)))
        winners = winners.take(subsample(winners.classes, winners.places, limit, config.seed))
        votes = votes.take(np.isin(votes.objects, winners.objects))
    kept = _near(objects.centres, winners.objects, REACH_IN_DEVIATIONS * smoothing)
    neighbourhood = Neighbourhood(
        job.scene,
        measure(objects, features, kept),
        objects.centres[kept] + window[:2],
        colours_of(objects, segmenter)[kept],
        objects.sizes[kept],
    )
    trained = TrainedPlaces.of(scene.grid, pixels.rows[usable], pixels.cols[usable])
    votes = votes._replace(objects=np.searchsorted(kept, votes.objects))
    return _Found(neighbourhood, votes, trained, places, int(job.core.holds(*(objects.centres + window[:2]).T).sum()))


def _near(centres: np.ndarray, chosen: np.ndarray, reach: float) -> np.ndarray:
    """The indices of the centres in a box `reach` around any chosen one."""
    cells, pixels = centres.astype(int), int(np.ceil(reach))
    marked = np.zeros(cells.max(0, initial=0) + 1, bool)
    for row, col in cells[chosen].tolist():
        marked[max(row - pixels, 0) : row + pixels + 1, max(col - pixels, 0) : col + pixels + 1] = True
    return np.flatnonzero(marked[cells[:, 0], cells[:, 1]])


def _join(found: list[_Found]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Votes]:
    """Each sample's row, scene, centre and features, and the votes on them.

    An object on the border of two tiles comes from both; its centre and size tell that it is one.
    """
    parts, start = [], 0
    for near, votes, *_ in found:
        scene, own = np.full(len(votes.objects), near.scene), votes.objects
        parts.append((start + own, scene, near.centres[own], near.sizes[own], *votes[1:]))
        start += len(near.sizes)
    rows, scenes, centres, sizes, *counts = map(np.concatenate, zip(*parts, strict=True))
    keys = np.column_stack([scenes, np.rint(centres * sizes[:, None]), sizes])
    _, firsts, numbers = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    x = np.concatenate([one.neighbourhood.table[one.votes.objects] for one in found])[firsts]
    return rows[firsts], scenes[firsts], centres[firsts], x, Votes.tally(numbers.reshape(-1), *counts)


def _group(
    votes: Votes,
    owners: np.ndarray,
    centres: np.ndarray,
    scenes: Sequence[Scene],
    kind: str,
    clusters: np.ndarray | None,
    hand_picked: bool,
) -> tuple[np.ndarray, str]:
    if kind == "polygons":
        return votes.winners().places, "polygon"
    if kind == "raster" or (clusters is not None and not hand_picked):
        return _blocks(owners, centres, scenes), f"block of {BLOCK} × {BLOCK} pixels"
    # Two points in one object, and one point in two scenes, are the same ground.
    places = votes.places if clusters is None else clusters[votes.places]
    groups = link(len(centres) + places.max() + 1, votes.objects, len(centres) + places)[: len(centres)]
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
    labels: Labels, placed: list[PlacedLabels], jobs: list[_Job], found: list[_Found], disputes: list[_Dispute]
) -> tuple[list[str], list[str]]:
    """Notes and warnings on the labels that were left out or altered."""
    notes, warnings = [], []
    if labels.places is not None:
        places = [job.places for job in jobs]
        on_scene, met = (len(np.unique(np.concatenate(places + more))) for more in ([], [d.places for d in disputes]))
        usable = len(np.unique(np.concatenate([one.usable for one in found])))
        noun = labels.kind[:-1] if labels.places.geom_type.nunique() == 1 else "label"
        lost = {
            "off the scene or study area": len(labels.places) - met,
            "on no-data or cloud": on_scene - usable,
            "under a label of another class": met - on_scene,
        }
        reasons = [f"{count:,} {'is' if count == 1 else 'are'} {reason}" for reason, count in lost.items() if count]
        notes.append(
            f"Used {usable:,} of {counted(len(labels.places), noun)}{'; ' * any(reasons)}{' and '.join(reasons)}."
        )
    if small := max(on.small for on in placed):
        notes.append(f"{counted(small, 'polygon')} smaller than a pixel took the pixel beneath.")
    if contested := sum(dispute.pixels for dispute in disputes):
        warnings.append(f"Skipped {counted(contested, 'pixel')} where labels of different classes overlap.")
    return notes, warnings
