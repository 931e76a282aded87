"""`landcover assist`: quick answers for a program in which labels are drawn.

Starting takes a second, which is too long for a patch that follows the cursor. So this command
stays running. It reads one question on each line, as JSON, and prints one answer on each line.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from landcover.errors import InputError, LandcoverError

if TYPE_CHECKING:
    from landcover.workflows.patches import PatchFinder

_NATURAL_BANDS = ("red", "green", "blue")


@click.command(hidden=True)
def assist() -> None:
    """Answer questions on standard input until it closes. docs/plugin.md lists them."""
    from landcover.cli.events import emit

    assistant = _Assistant()
    answerers: dict[str, Any] = {
        "scene": assistant.open_scene,
        "patch": assistant.find_patch,
        "colours": _choose_colours,
    }
    for line in sys.stdin:
        try:
            question = json.loads(line)
            kind = question.pop("ask")
            emit(kind, **answerers[kind](**question))
        except LandcoverError as error:
            emit("error", text=error.message)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            emit("error", text=f"The question cannot be answered: {error!r}")


class _Assistant:
    """Keeps the scene that was last opened."""

    def __init__(self) -> None:
        self._finder: PatchFinder | None = None

    def open_scene(
        self, path: str, bands: str = "", config: str = "", settings: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """Return the scene's notes, and the file's bands for natural and for false colour."""
        from landcover.api.call import Call
        from landcover.api.inputs import as_locations, optional_path
        from landcover.config import load_config, parse_assignments, shorthand_settings
        from landcover.core.false_colour import SWIR_BANDS, shown_bands
        from landcover.core.summary import Detail
        from landcover.io.scenes.discovery.describing import describe
        from landcover.workflows.patches import PatchFinder

        self._finder = None
        overrides = parse_assignments(settings) | shorthand_settings({"bands": bands or None})
        config_file: Path | None = optional_path(config or None)
        with Call({"config": load_config(config_file, overrides)}) as call:
            scene = call.scene(path)
            stored = describe(as_locations(path), call.config.scene).bands
        self._finder = PatchFinder(scene, call.config)

        natural = None
        if set(_NATURAL_BANDS) <= set(stored):
            natural = [stored[name].index for name in _NATURAL_BANDS]
        return {
            "natural": natural,
            "false": [stored[name].index for name in shown_bands(tuple(stored), SWIR_BANDS)],
            "notes": [note for note in scene.notes if not isinstance(note, Detail)],
        }

    def find_patch(self, x: float, y: float) -> dict[str, Any]:
        """Return the rings of the patch at a point."""
        if self._finder is None:
            raise InputError("No scene is open.")
        return {"rings": self._finder.rings_at(x, y)}


def _choose_colours(names: list[str], taken: list[str]) -> dict[str, Any]:
    from landcover.core.legend import default_colours

    return {"colours": default_colours(names, taken)}
