"""The accuracy benchmark: our maps beside Orfeo ToolBox's, over five seeds. Results are kept in the work folder.

python benchmarks/accuracy.py WORK [peer] [default] [variants] [gaps] [tables] [--first-seed N]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from accuracy_cases import CASES, SHARED, Case, make_case
from rasterio.features import geometry_mask
from scipy.ndimage import distance_transform_edt
from sklearn.metrics import cohen_kappa_score

from landcover.config import load_config
from landcover.io.labels.reading import read_labels
from landcover.io.scenes.finding import open_scene
from landcover.mapping.classify_scene import classify
from landcover.training.train import train

sys.path.append(str(SHARED / "tools"))
from score_map import score

CLASSES = ("developed", "agriculture", "herbaceous", "shrubland", "forest", "water", "sediment")
ALL_70 = {"search.enabled": False, "features.surroundings": True}
# Run on Raleigh's own points and polygons.
VARIANTS = {
    "none": {"balancing.method": "none"},
    "kmfos": {"balancing.method": "kmfos"},
    "none, all 70": {"balancing.method": "none"} | ALL_70,
    "smote, all 70": ALL_70,
    "no smoothing": {"map.smoothing": 0},
    "published": {"file": "published.toml"},
    "published, kmfos": {"file": "published.toml", "balancing.method": "kmfos"},
}


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as source:
        return source.read(1)


def scored_pixels(case: Case) -> np.ndarray:
    """As in score_map.py: the reference, less what lies under the training labels."""
    with rasterio.open(case.reference) as source:
        shapes = gpd.read_file(case.labels).to_crs(source.crs).geometry
        return geometry_mask(shapes, source.shape, source.transform) & (source.read(1, masked=True).filled(0) > 0)


def run_ours(case: Case, seed: int, settings: dict, work: Path) -> dict:
    overrides = settings | {"seed": seed, "labels.field": "id", "score.enabled": not settings}
    file = overrides.pop("file", None)
    config = load_config(file and Path(__file__).parents[1] / "configs" / file, overrides)
    scene = open_scene(case.scene)
    training = train([scene], read_labels(case.labels, config.labels), config)
    mapped = classify(scene, training.model, work / "map.tif", config, work / "confidence.tif")
    scored = scored_pixels(case)
    truth, confidence = read(case.reference)[scored], read(work / "confidence.tif")[scored]
    right = read(work / "map.tif")[scored] == truth
    record = training.model.record
    return score(work / "map.tif", case.reference, case.labels) | {
        "features": len(training.model.feature_names),
        "seconds": sum(training.timings.values()),
        "rate": mapped.areas.pixels.sum() / mapped.timings["map"] / 1e6,
        "reported": record["kappa"],
        "interval": record["kappa_interval"],
        "recall": [right[truth == code].mean() for code in np.unique(truth)],
        "deciles": [part.mean() for part in np.array_split(right[np.argsort(confidence, kind="stable")], 10)],
    }


def run_peer(case: Case, work: Path) -> dict:
    job = SHARED / "baseline" / "otb_pixel_job.sh"
    subprocess.run(["bash", job, case.stack, case.labels, work / "peer.tif"], check=True, capture_output=True)
    with rasterio.open(work / "peer.tif", "r+") as target:
        target.nodata = 0
    return score(work / "peer.tif", case.reference, case.labels)


def run_gaps(case: Case, seed: int, work: Path) -> dict:
    """Real SLC-off stripes, mirrored to size, laid over Raleigh; trained and mapped with and without them."""
    clip = open_scene(SHARED / "data" / "products" / "LE71940552012363ASN01")
    with rasterio.open(case.scene) as source:
        values, profile, names = source.read(), source.profile, source.descriptions
    stripes = ~clip.read(clip.grid.window).valid
    stripes = np.pad(stripes, [(0, n - m) for n, m in zip(values.shape[1:], stripes.shape, strict=True)], "symmetric")
    with rasterio.open(work / "striped.tif", "w", **profile) as target:
        target.descriptions = names
        target.write(values * ~stripes)
    config = load_config(None, {"seed": seed, "labels.field": "id", "score.enabled": False, "map.fill_gaps": True})
    labels, clean, striped = (
        read_labels(case.labels, config.labels),
        open_scene(case.scene),
        open_scene(work / "striped.tif"),
    )
    model = train([clean], labels, config).model
    maps = {}
    for name, scene, used in (
        ("clean", clean, model),
        ("applied", striped, model),
        ("retrained", striped, train([striped], labels, config).model),
    ):
        classify(scene, used, work / "map.tif", config)
        maps[name] = read(work / "map.tif")
    nearest = distance_transform_edt(stripes | (maps["retrained"] == 0), return_distances=False, return_indices=True)
    maps["nearest"] = maps["retrained"][tuple(nearest)]
    truth, scored = read(case.reference), scored_pixels(case)
    # A stripe along the scene's edge has one side only, and stays no-data.
    sides = {"outside": ~stripes, "inside": stripes, "filled inside": stripes & (maps["retrained"] > 0)}
    return {
        f"{name}, {side}": cohen_kappa_score(truth[scored & where], classes[scored & where])
        for side, where in sides.items()
        for name, classes in maps.items()
    }


def run(step: str, work: Path, seeds: range) -> None:
    variants = VARIANTS if step == "variants" else {step: {}}
    for variant, settings in variants.items():
        for name in CASES if step in ("peer", "default") else CASES[:2]:
            for seed in seeds:
                path = work / "results" / f"{variant}_{name}_{seed}.json"
                if path.exists():
                    continue
                case = make_case(name, seed, work)
                if step == "peer":
                    found = run_peer(case, work)
                else:
                    found = run_gaps(case, seed, work) if step == "gaps" else run_ours(case, seed, settings, work)
                path.write_text(json.dumps({"variant": variant, "case": name} | found))


def table(header: list[str], rows: list[list[str]]) -> None:
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), end="\n\n")


def print_tables(work: Path) -> None:
    results = pd.DataFrame([json.loads(path.read_text()) for path in sorted((work / "results").iterdir())])
    runs = dict(list(results.groupby(["variant", "case"])))

    def spread(found: pd.DataFrame, column: str) -> str:
        return f"{found[column].mean():.3f} ± {found[column].std():.3f}"

    def means(found: pd.DataFrame, column: str) -> list[str]:
        return [f"{value:.2f}" for value in np.mean(found[column].tolist(), 0)]

    rows, honesty = [], []
    for name in CASES:
        ours, peer = runs["default", name], runs["peer", name]
        scores = [spread(found, column) for column in ("kappa", "macro_f1") for found in (ours, peer)]
        covered = sum(low <= kappa <= high for (low, high), kappa in zip(ours["interval"], ours["kappa"], strict=True))
        costs = f"{ours['features'].mean():.0f}", f"{ours['seconds'].median():.1f}", f"{ours['rate'].median():.1f}"
        rows.append([name, *scores, *costs])
        honesty.append(
            [name, f"{ours['reported'].mean():.3f}", f"{ours['kappa'].mean():.3f}", f"{covered} of {len(ours)}"]
        )
    table(["case", "kappa", "peer", "macro-F1", "peer", "features", "training, s", "Mpx/s"], rows)
    table(["case", "reported kappa", "true kappa", "the interval holds it"], honesty)
    for name in CASES[:2]:
        chosen = {variant: runs[variant, name] for variant in ("default", *VARIANTS) if (variant, name) in runs}
        rows = [
            [variant, spread(found, "kappa"), f"{found['macro_f1'].mean():.3f}", *means(found, "recall")]
            for variant, found in chosen.items()
        ]
        table([name, "kappa", "macro-F1", *CLASSES], rows)
    table(["decile", *map(str, range(1, 11))], [[name, *means(runs["default", name], "deciles")] for name in CASES[:2]])
    if ("gaps", "points") in runs:
        columns = [column for column in results if column.endswith("side")]
        table(
            ["stripes", *CASES[:2]],
            [[column, *(spread(runs["gaps", name], column) for name in CASES[:2])] for column in columns],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="*", default=["peer", "default", "variants", "gaps", "tables"])
    parser.add_argument("--first-seed", type=int, default=0, help="give each set of seeds its own folder")
    args = parser.parse_intermixed_args()
    (args.work / "results").mkdir(parents=True, exist_ok=True)
    seeds = range(args.first_seed, args.first_seed + 5)
    for step in args.steps:
        print_tables(args.work) if step == "tables" else run(step, args.work, seeds)
