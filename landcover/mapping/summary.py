"""What a finished map holds, and the notes and warnings about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from landcover.assessment.areas import ClassAreas, obscured_json
from landcover.config import CHOSEN_FOR_EACH_MAP, TRAINING_SECTIONS, Config
from landcover.core.legend import Legend
from landcover.core.names import counted, listed
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.core.stripes import is_striped
from landcover.errors import Message, Option
from landcover.io.maps.class_map import MapInfo
from landcover.mapping.classified_tile import TileCounts
from landcover.matching.scene_match import matches_json
from landcover.model import Model

# The shares of a map from which unfamiliar pixels get a note, and a warning.
_UNFAMILIAR_NOTED = 0.01
_UNFAMILIAR_WARNED = 0.1


@dataclass(frozen=True, eq=False)
class Mapped:
    """What a map holds."""

    info: MapInfo
    areas: ClassAreas
    obscured: ClassAreas  # the unmapped land that is cloud or gaps, by the reasons of OBSCURED
    objects: int
    unfamiliar_share: float  # of the mapped pixels
    filled_pixels: int  # from other dates
    predicted_pixels: int  # that some date or layer lacks
    matches: list[dict[str, Any]]  # one for each date that was matched to another image
    notes: list[str]
    warnings: list[str]
    timings: Timings

    @property
    def legend(self) -> Legend:
        return self.info.legend

    def to_json(self) -> dict[str, Any]:
        return {
            "objects": self.objects,
            "unfamiliar_share": self.unfamiliar_share,
            "filled_pixels": self.filled_pixels,
            "predicted_pixels": self.predicted_pixels,
            "matches": self.matches,
            "areas": self.areas.to_json(self.legend),
            **obscured_json(self.obscured),
            "notes": self.notes,
            "warnings": self.warnings,
            "timings": self.timings,
        }


def summarise(
    scene: Scene, model: Model, config: Config, info: MapInfo, counts: TileCounts, timings: Timings
) -> Mapped:
    """Describe a map from the `counts` of all its tiles. It has at least one mapped pixel."""
    mapped_pixels = int(counts.areas.pixels.sum())
    notes = list(scene.notes)
    warnings = [*_unused_settings(model, config), *model.warnings_for(scene)]
    warnings += scene.warnings_on_reading()

    if scene.is_filled:
        notes.append(
            f"Filled from another date: {counted(counts.filled_pixels, 'pixel')}, "
            f"{counts.filled_pixels / mapped_pixels:.1%} of the map."
        )
    if counts.predicted_pixels:
        notes.append(
            f"A date or a layer lacks {counts.predicted_pixels / mapped_pixels:.1%} of the map. "
            "Its values there are predicted, which the confidence marks."
        )

    if is_striped(counts.stripe_pixels, counts.imaged_pixels):
        striped_share = counts.stripe_pixels / (counts.stripe_pixels + counts.imaged_pixels)
        stripes = f"The scene has SLC-off stripes, over {striped_share:.1%} of it."
        if config.map.fill_gaps:
            notes.append(f"{stripes} They took their classes from both sides.")
        else:
            remedy = f"{Option('fill_gaps', True)} gives them a class."
            warnings.append(Message(f"{stripes} They stay no-data in the map; {remedy}"))

    unfamiliar_share = counts.unfamiliar_pixels / mapped_pixels
    unfamiliar = (
        f"{unfamiliar_share:.1%} of the map is unfamiliar: unlike anything that the model saw in "
        "training. Its classes there are guesses, and its confidence is lowered."
    )
    if unfamiliar_share >= _UNFAMILIAR_WARNED:
        warnings.append(unfamiliar)
    elif unfamiliar_share >= _UNFAMILIAR_NOTED:
        notes.append(unfamiliar)

    return Mapped(
        info=info,
        areas=counts.areas,
        obscured=counts.obscured,
        objects=counts.objects,
        unfamiliar_share=unfamiliar_share,
        filled_pixels=counts.filled_pixels,
        predicted_pixels=counts.predicted_pixels,
        matches=matches_json(scene),
        notes=notes,
        warnings=warnings + absent_classes(model, counts.areas),
        timings=timings,
    )


def absent_classes(model: Model, areas: ClassAreas, ignored: Sequence[str] = ()) -> list[str]:
    """Return a warning if the map lacks a class of the model, other than the `ignored` ones."""
    names = model.legend.names
    absent = [
        names[index]
        for index in model.classifier.classes
        if not areas.pixels[index] and names[index] not in ignored
    ]
    if not absent:
        return []
    return [
        f"The model was trained on {listed(absent)}, which the map lacks. "
        "If it is there, label more of it."
    ]


def _unused_settings(model: Model, config: Config) -> list[str]:
    """Return a warning if settings were given that only training uses."""
    given = config.model_dump(exclude_unset=True)
    trained = model.record.get("settings", {})
    names = []
    for section in TRAINING_SECTIONS:
        for key, value in given.get(section, {}).items():
            trained_value = trained.get(section, {}).get(key)
            if key not in CHOSEN_FOR_EACH_MAP and value not in ("auto", trained_value):
                names.append(f"{section}.{key}")
    if config.legend and config.model_dump(exclude_none=True)["legend"] != trained.get("legend"):
        names.append("legend")
    if not names:
        return []
    return [
        "A model keeps the settings that it was trained with. "
        f"To change {listed(names)}, train again."
    ]
