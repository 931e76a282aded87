"""The report of a run that trained and mapped. It is part of every such run, so it is drawn without matplotlib."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion
from landcover.config import Config
from landcover.config.toml_text import as_toml
from landcover.features import Feature
from landcover.learning.alo import Search
from landcover.legend import Legend
from landcover.model import NOT_MEASURED
from landcover.report.areas import describe_obscured
from landcover.report.formats import number, percent
from landcover.report.page import render
from landcover.report.training_charts import Convergence, Frame
from landcover.scene import Scene

_FAMILY_COLOURS = {"spectral": "#3b7ea1", "textural": "#c9802b", "spatial": "#7d62a8"}


class HeldOut(NamedTuple):
    confusion: Confusion
    on_all_features: Confusion
    interval: tuple[float, float]


class Samples(NamedTuple):
    """Counts by class."""

    places: np.ndarray
    objects: np.ndarray
    before: np.ndarray
    after: np.ndarray


class Chosen(NamedTuple):
    feature: Feature
    importance: float  # the kappa lost without it
    frequency: float | None  # the share of the search's antlions that held it


def training_page(
    *,
    scene: Scene,
    scene_picture: tuple[str, bytes],
    map_picture: bytes,
    legend: Legend,
    areas: ClassAreas,
    obscured: ClassAreas,
    hand_picked: bool,
    held_out: HeldOut | None,
    samples: Samples,
    search: Search | None,
    chosen: Sequence[Chosen],
    features: Sequence[Feature],
    config: Config,
    **context: Any,
) -> str:
    """`scene_picture` is a title and a PNG; `features` are all that were measured; `context` is shown as it is."""
    offered, kept = Counter(feature.family for feature in features), Counter(item.feature.family for item in chosen)
    return render(
        "training.html",
        scene=scene,
        pictures=[(title, _embed(png)) for title, png in (scene_picture, ("Map", map_picture))],
        frame=Frame.of(scene.grid),
        legend=legend,
        areas=areas,
        obscured=describe_obscured(areas, obscured),
        not_measured=NOT_MEASURED if hand_picked else None,
        held_out=held_out,
        headline=_headline(held_out, hand_picked, areas, len(chosen), len(features)),
        samples=samples,
        search=search,
        convergence=Convergence.of(search.history) if search and len(search.history) > 1 else None,
        chosen=sorted(chosen, key=lambda item: -item.importance),
        n_features=len(features),
        families=[(family, kept[family], offered[family]) for family in _FAMILY_COLOURS],
        family_colours=_FAMILY_COLOURS,
        config=config,
        settings=as_toml(config, comments=False, leave_out=("workers", "compare")),
        **context,
    )


def _headline(
    held_out: HeldOut | None, hand_picked: bool, areas: ClassAreas, chosen: int, features: int
) -> list[tuple[str, str]]:
    figures = [("Features", f"{chosen} of {features}"), ("Mapped", f"{number(areas.hectares.sum())} ha")]
    unmeasured = ("Map's accuracy", "not yet measured")
    if held_out is None:
        return [unmeasured, *figures]
    kappa, interval = number(held_out.confusion.kappa, 3), " to ".join(number(end, 3) for end in held_out.interval)
    if hand_picked:
        return [unmeasured, ("Agreement with the labels, kappa", kappa), ("Its 95% interval", interval), figures[-1]]
    accuracy = percent(held_out.confusion.overall_accuracy)
    return [("Held-out kappa", kappa), ("Its 95% interval", interval), ("Held-out accuracy", accuracy), *figures]


def _embed(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode('ascii')}"
