"""Saving and opening a model: the model file, and the side file with its labels' positions.

Each is a zip of one JSON document and `.npy` arrays. Neither holds a pickle, so opening a model
runs no code. `model_contents.py` says what goes into each.
"""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from landcover.errors import ModelError
from landcover.io.model_checks import check_model
from landcover.io.model_contents import (
    FORMAT,
    Contents,
    can_be_saved,
    pack_model,
    pack_sites,
    unpack_model,
    unpack_sites,
)
from landcover.io.model_migration import from_format_1, from_format_2, named_in_format_2
from landcover.io.outputs import replacing
from landcover.model import MissingSites, Model

MAX_UNPACKED_BYTES = 128 << 20
_MODEL_DOCUMENT = "model.json"
_SITES_DOCUMENT = "trained.json"
# All that reading a damaged zip, or building a model from wrong contents, can raise.
_DAMAGE = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    MemoryError,
)

_Members = dict[str, bytes]  # the files in a zip, by name


def side_file(path: Path) -> Path:
    """Return the path of the file that holds the label positions of the model at `path`."""
    return path.with_name(f"{path.name}.trained")


def model_files(model: Model | Path | None) -> list[Path]:
    """Return the model file and its side file for a path, and no file for anything else."""
    if not isinstance(model, Path):
        return []
    return [model, side_file(model)]


def save_model(model: Model, path: Path) -> None:
    """Write the model file and its side file. The same model always gives the same bytes.

    A model that was opened without its side file is saved without one.
    """
    archives = {path: _model_members(model)}
    if not model.missing_sites:
        archives[side_file(path)] = _sites_members(model)
    # Neither file is renamed into place until both are whole.
    with ExitStack() as renames:
        for target, members in archives.items():
            scratch = renames.enter_context(replacing(target))
            with zipfile.ZipFile(scratch, "w") as archive:
                for name, content in members.items():
                    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def fingerprint(model: Model) -> str | None:
    """Return the name by which maps know a model, or None for a model that cannot be saved.

    It is the same with and without the side file, whose digest the model file holds.
    """
    if model.former_name:
        return model.former_name
    if not can_be_saved(model):
        return None
    return _digest(_model_members(model))


def load_model(path: Path) -> Model:
    """Open a model of any released format, with its side file if that lies beside it."""
    if not path.exists():
        raise ModelError(f"The model {path} does not exist. Check the path.")
    try:
        model = _read_model(path)
        check_model(model)
    except _DAMAGE as error:
        raise ModelError(
            f"The model {path} is damaged, or is not a landcover model ({error}). "
            "Copy it again, or train a new one."
        ) from error
    return model


def _read_model(path: Path) -> Model:
    members = _read_zip(path, _MODEL_DOCUMENT)
    stored_format = json.loads(members[_MODEL_DOCUMENT])["format"]
    if stored_format not in range(1, FORMAT + 1):
        raise ModelError(
            f"{path} is a model of format {stored_format}, and this version of landcover reads "
            f"formats 1 to {FORMAT}. Upgrade landcover."
        )
    contents = _decode(members, _MODEL_DOCUMENT)
    if stored_format == FORMAT:
        return _with_side_file(unpack_model(contents), path, contents.description["side_file"])

    if stored_format == 1:
        contents = from_format_1(contents)
        contents.description["former_name"] = _digest(members)
    elif not contents.description["former_name"]:
        named = _encode(named_in_format_2(contents), _MODEL_DOCUMENT)
        contents.description["former_name"] = _digest(named)
    # These formats hold the label positions in the model file itself.
    return replace(unpack_model(from_format_2(contents)), sites=unpack_sites(contents))


def _with_side_file(model: Model, model_path: Path, digest: str) -> Model:
    """Add the label positions, or record why they cannot be had. `digest` identifies them."""
    path = side_file(model_path)

    def without(problem: str) -> Model:
        reason = f"The model's side file {path.name} {problem}."
        return replace(model, missing_sites=MissingSites(str(digest), reason))

    if not path.exists():
        return without("is missing")
    try:
        members = _read_zip(path, _SITES_DOCUMENT)
    except (*_DAMAGE, ModelError):
        return without("is damaged, and counts as missing")
    if _digest(dict(sorted(members.items()))) != digest:
        return without("belongs to another model, and counts as missing")
    return replace(model, sites=unpack_sites(_decode(members, _SITES_DOCUMENT)))


def _model_members(model: Model) -> _Members:
    contents = pack_model(model)
    if model.missing_sites:
        contents.description["side_file"] = model.missing_sites.digest
    else:
        contents.description["side_file"] = _digest(_sites_members(model))
    return _encode(contents, _MODEL_DOCUMENT)


def _sites_members(model: Model) -> _Members:
    # Sorted, so that the digest does not depend on the order in the zip.
    return dict(sorted(_encode(pack_sites(model.sites), _SITES_DOCUMENT).items()))


def _read_zip(path: Path, document: str) -> _Members:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if document not in names and _SITES_DOCUMENT in names:
            raise ModelError(f"{path} is the side file of a model. Give the model itself.")
        if document not in names:
            raise ValueError(f"it has no {document}")
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ModelError(
                f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit for a model."
            )
        return {name: archive.read(name) for name in names if not name.endswith("/")}


def _encode(contents: Contents, document: str) -> _Members:
    members = {document: json.dumps(contents.description, indent=1).encode()}
    for name, array in contents.arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array)
        members[f"{name}.npy"] = buffer.getvalue()
    return members


def _decode(members: _Members, document: str) -> Contents:
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(content), allow_pickle=False)
        for name, content in members.items()
        if name != document
    }
    return Contents(json.loads(members[document]), arrays)


def _digest(members: _Members) -> str:
    return hashlib.sha256(b"".join(members.values())).hexdigest()[:16]
