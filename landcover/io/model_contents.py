"""Turning a model into JSON and arrays, and back. `docs/formats.md` lists every name.

Whatever shows where a label lies goes through `pack_sites`, and never through `pack_model`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, NamedTuple

import numpy as np

from landcover.config.sections import MapSettings, SegmentationSettings
from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.core.pixel_sample import PixelSample
from landcover.core.places import TrainedPlaces
from landcover.core.scene import Metadata
from landcover.errors import ModelError
from landcover.features.objects import TEXTURE_BANDS
from landcover.learning.classifier import MACHINES, Classifier, Member, Projection, Scaling
from landcover.learning.kriging import Kriging
from landcover.learning.temperature import TemperatureScaling
from landcover.matching.scene_match import DateMatch
from landcover.matching.spectral_match import SpectralMatch
from landcover.model import Calibration, Correction, Folds, LabelSites, Model
from landcover.model.known_spectra import KnownSpectra
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.model.training_scene import TrainingScene
from landcover.segmentation import Segmenter
from landcover.series.prediction import BandPredictor

FORMAT = 3

# The arrays in each kind of folder, with their stored types.
_PROJECTION_ARRAYS = {"centre": "<f8", "spread": "<f8", "projection": "<f4"}
_KNOWN_ARRAYS = {"spectra": "<f4", "metric": "<f4", "reach": "<f4"}
_RELATION_ARRAYS = {"shares": "<f8", "means": "<f8", "covariance": "<f8"}
_SAMPLE_ARRAYS = {"places": "<i4", "values": "<f4"}
_MATCH_ARRAYS = dict.fromkeys(("matrix", "offset", "to_clusters", "centres", "shifts"), "<f4")
_CORRECTION_ARRAYS = {"values": "<f4", "places": "<i4", "spectra": "<f4", "weights": "<f4"}
_FOLD_ARRAYS = {"marks": "<f8", "numbers": "i1", "guesses": "i1"}

_METADATA_TEXTS = ("sensor", "level", "date", "units")


class Contents(NamedTuple):
    """What one zip holds: a JSON document, and arrays under names such as "known/spectra"."""

    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def put(self, folder: str, values: Mapping[str, Any], types: Mapping[str, str]) -> None:
        """Add those of `values` that `types` names to a folder."""
        for name, dtype in types.items():
            self.arrays[f"{folder}/{name}"] = values[name].astype(dtype, order="C")

    def get(self, folder: str, types: Mapping[str, str]) -> dict[str, np.ndarray]:
        """Return the arrays of a folder that `types` names."""
        return {
            name: self.arrays[f"{folder}/{name}"].astype(dtype, order="C")
            for name, dtype in types.items()
        }

    def has(self, folder: str) -> bool:
        return any(name.startswith(f"{folder}/") for name in self.arrays)


def can_be_saved(model: Model) -> bool:
    """Return False for a model with a scikit-learn estimator, which only a pickle could hold."""
    return all(type(member.machine) in MACHINES.values() for member in model.classifier.members)


def pack_model(model: Model) -> Contents:
    """Return the contents of the model file."""
    if not can_be_saved(model):
        raise ModelError(
            "A model that was trained with a scikit-learn estimator cannot be saved. "
            "Train without one."
        )
    contents = Contents({}, {})
    machines = [
        _pack_member(member, f"machine{index}", contents)
        for index, member in enumerate(model.classifier.members)
    ]
    scenes = [
        _pack_scene(scene, f"sample{index}", contents)
        for index, scene in enumerate(model.domain.scenes)
    ]
    if model.domain.known:
        contents.put("known", vars(model.domain.known), _KNOWN_ARRAYS)
    if model.relation:
        contents.put("relation", vars(model.relation), _RELATION_ARRAYS)
        contents.description["fills_stripes"] = model.relation.fills_stripes
    segmenter = model.calibration.segmenter
    contents.description.update(
        format=FORMAT,
        signature=model.signature.to_json(),
        scenes=scenes,
        segmenter=asdict(segmenter) | {"object_size": float(segmenter.object_size)},
        grey_cuts=model.calibration.grey_cuts,
        features=model.columns,
        machines=machines,
        boosts=model.classifier.boosts.tolist(),
        spectral=model.classifier.spectral,
        smoothing=float(model.smoothing),
        keep_detail=model.keep_detail,
        temperature_scaling=_pack_temperature(model.temperature_scaling),
        legend=model.legend.to_json(),
        record=model.record,
        former_name=model.former_name,
    )
    return contents


def unpack_model(contents: Contents) -> Model:
    """Build a model, with no label positions yet, from the contents of its model file."""
    stored = contents.description
    signature = Signature.from_json(stored["signature"])
    members = tuple(
        _unpack_member(machine, f"machine{index}", contents)
        for index, machine in enumerate(stored["machines"])
    )
    scenes = tuple(
        _unpack_scene(scene, f"sample{index}", contents)
        for index, scene in enumerate(stored["scenes"])
    )
    known = None
    if contents.has("known"):
        known = KnownSpectra(**contents.get("known", _KNOWN_ARRAYS))
    relation = None
    if contents.has("relation"):
        relation = BandPredictor(
            signature.bands,
            fills_stripes=bool(stored.get("fills_stripes")),
            **contents.get("relation", _RELATION_ARRAYS),
        )
    map_settings = MapSettings.model_validate({"smoothing": stored["smoothing"]}, strict=True)
    return Model(
        signature=signature,
        domain=TrainingDomain(scenes, known),
        calibration=_unpack_calibration(stored),
        columns=tuple(stored["features"]),
        classifier=Classifier(members, np.array(stored["boosts"], "f4"), stored["spectral"]),
        smoothing=float(map_settings.smoothing),
        keep_detail=bool(stored["keep_detail"]),
        legend=Legend.from_json(stored["legend"]),
        record=dict(stored["record"]),
        sites=LabelSites(),
        relation=relation,
        temperature_scaling=_unpack_temperature(stored.get("temperature_scaling"), members[0]),
        former_name=stored["former_name"] and str(stored["former_name"]),
    )


def pack_sites(sites: LabelSites) -> Contents:
    """Return the contents of the side file."""
    contents = Contents({}, {})
    corrections = []
    for index, (grid, values, kriging) in enumerate(sites.corrections):
        corrections.append(
            {"grid": grid.to_json(), "reach": kriging.reach, "likeness": kriging.likeness}
        )
        contents.put(f"correction{index}", vars(kriging) | {"values": values}, _CORRECTION_ARRAYS)
    contents.description["corrections"] = corrections
    contents.description["trained"] = [places.to_json() for places in sites.trained]
    if sites.unanswered:
        contents.description["unanswered"] = sites.unanswered
    if sites.folds:
        contents.description["subsets"] = sites.folds.subsets
        contents.put("folds", sites.folds._asdict(), _FOLD_ARRAYS)
    return contents


def unpack_sites(contents: Contents) -> LabelSites:
    """Read the label positions from a side file, or from a model file of format 2."""
    stored = contents.description
    corrections = []
    for index, correction in enumerate(stored["corrections"]):
        arrays = contents.get(f"correction{index}", _CORRECTION_ARRAYS)
        values = arrays.pop("values")
        kriging = Kriging(
            **arrays, reach=float(correction["reach"]), likeness=float(correction["likeness"])
        )
        corrections.append(Correction(Grid.from_json(correction["grid"]), values, kriging))
    folds = None
    if "subsets" in stored:
        subsets = {int(fold): _unpack_subset(subset) for fold, subset in stored["subsets"].items()}
        folds = Folds(**contents.get("folds", _FOLD_ARRAYS), subsets=subsets)
    trained = tuple(map(TrainedPlaces.from_json, stored["trained"]))
    unanswered = tuple((float(x), float(y)) for x, y in stored.get("unanswered", ()))
    return LabelSites(trained, tuple(corrections), folds, unanswered)


def _unpack_subset(stored: dict[str, float] | list[str]) -> dict[str, float]:
    if isinstance(stored, list):  # format 2 has only the names, since its weights were equal
        return dict.fromkeys(stored, 1.0)
    return {name: float(weight) for name, weight in stored.items()}


def _pack_member(member: Member, folder: str, contents: Contents) -> dict[str, Any]:
    """Add a member's arrays to `contents`, and return its description."""
    machine = member.machine
    contents.put(folder, vars(machine), machine.ARRAYS)
    if member.projection:
        arrays = member.projection.scaling._asdict() | {"projection": member.projection.matrix}
        contents.put(folder, arrays, _PROJECTION_ARRAYS)
    kinds = {machine_type: kind for kind, machine_type in MACHINES.items()}
    numbers = {
        field.name: getattr(machine, field.name)
        for field in fields(machine)
        if field.name not in machine.ARRAYS
    }
    return {
        "kind": kinds[type(machine)],
        "columns": member.columns.tolist(),
        "share": member.share,
        **numbers,
    }


def _unpack_member(stored: dict[str, Any], folder: str, contents: Contents) -> Member:
    projection = None
    if f"{folder}/projection" in contents.arrays:
        arrays = contents.get(folder, _PROJECTION_ARRAYS)
        projection = Projection(Scaling(arrays["centre"], arrays["spread"]), arrays["projection"])
    numbers = {
        name: float(value)
        for name, value in stored.items()
        if name not in ("kind", "columns", "share")
    }
    machine_type = MACHINES[stored["kind"]]
    machine = machine_type(**contents.get(folder, machine_type.ARRAYS), **numbers)
    return Member(np.array(stored["columns"], int), projection, machine, float(stored["share"]))


def _pack_temperature(scaling: TemperatureScaling | None) -> dict[str, float] | None:
    if scaling is None:
        return None
    return {"temperature": scaling.temperature, "floor": scaling.floor}


def _unpack_temperature(stored: dict[str, Any] | None, member: Member) -> TemperatureScaling | None:
    if stored is None:
        return None
    classes = tuple(member.machine.classes.tolist())
    return TemperatureScaling(float(stored["temperature"]), float(stored["floor"]), classes)


def _pack_scene(scene: TrainingScene, folder: str, contents: Contents) -> dict[str, Any]:
    """Add a training scene's pixel sample to `contents`, and return its description."""
    contents.put(folder, scene.sample._asdict(), _SAMPLE_ARRAYS)
    texts = {name: getattr(scene.metadata, name) for name in _METADATA_TEXTS}
    sun = scene.metadata.sun and [float(angle) for angle in scene.metadata.sun]
    pixel_size = scene.pixel_size and float(scene.pixel_size)
    described = {**texts, "sun": sun, "pixel_size": pixel_size, "grid": scene.grid.to_json()}
    for match in scene.matches:
        contents.put(f"{folder}_match{match.date}", vars(match.spectral), _MATCH_ARRAYS)
    return described | {"matches": [match.to_json() for match in scene.matches]}


def _unpack_scene(stored: dict[str, Any], folder: str, contents: Contents) -> TrainingScene:
    metadata: dict[str, Any] = {
        name: str(stored[name]) for name in _METADATA_TEXTS if stored.get(name)
    }
    if stored.get("sun"):
        elevation, azimuth = stored["sun"]
        metadata["sun"] = (float(elevation), float(azimuth))
    matches = []
    for match in stored.get("matches", ()):
        date = int(match["date"])
        spectral = SpectralMatch(**contents.get(f"{folder}_match{date}", _MATCH_ARRAYS))
        matches.append(
            DateMatch(spectral, str(match["matched_to"]), float(match["correlation"]), date)
        )
    return TrainingScene(
        matches=tuple(matches),
        metadata=Metadata(**metadata),
        pixel_size=stored["pixel_size"] and float(stored["pixel_size"]),
        sample=PixelSample(Grid.from_json(stored["grid"]), **contents.get(folder, _SAMPLE_ARRAYS)),
    )


def _unpack_calibration(stored: dict[str, Any]) -> Calibration:
    settings = dict(stored["segmenter"])
    gains = tuple(map(float, settings.pop("gains")))
    scale = float(settings.pop("scale"))
    averages_dates = bool(settings.pop("averages_dates", False))
    # The rest are a user's settings, and have the same limits.
    settings = SegmentationSettings.model_validate(settings, strict=True).model_dump()
    grey_cuts = {band: list(map(float, stored["grey_cuts"][band])) for band in TEXTURE_BANDS}
    segmenter = Segmenter(**settings, gains=gains, scale=scale, averages_dates=averages_dates)
    return Calibration(segmenter, grey_cuts)
