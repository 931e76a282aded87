"""What every function of the API does first: read the settings, and open the inputs.

Each input may be a path, or an object such as a DataArray or a GeoDataFrame.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, cast

from landcover.config import Config, load_config, shorthand_settings
from landcover.core import progress
from landcover.errors import (
    ConfigError,
    InputError,
    ModelError,
    NetworkError,
    Option,
    SeriesLimitError,
)
from landcover.io.network import Address
from landcover.io.outputs import one_run

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from pandas import DataFrame
    from pystac import Item, ItemCollection
    from xarray import DataArray, Dataset

    from landcover.core.scene import Scene
    from landcover.io.labels.reading import Labels, LabelSource
    from landcover.io.maps.class_map import ClassMap
    from landcover.io.scenes.discovery.files import Location
    from landcover.io.scenes.supplements import OtherScene, Supplements
    from landcover.io.scenes.user_mask import Mask
    from landcover.io.study_area import StudyArea
    from landcover.io.zones import ZoneSource
    from landcover.model import Model
    from landcover.series.period import Period
    from landcover.series.series import Series
    from landcover.workflows.train import Training

PathLike: TypeAlias = str | os.PathLike[str]
SceneLike: TypeAlias = "PathLike | Sequence[PathLike] | Item | ItemCollection | DataArray | Dataset"
LabelsLike: TypeAlias = "PathLike | GeoDataFrame | DataArray | Sequence[PathLike | GeoDataFrame]"
MapLike: TypeAlias = "PathLike | DataArray"
AreaLike: TypeAlias = "PathLike | GeoDataFrame | GeoSeries"
MasksLike: TypeAlias = "AreaLike | DataArray | Sequence[AreaLike | DataArray]"
ModelLike: TypeAlias = "Model | Training | PathLike"
TableLike: TypeAlias = "PathLike | DataFrame"


class Options(TypedDict, total=False):
    """The keywords that every function takes. Those short for a setting overrule `config`."""

    config: Config | PathLike | Mapping[str, Any] | None
    progress: bool
    seed: int
    workers: int | None
    bands: Sequence[str] | None
    field: str | None
    layer: str | None
    object_size: float
    fill_gaps: bool


class SceneOptions(Options, total=False):
    """The keywords of every function that reads a scene. `Call.scene` applies them."""

    area: AreaLike | None
    mask: MasksLike | None
    fill_from: SceneLike | Sequence[SceneLike] | None
    with_: SceneLike | Sequence[SceneLike] | None
    extra: Mapping[str, PathLike | DataArray] | None


class Call:
    """One call of a function: its `config`, its claim on its outputs, and its inputs.

    `options` are the keywords that the caller gave, and `accepted` is the TypedDict of those that
    the function takes.
    """

    def __init__(self, options: Mapping[str, Any], accepted: type = Options) -> None:
        if unknown := sorted(set(options) - set(accepted.__annotations__)):
            raise ConfigError(
                f"There is no keyword {unknown[0]!r} here. "
                "Give other settings as config={'section.key': value}."
            )
        self.config = _config_of(options)
        self._options = options
        config = options.get("config")
        self._config_file = as_path(config) if isinstance(config, str | os.PathLike) else None
        self._shows_progress = options.get("progress", False)
        self._stack = ExitStack()

    def __enter__(self) -> Call:
        self._stack.enter_context(one_run(self._config_file))
        if self._shows_progress:
            token = progress.display.set(_count_steps)
            self._stack.callback(progress.display.reset, token)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stack.close()

    def scene(self, source: SceneLike) -> Scene:
        """Open a scene for a command with no model. What a date or a layer lacks is predicted."""
        scene = self.series(source).stacked()
        if not scene.parts:
            return scene
        from landcover.series.prediction import complete

        return complete(scene)

    def series(self, source: SceneLike, period: Period | None = None) -> Series:
        """Open a scene with its masks, its other dates and its layers.

        What is not one scene, but has several dates, is opened as by `time_series`.
        """
        from landcover.io.scenes.opening import crop_to_area

        supplements = self.supplements()
        area = self.area(self._options.get("area"))
        try:
            if paths := only_paths(source):
                scene, supplements = supplements.opened_with(paths, self.config.scene)
                scene = scene if area is None else crop_to_area(scene, area)
            else:
                scene = self._opened(source, area)
        except NetworkError:
            raise
        except InputError as error:
            from landcover.io.scenes.dates import find_dates, open_dates
            from landcover.series.period import Period

            settings = self.config.scene
            period = period or Period()
            try:
                found = find_dates(_series_inputs(source), settings, supplements, period)
            except SeriesLimitError:
                raise
            except InputError:
                raise error from error.__cause__
            if not found.are_several_dates:
                raise
            return open_dates(found, settings, supplements, area, period, self.config.workers)
        return supplements.series(scene, self.config.scene)

    def time_series(self, source: SceneLike | Sequence[SceneLike], period: Period) -> Series:
        """Open the dates within `period` as a series, with their masks and any layers."""
        from landcover.io.scenes.dates import open_dates

        area = self.area(self._options.get("area"))
        inputs = _series_inputs(source)
        settings = self.config.scene
        return open_dates(inputs, settings, self.supplements(), area, period, self.config.workers)

    def dates(
        self, sources: Sequence[SceneLike], mask: MasksLike | None, area: AreaLike | None
    ) -> list[Scene]:
        """Open the dates of a change map, each with its masks. `area` crops the first."""
        from landcover.io.scenes.masking import apply_masks
        from landcover.io.scenes.user_mask import SceneLabel, masks_of_dates

        first, *later = sources
        scenes = [self._opened(first, self.area(area))]
        scenes += [self._opened(source, None) for source in later]
        masks_by_scene = masks_of_dates(_masks(mask), [SceneLabel.of(scene) for scene in scenes])
        return [
            apply_masks(_first_date(scene), masks, self.config.scene.cloud_values)
            for scene, masks in zip(scenes, masks_by_scene, strict=True)
        ]

    def _opened(self, source: SceneLike, area: StudyArea | None) -> Scene:
        from landcover.io.scenes.opening import open_input

        if (paths := only_paths(source)) is not None:
            return open_input(paths, self.config.scene, area)
        from landcover.io.scenes.arrays import scene_of

        return scene_of(source, self.config.scene, area)

    def scenes(self, sources: SceneLike | Sequence[SceneLike]) -> list[Scene]:
        """Open several scenes, each with its masks, its other dates and its layers."""
        from landcover.io.scenes.opening import open_inputs
        from landcover.io.scenes.user_mask import SceneLabel

        area = self.area(self._options.get("area"))
        supplements = self.supplements()
        if (paths := only_paths(sources)) is not None:
            scenes = open_inputs(paths, self.config.scene, area)
        else:
            from landcover.io.scenes.arrays import open_mixed_inputs

            inputs = [only_paths(source) or source for source in as_list(sources)]
            scenes = open_mixed_inputs(inputs, self.config.scene, area)
        supplements = supplements.for_run(map(SceneLabel.of, scenes)).opened(self.config.scene)
        return [supplements.add_to(scene, self.config.scene, len(scenes) > 1) for scene in scenes]

    def supplements(self) -> Supplements:
        """Gather what the keywords add to a scene: masks, other dates and layers."""
        from landcover.io.scenes.supplements import Supplements

        layers = self._options.get("extra") or {}
        if not isinstance(layers, Mapping):
            raise InputError('`extra` gives each layer a name, as extra={"elevation": "dem.tif"}.')
        return Supplements(
            masks=_masks(self._options.get("mask")),
            donors=self._other_scenes("fill_from"),
            dates=self._other_scenes("with_"),
            layers={str(name): _layer(layer) for name, layer in layers.items()},
        )

    def _other_scenes(self, keyword: str) -> tuple[OtherScene, ...]:
        """Give the scenes of a keyword. One that is a list of band files needs an outer list."""
        scenes: list[OtherScene] = []
        for source in as_list(self._options.get(keyword)):
            paths = only_paths(source)
            if paths is None:
                scenes.append(self._opened(source, None))
            else:
                scenes.append(tuple(paths))
        return tuple(scenes)

    def area(self, area: AreaLike | None) -> StudyArea | None:
        """Accept a study area as a path or as polygons in memory."""
        if area is None or isinstance(area, str | os.PathLike):
            return optional_path(area)
        if not is_a(area, "geopandas", "GeoDataFrame", "GeoSeries"):
            raise InputError(
                f"A study area is a path, a GeoDataFrame or a GeoSeries, not {type(area).__name__}."
            )
        from landcover.io.study_area import AreaInMemory

        return AreaInMemory(area.geometry)

    def zones(self, zones: PathLike | GeoDataFrame | None, field: str | None) -> ZoneSource | None:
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

    def map(self, source: MapLike, name: str = "map") -> Path | ClassMap:
        """Accept a class map as a path or an array. Messages call an array by `name`."""
        if isinstance(source, str | os.PathLike):
            return as_path(source)
        from landcover.io.maps.arrays import map_of

        return map_of(source, f"<{name} in memory>")

    def places(self, source: LabelsLike) -> LabelSource:
        """Accept labels or reference data in any of their forms, without reading them."""
        if isinstance(source, list | tuple):
            return [
                item if is_a(item, "geopandas", "GeoDataFrame") else as_path(item)
                for item in source
            ]
        if is_a(source, "geopandas", "GeoDataFrame"):
            return source
        if isinstance(source, str | os.PathLike) or is_a(source, "xarray", "DataArray"):
            return self.map(cast("MapLike", source), "labels")
        raise InputError(
            f"Labels are paths, GeoDataFrames or a DataArray of codes, not {type(source).__name__}."
        )

    def labels(self, source: LabelsLike, min_classes: int = 2) -> Labels:
        """Read labels, which must have at least `min_classes` classes."""
        from landcover.io.labels.reading import read_labels

        return read_labels(
            self.places(source), self.config.labels, self.config.legend, min_classes=min_classes
        )


def as_list(given: Any) -> list[Any]:
    """Give a list of what may be one value, several, or None."""
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


def _first_date(scene: Scene) -> Scene:
    """Give the first date of a stack, with a note if it has others. Any other scene stays whole."""
    from landcover.io.scenes.prepared_stacks import as_series

    first, *others = as_series(scene).scenes
    if not others:
        return first
    return first.with_notes(
        f"{scene.name} holds {1 + len(others)} dates or seasons, and only the first is compared."
    )


def _series_inputs(source: Any) -> list[Any]:
    """Give the locations and the arrays in `source`, in whatever lists they come."""
    if isinstance(source, list | tuple | Iterator):
        return [given for part in source for given in _series_inputs(part)]
    return only_paths(source) or [source]


def _masks(given: MasksLike | None) -> tuple[Mask, ...]:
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
        return _layer(mask.astype("uint8") if mask.dtype == bool else mask)
    if not isinstance(mask, str | os.PathLike):
        raise InputError(
            "A mask is a path, a GeoDataFrame, a GeoSeries or a DataArray, "
            f"not {type(mask).__name__}."
        )
    return as_path(mask)


def _layer(layer: Any) -> Path | Scene:
    if not is_a(layer, "xarray", "DataArray"):
        return as_path(layer)
    from landcover.io.scenes.discovery.arrays import array_bands
    from landcover.io.scenes.layers import layer_of

    bands, _ = array_bands(layer)
    return replace(layer_of(bands, "layer"), files=())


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


def _config_of(options: Mapping[str, Any]) -> Config:
    given = options.get("config")
    keywords = shorthand_settings(options)
    if isinstance(given, Config):
        if not keywords:
            return given
        given = given.model_dump(exclude_unset=True)
    if not isinstance(given, Mapping):
        return load_config(optional_path(given), keywords)
    # Whole sections go first, so that a dotted key adds to its section and is not replaced by it.
    settings = sorted(
        [*deepcopy(dict(given)).items(), *keywords.items()], key=lambda item: item[0].count(".")
    )
    return load_config(None, dict(settings))


@contextmanager
def _count_steps(stage: str, total: int) -> Iterator[Callable[[], None]]:
    """Show progress on one line that rewrites itself, which needs no widget in a notebook."""
    done = -1

    def advance() -> None:
        nonlocal done
        done += 1
        print(f"\r{stage}: {done:,} of {total:,}", end="", file=sys.stderr, flush=True)

    advance()
    try:
        yield advance
    finally:
        print(file=sys.stderr)
