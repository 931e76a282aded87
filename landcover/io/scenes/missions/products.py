"""What the missions share in describing a product."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import InputError, Option
from landcover.io.scenes.bands import NO_QUALITY_BAND, Band, Names
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.offset_evidence import OffsetQuestion


@dataclass(frozen=True)
class Calibrated:
    """Bands with the scales and offsets that a mission's rules give them."""

    bands: dict[str, Band]
    units: str | None = "reflectance"
    level: str | None = None
    sensor: str | None = None
    notes: tuple[str, ...] = ()
    offset_question: OffsetQuestion | None = None

    def describe(self, name: str, masks: Sequence[Band]) -> SceneDescription:
        """Describe the scene of these bands and `masks`."""
        description = SceneDescription.of(name, self.bands, masks)
        description = replace(description, notes=self.notes, offset_question=self.offset_question)
        return description.with_metadata(units=self.units, sensor=self.sensor, level=self.level)


def choose_bands(
    product: object, offered: Collection[str], names: Names, usual: Names
) -> tuple[list[str], list[str]]:
    """Return the bands to read from a product, and notes on those that it lacks.

    They are those in `names`, which the user gave, or else the `usual` ones that are `offered`.
    """
    if names:
        wanted = [name for name in names if name]
        absent = [name for name in wanted if name not in offered]
    else:
        wanted = [name for name in usual if name and name in offered]
        absent = [name for name in REFLECTIVE_BANDS if name not in offered]
    if (names and absent) or set(wanted).isdisjoint(REFLECTIVE_BANDS):
        raise InputError(
            f"{product} has no band file for {', '.join(absent)}; "
            f"it has {', '.join(offered) or 'none'}. Keep the product's files together, "
            f"and name in {Option('bands')} only those that are there."
        )
    if not absent:
        return wanted, []
    note = f"There is no file for {', '.join(absent)}, so the features that need it are left out."
    return wanted, [note]


def product_description(
    name: str,
    calibrated: Calibrated,
    quality: Sequence[Band],
    mask_clouds: bool,
    notes: Sequence[str],
) -> SceneDescription:
    """Describe a product. `quality` holds its quality band, if it has one."""
    description = calibrated.describe(name, quality if mask_clouds else []).with_notes(*notes)
    if mask_clouds and not quality:
        return description.with_notes(NO_QUALITY_BAND)
    return description
