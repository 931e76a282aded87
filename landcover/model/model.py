"""A trained model: all that is needed to repeat its map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from landcover.core.band_names import count_dates
from landcover.core.legend import Legend
from landcover.core.places import TrainedPlaces
from landcover.core.scene import Scene
from landcover.core.summary import Summarised, Table
from landcover.errors import ModelError, Option
from landcover.features import Feature, catalogue
from landcover.learning.classifier import Classifier
from landcover.learning.temperature import TemperatureScaling
from landcover.matching.scene_match import DateMatch, matched_scene, matches_json
from landcover.model.comparison import Comparison, compare
from landcover.model.conversion import check_values, select_bands
from landcover.model.judgement import (
    borrowed_match,
    notes_on_unmatched,
    objection_by_values,
    objection_on_shared_land,
    objection_to_other_year,
)
from landcover.model.label_sites import Correction, LabelSites, MissingSites
from landcover.model.needed_dates import describe_dates, with_needed_dates, wrong_order
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.segmentation import Segmenter
from landcover.series.prediction import BandPredictor, complete

_ACCEPT = Option("map.accept_unfamiliar", True)
MIN_CALIBRATED = 50  # held-out samples, below which the probabilities are not calibrated

NOT_MEASURED = (
    "The map's accuracy is not yet measured. The labels are hand-picked places, so their score is "
    "agreement with the labels, which can be far from the whole map's accuracy. "
    "To measure it, use `landcover sample` and `landcover assess`."
)


class Calibration(NamedTuple):
    """What is fixed before the first tile, so that every tile is segmented and measured alike."""

    segmenter: Segmenter
    grey_cuts: dict[str, list[float]]  # the bounds of each texture band's grey levels


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """A classifier, the steps before and after it, and a record of what it learned from.

    Nothing is estimated again from the tile in hand, so a pixel gets the same class in any tile.
    Get a model from `train` or `load_model`, and apply it with `classify`. Printing it gives a
    summary.

    Attributes
    ----------
    legend : Legend
        Its `classes` have each class's code, name and colour.
    feature_names : tuple of str
        The features that the search selected.
    record : dict
        The version, the settings and the held-out score of its training.

    Examples
    --------
    The example of `train` makes the file raleigh.model.

    >>> import landcover as lc
    >>> model = lc.load_model("raleigh.model")
    >>> "forest" in [land.name for land in model.legend.classes]
    True
    """

    signature: Signature
    domain: TrainingDomain
    calibration: Calibration
    columns: tuple[str, ...]  # the features that the classifier reads, the selected ones first
    classifier: Classifier
    smoothing: float  # pixels
    keep_detail: bool
    legend: Legend
    record: dict[str, Any]  # the version, settings and held-out score of its training
    sites: LabelSites  # empty if `missing_sites` is set
    missing_sites: MissingSites | None = None
    relation: BandPredictor | None = None  # between its dates and layers, if it has any
    temperature_scaling: TemperatureScaling | None = None  # None if it is not calibrated
    former_name: str | None = None  # its fingerprint, if it was first saved in an earlier format

    def prepare(
        self,
        scene: Scene,
        accept_unfamiliar: bool = False,
        *,
        match: bool = True,
        solved: Sequence[DateMatch] = (),
        judge: bool = True,
    ) -> Scene:
        """Return `scene` as the model must read it, or raise a ModelError that says why not.

        The scene gets the model's dates and bands. Each date is matched to a training scene with
        which it shares land. A value that a date or a layer lacks is then predicted as it was in
        training. What has no match must be like the training scenes as it is.

        `accept_unfamiliar` turns the refusal of an unfamiliar scene into a note.
        `match=False` fits no match. A training scene still gets the one that it had in training.
        `solved` are matches that were found elsewhere, as through overlaps. They are trusted.
        `judge=False` refuses no unfamiliar scene, for one that is itself being trained on.
        """
        scene = self.select_inputs(scene)
        if judge:
            scene = self._check_order(scene, accept_unfamiliar)
        settled_dates = [settled.date for settled in (*scene.matches, *solved)]
        comparison = compare(scene, self.domain.scenes, match, skipped_dates=settled_dates)
        first_date = comparison.dates.get(1)
        matches = [*solved, *comparison.matches]
        if first_date and not first_date.pairs:
            borrowed = borrowed_match(scene, self.signature, self.domain)
            if borrowed:
                matches.append(borrowed)
        scene = matched_scene(scene, matches)
        if self.relation:
            scene = complete(scene, self.relation)
        if any(used.date == 1 and used.spectral for used in scene.matches):
            scene = scene.with_metadata(units=self.signature.units)
        else:
            any_units = accept_unfamiliar or bool(first_date and first_date.is_same)
            scene = check_values(scene, self.signature, self.domain.scenes, any_units)
        if not judge:
            return scene
        scene = self._judge(scene, comparison, accept_unfamiliar)
        if self.missing_sites and comparison.overlaps and not comparison.is_training_image:
            return scene.with_notes(
                "The scene overlaps the area that the model was trained on. Without the model's "
                "side file, `assess` and `sample` cannot leave the labelled pixels out."
            )
        return scene

    def select_inputs(self, scene: Scene) -> Scene:
        """Return `scene` with the model's dates and bands, not yet matched or completed."""
        scene = with_needed_dates(scene, self.signature)
        if not self.relation:
            scene = complete(scene)
        return select_bands(scene, self.signature, self.domain.scenes)

    def compare(self, scene: Scene, fit: bool = True) -> Comparison:
        """Compare what `select_inputs` gave with the training scenes, on the land that they share.

        With `fit=False`, no new match is fitted.
        """
        return compare(scene, self.domain.scenes, fit)

    def _check_order(self, scene: Scene, accept_unfamiliar: bool) -> Scene:
        swapped_dates = self.relation and wrong_order(scene, self.signature, self.relation)
        if not swapped_dates:
            return scene
        if accept_unfamiliar:
            return scene.with_notes(f"{swapped_dates} They were mapped all the same.")
        raise ModelError(f"{swapped_dates} Swap them, or if they are right give {_ACCEPT}.")

    def _judge(self, scene: Scene, comparison: Comparison, accept_unfamiliar: bool) -> Scene:
        judged_by_land = comparison
        if len(self.signature.seasons) > 1:
            # Crops rotate, and a season comes early or late. So a season that cannot be matched is
            # no fault, and is judged by its values, like one of other land.
            dates = {number: date for number, date in comparison.dates.items() if not date.poor}
            judged_by_land = comparison._replace(dates=dates)
        objection = objection_on_shared_land(judged_by_land, scene.bands)
        if objection:
            remedy = (
                "Mask any cloud, give a file that shares more unchanged land with the training "
                "scene, or train a model on this one."
            )
            if not any(date.poor for date in judged_by_land.dates.values()):
                remedy = f"To match it, give {Option('map.match', True)}."
        else:
            scene = scene.with_notes(*notes_on_unmatched(comparison))
            objection = objection_by_values(scene, self.signature, self.domain, comparison)
            remedy = (
                "Check its units and band order. If it is of another season or place, map it with "
                "`landcover batch` beside scenes that link it to a training scene by their "
                "overlaps, or train a model on it, alone or with the earlier scenes."
            )
        if objection is None and self.relation:
            objection = objection_to_other_year(
                scene, self.signature, self.domain, self.relation, comparison
            )
            remedy = (
                "The weather or the crops may differ. Label some places in this year, and train a "
                "model on it."
            )
        if objection is None:
            return scene
        finding = f"{scene.name} is unlike what the model learned from: {objection}."
        if accept_unfamiliar:
            return scene.with_notes(f"{finding} It was mapped all the same.")
        raise ModelError(f"{finding} {remedy} To map it as it is, give {_ACCEPT}.")

    def has_unknown_labels_on(self, scene: Scene) -> bool:
        """Return whether the side file is missing and the prepared `scene` may hold labels."""
        return bool(self.missing_sites and self.compare(scene, fit=False).overlaps)

    def warnings_for(self, scene: Scene) -> list[str]:
        """Return a warning if the side file is missing and the prepared `scene` was labelled."""
        if not self.missing_sites or not self.compare(scene, fit=False).is_training_image:
            return []
        # Another date may equal the labelled image once it is matched.
        recorded = [match.to_json() for trained in self.domain.scenes for match in trained.matches]
        if any(match not in recorded for match in matches_json(scene)):
            return []
        return [
            f"{self.missing_sites.reason} This is the image that was labelled, so the map lacks "
            "the corrections near the labels, and `assess` and `sample` cannot leave the labelled "
            "pixels out. Put the model's own side file beside it."
        ]

    @property
    def trained(self) -> tuple[TrainedPlaces, ...]:
        """The labelled pixels of each training scene."""
        return self.sites.trained

    @property
    def corrections(self) -> tuple[Correction, ...]:
        """The krigings of its errors at the labels."""
        return self.sites.corrections

    @property
    def measured(self) -> list[Feature]:
        """All the features that the classifier reads, in the order of `columns`."""
        by_name = {feature.name: feature for feature in catalogue(self.signature.bands)}
        return [by_name[name] for name in self.columns]

    @property
    def features(self) -> list[Feature]:
        """The features that the search selected."""
        return self.measured[: len(self.feature_names)]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the features that the search selected."""
        return self.columns[: len(self.classifier.members[0].columns)]

    @property
    def hand_picked(self) -> bool:
        """Whether its labels were picked by hand, so that their score says little of the map."""
        if "hand_picked" in self.record:
            return bool(self.record["hand_picked"])
        # Format 1 does not record it, but by default it made mixtures only from such labels.
        return bool(self.record.get("settings", {}).get("svm", {}).get("mixtures"))

    @property
    def score_name(self) -> str:
        """What to call the held-out kappa."""
        if self.hand_picked:
            return "Agreement with the labels (held-out kappa)"
        return "Held-out kappa"

    @property
    def calibration_note(self) -> str:
        """A sentence that says whether its probabilities and confidence are calibrated."""
        if self.temperature_scaling:
            return "Probabilities and confidence are calibrated on held-out labels."
        if self.hand_picked:
            reason = "hand-picked labels cannot show how often the map is right"
        else:
            reason = f"that needs a held-out score from {MIN_CALIBRATED} random points or more"
        return (
            f"Probabilities and confidence are not calibrated: {reason}. "
            "They rank pixels, but are not the chance of being right."
        )

    def _summary(self) -> Iterator[str | Table]:
        classes = self.legend.classes
        kappa = self.record.get("kappa")
        kappa_text = "none" if kappa is None else f"{kappa:.3f}"
        if self.hand_picked:
            yield NOT_MEASURED
        yield f"Model of {len(classes)} classes. {self.score_name}: {kappa_text}."
        yield Table(
            ["Class", "Code"],
            [(land.name, land.code) for land in classes],
            self.legend.colours,
        )
        if count_dates(self.signature.bands) > 1 or self.signature.seasons:
            yield f"Needs {describe_dates(self.signature)}"
        units = self.signature.units or "no units stated"
        yield f"Bands: {', '.join(self.signature.bands)} ({units})"
        segmenter = self.calibration.segmenter
        yield f"Objects: {segmenter.method}, about {segmenter.object_size:g} pixels"
        yield f"Features: {', '.join(self.feature_names)}"
        yield self.calibration_note
        if self.missing_sites:
            yield f"{self.missing_sites.reason} Other scenes are mapped the same without it."
