"""A trained model: all that is needed to repeat its map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from landcover.features import Feature, catalogue
from landcover.learning.classifier import Classifier
from landcover.legend import Legend
from landcover.places import TrainedPlaces
from landcover.segmentation import Segmenter
from landcover.signature import Signature


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Nothing is re-estimated from the scene that it classifies, so a place gets one class in any tile."""

    signature: Signature
    segmenter: Segmenter
    grey_cuts: dict[str, list[float]]
    feature_names: tuple[str, ...]
    classifier: Classifier
    smoothing: float
    legend: Legend
    trained: tuple[TrainedPlaces, ...]
    record: dict[str, Any]  # the version, settings and held-out score of its training

    @property
    def features(self) -> list[Feature]:
        known = {feature.name: feature for feature in catalogue(self.signature.bands)}
        return [known[name] for name in self.feature_names]

    def __repr__(self) -> str:
        classes, kappa = ", ".join(self.legend.names), self.record.get("kappa")
        score = "no held-out score" if kappa is None else f"held-out kappa {np.round(kappa, 3)}"
        return f"<Model of {classes}: {len(self.feature_names)} features, {score}>"
