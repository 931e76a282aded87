"""What the scene options add to a scene, as one value. Every command applies it in the same way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from landcover.config.sections import SceneSettings
from landcover.core.scene import Scene
from landcover.errors import InputError, Option
from landcover.io.scenes.bands import NO_QUALITY_BAND
from landcover.io.scenes.chunks import keep_two_dates
from landcover.io.scenes.discovery.files import Location, absolute
from landcover.io.scenes.opening import open_input
from landcover.io.study_area import StudyArea, area_files, outline_digest

if TYPE_CHECKING:
    from landcover.io.scenes.user_mask import CloudMask

_SURROUNDINGS = 256  # pixels
OtherScene: TypeAlias = tuple[Location, ...] | Scene  # its paths, or an array that is open already


class Supplement(NamedTuple):
    """What a batch must know of one: it spares its files, and redoes the maps when any of this changes."""

    role: str
    files: tuple[Path, ...]
    array: Scene | None  # if it is in memory, and so may differ from its files
    places: tuple[Location, ...] = ()

    @classmethod
    def of(cls, role: str, given: object, opened: Scene) -> Supplement:
        places = given if isinstance(given, tuple) else ()
        return cls(role, opened.files, opened if isinstance(given, Scene) else None, places)


@dataclass(frozen=True)
class Supplements:
    """It holds paths and no open file, so a batch can send it to its workers."""

    mask: StudyArea | Scene | CloudMask | None = None
    donors: tuple[OtherScene, ...] = ()  # the dates to fill from
    dates: tuple[OtherScene, ...] = ()
    layers: Mapping[str, Path | Scene] = field(default_factory=dict)

    def add_to(self, scene: Scene, settings: SceneSettings, one_of_many: bool = False) -> Scene:
        """`scene` with these, and with their files among its own. A layer may miss it only if it is `one_of_many`."""
        is_cropped = scene.area is not None
        if self.mask:
            from landcover.io.scenes.user_mask import apply_mask, open_mask

            scene = apply_mask(scene, open_mask(self.mask))
            scene = replace(
                scene, notes=tuple(note for note in scene.notes if note != NO_QUALITY_BAND)
            )
        if self.donors:
            scene = _filled(
                scene, [open_other(donor, settings) for donor in self.donors], is_cropped
            )
        if self.dates or self.layers:
            from landcover.io.scenes.layers import stack

            scene = stack(
                scene, [open_other(date, settings) for date in self.dates], self.layers, one_of_many
            )
        return scene

    def absolute(self) -> Supplements:
        """For workers, which may have another working folder."""
        layers = {
            name: layer.absolute() if isinstance(layer, Path) else layer
            for name, layer in self.layers.items()
        }
        mask = self.mask.absolute() if isinstance(self.mask, Path) else self.mask
        return Supplements(
            mask, tuple(map(_absolute, self.donors)), tuple(map(_absolute, self.dates)), layers
        )

    def opened(self, settings: SceneSettings) -> Supplements:
        """For adding to many scenes, so that an archive is unpacked and a mask is read through only once."""
        from landcover.io.scenes.user_mask import open_mask

        donors, dates = (
            tuple(open_other(one, settings) for one in some) for some in (self.donors, self.dates)
        )
        return Supplements(self.mask and open_mask(self.mask), donors, dates, self.layers)

    def each(self, settings: SceneSettings) -> Iterator[Supplement]:
        """In order. Opening them also shows a mistake before any work starts."""
        from landcover.io.scenes.layers import open_extra
        from landcover.io.scenes.user_mask import CloudMask, open_mask

        if isinstance(mask := self.mask and open_mask(self.mask), CloudMask):
            yield Supplement.of("mask", self.mask, mask.statuses)
        elif mask:
            yield Supplement(f"mask {outline_digest(mask)}", tuple(area_files(mask)), None)
        for donor in self.donors:
            yield Supplement.of("donor", donor, open_other(donor, settings))
        for date in self.dates:
            yield Supplement.of("date", date, open_other(date, settings))
        for name, layer in self.layers.items():
            yield Supplement.of(f"layer {name}", layer, open_extra(name, layer))


def open_other(other: OtherScene, settings: SceneSettings) -> Scene:
    """A scene that supplements the main one. The names given for the main one's bands hold only if they suit it."""
    if isinstance(other, Scene):
        return other
    try:
        return open_input(other, settings)
    except InputError as error:
        if not settings.bands or not any(
            isinstance(part, Option) for part in getattr(error.message, "parts", ())
        ):
            raise
        return open_input(other, settings.model_copy(update={"bands": None}))


def _filled(scene: Scene, others: Sequence[Scene], is_cropped: bool) -> Scene:
    """A study area is filled with its surroundings, which also serve to compare the dates."""
    from landcover.io.scenes.aligning import align, footprint, shows_any, why_unseen
    from landcover.series.filling import Donor, fill

    keep_two_dates()
    extent, donors = scene.grid.window.pad(_SURROUNDINGS * is_cropped), []
    for other in others:
        scene, aligned = (
            replace(scene, files=(*scene.files, *other.files)),
            align(other, scene.grid),
        )
        if shows_any(aligned, other.grid, scene):
            donors.append(
                Donor(
                    aligned,
                    footprint(other.grid, scene.grid[extent]).shift(extent.top, extent.left),
                )
            )
        else:
            scene = scene.with_notes(
                f"The date {other.name} {why_unseen(other, scene)} the scene, so it fills nothing."
            )
    return fill(scene, donors, extent)


def _absolute(other: OtherScene) -> OtherScene:
    return other if isinstance(other, Scene) else absolute(other)
