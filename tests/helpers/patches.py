"""Patches of pixels, real and made up, for the tests of the kernels."""

from pathlib import Path

import numpy as np

from landcover.core.grid import Window
from landcover.core.patch import BandLayout, Patch
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.io.scenes.opening import open_input

RALEIGH = Path(__file__).parents[2] / "sample_scenes" / "raleigh" / "stack.tif"


def real_patch(top=100, left=100, bottom=300, right=300):
    return Patch.read(open_input(RALEIGH), Window(top, left, bottom, right))


def patch_of(values, valid=None, origin=(0, 0)):
    """`values` is (rows, cols, 6), or (rows, cols) for the same in every band."""
    values = np.atleast_3d(values)
    valid = np.ones(values.shape[:2], bool) if valid is None else valid
    spectra = np.zeros((*valid.shape, 8), np.float32)
    spectra[..., :6], spectra[..., 6] = values, 1
    spectra[~valid] = 0
    return Patch(
        BandLayout.of(REFLECTIVE_BANDS), (spectra,), (~valid).astype(np.uint8), valid, origin
    )


def random_patch(seed, longest=14):
    """Noise of any shape, one pixel wide included, with holes, anywhere on the ground."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, longest + 1, 2)
    valid = rng.random(shape) >= rng.choice([0, 0.1, 0.4])
    valid.flat[rng.integers(valid.size)] = True
    return patch_of(
        rng.normal(50, 10, (*shape, 6)), valid, tuple(rng.integers(-99, 99, 2).tolist())
    )


def touching(labels):
    """The two labels at each pixel edge between different objects, in both orders."""
    pairs = np.hstack(
        [[labels[1:].ravel(), labels[:-1].ravel()], [labels[:, 1:].ravel(), labels[:, :-1].ravel()]]
    )
    pairs = pairs[:, (pairs[0] != pairs[1]) & (pairs.min(0) >= 0)]
    return np.hstack([pairs, pairs[::-1]]).T


def perimeter(mask):
    padded = np.pad(mask, 1)
    return np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(
        padded[:, 1:] != padded[:, :-1]
    )


def same_partition(a, b):
    return (
        len(np.unique([a.ravel(), b.ravel()], axis=1).T) == len(np.unique(a)) == len(np.unique(b))
    )
