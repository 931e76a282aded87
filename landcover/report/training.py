"""The report of a run that trained and mapped. It is part of every such run, so it is drawn without matplotlib."""

from __future__ import annotations

import base64
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion
from landcover.config import Config
from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.core.scene import Scene
from landcover.features import Feature
from landcover.learning.alo import Search
from landcover.model import NOT_MEASURED
from landcover.report.areas import describe_obscured
from landcover.report.formats import number, percent
from landcover.report.page import render

_FAMILY_COLOURS = {"spectral": "#3b7ea1", "textural": "#c9802b", "spatial": "#7d62a8"}


class HeldOut(NamedTuple):
    confusion: Confusion
    on_all_features: Confusion
    interval: tuple[float, float]


class SampleCounts(NamedTuple):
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
    samples: SampleCounts,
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
        settings=tomli_w.dumps(config.model_dump(exclude={"workers", "compare"}, exclude_none=True)),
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


_MEAN_EARTH_RADIUS = 6_371_009


class Frame(NamedTuple):
    """How a picture of a grid is shown true to the ground."""

    aspect: float  # width over height
    bar_share: float  # of the width
    bar_label: str

    @classmethod
    def of(cls, grid: Grid) -> Frame:
        """A grid is measured at its middle."""
        transform, unit = grid.transform, grid.crs.units_factor[1] if grid.crs else 1.0
        width = grid.width * math.hypot(transform.a, transform.d) * unit
        height = grid.height * math.hypot(transform.b, transform.e) * unit
        if grid.crs and grid.crs.is_geographic:
            latitude = (grid.bounds[1] + grid.bounds[3]) / 2 * unit
            width, height = width * _MEAN_EARTH_RADIUS * math.cos(latitude), height * _MEAN_EARTH_RADIUS
        else:
            scale = grid.pixel_metres / (math.sqrt(abs(transform.determinant)) * unit)
            width, height = width * scale, height * scale
        bar = _round_down(abs(width) / 3)
        return cls(width / height, bar / width, f"{bar / 1000:,g} km" if bar >= 1000 else f"{bar:g} m")


class Convergence(NamedTuple):
    """Positions are percentages of the plot, from its top left corner."""

    best: str  # the points of an SVG polyline
    mean: str
    across: list[tuple[float, str]]  # ticks
    down: list[tuple[float, str]]

    @classmethod
    def of(cls, history: np.ndarray) -> Convergence:
        """`history` has two or more rows of the best and the mean objective."""
        last, step = len(history) - 1, _round_down(max(np.ptp(history), 0.01) / 3)
        levels = np.arange(history.min() // step, history.max() // step + 2) * step

        def depth(value: float) -> float:
            return round(float(100 * (levels[-1] - value) / np.ptp(levels)), 2)

        best, mean = (
            " ".join(f"{100 * index / last:.2f},{depth(value)}" for index, value in enumerate(line))
            for line in history.T
        )
        ticks = range(0, last + 1, round(_round_down(max(last / 5, 1))))
        across = [(round(100 * tick / last, 2), f"{tick:,}") for tick in ticks]
        return cls(best, mean, across, [(depth(level), f"{level:.{3 if step < 0.01 else 2}f}") for level in levels])


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * next((digit for digit in (5, 2) if digit * power <= value), 1)
