"""What the scene options add to a scene, as one value. Every command applies it in the same way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from landcover.config.sections import SceneSettings
from landcover.core.scene import Scene
from landcover.errors import InputError, Option
from landcover.io.scenes.finding import open_scene

OtherScene: TypeAlias = tuple[Path, ...] | Scene  # its paths, or an array that is open already


class Supplement(NamedTuple):
    """What a batch must know of one: it spares its files, and redoes the maps when any of this changes."""

    role: str
    files: tuple[Path, ...]
    array: Scene | None  # if it is in memory, and so may differ from its files

    @classmethod
    def of(cls, role: str, given: object, opened: Scene) -> Supplement:
        return cls(role, opened.files, opened if isinstance(given, Scene) else None)


@dataclass(frozen=True)
class Supplements:
    """It holds paths and no open file, so a batch can send it to its workers."""

    dates: tuple[OtherScene, ...] = ()
    layers: Mapping[str, Path | Scene] = field(default_factory=dict)

    def add_to(self, scene: Scene, settings: SceneSettings, one_of_many: bool = False) -> Scene:
        """`scene` with these, and with their files among its own. A layer may miss it only if it is `one_of_many`."""
        if self.dates or self.layers:
            from landcover.io.scenes.layers import stack

            scene = stack(scene, [open_other(date, settings) for date in self.dates], self.layers, one_of_many)
        return scene

    def absolute(self) -> Supplements:
        """For workers, which may have another working folder."""
        layers = {name: layer.absolute() if isinstance(layer, Path) else layer for name, layer in self.layers.items()}
        return replace(self, dates=tuple(map(_absolute, self.dates)), layers=layers)

    def each(self, settings: SceneSettings) -> Iterator[Supplement]:
        """In order. Opening them also shows a mistake before any work starts."""
        from landcover.io.scenes.layers import open_extra

        for date in self.dates:
            yield Supplement.of("date", date, open_other(date, settings))
        for name, layer in self.layers.items():
            yield Supplement.of(f"layer {name}", layer, open_extra(name, layer))


def open_other(other: OtherScene, settings: SceneSettings) -> Scene:
    """A scene that supplements the main one. The names given for the main one's bands hold only if they suit it."""
    if isinstance(other, Scene):
        return other
    try:
        return open_scene(other, settings)
    except InputError as error:
        if not settings.bands or not any(isinstance(part, Option) for part in getattr(error.message, "parts", ())):
            raise
        return open_scene(other, settings.model_copy(update={"bands": None}))


def _absolute(other: OtherScene) -> OtherScene:
    return other if isinstance(other, Scene) else tuple(path.absolute() for path in other)
