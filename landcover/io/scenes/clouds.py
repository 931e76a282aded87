"""The bit layouts of Landsat's quality bands."""

from __future__ import annotations

from functools import cache

import numpy as np

from landcover.core.scene import Status

COLLECTION_2 = "QA_PIXEL"
COLLECTION_1 = "BQA"
PRE_COLLECTION = "pre-collection BQA"  # Landsat 8 only


def decode_quality(quality: np.ndarray, layout: str) -> np.ndarray:
    """The Status of each pixel. Cirrus and snow stay valid, and so does water, which often lacks the clear bit."""
    return _statuses(layout).take(quality.astype(np.uint16, copy=False))


@cache
def _statuses(layout: str) -> np.ndarray:
    word = np.arange(2**16)

    def bit(number: int) -> np.ndarray:
        return (word >> number) & 1 == 1

    # A confidence takes two bits, and is high when both are set.
    cloud, shadow = {
        COLLECTION_2: (bit(1) | bit(3), bit(4)),
        COLLECTION_1: (bit(4), bit(7) & bit(8)),
        PRE_COLLECTION: (bit(14) & bit(15), np.zeros(len(word), bool)),
    }[layout]
    return np.select([bit(0), cloud, shadow], [Status.FILL, Status.CLOUD, Status.SHADOW]).astype(np.uint8)
