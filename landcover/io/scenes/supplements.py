"""From a scene and the options `--mask`, `--fill-from`, `--with` and `--extra` to a series."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from landcover.config.sections import SceneSettings
from landcover.core.band_names import MAX_DATES, MAX_LAYERS, count_dates
from landcover.core.scene import Scene
from landcover.errors import InputError, Option
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.describing import describe
from landcover.io.scenes.discovery.files import Location, absolute
from landcover.io.scenes.opening import open_together
from landcover.io.scenes.prepared_stacks import as_series
from landcover.io.scenes.user_mask import Mask, SceneLabel, common_masks, masks_of_date
from landcover.io.study_area import area_files, outline_digest
from landcover.series.series import Series

OtherScene: TypeAlias = tuple[Location, ...] | Scene  # its paths, or a scene that is open already


class Supplement(NamedTuple):
    """One mask, date or layer. A batch spares its files, and redoes its maps if it changes."""

    role: str
    files: tuple[Path, ...]
    array: Scene | None  # if it is in memory, and so may differ from its files
    places: tuple[Location, ...] = ()

    @classmethod
    def of(cls, role: str, given: object, opened: Scene) -> Supplement:
        if isinstance(given, Scene):
            return cls(role, opened.files, array=opened)
        places = given if isinstance(given, tuple) else ()
        return cls(role, opened.files, array=None, places=places)


@dataclass(frozen=True)
class Supplements:
    """What the options add to every scene of a run. It can be sent to a batch's workers.

    Attributes:
        donors: The dates to fill from.
        dates: The dates to stack with the scene.
        layers: The layers by their names.
    """

    masks: tuple[Mask, ...] = ()
    donors: tuple[OtherScene, ...] = ()
    dates: tuple[OtherScene, ...] = ()
    layers: Mapping[str, Path | Scene] = field(default_factory=dict)

    def series(self, scene: Scene, settings: SceneSettings, one_of_many: bool = False) -> Series:
        """Return `scene`, masked and filled, with the other dates and the layers on its grid.

        A layer may miss the scene only if that is `one_of_many`.
        """
        if not (self.masks or self.donors or self.dates or self.layers):
            return as_series(scene)
        # These modules and their kernels are loaded only when needed, to keep start-up short.
        from landcover.io.scenes.joining import filled_from, with_date, with_layer
        from landcover.io.scenes.layers import open_extra

        if scene.parts:
            scene = replace(scene, parts=())  # an array from `open_scene`, which is complete
        series = as_series(scene)
        _, donors, others = self._open_dates(settings)
        _check_limits(scene, len(others), len(self.layers))

        labels = [SceneLabel.of(date) for date in (*series.scenes, *donors, *others)]
        first, *stored = series.scenes
        first = self._masked(first, settings, common_masks(self.masks, labels))
        stored = [self._masked(date, settings) for date in stored]
        if donors:
            masked = [self._masked(_first_date(donor), settings) for donor in donors]
            first = filled_from(first, masked, is_cropped=scene.area is not None)

        series = replace(series, scenes=(first, *stored))
        for name, layer in self.layers.items():
            series = with_layer(series, open_extra(name, layer), one_of_many)
        for other in others:
            series = with_date(series, self._masked(_first_date(other), settings))
        return series

    def add_to(self, scene: Scene, settings: SceneSettings, one_of_many: bool = False) -> Scene:
        """Return the stack of `series`, which is what a model reads."""
        return self.series(scene, settings, one_of_many).stacked()

    def for_run(self, inputs: Iterable[SceneLabel]) -> Supplements:
        """Return them for a run on several inputs. A mask of one's date is not for the others."""
        if not any(mask.is_raster for mask in self.masks):
            return self  # and `inputs`, which may have to open files, is not run through
        labels = set(inputs)
        masks = [replace(mask, is_paired=any(map(mask.goes_with, labels))) for mask in self.masks]
        return replace(self, masks=tuple(masks))

    def absolute(self) -> Supplements:
        """Return them with absolute paths, for workers that have another working folder."""
        masks = tuple(
            Mask(mask.source.absolute(), mask.is_from_folder, mask.is_paired)
            if isinstance(mask.source, Path)
            else mask
            for mask in self.masks
        )
        layers = {
            name: layer.absolute() if isinstance(layer, Path) else layer
            for name, layer in self.layers.items()
        }
        donors = tuple(map(_absolute, self.donors))
        dates = tuple(map(_absolute, self.dates))
        return replace(self, masks=masks, donors=donors, dates=dates, layers=layers)

    def opened(self, settings: SceneSettings) -> Supplements:
        """Return them with the dates and layers open, so that many scenes share that work."""
        from landcover.io.scenes.layers import open_extra

        _, donors, dates = self._open_dates(settings)
        layers = {name: open_extra(name, layer) for name, layer in self.layers.items()}
        return replace(self, donors=donors, dates=dates, layers=layers)

    def opened_with(
        self, places: Sequence[Location], settings: SceneSettings
    ) -> tuple[Scene, Supplements]:
        """Open the main scene and the other dates together, so that they share what is inferred."""
        [scene], donors, dates = self._open_dates(settings, describe(places, settings))
        return scene, replace(self, donors=donors, dates=dates)

    def each(self, settings: SceneSettings) -> Iterator[Supplement]:
        """Yield those that the run uses. Opening them shows a mistake before any work starts."""
        from landcover.io.scenes.layers import open_extra

        _, donors, dates = self._open_dates(settings)
        labels = [SceneLabel.of(date) for date in (*donors, *dates)]
        # The inputs are not among the labels, and any of them may lack a mask of its own.
        common = common_masks(self.masks, [*labels, SceneLabel("", None)])
        for mask in self.masks:
            if not mask.is_raster:
                assert not isinstance(mask.source, Scene)
                role = f"mask {outline_digest(mask.source)}"
                yield Supplement(role, tuple(area_files(mask.source)), array=None)
            elif mask.is_paired or mask in common or any(map(mask.goes_with, labels)):
                yield Supplement.of("mask", mask.source, mask.statuses(settings.cloud_values))
        for given, donor in zip(self.donors, donors, strict=True):
            yield Supplement.of("donor", given, donor)
        for given, date in zip(self.dates, dates, strict=True):
            yield Supplement.of("date", given, date)
        for name, layer in self.layers.items():
            yield Supplement.of(f"layer {name}", layer, open_extra(name, layer))

    def _open_dates(
        self, settings: SceneSettings, *main: SceneDescription
    ) -> tuple[tuple[Scene, ...], tuple[Scene, ...], tuple[Scene, ...]]:
        """Return any `main` scene, the donors and the dates, with one answer to each doubt."""
        others = [_describe_other(other, settings) for other in (*self.donors, *self.dates)]
        scenes = tuple(open_together([*main, *others]))
        first_date = len(main) + len(self.donors)
        return scenes[: len(main)], scenes[len(main) : first_date], scenes[first_date:]

    def _masked(self, scene: Scene, settings: SceneSettings, common: Sequence[Mask] = ()) -> Scene:
        """Apply the masks of the scene's date, and the `common` ones."""
        from landcover.io.scenes.masking import apply_masks

        masks = [*masks_of_date(self.masks, SceneLabel.of(scene)), *common]
        if any(mask.has_date for mask in self.masks) and not any(mask.is_raster for mask in masks):
            scene = scene.with_notes(f"No mask has the date of {scene.name}.")
        return apply_masks(scene, masks, settings.cloud_values)


def _describe_other(other: OtherScene, settings: SceneSettings) -> SceneDescription | Scene:
    """Describe another date. The names for the main scene's bands hold only if they suit it."""
    if isinstance(other, Scene):
        return other
    try:
        return describe(other, settings)
    except InputError as error:
        names_an_option = any(isinstance(part, Option) for part in error.message.parts)
        if not (settings.bands and names_an_option):
            raise
        return describe(other, settings.model_copy(update={"bands": None}))


def _first_date(scene: Scene) -> Scene:
    return as_series(scene).scenes[0]


def _check_limits(scene: Scene, other_dates: int, layers: int) -> None:
    dates = count_dates(scene.bands)
    if dates + other_dates > MAX_DATES or layers > MAX_LAYERS:
        raise InputError(
            f"The limits are {MAX_DATES} dates in all and {MAX_LAYERS} layers. Leave some out."
        )
    if other_dates and dates > 1:
        raise InputError(
            f"{scene.name} holds several dates already. "
            f"Give each as its own scene in {Option('with_')}."
        )


def _absolute(other: OtherScene) -> OtherScene:
    return other if isinstance(other, Scene) else absolute(other)
