"""Collecting the training samples: the labelled objects of one or more scenes, measured.

Only the tiles that hold labels are read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.warp import transform

from landcover.config import Config
from landcover.core.grid import Grid
from landcover.core.names import counted, listed
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.summary import Detail
from landcover.core.tiles import stream
from landcover.errors import InputError, TrainingError
from landcover.features import Feature, catalogue
from landcover.model import Calibration
from landcover.training.account import LabelAccount, account_for
from landcover.training.calibration import calibrate_on
from landcover.training.label_design import LabelDesign
from landcover.training.labelled_tiles import (
    LabelledTile,
    MeasuredTile,
    Neighbourhood,
    Overlap,
    find_labelled_tiles,
    measure_tile,
)
from landcover.training.labelling import BLOCK, Grouping, Votes, group_labels, link

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels, PlacedLabels

MAX_SAMPLES = 5000  # each brings the features of about 70 objects that it is smoothed with
_SAMPLES_PER_LINE = 10
_ALL_MASKED = "Every label lies on no-data or cloud. Label places where the scene has valid pixels."


class Positions(NamedTuple):
    """Where the samples lie. Each array has a row for each sample."""

    scenes: np.ndarray  # the index of its scene
    centres: np.ndarray  # the row and column of its centre
    pixels: np.ndarray  # the row and column of one of its labelled pixels
    pixel_values: np.ndarray  # that pixel's bands


@dataclass(frozen=True, eq=False)
class Samples:
    """The labelled objects. Each array has a row for each of them."""

    features: list[Feature]  # the columns of `x`
    x: np.ndarray
    y: np.ndarray  # the class, as an index in the legend
    groups: np.ndarray  # the samples of one group are held out together
    held_out_by: str  # what a group is, such as "polygon"
    votes: Votes  # the labelled pixels; its `objects` are rows of these arrays
    # Those that the score counts. Suggested points are hard ones, and would make it fall.
    scored_votes: Votes
    positions: Positions
    geometry_types: np.ndarray  # of its label; a class raster counts as "Polygon"
    suggested: np.ndarray  # True if its label is a suggested point
    tied: np.ndarray  # True if two classes have equal labels in it
    learned: np.ndarray  # True if the classifier is fitted on it; the others are only scored

    def for_fitting(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `x`, `y` and `groups` of the samples that the classifier learns from."""
        return self.x[self.learned], self.y[self.learned], self.groups[self.learned]

    def feature_mask(self, names: Sequence[str]) -> np.ndarray:
        """Return a mask of the columns of `x` that have these names."""
        return np.array([feature.name in names for feature in self.features])


class Neighbourhoods(NamedTuple):
    """The objects around the samples, which smoothing and the detail step need."""

    tiles: list[Neighbourhood]
    sample_rows: np.ndarray  # each sample's row among the measured objects of all the tiles

    def at_samples(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Pick the samples' rows out of arrays that describe each tile's measured objects."""
        return np.concatenate(arrays)[self.sample_rows]


class TrainingData(NamedTuple):
    """The samples, and all that was decided while they were collected."""

    samples: Samples
    neighbourhoods: Neighbourhoods
    account: LabelAccount
    grids: list[Grid]  # of the scenes
    design: LabelDesign
    hand_picked: bool  # whether the labels that are scored are no random sample of the map
    config: Config  # with no "auto" left
    calibration: Calibration


def collect_samples(
    scenes: Sequence[Scene], labels: Labels, config: Config, calibration: Calibration | None = None
) -> TrainingData:
    """Segment and measure the scenes around the labels. All scenes must have the same bands.

    Without a `calibration`, one is made on the labelled parts of the scenes.
    """
    placed = [labels.on(scene.grid) for scene in scenes]
    tiles, overlaps = _find_tiles(scenes, placed, config)
    grouping = group_labels(labels, placed)
    config = grouping.design.settle(config, grouping.small_sites)
    if calibration is None:
        windows = [(scenes[tile.scene], block) for tile in tiles for block in tile.blocks]
        calibration = calibrate_on(windows, config)
    if calibration is None:
        raise TrainingError(_ALL_MASKED)
    features = catalogue(scenes[0].bands)
    kept_share = min(1, MAX_SAMPLES / sum(tile.expected_samples for tile in tiles))

    def measure(tile: LabelledTile) -> MeasuredTile:
        scene = scenes[tile.scene]
        on_scene = placed[tile.scene]
        return measure_tile(tile, scene, on_scene, calibration, features, kept_share, config)

    measuring = stream(measure, tiles, config.workers)
    measured = list(track(measuring, "Measuring labelled objects", len(tiles)))
    with_samples = [tile for tile in measured if len(tile.votes.objects)]
    if not with_samples:
        raise TrainingError(_ALL_MASKED)
    grids = [scene.grid for scene in scenes]
    samples, neighbourhoods = _join_tiles(with_samples, features, labels, grouping, grids)
    _check_classes(samples, labels)

    account = account_for(labels, scenes, placed, tiles, measured, overlaps)
    if samples.tied.any():
        objects = counted(int(samples.tied.sum()), "object")
        account.notes.append(f"Training leaves out {objects} in which classes have equal labels.")
    if kept_share < 1:
        used = f"{len(samples.y):,} of them, drawn by class and place, are used."
        account.notes.append(Detail(f"The labels cover many objects; {used}"))
    return TrainingData(
        samples=samples,
        neighbourhoods=neighbourhoods,
        account=account,
        grids=grids,
        design=grouping.design,
        hand_picked=grouping.hand_picked,
        config=config,
        calibration=calibration,
    )


def _find_tiles(
    scenes: Sequence[Scene], placed: Sequence[PlacedLabels], config: Config
) -> tuple[list[LabelledTile], list[Overlap]]:
    """Find the labelled tiles of all the scenes, and raise an InputError if there are none."""
    tiles = []
    overlaps = []
    for index, scene in enumerate(scenes):
        scene_tiles, scene_overlaps = find_labelled_tiles(
            index, scene, placed[index], config.segmentation.object_size
        )
        tiles += scene_tiles
        overlaps += scene_overlaps
    if tiles:
        return tiles, overlaps
    if overlaps:
        raise InputError(
            "Every label on the scene lies under one of another class. Remove those that are wrong."
        )
    names = listed([scene.name for scene in scenes])
    inside = " inside the study area" if scenes[0].area else ""
    raise InputError(f"No label falls on {names}{inside}. {placed[0].describe_extents()}")


def _join_tiles(
    tiles: Sequence[MeasuredTile],
    features: list[Feature],
    labels: Labels,
    grouping: Grouping,
    grids: Sequence[Grid],
) -> tuple[Samples, Neighbourhoods]:
    """Make one table of the labelled objects of all the tiles."""
    neighbourhoods = [tile.neighbourhood for tile in tiles]
    object_counts = [len(tile.measured.sizes) for tile in neighbourhoods]
    starts = np.cumsum([0, *object_counts])

    # These arrays have a row for each row of the tiles' votes.
    rows = np.concatenate([starts[i] + tile.votes.objects for i, tile in enumerate(tiles)])
    scenes = np.repeat([tile.scene for tile in neighbourhoods], object_counts)[rows]
    centres = np.concatenate([tile.measured.centres for tile in neighbourhoods])[rows]
    sizes = np.concatenate([tile.measured.sizes for tile in neighbourhoods])[rows]
    x = np.concatenate([tile.neighbourhood.measured.table[tile.votes.objects] for tile in tiles])
    pixels = np.concatenate([tile.pixels for tile in tiles])
    values = np.concatenate([tile.values for tile in tiles])

    # An object on the border of two tiles comes from both. Its centre and size identify it.
    keys = np.column_stack([scenes, np.rint(centres * sizes[:, None]), sizes])
    _, firsts, sample_of_row = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    votes = Votes.tally(
        objects=sample_of_row.ravel(),
        classes=np.concatenate([tile.votes.classes for tile in tiles]),
        places=np.concatenate([tile.votes.places for tile in tiles]),
        pixels=np.concatenate([tile.votes.pixels for tile in tiles]),
    )
    winners = votes.winners()
    tied = votes.tied()
    positions = Positions(scenes[firsts], centres[firsts], pixels[firsts], values[firsts])
    groups, held_out_by = _hold_out_groups(votes, positions, labels, grouping, grids)
    geometry_types = _geometry_types(labels, winners.places)
    samples = Samples(
        features=features,
        x=x[firsts],
        y=winners.classes,
        groups=groups,
        held_out_by=held_out_by,
        votes=votes,
        scored_votes=votes.take(~labels.is_suggested(votes.places)),
        positions=positions,
        geometry_types=geometry_types,
        suggested=labels.is_suggested(winners.places),
        tied=tied,
        learned=_learned_samples(winners.places, geometry_types, tied),
    )
    return samples, Neighbourhoods(neighbourhoods, rows[firsts])


def _geometry_types(labels: Labels, places: np.ndarray) -> np.ndarray:
    if labels.places is None:
        return np.full(len(places), "Polygon")
    return labels.places.geom_type.to_numpy()[places]


def _learned_samples(
    places: np.ndarray, geometry_types: np.ndarray, tied: np.ndarray
) -> np.ndarray:
    """Mark the samples to fit on: all but the tied ones, and only a few of each line.

    A line runs over mixed pixels, and many of those would draw similar land all over the scene
    into its class.
    """
    learned = ~tied
    for line in np.unique(places[geometry_types == "LineString"]):
        on_line = np.flatnonzero((places == line) & ~tied)
        step = len(on_line) // _SAMPLES_PER_LINE + 1
        learned[on_line] = False
        learned[on_line[::step]] = True
    return learned


def _check_classes(samples: Samples, labels: Labels) -> None:
    classes = np.unique(samples.y[samples.learned])
    if len(classes) == 0:
        raise TrainingError(
            "In every labelled object two classes have equal labels. Remove those that are wrong."
        )
    if len(classes) == 1:
        raise TrainingError(
            f"Only one class, {labels.legend.names[classes[0]]!r}, has labels on valid pixels. "
            "Label at least two classes there."
        )


def _hold_out_groups(
    votes: Votes, positions: Positions, labels: Labels, grouping: Grouping, grids: Sequence[Grid]
) -> tuple[np.ndarray, str]:
    """Return each sample's group for cross-validation, and the name of such a group."""
    clusters = grouping.clusters
    if labels.kind == "polygons" and clusters is None:
        only_polygons = labels.places is not None and set(labels.places.geom_type) == {"Polygon"}
        return votes.winners().places, "polygon" if only_polygons else "label"
    is_survey = labels.kind == "points" and clusters is not None and grouping.is_survey
    if labels.kind == "raster" or is_survey:
        return _blocks(positions, grids), f"block of {BLOCK} × {BLOCK} pixels"

    # Two points in one object belong together, and so do the objects of one point in two scenes.
    # So samples and places are the nodes of one graph, with an edge for each vote.
    sample_count = len(positions.centres)
    places = votes.places if clusters is None else clusters[votes.places]
    groups = link(sample_count + places.max() + 1, votes.objects, sample_count + places)
    return groups[:sample_count], "point" if clusters is None else "cluster of points"


def _blocks(positions: Positions, grids: Sequence[Grid]) -> np.ndarray:
    """Number the samples' blocks on the first scene's grid, so that all scenes share them."""
    first = grids[0]
    blocks = np.empty((len(positions.centres), 2))
    for index, grid in enumerate(grids):
        in_scene = positions.scenes == index
        rows, cols = positions.centres[in_scene].T
        x, y = grid.transform * (cols, rows)
        if first.crs and grid.crs and in_scene.any():
            x, y = np.array(transform(grid.crs, first.crs, x, y))
        blocks[in_scene] = np.transpose(~first.transform * (x, y)) // BLOCK
    _, numbers = np.unique(blocks, axis=0, return_inverse=True)
    return numbers.reshape(-1)
