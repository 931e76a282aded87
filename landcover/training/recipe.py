"""What a classifier is made of: which members it has, and which columns each may read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from landcover.config import Config
from landcover.core.band_names import undated
from landcover.features import Feature
from landcover.training.label_design import SCATTERED, EnsembleSettings, ensemble_settings


@dataclass(frozen=True, eq=False)
class Recipe:
    """The defaults give the paper's single SVM, which is what a user's table gets."""

    allowed: np.ndarray  # a mask of the columns that the search may choose
    shortlist: int = 0  # the search gets only so many of those; 0 for all
    always_chosen: list[int] = field(default_factory=list)  # columns that every subset holds
    decorrelate: bool = False
    mixtures: float = 0  # blended samples for each real one
    mixed_groups: Sequence[int] = ()  # their samples may be mixed pixels, and are never blended
    thinning: float = 0
    rare_boost: float = 0
    estimator: Any = None  # a scikit-learn classifier in place of the ensemble

    # The other members of the ensemble. A member whose weight is 0 is left out.
    ensemble: EnsembleSettings = SCATTERED.ensemble
    means_columns: list[int] = field(default_factory=list)  # of the SVM on band means
    means_weight: float = 0
    trees_columns: list[int] = field(default_factory=list)
    trees_weight: float = 0

    @property
    def is_ensemble(self) -> bool:
        """Whether other members vote beside the SVM on the selected features."""
        return self.means_weight > 0

    @classmethod
    def for_table(cls, columns: int) -> Recipe:
        """Return the recipe for a user's table with so many features."""
        return cls(allowed=np.ones(columns, bool))

    @classmethod
    def for_objects(
        cls,
        features: Sequence[Feature],
        config: Config,
        mixed_groups: Sequence[int],
        estimator: Any = None,
        averages_dates: bool = True,
    ) -> Recipe:
        """Return the recipe for objects with these `features`. `config` has no "auto" left."""
        svm = config.svm
        means = []
        if svm.means_share:
            means = [column for column, feature in enumerate(features) if feature.is_band_mean]
        always_chosen = means
        # With many dates, all their means would leave the search no room.
        if 0 < config.search.max_features < 2 * len(means):
            always_chosen = [column for column in means if _date_of(features[column]) == 1]
        # Trees gain nothing from spread, texture and shape, which are slow to measure.
        trees = [
            column
            for column, feature in enumerate(features)
            if feature.is_of_colour or feature.of_surroundings
        ]
        of_surroundings = np.array([feature.of_surroundings for feature in features], bool)
        is_ensemble = estimator is None and svm.means_share > 0
        # The same samples lie more thinly in the space of more dates, so its kernel must be wider.
        dates = max((_date_of(features[column]) for column in means), default=1)
        ensemble = ensemble_settings(config)
        if averages_dates:  # not so in training like a model of release 0.2.0
            ensemble = ensemble._replace(gamma=ensemble.gamma / dates)
        return cls(
            allowed=~of_surroundings | bool(config.features.surroundings),
            shortlist=config.features.shortlist,
            always_chosen=always_chosen,
            decorrelate=svm.decorrelate and estimator is None,
            mixtures=float(svm.mixtures),
            mixed_groups=mixed_groups,
            thinning=svm.thinning,
            rare_boost=float(svm.rare_boost),
            estimator=estimator,
            ensemble=ensemble,
            means_columns=means,
            means_weight=svm.means_share * (1 - svm.trees_share) if is_ensemble else 0,
            trees_columns=trees,
            trees_weight=svm.trees_share if is_ensemble else 0,
        )


def _date_of(band_mean: Feature) -> int:
    _, date = undated(band_mean.name)
    return date
