"""The quality bands of Landsat's collections, and the classes of Fmask."""

from __future__ import annotations

import re

import numpy as np

from landcover.core.scene import Status
from landcover.io.scenes.bands import QualityRule
from landcover.io.scenes.reading.cloud_and_fill import bits


def rule_of_band(label: str, sample: np.ndarray) -> QualityRule | None:
    """Return the rule of a stack's band with this label, which holds the values `sample`.

    Collections and programs use the same names for other codings, so the values choose among them.
    """
    largest = sample.max(initial=0, where=sample != 255)
    if re.search(r"(^|_)(qa_?pixel|pixel_?qa)(_|$)", label):
        if _has_lost_its_bits(sample, largest):
            return None
        is_from_espa = re.search("pixel_?qa", label) and largest < 2**12
        return espa if is_from_espa else collection_2
    if re.search(r"(^|_)bqa(_|$)", label):
        return pre_collection if largest >= 2**14 else collection_1
    if not re.search(r"(^|_)c?fmask(_|$)", label):
        return None
    if "oa_fmask" in label or largest == 5:
        return fmask_from_1
    # Counted from 1, a 0 is no-data, and the sample holds only pixels that have data.
    if "cfmask" in label or sample.size == 0 or (sample == 0).any():
        return fmask_from_0
    return fmask_of_either_coding


def _has_lost_its_bits(sample: np.ndarray, largest: int) -> bool:
    """Fill sets no other bit. So odd values come from averaging, and tiny ones from scaling."""
    if sample.size == 0:
        return False
    odd_share = np.mean((sample % 2 == 1) & (sample > 1))
    return bool(odd_share > 0.01 or 1 < sample.min() <= largest < 8)


def fmask_from_0(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """Read clear, water, shadow, snow and cloud as 0 to 4."""
    return {Status.FILL: classes == 255, Status.CLOUD: classes == 4, Status.SHADOW: classes == 2}


def fmask_from_1(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """Read clear, cloud, shadow, snow and water as 1 to 5, as python-fmask numbers them."""
    return {Status.FILL: classes == 0, Status.CLOUD: classes == 2, Status.SHADOW: classes == 3}


def fmask_of_either_coding(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """Mask all that is cloud or shadow in one of the two codings. Only snow is lost with it."""
    is_cloud = (classes == 2) | (classes == 4)
    return {Status.FILL: classes == 255, Status.CLOUD: is_cloud, Status.SHADOW: classes == 3}


def espa(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Read the pixel_qa of an ESPA order."""
    return {Status.FILL: bits(word, 0), Status.CLOUD: bits(word, 5), Status.SHADOW: bits(word, 3)}


def collection_2(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Read QA_PIXEL. Cirrus and snow stay valid, and so does water, which often is not "clear"."""
    is_cloud = bits(word, 1) | bits(word, 3)
    return {Status.FILL: bits(word, 0), Status.CLOUD: is_cloud, Status.SHADOW: bits(word, 4)}


def collection_1(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Read the BQA of Collection 1."""
    is_shadow = bits(word, 7, 8)
    return {Status.FILL: bits(word, 0), Status.CLOUD: bits(word, 4), Status.SHADOW: is_shadow}


def pre_collection(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Read the BQA of Landsat 8 from before the collections."""
    return {Status.FILL: bits(word, 0), Status.CLOUD: bits(word, 14, 15)}
