"""Every feature: its name, family, unit, meaning and formula. Columns, docs and reports all come from here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from landcover.core.band_names import count_dates, dated, is_imaged, undated
from landcover.core.patch import BLOCK_BANDS, in_lanes
from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS
from landcover.features.objects import DIFFERENCES, LOG_SIZE, SCALES, Objects

# Normalised differences: the bands added, the bands taken away, and what the index shows.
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


class Feature(NamedTuple):
    name: str
    family: str  # "spectral", "textural" or "spatial"
    unit: str
    meaning: str
    needs: Sequence[str]
    compute: Callable[[Objects], np.ndarray]
    of_surroundings: bool = False

    @property
    def is_band_mean(self) -> bool:
        """Of an image's band. A layer such as elevation is alike on a road and beside it, so it is no spectrum.

        The red edge is left out too: it so nearly repeats its neighbours that decorrelating it magnifies noise.
        """
        if not self.name.startswith("mean_") or any(band in self.name for band in RED_EDGE_BANDS):
            return False
        return is_imaged(self.needs[0]) or self.needs[0] == "thermal"

    @property
    def is_of_colour(self) -> bool:
        """Whether it follows from the object's band means alone."""
        return self.family == "spectral" and not self.name.startswith("std_")


def catalogue(bands: Sequence[str] = REFLECTIVE_BANDS) -> list[Feature]:
    """The features that these bands allow: 70 for the six reflective ones, and two more for each other band.

    Each further date adds its own spectral features, and their changes since the first.
    """
    first, *others = (
        _of_one_date([name for name, own in map(undated, bands) if own == date + 1])
        for date in range(count_dates(bands))
    )
    return [
        *first,
        *(feature for date, own in enumerate(others, 2) for feature in _on_date(own, date, first)),
    ]


def _on_date(own: Sequence[Feature], date: int, first: Sequence[Feature]) -> Iterator[Feature]:
    comparable = {feature.name for feature in first if feature.is_of_colour}
    for feature in (feature for feature in own if feature.family == "spectral"):
        needs, then = (
            [dated(band, date) for band in feature.needs],
            partial(_later, feature.compute, date),
        )
        meaning = f"{feature.meaning}, on date {date}"
        yield Feature(dated(feature.name, date), "spectral", feature.unit, meaning, needs, then)
        if feature.name in comparable:
            name, change = (
                dated(f"change_{feature.name.removeprefix('mean_')}", date),
                partial(_change, feature, then),
            )
            meaning = f"{feature.name} on date {date} less that on the first"
            yield Feature(name, "spectral", feature.unit, meaning, [*feature.needs, *needs], change)


def _later(compute: Callable[[Objects], np.ndarray], date: int, objects: Objects) -> np.ndarray:
    return compute(objects.on(date))


def _change(
    feature: Feature, later: Callable[[Objects], np.ndarray], objects: Objects
) -> np.ndarray:
    return later(objects) - feature.compute(objects)


def _of_one_date(bands: Sequence[str]) -> list[Feature]:
    features = [*_spectral(), *_textural(), *_spatial()]
    for band in bands:
        if band not in REFLECTIVE_BANDS:
            features += _statistics(band)
    return [feature for feature in features if set(feature.needs) <= set(bands)]


def measure(
    objects: Objects, features: Sequence[Feature], rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """float32 (objects, features), stored feature by feature; only the objects in `rows`."""
    table = np.empty((len(features), len(objects.sizes[rows])), np.float32)
    for column, feature in zip(table, features, strict=True) if table.size else ():
        column[:] = feature.compute(objects)[rows]
    return table.T


def _spectral() -> Iterator[Feature]:
    for band in REFLECTIVE_BANDS:
        yield from _statistics(band)
    for name, (added, taken, shows) in _INDICES.items():
        meaning = f"Normalised difference of the means of {' + '.join(added)} and {' + '.join(taken)}: {shows}"
        yield Feature(
            name, "spectral", "ratio", meaning, added + taken, partial(_index, _means, name)
        )
    for name, weights in TASSELED_CAP.items():
        meaning = f"Tasseled-cap {name} of the means"
        yield Feature(
            name, "spectral", "band", meaning, REFLECTIVE_BANDS, partial(_weighted, weights)
        )
    meaning = "Normalised difference of the largest and the smallest band mean"
    yield Feature("band_range", "spectral", "ratio", meaning, REFLECTIVE_BANDS, _band_range)


def _statistics(band: str) -> list[Feature]:
    return [
        Feature(
            f"mean_{band}",
            "spectral",
            "band",
            f"Mean of {band}",
            [band],
            methodcaller("mean", band),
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
    for name, unit, meaning, needs, compute in (
        ("area", "pixels", "Number of pixels", (), lambda objects: objects.sizes),
        (
            "shape_index",
            "ratio",
            "Perimeter over that of a square of the same area",
            (),
            _shape_index,
        ),
        (
            "elongation",
            "ratio",
            "1 − short axis / long axis of the ellipse with the same moments",
            (),
            _elongation,
        ),
        ("box_fill", "ratio", "Share of its bounding box that the object fills", (), _box_fill),
        ("neighbour_size", "ln pixels", "Mean log size of its neighbours", (), _neighbour_size),
        (
            "neighbour_rise_nir",
            "band",
            "Its nir mean less its neighbours'",
            ["nir"],
            _neighbour_rise,
        ),
        (
            "neighbour_contrast_red",
            "band",
            "Mean absolute difference from its neighbours' red means",
            ["red"],
            partial(_difference, Objects.neighbours, "red"),
        ),
    ):
        yield Feature(name, "spatial", unit, meaning, needs, compute)
    for level, scale in enumerate(SCALES):
        around, where = (
            partial(_surroundings, level),
            f"about {_SCALE_PIXELS[level]} pixels around its centre",
        )
        for band in ("green", "red", "nir", "swir1"):
            compute = partial(_value, around, band)
            yield Feature(
                f"{scale}_{band}",
                "spatial",
                "band",
                f"Mean of {band}, {where}",
                [band],
                compute,
                True,
            )
        for name in ("ndvi", "mndwi"):
            bands, compute = _INDICES[name][0] + _INDICES[name][1], partial(_index, around, name)
            yield Feature(
                f"{scale}_{name}",
                "spatial",
                "ratio",
                f"{name.upper()}, {where}",
                bands,
                compute,
                True,
            )
        for band in ("blue", "nir", "swir1"):
            meaning = f"Mean step in {band} between adjacent pixels, {where}"
            compute = partial(_difference, around, band)
            yield Feature(
                f"{scale}_roughness_{band}", "spatial", "band", meaning, [band], compute, True
            )


def _means(objects: Objects) -> np.ndarray:
    return objects.means


def _surroundings(level: int, objects: Objects) -> np.ndarray:
    return objects.surroundings(level)


def _value(source: Callable[[Objects], np.ndarray], band: str, objects: Objects) -> np.ndarray:
    return source(objects)[:, objects.layout.lane(band)]


def _difference(source: Callable[[Objects], np.ndarray], band: str, objects: Objects) -> np.ndarray:
    return source(objects)[:, DIFFERENCES + objects.layout.lane(band)]


def _texture(band: str, which: int, objects: Objects) -> np.ndarray:
    return objects.texture(band)[which]


def _normalised_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Magnitudes in the divisor keep this within ±1 where reflectance is negative; 0 / 0 is 0."""
    return (a - b) / np.maximum(np.abs(a) + np.abs(b), np.finfo(np.float32).tiny)


def _index(source: Callable[[Objects], np.ndarray], name: str, objects: Objects) -> np.ndarray:
    added, taken = (
        np.add.reduce([_value(source, band, objects) for band in bands])
        for bands in _INDICES[name][:2]
    )
    return _normalised_difference(added, taken)


def _weighted(weights: Sequence[float], objects: Objects) -> np.ndarray:
    return np.einsum("ij,j->i", objects.means, in_lanes(weights))


def _band_range(objects: Objects) -> np.ndarray:
    means = np.ascontiguousarray(objects.means.T[:BLOCK_BANDS])
    return _normalised_difference(means.max(0), means.min(0))


def _shape_index(objects: Objects) -> np.ndarray:
    return objects.outlines()[0] / (4 * np.sqrt(objects.sizes))


def _elongation(objects: Objects) -> np.ndarray:
    rr, cc, rc = objects.outlines()[5:]
    # A pixel is a unit square, with a moment of 1/12 of its own.
    middle, swing = (rr + cc) / 2 + objects.sizes / 12, np.sqrt(((rr - cc) / 2) ** 2 + rc**2)
    return 1 - np.sqrt(np.maximum(middle - swing, 0) / (middle + swing))


def _box_fill(objects: Objects) -> np.ndarray:
    top, left, bottom, right = objects.outlines()[1:5]
    return objects.sizes / ((bottom - top) * (right - left))


def _neighbour_size(objects: Objects) -> np.ndarray:
    return objects.neighbours()[:, LOG_SIZE]


def _neighbour_rise(objects: Objects) -> np.ndarray:
    return objects.mean("nir") - _value(Objects.neighbours, "nir", objects)
