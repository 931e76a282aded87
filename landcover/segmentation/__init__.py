"""Cutting pixels into objects."""

from landcover.segmentation.segmenter import Segmenter, calibrate

__all__ = ["Segmenter", "calibrate"]
