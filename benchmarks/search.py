"""The feature search beside the same search written plainly on scikit-learn, and beside simpler
selectors.

python benchmarks/search.py WORK [speed] [scale] [quality] [rivals]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_cases import SHARED
from sklearn.feature_selection import RFE, mutual_info_classif
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import LANDCOVER, print_header, print_machine, print_row, timed

from landcover.config import load_config
from landcover.core.tiles import stream
from landcover.io.tables.samples import read_samples
from landcover.learning.alo import search
from landcover.learning.validation import CrossValidation
from landcover.workflows.select import select

sys.path.append(str(SHARED / "baseline"))
import plain_pipeline as plain

TABLES = SHARED / "data" / "tables" / "remote_sensing"
CONFIG = Path(__file__).parents[1] / "configs" / "benchmark.toml"
RALEIGH, STATLOG = TABLES / "raleigh_objects.csv", TABLES / "statlog_landsat.csv"
URBAN, URBAN_TEST = (
    TABLES / "urban_land_cover_training.csv",
    TABLES / "urban_land_cover_testing.csv",
)
EVALUATIONS = 3020
# In a whole run of the plain search, the mean evaluation costs this share of one among the first
# 50.
LATER_EVALUATIONS = 0.92


def ours(table: Path, *words: object):
    return timed(*LANDCOVER, "select", table, "--target", "class", "--json", *words)


def speed(work: Path) -> None:
    """The plain search is timed on its first 50 evaluations and scaled up."""
    small = work / "rows-100.csv"
    pd.read_csv(STATLOG).sample(100, random_state=0).to_csv(small, index=False)
    ours(small, "--set", "search.iterations=1")
    print_header("The same search", ["table", "plain, scaled up", "landcover", "ratio", "Z"])
    for table in (RALEIGH, STATLOG, URBAN, small):
        first = timed(sys.executable, plain.__file__, "select", table, "--iterations", 1).result
        whole = first["select_s"] * LATER_EVALUATIONS * EVALUATIONS / first["evaluations"]
        found = ours(table, "--config", CONFIG, "--set", "score.enabled=false").result
        seconds = found["timings"]["search"]
        print_row(
            table.stem,
            f"{whole:.0f} s",
            f"{seconds:.1f} s",
            f"{whole / seconds:.0f}",
            f"{found['objective']:.4f}",
        )


def scale(work: Path) -> None:
    """Default settings, on Raleigh's rows and on 25,000 jittered copies of them."""
    rows, rng = (
        pd.read_csv(RALEIGH).sample(25_000, replace=True, random_state=0),
        np.random.default_rng(0),
    )
    features = rows.columns.drop("class")
    rows[features] += (
        rng.normal(size=(len(rows), len(features))) * rows[features].std().to_numpy() / 4
    )
    rows.to_csv(work / "rows-25000.csv", index=False)
    print_header("Ten times the rows", ["table", "whole command", "peak memory"])
    for table in (RALEIGH, work / "rows-25000.csv"):
        run = ours(table)
        print_row(table.stem, f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB")


def rescored(x: np.ndarray, y: np.ndarray, mask: np.ndarray) -> float:
    """Z by scikit-learn's SVC, averaged over ten fresh sets of folds."""
    scores = []
    for seed in range(100, 110):
        splits = StratifiedKFold(3, shuffle=True, random_state=seed).split(x, y)
        scores.append(
            plain.objective(mask, [(*plain.balance(x[a], y[a]), x[b], y[b]) for a, b in splits])
        )
    return float(np.mean(scores))


def quality(work: Path) -> None:
    """The plain search has a fixed seed, so both searches get the rows and columns in five shuffled
    orders.
    """
    samples, scores = read_samples(URBAN, "class"), []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows, columns = rng.permutation(len(samples.y)), rng.permutation(len(samples.columns))
        x, y = StandardScaler().fit_transform(samples.x[rows][:, columns]), samples.y[rows]
        found = select(
            replace(samples, x=x, y=y), load_config(CONFIG, {"seed": seed, "score.enabled": False})
        )
        scores.append(
            [rescored(x, y, mask) for mask in (found.search.support, plain.select(x, y, 100)[0])]
        )
    print_header("Quality", ["re-scored Z on the urban table", "landcover", "plain"])
    print_row("mean of five seeds", *(f"{value:.4f}" for value in np.mean(scores, 0)))


def rivals(work: Path) -> None:
    """Each selector sees the training rows only; the filters keep as many features as the binary
    move did.
    """
    print_header("Other selectors", ["table", "selector", "Z", "features", "held-out kappa"])
    for table in (URBAN, RALEIGH, STATLOG):
        runs = pd.DataFrame([row for seed in range(5) for row in _contest(table, seed)])
        for name, found in runs.groupby("selector", sort=False):
            print_row(
                table.stem,
                name,
                *(f"{found[key].mean():.{n}f}" for key, n in (("z", 3), ("n", 0), ("kappa", 3))),
            )


def _contest(table: Path, seed: int):
    samples = read_samples(table, "class")
    if table == URBAN:
        test = read_samples(URBAN_TEST, "class", like=samples)
        x, y, tested, truth = samples.x, samples.y, test.x, test.y
    else:
        x, tested, y, truth = train_test_split(
            samples.x, samples.y, train_size=500, stratify=samples.y, random_state=seed
        )
    scaler, rng = StandardScaler().fit(x), np.random.default_rng(seed)
    x, tested = scaler.transform(x), scaler.transform(tested)
    folds = CrossValidation(x, y, None, 3, plain.balance, seed)
    settings = load_config(CONFIG).search

    def z(mask: np.ndarray) -> float:
        return 0.9 * (1 - folds.run(np.flatnonzero(mask), 10, 1).kappas[-1]) + 0.1 * mask.mean()

    masks = {
        f"ALO, {move}": search(
            folds, settings.model_copy(update={"move": move}), seed, None
        ).support
        for move in ("binary", "walk")
    }
    count = int(masks["ALO, binary"].sum())
    drawn = [
        rng.permutation(x.shape[1]) < size
        for size in rng.integers(1, x.shape[1] // 2 + 1, EVALUATIONS)
    ]
    masks["random subsets"] = drawn[np.argmin(list(stream(z, drawn, None)))]
    masks["recursive elimination"] = (
        RFE(SVC(kernel="linear"), n_features_to_select=count, step=2).fit(x, y).support_
    )
    masks["mutual information"] = (
        -mutual_info_classif(x, y, random_state=seed)
    ).argsort().argsort() < count
    masks["all features"] = np.ones(x.shape[1], bool)
    for name, mask in masks.items():
        guesses = (
            SVC(C=10, gamma="auto").fit(*plain.balance(x[:, mask], y)).predict(tested[:, mask])
        )
        yield {
            "selector": name,
            "z": z(mask),
            "n": mask.sum(),
            "kappa": cohen_kappa_score(truth, guesses),
        }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    print_machine()
    for step in (speed, scale, quality, rivals):
        if step.__name__ in sys.argv[2:] or not sys.argv[2:]:
            step(folder)
