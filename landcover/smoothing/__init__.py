"""Sharing class probabilities across space: among similar objects nearby, and into SLC-off gaps."""

from __future__ import annotations

import math

import numpy as np

from landcover.smoothing import _kernels

REACH_IN_DEVIATIONS = 2.4


def smooth(
    probabilities: np.ndarray, centres: np.ndarray, colours: np.ndarray, sizes: np.ndarray, deviation: float
) -> np.ndarray:
    """Average (objects, classes) `probabilities` over nearby objects, as a bilateral filter does over pixels.

    An object's weight is its size times a Gaussian in the distance between centres (`deviation`, in pixels) and
    between `colours`, (objects, 8), scaled so that 1 is one deviation. So a pond keeps its class inside a forest.
    Rows need not add up to 1, and one that adds up to more has more say; those returned do.
    """
    if not len(probabilities) == len(centres) == len(colours) == len(sizes) or colours.shape[1] != 8:
        raise ValueError("Each object needs its probabilities, centre, 8 lanes of colour and size.")
    if deviation == 0 or not len(sizes):
        return probabilities / probabilities.sum(1, keepdims=True)
    reach = REACH_IN_DEVIATIONS * deviation
    # Objects are sorted into strips one reach high, and along each strip.
    stride = math.ceil(np.ptp(centres[:, 1]) + 4 * reach) + 2
    keys = np.floor(centres[:, 0] / reach) * stride + (centres[:, 1] - centres[:, 1].min() + 2 * reach)
    order = np.argsort(keys)
    arrays = (np.ascontiguousarray(array, np.float32) for array in (probabilities, colours, sizes))
    return _kernels.bilateral(
        *arrays, np.ascontiguousarray(centres), order, keys[order], stride, reach, float(deviation)
    )


def fill_gaps(labels: np.ndarray, gaps: np.ndarray, probabilities: np.ndarray, reach: int) -> np.ndarray:
    """Class probabilities for the `gaps` pixels, in raster order, from the first object met in each of 8 directions."""
    if labels.shape != gaps.shape or labels.max() >= len(probabilities):
        raise ValueError("Labels, gaps and probabilities do not fit together.")
    return _kernels.look_across(labels, gaps, np.ascontiguousarray(probabilities, np.float32), reach)
