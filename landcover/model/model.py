"""A trained model: all that is needed to repeat its map."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from landcover.core.band_names import count_dates
from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.core.places import TrainedPlaces
from landcover.core.scene import Scene
from landcover.core.summary import Summarised, Table
from landcover.errors import ModelError, Option
from landcover.features import Feature, catalogue
from landcover.learning.classifier import Classifier
from landcover.learning.kriging import Kriging
from landcover.model.needed_dates import describe_dates, with_needed_dates, wrong_order
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.segmentation import Segmenter
from landcover.series.relation import Relation

NOT_MEASURED = (
    "The map's accuracy is not yet measured. The labels are hand-picked places, so their score is agreement with the "
    "labels, and the whole map is less accurate. To measure it, use `landcover sample` and `landcover assess`."
)


class Calibration(NamedTuple):
    """What is fixed before the first tile, so that every tile is segmented and measured alike."""

    segmenter: Segmenter
    grey_cuts: dict[str, list[float]]  # the bounds of each texture band's grey levels


class Correction(NamedTuple):
    """What the labels of one training scene say of the ground near them."""

    grid: Grid
    values: np.ndarray  # float32 (labels, bands): their pixels, by which the image is known again
    kriging: Kriging


class Folds(NamedTuple):
    """How the model was scored, so that one trained like it can be scored on the same places with no search."""

    marks: np.ndarray  # (samples, 3): the x and y of each one's centre, and its first feature
    numbers: np.ndarray  # the fold that held it out, or -1
    guesses: np.ndarray  # the class that it was given then, or -1
    subsets: dict[int, list[str]]  # the features that each fold chose


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """Nothing is re-estimated from the scene that it classifies, so a place gets one class in any tile."""

    signature: Signature
    domain: TrainingDomain
    calibration: Calibration
    columns: tuple[
        str, ...
    ]  # the features that its classifier reads, those that the search chose first
    classifier: Classifier
    smoothing: float
    keep_detail: bool
    corrections: tuple[Correction, ...]
    legend: Legend
    trained: tuple[TrainedPlaces, ...]
    record: dict[str, Any]  # the version, settings and held-out score of its training
    folds: Folds | None = None
    former_name: str | None = None  # by which maps know a model that was saved in an earlier format
    relation: Relation | None = None  # of its dates and layers, if it has any

    @property
    def measured(self) -> list[Feature]:
        known = {feature.name: feature for feature in catalogue(self.signature.bands)}
        return [known[name] for name in self.columns]

    @property
    def features(self) -> list[Feature]:
        """Those that the search chose."""
        return self.measured[: len(self.classifier.members[0].columns)]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.columns[: len(self.classifier.members[0].columns)]

    def prepare(
        self, scene: Scene, accept_unfamiliar: bool = False, *, judge: bool = True
    ) -> Scene:
        """Give `scene` the model's dates, bands and units, and refuse it if it is unfamiliar."""
        scene = with_needed_dates(scene, self.signature)
        if self.relation and set(self.relation.bands) <= set(scene.bands):
            scene = self.relation.complete(scene)
        scene = self.signature.adapt(scene, accept_unfamiliar)
        if not judge:
            return scene
        if self.relation and (finding := wrong_order(scene, self.signature, self.relation)):
            if accept_unfamiliar:
                return scene.with_notes(f"{finding} They were mapped all the same.")
            raise ModelError(
                f"{finding} Swap them, or if they are right give {Option('map.accept_unfamiliar', True)}."
            )
        if (objection := self.domain.objection(scene, self.signature)) is None:
            return scene
        finding = f"{scene.name} is unlike what the model learned from: {objection}."
        if accept_unfamiliar:
            return replace(scene, notes=(*scene.notes, f"{finding} It was mapped all the same."))
        raise ModelError(
            f"{finding} Check its units and band order. If it is of another season or place, train a model on it, "
            f"alone or with the earlier scenes. To map it as it is, give {Option('map.accept_unfamiliar', True)}."
        )

    def warnings_for(self, scene: Scene) -> list[str]:
        """What the user of this model's map of a prepared scene must know about the model."""
        return []

    @property
    def hand_picked(self) -> bool:
        """Whether its labels were polygons or clusters of points, whose score says little of the whole map."""
        # Format 1 does not say, but by default it made mixtures only from such labels.
        return bool(
            self.record.get(
                "hand_picked", self.record.get("settings", {}).get("svm", {}).get("mixtures")
            )
        )

    @property
    def score_name(self) -> str:
        return (
            "Agreement with the labels (held-out kappa)" if self.hand_picked else "Held-out kappa"
        )

    def _summary(self) -> Iterator[str | Table]:
        classes, kappa = self.legend.classes, self.record.get("kappa")
        if self.hand_picked:
            yield NOT_MEASURED
        yield f"Model of {len(classes)} classes. {self.score_name}: {'none' if kappa is None else f'{kappa:.3f}'}."
        yield Table(
            ["Class", "Code"],
            [(land.name, land.code) for land in classes],
            [land.colour for land in classes],
        )
        if count_dates(self.signature.bands) > 1:
            yield f"Needs {describe_dates(self.signature)}"
        yield f"Bands: {', '.join(self.signature.bands)} ({self.signature.units or 'no units stated'})"
        segmenter = self.calibration.segmenter
        yield f"Objects: {segmenter.method}, about {segmenter.object_size:g} pixels"
        yield f"Features: {', '.join(self.feature_names)}"
