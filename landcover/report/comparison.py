"""The report of a balancing study."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from landcover.report.figures import embed
from landcover.report.formats import number
from landcover.report.page import render
from landcover.study.measures import MEASURES
from landcover.study.methods import CLASSIFIERS
from landcover.study.standings import ALPHA, RankTest, Standings, effect_level

_INK = "#1d2521"
_FILL = "#bcdcc9"
_ACCENT = "#b4501a"


def score_text(value: float) -> str:
    return "failed" if np.isnan(value) else number(value, 3)


def ranking_table(
    standings: Standings, labels: Mapping[str, str] | None = None
) -> tuple[list[str], list[list[str]]]:
    """Return the ranking's header and rows. Without `labels`, methods have their config names."""
    header = ["Method", "Mean rank", *(CLASSIFIERS[name] for name in standings.by_table)]
    rows = []
    for method, mean_rank, *means in standings.ranking.itertuples():
        label = labels[method] if labels else method
        rows.append([label, number(mean_rank, 2), *map(score_text, means)])
    return header, rows


def comparison_page(
    standings: Standings, labels: Mapping[str, str], failures: pd.DataFrame, **context: Any
) -> str:
    """Return the report as HTML. `context` holds the other values that its template shows."""
    reasons = failures.drop_duplicates(["table", "method", "repeat", "fold", "reason"])
    return render(
        "comparison.html",
        measure=MEASURES[standings.measure],
        best=labels[standings.ranking.index[0]],
        ranking=ranking_table(standings, labels),
        boxes=embed(_box_plots(standings, labels)),
        sections=[_section(standings, classifier, labels) for classifier in standings.by_table],
        failures=reasons.groupby(["table", "method", "reason"], sort=False).size().reset_index(),
        alpha=ALPHA,
        **context,
    )


def _section(standings: Standings, classifier: str, labels: Mapping[str, str]) -> dict[str, Any]:
    """Return the table and the diagram of one classifier, for the template."""
    test = standings.tests.get(classifier)
    best = standings.best(classifier)
    by_table = standings.by_table[classifier]
    scores = standings.scores[standings.scores["classifier"] == classifier]
    means = scores.groupby(["method", "table"])[list(MEASURES)].mean()
    header = ["Method", *MEASURES.values()]
    rows = {
        method: [labels[method], *map(score_text, means.loc[method].mean(skipna=False))]
        for method in by_table.columns
    }
    order = np.argsort(test.mean_ranks if test else -by_table.mean().to_numpy(), kind="stable")
    section = {"name": CLASSIFIERS[classifier], "test": test, "best": labels[best]}
    if test:
        header += ["Mean rank", "Cliff's delta"]
        deltas = standings.effects(classifier, best)
        for (method, delta), mean_rank in zip(deltas.items(), test.mean_ranks, strict=True):
            effect = ""
            if method != best and not np.isnan(delta):
                effect = f"{delta:.2f} ({effect_level(delta)})"
            rows[method] += [number(mean_rank, 2), effect]
        names = [labels[method] for method in by_table.columns]
        section["diagram"] = embed(_critical_difference_diagram(test, names))
    return section | {
        "header": header,
        "rows": [rows[method] for method in by_table.columns[order]],
    }


def _box_plots(standings: Standings, labels: Mapping[str, str]) -> Figure:
    """Draw a panel for each classifier. A box spans the tables, or the repeats of a lone table."""
    methods = standings.ranking.index
    scores = standings.scores
    figure = Figure((10, 1 + 0.27 * len(methods)), layout="constrained")
    panels = figure.subplots(1, len(standings.by_table), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (classifier, values) in zip(panels, standings.by_table.items(), strict=True):
        if len(values) == 1:
            repeats = scores[scores["classifier"] == classifier]
            values = repeats.pivot(index="repeat", columns="method", values=standings.measure)
        axes.boxplot(
            [values[method].dropna() for method in methods],
            orientation="horizontal",
            manage_ticks=False,
            widths=0.6,
            patch_artist=True,
            showmeans=True,
            boxprops={"facecolor": _FILL, "linewidth": 0.6},
            medianprops={"color": _INK},
            meanprops={
                "marker": "s",
                "markersize": 2.5,
                "markerfacecolor": _ACCENT,
                "markeredgecolor": _ACCENT,
            },
            flierprops={"markersize": 2.5},
        )
        axes.set_title(CLASSIFIERS[classifier], fontsize=10)
        axes.tick_params(labelsize=8.5, left=False)
        axes.grid(axis="x", color="#e3e7e4")
    panels[0].set_yticks(range(1, len(methods) + 1), [labels[method] for method in methods])
    panels[0].set_ylim(len(methods) + 0.6, 0.4)
    figure.supxlabel(MEASURES[standings.measure], fontsize=10)
    return figure


def _critical_difference_diagram(test: RankTest, names: list[str]) -> Figure:
    """Draw Demšar's diagram: methods on an axis of mean rank, with bars that join those alike."""
    count = len(names)
    spans = test.alike()
    first_line = 0.9 + 0.4 * len(spans)
    depth = first_line + (count + 1) // 2
    figure = Figure((10, 0.9 + 0.21 * depth))
    axes = figure.add_axes((0.27, 0, 0.46, 0.21 * depth / figure.get_figheight()))
    axes.set(
        xlim=(1, count), ylim=(depth, 0), yticks=[], xticks=range(1, count + 1, 1 + count // 20)
    )
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    line: dict[str, Any] = {"color": _INK, "linewidth": 0.8, "clip_on": False}
    for place, method in enumerate(np.argsort(test.mean_ranks, kind="stable")):
        mean_rank = test.mean_ranks[method]
        if place < count / 2:  # the better half is named on the left
            level = first_line + place
            edge = 1 - 0.02 * count
            alignment = "right"
        else:
            level = first_line + (count - 1 - place)
            edge = 1.02 * count
            alignment = "left"
        axes.plot([mean_rank, mean_rank, edge], [0, level, level], **line)
        text = f" {names[method]} ({mean_rank:.2f}) "
        axes.text(edge, level, text, ha=alignment, va="center", fontsize=9)
    for index, span in enumerate(spans):
        level = 0.5 + 0.4 * index
        axes.plot(
            span, [level, level], color=_ACCENT, linewidth=3, solid_capstyle="round", clip_on=False
        )
    axes.plot([1, 1 + test.critical_difference], [-2.2, -2.2], marker="|", **line)
    axes.text(1, -2.7, f"critical difference {test.critical_difference:.2f}", fontsize=9)
    return figure
