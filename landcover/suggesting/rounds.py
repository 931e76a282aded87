"""A round of labelling: the points that are asked, and the answers that come back."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from landcover.config import Config
from landcover.core.grid import Grid
from landcover.io.labels.suggestion_file import ClassChoices, suggestion_table
from landcover.io.labels.suggestion_record import Suggestion, class_digest
from landcover.io.projecting import WGS84, as_crs, reproject, to_pixels
from landcover.model import Model
from landcover.suggesting.candidates import MapSample
from landcover.suggesting.choosing import choose_points
from landcover.suggesting.estimate import Round, predictors_of, profile_of

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.answers import Answer
    from landcover.io.labels.reading import Labels

_SKIPPED_REACH = 2.5  # pixels; nothing this near to an unanswered point is asked


def class_choices(model: Model) -> ClassChoices:
    """Return the class field of the model's labels, and what it holds for each class."""
    names = list(model.legend.names)
    recorded = model.record.get("class_field") or {"name": "class", "values": names}
    return ClassChoices(recorded["name"], dict(zip(names, recorded["values"], strict=True)))


def next_round(sample: MapSample, model: Model, config: Config) -> GeoDataFrame:
    """Return the points to label next on the map that `sample` was taken from."""
    grid = sample.grid
    number = model.record.get("suggested_rounds", 0) + 1
    random = np.random.default_rng([config.seed, number])
    points = choose_points(sample, _is_free(sample, model), config.suggest.count, random)

    choices = class_choices(model)
    guesses = [class_digest(value) for value in choices.values.values()]
    x, y = np.array(grid.transform * (points.cols + 0.5, points.rows + 0.5))
    longitudes, latitudes = _in_degrees(x, y, grid)
    predictors = predictors_of(points, sample)
    profile = profile_of(sample)
    suggestions = [
        Suggestion(
            round=number,
            point=index + 1,
            x=x[index],
            y=y[index],
            degrees=(longitudes[index], latitudes[index]),
            guess=guesses[points.classes[index]],
            predictors=predictors[index],
            profile=profile,
        )
        for index in range(len(x))
    ]
    return suggestion_table(suggestions, choices, grid.crs)


def _in_degrees(x: np.ndarray, y: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return longitudes from -180 to 180 and latitudes, or zeros for a grid with no known place."""
    crs = as_crs(grid.crs)
    if crs is None or crs.geodetic_crs is None:
        return np.zeros_like(x), np.zeros_like(y)
    longitudes, latitudes = reproject(x, y, crs, WGS84)
    return (longitudes + 180) % 360 - 180, latitudes


def _is_free(sample: MapSample, model: Model) -> np.ndarray:
    """Mark the sample's pixels that are neither labelled nor beside a point that was skipped."""
    grid = sample.grid
    rows = sample.pixels.rows + 0.5
    cols = sample.pixels.cols + 0.5
    x, y = np.array(grid.transform * (cols, rows))
    is_free = np.ones(len(rows), bool)
    for places in model.trained:
        is_free &= ~places.hold(x, y, grid.crs)
    for position in model.sites.unanswered:
        col, row = ~grid.transform * position
        is_free &= (rows - row) ** 2 + (cols - col) ** 2 > _SKIPPED_REACH**2
    return is_free


def answered_rounds(labels: Labels, grid: Grid) -> tuple[list[Round], list[str]]:
    """Return the rounds that can test a map on `grid`, the earliest first, and notes on others."""
    by_round: dict[tuple[int, bytes], list[Answer]] = defaultdict(list)
    for answer in labels.answers:
        suggestion = answer.suggestion
        # Two files may have one number, and come from different maps.
        by_round[suggestion.round, suggestion.profile.tobytes()].append(answer)

    rounds = []
    notes = []
    crs = labels.on(grid).crs
    for key in sorted(by_round):
        answers = by_round[key]
        if all(answer.class_index < 0 for answer in answers):
            continue
        number = answers[0].suggestion.round
        left_out = f"The estimate of the map's accuracy leaves out round {number}"
        in_place = [answer for answer in answers if _is_answered_in_place(answer, crs, grid)]
        if not in_place:
            notes.append(f"{left_out}, whose points were moved or are for another scene.")
        elif any(answer.guess_index < 0 for answer in answers):
            notes.append(f"{left_out}, since a class was renamed or merged after it.")
        else:
            rounds.append(_round_of(answers, in_place))
    return rounds, notes


def _is_answered_in_place(answer: Answer, crs: object, grid: Grid) -> bool:
    """Tell whether a point has an answer, and still lies on the pixel that was asked."""
    if answer.class_index < 0:
        return False
    asked_col, asked_row = ~grid.transform * (answer.suggestion.x, answer.suggestion.y)
    [col], [row] = to_pixels(np.array([answer.x]), np.array([answer.y]), crs, grid)
    on_grid = 0 <= row < grid.height and 0 <= col < grid.width
    return bool(on_grid and max(abs(col - asked_col), abs(row - asked_row)) <= 0.5)


def _round_of(answers: list[Answer], in_place: list[Answer]) -> Round:
    """Gather one round. `in_place` are those of its `answers` that count."""
    counted = {answer.suggestion.point: answer for answer in in_place}
    predictors = {answer.suggestion.point: answer.suggestion.predictors for answer in answers}
    # A point that was deleted is taken to be an average one of its round.
    average = np.mean(list(predictors.values()), axis=0)
    # The points after the last answer were not reached, which says nothing of how hard they are.
    last_reached = max(answer.suggestion.point for answer in answers if answer.class_index >= 0)
    skipped = [point for point in range(1, last_reached + 1) if point not in counted]
    first = answers[0].suggestion
    return Round(
        number=first.round,
        profile=first.profile,
        answered=np.array([predictors[point] for point in counted]),
        was_right=np.array([entry.class_index == entry.guess_index for entry in counted.values()]),
        skipped=np.reshape([predictors.get(point, average) for point in skipped], (-1, 2)),
    )
