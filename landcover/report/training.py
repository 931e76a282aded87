"""The report of a run that trained and mapped. It is part of every such run, so it is drawn without matplotlib."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import tomli_w

from landcover.assessment.areas import ClassAreas
from landcover.core.band_names import is_imaged
from landcover.core.scene import Scene
from landcover.features import Feature
from landcover.mapping.summary import Mapped
from landcover.model import NOT_MEASURED
from landcover.report.areas import describe_obscured
from landcover.report.formats import number, percent
from landcover.report.page import render
from landcover.report.previews import Frame, Previews, round_down
from landcover.training.scoring import Score
from landcover.training.train import Trained

_FAMILY_COLOURS = {"spectral": "#3b7ea1", "textural": "#c9802b", "spatial": "#7d62a8"}


class Chosen(NamedTuple):
    feature: Feature
    importance: float  # the kappa lost without it
    frequency: float | None  # the share of the search's antlions that held it


def training_page(
    map_name: str,
    scene: Scene,
    previews: Previews,
    training: Trained,
    score_method: str,
    mapped: Mapped,
    notes: list[str],
    warnings: list[str],
    comparison: str | None,
) -> str:
    model, fit, labels, config = training.model, training.fit, training.labels, training.config
    features, search = training.candidates, fit.search
    frequency = (
        dict(zip((one.name for one in features), search.frequency.tolist(), strict=True))
        if search
        else {}
    )
    chosen = [
        Chosen(feature, float(importance), frequency.get(feature.name))
        for feature, importance in zip(model.features, fit.importance, strict=True)
    ]
    offered, kept = (
        Counter(feature.family for feature in features),
        Counter(item.feature.family for item in chosen),
    )
    return render(
        "training.html",
        scene=scene,
        layers=[band for band in model.signature.bands if not is_imaged(band)],
        pictures=[previews.map_picture(model.legend), previews.scene_picture()],
        frame=Frame.of(scene.grid),
        legend=model.legend,
        areas=mapped.areas,
        obscured=describe_obscured(mapped.areas, mapped.obscured),
        not_measured=NOT_MEASURED if model.hand_picked else None,
        held_out=training.score,
        headline=_headline(training.score, model.hand_picked, mapped.areas),
        samples={
            "places": training.places,
            "objects": training.samples,
            "before": fit.before,
            "after": fit.after,
        },
        search=search,
        convergence=Convergence.of(search.history) if search and len(search.history) > 1 else None,
        chosen=sorted(chosen, key=lambda item: -item.importance),
        n_features=len(features),
        families=[(family, kept[family], offered[family]) for family in _FAMILY_COLOURS],
        family_colours=_FAMILY_COLOURS,
        config=config,
        settings=tomli_w.dumps(
            config.model_dump(exclude={"workers", "compare"}, exclude_none=True)
        ),
        map_name=map_name,
        objects=mapped.objects,
        labels_name=labels.files[0].stem if labels.files else None,
        labels_kind=labels.kind,
        score_method=score_method,
        svm=(fit.cost, fit.gamma),
        doubts=training.doubts,
        notes=notes,
        warnings=warnings,
        comparison=comparison,
    )


def _headline(
    held_out: Score | None, hand_picked: bool, areas: ClassAreas
) -> list[tuple[str, str]]:
    mapped = ("Mapped", f"{number(areas.hectares.sum())} ha")
    unmeasured = ("Map's accuracy", "not yet measured")
    if held_out is None:
        return [mapped, unmeasured]
    kappa, interval = (
        number(held_out.confusion.kappa, 3),
        " to ".join(number(end, 3) for end in held_out.interval),
    )
    if hand_picked:
        return [
            mapped,
            unmeasured,
            ("Agreement with the labels, kappa", kappa),
            ("Its 95% interval", interval),
        ]
    accuracy = percent(held_out.confusion.overall_accuracy)
    return [
        mapped,
        ("Held-out accuracy", accuracy),
        ("Held-out kappa", kappa),
        ("Its 95% interval", interval),
    ]


class Convergence(NamedTuple):
    """Positions are percentages of the plot, from its top left corner."""

    best: str  # the points of an SVG polyline
    mean: str
    across: list[tuple[float, str]]  # ticks
    down: list[tuple[float, str]]

    @classmethod
    def of(cls, history: np.ndarray) -> Convergence:
        """`history` has two or more rows of the best and the mean objective."""
        last, step = len(history) - 1, round_down(max(np.ptp(history), 0.01) / 3)
        levels = np.arange(history.min() // step, history.max() // step + 2) * step

        def depth(value: float) -> float:
            return round(float(100 * (levels[-1] - value) / np.ptp(levels)), 2)

        best, mean = (
            " ".join(f"{100 * index / last:.2f},{depth(value)}" for index, value in enumerate(line))
            for line in history.T
        )
        ticks = range(0, last + 1, round(round_down(max(last / 5, 1))))
        across = [(round(100 * tick / last, 2), f"{tick:,}") for tick in ticks]
        return cls(
            best,
            mean,
            across,
            [(depth(level), f"{level:.{3 if step < 0.01 else 2}f}") for level in levels],
        )
