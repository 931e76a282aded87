"""Finding the tiles that hold labels, and segmenting and measuring each of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.places import TrainedPlaces
from landcover.core.scene import Scene
from landcover.core.tiles import tiles_of
from landcover.features import Feature, Objects, measure
from landcover.learning.folds import subsample
from landcover.mapping.detail import SUPPORT_REACH
from landcover.mapping.halo import Reach, objects_around
from landcover.mapping.object_classes import MeasuredObjects
from landcover.mapping.smoothing import colours_of
from landcover.model import Calibration
from landcover.training.calibration import CALIBRATION_WINDOW
from landcover.training.labelling import Votes

if TYPE_CHECKING:
    from landcover.io.labels.reading import PlacedLabels

_TILE_SIZE = 512
_MIN_OBJECTS_PER_CLASS = 4  # on average, in a tile whose labelled objects are subsampled


class LabelledTile(NamedTuple):
    """A tile that holds labels, before any of its pixels is read."""

    scene: int  # the index of its scene
    core: Window  # the box around its labels
    blocks: list[Window]  # the small windows that hold labels, for the calibration
    places: np.ndarray  # the places that have pixels in it
    expected_samples: float


class Overlap(NamedTuple):
    """Where labels of different classes overlap in one tile."""

    pixels: int
    places: np.ndarray


class Neighbourhood(NamedTuple):
    """One tile's labelled objects, and the objects around them that influence their classes."""

    scene: int  # the index of its scene
    window: Window
    measured: MeasuredObjects
    close_count: int  # the first so many of those are labelled, or can support a labelled one
    outer_means: np.ndarray  # the band means of further objects, whose other features are not used
    outer_centres: np.ndarray
    pixels: np.ndarray  # the flat indices in `window` of the pixels of all these objects
    owners: np.ndarray  # each such pixel's object: first the measured ones, then the outer ones

    @property
    def labels(self) -> np.ndarray:
        """The image of the objects, with -1 where there is none."""
        labels = np.full(self.window.shape, -1, np.int32)
        labels.flat[self.pixels] = self.owners
        return labels


class MeasuredTile(NamedTuple):
    """What one labelled tile gives to training."""

    neighbourhood: Neighbourhood
    votes: Votes  # its `objects` are rows of `neighbourhood.measured`
    pixels: np.ndarray  # for each row of `votes`, the row and column of a labelled pixel
    values: np.ndarray  # that pixel's bands
    trained: TrainedPlaces
    usable_places: np.ndarray  # those with a valid pixel
    object_count: int


def find_labelled_tiles(
    scene_index: int, scene: Scene, placed: PlacedLabels, object_size: float
) -> tuple[list[LabelledTile], list[Overlap]]:
    """Return the scene's tiles that hold labels, and where labels of different classes overlap."""
    labelled_tiles = []
    overlaps = []
    top, left, bottom, right = placed.boxes.T
    for tile in tiles_of(scene.grid.window, _TILE_SIZE):
        in_rows = (top < tile.bottom) & (bottom > tile.top)
        in_cols = (left < tile.right) & (right > tile.left)
        if not (in_rows & in_cols).any():
            continue
        pixels = placed.pixels(tile)
        if pixels.contested:
            overlaps.append(Overlap(pixels.contested, pixels.disputed))
        inside = scene.inside(tile)[pixels.rows - tile.top, pixels.cols - tile.left]
        if not inside.any():
            continue
        rows = pixels.rows[inside]
        cols = pixels.cols[inside]
        places = pixels.places_at(inside)
        core = Window.around_pixels(rows, cols)
        blocks = [
            block for block in tiles_of(tile, CALIBRATION_WINDOW) if block.holds(rows, cols).any()
        ]
        expected = _expected_samples(rows - tile.top, cols - tile.left, len(places), object_size)
        labelled_tiles.append(LabelledTile(scene_index, core, blocks, places, expected))
    return labelled_tiles, overlaps


def _expected_samples(rows: np.ndarray, cols: np.ndarray, places: int, object_size: float) -> float:
    """Estimate how many objects the labelled pixels of a tile will touch."""
    # Dense points share objects, so there are no more objects than squares of an object's size.
    side = max(int(object_size**0.5), 1)
    squares = int(np.count_nonzero(np.bincount(rows // side * _TILE_SIZE + cols // side)))
    return max(len(rows) / object_size, min(places, squares))


def measure_tile(
    tile: LabelledTile,
    scene: Scene,
    placed: PlacedLabels,
    calibration: Calibration,
    features: list[Feature],
    kept_share: float,
    config: Config,
) -> MeasuredTile:
    """Segment a tile, and measure about `kept_share` of its labelled objects with their context."""
    reach = Reach(float(config.map.smoothing), config.map.keep_detail)
    window, objects = objects_around(scene, tile.core, calibration, features, reach)
    pixels = placed.pixels(tile.core)
    rows = pixels.rows - window.top
    cols = pixels.cols - window.left
    usable = (objects.patch.valid & scene.inside(window))[rows, cols]
    rows = rows[usable]
    cols = cols[usable]
    object_of_pixel = objects.labels[rows, cols]
    votes = Votes.tally(object_of_pixel, pixels.classes[usable], pixels.places[usable])
    if kept_share < 1:
        votes = _subsampled(votes, kept_share, config.seed)

    labelled = np.unique(votes.objects)
    inner = _objects_near(objects.centres, labelled, reach.context)
    in_sight = _objects_near(objects.centres, labelled, reach.sight + 1)
    outer = np.setdiff1d(in_sight, inner, assume_unique=True)
    is_close = np.isin(inner, np.union1d(labelled, _supporting(objects, labelled)))
    inner = np.append(inner[is_close], inner[~is_close])
    # The last entry is for the label -1, of a pixel with no object.
    new_numbers = np.full(objects.count + 1, -1, np.int32)
    new_numbers[np.append(inner, outer)] = np.arange(len(inner) + len(outer))
    owners = new_numbers.take(objects.labels).ravel()
    centres = objects.centres + np.array([window.top, window.left])
    colours = colours_of(objects, calibration.segmenter)
    band_means = [feature for feature in features if feature.is_band_mean]
    neighbourhood = Neighbourhood(
        scene=tile.scene,
        window=window,
        measured=MeasuredObjects(
            measure(objects, features, inner), centres[inner], colours[inner], objects.sizes[inner]
        ),
        close_count=int(is_close.sum()),
        outer_means=measure(objects, band_means, outer),
        outer_centres=centres[outer],
        pixels=np.flatnonzero(owners >= 0).astype(np.int32),
        owners=owners[owners >= 0],
    )

    pixel_of_object = np.zeros(objects.count, np.intp)
    pixel_of_object[object_of_pixel] = np.arange(len(rows))
    chosen = pixel_of_object[votes.objects]
    return MeasuredTile(
        neighbourhood=neighbourhood,
        votes=votes._replace(objects=new_numbers[votes.objects]),
        pixels=np.column_stack([rows[chosen] + window.top, cols[chosen] + window.left]),
        values=_band_values(objects, scene.bands, rows[chosen], cols[chosen]),
        trained=TrainedPlaces.of(scene.grid, pixels.rows[usable], pixels.cols[usable]),
        usable_places=pixels.places_at(usable),
        object_count=int(tile.core.holds(*centres.T).sum()),
    )


def _subsampled(votes: Votes, kept_share: float, seed: int) -> Votes:
    """Keep the votes on about `kept_share` of the objects, drawn by class and place."""
    winners = votes.winners()
    limit = round(kept_share * len(winners.objects))
    limit = max(limit, _MIN_OBJECTS_PER_CLASS * len(np.unique(winners.classes)))
    kept = winners.objects[subsample(winners.classes, winners.places, limit, seed)]
    return votes.take(np.isin(votes.objects, kept))


def _objects_near(centres: np.ndarray, chosen: np.ndarray, reach: float) -> np.ndarray:
    """Return the objects whose centres are within `reach` rows and columns of a chosen one."""
    cells = centres.astype(int)
    margin = int(np.ceil(reach))
    is_near = np.zeros(cells.max(axis=0, initial=0) + 1, bool)
    for row, col in cells[chosen].tolist():
        top = max(row - margin, 0)
        left = max(col - margin, 0)
        is_near[top : row + margin + 1, left : col + margin + 1] = True
    return np.flatnonzero(is_near[cells[:, 0], cells[:, 1]])


def _supporting(objects: Objects, chosen: np.ndarray) -> np.ndarray:
    """Return the objects whose pixels the detail step may count in support of a chosen one."""
    steps = np.arange(-SUPPORT_REACH, SUPPORT_REACH + 1)
    rows, cols = np.rint(objects.centres[chosen].T).astype(int)
    height, width = objects.labels.shape
    rows = np.add.outer(rows, steps).clip(0, height - 1)
    cols = np.add.outer(cols, steps).clip(0, width - 1)
    return np.unique(objects.labels[rows[:, :, None], cols[:, None, :]])


def _band_values(
    objects: Objects, bands: tuple[str, ...], rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    return np.column_stack([objects.patch.band(band)[rows, cols] for band in bands])
