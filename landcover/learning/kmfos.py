"""KMFOS: cluster-based over-sampling with filtering, for any number of classes.

Gong, Jiang and Jiang (2019), IEEE Access 7, doi:10.1109/ACCESS.2019.2945858. The paper has two
classes. Here, each smaller class is over-sampled separately.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling.base import BaseOverSampler
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state

from landcover.learning.neighbours import one_openmp_thread
from landcover.learning.noise_filters import CLNI, check_counts, dense


def count_distinct(rows: np.ndarray) -> int:
    """Count the different rows of a (rows, features) table."""
    return len({row.tobytes() for row in rows + 0.0})  # the sum turns −0 into 0


def pair_counts(sizes: np.ndarray, n_new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair of clusters i < j, and its number of new rows.

    That number is (nᵢ + nⱼ) / ((k − 1)·N⁺) · N, where n are the k `sizes`, N⁺ is their sum, and N
    is `n_new`. The numbers are rounded by largest remainder, so that they add up to N.
    """
    first, second = np.triu_indices(len(sizes), 1)
    numerators = (sizes[first] + sizes[second]) * n_new
    counts, remainders = np.divmod(numerators, (len(sizes) - 1) * sizes.sum())
    counts[np.argsort(-remainders, kind="stable")[: n_new - counts.sum()]] += 1
    return first, second, counts


class ClusterOverSampler(BaseOverSampler):
    """KMFOS without its filter (algorithm 1, steps 1 and 2).

    K-means splits a class into `n_clusters` (the paper's k), or as many as it has distinct rows.
    A new row is nⱼ/(nᵢ + nⱼ)·p + nᵢ/(nᵢ + nⱼ)·q, with p drawn from cluster i and q from cluster j.
    So it lies nearer to the smaller cluster. The rows of a class with one cluster are copied. The
    original rows come first in the result.
    """

    def __init__(
        self, *, sampling_strategy: Any = "auto", n_clusters: int = 5, random_state: Any = None
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.n_clusters = n_clusters
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        check_counts(self, "n_clusters")
        random = check_random_state(self.random_state)
        x = dense(X)
        rows = [x]
        labels = [y]
        for label, n_new in self.sampling_strategy_.items():
            if n_new:
                new = self._new_rows(x[y == label].astype(np.float64), n_new, random)
                if x.dtype.kind != "f":
                    new = new.round()
                rows.append(new.astype(x.dtype))
                labels.append(np.full(n_new, label, y.dtype))
        x = np.concatenate(rows)
        if sparse.issparse(X):
            x = type(X)(x)
        return x, np.concatenate(labels)

    def _new_rows(self, rows: np.ndarray, n_new: int, random: np.random.RandomState) -> np.ndarray:
        k = min(self.n_clusters, count_distinct(rows))
        with one_openmp_thread():
            cluster = KMeans(k, n_init=1, random_state=random).fit(rows).labels_
        _, sizes = np.unique(cluster, return_counts=True)
        if len(sizes) == 1:
            return rows[random.randint(len(rows), size=n_new)]
        by_cluster = rows[np.argsort(cluster, kind="stable")]
        starts = np.cumsum(sizes) - sizes
        first, second, counts = pair_counts(sizes, n_new)
        i = np.repeat(first, counts)
        j = np.repeat(second, counts)
        p = by_cluster[starts[i] + random.randint(sizes[i])]
        q = by_cluster[starts[j] + random.randint(sizes[j])]
        return p + (sizes[i] / (sizes[i] + sizes[j]))[:, None] * (q - p)


class KMFOS(BaseSampler):
    """Over-sample between clusters, and then filter noise, as an imbalanced-learn sampler.

    It is `ClusterOverSampler` followed by `CLNI`. The filter removes real and new rows of any
    class, but never a whole class. Distances are Euclidean, so standardise the features first.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default "auto"
        Which classes grow, and to what size, as in imbalanced-learn. By default every class grows
        to the size of the largest.
    n_clusters : int, default 5
        The number of clusters in each class that grows: the paper's k.
    n_neighbors : int, default 15
        The number of neighbours that vote in the noise filter: the paper's kn.
    random_state : int or RandomState, optional
        The seed of the clusters and of the new rows.

    Examples
    --------
    >>> import landcover as lc
    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> x, y = x[:70], y[:70]  # 50 rows of one class, and 20 of another
    >>> new_x, new_y = lc.KMFOS(random_state=0).fit_resample(x, y)
    >>> int((new_y == 1).sum())
    50
    """

    _sampling_type = "over-sampling"
    _parameter_constraints: ClassVar[dict[str, Any]] = {}  # its two steps check their own

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_clusters: int = 5,
        n_neighbors: int = 15,
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        over_sampler = ClusterOverSampler(
            sampling_strategy=self.sampling_strategy,
            n_clusters=self.n_clusters,
            random_state=self.random_state,
        )
        return CLNI(n_neighbors=self.n_neighbors).fit_resample(*over_sampler.fit_resample(X, y))
