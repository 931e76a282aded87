"""The mark in a file's tags, by which a later run knows what `batch` made it from."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from landcover.errors import InputError
from landcover.io.maps.class_map import PROVENANCE_TAG
from landcover.io.rasters import open_raster

FORMAT = 2  # in format 1, a map does not name its input, and a mosaic does not name its maps

Mark = dict[str, Any]


def digest(*parts: object) -> str:
    """Return a short hash of values that JSON can hold."""
    text = json.dumps([FORMAT, *parts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def mark(**fields: object) -> dict[str, Mark]:
    """Return the entry for a file's provenance.

    A map has its `key`, and the `place` and contents of its `input`. A mosaic has the place of
    its maps' `folder`, and as `parts` the key of each map.
    """
    return {"batch": {"format": FORMAT, **fields}}


def read_mark(path: Path) -> Mark:
    """Return the fields that were given to `mark`, and the file's `model`, `version` and `matches`.

    The result is empty for a file that is missing, or that `batch` did not make.
    """
    try:
        with open_raster(path) as dataset:
            tags = dataset.tags()
        provenance = json.loads(tags[PROVENANCE_TAG])
        made_by = {"model": provenance.get("model"), "version": tags.get("LANDCOVER_VERSION")}
        return dict(provenance["batch"], matches=provenance.get("matches", []), **made_by)
    except (InputError, LookupError, TypeError, ValueError):
        return {}
