"""What every function of the API does first: settle the settings, and accept a path or an object for each input."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, cast

from landcover.config import SHORTHANDS, Config, load_config
from landcover.core import progress
from landcover.core.scene import Scene
from landcover.errors import ConfigError, InputError, LandcoverError
from landcover.io.claims import temporary_folder
from landcover.io.outputs import one_run
from landcover.io.scenes.finding import open_scene, open_scenes

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from xarray import DataArray, Dataset

    from landcover.io.labels.reading import Labels, LabelSource

PathLike: TypeAlias = str | os.PathLike[str]
SceneLike: TypeAlias = "PathLike | Sequence[PathLike] | DataArray | Dataset"
LabelsLike: TypeAlias = "PathLike | GeoDataFrame | DataArray | Sequence[PathLike | GeoDataFrame]"
MapLike: TypeAlias = "PathLike | DataArray"
AreaLike: TypeAlias = "PathLike | GeoDataFrame | GeoSeries"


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


_FLAG = re.compile(
    r"(?<!\S)--?(n|overwrite|fill-gaps|bands|field|layer|area|design|target|positive|floor|standard-error|"
    r"expected-accuracy|object-size|mosaic|crs|scheduler)\b(?: (blue(?:,[a-z12.-]+)*)| [A-Z]+\b)?"
)


class Call:
    """The context of one call. Where a workflow reads only files, an object goes to it as a scratch file."""

    def __init__(self, options: Options) -> None:
        if unknown := sorted(set(options) - set(Options.__annotations__)):
            raise ConfigError(
                f"There is no keyword {unknown[0]!r} here. Give other settings as config={{'section.key': value}}."
            )
        self.config = _settle(options)
        config = options.get("config")
        self._config_file = as_path(config) if isinstance(config, str | os.PathLike) else None
        self._shows_progress = options.get("progress", False)
        self._stack = ExitStack()
        self._scratch_names: dict[str, str] = {}

    def __enter__(self) -> Call:
        self._stack.enter_context(one_run(self._config_file))
        if self._shows_progress:
            self._stack.callback(progress.display.reset, progress.display.set(_count_steps))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stack.close()
        if isinstance(error, LandcoverError):
            error.args = (self._reword(str(error)),)

    def reworded(self, sentences: Sequence[str]) -> list[str]:
        """Messages with keywords in place of the command line's options, and no word of scratch files."""
        return list(map(self._reword, sentences))

    def fields_of(self, result: object) -> dict[str, Any]:
        """The fields of a workflow's result, with its sentences reworded."""
        fields = vars(result)
        return fields | {name: self.reworded(fields[name]) for name in ("notes", "warnings") if name in fields}

    def _reword(self, sentence: str) -> str:
        for path, name in self._scratch_names.items():
            sentence = sentence.replace(path, name)
        return _FLAG.sub(_as_keyword, sentence)

    def scratch(self, name: str) -> Path:
        path = self._stack.enter_context(temporary_folder()) / name
        self._scratch_names[str(path)] = f"<{path.stem} in memory>"
        return path

    def scene(self, source: SceneLike, area: AreaLike | None = None) -> Scene:
        area_file = self.area(area)
        if (paths := _paths(source)) is not None:
            scene = open_scene(paths, self.config.scene, area_file)
        else:
            from landcover.io.scenes.arrays import scene_of

            scene = scene_of(source, self.config.scene, area_file)
        lasting = tuple(path for path in scene.files if str(path) not in self._scratch_names)
        return replace(scene, files=lasting, notes=tuple(self.reworded(scene.notes)))

    def scenes(self, sources: SceneLike | Sequence[SceneLike], area: AreaLike | None) -> list[Scene]:
        if (paths := _paths(sources)) is not None:
            return open_scenes(paths, self.config.scene, self.area(area))
        several: Any = sources if isinstance(sources, Sequence) else [sources]
        return [self.scene(source, area) for source in several]

    def area(self, area: AreaLike | None) -> Path | None:
        if area is None or isinstance(area, str | os.PathLike):
            return optional_path(area)
        if not is_a(area, "geopandas", "GeoDataFrame", "GeoSeries"):
            raise InputError(f"A study area is a path, a GeoDataFrame or a GeoSeries, not {type(area).__name__}.")
        area.geometry.to_file(path := self.scratch("area.gpkg"), index=False)
        return path

    def map(self, source: MapLike, name: str = "map") -> Path:
        if isinstance(source, str | os.PathLike):
            return as_path(source)
        from landcover.api.map_arrays import write_map_array

        write_map_array(source, path := self.scratch(f"{name}.tif"))
        return path

    def places(self, source: LabelsLike) -> LabelSource:
        if isinstance(source, list | tuple):
            return [item if is_a(item, "geopandas", "GeoDataFrame") else as_path(item) for item in source]
        if is_a(source, "geopandas", "GeoDataFrame"):
            return source
        if isinstance(source, str | os.PathLike) or is_a(source, "xarray", "DataArray"):
            return self.map(cast("MapLike", source), "labels")
        raise InputError(f"Labels are paths, GeoDataFrames or a DataArray of codes, not {type(source).__name__}.")

    def labels(self, source: LabelsLike, min_classes: int = 2) -> Labels:
        from landcover.io.labels.reading import read_labels

        return read_labels(self.places(source), self.config.labels, self.config.legend, min_classes=min_classes)


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path is wanted, as a str or a Path, not {type(path).__name__}.")
    return Path(path).expanduser()


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return [as_path(paths)] if isinstance(paths, str | os.PathLike) else list(map(as_path, paths))


def is_a(value: object, package: str, *kinds: str) -> bool:
    """`isinstance` with no import: nothing can come from a package that is not loaded."""
    return package in sys.modules and isinstance(value, tuple(getattr(sys.modules[package], kind) for kind in kinds))


def _paths(source: Any) -> list[Path] | None:
    """None unless `source` is a path or a list of them."""
    items = source if isinstance(source, list | tuple) else [source]
    return as_paths(items) if all(isinstance(item, str | os.PathLike) for item in items) else None


def _settle(options: Mapping[str, Any]) -> Config:
    given = options.get("config")
    keywords = {key: value for name, key in SHORTHANDS.items() if (value := options.get(name)) is not None}
    if isinstance(keywords.get("scene.bands"), str):
        keywords["scene.bands"] = keywords["scene.bands"].split(",")
    if isinstance(given, Config):
        given = given.model_dump(exclude_unset=True)
    if not isinstance(given, Mapping):
        return load_config(optional_path(given), keywords)
    # Whole sections go first, so that a dotted key adds to its section and is not replaced by it.
    settings = sorted([*deepcopy(dict(given)).items(), *keywords.items()], key=lambda item: item[0].count("."))
    return load_config(None, dict(settings))


def _as_keyword(flag: re.Match[str]) -> str:
    name = "count" if flag[1] == "n" else flag[1].replace("-", "_")
    if name in ("overwrite", "fill_gaps"):
        return f"{name}=True"
    return f'{name}="{flag[2]}"' if flag[2] else f"`{name}`"


@contextmanager
def _count_steps(stage: str, total: int) -> Iterator[Callable[[], None]]:
    """One line that rewrites itself, which terminals and notebooks both show with no widgets."""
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
