"""Training a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from landcover.api.call import AreaLike, Call, LabelsLike, Options, SceneLike
from landcover.workflows import train as workflow
from landcover.workflows.train import Training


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
        done = workflow.train(call.scenes(scene, area), call.labels(labels), None, call.config, estimator=estimator)
        return Training(**call.fields_of(done))
