"""From bands with labels to a description: their roles, their masks and their units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import NO_QUALITY_BAND, Band, Names, reflective_of
from landcover.io.scenes.description import SceneDescription, read_period, read_sun
from landcover.io.scenes.discovery.band_names import USUAL_EXTRAS, Naming
from landcover.io.scenes.missions import landsat_quality, registry
from landcover.io.scenes.missions.products import Calibrated
from landcover.io.scenes.reading.sampling import SPREAD_OUT, sample_numbers

SENSOR_TAGS = (
    "spacecraft_name",
    "spacecraft_id",
    "platform",
    "sensor",
    "product_uri",
    "processing_baseline",
)

_LOWEST_MARKER = -9999  # no known band measures this or less, so it is fill even with no tag
# Ground is never exactly 0 in this many bands at once.
_BANDS_THAT_SHOW_FILL = 3


@dataclass(frozen=True)
class LabelledBands:
    """The bands of a stack, an array or a set of files, with all that may say what they are."""

    place: str  # for messages
    bands: Sequence[Band]
    labels: Sequence[str]  # one for each band, which may be empty
    file_names: Sequence[str]
    tags: Mapping[str, str] = field(default_factory=dict)
    data_masks: Sequence[Band] = ()  # they are 0 where there is no data
    folder_name: str | None = None  # only if each band is a file

    @property
    def sensor_tags(self) -> dict[str, str]:
        return {key: value for key, value in self.tags.items() if key.lower() in SENSOR_TAGS}

    @property
    def is_prepared(self) -> bool:
        """Whether landcover wrote these bands, which are then converted and masked already."""
        return any(tag.startswith("LANDCOVER_") for tag in self.tags)

    @property
    def sensor(self) -> str | None:
        """The sensor that the tags or the names state."""
        return (
            self.tags.get("LANDCOVER_SENSOR")
            or registry.sensor_named([*self.file_names, *self.labels])
            or registry.sensor_named([*self.sensor_tags.values(), self.folder_name or ""])
        )


def describe_labelled(
    name: str, stack: LabelledBands, given: Names, mask_clouds: bool
) -> SceneDescription:
    """Describe the scene called `name`. `given` holds the names of `--bands`, if any."""
    wavelengths = [
        band.wavelength or band_labels.nanometres(label, {})
        for band, label in zip(stack.bands, stack.labels, strict=True)
    ]
    are_files = stack.folder_name is not None
    naming = Naming(stack.place, stack.labels, wavelengths, stack.sensor, are_files)
    roles = naming.choose(given, keep_extras=stack.is_prepared)
    sensor = stack.sensor or registry.sensor_named([naming.numbering])

    bands = {}
    data_masks = list(stack.data_masks)
    quality_bands = []
    for role, label, band in zip(roles, stack.labels, stack.bands, strict=True):
        if band in stack.data_masks:
            continue
        if role and registry.quality_rule(role):
            quality_bands.append((role, band))
            continue
        if role:
            bands[role] = band
        elif band_labels.is_data_mask(label):
            data_masks.append(band)
        if registry.quality_rule(label):
            quality_bands.append((label, band))
    bands = _with_fill_rules(bands)

    masks = [replace(band, floor=0, nodata=None) for band in data_masks]
    cloud_notes: list[str] = []
    if mask_clouds and quality_bands:
        usable, cloud_notes = read_quality_bands(quality_bands, bands, sensor)
        masks += usable
    elif mask_clouds and not stack.is_prepared:
        cloud_notes = [NO_QUALITY_BAND]

    calibrated = _calibrate(name, stack, bands, sensor, masks)
    description = calibrated.describe(name, masks)
    description = replace(description, notes=(*naming.notes, *calibrated.notes, *cloud_notes))
    tags = stack.tags
    return description.with_metadata(
        sensor=tags.get("LANDCOVER_SENSOR") or calibrated.sensor,
        level=tags.get("LANDCOVER_LEVEL") or calibrated.level,
        date=tags.get("LANDCOVER_DATE") or None,
        period=read_period(tags.get("LANDCOVER_PERIOD")),
        sun=read_sun(tags.get("LANDCOVER_SUN_ELEVATION"), tags.get("LANDCOVER_SUN_AZIMUTH")),
    )


def _calibrate(
    name: str,
    stack: LabelledBands,
    bands: dict[str, Band],
    sensor: str | None,
    masks: Sequence[Band],
) -> Calibrated:
    calibrated = Calibrated(bands, units=None)
    reflective = reflective_of(bands)
    if not reflective:
        return calibrated  # an index
    if not stack.is_prepared:
        tags = [f"{key}={value}" for key, value in stack.sensor_tags.items()]
        clues = [name, *(band.source.name for band in stack.bands), *stack.labels, *tags]
        calibrated = registry.calibrate(bands, sensor, " ".join(clues).lower(), masks) or calibrated
    bands_say_so = all(band.is_reflectance for band in reflective.values())
    if bands_say_so or stack.tags.get("LANDCOVER_UNITS") == "reflectance":
        return replace(calibrated, units="reflectance")
    return calibrated


def read_quality_bands(
    labelled: Sequence[tuple[str, Band]], bands: Mapping[str, Band], sensor: str | None
) -> tuple[list[Band], list[str]]:
    """Return the quality bands that can mask cloud, each with its rule, and notes on doubts."""
    usable = []
    notes = []
    # With a reflective band in the sample, no fill is sampled.
    ground = dict(list(reflective_of(bands).items())[:1])
    for label, band in labelled:
        unmasked = replace(band, nodata=None, floor=-1)
        sample = sample_numbers({**ground, "quality": unmasked}, SPREAD_OUT)[-1]
        rule = registry.quality_rule(label, sample, sensor)
        if rule is None:
            notes.append(
                f"{label} was averaged or scaled, and no longer holds its codes, so it was not "
                "used to mask cloud. Mask each image before making a composite."
            )
            continue
        usable.append(replace(band, quality=rule))
        if rule is landsat_quality.fmask_of_either_coding:
            notes.append(
                f"{label} does not show whether its classes count from 0 or from 1, so 2, 3 and 4 "
                "are all masked, and any snow with them. Name the band cfmask or oa_fmask to say."
            )
    return usable, notes


def _with_fill_rules(bands: Mapping[str, Band]) -> dict[str, Band]:
    zeros_show_fill = len(reflective_of(bands)) >= _BANDS_THAT_SHOW_FILL
    ruled = {}
    for name, band in bands.items():
        if name in ("elevation", "slope") and band.nodata == 0:
            # A stack has one tag for all its bands, and here 0 is sea level or flat ground.
            band = replace(band, nodata=None)
        if name in (*REFLECTIVE_BANDS, *RED_EDGE_BANDS, *USUAL_EXTRAS):
            band = replace(band, floor=_LOWEST_MARKER)
        if band.nodata is not None and not zeros_show_fill:
            band = replace(band, blank=None)
        ruled[name] = band
    return ruled
