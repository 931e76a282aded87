"""What `classify` does for labelling in rounds: suggest points, and estimate the accuracy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from landcover.config import Config
from landcover.io.labels.suggestion_file import write_suggestions
from landcover.model import Model
from landcover.suggesting.candidates import MapSample
from landcover.suggesting.estimate import (
    MIN_ANSWERS,
    AccuracyEstimate,
    estimate_accuracy,
    profile_of,
)
from landcover.suggesting.rounds import answered_rounds, class_choices, next_round

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.reading import Labels


def suggest_points(
    sample: MapSample, model: Model, path: Path | None, config: Config
) -> tuple[GeoDataFrame, list[str]]:
    """Return the points to label next and any warnings, and write the points if there is a path."""
    points = next_round(sample, model, config)
    if path:
        write_suggestions(path, points, class_choices(model), sample.grid.crs)
    warnings = []
    if len(points) < config.suggest.count:
        warnings.append(
            f"Only {len(points):,} of {config.suggest.count:,} points could be suggested. "
            "The rest of the map is labelled, or was asked before."
        )
    return points, warnings


def estimate_from_answers(
    sample: MapSample, labels: Labels
) -> tuple[AccuracyEstimate | None, list[str]]:
    """Return the estimate of the map's accuracy, if the answers allow one, and notes on it."""
    rounds, notes = answered_rounds(labels, sample.grid)
    estimate = estimate_accuracy(rounds, profile_of(sample))
    if estimate is None:
        answered = sum(len(entry.answered) for entry in rounds)
        notes.append(
            f"An estimate of the map's accuracy needs answers at {MIN_ANSWERS} suggested points, "
            f"and has {answered} so far."
        )
    return estimate, notes
