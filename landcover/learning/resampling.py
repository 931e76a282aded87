"""The steps behind `balance`: imbalanced-learn's samplers and ours, fitted to the size of each class."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE, KMeansSMOTE, RandomOverSampler
from imblearn.under_sampling import EditedNearestNeighbours, InstanceHardnessThreshold, TomekLinks
from sklearn import config_context

from landcover.config.sections import BalancingMethod
from landcover.core.summary import Detail
from landcover.errors import TrainingError
from landcover.learning.kmfos import ClusterOverSampler, count_distinct
from landcover.learning.neighbours import one_openmp_thread
from landcover.learning.noise_filters import CLNI, IPF, spare_lost_classes

# Why a step can add nothing to a class. imbalanced-learn's own messages advise on options that we do not offer.
_OBSTACLES = {
    "borderline": "none of its rows lies on a border with another class",
    "adasyn": "it has no neighbours of another class, or needs so few rows that every share rounds to none",
    "kmeans_smote": "no cluster holds enough distinct rows of it",
}


@dataclass
class Resampling:
    method: BalancingMethod
    neighbours: int
    clusters: int
    filter_neighbours: int
    seed: int
    names: Sequence[str] | None
    strict: bool
    warnings: list[str] = field(default_factory=list)

    def apply(self, x: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Resample towards the `wanted` number of rows of each class."""
        if x.dtype.kind != "f":
            x = x.astype(np.float64)  # or imbalanced-learn would truncate the new rows
        counts = np.bincount(y)
        with config_context(skip_parameter_validation=True, assume_finite=True), one_openmp_thread():
            if self.method.grow:
                x, y = self._grow(self.method.grow, x, y, wanted)
            if self.method.clean:
                keep = self._clean(x, y, counts)
                x, y = x[keep], y[keep]
        return x, y

    def _grow(self, step: str, x: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(y)
        # Classes that need the same sampler share one call, which costs more than the sampling on small tables.
        calls: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
        parts = [(x, y)]
        for label, total in enumerate(wanted.tolist()):
            if not 0 < counts[label] < total:
                continue
            fitted, size = self._fit_to_class(step, x[y == label], label)
            if fitted in _OBSTACLES:
                if new := self._try_class(fitted, size, x, y, label, total):
                    parts.append(new)
                    continue
                self._give_up(f"cannot raise {self._describe(label, counts[label])}: {_OBSTACLES[step]}", "SMOTE")
                fitted = "smote"
            calls[fitted, size][label] = total
        parts += [self._new_rows(*call, x, y, totals) for call, totals in calls.items()]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _fit_to_class(self, step: str, rows: np.ndarray, label: int) -> tuple[str, int]:
        """The step that this class allows, and its number of neighbours or clusters."""
        if step == "random":
            return step, 0
        subject = f"{self.method.label}: {self._describe(label, len(rows))}"
        if step == "clusters":
            distinct = count_distinct(rows)
            asked, allowed, unit = self.clusters, distinct, "clusters"
        else:
            distinct = len(rows)
            asked, allowed, unit = self.neighbours, distinct - 1, "neighbours"
        if distinct == 1:
            self.warnings.append(Detail(f"{subject} has one distinct row, so it was copied, with no {unit}."))
            return "random", 0
        if allowed < asked:
            self.warnings.append(
                Detail(f"{subject} is too small for {asked} {unit}, so they were reduced to {allowed}.")
            )
        return step, min(asked, allowed)

    def _try_class(
        self, step: str, size: int, x: np.ndarray, y: np.ndarray, label: int, total: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        count = int(np.count_nonzero(y == label))
        try:
            with np.errstate(all="ignore"):
                new_x, new_y = self._new_rows(step, size, x, y, {label: total})
        except (RuntimeError, ValueError):
            if step != "kmeans_smote" or size == 1:
                return None
            # It needs its neighbours within one cluster.
            self.warnings.append(
                Detail(
                    f"{self.method.label}: {self._describe(label, count)} has no cluster that allows {size} "
                    f"neighbours, so they were reduced to {size // 2}."
                )
            )
            return self._try_class(step, size // 2, x, y, label, total)
        # ADASYN and K-Means SMOTE round their shares, and so can overshoot.
        keep = np.sort(np.random.default_rng(self.seed).permutation(len(new_y))[: total - count])
        return (new_x[keep], new_y[keep]) if len(keep) else None

    def _new_rows(
        self, step: str, size: int, x: np.ndarray, y: np.ndarray, totals: dict[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        shared = {"sampling_strategy": totals, "random_state": self.seed}
        match step:
            case "random":
                sampler = RandomOverSampler(**shared)
            case "smote":
                sampler = SMOTE(k_neighbors=size, **shared)
            case "borderline":
                sampler = BorderlineSMOTE(k_neighbors=size, m_neighbors=min(10, len(y) - 1), **shared)
            case "adasyn":
                sampler = ADASYN(n_neighbors=size, **shared)
            case "kmeans_smote":
                # The library asks for a cluster that the class dominates, which a rare class seldom has.
                # Here a cluster serves if the class is at least as common in it as in the whole table.
                sampler = KMeansSMOTE(
                    k_neighbors=size,
                    kmeans_estimator=min(self.clusters, len(y)),
                    cluster_balance_threshold=np.isin(y, list(totals)).mean(),
                    **shared,
                )
            case _:
                sampler = ClusterOverSampler(n_clusters=size, **shared)
        all_x, all_y = sampler.fit_resample(x, y)
        return all_x[len(y) :], all_y[len(y) :]

    def _clean(self, x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Which rows stay. `counts` are the classes' sizes before any row was added."""
        labels, dense = np.unique(y, return_inverse=True)  # the hardness threshold indexes by class
        smallest = int(np.bincount(dense).min())
        if self.method.clean == "hardness" and smallest < 2:
            label = labels[np.bincount(dense).argmin()]
            self._give_up(f"cannot cross-validate {self._describe(label, 1)}", "No balancing")
            return np.ones(len(y), bool)
        cleaner = self._cleaner(len(y), smallest)
        cleaner.fit_resample(x, dense)
        keep = np.zeros(len(y), bool)
        keep[cleaner.sample_indices_] = True
        keep, spared = spare_lost_classes(keep, dense)
        for label in labels[[*spared, *getattr(cleaner, "spared_classes_", ())]]:
            self.warnings.append(
                f"{self.method.label}: the noise filter would have removed all of "
                f"{self._describe(label, counts[label])}, so that class was left unfiltered."
            )
        return keep

    def _cleaner(self, n_rows: int, smallest: int) -> BaseSampler:
        match self.method.clean:
            case "enn":
                return EditedNearestNeighbours(sampling_strategy="all", n_neighbors=min(3, n_rows - 1))
            case "tomek":
                return TomekLinks(sampling_strategy="all")
            case "ipf":
                return IPF(random_state=self.seed)
            case "clni":
                return CLNI(n_neighbors=self.filter_neighbours)
            case _:
                return InstanceHardnessThreshold(cv=min(5, smallest), random_state=self.seed)

    def _give_up(self, reason: str, substitute: str) -> None:
        if self.strict:
            raise TrainingError(f"{self.method.label} {reason}.")
        self.warnings.append(f"{self.method.label} {reason}. {substitute} was used instead.")

    def _describe(self, label: int, count: int) -> str:
        name = repr(self.names[label]) if self.names else label
        return f"class {name} ({count} {'row' if count == 1 else 'rows'})"
