"""`change` on real and made dates: `python benchmarks/change.py accuracy`, or `speed`."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from accuracy_cases import SHARED, SITES
from change_pairs import RALEIGH, hazy, in_another_season, plant, read, write
from change_series import Site, under_haze, write_series
from sklearn.metrics import cohen_kappa_score
from timing import LANDCOVER, print_header, print_machine, print_row, timed

import landcover as lc

CHIAPAS = SITES / "chiapas"
GEWATA = SITES / "gewata"
CLEARINGS = {
    "Raleigh": Site(RALEIGH / "stack.tif", RALEIGH / "polygons.gpkg", "label", "developed"),
    "Chiapas": Site(CHIAPAS / "1999-11-18.tif", CHIAPAS / "polygons.gpkg", "class", "barren"),
    "Gewata": Site(GEWATA / "stack.tif", GEWATA / "polygons.gpkg", "Class", "cropland"),
}
CONFIG = {"score.enabled": False}
OPTIONS = {"overwrite": True, "config": CONFIG}
NOISE = 0.15  # in deviations of each band
SAMPLES = 60  # of 600 points each


def without_labels(folder: Path) -> None:
    sys.path.append(str(SHARED / "baseline"))
    import mad_change

    pairs = {}
    for site in ("nanjing", "taizhou"):
        before, after = sorted((SITES / site).glob("2*.tif"))
        reference = read(SITES / site / "change_reference.tif")[0]
        pairs[site.capitalize()] = (before, after, reference)
    for name, flooded in (("its crops ripened", 0), ("and a quarter of them flooded", 0.25)):
        random = np.random.default_rng(0)
        values = in_another_season(read(before), read(after), reference != 2, flooded, random)
        pairs[name] = (before, write(folder / f"{flooded}.tif", values, after), reference)

    def kappa(codes: np.ndarray, reference: np.ndarray) -> float:
        return cohen_kappa_score(reference[reference > 0], codes[reference > 0])

    print_header("Kappa without labels", ["Pair", "landcover, seeds 0 to 4", "IR-MAD and Otsu"])
    for name, (before, after, reference) in pairs.items():
        maps = [lc.change(before, after, seed=seed)["change"].to_numpy() for seed in range(5)]
        ours = [kappa(codes, reference) for codes in maps]
        mad_change.run(before, after, folder / "mad.tif")
        theirs = kappa(read(folder / "mad.tif")[0], reference)
        print_row(name, f"{min(ours):.3f} to {max(ours):.3f}", f"{theirs:.3f}")


def mapped_forest(site: Site) -> np.ndarray:
    model = lc.train(site.scene, site.labels, field=site.field, config=CONFIG).model
    forest_code = model.legend.codes[model.legend.names.index("forest")]
    return lc.classify(site.scene, model).to_numpy() == forest_code


def has_transition(result, site: Site) -> np.ndarray:
    """Return True where the change map says that forest became the site's new class."""
    code = result.legend.codes[result.legend.names.index(f"forest to {site.new_class}")]
    return read(result.written["map"])[0] == code


def with_labels(folder: Path) -> None:
    output = folder / "change.tif"
    random = np.random.default_rng(0)
    header = ["Scene", "Right transition", "Of the rest changed", "Noise alone"]
    print_header("Clearings of 3 × 3 pixels", header)
    for name, site in CLEARINGS.items():
        values = read(site.scene)[:6]
        noisy = write(folder / "noisy.tif", hazy(values, NOISE, random), site.scene)
        from_noise = lc.change(site.scene, noisy, output, **OPTIONS).changed_share
        planted = plant(values, site.ground_of_new_class(), mapped_forest(site), [3] * 60, random)
        cleared = write(folder / "cleared.tif", hazy(values, NOISE, random), site.scene)
        result = lc.change(
            site.scene, cleared, output, labels=site.labels, field=site.field, **OPTIONS
        )
        codes = read(output)[0]
        right = has_transition(result, site)[planted].mean()
        false = (codes[~planted & (codes > 0)] > 1).mean()
        print_row(name, f"{right:.1%}", f"{false:.2%}", f"{from_noise:.2%}")
    dates = [CHIAPAS / "1999-11-18.tif", CHIAPAS / "2002-04-16.tif"]
    masks = [date.with_stem(f"{date.stem}_fmask") for date in dates]
    seasons = lc.change(*dates, output, labels=CHIAPAS / "polygons.gpkg", mask=masks, **OPTIONS)
    print(f"\nChiapas, wet to dry season: {seasons.changed_share:.1%} changes class.")


def series(folder: Path) -> None:
    output = folder / "change.tif"
    random = np.random.default_rng(0)
    header = ["Scene", "Right transition and date", "Of the rest changed", "Drift, nothing planted"]
    print_header("Clearings of 3 × 3 to 5 × 5 pixels on five dates", header)
    for name, site in CLEARINGS.items():
        options = OPTIONS | {"labels": site.labels, "field": site.field}
        forest = mapped_forest(site)
        largest = 3 if name == "Chiapas" else 5  # Its barren labels are small.
        sides = random.integers(3, largest + 1, 20).tolist()
        paths, when = write_series(folder, site, forest, sides, NOISE, random)
        result = lc.change(paths, output=output, **options)
        mapped_when = read(result.written["when"])[0]
        right = (has_transition(result, site) & (mapped_when == when))[when > 1].mean()
        false = (mapped_when[(when == 1) & (mapped_when > 0)] > 1).mean()

        paths, _ = write_series(folder, site, forest, [], NOISE, random)
        shares = [areas.shares for areas in lc.change(paths, output=output, **options).date_areas]
        drift = max(np.abs(first - second).sum() / 2 for first in shares for second in shares)
        print_row(name, f"{right:.1%}", f"{false:.2%}", f"{drift:.4f}")


def intervals(folder: Path) -> None:
    """Sample maps of loss many times, with their strength of change and without."""
    site = CLEARINGS["Raleigh"]
    forest = mapped_forest(site)
    simulated_loss = read(RALEIGH / "simulated_loss.tif")[0] == 2
    # The later date, its true loss, and the least patch in hectares.
    cases = {
        "the sample scene's": (RALEIGH / "simulated_later.tif", simulated_loss, 0.5),
        "partial": (*felled(folder / "partial.tif", site, forest, faintest=0.1), None),
        "complete": (*felled(folder / "complete.tif", site, forest, faintest=1), None),
    }
    header = ["Clearings", "Loss", "Missed", "Width by class", "With the stratum", "Holds"]
    print_header(f"The 95% interval of the loss, from {SAMPLES} samples of 600 points", header)
    for name, (later, lost, min_area) in cases.items():
        change = folder / "change.tif"
        result = lc.change(site.scene, later, change, labels=site.labels, **OPTIONS)
        loss = folder / "loss.tif"
        merges = {"loss": "forest to *", "other": "*"}
        lc.refine(change, loss, merge=merges, min_area=min_area, overwrite=True)
        stratified, holds = interval_of_loss(loss, lost)
        result.written["strength"].unlink()
        by_class, _ = interval_of_loss(loss, lost)
        codes = read(loss)[0]
        figures = (f"{lost[codes > 0].mean():.1%}", f"{(codes[lost] == 1).mean():.0%}")
        print_row(name, *figures, f"{by_class:.0f} ha", f"{stratified:.0f} ha", f"{holds:.0%}")


def felled(path: Path, site: Site, forest: np.ndarray, faintest: float) -> tuple[Path, np.ndarray]:
    """Write a date whose 200 clearings lose from the share `faintest` to all of their trees."""
    random = np.random.default_rng(0)
    source = site.ground_of_new_class()
    original = read(site.scene)
    values = original.copy()
    lost = np.zeros(forest.shape, bool)
    for share in np.linspace(faintest, 1, 10):
        cleared = original.copy()
        new = plant(cleared, source, forest & ~lost, random.integers(3, 6, 20).tolist(), random)
        values[:, new] += share * (cleared - original)[:, new]
        lost |= new
    return write(path, under_haze(values, NOISE, random), site.scene), lost


def interval_of_loss(loss_map: Path, lost: np.ndarray) -> tuple[float, float]:
    """Return the interval's mean width in hectares, and how often it holds the true loss."""
    with rasterio.open(loss_map) as dataset:
        transform = dataset.transform
    true_hectares = lost.sum() * abs(transform.determinant) / 1e4
    limits = []
    for seed in range(SAMPLES):
        points = lc.sample(loss_map, 600, seed=seed)
        rows, cols = rasterio.transform.rowcol(transform, points.geometry.x, points.geometry.y)
        points["class"] = np.where(lost[rows, cols], "loss", "other")
        assessment = lc.assess(loss_map, points)
        estimate = assessment.weighted.areas[assessment.names.index("loss")]
        limits.append((estimate.low, estimate.high))
    low, high = np.transpose(limits)
    return (high - low).mean(), ((low <= true_hectares) & (true_hectares <= high)).mean()


def speed(folder: Path, shape: tuple[int, int], dates: int, workers: list[str]) -> None:
    from speed_scenes import Scenes

    scenes = Scenes(folder)
    before = scenes.grown(shape, RALEIGH / "stack.tif")
    after = scenes.grown(shape, RALEIGH / "simulated_later.tif")
    # The dates take turns, so 4% of the ground changes in every step.
    in_turns = [(before, after)[date % 2] for date in range(dates)]
    labels = ["--labels", RALEIGH / "points.gpkg", "--field", "label"]
    commands = {
        "classify --labels": ["classify", before, *labels],
        "change, 2 dates": ["change", before, after],
        "change --labels, 2 dates": ["change", before, after, *labels],
        f"change --labels, {dates} dates": ["change", *in_turns, *labels],
    }
    print_machine()
    header = ["Command", "Seconds", "Times classify", "CPU seconds", "MB"]
    print_header(f"{shape[0]:,} × {shape[1]:,} pixels", header)
    classify_seconds = None
    for name, words in commands.items():
        run = timed(*LANDCOVER, *words, *workers, "-o", folder / "map.tif", "--overwrite")
        classify_seconds = classify_seconds or run.seconds
        print_row(
            name,
            f"{run.seconds:.1f}",
            f"{run.seconds / classify_seconds:.1f}",
            f"{run.cpu_seconds:.1f}",
            f"{run.megabytes:.0f}",
        )


ACCURACY = {
    "kappa": without_labels,
    "clearings": with_labels,
    "series": series,
    "intervals": intervals,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", *ACCURACY, "speed"])
    parser.add_argument("--shape", type=int, nargs=2, default=(7000, 8000))
    parser.add_argument("--dates", type=int, default=5)
    parser.add_argument("--workers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "speed":
            workers = ["--workers", arguments.workers] if arguments.workers else []
            speed(Path(scratch), arguments.shape, arguments.dates, workers)
        for part, measure in ACCURACY.items():
            if arguments.part in (part, "accuracy"):
                measure(Path(scratch))
