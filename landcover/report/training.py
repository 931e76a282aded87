"""The report of a run that trained and mapped. Every such run makes it, so it avoids matplotlib."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import tomli_w

from landcover.assessment.areas import ClassAreas
from landcover.core.band_names import is_imaged, spectrum_of, undated
from landcover.core.scene import Scene
from landcover.features import Feature
from landcover.mapping.summary import Mapped
from landcover.model import NOT_MEASURED
from landcover.report.accuracy_estimate import describe_estimate
from landcover.report.areas import area_table, describe_obscured
from landcover.report.formats import number, percent
from landcover.report.page import render
from landcover.report.previews import Frame, Previews, round_down
from landcover.suggesting.estimate import AccuracyEstimate
from landcover.training.scoring import Score
from landcover.training.train import Trained

_FAMILY_COLOURS = {"spectral": "#3b7ea1", "textural": "#c9802b", "spatial": "#7d62a8"}


class Chosen(NamedTuple):
    """A feature that the search selected."""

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
    accuracy: AccuracyEstimate | None,
) -> str:
    """Return the report's HTML. `comparison` is the text of a run with `--like`."""
    model = training.model
    fit = training.fit
    labels = training.labels
    chosen = _chosen_features(training)
    offered = Counter(feature.family for feature in training.candidates)
    kept = Counter(item.feature.family for item in chosen)
    bands = model.signature.bands
    spectrum = spectrum_of(bands)
    layers = [band for band in bands if not is_imaged(band) and undated(band)[0] not in spectrum]
    convergence = None
    if fit.search and len(fit.search.history) > 1:
        convergence = Convergence.of(fit.search.history)
    return render(
        "training.html",
        scene=scene,
        layers=layers,
        pictures=[previews.map_picture(model.legend), previews.scene_picture()],
        frame=Frame.of(scene.grid),
        legend=model.legend,
        area_table=area_table(model.legend, mapped.areas),
        obscured=describe_obscured(mapped.areas, mapped.obscured),
        not_measured=NOT_MEASURED if model.hand_picked else None,
        estimate=describe_estimate(accuracy) if accuracy else None,
        held_out=training.score,
        headline=_headline(training.score, model.hand_picked, mapped.areas, accuracy),
        samples={
            "places": training.places,
            "objects": training.samples,
            "before": fit.before,
            "after": fit.after,
        },
        search=fit.search,
        convergence=convergence,
        chosen=sorted(chosen, key=lambda item: -item.importance),
        n_features=len(training.candidates),
        families=[(family, kept[family], offered[family]) for family in _FAMILY_COLOURS],
        family_colours=_FAMILY_COLOURS,
        config=training.config,
        settings=tomli_w.dumps(model.record["settings"]),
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


def _chosen_features(training: Trained) -> list[Chosen]:
    fit = training.fit
    chosen = []
    for column, importance in zip(fit.chosen, fit.importance, strict=True):
        frequency = float(fit.search.frequency[column]) if fit.search else None
        chosen.append(Chosen(training.candidates[column], float(importance), frequency))
    return chosen


def _headline(
    held_out: Score | None, hand_picked: bool, areas: ClassAreas, estimate: AccuracyEstimate | None
) -> list[tuple[str, str]]:
    """Return the name and the value of each figure at the top of the page."""
    mapped = ("Mapped", f"{number(areas.hectares.sum())} ha")
    if estimate:
        return [
            ("Map's accuracy, estimated", f"{estimate.estimate:.0%}"),
            ("Its 95% interval", f"{estimate.low_95:.0%} to {estimate.high_95:.0%}"),
            mapped,
        ]
    unmeasured = ("Map's accuracy", "not yet measured")
    if held_out is None:
        return [mapped, unmeasured]
    kappa = number(held_out.confusion.kappa, 3)
    interval = ("Its 95% interval", " to ".join(number(end, 3) for end in held_out.interval))
    if hand_picked:
        return [mapped, unmeasured, ("Agreement with the labels, kappa", kappa), interval]
    accuracy = percent(held_out.confusion.overall_accuracy)
    return [mapped, ("Held-out accuracy", accuracy), ("Held-out kappa", kappa), interval]


class Convergence(NamedTuple):
    """The chart of the search's objective. Positions are percentages, from the top left corner."""

    best: str  # the points of an SVG polyline
    mean: str
    across: list[tuple[float, str]]  # the position and the text of each tick
    down: list[tuple[float, str]]

    @classmethod
    def of(cls, history: np.ndarray) -> Convergence:
        """Lay out `history`: the best and the mean objective of two or more iterations."""
        last = len(history) - 1
        step = round_down(max(np.ptp(history), 0.01) / 3)
        levels = np.arange(history.min() // step, history.max() // step + 2) * step
        decimals = 3 if step < 0.01 else 2
        ticks = range(0, last + 1, round(round_down(max(last / 5, 1))))

        def x_of(iteration: int) -> float:
            return round(100 * iteration / last, 2)

        def y_of(objective: float) -> float:
            return round(float(100 * (levels[-1] - objective) / np.ptp(levels)), 2)

        def polyline(values: np.ndarray) -> str:
            return " ".join(f"{x_of(at):.2f},{y_of(value)}" for at, value in enumerate(values))

        return cls(
            best=polyline(history[:, 0]),
            mean=polyline(history[:, 1]),
            across=[(x_of(tick), f"{tick:,}") for tick in ticks],
            down=[(y_of(level), f"{level:.{decimals}f}") for level in levels],
        )
