"""The accuracy benchmark: our maps beside a per-pixel forest's, over five seeds.

Results are kept in the work folder.

python benchmarks/accuracy.py WORK [peer] [default] [planted] [variants] [gaps] [tables]
    [--first-seed N]
"""

import argparse
import hashlib
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from accuracy_cases import CASES, PLANTED, SHARED, Case, make_case
from rasterio.features import geometry_mask
from scipy.ndimage import distance_transform_edt
from sklearn.metrics import cohen_kappa_score

import landcover as lc

sys.path += [str(SHARED / "tools"), str(SHARED / "baseline")]
import forest_job
import plant
from score_map import score

# The cases whose labels are the same for every seed.
FIXED = [name for name in CASES if name.split()[1] in ("points", "polygons", "half")]
VARIED = FIXED[:4]
VARIANTS = {
    "no trees": {"svm.trees_share": 0},
    "no kriging": {"map.kriging": False},
    "no detail": {"map.keep_detail": False},
    "no smoothing": {"map.smoothing": 0},
    "no balancing": {"balancing.method": "none"},
    "KMFOS": {"balancing.method": "kmfos"},
    "all 70, no search": {"search.enabled": False, "features.surroundings": True},
    "published": {"file": "published.toml"},
}
PEER_MODES = ("smoothed", "context")
BINS = 10  # of equal width, in which probabilities are compared with the share that is right
Job = tuple[str, str, int, Callable[[], dict]]  # variant, case, seed and the run


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as source:
        return source.read(1)


def scored_pixels(case: Case) -> np.ndarray:
    """As in score_map.py: the reference, less what lies under the training labels."""
    with rasterio.open(case.reference) as source:
        shapes = gpd.read_file(case.labels).to_crs(source.crs).geometry
        return geometry_mask(shapes, source.shape, source.transform) & (
            source.read(1, masked=True).filled(0) > 0
        )


def train(stack: Path, labels: Path, seed: int, settings: dict, scored: bool = False):
    overrides = settings | {"score.enabled": scored}
    file = overrides.pop("file", None)
    config = lc.load_config(file and Path(__file__).parents[1] / "configs" / file, overrides)
    return lc.train(stack, labels, field="id", seed=seed, config=config)


def run_ours(case: Case, seed: int, settings: dict, path: Path) -> dict:
    training = train(case.stack, case.labels, seed, settings, scored=not settings)
    sure = path.with_name("confidence.tif")
    lc.classify(case.stack, training, path, confidence=sure, overwrite=True)
    scored, record = scored_pixels(case), training.model.record
    right = (read(path) == read(case.reference))[scored][
        np.argsort(read(sure)[scored], kind="stable")
    ]
    calibration = {} if settings else measure_calibration(case, training.model, scored)
    return (
        score(path, case.reference, case.labels)
        | calibration
        | {
            "features": len(training.model.feature_names),
            "reported": record["kappa"],
            "interval": record["kappa_interval"],
            "deciles": [part.mean() for part in np.array_split(right, 10)],
        }
    )


def measure_calibration(case: Case, model: lc.Model, scored: np.ndarray) -> dict:
    """Compare the probability of each pixel's class with how often that class is right."""
    calibrated = lc.classify(case.stack, model, probabilities=True, confidence=True)
    uncalibrated = replace(model, temperature_scaling=None)
    layers = {
        "uncalibrated": lc.classify(case.stack, uncalibrated, probabilities=True).max("band"),
        "probability": calibrated.max("band"),
        "confidence": calibrated["confidence"],
    }
    scored = scored & calibrated["confidence"].notnull().to_numpy()
    right = (calibrated["class"].to_numpy() == read(case.reference))[scored]
    figures: dict = {"calibrated": model.temperature_scaling is not None}
    for name, layer in layers.items():
        stated = layer.to_numpy()[scored]
        bins = np.minimum(stated * BINS, BINS - 1).astype(int)
        figures[f"{name} error"] = np.abs(np.bincount(bins, stated - right)).sum() / len(right)
        figures[f"{name} pixels"] = np.bincount(bins, minlength=BINS).tolist()
        figures[f"{name} right"] = np.bincount(bins, right, BINS).tolist()
    return figures


def print_calibration(runs: dict) -> None:
    """Print the expected calibration errors, and the reliability of the probabilities."""
    layers = ["uncalibrated", "probability", "confidence"]
    error_rows = []
    reliability_rows = []
    for name in CASES:
        ours = runs["default", name]
        errors = [f"{ours[f'{layer} error'].mean():.3f}" for layer in layers]
        error_rows.append([name, f"{ours['calibrated'].sum()} of {len(ours)}", *errors])
        pixels = np.sum(ours["probability pixels"].tolist(), axis=0)
        right = np.sum(ours["probability right"].tolist(), axis=0)
        shares = [f"{share:.2f}" for share in right / np.maximum(pixels, 1)]
        reliability_rows.append([name, *np.where(pixels >= pixels.sum() / 200, shares, "")])
    table(["case", "calibrated", *layers], error_rows)
    table(["probability from", *(f"{step / BINS:g}" for step in range(BINS))], reliability_rows)


def run_peer(case: Case, mode: str, work: Path) -> dict:
    """It has no seed, so it runs once for each file of labels."""
    kept = work / f"peer-{mode}-{hashlib.sha256(case.labels.read_bytes()).hexdigest()[:12]}.json"
    if not kept.exists():
        forest_job.run(mode, case.labels, work / "peer.tif", case.stack)
        kept.write_text(json.dumps(score(work / "peer.tif", case.reference, case.labels)))
    return json.loads(kept.read_text())


def run_planted(case: Case, host: int, guest: int, seed: int | None, work: Path) -> dict:
    """Trained on the planted scene. With no seed, the `pixel` forest's figures."""
    scene, path = work / "planted.tif", work / "planted-map.tif"
    plant.make(case.stack, case.reference, case.labels, host, guest, scene)
    if seed is None:
        forest_job.run("pixel", case.labels, path, scene)
    else:
        lc.classify(scene, train(scene, case.labels, seed, {}), path, overwrite=True)
    return plant.score(path, scene)


def run_gaps(case: Case, seed: int, work: Path) -> dict:
    """Real SLC-off stripes, mirrored to size, laid over Raleigh; trained and mapped with and
    without them.
    """
    stripes = (
        lc.open_scene(SHARED / "data" / "products" / "LE71940552012363ASN01")[0].isnull().to_numpy()
    )
    with rasterio.open(case.stack) as source:
        values, profile, names = source.read(), source.profile, source.descriptions
    stripes = np.pad(
        stripes,
        [(0, n - m) for n, m in zip(values.shape[1:], stripes.shape, strict=True)],
        "symmetric",
    )
    with rasterio.open(striped := work / "striped.tif", "w", **profile) as target:
        target.descriptions = names
        target.write(values * ~stripes)
    whole, retrained = (train(stack, case.labels, seed, {}) for stack in (case.stack, striped))
    runs = {
        "no stripes": (case.stack, whole),
        "the same model": (striped, whole),
        "retrained": (striped, retrained),
    }
    maps = {name: lc.classify(*run, fill_gaps=True).to_numpy() for name, run in runs.items()}
    nearest = distance_transform_edt(
        stripes | (maps["retrained"] == 0), return_distances=False, return_indices=True
    )
    maps["nearest"] = maps["retrained"][tuple(nearest)]
    truth, scored = read(case.reference), scored_pixels(case)
    # A stripe along the scene's edge has one side only, and stays no-data.
    sides = {
        "outside": ~stripes,
        "two sides": stripes & (maps["retrained"] > 0),
        "all stripes": stripes,
    }
    return {
        side: [
            cohen_kappa_score(truth[scored & where], classes[scored & where])
            for classes in maps.values()
        ]
        for side, where in sides.items()
    }


def jobs(step: str, work: Path, seeds: range) -> Iterator[Job]:
    for seed in seeds:
        case = partial(make_case, seed=seed, folder=work)
        if step == "peer":
            for name, mode in itertools.product(CASES, PEER_MODES):
                yield mode, name, seed, partial(run_peer, case(name), mode, work)
        elif step == "default":
            for name in CASES:
                yield (
                    step,
                    name,
                    seed,
                    partial(run_ours, case(name), seed, {}, work / f"map {name} {seed}.tif"),
                )
        elif step == "variants":
            for (variant, settings), name in itertools.product(VARIANTS.items(), VARIED):
                yield (
                    variant,
                    name,
                    seed,
                    partial(run_ours, case(name), seed, settings, work / "map.tif"),
                )
        elif step == "gaps":
            for name in CASES[:2]:
                yield step, name, seed, partial(run_gaps, case(name), seed, work)
        else:
            for name, host, guest in PLANTED:
                run = partial(run_planted, case(name), host, guest, work=work)
                yield "pixel", f"{name} {host} {guest}", seeds[0], partial(run, None)
                yield step, f"{name} {host} {guest}", seed, partial(run, seed)


def table(header: list[str], rows: list[list[str]]) -> None:
    print(
        "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]),
        end="\n\n",
    )


def agreement(work: Path, name: str) -> str:
    """The mean and the least share of mapped pixels on which two seeds agree."""
    maps = [read(path) for path in sorted(work.glob(f"map {name} *.tif"))]
    shares = [np.mean((one == other)[one > 0]) for one, other in itertools.combinations(maps, 2)]
    return f"{np.mean(shares):.1%} ({min(shares):.1%})"


def print_tables(work: Path) -> None:
    results = pd.DataFrame(
        [json.loads(path.read_text()) for path in sorted((work / "results").iterdir())]
    )
    runs = dict(list(results.groupby(["variant", "case"])))

    def both(found: pd.DataFrame) -> str:
        return f"{found['kappa'].mean():.3f} / {found['macro_f1'].mean():.3f}"

    def means(found: pd.DataFrame, column: str, digits: int) -> list[str]:
        return [f"{value:.{digits}f}" for value in np.mean(found[column].tolist(), 0)]

    rows, honesty, leads = [], [], []
    for name in CASES:
        ours, peers = runs["default", name], [runs[mode, name] for mode in PEER_MODES]
        leads.append(ours["kappa"].mean() - max(peer["kappa"].mean() for peer in peers))
        steadiness = agreement(work, name) if name in FIXED else ""
        rows.append([name, both(ours), *map(both, peers), f"{leads[-1]:+.3f}", steadiness])
        covered = sum(
            low <= kappa <= high
            for (low, high), kappa in zip(ours["interval"], ours["kappa"], strict=True)
        )
        kappas = f"{ours['reported'].mean():.3f}", f"{ours['kappa'].mean():.3f}"
        honesty.append([name, *kappas, f"{covered} of {len(ours)}"])
    table(["case", "landcover", *PEER_MODES, "lead", "seeds agree"], rows)
    most = results["features"][results["variant"] == "default"].max()
    print(f"Mean lead {np.mean(leads):.3f}; at most {most:.0f} features\n")
    table(["case", "reported kappa", "true kappa", "the interval holds it"], honesty)
    rows = [[name, *means(runs["default", name], "deciles", 2)] for name in VARIED]
    table(["decile", *map(str, range(1, 11))], rows)
    print_calibration(runs)
    shares, planted = ["patches", "strips", "spill"], [" ".join(map(str, pair)) for pair in PLANTED]
    if ("planted", planted[0]) in runs:
        rows = [
            [
                name,
                *(
                    " / ".join(f"{x:.2f}" for x in runs[who, name][shares].mean())
                    for who in ("planted", "pixel")
                ),
            ]
            for name in planted
        ]
        table(["planted", "landcover", "pixel"], rows)
    if ("published", VARIED[0]) in runs:
        table(
            ["variant", *VARIED],
            [[one, *(both(runs[one, name]) for name in VARIED)] for one in VARIANTS],
        )
    if ("gaps", CASES[0]) in runs:
        sides = itertools.product(("outside", "two sides", "all stripes"), CASES[:2])
        rows = [[side, name, *means(runs["gaps", name], side, 3)] for side, name in sides]
        table(["pixels", "case", "no stripes", "the same model", "retrained", "nearest"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument(
        "steps", nargs="*", default=["peer", "default", "planted", "variants", "gaps", "tables"]
    )
    parser.add_argument(
        "--first-seed", type=int, default=0, help="give each set of seeds its own folder"
    )
    args = parser.parse_intermixed_args()
    (args.work / "results").mkdir(parents=True, exist_ok=True)
    for step in args.steps:
        if step == "tables":
            print_tables(args.work)
            continue
        for variant, name, seed, run in jobs(
            step, args.work, range(args.first_seed, args.first_seed + 5)
        ):
            if not (path := args.work / "results" / f"{variant}_{name}_{seed}.json").exists():
                path.write_text(json.dumps({"variant": variant, "case": name} | run()))
