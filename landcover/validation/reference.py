"""Reading the reference that a map is scored against, and pairing its classes with the map's."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from landcover.assessment.class_pairing import ClassPairing, follow_merges, is_named, pair_classes
from landcover.assessment.confusion import Confusion
from landcover.config import Config
from landcover.config.sections import LabelSettings
from landcover.core.legend import MAX_MAP_CLASSES, Legend
from landcover.core.names import column_key, find_name, listed, name_key
from landcover.errors import InputError, Option
from landcover.io.labels.reading import Labels, LabelSource, is_raster, read_labels
from landcover.io.labels.sample_points import CLASS_FIELD, ZONE_FIELD, Design, read_design
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.recoding import former_classes

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_FAR_BETTER = 0.2  # in overall accuracy


class RecordedSample(NamedTuple):
    """A sample from `landcover sample`, with all of its points, labelled or not."""

    design: Design
    points: GeoDataFrame


class Reference(NamedTuple):
    title: str  # for messages
    labels: Labels
    sample: RecordedSample | None


def read_reference(source: LabelSource, title: str, legend: Legend, config: Config) -> Reference:
    """Read points, lines, polygons or a raster. `legend` is the map's."""
    if isinstance(source, Sequence):
        return _read_several(source, title, config)
    features = None
    if isinstance(source, Path):
        if not is_raster(source) and name_key(config.labels.field) != "folder":
            from landcover.io.vectors import read_vector

            features = read_vector(source, config.labels.layer)
    elif not isinstance(source, ClassMap):
        if not source.index.is_unique:
            source = source.reset_index(drop=True)
        features = source

    settings = config.labels
    sample = None
    if features is not None and (design := read_design(features, title)):
        sample = RecordedSample(design, features)
        settings = _with_class_field(settings, features, title)
    labels = read_labels(
        source, settings, config.legend, min_classes=1, max_classes=MAX_MAP_CLASSES, against=legend
    )
    return Reference(title, labels, sample)


def _read_several(sources: LabelSource, title: str, config: Config) -> Reference:
    labels = read_labels(
        sources, config.labels, config.legend, min_classes=1, max_classes=MAX_MAP_CLASSES
    )
    for layer in labels.layers:
        name = layer.source.name
        if read_design(layer.source.features, name):
            raise InputError(
                f"{name} is a sample with a design of its own. Assess against it alone."
            )
    return Reference(title, labels, None)


def _with_class_field(settings: LabelSettings, points: GeoDataFrame, title: str) -> LabelSettings:
    """Choose the field that `sample` made for the classes, unless the user named another."""
    field = find_name(CLASS_FIELD, points.columns)
    if settings.field or field is None:
        return settings
    if points[field].notna().any():
        return settings.model_copy(update={"field": field})
    if ZONE_FIELD in points:  # which would be taken for the classes
        raise InputError(
            f"The field {field!r} of {title} is empty. "
            f"Fill it in, or name another with {Option('field')}."
        )
    return settings


def pair_with_map(reference: Reference, class_map: ClassMap) -> ClassPairing:
    """Find the map's class for each class of the reference, or raise if there is none at all."""
    legend = class_map.info.legend
    labels = reference.labels
    former = former_classes(class_map.info)
    # Where a name or code is both former and present, the present one comes later, and so counts.
    known = Legend((*former, *legend.classes))
    pairing = pair_classes(known, labels.legend, labels.has_codes, column_key)
    pairing = follow_merges(pairing, former)
    lacking = _lacking_names(pairing, legend)
    if len(lacking) == len(labels.legend.classes):
        raise InputError(
            f"No class of {reference.title} ({listed(lacking)}) has the name or code of a class of "
            f"the map ({listed(legend.names)}). Choose another {Option('field')}, "
            "or give the classes their codes in a config's legend."
        )
    return pairing


def describe_pairing(pairing: ClassPairing, legend: Legend) -> tuple[list[str], list[str]]:
    """Return notes and warnings on classes that were not paired by name."""
    notes = []
    warnings = []
    lacking = _lacking_names(pairing, legend)
    if lacking:
        warnings.append(
            f"The map has no class {listed(lacking)}, so all such reference counts as error."
        )
    # Where the reference names a map's bare codes, the tables show the pairing already.
    pairs = [
        f"{pair.reference.name} as {pair.mapped.name}"
        for pair in pairing.by_code
        if is_named(pair.mapped)
    ]
    if pairs:
        message = f"Reference classes were matched by code, not by name: {', '.join(pairs)}."
        if _names_clash(pairing):
            warnings.append(message)
        else:
            notes.append(message)
    return notes, warnings


def check_pairing(pairing: ClassPairing, confusion: Confusion, title: str) -> None:
    """Refuse a pairing by code if another pairing agrees far better.

    Two legends with no name in common may be translations, or may just both count from 1.
    """
    if not _names_clash(pairing):
        return
    from scipy.optimize import linear_sum_assignment

    best_cells = linear_sum_assignment(confusion.counts, maximize=True)
    best = confusion.counts[best_cells].sum() / confusion.total
    if best > confusion.overall_accuracy + _FAR_BETTER:
        names = listed(pair.mapped.name for pair in pairing.by_code)
        raise InputError(
            f"{title} shares no class name with the map, and its codes seem to mean other classes: "
            f"by code they agree on {confusion.overall_accuracy:.0%}, and paired otherwise on "
            f"{best:.0%}. Give its classes the map's names ({names})."
        )


def _lacking_names(pairing: ClassPairing, legend: Legend) -> list[str]:
    return [land.name for land in pairing.classes[len(legend.classes) :]]


def _names_clash(pairing: ClassPairing) -> bool:
    """Whether two classes with different real names were paired by their code."""
    return any(
        is_named(pair.mapped) and not pair.reference.name.isdecimal() for pair in pairing.by_code
    )
