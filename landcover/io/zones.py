"""Reading districts, and adding up a map's areas in each."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Grid, Window
from landcover.core.names import column_key, counted, find_name, listed, tidy
from landcover.core.sinks import MapTile, Sink
from landcover.errors import InputError, Message, Option
from landcover.io.maps.class_map import ClassMap
from landcover.io.study_area import area_files, describe_extents, place_polygons

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame, Series

    from landcover.core.zones import Zones, ZoneTile

MAX_ZONES = 100_000
_NAME_FIELDS = ("zone", "district", "name", "nombre", "nome", "nom")
_MOST_NAMED_OVERLAPS = 12


class ZoneSource(NamedTuple):
    features: Path | GeoDataFrame
    field: str | None = None


def read_zones(source: ZoneSource, grid: Grid) -> Zones:
    """Features of one name are one zone. Zones keep the order of the file."""
    import pandas as pd
    import shapely

    from landcover.core.zones import NO_ZONE, Runs, Zones
    from landcover.io.vectors import fields_of, read_vector

    file = source.features if isinstance(source.features, Path) else None
    title = str(file or "<zones in memory>")
    features = (
        read_vector(file, remedy="Save the zones in a file of their own.")
        if file
        else source.features
    )
    assert not isinstance(features, Path)
    texts, notes = _names(fields_of(features), source.field, title)
    numbers, found = pd.factorize(texts)
    names = found.tolist()
    if len(names) > MAX_ZONES:
        raise InputError(
            f"{title} has {len(names):,} zones, past the limit of {MAX_ZONES:,}. Keep fewer."
        )
    if NO_ZONE in names:
        raise InputError(
            f"{title} has a zone named {NO_ZONE!r}, which stands for ground outside them all. Rename it."
        )

    shapes = features.geometry.reset_index(drop=True).dropna().force_2d()
    placed = place_polygons(shapes, grid, f"the layer of zones {title}")
    polygons, zones = (
        placed.affine_transform((~grid.transform).to_shapely()).to_numpy(),
        numbers[placed.index],
    )
    order = np.lexsort((zones, np.bincount(zones, shapely.area(polygons)).round(3)[zones]))
    rings, owners = shapely.get_rings(polygons[order], return_index=True)
    corners, ring_numbers = shapely.get_coordinates(rings, return_index=True)
    runs = Runs.of(corners, ring_numbers, owners, zones[order], grid)
    on_map = np.isin(np.arange(len(names)), runs.zones[runs.ends > runs.starts])
    if not on_map.any():
        raise InputError(f"No zone of {title} covers a pixel: {describe_extents(placed, grid)}")

    warnings = []
    if missing := [names[zone] for zone in np.flatnonzero(~on_map)]:
        warnings.append(
            f"No pixel of the map lies in {counted(len(missing), 'zone')}: {listed(missing)}."
        )
    left, top, right, bottom = shapely.bounds(polygons).T
    past = (np.minimum(left, top) < -1) | (right > grid.width + 1) | (bottom > grid.height + 1)
    if cut := [names[zone] for zone in np.unique(zones[past]) if on_map[zone]]:
        notes.append(
            f"Only the part on the map is counted of {counted(len(cut), 'zone')}: {listed(cut)}."
        )
    return Zones([*names, NO_ZONE], runs, tuple(area_files(file)), notes, warnings)


def _names(fields: DataFrame, wanted: str | None, title: str) -> tuple[Series, list[str]]:
    """Each feature's zone as text, and a note on where it came from."""
    field = find_name(wanted, fields.columns) if wanted else _likeliest_field(fields)
    if wanted and field is None:
        others = f"only {listed(fields.columns)}" if len(fields.columns) else "nor any other"
        raise InputError(
            f"{title} has no field {wanted!r}, {others}. Choose one with {Option('zone_field')}."
        )
    if field is None:
        return fields.index.to_series().astype(str), [
            f"{title} has no field of names, so its zones are numbered."
        ]
    column = fields[field]
    # An empty cell turns a field of whole numbers into floats.
    texts = (
        column.convert_dtypes()
        .astype(str)
        .map(tidy)
        .where(column.notna(), "")
        .replace("", "(no name)")
    )
    note = Message(
        f"Zones are named by the field {field!r}. Choose another with {Option('zone_field')}."
    )
    return texts, [note] if not wanted and len(fields.columns) > 1 else []


def _likeliest_field(fields: DataFrame) -> str | None:
    """One called a name, or else the one that tells most features apart, text before numbers. Measures name nothing."""

    def merit(name: str) -> tuple[bool, bool, int, bool]:
        key, is_text = column_key(name), fields[name].dtype.kind == "O"
        named = any(word in key for word in _NAME_FIELDS)
        return key in _NAME_FIELDS, named and is_text, fields[name].astype(str).nunique(), is_text

    usable = [
        name
        for name in fields
        if fields[name].notna().any() and fields[name].convert_dtypes().dtype.kind != "f"
    ]
    return max(usable, key=merit, default=None)


class ZoneTally(Sink):
    """Areas by zone and class, added up in a scan: `count` runs on its threads, and returns the step that adds."""

    def __init__(self, zones: Zones, class_map: ClassMap) -> None:
        self.zones, self._map = zones, class_map
        shape = (
            len(zones.names),
            len(class_map.info.legend.classes) + 1,
        )  # unmapped ground comes first
        self.pixels, self.hectares = np.zeros(shape, np.int64), np.zeros(shape)
        self._shared_hectares = 0.0
        self._overlaps: set[tuple[int, int]] = set()

    def count(self, tile: Window, classes: np.ndarray, burnt: ZoneTile) -> Callable[[], None]:
        inside = self._map.area(tile) if self._map.area else None
        ground, width = self._map.info.grid.pixel_hectares(tile), self.pixels.shape[1]
        cells = ClassAreas.count(
            burnt.local * width + (classes + 1), inside, ground, len(burnt.present) * width
        )
        shared = burnt.shared if inside is None else burnt.shared & inside
        shared_hectares = (
            float(np.broadcast_to(ground, tile.shape)[shared].sum()) if len(burnt.overlaps) else 0.0
        )
        present, overlaps = burnt.present, burnt.overlaps.tolist() if shared_hectares else []

        def add() -> None:
            self.pixels[present] += cells.pixels.reshape(-1, width)
            self.hectares[present] += cells.hectares.reshape(-1, width)
            self._shared_hectares += shared_hectares
            self._overlaps.update(map(tuple, overlaps))

        return add

    def prepare(self, tile: MapTile) -> Callable[[], None]:
        return self.count(tile.window, tile.classes, self.zones.burn(tile.window))

    def add(self, add_counts: Callable[[], None]) -> None:
        add_counts()

    def scan(self, stage: str, workers: int | None) -> ClassAreas:
        """Count the whole map, and return its areas."""
        return self._map.scan(stage, workers, [self])

    @property
    def areas(self) -> dict[str, ClassAreas]:
        """By name, in the zones' order. The ground outside them all comes last, if there is any."""
        names = self.zones.names if self.pixels[-1].any() else self.zones.names[:-1]
        return {
            name: ClassAreas(pixels[1:], hectares[1:], int(pixels[0]), float(hectares[0]))
            for name, pixels, hectares in zip(names, self.pixels, self.hectares, strict=False)
        }

    @property
    def overlaps(self) -> list[dict[str, str]]:
        names = self.zones.names
        return [
            {"zone": names[holder], "takes_from": names[loser]}
            for holder, loser in sorted(self._overlaps)
        ]

    @property
    def warnings(self) -> list[str]:
        if not self._overlaps:
            return self.zones.warnings
        pairs = [f"{pair['zone']!r} takes from {pair['takes_from']!r}" for pair in self.overlaps]
        more = (
            f"; and {len(pairs) - _MOST_NAMED_OVERLAPS:,} more"
            if len(pairs) > _MOST_NAMED_OVERLAPS
            else ""
        )
        overlap = (
            f"Zones overlap on {self._shared_hectares:,.2f} ha, which count once, for the smaller zone: "
            f"{'; '.join(pairs[:_MOST_NAMED_OVERLAPS])}{more}."
        )
        return [*self.zones.warnings, overlap]
