"""Samplers for imbalanced-learn that remove rows whose class looks wrong: CLNI and IPF."""

from __future__ import annotations

from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling.base import BaseCleaningSampler
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state, check_scalar

from landcover.learning.neighbours import nearest_others


def check_counts(sampler: BaseSampler, *names: str) -> None:
    """Raise an error unless the named parameters of `sampler` are positive whole numbers."""
    for name in names:
        check_scalar(getattr(sampler, name), name, Integral, min_val=1)


def dense(x: Any) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def spare_lost_classes(keep: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Restore, in the mask `keep`, each class that would vanish. Also returns those classes."""
    lost = np.setdiff1d(y, y[keep])
    return keep | np.isin(y, lost), lost


class _NoiseFilter(BaseCleaningSampler):
    """The base of the noise filters.

    After `fit_resample`, `sample_indices_` holds the rows that were kept. `spared_classes_` holds
    the classes that were left unfiltered, because all their rows looked like noise.
    """

    @abstractmethod
    def _find_noise(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return a mask of the noisy rows. `y` holds class indices."""

    def _fit_resample(self, X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        _, class_indices = np.unique(y, return_inverse=True)
        noise = self._find_noise(dense(X), class_indices)
        removed = noise & np.isin(y, list(self.sampling_strategy_))
        keep, self.spared_classes_ = spare_lost_classes(~removed, y)
        self.sample_indices_ = np.flatnonzero(keep)
        return X[self.sample_indices_], y[self.sample_indices_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags


class CLNI(_NoiseFilter):
    """Closest-list noise identification (Gong, Jiang and Jiang 2019, algorithm 1, step 3).

    A row is noise when one other class outnumbers its own among its `n_neighbors` nearest rows. A
    tie keeps it. All rows are judged at once, so the result does not depend on an order of removal.
    """

    def __init__(self, *, sampling_strategy: Any = "all", n_neighbors: int = 15) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.n_neighbors = n_neighbors

    def _find_noise(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        check_counts(self, "n_neighbors")
        rows = np.arange(len(y))
        votes = np.zeros((len(y), y.max() + 1), np.int32)
        for neighbour in nearest_others(x, min(self.n_neighbors, len(y) - 1)).T:
            votes[rows, y[neighbour]] += 1
        return votes.max(axis=1) > votes[rows, y]


class IPF(_NoiseFilter):
    """The iterative-partitioning filter of Khoshgoftaar and Rebours (2007), with majority voting.

    Each round grows a tree on each of `n_partitions` parts of the rows, and removes the rows that
    most trees get wrong. It ends after `patience` successive rounds that each remove less than
    `tolerance` of the original rows. In place of C4.5, the trees are scikit-learn's, split by
    entropy, with at least two rows in a leaf.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "all",
        n_partitions: int = 9,
        patience: int = 3,
        tolerance: float = 0.01,
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.n_partitions = n_partitions
        self.patience = patience
        self.tolerance = tolerance
        self.random_state = random_state

    def _find_noise(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        check_counts(self, "n_partitions", "patience")
        check_scalar(
            self.tolerance, "tolerance", Real, min_val=0, max_val=1, include_boundaries="right"
        )
        random = check_random_state(self.random_state)
        tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=random)
        x = x.astype(np.float32)
        noise = np.zeros(len(y), bool)
        quiet_rounds = 0
        while quiet_rounds < self.patience and np.count_nonzero(~noise) >= self.n_partitions:
            rows = random.permutation(np.flatnonzero(~noise))
            # Sorting by class makes the parts stratified.
            rows = rows[np.argsort(y[rows], kind="stable")]
            parts = (rows[start :: self.n_partitions] for start in range(self.n_partitions))
            remaining = x[rows]
            errors = sum(tree.fit(x[part], y[part]).predict(remaining) != y[rows] for part in parts)
            misclassified = rows[errors > self.n_partitions / 2]
            noise[misclassified] = True
            if len(misclassified) < self.tolerance * len(y):
                quiet_rounds += 1
            else:
                quiet_rounds = 0
        return noise


class SMOTEIPF(BaseSampler):
    """SMOTE followed by `IPF` on all rows (Sáez, Luengo, Stefanowski and Herrera 2015)."""

    _sampling_type = "over-sampling"
    _parameter_constraints: ClassVar[dict[str, Any]] = {}  # its two steps check their own

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        k_neighbors: int = 5,
        n_partitions: int = 9,
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.k_neighbors = k_neighbors
        self.n_partitions = n_partitions
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        smote = SMOTE(
            sampling_strategy=self.sampling_strategy,
            k_neighbors=self.k_neighbors,
            random_state=self.random_state,
        )
        ipf = IPF(n_partitions=self.n_partitions, random_state=self.random_state)
        return ipf.fit_resample(*smote.fit_resample(X, y))
