"""Filling what a scene lacks from other dates."""

from landcover.filling.scenes import Donor, fill

__all__ = ["Donor", "fill"]
