"""Recognising a wrong gain, offset or band order in spectra that are unlike the known ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from landcover.model.known_spectra import FAR, ORDINARY, KnownSpectra

_GAINS_TRIED = 2 ** (np.r_[-24:-1, 2:25] / 12)


def likely_mistake(spectra: np.ndarray, known: KnownSpectra) -> str | None:
    """Name the wrong gain, offset or band order whose undoing makes the spectra familiar."""
    distance, mistake = min(
        (np.median(known.steps(corrected)), description)
        for corrected, description in _undo_mistakes(spectra, known.spectra)
    )
    times_closer = np.median(known.steps(spectra)) / max(distance, 1e-6)
    if (distance <= ORDINARY and times_closer >= 2) or (distance <= FAR and times_closer >= 3):
        return mistake
    return None


def _undo_mistakes(spectra: np.ndarray, known: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """Yield the spectra with each common mistake undone, and a description of that mistake."""
    for gain in _GAINS_TRIED:
        yield spectra / gain, f"its values look about {gain:.2g} times as large as they should"
    for offset in np.median(spectra, axis=0) - np.median(known, axis=0):
        direction = "high" if offset > 0 else "low"
        yield spectra - offset, f"its values look about {abs(offset):.3g} too {direction}"
    bands = np.arange(spectra.shape[1])
    orders = [np.roll(bands, 1), np.roll(bands, -1), bands[::-1]]
    for first, second in itertools.combinations(bands, 2):
        swapped = bands.copy()
        swapped[[first, second]] = [second, first]
        orders.append(swapped)
    for order in orders:
        yield spectra[:, order], "its bands look to be in another order than their names say"
