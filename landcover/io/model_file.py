"""The model file: a zip of JSON and `.npy` arrays. Nothing in it is a pickle, so opening one runs no code."""

from __future__ import annotations

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from landcover.config.sections import MapSettings, SegmentationSettings
from landcover.core.band_names import count_dates
from landcover.core.grid import Grid
from landcover.core.legend import MAX_CLASSES, MAX_CODE, Legend
from landcover.core.patch import BLOCK_BANDS
from landcover.core.pixel_sample import PixelSample
from landcover.core.places import TrainedPlaces
from landcover.errors import ModelError
from landcover.features.objects import MAX_GREY_LEVELS, TEXTURE_BANDS
from landcover.io.model_migration import Arrays, from_format_1
from landcover.io.outputs import replacing
from landcover.learning.classifier import MACHINES, Classifier, Member, Projection, Scaling
from landcover.learning.kriging import Kriging
from landcover.model import Calibration, Correction, Folds, Model
from landcover.model.known_spectra import KnownSpectra
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.segmentation import Segmenter
from landcover.series.relation import KINDS, Relation

FORMAT = 2
MAX_UNPACKED_BYTES = 128 << 20
_MOST_REACH = 1000  # pixels, of a correction
_DESCRIPTION = "model.json"
_PROJECTION_ARRAYS = {"centre": "<f8", "spread": "<f8", "projection": "<f4"}
_CORRECTION_ARRAYS = {"values": "<f4", "places": "<i4", "spectra": "<f4", "weights": "<f4"}
_FOLD_ARRAYS = {"marks": "<f8", "numbers": "i1", "guesses": "i1"}
_KNOWN_ARRAYS = {"spectra": "<f4", "metric": "<f4", "reach": "<f4"}
_RELATION_ARRAYS = {"shares": "<f8", "means": "<f8", "covariance": "<f8"}
_SAMPLE_ARRAYS = {"places": "<i4", "values": "<f4"}


def model_files(model: Model | Path | None) -> list[Path]:
    """The files of a model that is given as a path: the model file, and then its side file."""
    if not isinstance(model, Path):
        return []
    return [model, model.with_name(f"{model.name}.trained")]


def save_model(model: Model, path: Path) -> None:
    """The same model always gives the same bytes."""
    (description, arrays), experience = _stored(model), model.domain
    description["samples"] = [sample.grid.to_json() for sample in experience.samples]
    if experience.known:
        arrays |= _named("known", vars(experience.known), _KNOWN_ARRAYS)
    for index, sample in enumerate(experience.samples):
        arrays |= _named(f"sample{index}", sample._asdict(), _SAMPLE_ARRAYS)
    if model.folds:
        description["subsets"] = model.folds.subsets
        arrays |= _named("folds", model.folds._asdict(), _FOLD_ARRAYS)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in _files(description, arrays).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def fingerprint(model: Model) -> str | None:
    """A name for all that decides the model's classes; None for a model that cannot be saved."""
    if model.former_name or not _can_be_saved(model):
        return model.former_name
    return _digest(_files(*_stored(model)).values())


def load_model(path: Path) -> Model:
    if not path.exists():
        raise ModelError(f"The model {path} does not exist. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ModelError(
                    f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit for a model."
                )
            stored = json.loads(archive.read(_DESCRIPTION))
            if stored["format"] not in range(1, FORMAT + 1):
                raise ModelError(
                    f"{path} is a model of format {stored['format']}, and this version of landcover reads formats "
                    f"1 to {FORMAT}. Upgrade landcover."
                )
            files = {
                name: archive.read(name) for name in archive.namelist() if not name.endswith("/")
            }
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(content), allow_pickle=False)
            for name, content in files.items()
            if name != _DESCRIPTION
        }
        if stored["format"] == 1:
            stored, arrays = from_format_1(
                stored | {"former_name": _digest(files.values())}, arrays
            )
        return _checked(_build(stored, arrays))
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, AttributeError,
            ArithmeticError, RuntimeError, MemoryError) as error:  # fmt: skip
        raise ModelError(
            f"The model {path} is damaged, or is not a landcover model ({error}). Copy it again, or train a new one."
        ) from error


def _can_be_saved(model: Model) -> bool:
    return all(type(member.machine) in MACHINES.values() for member in model.classifier.members)


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def _stored(model: Model) -> tuple[dict[str, Any], Arrays]:
    """All that decides the model's classes."""
    if not _can_be_saved(model):
        raise ModelError(
            "A model that was trained with a scikit-learn estimator cannot be saved. Train without one."
        )
    (segmenter, grey_cuts), kinds = (
        model.calibration,
        {machine: kind for kind, machine in MACHINES.items()},
    )
    arrays: Arrays = {}
    machines = []
    for index, (columns, projection, machine, share) in enumerate(model.classifier.members):
        numbers = {
            one.name: getattr(machine, one.name)
            for one in fields(machine)
            if one.name not in machine.ARRAYS
        }
        machines.append(
            {"kind": kinds[type(machine)], "columns": columns.tolist(), "share": share, **numbers}
        )
        arrays |= _named(f"machine{index}", vars(machine), machine.ARRAYS)
        if projection:
            parts = projection.scaling._asdict() | {"projection": projection.matrix}
            arrays |= _named(f"machine{index}", parts, _PROJECTION_ARRAYS)
    corrections = []
    for index, (grid, values, kriging) in enumerate(model.corrections):
        corrections.append(
            {"grid": grid.to_json(), "reach": kriging.reach, "likeness": kriging.likeness}
        )
        arrays |= _named(
            f"correction{index}", vars(kriging) | {"values": values}, _CORRECTION_ARRAYS
        )
    if model.relation:
        arrays |= _named("relation", vars(model.relation), _RELATION_ARRAYS)
    description = {
        "format": FORMAT,
        "signature": model.signature.to_json(),
        "segmenter": asdict(segmenter) | {"object_size": float(segmenter.object_size)},
        "grey_cuts": grey_cuts,
        "features": model.columns,
        "machines": machines,
        "boosts": model.classifier.boosts.tolist(),
        "spectral": model.classifier.spectral,
        "smoothing": float(model.smoothing),
        "keep_detail": model.keep_detail,
        "corrections": corrections,
        "legend": model.legend.to_json(),
        "trained": [places.to_json() for places in model.trained],
        "record": model.record,
        "former_name": model.former_name,
    }
    return description, arrays


def _files(description: dict[str, Any], arrays: Arrays) -> dict[str, bytes]:
    contents = {_DESCRIPTION: json.dumps(description, indent=1).encode()}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array)
        contents[f"{name}.npy"] = buffer.getvalue()
    return contents


def _named(folder: str, parts: dict[str, Any], kinds: dict[str, str]) -> Arrays:
    return {f"{folder}/{name}": parts[name].astype(kind, order="C") for name, kind in kinds.items()}


def _taken(folder: str, arrays: Arrays, kinds: dict[str, str]) -> Arrays:
    return {
        name: arrays[f"{folder}/{name}"].astype(kind, order="C") for name, kind in kinds.items()
    }


def _member(folder: str, stored: dict[str, Any], arrays: Arrays) -> Member:
    kind, projection = MACHINES[stored["kind"]], None
    if f"{folder}/projection" in arrays:
        centre, spread, matrix = _taken(folder, arrays, _PROJECTION_ARRAYS).values()
        projection = Projection(Scaling(centre, spread), matrix)
    numbers = {
        name: float(value)
        for name, value in stored.items()
        if name not in ("kind", "columns", "share")
    }
    machine = kind(**_taken(folder, arrays, kind.ARRAYS), **numbers)
    return Member(np.array(stored["columns"], int), projection, machine, float(stored["share"]))


def _correction(folder: str, stored: dict[str, Any], arrays: Arrays) -> Correction:
    values, places, spectra, weights = _taken(folder, arrays, _CORRECTION_ARRAYS).values()
    kriging = Kriging(places, spectra, weights, float(stored["reach"]), float(stored["likeness"]))
    return Correction(Grid.from_json(stored["grid"]), values, kriging)


def _folds(subsets: dict[str, list[str]], arrays: Arrays) -> Folds:
    marks, numbers, guesses = _taken("folds", arrays, _FOLD_ARRAYS).values()
    if not marks.shape == (len(numbers), 3) == (len(guesses), 3):
        raise ValueError("its folds do not fit together")
    return Folds(
        marks, numbers, guesses, {int(fold): list(names) for fold, names in subsets.items()}
    )


def _experience(grids: list[dict[str, Any]], arrays: Arrays) -> TrainingDomain:
    has_spectra = any(name.startswith("known/") for name in arrays)
    return TrainingDomain(
        KnownSpectra(**_taken("known", arrays, _KNOWN_ARRAYS)) if has_spectra else None,
        tuple(
            PixelSample(Grid.from_json(grid), **_taken(f"sample{index}", arrays, _SAMPLE_ARRAYS))
            for index, grid in enumerate(grids)
        ),
    )


def _build(stored: dict[str, Any], arrays: Arrays) -> Model:
    members = tuple(
        _member(f"machine{index}", machine, arrays)
        for index, machine in enumerate(stored["machines"])
    )
    legend, segmenter = Legend.from_json(stored["legend"]), dict(stored["segmenter"])
    gains, scale = tuple(map(float, segmenter.pop("gains"))), float(segmenter.pop("scale"))
    segmenter = SegmentationSettings.model_validate(segmenter, strict=True).model_dump()
    smoothing = float(
        MapSettings.model_validate({"smoothing": stored["smoothing"]}, strict=True).smoothing
    )
    signature, relation = Signature.from_json(stored["signature"]), None
    if "relation/means" in arrays:
        relation = Relation(signature.bands, **_taken("relation", arrays, _RELATION_ARRAYS))
    return Model(
        signature,
        _experience(stored["samples"], arrays),
        Calibration(
            Segmenter(**segmenter, gains=gains, scale=scale),
            {band: list(map(float, stored["grey_cuts"][band])) for band in TEXTURE_BANDS},
        ),
        tuple(stored["features"]),
        Classifier(members, np.array(stored["boosts"], "f4"), stored["spectral"]),
        smoothing,
        bool(stored["keep_detail"]),
        tuple(
            _correction(f"correction{index}", one, arrays)
            for index, one in enumerate(stored["corrections"])
        ),
        legend,
        tuple(map(TrainedPlaces.from_json, stored["trained"])),
        dict(stored["record"]),
        _folds(stored["subsets"], arrays) if "subsets" in stored else None,
        stored["former_name"] and str(stored["former_name"]),
        relation=relation,
    )


def _checked(model: Model) -> Model:
    """The kernels check no bounds, so every size is checked here."""
    classifier, (segmenter, grey_cuts), legend = (
        model.classifier,
        model.calibration,
        model.legend.classes,
    )
    classifier.check(len(model.measured))
    classes = classifier.classes.tolist()
    numbers: list[Any] = [segmenter.gains, segmenter.scale]
    positive = [*classifier.boosts, *(member.share for member in classifier.members)]
    known, samples, bands = (
        model.domain.known,
        model.domain.samples,
        len(model.signature.reflective),
    )
    numbers += [sample.values for sample in samples]
    if known:
        numbers += [known.spectra, known.metric]
        positive += [*known.reach, len(known.reach)]
    if relation := model.relation:
        numbers += [relation.means]
        positive += [*relation.shares, *np.linalg.eigvalsh(relation.covariance)]
        width = len(relation.bands)
        shapes = [array.shape for array in (relation.shares, relation.means, relation.covariance)]
        if shapes != [(KINDS,), (KINDS, width), (width, width)]:
            raise ValueError("its relation between dates does not fit together")
    means = (
        0 if classifier.spectral is None else len(classifier.members[classifier.spectral].columns)
    )
    for _, values, kriging in model.corrections:
        numbers += [values, kriging.spectra, kriging.weights]
        positive += [kriging.reach, kriging.likeness, _MOST_REACH - kriging.reach]
        widths = len(model.signature.bands), 2, means, len(legend)
        shapes = [
            array.shape for array in (values, kriging.places, kriging.spectra, kriging.weights)
        ]
        if shapes != [(len(values), width) for width in widths]:
            raise ValueError("its corrections do not fit together")
    rules = {
        "spectra": not known
        or (known.spectra.shape, known.metric.shape)
        == ((*known.reach.shape, bands), (bands, bands)),
        "samples": samples
        and all(
            (places.shape, values.shape)
            == ((len(places), 2), (len(places), len(model.signature.bands)))
            for _, places, values in samples
        ),
        "classes": 1 < len(classes) == len(set(classes) & set(range(len(legend)))),
        "codes": len(classifier.boosts) == len(legend) <= MAX_CLASSES
        and (np.diff([-1, *(land.code for land in legend), MAX_CODE + 1]) > 0).all(),
        "colours": all(re.fullmatch("#[0-9a-fA-F]{6}", land.colour) for land in legend),
        "bands": len(segmenter.gains) == BLOCK_BANDS * count_dates(model.signature.bands)
        and all(len(cuts) < MAX_GREY_LEVELS for cuts in grey_cuts.values()),
        "numbers": all(np.isfinite(values).all() for values in [*numbers, positive])
        and min(positive) > 0,
    }
    if broken := [name for name, holds in rules.items() if not holds]:
        raise ValueError(f"its {broken[0]} are not valid")
    return model
