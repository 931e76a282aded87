"""Describing the dates in one file: a netCDF cube, or a stack with dates in its band names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import rasterio

from landcover.errors import InputError
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import Band, Names, describe_bands
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.labelled_bands import LabelledBands, describe_labelled
from landcover.io.scenes.discovery.stacks import MAX_BAND_FILES, time_dimension
from landcover.io.scenes.sources import Source, Variable
from landcover.series.dates import date_in_name


class CubeDate(NamedTuple):
    """The bands of one date in a file."""

    date: str
    bands: LabelledBands

    def describe(self, given: Names, mask_clouds: bool) -> SceneDescription:
        """Describe its scene. `given` holds the names of `--bands` for one date, if any."""
        source = self.bands.bands[0].source
        names = given or index_names(self.bands.labels, source.path.name)
        name = f"{self.date} in {source.path.name}"
        description = describe_labelled(name, self.bands, names, mask_clouds)
        return description.with_metadata(date=self.date, period=None)


class _Layer(NamedTuple):
    date: str
    step: str  # tells two scenes of one date apart
    label: str
    band: Band


@dataclass(frozen=True)
class _WithAnyAxes(Source):
    """A netCDF file or variable whose x and y count even with no attributes, as xarray saves them.

    GDAL would otherwise read it with no place, and upside down.
    """

    plain: Source

    @contextmanager
    def open(self) -> Iterator[Any]:
        any_axes = rasterio.Env(GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS="YES")
        with any_axes, self.plain.open() as dataset:
            yield dataset


def dates_in(source: Source) -> list[CubeDate]:
    """Return the dates of a cube. A file that is one scene has none."""
    if source.name.lower().endswith(".nc"):
        source = _WithAnyAxes(source.path, source)
    with source.open() as dataset:
        tags = dataset.tags()
        subdatasets = dataset.subdatasets
        descriptions = [description or "" for description in dataset.descriptions]
        layers = list(_along_time(source, dataset))
        if not layers and len(set(map(date_in_name, descriptions)) - {None}) > 1:
            layers = list(_by_names(describe_bands(source, dataset)))
    if not descriptions:
        for address in subdatasets[:MAX_BAND_FILES]:
            variable = _WithAnyAxes(source.path, Variable.of(source, address))
            with variable.open() as dataset:
                layers += _along_time(variable, dataset)

    by_step = defaultdict(list)
    for layer in layers:
        by_step[layer.date, layer.step].append(layer)
    tags = {key.removeprefix("NC_GLOBAL#"): value for key, value in tags.items()}
    dates = []
    for (date, _), members in by_step.items():
        bands = [layer.band for layer in members]
        labels = [layer.label for layer in members]
        place = f"Each date of {source}"
        dates.append(CubeDate(date, LabelledBands(place, bands, labels, [source.name], tags)))
    return dates


def index_names(labels: Sequence[str], *other_clues: str) -> Names:
    """Return names as `--bands` would give them, if a date has only indices such as NDVI.

    A single band may also be named by `other_clues`, such as the name of its file.
    """
    if any(band_labels.roles_in_words(labels)) or any(band_labels.band_numbers(labels)):
        return ()
    names = [band_labels.index_called(label) for label in labels]
    if names == [None]:
        names = [next(filter(None, map(band_labels.index_called, other_clues)), None)]
    return names if any(names) else ()


def _by_names(bands: Sequence[Band]) -> Iterator[_Layer]:
    """Group bands by the dates in their names. A date with twice the bands is two scenes."""
    by_date = defaultdict(list)
    for band in bands:
        if date := date_in_name(band.description):
            by_date[date].append(band)
    fewest = min(map(len, by_date.values()))
    for date, members in by_date.items():
        scene_size = len(members) if len(members) % fewest else fewest
        for position, band in enumerate(members):
            is_only_a_date = not band.description.strip("0123456789-_.: TXZ")
            label = "" if is_only_a_date else band.description
            yield _Layer(date, str(position // scene_size), label, band)


def _along_time(source: Source, dataset: Any) -> Iterator[_Layer]:
    """Yield the layers of a netCDF variable that has a time axis. GDAL makes each a band."""
    tags = dataset.tags()
    dimension = time_dimension(tags)
    if dimension is None:
        return
    from xarray.coding.times import decode_cf_datetime

    bands = describe_bands(source, dataset)
    band_tags = [dataset.tags(band.index) for band in bands]
    steps = [own_tags[f"NETCDF_DIM_{dimension}"] for own_tags in band_tags]
    units = tags[f"{dimension}#units"]
    try:
        times = decode_cf_datetime([*map(float, steps)], units, tags.get(f"{dimension}#calendar"))
    except (ValueError, OverflowError, ImportError) as error:
        raise InputError(
            f"Cannot read the times of {source}, which are in {units!r}. "
            "Open it with xarray, and give the array."
        ) from error
    has_band_axis = len(set(steps)) < len(steps)
    label = "" if has_band_axis else band_tags[0].get("NETCDF_VARNAME", "")
    for time, step, band in zip(times, steps, bands, strict=True):
        yield _Layer(str(time)[:10], step, label, band)
