"""The model file: a zip of JSON and `.npy` arrays. Nothing in it is a pickle, so opening one runs no code."""

from __future__ import annotations

import hashlib
import io
import json
import re
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from landcover.config.mapping import MapSettings, SegmentationSettings
from landcover.errors import ModelError
from landcover.features.objects import MAX_GREY_LEVELS, TEXTURE_BANDS
from landcover.io.outputs import replacing
from landcover.learning.classifier import Classifier, Member, Scaling
from landcover.learning.svm import Svm
from landcover.legend import MAX_CLASSES, MAX_CODE, Legend
from landcover.model import Model
from landcover.places import TrainedPlaces
from landcover.segmentation import Segmenter
from landcover.signature import Signature

FORMAT = 1
MAX_UNPACKED_BYTES = 128 << 20
_DESCRIPTION = "model.json"
_ARRAYS = {
    "projection": "<f4",
    "classes": "<i8",
    "support": "<f4",
    "starts": "<i8",
    "weights": "<f4",
    "intercepts": "<f4",
}


def save_model(model: Model, path: Path) -> None:
    """The same model always gives the same bytes."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in _contents(model).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def fingerprint(model: Model) -> str | None:
    """A name for the model's whole content; None for a model that cannot be saved."""
    if not isinstance(model.classifier.machine, Svm):
        return None
    return hashlib.sha256(b"".join(_contents(model).values())).hexdigest()[:16]


def load_model(path: Path) -> Model:
    if not path.exists():
        raise ModelError(f"The model {path} does not exist. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ModelError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit for a model.")
            stored = json.loads(archive.read(_DESCRIPTION))
            if stored["format"] != FORMAT:
                raise ModelError(
                    f"{path} is a model of format {stored['format']}, and this version of landcover reads format "
                    f"{FORMAT}. Upgrade landcover."
                )
            members = tuple(_read_member(archive, *entry) for entry in enumerate(stored["machines"]))
        return _checked(_build(stored, members))
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, AttributeError,
            ArithmeticError, RuntimeError, MemoryError) as error:  # fmt: skip
        raise ModelError(
            f"The model {path} is damaged, or is not a landcover model ({error}). Copy it again, or train a new one."
        ) from error


def _contents(model: Model) -> dict[str, bytes]:
    scaling, machine = model.classifier.scaling, model.classifier.machine
    if not isinstance(machine, Svm):
        raise ModelError(f"Only SVM models can be saved, and this one holds a {type(machine).__name__}.")
    description = {
        "format": FORMAT,
        "signature": model.signature.to_json(),
        "segmenter": asdict(model.segmenter) | {"object_size": float(model.segmenter.object_size)},
        "grey_cuts": model.grey_cuts,
        "features": model.feature_names,
        "centre": scaling.centre.tolist(),
        "spread": scaling.spread.tolist(),
        "machines": [{"gamma": svm.gamma, "share": share} for _, svm, share in model.classifier.members],
        "slope": model.classifier.slope,
        "boosts": model.classifier.boosts.tolist(),
        "smoothing": float(model.smoothing),
        "legend": model.legend.to_json(),
        "trained": [places.to_json() for places in model.trained],
        "record": model.record,
    }
    contents = {_DESCRIPTION: json.dumps(description, indent=1).encode()}
    for index, (projection, svm, _) in enumerate(model.classifier.members):
        for name, kind in _ARRAYS.items():
            array = projection if name == "projection" else getattr(svm, name)
            np.save(buffer := io.BytesIO(), array.astype(kind, order="C"))
            contents[f"machine{index}/{name}.npy"] = buffer.getvalue()
    return contents


def _read_member(archive: zipfile.ZipFile, index: int, stored: dict[str, float]) -> Member:
    arrays = {
        name: np.load(io.BytesIO(archive.read(f"machine{index}/{name}.npy")), allow_pickle=False).astype(
            kind, order="C"
        )
        for name, kind in _ARRAYS.items()
    }
    return Member(arrays.pop("projection"), Svm(**arrays, gamma=float(stored["gamma"])), float(stored["share"]))


def _build(stored: dict[str, Any], members: tuple[Member, ...]) -> Model:
    legend, segmenter = Legend.from_json(stored["legend"]), dict(stored["segmenter"])
    gains, scale = tuple(map(float, segmenter.pop("gains"))), float(segmenter.pop("scale"))
    segmenter = SegmentationSettings.model_validate(segmenter, strict=True).model_dump()
    smoothing = float(MapSettings.model_validate({"smoothing": stored["smoothing"]}, strict=True).smoothing)
    scaling = Scaling(np.array(stored["centre"], float), np.array(stored["spread"], float))
    return Model(
        Signature.from_json(stored["signature"]),
        Segmenter(**segmenter, gains=gains, scale=scale),
        {band: list(map(float, stored["grey_cuts"][band])) for band in TEXTURE_BANDS},
        tuple(stored["features"]),
        Classifier(scaling, members, len(legend.classes), float(stored["slope"]), np.array(stored["boosts"], "f4")),
        smoothing,
        legend,
        tuple(map(TrainedPlaces.from_json, stored["trained"])),
        dict(stored["record"]),
    )


def _checked(model: Model) -> Model:
    """The kernels check no bounds, so every size is checked here."""
    classifier, segmenter, legend = model.classifier, model.segmenter, model.legend.classes
    (centre, spread), classes = classifier.scaling, classifier.classes.tolist()
    numbers: list[Any] = [centre, segmenter.gains, segmenter.scale]
    positive = [*spread, *classifier.boosts, classifier.slope]
    for projection, svm, share in classifier.members:
        numbers += [projection, svm.support, svm.weights, svm.intercepts]
        positive += [svm.gamma, share, svm.support.size]
        if projection.shape != (len(centre), svm.support.shape[1]) or svm.classes.tolist() != classes:
            raise ValueError("its machines do not fit together")
    rules = {
        "features": centre.shape == spread.shape == (len(model.features),),
        "classes": 1 < len(classes) == len(set(classes) & set(range(len(legend)))),
        "codes": len(classifier.boosts) == len(legend) <= MAX_CLASSES
        and (np.diff([-1, *(land.code for land in legend), MAX_CODE + 1]) > 0).all(),
        "colours": all(re.fullmatch("#[0-9a-fA-F]{6}", land.colour) for land in legend),
        "bands": len(segmenter.gains) == 6 and all(len(cuts) < MAX_GREY_LEVELS for cuts in model.grey_cuts.values()),
        "numbers": all(np.isfinite(values).all() for values in [*numbers, positive]) and min(positive) > 0,
    }
    if broken := [name for name, holds in rules.items() if not holds]:
        raise ValueError(f"its {broken[0]} are not valid")
    return model
