"""The forms that an input may take, and turning each into what a workflow accepts.

Each input may be a path, or an object such as a DataArray or a GeoDataFrame.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from landcover.errors import ConfigError, InputError, ModelError, Option
from landcover.io.network import Address

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from pandas import DataFrame
    from pystac import Item, ItemCollection
    from xarray import DataArray, Dataset

    from landcover.core.scene import Scene
    from landcover.io.labels.reading import LabelSource
    from landcover.io.maps.class_map import ClassMap
    from landcover.io.scenes.discovery.files import Location
    from landcover.io.scenes.user_mask import Mask
    from landcover.io.study_area import StudyArea
    from landcover.io.zones import ZoneSource
    from landcover.model import Model
    from landcover.workflows.train import Training

PathLike: TypeAlias = str | os.PathLike[str]
SceneLike: TypeAlias = "PathLike | Sequence[PathLike] | Item | ItemCollection | DataArray | Dataset"
LabelsLike: TypeAlias = "PathLike | GeoDataFrame | DataArray | Sequence[PathLike | GeoDataFrame]"
MapLike: TypeAlias = "PathLike | DataArray"
AreaLike: TypeAlias = "PathLike | GeoDataFrame | GeoSeries"
MasksLike: TypeAlias = "AreaLike | DataArray | Sequence[AreaLike | DataArray]"
ModelLike: TypeAlias = "Model | Training | PathLike"
TableLike: TypeAlias = "PathLike | DataFrame"


def as_list(given: Any) -> list[Any]:
    """Give a list of what may be one value, several, or None."""
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


def as_path(path: PathLike) -> Path:
    """Accept a path on disk, and refuse an address or any other object."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path is wanted, as a str or a Path, not {type(path).__name__}.")
    if address := Address.parse(os.fspath(path)):
        raise InputError(
            f"{address} is on the network, from where only scenes are read. Give a path on disk."
        )
    return Path(path).expanduser()


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return [as_path(paths)] if isinstance(paths, str | os.PathLike) else list(map(as_path, paths))


def as_model(given: ModelLike | None) -> Model | Path:
    """Accept a model, its file or the result of `train`. A file is not read yet."""
    from landcover.model import Model

    if isinstance(given, str | os.PathLike):
        return as_path(given)
    model = getattr(given, "model", given)
    if isinstance(model, Model):
        return model
    raise ModelError(
        f"A model is a Model, its file or the result of `train`, not {type(given).__name__}."
    )


def loaded_model(given: ModelLike | None) -> Model:
    """Give the model itself, whether `given` is a model, its file or the result of `train`."""
    from landcover.io.model_file import load_model

    model = as_model(given)
    return load_model(model) if isinstance(model, Path) else model


def as_table(table: Any) -> Path | DataFrame:
    """Accept a table as a path or a DataFrame, of which any geometry is dropped."""
    import pandas as pd

    if isinstance(table, str | os.PathLike):
        return as_path(table)
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"A table is a path or a DataFrame, not {type(table).__name__}. "
            "For arrays use AloSelector."
        )
    if is_a(table, "geopandas", "GeoDataFrame"):
        return pd.DataFrame(table.select_dtypes(exclude="geometry"))
    return table


def is_a(value: object, package: str, *kinds: str) -> bool:
    """Do `isinstance` with no import: nothing can come from a package that is not loaded."""
    if package not in sys.modules:
        return False
    return isinstance(value, tuple(getattr(sys.modules[package], kind) for kind in kinds))


def only_paths(source: Any) -> list[Location] | None:
    """Give the locations of paths, addresses and STAC items, or None if `source` holds an array."""
    sources = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(part, str | os.PathLike) or _is_stac(part) for part in sources):
        return as_locations(sources)
    return None


def as_locations(source: Any) -> list[Location]:
    """Give the locations of a path, an address or a STAC item, or of an iterable of them."""
    if isinstance(source, str | os.PathLike) or _is_stac(source):
        source = [source]
    locations: list[Location] = []
    for part in source:
        if _is_stac(part):
            from landcover.io.scenes.discovery.stac import items_in_memory

            locations += items_in_memory(part)
        elif isinstance(part, str | os.PathLike) and (address := Address.parse(os.fspath(part))):
            locations.append(address)
        else:
            locations.append(as_path(part))
    return locations


def _is_stac(value: object) -> bool:
    return is_a(value, "pystac", "Item", "ItemCollection")


def as_area(area: AreaLike | None) -> StudyArea | None:
    """Accept a study area as a path or as polygons in memory."""
    if area is None or isinstance(area, str | os.PathLike):
        return optional_path(area)
    if not is_a(area, "geopandas", "GeoDataFrame", "GeoSeries"):
        raise InputError(
            f"A study area is a path, a GeoDataFrame or a GeoSeries, not {type(area).__name__}."
        )
    from landcover.io.study_area import AreaInMemory

    return AreaInMemory(area.geometry)


def as_zones(zones: PathLike | GeoDataFrame | None, field: str | None) -> ZoneSource | None:
    """Accept districts as a path or a GeoDataFrame, with the field that names them."""
    from landcover.io.zones import ZoneSource

    if zones is None:
        if field:
            raise ConfigError(
                f"{Option('zone_field')} is a field of the zones. Give {Option('zones')} too."
            )
        return None
    if isinstance(zones, str | os.PathLike):
        return ZoneSource(as_path(zones), field)
    if not is_a(zones, "geopandas", "GeoDataFrame"):
        raise InputError(f"Zones are a path or a GeoDataFrame, not {type(zones).__name__}.")
    return ZoneSource(zones, field)


def as_map(source: MapLike, name: str = "map") -> Path | ClassMap:
    """Accept a class map as a path or an array. Messages call an array by `name`."""
    if isinstance(source, str | os.PathLike):
        return as_path(source)
    from landcover.io.maps.arrays import map_of

    return map_of(source, f"<{name} in memory>")


def as_label_source(source: LabelsLike) -> LabelSource:
    """Accept labels or reference data in any of their forms, without reading them."""
    if isinstance(source, list | tuple):
        return [
            item if is_a(item, "geopandas", "GeoDataFrame") else as_path(item) for item in source
        ]
    if is_a(source, "geopandas", "GeoDataFrame"):
        return source
    if isinstance(source, str | os.PathLike) or is_a(source, "xarray", "DataArray"):
        return as_map(cast("MapLike", source), "labels")
    raise InputError(
        f"Labels are paths, GeoDataFrames or a DataArray of codes, not {type(source).__name__}."
    )


def series_inputs(source: Any) -> list[Any]:
    """Give the locations and the arrays in `source`, in whatever lists they come."""
    if isinstance(source, list | tuple | Iterator):
        return [given for part in source for given in series_inputs(part)]
    return only_paths(source) or [source]


def as_masks(given: MasksLike | None) -> tuple[Mask, ...]:
    """Accept one mask or several, each as a path, as polygons or as an array."""
    from landcover.io.scenes.user_mask import list_masks

    sources = []
    for mask in as_list(given):
        if is_a(mask, "xarray", "DataArray") and mask.ndim > 2:
            sources += _masks_along_time(mask)
        elif mask is not None:
            sources.append(_mask(mask))
    return list_masks(sources)


def _masks_along_time(mask: DataArray) -> list[StudyArea | Scene]:
    """Give each step of an array with a time axis as a mask that has its date."""
    from landcover.io.scenes.discovery.array_cubes import split_by_time, time_axis

    if time_axis(mask) is None:
        return [_mask(mask)]
    masks: list[StudyArea | Scene] = []
    for days, step in split_by_time(mask):
        if days:
            masks.append(cast("Scene", _mask(step)).with_metadata(date=str(days.middle)))
    return masks


def _mask(mask: Any) -> StudyArea | Scene:
    if is_a(mask, "geopandas", "GeoDataFrame", "GeoSeries"):
        from landcover.io.study_area import AreaInMemory

        return AreaInMemory(mask.geometry, "<mask in memory>")
    if is_a(mask, "xarray", "DataArray"):
        return as_layer(mask.astype("uint8") if mask.dtype == bool else mask)
    if not isinstance(mask, str | os.PathLike):
        raise InputError(
            "A mask is a path, a GeoDataFrame, a GeoSeries or a DataArray, "
            f"not {type(mask).__name__}."
        )
    return as_path(mask)


def as_layer(layer: Any) -> Path | Scene:
    """Accept an extra layer, such as elevation, as a path or an array."""
    if not is_a(layer, "xarray", "DataArray"):
        return as_path(layer)
    from landcover.io.scenes.discovery.arrays import array_bands
    from landcover.io.scenes.layers import layer_of

    bands, _ = array_bands(layer)
    return replace(layer_of(bands, "layer"), files=())
