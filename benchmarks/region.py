"""Labels in one scene, and a map of a region: `python benchmarks/region.py WORK [SECTION]...`.

mosaic  The west of a first date, with its labels, and the east of a second that overlaps it.
strips  A chain and a grid of scenes of two real dates, each under a haze of its own.
time    The share of a run on 1,000 inputs (`--inputs N`) that planning the matches takes.

The first two use new models of five seeds (`--seeds N`), and leave a picture of each mosaic in
WORK. Kappa is against the first date's map, where the change reference says unchanged.
"""

import argparse
import math
import shutil
from itertools import product
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from matplotlib.image import imsave
from rasterio.windows import Window
from sklearn.metrics import cohen_kappa_score

import landcover as lc

SITES = Path(__file__).parents[2] / "shared" / "data" / "sites"
PAIRS = {"taizhou": ("2000-03-17", "2003-02-06"), "nanjing": ("2000-05-03", "2002-07-12")}
HAZE = np.array([1.5, 1, 0.8, 0.4, 0.2, 0.1])  # added, in standard deviations of each band
NO_SCORE = {"score.enabled": False}
UNMATCHED = {"map.match": False, "map.accept_unfamiliar": True}


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def date_file(site, number):
    return SITES / site / f"{PAIRS[site][number]}.tif"


def write_scene(path, values, like, window, dtype="float32"):
    """Write `values` as an undated stack that lies on `window` of the open file `like`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bands, height, width = values.shape
    place = {"crs": like.crs, "transform": like.window_transform(window)}
    layout = {"count": bands, "height": height, "width": width, "dtype": dtype}
    with rasterio.open(
        path, "w", "GTiff", tiled=True, compress="deflate", **place, **layout
    ) as file:
        file.descriptions = like.descriptions
        file.write(values.astype(dtype))
    return path


def under_haze(values, spread, seed):
    """Return the values with a contrast and a haze that `seed` draws."""
    contrast, haze = np.random.default_rng(seed).uniform((0.75, 0), (1.1, 1.5))
    return contrast * values + (haze * HAZE * spread)[:, None, None]


def cut(source, path, window, haze_seed=None):
    with rasterio.open(source) as file:
        values = file.read(window=window)
        if haze_seed is not None:
            values = under_haze(values, file.read().std(axis=(1, 2)), haze_seed)
        return write_scene(path, values, file, window)


def train(site, scene, seed):
    labels = geopandas.read_file(SITES / site / "clusters.gpkg")
    return lc.train(scene, labels, seed=seed, config=NO_SCORE).model


def classes(scene, model):
    return lc.classify(lc.open_scene(scene), model).values


def mosaic_of(inputs, model, folder, config=None):
    """Return the classes of the mosaic, and the result of the run."""
    shutil.rmtree(folder, ignore_errors=True)
    result = lc.classify_many(inputs, model, folder, mosaic=folder / "all.tif", config=config)
    return read(folder / "all.tif"), result


def kappa(site, first, other, part):
    unchanged = read(SITES / site / "change_reference.tif")[part] == 1
    unchanged &= other[part] > 0  # a scene that is refused has no map
    return cohen_kappa_score(first[part][unchanged], other[part][unchanged])


def draw(path, model, maps):
    colours = np.zeros((256, 3), np.uint8)
    for land in model.legend.classes:
        colours[land.code] = list(bytes.fromhex(land.colour[1:7]))
    gap = np.zeros((len(maps[0]), 8), int)
    imsave(path, colours[np.hstack([part for codes in maps for part in (codes, gap)]).astype(int)])


def mosaic(options):
    print("Kappa in the east: the whole second date / the mosaic / unmatched; overlap's agreement")
    for site in PAIRS:
        height, width = read(date_file(site, 0)).shape
        work = options.work / site
        west_width = round(0.55 * width)
        west = cut(date_file(site, 0), work / "west.tif", Window(0, 0, west_width, height))
        east_window = Window(width - west_width, 0, west_width, height)
        east = cut(date_file(site, 1), work / "east.tif", east_window)
        in_east = np.s_[:, west_width:]
        figures = []
        for seed in range(options.seeds):
            model = train(site, west, seed)
            first = classes(date_file(site, 0), model)
            whole = classes(date_file(site, 1), model)
            joined, result = mosaic_of([west, east], model, work / "maps")
            unmatched, _ = mosaic_of([west, east], model, work / "maps", UNMATCHED)
            kappas = [kappa(site, first, other, in_east) for other in (whole, joined, unmatched)]
            figures.append([*kappas, result.overlaps[0].agreement])
        draw(options.work / f"{site}-mosaic.png", model, [first, joined, unmatched])
        print("  {:8} {:.3f} / {:.3f} / {:.3f}; {:.0%}".format(site, *np.mean(figures, axis=0)))


def spans(length, count):
    """Return the start and length of `count` equal parts that overlap by a fifth of each."""
    size = math.ceil(length / (0.8 * count + 0.2))
    return [(start, size) for start in np.linspace(0, length - size, count).round().astype(int)]


def strips(options):
    print("Kappa past the labelled scene: each date matched whole / the mosaic / unmatched")
    for site, (rows, cols) in product(PAIRS, [(1, 5), (3, 3)]):
        height, width = read(date_file(site, 0)).shape
        work = options.work / site / f"{rows}x{cols}"
        scenes = []
        is_second = np.zeros((height, width), bool)
        for index, (down, across) in enumerate(product(spans(height, rows), spans(width, cols))):
            window = Window(across[0], down[0], across[1], down[1])
            is_second[window.toslices()] = index % 2
            source = date_file(site, index % 2)
            scenes.append(cut(source, work / f"{index}.tif", window, haze_seed=index or None))
            if index == 0:
                elsewhere = np.ones((height, width), bool)
                elsewhere[window.toslices()] = False
        figures = []
        refused = 0
        for seed in range(options.seeds):
            model = train(site, scenes[0], seed)
            first = classes(date_file(site, 0), model)
            # What the same scenes would give if no error were passed from one to the next.
            whole = np.where(is_second, classes(date_file(site, 1), model), first)
            joined, result = mosaic_of(scenes, model, work / "maps")
            unmatched, _ = mosaic_of(scenes, model, work / "maps", UNMATCHED)
            refused += len(result.inputs("failed"))
            maps = (whole, joined, unmatched)
            figures.append([kappa(site, first, other, elsewhere) for other in maps])
        draw(options.work / f"{site}-{rows}x{cols}.png", model, [first, joined, unmatched])
        means = " / ".join(f"{figure:.3f}" for figure in np.mean(figures, axis=0))
        print(f"  {site:8} {rows} x {cols}: {means}; refused: {refused}", flush=True)


def grow_region(folder, count, side, overlap, tiles_across_image):
    """Write tiles of Nanjing, mirrored without end. Each square of tiles has a haze of its own."""
    across = math.ceil(math.sqrt(count))
    with rasterio.open(date_file("nanjing", 0)) as file:
        values = file.read()
        mirrored = np.pad(values, [(0, 0), (0, file.height), (0, file.width)], "symmetric")
        spread = values.std(axis=(1, 2))
        for index in range(count):
            position = np.array(divmod(index, across))
            image = position // tiles_across_image
            top, left = position * side - image * overlap
            tile = mirrored.take(range(top, top + side), axis=1, mode="wrap")
            tile = tile.take(range(left, left + side), axis=2, mode="wrap")
            if image.any():
                tile = under_haze(tile, spread, image).round().clip(1, 255)
            write_scene(folder / f"{index}.tif", tile, file, Window(left, top, side, side), "uint8")


def planning(options):
    """Only the small run maps all its inputs. It gives the time of mapping one."""
    print(f"Planning the matches of undated inputs of {options.side} pixels a side")
    model = train("nanjing", date_file("nanjing", 0), seed=0)
    folder = options.work / "timed"
    for name, across in {"images of 8 x 8 tiles": 8, "each input another image": 1}.items():
        area = None
        for count in (options.inputs // 10, options.inputs):
            tiles = options.work / f"tiles-{count}-{options.side}-{across}"
            if not (tiles / f"{count - 1}.tif").exists():
                grow_region(tiles, count, options.side, options.side // 10, across)
            shutil.rmtree(folder, ignore_errors=True)
            result = lc.classify_many(tiles, model, folder, area=area)
            resumed = lc.classify_many(tiles, model, folder, area=area)
            seconds = result.timings["matches"]
            if area is None:
                for_each_map = (result.timings["maps"] - seconds) / len(result.inputs("done"))
                area = options.work / "first-tile.gpkg"
                with rasterio.open(tiles / "0.tif") as file:
                    geopandas.GeoSeries([shapely.box(*file.bounds)], crs=file.crs).to_file(area)
            print(
                f"  {count:5,} inputs, {name}: {seconds:.1f} s, "
                f"{seconds / (seconds + count * for_each_map):.1%} of the run; "
                f"{resumed.timings['matches']:.1f} s on resuming",
                flush=True,
            )


def main():
    sections = {"mosaic": mosaic, "strips": strips, "time": planning}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("sections", nargs="*", default=["mosaic", "strips"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--inputs", type=int, default=1000)
    parser.add_argument("--side", type=int, default=768)
    options = parser.parse_args()
    for name in options.sections:
        sections[name](options)


if __name__ == "__main__":
    main()
