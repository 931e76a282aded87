"""Filling what a scene lacks from other dates."""

from landcover.series.filling.scenes import Donor, fill

__all__ = ["Donor", "fill"]
