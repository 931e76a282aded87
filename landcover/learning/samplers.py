"""The balancing steps that use imbalanced-learn's samplers, or ours with the same interface."""

from __future__ import annotations

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling import ADASYN, BorderlineSMOTE, KMeansSMOTE, RandomOverSampler
from imblearn.under_sampling import EditedNearestNeighbours, InstanceHardnessThreshold, TomekLinks
from sklearn import config_context

from landcover.learning.kmfos import ClusterOverSampler
from landcover.learning.neighbours import one_openmp_thread
from landcover.learning.noise_filters import CLNI, IPF, spare_lost_classes


def new_rows(
    step: str,
    size: int,
    clusters: int,
    seed: int,
    x: np.ndarray,
    y: np.ndarray,
    totals: dict[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the new rows, and their classes, that raise each class in `totals` to its total.

    `size` is the step's number of neighbours or clusters.
    """
    shared = {"sampling_strategy": totals, "random_state": seed}
    match step:
        case "random":
            sampler = RandomOverSampler(**shared)
        case "borderline":
            sampler = BorderlineSMOTE(k_neighbors=size, m_neighbors=min(10, len(y) - 1), **shared)
        case "adasyn":
            sampler = ADASYN(n_neighbors=size, **shared)
        case "kmeans_smote":
            # The library asks for a cluster that the class dominates, which a rare class seldom
            # has. Here it is enough that the class is as common in it as in the whole table.
            sampler = KMeansSMOTE(
                k_neighbors=size,
                kmeans_estimator=min(clusters, len(y)),
                cluster_balance_threshold=np.isin(y, list(totals)).mean(),
                **shared,
            )
        case _:
            sampler = ClusterOverSampler(n_clusters=size, **shared)
    all_x, all_y = _resample(sampler, x, y)
    return all_x[len(y) :], all_y[len(y) :]


def kept_rows(
    step: str, neighbours: int, seed: int, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """Return a mask of the rows that a noise filter keeps, and the classes left unfiltered.

    The class numbers in `y` must have no gaps.
    """
    match step:
        case "enn":
            cleaner = EditedNearestNeighbours(
                sampling_strategy="all", n_neighbors=min(3, len(y) - 1)
            )
        case "tomek":
            cleaner = TomekLinks(sampling_strategy="all")
        case "ipf":
            cleaner = IPF(random_state=seed)
        case "clni":
            cleaner = CLNI(n_neighbors=neighbours)
        case _:
            cleaner = InstanceHardnessThreshold(
                cv=min(5, int(np.bincount(y).min())), random_state=seed
            )
    _resample(cleaner, x, y)
    keep = np.zeros(len(y), bool)
    keep[cleaner.sample_indices_] = True
    keep, spared = spare_lost_classes(keep, y)
    return keep, [*spared, *getattr(cleaner, "spared_classes_", ())]


def _resample(sampler: BaseSampler, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with config_context(skip_parameter_validation=True, assume_finite=True), one_openmp_thread():
        return sampler.fit_resample(x, y)
