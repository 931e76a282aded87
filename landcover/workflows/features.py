"""`features`: a table of a scene's objects and their features, with no model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.config import Config
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.core.summary import Result
from landcover.features import catalogue
from landcover.io.outputs import check_outputs
from landcover.workflows.object_rows import count_labelled, object_rows, write_rows

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.reading import Labels


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Result):
    """The counts of a table of features that was written."""

    objects: int
    pixels: int
    features: list[str]
    labelled: int | None  # None without labels
    timings: Timings

    def _figures(self) -> dict[str, Any]:
        return {
            "objects": self.objects,
            "pixels": self.pixels,
            "labelled": self.labelled or 0,
            "features": self.features,
            "timings": self.timings,
        }

    def _summary(self) -> Iterator[str]:
        yield f"Measured {len(self.features)} features of {self.objects:,} objects."
        if self.labelled is not None:
            yield f"{self.labelled:,} objects have a label."


def write_features(
    scene: Scene, labels: Labels | None, output: Path, config: Config, *, overwrite: bool = False
) -> Measurement:
    """Segment a scene, and write every feature of every object to a GeoPackage, Parquet or CSV."""
    label_files = labels.files if labels else ()
    check_outputs([output], [*scene.files, *label_files], overwrite)
    features = catalogue(scene.bands)
    outlines = output.suffix.lower() == ".gpkg"
    timings = Timings()
    with timings.stage("features"):
        counts = write_rows(scene, output, object_rows(scene, config, features, outlines, labels))
    return Measurement(
        objects=counts.objects,
        pixels=counts.pixels,
        features=[feature.name for feature in features],
        labelled=counts.labelled if labels else None,
        timings=timings,
        written={"table": output},
        **_messages(scene, labels, counts.labelled),
    )


def feature_table(
    scene: Scene, labels: Labels | None, config: Config, *, outlines: bool
) -> GeoDataFrame:
    """Return the table of `write_features` in memory, with its notes and warnings in `attrs`.

    Each object's geometry is its outline, or without `outlines` its centre.
    """
    import geopandas as gpd

    features = catalogue(scene.bands)
    tiles = list(object_rows(scene, config, features, outlines, labels))
    columns = {}
    for name in list(tiles[0].columns):
        # Popping frees the parts of each column as soon as they are joined.
        columns[name] = np.concatenate([tile.columns.pop(name) for tile in tiles])
    if outlines:
        geometry = np.concatenate([tile.outlines for tile in tiles])
    else:
        geometry = gpd.points_from_xy(columns["x"], columns["y"])
    table = gpd.GeoDataFrame(columns | {"geometry": geometry}, crs=scene.grid.crs, copy=False)
    families = {feature.name: feature.family for feature in features}
    table.attrs = {"features": families, **_messages(scene, labels, count_labelled(columns))}
    return table


def _messages(scene: Scene, labels: Labels | None, labelled: int) -> dict[str, list[str]]:
    if not labels:
        return {"notes": list(scene.notes), "warnings": []}
    warnings = list(labels.warnings)
    if not labelled:
        warnings.append(
            "No label lies on a valid pixel of the scene or study area, "
            "so the column class is empty."
        )
    return {"notes": [*scene.notes, *labels.notes], "warnings": warnings}
