"""Machines of any kind, each on its own features, as one thing that turns a table into class probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from landcover.learning import _kernels
from landcover.learning.svm import Svm
from landcover.learning.trees import Trees

_WILDEST = 100.0  # deviations


class Machine(Protocol):
    """A fitted dataclass whose fields are numbers, and the arrays that `ARRAYS` names with their stored types."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    ARRAYS: ClassVar[dict[str, str]]

    @property
    def classes(self) -> np.ndarray:
        """Those that had training rows."""

    def probabilities(self, x: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """(rows, classes), in the order of `classes`. `centres` is where the rows lie on the ground, in pixels."""

    def check(self, inputs: int) -> None:
        """Raise a ValueError unless it can safely be given rows of so many inputs; kernels check no bounds."""


# The kinds that a model file can hold, by the name that it stores.
MACHINES: dict[str, type[Machine]] = {"svm": Svm, "trees": Trees}


@dataclass(frozen=True, eq=False)
class Estimator:
    """A fitted scikit-learn classifier. It could be stored only as a pickle, so it is not among `MACHINES`."""

    ARRAYS: ClassVar[dict[str, str]] = {}

    fitted: Any

    @property
    def classes(self) -> np.ndarray:
        return self.fitted.classes_

    def probabilities(self, x: np.ndarray, centres: np.ndarray) -> np.ndarray:
        return self.fitted.predict_proba(x)

    def check(self, inputs: int) -> None:
        pass


class Scaling(NamedTuple):
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Scaling:
        """Mean and deviation of each column, passing over NaN. A constant column keeps its scale."""
        known = np.ma.masked_invalid(x.astype(np.float64))
        centre, spread = known.mean(0).filled(0), known.std(0).filled(0)
        return cls(centre, np.where(spread > 1e-7 * np.abs(centre), spread, 1))

    @classmethod
    def none(cls, columns: int) -> Scaling:
        return cls(np.zeros(columns), np.ones(columns))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Standardise. An empty cell becomes the mean, and a wild value is held where float32 can square it."""
        scaled = x - self.centre.astype(x.dtype)
        scaled /= self.spread.astype(x.dtype)
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-_WILDEST, _WILDEST, out=scaled)

    def take(self, columns: np.ndarray) -> Scaling:
        return Scaling(self.centre[columns], self.spread[columns])


def within_classes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row less the mean of its class."""
    residuals = x.astype(np.float64)
    for own in np.unique(y):
        residuals[y == own] -= residuals[y == own].mean(0)
    return residuals


def decorrelation(x: np.ndarray, y: np.ndarray, shrinkage: float) -> np.ndarray:
    """A matrix that evens out the scatter within classes, and leaves the rows a mean variance of 1.

    Bands mostly rise and fall together, so a plain distance is ruled by brightness and misses the small differences
    of colour that tell classes apart. `shrinkage` times the mean variance is added in every direction first.
    """
    residuals = within_classes(x, y)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(x))
    matrix = axes / np.sqrt(np.abs(variances) + shrinkage * variances.mean() + 1e-9) @ axes.T
    return matrix / (np.sqrt((x @ matrix).var(0).mean()) or 1)


class Projection(NamedTuple):
    """From features to a machine's inputs: standardised, then multiplied by a (features, inputs) matrix."""

    scaling: Scaling
    matrix: np.ndarray

    def __call__(self, table: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """float32. Unlike with BLAS, a row's result never depends on the rows or threads around it."""
        if len(columns) != len(self.matrix) or columns.max() >= table.shape[1]:
            raise ValueError(
                f"Expected {len(self.matrix)} of the table's {table.shape[1]} features, got {columns}."
            )
        if table.dtype != np.float32:  # a user's table may have more digits than float32 holds
            return self._replace(scaling=Scaling.none(len(columns)))(
                self.scaling(table[:, columns]).astype(np.float32), np.arange(len(columns))
            )
        centre, spread, matrix = (
            np.ascontiguousarray(part, np.float32) for part in (*self.scaling, self.matrix)
        )
        return _kernels.project(
            np.ascontiguousarray(table.T), columns, centre, spread, _WILDEST, matrix
        ).T


class Member(NamedTuple):
    columns: np.ndarray  # of the table
    projection: Projection | None
    machine: Machine
    share: float

    def inputs(self, table: np.ndarray) -> np.ndarray:
        # Tables are stored feature by feature.
        return self.projection(table, self.columns) if self.projection else table.T[self.columns].T


PredictionCache = dict[
    int, tuple[np.ndarray, np.ndarray]
]  # by the id of a member: its inputs and its probabilities


class Prediction(NamedTuple):
    """What a classifier makes of rows. Each array is float32, and a class that had no training rows gets 0."""

    probabilities: np.ndarray  # by legend index
    evidence: (
        np.ndarray | None
    )  # the same from the rows' own spectra alone, if it has a member that sees only those
    spectra: np.ndarray | None  # as that member sees them


@dataclass(frozen=True, eq=False)
class Classifier:
    members: tuple[Member, ...]  # the first sees the features that the search chose
    boosts: (
        np.ndarray
    )  # float32: what each class's probability is multiplied by, so that smoothing spares rare ones
    spectral: int | None = None  # the member that sees only band means

    @property
    def classes(self) -> np.ndarray:
        """Those that had training rows."""
        return self.members[0].machine.classes

    @property
    def columns(self) -> list[int]:
        """All that it reads of a table, the chosen features first."""
        return list(
            dict.fromkeys(column for member in self.members for column in member.columns.tolist())
        )

    def for_columns(self, columns: Sequence[int]) -> Classifier:
        """The same classifier, for a table that has been cut down to `columns`."""
        members = (
            one._replace(columns=np.array(list(map(columns.index, one.columns))))
            for one in self.members
        )
        return replace(self, members=tuple(members))

    def predict(
        self, table: np.ndarray, centres: np.ndarray, cache: PredictionCache | None = None
    ) -> Prediction:
        """The members' probabilities, mixed by their shares and boosted.

        Classifiers that share members, and are asked of one table, may share `cache`.
        """
        cache = {} if cache is None else cache
        mixed, evidence, spectra = np.zeros((len(table), len(self.classes)), np.float32), None, None
        for index, member in enumerate(self.members):
            if id(member) not in cache:
                inputs = member.inputs(table)
                cache[id(member)] = inputs, member.machine.probabilities(inputs, centres)
            inputs, probabilities = cache[id(member)]
            mixed += member.share * probabilities
            if index == self.spectral:
                evidence, spectra = self._for_every_class(probabilities), inputs
        return Prediction(self._for_every_class(mixed) * self.boosts, evidence, spectra)

    def probabilities(self, table: np.ndarray) -> np.ndarray:
        """For the rows of a table that lie nowhere."""
        return self.predict(table, np.zeros((len(table), 2))).probabilities

    def spectral_only(self) -> Classifier:
        """Its member that sees only band means, for a table of those alone."""
        assert self.spectral is not None
        member = self.members[self.spectral]
        return Classifier(
            (member._replace(columns=np.arange(len(member.columns))),), self.boosts, 0
        )

    def check(self, columns: int) -> None:
        """Raise a ValueError unless its parts fit each other and a table of so many columns."""
        if self.columns != list(range(columns)):
            raise ValueError("its machines do not read its features")
        if self.spectral not in (None, *range(len(self.members))):
            raise ValueError("it lacks its spectral machine")
        for own, projection, machine, _ in self.members:
            inputs = len(own)
            if projection:
                (centre, spread), matrix = projection
                shaped = centre.shape == spread.shape == matrix.shape[:-1] == own.shape
                if not (
                    shaped and np.isfinite([centre, spread, *matrix.T]).all() and (spread > 0).all()
                ):
                    raise ValueError("its projections are not valid")
                inputs = matrix.shape[1]
            if machine.classes.tolist() != self.classes.tolist():
                raise ValueError("its machines know different classes")
            machine.check(inputs)

    def _for_every_class(self, probabilities: np.ndarray) -> np.ndarray:
        if len(self.classes) == len(self.boosts):
            return probabilities
        every = np.zeros((len(probabilities), len(self.boosts)), np.float32)
        every[:, self.classes] = probabilities
        return every
