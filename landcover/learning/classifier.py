"""An ensemble of classifiers, each on its own features, that gives class probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from landcover.learning._prediction_kernels import project
from landcover.learning.svm import Svm
from landcover.learning.trees import Trees

_MAX_DEVIATIONS = 100.0  # standardised values are clipped to this, so that float32 can square them


class Machine(Protocol):
    """One fitted classifier, as a dataclass that a model file can store.

    Its fields are numbers, and the arrays that `ARRAYS` lists with their stored types.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    ARRAYS: ClassVar[dict[str, str]]

    @property
    def classes(self) -> np.ndarray:
        """The classes that had training rows."""

    def probabilities(self, x: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return (rows, classes). `centres` is each row's position on the ground, in pixels."""

    def check(self, inputs: int) -> None:
        """Raise a ValueError unless rows of so many inputs are safe. Kernels check no bounds."""


# The kinds that a model file can hold, by the name that it stores.
MACHINES: dict[str, type[Machine]] = {"svm": Svm, "trees": Trees}


@dataclass(frozen=True, eq=False)
class Estimator:
    """A fitted scikit-learn classifier. Only a pickle could store it, so `MACHINES` lacks it."""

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
    """The mean and standard deviation of each column. Call it to standardise a table."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Scaling:
        """Measure the columns of `x`, ignoring NaN. A constant column keeps its scale."""
        known = np.ma.masked_invalid(x.astype(np.float64))
        centre = known.mean(axis=0).filled(0)
        spread = known.std(axis=0).filled(0)
        return cls(centre, np.where(spread > 1e-7 * np.abs(centre), spread, 1))

    @classmethod
    def none(cls, columns: int) -> Scaling:
        """Return the scaling that changes nothing."""
        return cls(np.zeros(columns), np.ones(columns))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Standardise `x`. An empty cell becomes the mean, and an extreme value is clipped."""
        scaled = x - self.centre.astype(x.dtype)
        scaled /= self.spread.astype(x.dtype)
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=scaled)

    def take(self, columns: np.ndarray) -> Scaling:
        """Return the scaling of some of the columns."""
        return Scaling(self.centre[columns], self.spread[columns])


def within_classes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each row of `x` minus the mean of its class."""
    residuals = x.astype(np.float64)
    for class_index in np.unique(y):
        in_class = y == class_index
        residuals[in_class] -= residuals[in_class].mean(axis=0)
    return residuals


def decorrelation(x: np.ndarray, y: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return a matrix that whitens the scatter within classes, and leaves a mean variance of 1.

    Bands mostly rise and fall together. So brightness rules a plain distance, which misses the
    small differences of colour that tell classes apart. `shrinkage` times the mean variance is
    first added in every direction.
    """
    residuals = within_classes(x, y)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(x))
    deviations = np.sqrt(np.abs(variances) + shrinkage * variances.mean() + 1e-9)
    matrix = axes / deviations @ axes.T
    overall_deviation = np.sqrt((x @ matrix).var(axis=0).mean())
    return matrix / (overall_deviation or 1)


class Projection(NamedTuple):
    """Turns features into a machine's inputs: it standardises them and multiplies by a matrix."""

    scaling: Scaling
    matrix: np.ndarray  # (features, inputs)

    def __call__(self, table: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Project these `columns` of a table, as float32.

        Unlike with BLAS, a row's result never depends on the other rows or on the threads.
        """
        if len(columns) != len(self.matrix) or columns.max() >= table.shape[1]:
            raise ValueError(
                f"Expected {len(self.matrix)} of the table's {table.shape[1]} features, "
                f"got {columns}."
            )
        if table.dtype != np.float32:
            # A user's table may have more digits than float32 holds, so it is standardised first.
            standardised = self.scaling(table[:, columns]).astype(np.float32)
            unscaled = Projection(Scaling.none(len(columns)), self.matrix)
            return unscaled(standardised, np.arange(len(columns)))
        inputs = project(
            np.ascontiguousarray(table.T),
            columns,
            np.ascontiguousarray(self.scaling.centre, np.float32),
            np.ascontiguousarray(self.scaling.spread, np.float32),
            _MAX_DEVIATIONS,
            np.ascontiguousarray(self.matrix, np.float32),
        )
        return inputs.T

    def check(self, features: int) -> None:
        """Raise a ValueError unless it is a usable projection of so many features."""
        centre, spread = self.scaling
        fits = centre.shape == spread.shape == self.matrix.shape[:-1] == (features,)
        if not (fits and np.isfinite([centre, spread, *self.matrix.T]).all() and spread.min() > 0):
            raise ValueError("its projections are not valid")


class Member(NamedTuple):
    """One classifier of the ensemble."""

    columns: np.ndarray  # those of the table that it reads
    projection: Projection | None
    machine: Machine
    share: float  # its weight in the vote

    def inputs(self, table: np.ndarray) -> np.ndarray:
        """Return the rows of `table` as its machine reads them."""
        if self.projection:
            return self.projection(table, self.columns)
        # Tables are stored feature by feature, and this keeps that layout.
        return table.T[self.columns].T


# Each member's inputs and probabilities for one table, by the member's `id`.
PredictionCache = dict[int, tuple[np.ndarray, np.ndarray]]


class Prediction(NamedTuple):
    """A classifier's result, as float32 with a row for each object.

    Classes are in the legend's order, and one that had no training rows gets 0. `evidence` and
    `spectra` are None unless a member reads only band means.
    """

    probabilities: np.ndarray
    evidence: np.ndarray | None  # that member's probabilities
    spectra: np.ndarray | None  # that member's inputs


@dataclass(frozen=True, eq=False)
class Classifier:
    """A weighted vote of its members."""

    members: tuple[Member, ...]  # the first reads the features that the search chose
    # float32: a factor on each class's probability, so that smoothing spares rare classes
    boosts: np.ndarray
    spectral: int | None = None  # the index of the member that reads only band means

    @property
    def classes(self) -> np.ndarray:
        """The classes that had training rows."""
        return self.members[0].machine.classes

    @property
    def columns(self) -> list[int]:
        """All the columns of a table that it reads, the chosen features first."""
        columns = [column for member in self.members for column in member.columns.tolist()]
        return list(dict.fromkeys(columns))

    def for_columns(self, columns: Sequence[int]) -> Classifier:
        """Return the same classifier for a table that has been cut down to `columns`."""
        members = []
        for member in self.members:
            renumbered = np.array([columns.index(column) for column in member.columns])
            members.append(member._replace(columns=renumbered))
        return replace(self, members=tuple(members))

    def predict(
        self, table: np.ndarray, centres: np.ndarray, cache: PredictionCache | None = None
    ) -> Prediction:
        """Return the weighted mean of the members' probabilities, multiplied by the boosts.

        `table` is (objects, features), and `centres` is each object's position on the ground, in
        pixels. Classifiers that have members in common may share a `cache` for one table.
        """
        if cache is None:
            cache = {}
        vote = np.zeros((len(table), len(self.classes)), np.float32)
        evidence = None
        spectra = None
        for index, member in enumerate(self.members):
            if id(member) not in cache:
                inputs = member.inputs(table)
                cache[id(member)] = (inputs, member.machine.probabilities(inputs, centres))
            inputs, probabilities = cache[id(member)]
            vote += member.share * probabilities
            if index == self.spectral:
                evidence = self._for_every_class(probabilities)
                spectra = inputs
        return Prediction(self._for_every_class(vote) * self.boosts, evidence, spectra)

    def probabilities(self, table: np.ndarray) -> np.ndarray:
        """Return (rows, classes) for a table whose rows have no position."""
        return self.predict(table, np.zeros((len(table), 2))).probabilities

    def spectral_only(self) -> Classifier:
        """Return its member that reads only band means, for a table of those alone."""
        assert self.spectral is not None
        member = self.members[self.spectral]
        member = member._replace(columns=np.arange(len(member.columns)))
        return Classifier((member,), self.boosts, spectral=0)

    def check(self, columns: int) -> None:
        """Raise a ValueError unless its parts fit each other and a table of so many columns."""
        if self.columns != list(range(columns)):
            raise ValueError("its machines do not read its features")
        if self.spectral not in (None, *range(len(self.members))):
            raise ValueError("it lacks its spectral machine")
        for member in self.members:
            inputs = len(member.columns)
            if member.projection:
                member.projection.check(len(member.columns))
                inputs = member.projection.matrix.shape[1]
            if member.machine.classes.tolist() != self.classes.tolist():
                raise ValueError("its machines know different classes")
            member.machine.check(inputs)

    def _for_every_class(self, probabilities: np.ndarray) -> np.ndarray:
        """Add a column of zeros for each class of the legend that had no training rows."""
        if len(self.classes) == len(self.boosts):
            return probabilities
        padded = np.zeros((len(probabilities), len(self.boosts)), np.float32)
        padded[:, self.classes] = probabilities
        return padded
