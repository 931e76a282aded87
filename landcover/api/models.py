"""Training a model, and saving or loading it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from landcover.api.call import (
    Call,
    LabelsLike,
    ModelLike,
    PathLike,
    SceneLike,
    SceneOptions,
    as_model,
    as_path,
    optional_path,
)
from landcover.io.outputs import check_outputs

if TYPE_CHECKING:
    from landcover.model import Model
    from landcover.workflows.train import Training


def train(
    scene: SceneLike | Sequence[SceneLike],
    labels: LabelsLike,
    output: PathLike | None = None,
    *,
    estimator: Any = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Training:
    """Train on one scene or several, and score the result on held-out places. `output` keeps the model as a file.

    `estimator` is a scikit-learn classifier with `predict_proba`, to stand in for the final SVM. A copy is fitted.
    """
    from landcover.workflows.train import train

    with Call(options, SceneOptions) as call:
        scenes, places = call.scenes(scene), call.labels(labels)
        return train(
            scenes,
            places,
            optional_path(output),
            call.config,
            estimator=estimator,
            overwrite=overwrite,
        )


def load_model(path: PathLike) -> Model:
    """Open a model file. It holds no pickle, so this runs none of its author's code."""
    from landcover.io.model_file import load_model

    return load_model(as_path(path))


def save_model(model: Model | Training, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the file that `classify --model` reads. A model trained with an `estimator` cannot be saved."""
    from landcover.io.model_file import model_files, save_model

    with Call({}):
        check_outputs(model_files(as_path(path)), [], overwrite)
        save_model(loaded_model(model), as_path(path))


def loaded_model(given: ModelLike | None) -> Model:
    model = as_model(given)
    return load_model(model) if isinstance(model, os.PathLike) else model
