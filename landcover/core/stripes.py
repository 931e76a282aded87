"""Finding the stripes that Landsat 7 has had since its scan line corrector failed in May 2003."""

from __future__ import annotations

import numpy as np

from landcover.core.scene import Status

MAX_GAP = 20  # pixels; a stripe is up to 14 high at a scene's edge, and lies a little differently in each band
_STRIPED_SHARE = 0.02
_STRIDE = 32  # pixels; wider than a hole, and the distance from one stripe to the next
_STRIPE_CONTRAST = 0.25  # of the gaps' pixels


def find_gaps(status: np.ndarray) -> np.ndarray:
    """True for fill in vertical runs of at most MAX_GAP pixels that have imaged pixels above and below.

    Cloud and shadow count as imaged. The answer for a pixel depends only on the MAX_GAP rows on either side.
    """
    fill = status == np.uint8(Status.FILL)
    if not fill.any():
        return fill
    # A morphological opening keeps the long runs. The padding makes those that reach the array's edge long.
    padded = np.pad(fill, ((MAX_GAP, MAX_GAP), (0, 0)), constant_values=True)
    return fill & ~_combine_rows(np.logical_or, _combine_rows(np.logical_and, padded))


def count_stripes(gaps: np.ndarray) -> int:
    """The pixels of a tile's `gaps` if they form stripes, and 0 if they are holes.

    Stripes are long and parallel. Moved along the rows, they meet themselves at one shift up or down, and miss at
    another. Holes meet others by chance, equally at any shift.
    """
    count = int(np.count_nonzero(gaps))
    if not count:
        return 0
    here, ahead = (
        gaps[:, :-_STRIDE],
        np.pad(gaps[:, _STRIDE:], ((_STRIDE // 2, _STRIDE // 2), (0, 0))),
    )
    met = [
        np.count_nonzero(here & ahead[shift : shift + len(gaps)]) for shift in range(_STRIDE + 1)
    ]
    return count if max(met) - min(met) > _STRIPE_CONTRAST * np.count_nonzero(here) else 0


def is_striped(stripes: int, imaged: int) -> bool:
    """Whether the pixels from `count_stripes`, among `imaged` ones that are not fill, are more than a stray line."""
    return stripes > _STRIPED_SHARE * (stripes + imaged)


def _combine_rows(combine: np.ufunc, mask: np.ndarray) -> np.ndarray:
    """Combine each row with the MAX_GAP rows below it, doubling the reach at every step."""
    reach = 0
    while reach < MAX_GAP:
        step = min(reach + 1, MAX_GAP - reach)
        mask = combine(mask[:-step], mask[step:])
        reach += step
    return mask
