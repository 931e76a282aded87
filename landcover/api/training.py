"""Training a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from landcover.api.call import AreaLike, Call, LabelsLike, Options, SceneLike
from landcover.core.summary import Summarised, Table
from landcover.model import NOT_MEASURED
from landcover.report.formats import percent
from landcover.training import train as workflow

_DOUBTS_SHOWN = 5


class Training(Summarised, workflow.Training):
    """The `model`, its held-out `score`, and the labels that it `doubts`. `to_json()` is what `train --json` prints."""

    def _summary(self) -> Iterator[str | Table]:
        legend, chosen, score = self.model.legend, self.model.feature_names, self.score
        columns = {"Class": legend.names, "Code": legend.codes, "Places": self.places, "Objects": self.samples}
        if self.model.hand_picked:
            yield NOT_MEASURED
        if score:
            confusion = score.confusion
            yield f"{self.describe_score()}."
            columns["Producer's"] = list(map(percent, confusion.producers))
            columns["User's"] = list(map(percent, confusion.users))
        yield self.score_method
        yield Table(list(columns), list(zip(*columns.values(), strict=True)), [land.colour for land in legend.classes])
        yield f"{len(chosen)} of {len(self.candidates)} features: {', '.join(chosen)}."
        if doubts := self.doubts[:_DOUBTS_SHOWN]:
            listed = "; ".join(f"{one.feature} ({one.labelled}, looks like {one.mapped})" for one in doubts)
            yield f"Labels to check, of {len(self.doubts):,}: {listed}."


def train(
    scene: SceneLike | Sequence[SceneLike],
    labels: LabelsLike,
    *,
    estimator: Any = None,
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> Training:
    """Train on one scene or several, and score the result on held-out places.

    `estimator` is a scikit-learn classifier with `predict_proba`, to stand in for the final SVM. A copy is fitted.
    """
    with Call(options) as call:
        done = workflow.train(call.scenes(scene, area), call.labels(labels), call.config, estimator)
        return Training(**call.fields_of(done))
