"""Bringing the contents of an older model file up to the current format, a format at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from landcover.core.grid import Grid
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.io.model_contents import Contents
from landcover.model.known_spectra import KnownSpectra

_MAX_SPECTRA = 2048


def from_format_1(contents: Contents) -> Contents:
    """Convert to format 2, in which each machine has a kind and a scaling of its own.

    Format 2 also holds pixel samples and known spectra. Format 1 kept no pixel, so its samples are
    empty, but its support vectors give spectra.
    """
    stored = contents.description
    arrays = dict(contents.arrays)
    machines = []
    for index, machine in enumerate(stored["machines"]):
        columns = list(range(len(stored["features"])))
        machines.append(machine | {"kind": "svm", "columns": columns, "slope": stored["slope"]})
        arrays[f"machine{index}/centre"] = np.array(stored["centre"], float)
        arrays[f"machine{index}/spread"] = np.array(stored["spread"], float)

    grids = [places["grid"] for places in stored["trained"]]
    for index in range(len(grids)):
        arrays[f"sample{index}/places"] = np.empty((0, 2))
        arrays[f"sample{index}/values"] = np.empty((0, len(stored["signature"]["bands"])))
    spectra = _support_spectra(contents)
    if spectra is not None:
        known = KnownSpectra.of([spectra[:: math.ceil(len(spectra) / _MAX_SPECTRA)]])
        arrays |= {f"known/{name}": array for name, array in vars(known).items()}

    # Its pixel size was in the CRS's metres, which in Web Mercator are not those on the ground.
    signature = dict(stored["signature"])
    if grids and signature["pixel_size"]:
        on_ground = Grid.from_json(grids[0]).pixel_metres
        if abs(on_ground / signature["pixel_size"] - 1) > 0.01:
            signature["pixel_size"] = on_ground

    changes: dict[str, Any] = {
        "format": 2,
        "signature": signature,
        "samples": grids,
        "machines": machines,
        # It gets none of the later steps, so it maps just as it did.
        "spectral": None,
        "keep_detail": False,
        "corrections": [],
    }
    return Contents(stored | changes, arrays)


def from_format_2(contents: Contents) -> Contents:
    """Convert to format 3, which has a record for each training scene.

    Format 2 describes only the first scene, so that description stands for all of them.
    """
    stored = contents.description
    first = {key: stored["signature"][key] for key in ("sensor", "level", "units", "pixel_size")}
    scenes = [first | {"grid": grid} for grid in stored["samples"]]
    return Contents(stored | {"format": 3, "scenes": scenes}, contents.arrays)


def named_in_format_2(contents: Contents) -> Contents:
    """Return the parts of a file of format 2 whose digest was its fingerprint."""
    description = {
        key: value
        for key, value in contents.description.items()
        if key not in ("samples", "subsets")
    }
    arrays = {
        name: array
        for name, array in contents.arrays.items()
        if name.startswith(("machine", "correction", "relation"))
    }
    return Contents(description, arrays)


def _support_spectra(contents: Contents) -> np.ndarray | None:
    """Recover the band means of the support vectors, from each machine that reads them all."""
    stored = contents.description
    features = stored["features"]
    names = [f"mean_{band}" for band in stored["signature"]["bands"] if band in REFLECTIVE_BANDS]
    if not set(names) <= set(features):
        return None
    columns = [features.index(name) for name in names]
    parts = []
    for index in range(len(stored["machines"])):
        projection = contents.arrays[f"machine{index}/projection"].astype(float)
        support = contents.arrays[f"machine{index}/support"].astype(float)
        if projection[columns].any(axis=1).all():
            table = support @ np.linalg.pinv(projection) * stored["spread"] + stored["centre"]
            parts.append(table[:, columns])
    if not parts:
        return None
    # An object that supports both machines comes back twice, with different rounding.
    spectra = np.vstack(parts)
    rounded = np.round(spectra / np.take(stored["spread"], columns), 2)
    _, firsts = np.unique(rounded, axis=0, return_index=True)
    return spectra[np.sort(firsts)]
