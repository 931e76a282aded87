"""Mapping what changed between dates."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack, cast

from landcover.api.call import (
    AreaLike,
    Call,
    LabelsLike,
    MapLike,
    Options,
    PathLike,
    SceneLike,
    as_path,
    is_a,
)
from landcover.errors import ConfigError, InputError, Option

if TYPE_CHECKING:
    from xarray import DataArray

    from landcover.workflows.change import Change


def change(
    before: SceneLike | MapLike,
    after: SceneLike | MapLike,
    output: PathLike,
    *,
    labels: LabelsLike | None = None,
    mask: AreaLike | DataArray | Sequence[AreaLike | DataArray] | None = None,
    area: AreaLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Change:
    """Map where the ground changed between two scenes, or cross-tabulate two class maps. The report goes beside it.

    With `labels` for the first scene, it also says from what to what, and writes both dates' maps. A mask whose
    name has a scene's date goes with that scene. Of other masks, give one for both dates, or a list
    of one for each.
    """
    from landcover.io.maps.reading import open_map
    from landcover.workflows import change as workflow

    with Call(options) as call:
        outputs, maps = (
            workflow.Outputs(as_path(output), qgis, overwrite),
            [_is_map(before), _is_map(after)],
        )
        masks = [
            one for one in (mask if isinstance(mask, list | tuple) else [mask]) if one is not None
        ]
        if not any(maps):
            first, second = call.pair([before, after], masks, area)
            places = None if labels is None else call.labels(labels)
            return workflow.compare_scenes(first, second, places, outputs, call.config)
        if not all(maps):
            call.scene(after if maps[0] else before)  # which may be no scene either
            raise InputError(
                f"The {'first' if maps[0] else 'second'} date has one band, as a class map has, and the other has "
                "more. Give two scenes or two class maps."
            )
        if labels is not None or masks:
            option = Option("mask" if masks else "labels")
            raise ConfigError(
                f"Class maps are compared as they are. Leave out {option}, or give two scenes."
            )
        earlier = open_map(call.map(cast("MapLike", before), "first map"), call.area(area))
        later = open_map(call.map(cast("MapLike", after), "second map"))
        return workflow.compare_maps(earlier, later, outputs, call.config)


def _is_map(source: Any) -> bool:
    """Whether it is a raster of one band."""
    from landcover.io.rasters import open_raster

    if is_a(source, "xarray", "DataArray"):
        return source.squeeze().ndim <= 2
    if isinstance(source, str | os.PathLike):
        with (
            suppress(InputError),
            open_raster(as_path(source)) as dataset,
        ):  # else a product, or its reader says why
            return dataset.count == 1
    return False
