"""Training a model, and saving or loading it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from landcover.api.call import Call, SceneOptions
from landcover.api.inputs import (
    LabelsLike,
    PathLike,
    SceneLike,
    as_path,
    loaded_model,
    optional_path,
)
from landcover.errors import ConfigError, Option
from landcover.io.outputs import check_outputs

if TYPE_CHECKING:
    from landcover.model import Model
    from landcover.series.period import DayLike
    from landcover.workflows.train import Training


def train(
    scene: SceneLike | Sequence[SceneLike],
    labels: LabelsLike,
    output: PathLike | None = None,
    *,
    seasons: int | None = None,
    from_: DayLike | None = None,
    to: DayLike | None = None,
    estimator: Any = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Training:
    """Train a model, and score it on labels that are held out.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
        It may also be a list of scenes.
    labels : path, GeoDataFrame, a list of those, or DataArray
        Points, lines or polygons with a class, or a raster of class codes.
    output : path, optional
        A file in which to keep the model.
    seasons : int, optional
        Take the scenes as one series, and cut its period into so many cloud-free seasons, up to 6.
        Without it, each scene is learned from by itself.
    from_, to : str, int or datetime.date, optional
        With `seasons`: the first and the last day, month or year of the period.
    estimator : scikit-learn classifier, optional
        A classifier with `predict_proba`, to use in place of the ensemble. A copy is fitted.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    Training
        It has the `model`, its held-out `score`, and the `doubts`: labels that may be wrong.

    Examples
    --------
    The config only keeps this example quick. Leave it out for a real map.

    >>> import landcover as lc
    >>> training = lc.train(
    ...     "sample_scenes/raleigh/stack.tif",
    ...     "sample_scenes/raleigh/polygons.gpkg",
    ...     "raleigh.model",
    ...     field="label",
    ...     config={"search.iterations": 2, "score.enabled": False},
    ... )
    >>> len(training.model.legend.classes)
    7
    """
    from landcover.series.period import Period, check_seasons
    from landcover.workflows.seasons import stack_for
    from landcover.workflows.train import train

    period = Period.parse(from_, to)
    if seasons is not None:
        check_seasons(seasons)
    elif period != Period():
        raise ConfigError(
            f"{Option('from_')} and {Option('to')} choose the dates of a series. "
            f"To train on one, give {Option('seasons')} too."
        )
    with Call(options, SceneOptions) as call:
        if seasons is None:
            scenes = call.scenes(scene)
        else:
            series = call.time_series(scene, period)
            scenes = [stack_for(series, None, seasons, call.config.workers)]
        return train(
            scenes,
            call.labels(labels),
            optional_path(output),
            call.config,
            estimator=estimator,
            overwrite=overwrite,
        )


def load_model(path: PathLike) -> Model:
    """Open a model file. It holds no pickle, so this runs none of its author's code.

    Parameters
    ----------
    path : path
        A file from `train`, `save_model` or the command line, of this or an earlier release.

    Returns
    -------
    Model

    Examples
    --------
    The example of `train` makes the file raleigh.model.

    >>> import landcover as lc
    >>> model = lc.load_model("raleigh.model")
    >>> isinstance(model, lc.Model)
    True
    """
    from landcover.io.model_file import load_model

    return load_model(as_path(path))


def save_model(model: Model | Training, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a model to a file, which `load_model` and `classify` read.

    Parameters
    ----------
    model : Model, or the result of `train`
        The model. One that was trained with an `estimator` cannot be saved.
    path : path
        The file to write.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.

    Returns
    -------
    None

    Examples
    --------
    The example of `train` makes the file raleigh.model.

    >>> import landcover as lc
    >>> model = lc.load_model("raleigh.model")
    >>> lc.save_model(model, "copy.model")
    >>> lc.load_model("copy.model").legend == model.legend
    True
    """
    from landcover.io.model_file import model_files, save_model

    with Call({}):
        check_outputs(model_files(as_path(path)), [], overwrite)
        save_model(loaded_model(model), as_path(path))
