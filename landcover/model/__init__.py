"""A trained model, what it learned from, and how it prepares a scene for mapping.

`Model.prepare` is the one entry. It calls `needed_dates`, `conversion`, `comparison` and
`judgement` in turn.
"""

from landcover.model.label_sites import Correction, Folds, LabelSites, MissingSites
from landcover.model.model import NOT_MEASURED, Calibration, Model

__all__ = [
    "NOT_MEASURED",
    "Calibration",
    "Correction",
    "Folds",
    "LabelSites",
    "MissingSites",
    "Model",
]
