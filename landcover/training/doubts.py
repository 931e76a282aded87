"""Finding the labels that the model clearly disagrees with, which are worth checking."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.training.labelling import Votes

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels

_MIN_MARGIN = 0.5  # by which another class must be more probable than the labelled one


class Doubt(NamedTuple):
    """A label that the model disagrees with."""

    place: int  # its row in `Labels.places`
    feature: Any  # its id in the label file
    labelled: str
    mapped: str
    margin: float  # the mapped class's probability minus the labelled class's


def find_doubts(probabilities: np.ndarray, votes: Votes, labels: Labels) -> list[Doubt]:
    """Return the doubtful labels, the most doubtful first. A class raster has none.

    `probabilities` is (samples, classes), with NaN for a sample that has no prediction.
    """
    if labels.places is None:
        return []
    votes = votes.take(~np.isnan(probabilities[votes.objects, 0]))
    sums = np.zeros((len(labels.places), probabilities.shape[1]))
    np.add.at(sums, votes.places, probabilities[votes.objects] * votes.pixels[:, None])
    classes = labels.places["class_index"].to_numpy()
    of_labelled_class = sums[np.arange(len(classes)), classes]
    margins = (sums.max(axis=1) - of_labelled_class) / np.maximum(sums.sum(axis=1), 1e-9)

    by_margin = np.argsort(-margins, kind="stable")
    feature_ids = labels.places["feature"].tolist()
    names = labels.legend.names
    return [
        Doubt(
            place=place,
            feature=feature_ids[place],
            labelled=names[classes[place]],
            mapped=names[sums[place].argmax()],
            margin=round(float(margins[place]), 3),
        )
        for place in by_margin[margins[by_margin] > _MIN_MARGIN].tolist()
    ]
