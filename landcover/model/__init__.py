"""A trained model, what it learned from, and how it prepares a scene for mapping."""

from landcover.model.model import NOT_MEASURED, Calibration, Correction, Folds, Model

__all__ = ["NOT_MEASURED", "Calibration", "Correction", "Folds", "Model"]
