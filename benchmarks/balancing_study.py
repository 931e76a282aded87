"""Reproduces the figures on balancing in docs/accuracy.md.

    python benchmarks/balancing_study.py run TABLES RESULTS     the studies, small first; resumes
    python benchmarks/balancing_study.py tables RESULTS         the page's tables, as Markdown
    python benchmarks/balancing_study.py speed TABLES           timings, for a quiet machine

TABLES is a folder with `defect/*.csv` and `remote_sensing/*.csv`, labelled in the column `class`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from imblearn.combine import SMOTEENN
from sklearn.datasets import make_classification

from landcover.config import load_config
from landcover.learning.kmfos import KMFOS
from landcover.report.comparison import ranking_table, score_text
from landcover.study.methods import CLASSIFIERS
from landcover.study.standings import ALPHA, Standings, effect_level
from landcover.workflows.compare import SCORES, compare

FOLDER = click.Path(file_okay=False, path_type=Path)
DEFECTIVE = ("buggy", "Y", "true")
# The paper's research questions: the method that it puts first, and the rivals.
QUESTIONS = {
    "RQ1": (
        "kmfos_unfiltered",
        "none",
        "random",
        "smote",
        "borderline_smote",
        "adasyn",
        "kmeans_smote",
    ),
    "RQ2": ("kmfos", "kmfos_unfiltered", "smote", "smote_enn", "smote_tomek", "smote_ipf"),
    "RQ3": ("kmfos", "balanced_bagging", "rusboost", "instance_hardness", "cost_sensitive"),
}
ONE_ROUND = {"compare.folds": 10, "compare.repeats": 1}
PAPERS_CONDITIONS = ONE_ROUND | {
    "compare.classifiers": ["naive_bayes", "svm", "decision_tree"],
    "compare.standardise": False,
    "compare.old_defaults": True,
    "compare.neighbours": [5, 15, 20],
    "compare.filter_neighbours": [5, 15, 20],
    "compare.clusters": [3, 5, 20, 50],
}
PAPERS_CONDITIONS_MAX_ROWS = 1_000


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("tables", type=FOLDER)
@click.argument("results", type=FOLDER)
@click.argument("studies", nargs=-1, type=click.Choice(["defect", "paper", "remote_sensing"]))
@click.option("--workers", type=int)
def run(tables: Path, results: Path, studies: Sequence[str], workers: int | None) -> None:
    rows = {path: len(pd.read_csv(path)) for path in tables.glob("*/*.csv")}
    defect, remote = (
        sorted((tables / kind).glob("*.csv"), key=lambda path: (rows[path], path))
        for kind in ("defect", "remote_sensing")
    )
    plans = {
        "defect": (defect, DEFECTIVE, ONE_ROUND),
        "paper": (
            [path for path in defect if rows[path] <= PAPERS_CONDITIONS_MAX_ROWS],
            DEFECTIVE,
            PAPERS_CONDITIONS,
        ),
        "remote_sensing": (remote, (), ONE_ROUND),
    }
    for name in studies or plans:
        paths, positive, settings = plans[name]
        config = load_config(overrides=settings | {"workers": workers})
        comparison = compare(
            paths, "class", results / name, config, positive=positive, overwrite=True
        )
        print(f"{name}: {len(paths)} tables", *comparison.warnings, sep="\n  ", flush=True)


@main.command("tables")
@click.argument("results", type=FOLDER)
def print_tables(results: Path) -> None:
    for name, show in (
        ("defect", _show_defect),
        ("paper", _show_paper),
        ("remote_sensing", _show_remote_sensing),
    ):
        if (results / name / SCORES).exists():
            show(pd.read_csv(results / name / SCORES))
        else:
            print(f"The study {name} has not finished.\n")


def _show_defect(scores: pd.DataFrame) -> None:
    _markdown("Defect tables: mean bal", *ranking_table(Standings(scores, "bal")))
    _show_questions("Defect tables", scores)


def _show_paper(scores: pd.DataFrame) -> None:
    """The paper does not say how it used its grid, so two readings are shown.

    Both pass over failed settings.
    """
    scores = scores.assign(method=scores["method"].str.split().str[0])
    by_method = scores.groupby(["table", "method", "classifier"], sort=False)[["bal", "recall"]]
    best = scores.sort_values("bal", ascending=False, kind="stable").drop_duplicates(
        ["table", "method", "classifier"]
    )
    for reading, reduced in (
        ("mean over the grid", by_method.mean().reset_index()),
        ("best setting in hindsight", best.sort_index()),
    ):
        title = f"The paper's conditions on {scores['table'].nunique()} tables, {reading}"
        _markdown(f"{title}: mean bal", *ranking_table(Standings(reduced, "bal")))
        _show_questions(title, reduced)


def _show_remote_sensing(scores: pd.DataFrame) -> None:
    for measure in ("bal", "kappa", "macro_f1"):
        _markdown(
            f"Remote-sensing tables: mean {measure}", *ranking_table(Standings(scores, measure))
        )
    by_table = Standings(scores, "macro_f1").by_table["svm"].T
    rows = [[method, *map(score_text, values)] for method, *values in by_table.itertuples()]
    _markdown("Remote-sensing tables: the SVM's macro-F1", ["Method", *by_table.columns], rows)


def _show_questions(title: str, scores: pd.DataFrame) -> None:
    rows = []
    for question, methods in QUESTIONS.items():
        ours = methods[0]
        for classifier in ["decision_tree"] if question == "RQ3" else scores["classifier"].unique():
            chosen = scores[scores["method"].isin(methods) & (scores["classifier"] == classifier)]
            cells = [
                _verdict(Standings(chosen, measure), classifier, ours)
                for measure in ("bal", "recall")
            ]
            rows.append([f"{question}, {len(methods)} methods", CLASSIFIERS[classifier], *cells])
    _markdown(
        f"{title}: the place of the paper's method",
        ["Question", "Classifier", "By bal", "By recall"],
        rows,
    )


def _verdict(standings: Standings, classifier: str, ours: str) -> str:
    """Its place, and Cliff's delta against its best rival; a star where Nemenyi's test tells the
    two apart.
    """
    test = standings.tests[classifier]
    ranks = pd.Series(test.mean_ranks, standings.by_table[classifier].columns)
    rival = ranks.drop(ours).idxmin()
    delta = standings.effects(classifier, ours)[rival]
    differs = test.p_value < ALPHA and abs(ranks[ours] - ranks[rival]) >= test.critical_difference
    place = np.count_nonzero(ranks < ranks[ours]) + 1
    return (
        f"{place}; {delta:+.2f} ({effect_level(delta)}) against `{rival}`{' *' if differs else ''}"
    )


def _markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


@main.command()
@click.argument("tables", type=FOLDER)
def speed(tables: Path) -> None:
    rows = []
    for features in (5, 10, 36, 70):
        x, y = make_classification(
            50_000, features, n_informative=features // 2, weights=[0.9], random_state=0
        )
        samplers = (KMFOS(random_state=0), SMOTEENN(random_state=0))
        best = [
            min(_seconds(partial(sampler.fit_resample, x, y)) for _ in range(2))
            for sampler in samplers
        ]
        rows.append([str(features), *(f"{seconds:.2f} s" for seconds in best)])
    _markdown(
        "50,000 made-up rows, a tenth in the rare class", ["Features", "KMFOS", "SMOTE + ENN"], rows
    )

    rows = []
    for path in (
        tables / "defect" / "nasa_PC1.csv",
        tables / "remote_sensing" / "raleigh_objects.csv",
    ):
        table = pd.read_csv(path).sample(500, random_state=0)
        shape = [str(table.shape[1] - 1), str(table["class"].nunique())]
        rows.append([path.stem, *shape, f"{_seconds(partial(compare, table, 'class')):.0f} s"])
    _markdown(
        "The default comparison on 500 rows", ["Drawn from", "Features", "Classes", "Time"], rows
    )


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
