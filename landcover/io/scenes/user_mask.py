"""`--mask`: which mask goes with which scene."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from landcover.config.sections import SceneSettings
from landcover.core.scene import Scene
from landcover.errors import ConfigError, InputError, LandcoverError, Option
from landcover.io.scenes.discovery.files import RASTER_ENDINGS, expand_patterns, scene_name
from landcover.io.scenes.discovery.finding import FoundScene
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.sources import list_folder
from landcover.io.study_area import StudyArea
from landcover.series.dates import date_in_name, has_year

MaskSource: TypeAlias = StudyArea | Scene  # a Scene is an array that is open already
_POLYGON_ENDINGS = (".gpkg", ".shp", ".geojson", ".kml", ".kmz", ".fgb")


class SceneLabel(NamedTuple):
    """What a mask's name is compared with."""

    name: str
    date: str | None  # as the scene's metadata state it

    @classmethod
    def of(cls, scene: Scene) -> SceneLabel:
        return cls(scene.name, scene.metadata.date)

    @classmethod
    def of_input(cls, scene: FoundScene, settings: SceneSettings) -> SceneLabel:
        """Label an input of a batch. It is opened only if its name has no date."""
        if not date_in_name(scene.name):
            with suppress(LandcoverError):  # which is reported when the input's turn comes
                return cls.of(open_input(scene.paths, settings))
        return cls(scene.name, None)


@dataclass(eq=False)
class Mask:
    """Polygons of ground to leave out, or a raster of cloud."""

    source: MaskSource
    is_from_folder: bool = False
    is_paired: bool = False  # it has the date of one of the several main scenes of a run
    # The raster files that came with it, which may show how all of them are coded.
    fellows: Sequence[Path] = field(default=(), repr=False)
    _statuses: Scene | None = field(default=None, repr=False)

    @property
    def is_raster(self) -> bool:
        if isinstance(self.source, Path):
            return self.source.suffix.lower() in RASTER_ENDINGS
        return isinstance(self.source, Scene)

    @property
    def has_date(self) -> bool:
        """Whether it is plainly the cloud of one date. In a folder, a year is enough."""
        if isinstance(self.source, Scene):
            return self.source.metadata.date is not None
        if not (self.is_raster and isinstance(self.source, Path)):
            return False
        if self.is_from_folder:
            return has_year(self.source.name)
        return date_in_name(self.source.name) is not None

    def goes_with(self, scene: SceneLabel) -> bool:
        """Tell whether this is a raster whose name has the date of `scene`."""
        if isinstance(self.source, Scene) and self.has_date:
            return self.source.metadata.date == (scene.date or date_in_name(scene.name))
        if not (self.is_raster and isinstance(self.source, Path)):
            return False
        date = date_in_name(self.source.name)
        if date:
            return date == (scene.date or date_in_name(scene.name))
        # A scene's name may be a year, or a date in another spelling, which the mask's repeats.
        repeated = rf"(?<![^\W_]){re.escape(scene.name)}(?![^\W_])"
        is_repeated = re.search(repeated, scene_name(self.source), re.IGNORECASE) is not None
        return has_year(scene.name) and is_repeated

    def statuses(self, cloud_values: Collection[int] | None) -> Scene:
        """Open a raster mask. That reads it through, so it is done once for all the scenes."""
        from landcover.io.scenes.cloud_masks import open_cloud_mask

        assert isinstance(self.source, Path | Scene)
        if self._statuses is None:
            self._statuses = open_cloud_mask(self.source, cloud_values, self.fellows)
        return self._statuses


def list_masks(sources: Sequence[MaskSource]) -> tuple[Mask, ...]:
    """Return the masks that the user gave, with each folder or pattern replaced by its files."""
    masks = []
    for source in sources:
        paths = _files_of(source) if isinstance(source, Path) else []
        if paths:
            masks += [Mask(path, is_from_folder=True) for path in paths]
        else:
            masks.append(Mask(source))
    return as_fellows(masks)


def as_fellows(masks: Sequence[Mask]) -> tuple[Mask, ...]:
    """Return the masks of one run, each knowing the raster files among them."""
    rasters = [mask.source for mask in masks if mask.is_raster and isinstance(mask.source, Path)]
    return tuple(replace(mask, fellows=rasters) for mask in masks)


def masks_of_date(masks: Sequence[Mask], scene: SceneLabel) -> list[Mask]:
    """Return the masks whose names have the date of `scene`."""
    return [mask for mask in masks if mask.goes_with(scene)]


def common_masks(
    masks: Sequence[Mask], scenes: Sequence[SceneLabel], main_scenes: int = 1
) -> list[Mask]:
    """Return the masks that go with no one date, such as polygons.

    A raster whose date is that of none of `scenes` is among them, unless it is plainly the cloud
    of another date. That is so if it lies in a folder, if there are more such rasters than
    `main_scenes`, or if every scene has a mask of its own date.
    """
    unpaired = [mask for mask in masks if not (mask.is_paired or any(map(mask.goes_with, scenes)))]
    dated = [mask for mask in unpaired if mask.has_date]
    is_collection = len(dated) > main_scenes or any(mask.is_from_folder for mask in dated)
    if is_collection and len(unpaired) == len(masks):
        raise InputError(
            f"The masks are named by date, like {dated[0].source.name}, but none has the date of "
            "a scene. Put each scene's date in its name, or give only the scene's own mask in "
            f"{Option('mask')}."
        )
    if is_collection or all(masks_of_date(masks, scene) for scene in scenes):
        return [mask for mask in unpaired if not mask.has_date]
    return unpaired


def masks_of_dates(masks: Sequence[Mask], scenes: Sequence[SceneLabel]) -> list[list[Mask]]:
    """Return the masks of each of the dates of a change map.

    Of the masks that have no scene's date, one goes with all dates. As many as there are dates go
    with one each.
    """
    paired = [masks_of_date(masks, scene) for scene in scenes]
    common = common_masks(masks, scenes, main_scenes=len(scenes))
    if len(common) not in (0, 1, len(scenes)):
        raise ConfigError(
            f"Give {Option('mask')} once for all dates, or once for each in their order, or put "
            "each scene's date in the names of its masks."
        )
    if len(common) == len(scenes):
        return [[*dated, mask] for dated, mask in zip(paired, common, strict=True)]
    if len(masks) == len(scenes) and all(mask.is_raster for mask in masks):
        return [dated or common for dated in paired]  # one for each, though only one is dated
    return [[*dated, *common] for dated in paired]


def _files_of(path: Path) -> list[Path]:
    """Return the masks in a folder or under a pattern, and nothing for any other path."""
    if not path.is_dir():
        is_pattern = not path.exists() and re.search(r"[*?]", str(path))
        files = expand_patterns([path]) if is_pattern else []
    else:
        files = [source.path for source in list_folder(path)]
    return [file for file in files if file.suffix.lower() in (*RASTER_ENDINGS, *_POLYGON_ENDINGS)]
