"""The steps behind `balance`, fitted to the size of each class.

Loading imbalanced-learn takes a fifth of a default run. So `samplers` is imported only for steps
other than SMOTE.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from landcover.config.sections import BalancingMethod
from landcover.core.summary import Detail
from landcover.errors import TrainingError
from landcover.learning.neighbours import nearest_others

# Why a step may add nothing to a class. imbalanced-learn's messages name options that we lack.
_OBSTACLES = {
    "borderline": "none of its rows lies on a border with another class",
    "adasyn": (
        "it has no neighbours of another class, "
        "or needs so few rows that every share rounds to none"
    ),
    "kmeans_smote": "no cluster holds enough distinct rows of it",
}


def smote(rows: np.ndarray, count: int, neighbours: int, seed: int) -> np.ndarray:
    """Return `count` new rows, each on the line between one of `rows` and a neighbour of it.

    The random draws are those of imbalanced-learn. With no `neighbours`, rows are copied.
    """
    rng = np.random.RandomState(seed)
    nearest = nearest_others(rows, neighbours) if neighbours else np.arange(len(rows))[:, None]
    starts, ranks = np.divmod(rng.randint(nearest.size, size=count), nearest.shape[1])
    steps = rng.uniform(size=(count, 1)) * (rows[nearest[starts, ranks]] - rows[starts])
    return (rows[starts] + steps).astype(rows.dtype)


@dataclass
class Resampling:
    """One run of a balancing method: over-sampling, then cleaning. See `balance` for the fields."""

    method: BalancingMethod
    neighbours: int
    clusters: int
    filter_neighbours: int
    seed: int
    names: Sequence[str] | None
    strict: bool
    warnings: list[str] = field(default_factory=list)

    def apply(
        self, x: np.ndarray, y: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Resample towards the `wanted` number of rows of each class."""
        if x.dtype.kind != "f":
            x = x.astype(np.float64)  # or imbalanced-learn would truncate the new rows
        counts = np.bincount(y)
        if self.method.grow:
            x, y = self._grow(self.method.grow, x, y, wanted)
        if self.method.clean:
            keep = self._clean(x, y, counts)
            return x[keep], y[keep]
        return x, y

    def _grow(
        self, step: str, x: np.ndarray, y: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(y)
        # Classes that need the same sampler share one call. On small tables, the call costs more
        # than the sampling.
        calls: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
        parts = [(x, y)]
        for label, total in enumerate(wanted.tolist()):
            if not 0 < counts[label] < total:
                continue
            class_step, size = self._fit_to_class(step, x[y == label], label)
            if class_step in _OBSTACLES:
                new = self._try_class(class_step, size, x, y, label, total)
                if new:
                    parts.append(new)
                    continue
                described = self._describe(label, counts[label])
                self._give_up(f"cannot raise {described}: {_OBSTACLES[step]}", substitute="SMOTE")
                class_step = "smote"
            calls[class_step, size][label] = total
        for (class_step, size), totals in calls.items():
            parts.append(self._new_rows(class_step, size, x, y, totals))
        x_parts, y_parts = zip(*parts, strict=True)
        return np.concatenate(x_parts), np.concatenate(y_parts)

    def _fit_to_class(self, step: str, rows: np.ndarray, label: int) -> tuple[str, int]:
        """Return the step that this class allows, and its number of neighbours or clusters."""
        if step == "random":
            return step, 0
        subject = f"{self.method.label}: {self._describe(label, len(rows))}"
        if step == "clusters":
            from landcover.learning.kmfos import count_distinct

            distinct = count_distinct(rows)
            asked = self.clusters
            allowed = distinct
            unit = "clusters"
        else:
            distinct = len(rows)
            asked = self.neighbours
            allowed = distinct - 1
            unit = "neighbours"
        if distinct == 1:
            self.warnings.append(
                Detail(f"{subject} has one distinct row, so it was copied, with no {unit}.")
            )
            return "smote", 0
        if allowed < asked:
            self.warnings.append(
                Detail(
                    f"{subject} is too small for {asked} {unit}, so they were reduced to {allowed}."
                )
            )
        return step, min(asked, allowed)

    def _try_class(
        self, step: str, size: int, x: np.ndarray, y: np.ndarray, label: int, total: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return new rows and their classes that raise one class to `total`, or None on failure."""
        count = int(np.count_nonzero(y == label))
        try:
            with np.errstate(all="ignore"):
                new_x, new_y = self._new_rows(step, size, x, y, {label: total})
        except (RuntimeError, ValueError):
            if step != "kmeans_smote" or size == 1:
                return None
            # K-Means SMOTE needs all the neighbours to lie in one cluster, so try with fewer.
            self.warnings.append(
                Detail(
                    f"{self.method.label}: {self._describe(label, count)} has no cluster that "
                    f"allows {size} neighbours, so they were reduced to {size // 2}."
                )
            )
            return self._try_class(step, size // 2, x, y, label, total)
        # ADASYN and K-Means SMOTE round their shares, and so can overshoot.
        keep = np.sort(np.random.default_rng(self.seed).permutation(len(new_y))[: total - count])
        return (new_x[keep], new_y[keep]) if len(keep) else None

    def _new_rows(
        self, step: str, size: int, x: np.ndarray, y: np.ndarray, totals: dict[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        if step != "smote":
            from landcover.learning.samplers import new_rows

            return new_rows(step, size, self.clusters, self.seed, x, y, totals)
        counts = {
            label: total - int(np.count_nonzero(y == label)) for label, total in totals.items()
        }
        made = [smote(x[y == label], count, size, self.seed) for label, count in counts.items()]
        return np.concatenate(made), np.repeat(list(counts), list(counts.values())).astype(y.dtype)

    def _clean(self, x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that stay. `counts` are the classes' original sizes."""
        # The hardness threshold needs class numbers with no gaps.
        labels, class_indices = np.unique(y, return_inverse=True)
        if self.method.clean == "hardness" and np.bincount(class_indices).min() < 2:
            label = labels[np.bincount(class_indices).argmin()]
            self._give_up(f"cannot cross-validate {self._describe(label, 1)}", "No balancing")
            return np.ones(len(y), bool)
        from landcover.learning.samplers import kept_rows

        keep, spared = kept_rows(
            str(self.method.clean), self.filter_neighbours, self.seed, x, class_indices
        )
        for label in labels[spared]:
            self.warnings.append(
                f"{self.method.label}: the noise filter would have removed all of "
                f"{self._describe(label, counts[label])}, so that class was left unfiltered."
            )
        return keep

    def _give_up(self, reason: str, substitute: str) -> None:
        if self.strict:
            raise TrainingError(f"{self.method.label} {reason}.")
        self.warnings.append(f"{self.method.label} {reason}. {substitute} was used instead.")

    def _describe(self, label: int, count: int) -> str:
        name = repr(self.names[label]) if self.names else label
        return f"class {name} ({count} {'row' if count == 1 else 'rows'})"
