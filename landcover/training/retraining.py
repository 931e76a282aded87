"""Training again like an earlier model, so that only the labels differ, and scoring the two on the same places."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.names import listed, name_key
from landcover.errors import ConfigError
from landcover.model import Folds, Model
from landcover.training.samples import LabelledObjects
from landcover.training.scoring import Score, kappa_of, resampled_kappas

_INHERITED = ("segmentation", "features", "balancing", "search", "svm", "score", "map")
_OF_ONE_RUN = ("fill_gaps", "accept_unfamiliar", "tile_size")
_SAME_CENTRE = 0.01  # pixels


class Paired(NamedTuple):
    """Held-out kappas of the earlier model and the new one, on the places that both were scored on."""

    places: int
    before: float
    after: float
    interval: tuple[float, float]  # of after − before, at 95%


def settings_like(model: Model, config: Config) -> Config:
    """The settings that `model` was trained with, under those that `config` gives."""
    given, recorded = config.model_dump(exclude_unset=True), model.record.get("settings", {})
    fixed = {f"segmentation.{key}": value for key, value in given.get("segmentation", {}).items()}
    if changed := [
        name
        for name, value in fixed.items()
        if value != recorded["segmentation"][name.partition(".")[2]]
    ]:
        raise ConfigError(
            f"A run like a model keeps that model's objects. Leave out {listed(changed)}."
        )
    settings = {key: recorded[key] for key in ("seed", "legend") if key in recorded} | given
    for section in _INHERITED:
        old = {
            key: value for key, value in recorded.get(section, {}).items() if key not in _OF_ONE_RUN
        }
        settings[section] = old | {
            key: value for key, value in given.get(section, {}).items() if value != "auto"
        }
    return Config.model_validate(settings)


def folds_of(found: LabelledObjects, score: Score) -> Folds:
    guesses = np.where(score.sample_folds >= 0, np.nan_to_num(score.probabilities).argmax(1), -1)
    subsets = {
        fold: [found.features[column].name for column in chosen]
        for fold, chosen in score.subsets.items()
    }
    return Folds(_marks(found), score.sample_folds, guesses, subsets)


def match(found: LabelledObjects, folds: Folds) -> np.ndarray:
    """Each sample's row in `folds`, or -1 if that object was not a sample then."""
    from scipy.spatial import KDTree

    marks, pixel = _marks(found), abs(found.grids[0].transform.determinant) ** 0.5
    # The band's mean tells the same object from one of another image that happens to lie just there.
    units = np.array([pixel, pixel, np.abs(marks[:, 2]).mean() / 100 or 1])
    distances, rows = KDTree(folds.marks / units).query(marks / units)
    return np.where(distances < _SAME_CENTRE, rows, -1)


def compare(
    found: LabelledObjects,
    score: Score,
    legend: Legend,
    earlier: Model,
    rows: np.ndarray,
    seed: int,
) -> Paired | None:
    """Both are judged by today's labels. New places are left out, since they are picked where the old map was wrong."""
    assert earlier.sites.folds
    old = np.where(rows >= 0, earlier.sites.folds.guesses[rows], -1)
    votes = found.votes.take(((old >= 0) & (score.sample_folds >= 0))[found.votes.objects])
    places = np.unique(found.groups[votes.objects], return_inverse=True)[1]
    if len(np.unique(votes.classes)) < 2:
        return None
    old_guesses = indices_in(legend, earlier, found.config)[old]
    guesses = old_guesses, np.nan_to_num(score.probabilities).argmax(1)
    before, after = (resampled_kappas(one, votes, places, seed) for one in guesses)
    low, high = np.nanpercentile(after - before, (2.5, 97.5)).tolist()
    return Paired(
        int(places.max()) + 1, kappa_of(guesses[0], votes), kappa_of(guesses[1], votes), (low, high)
    )


def indices_in(legend: Legend, earlier: Model, config: Config) -> np.ndarray:
    """Return where each class of `earlier` stands in `legend`, or an index past its end.

    Classes are matched by name. A class that the `legend` setting renames is still the same class.
    """
    earlier_entries = earlier.record.get("settings", {}).get("legend", {})
    index_of = {name_key(name): index for index, name in enumerate(legend.names)}
    keys = _entry_keys(legend, config.model_dump()["legend"])
    index_of_key = {key: index for index, key in enumerate(keys)}
    indices = []
    earlier_keys = _entry_keys(earlier.legend, earlier_entries)
    for name, key in zip(earlier.legend.names, earlier_keys, strict=True):
        if key in index_of_key:
            indices.append(index_of_key[key])
        else:
            indices.append(index_of.setdefault(name_key(name), len(index_of)))
    return np.array(indices)


def _entry_keys(legend: Legend, entries: dict[str, dict]) -> list[str]:
    """What each class was called before an entry of the `legend` setting renamed it."""
    key_of = {name_key(entry["name"]): key for key, entry in entries.items() if entry.get("name")}
    return [name_key(key_of.get(name_key(name), name)) for name in legend.names]


def _marks(found: LabelledObjects) -> np.ndarray:
    marks = np.empty((len(found.y), 3))
    for index, grid in enumerate(found.grids):
        rows, cols = found.centres[found.scenes == index].T
        marks[found.scenes == index, :2] = np.transpose(grid.transform * (cols, rows))
    marks[:, 2] = found.x[:, 0]
    return marks


def warnings(earlier: Model | None) -> list[str]:
    if earlier is None or earlier.missing_sites is None:
        return []
    return [f"{earlier.missing_sites.reason} Without it, the earlier folds cannot be used."]
