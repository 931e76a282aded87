"""Every feature's name, family, unit, meaning and formula, for tables, docs and reports alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from landcover.core.band_names import count_dates, dated, is_imaged, spectrum_of, undated
from landcover.core.patch import BLOCK_BANDS, in_lanes
from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS
from landcover.features._kernels import normalised_difference
from landcover.features.objects import DIFFERENCES, LOG_SIZE, SCALES, Objects

# Normalised differences (a − b) / (a + b): the bands in a, those in b, and what the index shows.
_INDICES = {
    "ndvi": (("nir",), ("red",), "green vegetation"),
    "ndwi": (("green",), ("nir",), "open water"),
    "mndwi": (("green",), ("swir1",), "open water among buildings"),
    "ndmi": (("nir",), ("swir1",), "leaf moisture"),
    "nbr": (("nir",), ("swir2",), "living against burnt or built ground"),
    "nbr2": (("swir1",), ("swir2",), "dry vegetation"),
    "bsi": (("swir1", "red"), ("nir", "blue"), "bare soil"),
    "ngrdi": (("green",), ("red",), "visible greenness"),
}
# For ETM+ top-of-atmosphere reflectance (Huang et al. 2002).
TASSELED_CAP = {
    "brightness": (0.3561, 0.3972, 0.3904, 0.6966, 0.2286, 0.1596),
    "greenness": (-0.3344, -0.3544, -0.4556, 0.6966, -0.0242, -0.2630),
    "wetness": (0.2626, 0.2141, 0.0926, 0.0656, -0.7629, -0.5388),
}
# In the order in which `Objects.texture` gives them.
_TEXTURES = {
    "glcm_contrast": ("levels²", "Mean squared difference between adjacent grey levels"),
    "glcm_dissimilarity": ("levels", "Mean absolute difference between adjacent grey levels"),
    "glcm_homogeneity": ("ratio", "Mean of 1 / (1 + squared difference) of adjacent grey levels"),
    "glcm_asm": ("ratio", "Sum of the squared shares of the pairs of grey levels"),
    "glcm_entropy": ("nats", "Entropy of the pairs of grey levels"),
    "glcm_correlation": ("ratio", "Correlation between adjacent grey levels"),
    "gldv_asm": ("ratio", "Sum of the squared shares of the grey-level differences"),
    "gldv_entropy": ("nats", "Entropy of the grey-level differences"),
}
_RED_TEXTURES = ("glcm_contrast", "glcm_homogeneity", "glcm_entropy", "glcm_correlation")
_SCALE_PIXELS = (2, 4, 11)  # about the standard deviation of each scale's weights

_Formula = Callable[[Objects], np.ndarray]


class Feature(NamedTuple):
    """One feature. `compute` returns its value for each object, from the bands in `needs`."""

    name: str
    family: str  # "spectral", "textural" or "spatial"
    unit: str
    meaning: str
    needs: Sequence[str]
    compute: Callable[[Objects], np.ndarray]
    of_surroundings: bool = False
    is_band_mean: bool = False  # of a band that `_is_spectral`

    @property
    def is_of_colour(self) -> bool:
        """Whether it follows from the object's band means alone."""
        return self.family == "spectral" and not self.name.startswith("std_")


def catalogue(bands: Sequence[str] = REFLECTIVE_BANDS) -> list[Feature]:
    """List the features that these bands allow.

    There are 70 for the six reflective bands, and two more for each other band. Each further date
    adds its own spectral features, and their changes since the first date.
    """
    spectrum = spectrum_of(bands)
    first = _of_one_date(_bands_on(bands, date=1), spectrum)
    features = list(first)
    for date in range(2, count_dates(bands) + 1):
        features += _on_date(_of_one_date(_bands_on(bands, date), spectrum), date, first)
    return features


def _bands_on(bands: Sequence[str], date: int) -> list[str]:
    return [name for name, band_date in map(undated, bands) if band_date == date]


def _on_date(features: Sequence[Feature], date: int, first: Sequence[Feature]) -> Iterator[Feature]:
    """Yield the spectral `features` on a later date, and their changes since the `first`."""
    comparable = {feature.name for feature in first if feature.is_of_colour}
    for feature in features:
        if feature.family != "spectral":
            continue
        later = feature._replace(
            name=dated(feature.name, date),
            meaning=f"{feature.meaning}, on date {date}",
            needs=[dated(band, date) for band in feature.needs],
            compute=partial(_later, feature.compute, date),
        )
        yield later
        if feature.name in comparable:
            yield feature._replace(
                name=dated(f"change_{feature.name.removeprefix('mean_')}", date),
                meaning=f"{feature.name} on date {date} less that on the first",
                needs=[*feature.needs, *later.needs],
                compute=partial(_change, feature, later.compute),
                is_band_mean=False,
            )


def _later(compute: Callable[[Objects], np.ndarray], date: int, objects: Objects) -> np.ndarray:
    return compute(objects.on(date))


def _change(
    feature: Feature, later: Callable[[Objects], np.ndarray], objects: Objects
) -> np.ndarray:
    return later(objects) - feature.compute(objects)


def _of_one_date(bands: Sequence[str], spectrum: Sequence[str]) -> list[Feature]:
    features = [*_spectral(), *_textural(), *_spatial()]
    for band in bands:
        if band not in REFLECTIVE_BANDS:
            features += _statistics(band, _is_spectral(band, spectrum))
    return [feature for feature in features if set(feature.needs) <= set(bands)]


def _is_spectral(band: str, spectrum: Sequence[str]) -> bool:
    """Tell whether a band's mean is part of an object's spectrum.

    A layer such as elevation is not, since it is the same on a road and beside it. Nor is the red
    edge: it is so like the adjacent bands that decorrelating it magnifies noise.
    """
    if any(name in band for name in RED_EDGE_BANDS):
        return False
    return band in spectrum or is_imaged(band) or band == "thermal"


def measure(
    objects: Objects, features: Sequence[Feature], rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return the float32 (objects, features) table of the objects in `rows`.

    In memory, the values of one feature lie together.
    """
    table = np.empty((len(features), len(objects.sizes[rows])), np.float32)
    if table.size:
        for column, feature in zip(table, features, strict=True):
            column[:] = feature.compute(objects)[rows]
    return table.T


def _spectral() -> Iterator[Feature]:
    for band in REFLECTIVE_BANDS:
        yield from _statistics(band, is_spectral=True)
    for name, (added, subtracted, shows) in _INDICES.items():
        meaning = (
            f"Normalised difference of the means of {' + '.join(added)} and "
            f"{' + '.join(subtracted)}: {shows}"
        )
        yield Feature(
            name,
            "spectral",
            "ratio",
            meaning,
            added + subtracted,
            partial(_index, Objects.spectra, name),
        )
    for name, weights in TASSELED_CAP.items():
        meaning = f"Tasseled-cap {name} of the means"
        yield Feature(
            name, "spectral", "band", meaning, REFLECTIVE_BANDS, partial(_weighted, weights)
        )
    meaning = "Normalised difference of the largest and the smallest band mean"
    yield Feature("band_range", "spectral", "ratio", meaning, REFLECTIVE_BANDS, _band_range)


def _statistics(band: str, is_spectral: bool) -> list[Feature]:
    return [
        Feature(
            f"mean_{band}",
            "spectral",
            "band",
            f"Mean of {band}",
            [band],
            methodcaller("mean", band),
            is_band_mean=is_spectral,
        ),
        Feature(
            f"std_{band}",
            "spectral",
            "band",
            f"Standard deviation of {band}",
            [band],
            methodcaller("deviation", band),
        ),
    ]


def _textural() -> Iterator[Feature]:
    for band, names in (("nir", _TEXTURES), ("red", _RED_TEXTURES)):
        for name in names:
            unit, meaning = _TEXTURES[name]
            compute = partial(_texture, band, list(_TEXTURES).index(name))
            yield Feature(
                f"{name}_{band}", "textural", unit, f"{meaning}, in {band}", [band], compute
            )


def _spatial() -> Iterator[Feature]:
    yield from _shape_and_neighbours()
    for level in range(len(SCALES)):
        yield from _of_surroundings(level)


def _shape_and_neighbours() -> Iterator[Feature]:
    def spatial(name: str, unit: str, compute: _Formula, meaning: str, *needs: str) -> Feature:
        return Feature(name, "spatial", unit, meaning, needs, compute)

    yield spatial("area", "pixels", _area, "Number of pixels")
    meaning = "Perimeter over that of a square of the same area"
    yield spatial("shape_index", "ratio", _shape_index, meaning)
    meaning = "1 − short axis / long axis of the ellipse with the same moments"
    yield spatial("elongation", "ratio", _elongation, meaning)
    yield spatial("box_fill", "ratio", _box_fill, "Share of its bounding box that the object fills")
    yield spatial("neighbour_size", "ln pixels", _neighbour_size, "Mean log size of its neighbours")
    meaning = "Its nir mean less its neighbours'"
    yield spatial("neighbour_rise_nir", "band", _neighbour_rise, meaning, "nir")
    meaning = "Mean absolute difference from its neighbours' red means"
    contrast = partial(_difference, Objects.neighbours, "red")
    yield spatial("neighbour_contrast_red", "band", contrast, meaning, "red")


def _of_surroundings(level: int) -> Iterator[Feature]:
    around = partial(_surroundings, level)

    def spatial(name: str, unit: str, compute: _Formula, meaning: str, *needs: str) -> Feature:
        name = f"{SCALES[level]}_{name}"
        meaning = f"{meaning}, about {_SCALE_PIXELS[level]} pixels around its centre"
        return Feature(name, "spatial", unit, meaning, needs, compute, of_surroundings=True)

    for band in ("green", "red", "nir", "swir1"):
        yield spatial(band, "band", partial(_value, around, band), f"Mean of {band}", band)
    for name in ("ndvi", "mndwi"):
        added, subtracted, _ = _INDICES[name]
        yield spatial(
            name, "ratio", partial(_index, around, name), name.upper(), *added, *subtracted
        )
    for band in ("blue", "nir", "swir1"):
        meaning = f"Mean step in {band} between adjacent pixels"
        roughness = partial(_difference, around, band)
        yield spatial(f"roughness_{band}", "band", roughness, meaning, band)


def _area(objects: Objects) -> np.ndarray:
    return objects.sizes


def _surroundings(level: int, objects: Objects) -> np.ndarray:
    return objects.surroundings(level)


def _value(source: Callable[[Objects], np.ndarray], band: str, objects: Objects) -> np.ndarray:
    return source(objects)[:, objects.layout.lane(band)]


def _difference(source: Callable[[Objects], np.ndarray], band: str, objects: Objects) -> np.ndarray:
    return source(objects)[:, DIFFERENCES + objects.layout.lane(band)]


def _texture(band: str, which: int, objects: Objects) -> np.ndarray:
    return objects.texture(band)[which]


def _index(source: Callable[[Objects], np.ndarray], name: str, objects: Objects) -> np.ndarray:
    added, subtracted, _ = _INDICES[name]
    a = reduce(np.add, [_value(source, band, objects) for band in added])
    b = reduce(np.add, [_value(source, band, objects) for band in subtracted])
    return normalised_difference(a, b)


def _weighted(weights: Sequence[float], objects: Objects) -> np.ndarray:
    return np.einsum("ij,j->i", objects.means, in_lanes(weights))


def _band_range(objects: Objects) -> np.ndarray:
    means = objects.spectra().T[:BLOCK_BANDS]
    return normalised_difference(means.max(0), means.min(0))


def _shape_index(objects: Objects) -> np.ndarray:
    perimeter = objects.outlines()[0]
    return perimeter / (4 * np.sqrt(objects.sizes))


def _elongation(objects: Objects) -> np.ndarray:
    row_row, col_col, row_col = objects.outlines()[5:]
    # The squared axes are proportional to the eigenvalues of the moments, `middle` ± `offset`.
    # A pixel is a unit square, and so adds a moment of 1/12 of its own.
    middle = (row_row + col_col) / 2 + objects.sizes / 12
    offset = np.sqrt(((row_row - col_col) / 2) ** 2 + row_col**2)
    return 1 - np.sqrt(np.maximum(middle - offset, 0) / (middle + offset))


def _box_fill(objects: Objects) -> np.ndarray:
    top, left, bottom, right = objects.outlines()[1:5]
    return objects.sizes / ((bottom - top) * (right - left))


def _neighbour_size(objects: Objects) -> np.ndarray:
    return objects.neighbours()[:, LOG_SIZE]


def _neighbour_rise(objects: Objects) -> np.ndarray:
    return objects.mean("nir") - _value(Objects.neighbours, "nir", objects)
