"""A model on another date: `python benchmarks/matching.py [pairs] [change] [unseen] [time]`.

pairs   Kappa and drift on four pairs of dates, from new models of five seeds (`--seeds N`).
change  Real change that is planted in the second date must be kept, or the scene refused.
unseen  Pairs of dates that played no part in the design of the method.
time    A whole scene, matched beside unmatched (`--side PIXELS`).

Drift is the share of the land by which two maps' class areas differ. Everything goes through
`classify`, with default settings.
"""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score
from timing import LANDCOVER, timed

import landcover as lc

SITES = Path(__file__).parents[2] / "shared" / "data" / "sites"
BANDS = ["blue", "green", "red", "nir", "swir1", "swir2"]
PAIRS = {
    "taizhou": ("2000-03-17", "2003-02-06"),
    "nanjing": ("2000-05-03", "2002-07-12"),
    "chiapas": ("1999-11-18", "2002-04-16"),
    "red_clover": ("2021-07-08", "2020-08-02"),
}
TARGETS = {
    "taizhou": "0.80 / 0.05",
    "nanjing": "0.86 / 0.05",
    "chiapas": "0.60 / 0.065",
    "red_clover": "0.98 / 0.05",
}
HAZE = np.array([1.5, 1, 0.8, 0.4, 0.2, 0.1])  # added, in standard deviations of each band
WATER = np.array([1, 1, 0.9, 0.5, 0.4, 0.4])


@functools.cache
def image(site, name):
    """Return up to six bands of a file as an array, with NaN for cloud."""
    array = lc.open_scene(SITES / site / f"{name}.tif")
    array = array.sel(band=[band for band in BANDS if band in array.band]).load()
    if site == "chiapas":
        array.values[:, np.isin(read(SITES / site / f"{name}_fmask.tif"), (2, 4))] = np.nan
    return array


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def is_clear(array):
    return np.isfinite(array.values).all(axis=0)


def labels_of(site):
    """Return the labels to train on, and any polygons that are held out."""
    if site == "raleigh":
        return geopandas.read_file(SITES / site / "points.gpkg")[["label", "geometry"]], None
    if site in ("taizhou", "nanjing"):
        return geopandas.read_file(SITES / site / "clusters.gpkg"), None
    polygons = geopandas.read_file(SITES / site / "polygons.gpkg")
    names = [name for name in polygons if name.lower() in ("class", "label", "veg", "vegetation")]
    field = (names or polygons.columns)[0]
    polygons = polygons[[field, "geometry"]].rename(columns={field: "class"})
    is_trained = polygons.groupby("class").cumcount() % 2 == 0
    return polygons[is_trained], polygons[~is_trained]


@functools.cache
def model_of(site, seed):
    first = image(site, PAIRS[site][0] if site in PAIRS else "stack")
    labels, _ = labels_of(site)
    return lc.train(first, labels, seed=seed, config={"score.enabled": False}).model


def classes(array, model, **options):
    """Return the map's class codes, or None if the scene is refused."""
    try:
        return lc.classify(array, model, **options).values.astype(int)
    except lc.LandcoverError as error:
        if "unlike what the model learned from" not in str(error):
            raise
        return None


def drift(first, second):
    size = max(first.max(), second.max()) + 1
    difference = np.bincount(first, minlength=size) - np.bincount(second, minlength=size)
    return np.abs(difference).sum() / 2 / len(first)


def score_pair(site, seed):
    before, after = (image(site, date) for date in PAIRS[site])
    model = model_of(site, seed)
    first = classes(before, model)
    second = classes(after, model)
    clear = is_clear(before) & is_clear(after)
    _, held_out = labels_of(site)
    if held_out is None:
        truth = first
        scored = clear & (read(SITES / site / "change_reference.tif") == 1)
    else:
        held_out = held_out.to_crs(before.rio.crs)
        code_of = {land.name: land.code for land in model.legend.classes}
        codes = [code_of[str(name).strip()] for name in held_out["class"]]
        shapes = zip(held_out.geometry, codes, strict=True)
        truth = rasterize(shapes, clear.shape, transform=before.rio.transform())
        scored = clear & (truth > 0)
    return cohen_kappa_score(truth[scored], second[scored]), drift(first[clear], second[clear])


def pairs(options):
    print("Kappa / drift on the other date")
    for site in PAIRS:
        kappa, drifted = np.mean([score_pair(site, seed) for seed in range(options.seeds)], axis=0)
        print(f"  {site:12} {kappa:.3f} / {drifted:.3f}   target {TARGETS[site]}", flush=True)


def hazy(array, noise=0.1):
    """Return a second date, made with less contrast, a blue haze and some noise."""
    spread = np.nanstd(array.values, axis=(1, 2), keepdims=True)
    added = HAZE[:, None, None] + np.random.default_rng(0).normal(0, noise, array.shape)
    return array.copy(data=(0.85 * array.values + spread * added).astype("f4"))


class Case(NamedTuple):
    """A change that is planted in `where`. Only the file's `window`, or an `area`, is mapped."""

    name: str
    where: np.ndarray
    becomes: str  # "bare", "water" or "cloud"
    window: tuple = np.s_[:, :]
    area: object = None


def densest(mask, side):
    """Return the square that holds most of `mask`, as slices."""
    shares = ndimage.uniform_filter(mask.astype(float), side, mode="constant")
    row, col = np.unravel_index(shares.argmax(), shares.shape)
    top = max(row - side // 2, 0)
    left = max(col - side // 2, 0)
    return np.s_[top : top + side, left : left + side]


def cases(scene, forest):
    random = np.random.default_rng(0)
    field = ndimage.gaussian_filter(random.normal(size=forest.shape), 6)

    def patches(land, share):
        return land & (field <= np.quantile(field[land], share))

    def inside(window):
        mask = np.zeros_like(forest)
        mask[window] = True
        return mask

    clear = is_clear(scene)
    small = densest(forest, 30)
    crop = densest(forest, min(forest.shape) // 3)
    corners = [scene.rio.transform() * (small[1].start, small[0].start)]
    corners.append(scene.rio.transform() * (small[1].stop, small[0].stop))
    box = geopandas.GeoDataFrame(geometry=[shapely.MultiPoint(corners).envelope], crs=scene.rio.crs)
    cleared_share = min(1, 0.7 * (inside(crop) & clear).sum() / (inside(crop) & forest).sum())
    yield Case("clearings", patches(forest, 0.08), "bare")
    yield Case("a third of the forest", patches(forest, 1 / 3), "bare")
    yield Case("a small area, all cleared", inside(small) & forest, "bare", small, box)
    yield Case("a crop, 70% cleared", patches(inside(crop) & forest, cleared_share), "bare", crop)
    yield Case("a whole class flooded", forest, "water")
    yield Case("only forest, half cleared", patches(forest, 0.5), "bare")
    yield Case("only forest, all cleared", forest, "bare")
    yield Case("cloud over 30%", patches(clear, 0.3), "cloud")
    yield Case("cloud over 70%", patches(clear, 0.7), "cloud")


def plant(scene, case, covers, by_copying):
    """Return the scene with the change. A shift of the spectra keeps the land's old pattern."""
    values = scene.values.copy()
    count = case.where.sum()
    random = np.random.default_rng(0)
    if case.becomes == "cloud":
        white = np.nanmean(values, axis=(1, 2)) + 8 * np.nanstd(values, axis=(1, 2))
        opacity = random.uniform(0.5, 1, count) if by_copying else 0.5
        values[:, case.where] += opacity * (white[:, None] - values[:, case.where])
    else:
        new = values[:, covers["bare"]]
        if case.becomes == "water":  # not every site has any, so its darkest land is darkened
            land = values[:, is_clear(scene)]
            new = land[:, np.argsort(land[3] + land[4])[:200]] * WATER[:, None]
        if by_copying:
            values[:, case.where] = random.choice(new, count, axis=1)
        else:
            old = values[:, case.where].mean(axis=1)
            values[:, case.where] += (new.mean(axis=1) - old)[:, None]
    if case.name.startswith("only forest"):
        values[:, ~covers["forest"]] = np.nan
    return scene.copy(data=values)


def covers_of(before, after, first):
    """Pick the greenest large class as forest, and the reddest as bare land."""
    clear = is_clear(before) & is_clear(after)
    masks = [clear & (first == code) for code in np.unique(first[clear])]
    spectra = np.array([before.values[:, mask].mean(axis=1) for mask in masks])
    _, _, red, nir, _, _ = spectra.T
    is_large = np.array([mask.sum() > 0.1 * clear.sum() for mask in masks])
    return {
        "forest": masks[np.argmax((nir - red) / (nir + red) + is_large)],
        "bare": masks[red.argmax()],
    }


def kept_share(case, scene, model, forest_code):
    """Return the share of the changed forest that is not mapped as forest. None is a refusal."""
    if case.area is None:
        mapped = classes(scene[:, *case.window], model)
    else:
        mapped = classes(scene, model, area=case.area)
    if mapped is None:
        return None
    changed = case.where[case.window]
    return np.mean(mapped[: changed.shape[0], : changed.shape[1]][changed] != forest_code)


def change(options):
    print("Planted change: the share that is kept, over that kept in the labelled image")
    for site in options.sites or ["raleigh", *PAIRS]:
        before = image(site, PAIRS[site][0] if site in PAIRS else "stack")
        model = model_of(site, 0)
        first = classes(before, model)
        after = image(site, PAIRS[site][1]) if site in PAIRS else hazy(before)
        covers = covers_of(before, after, first)
        forest_code = first[covers["forest"]][0]
        confused = np.mean(classes(after, model)[covers["bare"]] == forest_code)
        print(
            f"  {site}: with nothing planted, {confused:.0%} of the bare land is mapped as forest"
        )
        print(f"  {'':32} copied  shifted")
        for case in cases(after, covers["forest"]):
            cells = []
            for by_copying in (True, False):
                unhazed = plant(before, case, covers, by_copying)
                second = plant(after, case, covers, by_copying)
                kept = kept_share(case, second, model, forest_code)
                if kept is None:
                    cells.append("refused")
                    continue
                as_it_is = {"map.match": False, "map.accept_unfamiliar": True}
                mapped = classes(unhazed, model, config=as_it_is)
                cells.append(f"{kept / np.mean(mapped[case.where] != forest_code):7.2f}")
            print(f"    {case.name:30}", *cells, flush=True)


def clustered_labels(array, count=5):
    """Label 300 random pixels by their spectral cluster, for a site that has no labels."""
    from sklearn.cluster import KMeans

    rows, cols = np.random.default_rng(0).permutation(np.argwhere(is_clear(array)))[:300].T
    clusters = KMeans(count, random_state=0).fit_predict(array.values[:, rows, cols].T)
    points = shapely.points(array.x.values[cols], array.y.values[rows])
    return geopandas.GeoDataFrame({"class": clusters + 1}, geometry=points, crs=array.rio.crs)


def unseen_dates():
    """Return each site's files. Of Flanders, they are the clear dates from May to September."""
    dates = {"menindee": ["2010-01-16", "2010-02-01", "2010-05-08"]}
    for site in ("flanders_2018_s2", "flanders_2019_s2", "flanders_2018_l8"):
        masks = sorted((SITES / site / "masks").glob("*-0[5-9]-*.tif"))
        files = sorted((SITES / site / "dates").glob("*-0[5-9]-*.tif"))
        clear = [file for file, mask in zip(files, masks, strict=True) if not read(mask).any()]
        dates[site] = [f"dates/{file.stem}" for file in clear[:: max(len(clear) // 4, 1)]]
    return dates


def unseen(options):
    print("Kappa against the first date's map / drift: as it is, then matched")
    for site, dates in unseen_dates().items():
        before = image(site, dates[0])
        model = lc.train(before, clustered_labels(before), config={"score.enabled": False}).model
        first = classes(before, model)
        for date in dates[1:]:
            after = image(site, date)
            clear = is_clear(before) & is_clear(after)
            cells = []
            for config in ({"map.match": False, "map.accept_unfamiliar": True}, {}):
                second = classes(after, model, config=config)
                if second is None:
                    cells.append("refused")
                    continue
                maps = first[clear], second[clear]
                cells.append(f"{cohen_kappa_score(*maps):.3f} / {drift(*maps):.3f}")
            print(f"  {site} {dates[0]} to {date}:", *cells, sep="   ", flush=True)


def write_grown(array, path, side):
    """Write the array, mirrored outwards to `side` pixels, as a tiled and compressed file."""
    height, width = array.shape[1:]
    profile = {"driver": "GTiff", "tiled": True, "compress": "deflate", "nodata": 0}
    grid = {"crs": array.rio.crs, "transform": array.rio.transform()}
    with rasterio.open(
        path, "w", width=side, height=side, count=6, dtype="uint16", **profile, **grid
    ) as file:
        values = np.nan_to_num(array.values).round().astype("u2")
        file.write(np.pad(values, ((0, 0), (0, side - height), (0, side - width)), "symmetric"))
        file.descriptions = BANDS


def timing(options):
    """Both runs map the same land with the same objects, so only the match differs."""
    before = image("raleigh", "stack")[:, 60:380, 60:420]
    labels, _ = labels_of("raleigh")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_grown(before, folder / "labelled.tif", options.side)
        write_grown(hazy(before, noise=0.05), folder / "matched.tif", options.side)
        model = folder / "first.model"
        lc.train(folder / "labelled.tif", labels, model, config={"score.enabled": False})
        runs = {
            "unmatched": ("matched.tif", "--set", "map.match=false"),
            "labelled": ("labelled.tif",),
            "matched": ("matched.tif",),
        }
        lc.classify(hazy(before), model, config={"map.accept_unfamiliar": True})  # to compile
        measured = {}
        for title, (scene, *settings) in runs.items():
            accept = "--set", "map.accept_unfamiliar=true"
            output = "-o", folder / f"{title}_map.tif"
            words = "classify", folder / scene, "--model", model, *output, *accept, *settings
            measured[title] = timed(*LANDCOVER, *words)
    matched = measured["matched"]
    cost = f"{matched.seconds:.1f} s, {matched.megabytes:.0f} MB"
    print(f"Matched, {options.side} pixels a side: {cost}")
    for title in ("unmatched", "labelled"):
        time_ratio = matched.seconds / measured[title].seconds
        memory_ratio = matched.megabytes / measured[title].megabytes
        print(f"  over {title}: time {time_ratio:.2f}, memory {memory_ratio:.2f}")


def main():
    parts = {"pairs": pairs, "change": change, "unseen": unseen, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pairs", "change", "unseen"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sites", nargs="+", help="for the planted change")
    parser.add_argument("--side", type=int, default=7000)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
