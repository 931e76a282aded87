"""Finding the stripes that Landsat 7 has had since its scan line corrector failed in May 2003."""

from __future__ import annotations

import numpy as np

from landcover.core.scene import Status

# In pixels. A stripe is up to 14 high at a scene's edge, and lies a little differently in each
# band.
MAX_GAP = 20
_STRIPED_SHARE = 0.02
_STRIDE = 32  # pixels; wider than a hole, and the distance from one stripe to the next
_STRIPE_CONTRAST = 0.25  # of the gaps' pixels
# Pixels from the middle of the smallest hole that stays open to its edge. A stripe is up to 14
# high, and twice that where it is mirrored at the edge of an array.
_RADIUS = 14
WIDEST_GAP = 2 * _RADIUS
# Moving a pixel by any choice of these steps, in rows and columns, draws an octagon of that radius.
_OCTAGON_STEPS = (
    *((0, length) for length in (1, 2, 4, 5)),
    *((length, 0) for length in (1, 2, 4, 5)),
    *((length, length) for length in (1, 2, 4, 1)),
    *((length, -length) for length in (1, 2, 4, 1)),
)


def find_gaps(status: np.ndarray) -> np.ndarray:
    """Return a (rows, cols) mask of the fill pixels that may belong to a stripe.

    These lie in vertical runs of at most MAX_GAP pixels, with imaged pixels above and below. Cloud
    and shadow count as imaged. The answer for a pixel depends only on the MAX_GAP rows on either
    side.
    """
    fill = status == np.uint8(Status.FILL)
    if not fill.any():
        return fill
    # A morphological opening keeps only the long runs. With the padding, a run that reaches the
    # edge of the array counts as long.
    padded = np.pad(fill, ((MAX_GAP, MAX_GAP), (0, 0)), constant_values=True)
    eroded = _combine_rows(np.logical_and, padded)
    long_runs = _combine_rows(np.logical_or, eroded)
    return fill & ~long_runs


def gaps_amid_clear(status: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """Return True for the fill pixels that lie amid clear ground. All three are (rows, cols).

    This is a morphological closing of the clear ground. Its shape is nearly round, so a stripe is
    filled up to the cloud that it runs into, and the cloud's outline gets no streaks. The ground
    beyond the array is taken for its mirror image, which needs no further reading.
    """
    mirrored = np.pad(is_clear, 2 * _RADIUS, mode="reflect")
    is_near_clear = _dilate(mirrored)
    is_in_hole = _dilate(~is_near_clear)
    return (status == np.uint8(Status.FILL)) & ~is_in_hole


def count_stripes(gaps: np.ndarray) -> int:
    """Count the pixels of a tile's `gaps` if they form stripes. Return 0 if they are only holes.

    The mask is moved sideways, and then up and down. Stripes are long and parallel, so they
    overlap themselves much at one vertical shift and little at another. Holes overlap by chance,
    equally at every shift.
    """
    count = int(np.count_nonzero(gaps))
    if not count:
        return 0
    unmoved = gaps[:, :-_STRIDE]
    moved = np.pad(gaps[:, _STRIDE:], ((_STRIDE // 2, _STRIDE // 2), (0, 0)))
    overlaps = [
        np.count_nonzero(unmoved & moved[shift : shift + len(gaps)]) for shift in range(_STRIDE + 1)
    ]
    if max(overlaps) - min(overlaps) > _STRIPE_CONTRAST * np.count_nonzero(unmoved):
        return count
    return 0


def is_striped(stripes: int, imaged: int) -> bool:
    """Tell whether a scene has stripes, and not just a stray line.

    `stripes` is the count from `count_stripes`, and `imaged` counts the pixels that are not fill.
    """
    return stripes > _STRIPED_SHARE * (stripes + imaged)


def _combine_rows(combine: np.ufunc, mask: np.ndarray) -> np.ndarray:
    """Combine each row with the MAX_GAP rows below it, doubling the reach at every step."""
    reach = 0
    while reach < MAX_GAP:
        step = min(reach + 1, MAX_GAP - reach)
        mask = combine(mask[:-step], mask[step:])
        reach += step
    return mask


def _dilate(mask: np.ndarray) -> np.ndarray:
    """Grow a mask by the octagon. The result lacks _RADIUS pixels on each side."""
    for down, across in _OCTAGON_STEPS:
        upper = mask[: len(mask) - down]
        lower = mask[down:]
        width = mask.shape[1] - abs(across)
        if across >= 0:
            mask = upper[:, :width] | lower[:, -width:]
        else:
            mask = upper[:, -width:] | lower[:, :width]
    return mask
