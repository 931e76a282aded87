"""Bringing the stored form of an older model up to the current one."""

from __future__ import annotations

from typing import Any

import numpy as np

from landcover.core.grid import Grid
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.model.known_spectra import KnownSpectra

Arrays = dict[str, np.ndarray]  # by their names in the zip, without the ending
_MOST_SPECTRA = 2048


def from_format_1(stored: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Format 2 gives each machine a kind and its own scaling, and adds what the model has seen.

    Format 1 kept no pixel, but its support vectors hold spectra.
    """
    grids, bands = (
        [places["grid"] for places in stored["trained"]],
        len(stored["signature"]["bands"]),
    )
    common = {
        "kind": "svm",
        "columns": list(range(len(stored["features"]))),
        "slope": stored["slope"],
    }
    machines = [machine | common for machine in stored["machines"]]
    added: Arrays = {
        f"machine{index}/{name}": np.array(stored[name], float)
        for index in range(len(machines))
        for name in ("centre", "spread")
    }
    for index in range(len(grids)):
        added |= {
            f"sample{index}/places": np.empty((0, 2)),
            f"sample{index}/values": np.empty((0, bands)),
        }
    if (spectra := _support_spectra(stored, arrays)) is not None:
        known = KnownSpectra.of([spectra[:: -(-len(spectra) // _MOST_SPECTRA)]])
        added |= {f"known/{name}": array for name, array in vars(known).items()}
    # Its pixel size was in the CRS's metres, which in Web Mercator are not the ground's.
    signature = dict(stored["signature"])
    if grids and (size := signature["pixel_size"]):
        on_ground = Grid.from_json(grids[0]).pixel_metres
        signature["pixel_size"] = on_ground if abs(on_ground / size - 1) > 0.01 else size
    # It has none of the later steps, so it maps just as it did.
    steps: dict[str, Any] = {"spectral": None, "keep_detail": False, "corrections": []}
    return stored | steps | {
        "format": 2,
        "signature": signature,
        "samples": grids,
        "machines": machines,
    }, arrays | added


def _support_spectra(stored: dict[str, Any], arrays: Arrays) -> np.ndarray | None:
    """The band means of the support vectors of every machine that sees them all."""
    features = stored["features"]
    names = [f"mean_{band}" for band in stored["signature"]["bands"] if band in REFLECTIVE_BANDS]
    if not set(names) <= set(features):
        return None
    means, found = list(map(features.index, names)), []
    for index in range(len(stored["machines"])):
        projection, support = (
            arrays[f"machine{index}/{name}"].astype(float) for name in ("projection", "support")
        )
        if projection[means].any(1).all():
            found.append(
                (support @ np.linalg.pinv(projection) * stored["spread"] + stored["centre"])[
                    :, means
                ]
            )
    if not found:
        return None
    # An object that supports both machines comes back twice, with other rounding.
    spectra = np.vstack(found)
    _, firsts = np.unique(
        np.round(spectra / np.take(stored["spread"], means), 2), axis=0, return_index=True
    )
    return spectra[np.sort(firsts)]
