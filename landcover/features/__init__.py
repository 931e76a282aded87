"""Measuring objects."""

from landcover.features.catalogue import Feature, catalogue, measure
from landcover.features.objects import Objects, grey_cuts

__all__ = ["Feature", "Objects", "catalogue", "grey_cuts", "measure"]
