"""What every function of the API does first: read the settings, and open the inputs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypedDict

from landcover.api.inputs import (
    AreaLike,
    LabelsLike,
    MasksLike,
    PathLike,
    SceneLike,
    as_area,
    as_label_source,
    as_layer,
    as_list,
    as_masks,
    as_path,
    only_paths,
    optional_path,
    series_inputs,
)
from landcover.config import Config, load_config, shorthand_settings
from landcover.core import progress
from landcover.errors import ConfigError, InputError, NetworkError, SeriesLimitError
from landcover.io.outputs import one_run

if TYPE_CHECKING:
    from xarray import DataArray

    from landcover.core.scene import Scene
    from landcover.io.labels.reading import Labels
    from landcover.io.scenes.supplements import OtherScene, Supplements
    from landcover.io.study_area import StudyArea
    from landcover.series.period import Period
    from landcover.series.series import Series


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

    def series(self, source: SceneLike) -> Series:
        """Open a scene with its masks, its other dates and its layers.

        If `source` fails to open as one scene but holds several dates, it is opened as by
        `time_series`. Otherwise the first error stands.
        """
        from landcover.io.scenes.opening import crop_to_area

        supplements = self.supplements()
        area = as_area(self._options.get("area"))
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
            try:
                found = find_dates(series_inputs(source), settings, supplements, Period())
            except SeriesLimitError:
                raise
            except InputError:
                raise error from error.__cause__
            if not found.are_several_dates:
                raise
            return open_dates(found, settings, supplements, area, Period(), self.config.workers)
        return supplements.series(scene, self.config.scene)

    def time_series(self, source: SceneLike | Sequence[SceneLike], period: Period) -> Series:
        """Open the dates within `period` as a series, with their masks and any layers."""
        from landcover.io.scenes.dates import open_dates

        area = as_area(self._options.get("area"))
        inputs = series_inputs(source)
        settings = self.config.scene
        return open_dates(inputs, settings, self.supplements(), area, period, self.config.workers)

    def dates(
        self, sources: Sequence[SceneLike], mask: MasksLike | None, area: AreaLike | None
    ) -> list[Scene]:
        """Open the dates of a change map, each with its masks. `area` crops the first."""
        from landcover.io.scenes.masking import apply_masks
        from landcover.io.scenes.user_mask import SceneLabel, masks_of_dates

        first, *later = sources
        scenes = [self._opened(first, as_area(area))]
        scenes += [self._opened(source, None) for source in later]
        masks_by_scene = masks_of_dates(as_masks(mask), [SceneLabel.of(scene) for scene in scenes])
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

        area = as_area(self._options.get("area"))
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
            masks=as_masks(self._options.get("mask")),
            donors=self._other_scenes("fill_from"),
            dates=self._other_scenes("with_"),
            layers={str(name): as_layer(layer) for name, layer in layers.items()},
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

    def labels(self, source: LabelsLike, min_classes: int = 2) -> Labels:
        """Read labels, which must have at least `min_classes` classes."""
        from landcover.io.labels.reading import read_labels

        return read_labels(
            as_label_source(source), self.config.labels, self.config.legend, min_classes=min_classes
        )


def _first_date(scene: Scene) -> Scene:
    """Give the first date of a stack, with a note if it has others. Any other scene stays whole."""
    from landcover.io.scenes.prepared_stacks import as_series

    first, *others = as_series(scene).scenes
    if not others:
        return first
    return first.with_notes(
        f"{scene.name} holds {1 + len(others)} dates or seasons, and only the first is compared."
    )


def _config_of(options: Mapping[str, Any]) -> Config:
    given = options.get("config")
    keywords = shorthand_settings(options)
    if isinstance(given, Config):
        if not keywords:
            return given
        given = given.model_dump(exclude_unset=True)
    if not isinstance(given, Mapping):
        return load_config(optional_path(given), keywords)
    return load_config(None, {**given, **keywords})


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
