"""Labelling in rounds with `--suggest`, beside as many random points, over five seeds.

The reference map answers. Results are kept in the work folder, so a run can be resumed.

python benchmarks/suggestions.py WORK [--seeds N] [--picture FILE.png]
python benchmarks/suggestions.py WORK --time SCENE MODEL
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from accuracy_cases import SITES
from rasterio.features import geometry_mask
from scipy.ndimage import binary_erosion, uniform_filter
from sklearn.metrics import cohen_kappa_score, f1_score

import landcover as lc

SITE_NAMES = ("raleigh", "dakota", "zion")
ROUNDS = (25, 25, 50, 50)
RANDOM_COUNTS = (25, 50, 100, 150, 300)
WRONG_SHARE = 0.1
SKIPPED_SHARE = 0.2


class Analyst:
    """Labels one site from its reference map, and scores the maps that the labels give."""

    def __init__(self, site: str, seed: int, work: Path) -> None:
        self.folder = SITES / site
        self.seed = seed
        self.work = work
        self.random = np.random.default_rng([seed, *site.encode()])
        with rasterio.open(self.folder / "reference.tif") as reference:
            self.truth = reference.read(1, masked=True).filled(0)
            self.transform = reference.transform
            self.crs = reference.crs
        is_imaged = lc.open_scene(self.folder / "stack.tif").notnull().all("band").to_numpy()
        self.truth[~is_imaged] = 0
        self.codes = np.unique(self.truth[self.truth > 0])
        self.first_points = self._three_of_each_class()

    def _three_of_each_class(self) -> gpd.GeoDataFrame:
        pixels = []
        for code in self.codes:
            inside = np.flatnonzero(binary_erosion(self.truth == code, np.ones((3, 3))))
            if len(inside) < 3:
                inside = np.flatnonzero(self.truth == code)
            pixels += list(self.random.choice(inside, 3, replace=False))
        return self.answer(self._points(pixels))

    def _points(self, pixels) -> gpd.GeoDataFrame:
        rows, cols = np.unravel_index(pixels, self.truth.shape)
        x, y = rasterio.transform.xy(self.transform, rows, cols)
        return gpd.GeoDataFrame(geometry=gpd.points_from_xy(x, y), crs=self.crs)

    def random_points(self, count: int, wrong: float = 0) -> gpd.GeoDataFrame:
        pixels = self.random.choice(np.flatnonzero(self.truth), count, replace=False)
        return self.answer(self._points(pixels), wrong)

    def answer(
        self, points: gpd.GeoDataFrame, wrong: float = 0, skipped: float = 0
    ) -> gpd.GeoDataFrame:
        """Fill in `id`. A share of the answers is `wrong`, and the hardest share is `skipped`."""
        rows, cols = rasterio.transform.rowcol(self.transform, points.geometry.x, points.geometry.y)
        codes = self.truth[rows, cols].astype(int)
        for index in self.random.permutation(len(codes))[: round(wrong * len(codes))]:
            codes[index] = self.random.choice(self.codes[self.codes != codes[index]])
        if skipped:
            # A point is hard if little of the ground around it has its class.
            purity = np.zeros(len(codes))
            for code in self.codes:
                around = uniform_filter((self.truth == code).astype(np.float32), 5)
                purity[codes == code] = around[rows, cols][codes == code]
            codes[np.argsort(purity)[: round(skipped * len(codes))]] = 0
        return points.assign(id=pd.Series(codes, dtype="Int64").mask(codes == 0))

    def classify(self, labels: list, suggest: int = 0) -> tuple[dict, gpd.GeoDataFrame | None]:
        """Return a map's figures, and the `suggest` points to label next."""
        # The held-out score changes neither the map nor the estimate.
        settings = {"score.enabled": False, "suggest.count": max(suggest, 1)}
        path = self.work / "map.tif"
        result = lc.classify(
            self.folder / "stack.tif",
            labels=labels,
            output=path,
            suggest=suggest > 0,
            field="id",
            seed=self.seed,
            workers=1,
            config=settings,
            overwrite=True,
        )
        figures = self.score(path, labels)
        return figures | (result.to_json()["map_accuracy"] or {}), result.suggestions

    def score(self, path: Path, labels: list) -> dict:
        """Score a map. As in the accuracy benchmark, kappa and F1 leave out the labels' pixels."""
        with rasterio.open(path) as source:
            mapped = source.read(1).astype(int)
        shapes = pd.concat([part.geometry.to_crs(self.crs) for part in labels])
        scored = geometry_mask(shapes, self.truth.shape, self.transform) & (self.truth > 0)
        # scikit-learn is much quicker on the cells of the confusion matrix than on the pixels.
        cells, counts = np.unique(mapped[scored] * 256 + self.truth[scored], return_counts=True)
        guess, truth = np.divmod(cells, 256)
        return {
            "kappa": cohen_kappa_score(truth, guess, sample_weight=counts),
            "macro_f1": f1_score(
                truth, guess, labels=self.codes, average="macro", sample_weight=counts
            ),
            "true_accuracy": (mapped == self.truth)[self.truth > 0].mean(),
        }

    def in_rounds(self, first: gpd.GeoDataFrame, rounds=ROUNDS, **faults) -> Iterator[dict]:
        labels = [first]
        asked = 0
        for count in (*rounds, 0):
            figures, points = self.classify(labels, suggest=count)
            yield figures | {"points": asked}
            if count:
                labels.append(self.answer(points, **faults))
                asked += count

    def at_random(self, counts, wrong: float = 0) -> Iterator[dict]:
        points = self.random_points(max(counts), wrong)
        for count in counts:
            figures, _ = self.classify([self.first_points, points[:count]])
            yield figures | {"points": count}

    def run(self, method: str) -> Iterator[dict]:
        if method == "suggested":
            return self.in_rounds(self.first_points)
        if method == "random":
            return self.at_random(RANDOM_COUNTS)
        if method == "suggested, a tenth wrong":
            return self.in_rounds(self.first_points, (50, 50, 50), wrong=WRONG_SHARE)
        if method == "random, a tenth wrong":
            return self.at_random([150], WRONG_SHARE)
        if method == "suggested, a fifth skipped":
            return self.in_rounds(self.first_points, (50, 50, 50), skipped=SKIPPED_SHARE)
        polygons = gpd.read_file(self.folder / "polygons.gpkg")
        return self.in_rounds(polygons, (25, 25, 25, 25))


METHODS = {
    "suggested": SITE_NAMES,
    "random": SITE_NAMES,
    "from polygons": ("raleigh",),
    "suggested, a tenth wrong": SITE_NAMES,
    "random, a tenth wrong": SITE_NAMES,
    "suggested, a fifth skipped": SITE_NAMES,
}


def run_all(work: Path, seeds: int, methods: list[str]) -> pd.DataFrame:
    rows = []
    for method in methods:
        for site in METHODS[method]:
            for seed in range(seeds):
                kept = work / f"{method}-{site}-{seed}.json"
                if not kept.exists():
                    kept.write_text(json.dumps(list(Analyst(site, seed, work).run(method))))
                case = {"method": method, "site": site, "seed": seed}
                rows += [case | figures for figures in json.loads(kept.read_text())]
    return pd.DataFrame(rows)


def print_tables(results: pd.DataFrame) -> None:
    for measure in ("kappa", "macro_f1"):
        table = results.pivot_table(measure, ["method", "points"], "site")
        print(measure, table.assign(mean=table.mean(axis=1)).round(3), sep="\n")
    last = results[results.points == results.groupby("method").points.transform("max")]
    last = last.dropna(subset="estimate")
    bias = last.estimate - last.true_accuracy
    last = last.assign(
        bias=bias,
        error=bias.abs(),
        holds=last.true_accuracy.between(last.low_95, last.high_95),
        half_width=(last.high_95 - last.low_95) / 2,
    )
    by_method = last.groupby("method")
    table = by_method[["bias", "error", "holds", "half_width"]].mean()
    print(table.assign(widest=by_method.half_width.max()).round(3))

    rounds = results[results.method == "suggested"]
    rounds = rounds.assign(gain=rounds.groupby(["site", "seed"]).true_accuracy.diff())
    print(rounds.groupby("last_round_helped").gain.agg(["count", "mean"]).round(3))


def draw(results: pd.DataFrame, path: Path) -> None:
    """Draw the learning curves, and under them the estimate beside the true accuracy."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.subplots(2, len(SITE_NAMES))
    for (upper, lower), site in zip(axes.T, SITE_NAMES, strict=True):
        of_site = results[results.site == site]
        suggested = of_site[of_site.method == "suggested"]
        random = pd.concat([suggested[suggested.points == 0], of_site[of_site.method == "random"]])
        for runs, name, colour in [(suggested, "suggested", "#1b6b45"), (random, "random", "grey")]:
            kappas = runs.groupby("points").kappa.mean()
            upper.plot(kappas, "o-", color=colour, label=f"{name} points", markersize=4)
        upper.axhline(kappas.iloc[-1], color="grey", linewidth=0.8, linestyle=":")
        upper.set(title=site.capitalize(), ylabel="kappa")

        means = suggested.groupby("points")[["true_accuracy", "estimate", "low_95", "high_95"]]
        means = means.mean()
        lower.plot(means.true_accuracy, "o-", color="black", label="true", markersize=4)
        lower.plot(means.estimate, "o-", color="#1b6b45", label="estimated", markersize=4)
        lower.fill_between(
            means.index, means.low_95, means.high_95, color="#1b6b4522", label="95% interval"
        )
        lower.set(xlabel="points added to three of each class", ylabel="overall accuracy")
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    for panel in axes[:, 0]:
        panel.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)


def time_suggesting(scene: Path, model: Path, work: Path) -> None:
    """Print the time of mapping a large scene with `suggest`, as a ratio to that without."""
    seconds = {None: [], work / "points.gpkg": []}
    for _ in range(3):
        for suggest, times in seconds.items():
            start = time.perf_counter()
            lc.classify(scene, model, work / "map.tif", suggest=suggest, overwrite=True)
            times.append(time.perf_counter() - start)
    plain, suggesting = map(min, seconds.values())
    print(f"{suggesting:.2f} s against {plain:.2f} s: {suggesting / plain:.3f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--time", nargs=2, type=Path, metavar=("SCENE", "MODEL"))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    if arguments.time:
        time_suggesting(*arguments.time, arguments.work)
        return
    results = run_all(arguments.work, arguments.seeds, arguments.method or list(METHODS))
    print_tables(results)
    if arguments.picture:
        draw(results, arguments.picture)


if __name__ == "__main__":
    main()
