"""A whole Sentinel-2 tile against Landsat's six bands, and the accuracy that the red edge brings.

python benchmarks/sentinel2.py WORK speed [--side 10980] [--workers N]
python benchmarks/sentinel2.py WORK accuracy [--halves 10]
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.features import rasterize
from timing import LANDCOVER, print_row, timed

import landcover as lc

SITES = Path(__file__).parents[2] / "shared" / "data" / "sites"
CLOVER = SITES / "red_clover"
CODES = (
    "B02",
    "B03",
    "B04",
    "B05",
    "B06",
    "B07",
    "B08",
    "B8A",
    "B11",
    "B12",
)  # of Red Clover's bands
LANDSAT_NUMBERS = {"B02": 2, "B03": 3, "B04": 4, "B08": 5, "B11": 6, "B12": 7}
LANDSAT_LIKE = {
    "red_clover": "blue,green,red,nir,swir1,swir2",
    "leipzig": "blue,green,red,nir,swir1",
}
METADATA = (
    "<a><PRODUCT_START_TIME>2021-07-08</PRODUCT_START_TIME>"
    "<PROCESSING_BASELINE>05.00</PROCESSING_BASELINE></a>"
)


def grown(side: int) -> Iterator[tuple[str, np.ndarray]]:
    """Red Clover's bands, mirrored to any size, so that its labels still fit."""
    with rasterio.open(CLOVER / "2021-07-08.tif") as source:
        for code, values in zip(CODES, source.read(), strict=True):
            yield (
                code,
                np.pad(values.clip(1).astype("uint16"), (0, side - len(values)), "symmetric"),
            )


def write(path: Path, values: np.ndarray, step: int = 1, block: int = 1024) -> None:
    with rasterio.open(CLOVER / "2021-07-08.tif") as source:
        place = {"crs": source.crs, "transform": source.transform * Affine.scale(step)}
    values = values[::step, ::step]
    layout = {
        "tiled": True,
        "blockxsize": block,
        "blockysize": block,
        "compress": "deflate",
        "predictor": 2,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", *values.shape, 1, dtype=values.dtype, **place, **layout
    ) as target:
        target.write(values, 1)


def build(work: Path, side: int) -> dict[str, Path]:
    """The same ground as a Landsat product and as Sentinel-2 ones in both formats, in the
    providers' blocks.
    """
    scenes = {
        name: work / f"{name.replace(' ', '')}-{side}"
        for name in ("Landsat", "GeoTIFF", "JPEG 2000")
    }
    landsat, tiff, jpeg = scenes.values()
    if (jpeg / "MTD_MSIL2A.xml").exists():
        return scenes
    product, tile = "LC08_L2SP_043032_20210708_20210713_02_T1", "T10TGK_20210708T184919"
    for code, values in grown(side):
        step = 1 if code in ("B02", "B03", "B04", "B08") else 2
        write(tiff / f"{tile}_{code}_{step}0m.tif", values + 1000, step, 1024 // step)
        if code in LANDSAT_NUMBERS:
            numbers = (values / np.float32(0.275) + 7273).astype("uint16")
            write(landsat / f"{product}_SR_B{LANDSAT_NUMBERS[code]}.TIF", numbers, block=256)
    write(tiff / f"{tile}_SCL_20m.tif", np.full((side, side), 4, "uint8"), 2, 512)
    write(landsat / f"{product}_QA_PIXEL.TIF", np.full((side, side), 21824, "uint16"), block=256)
    jpeg.mkdir(exist_ok=True)
    for band in tiff.glob("*.tif"):
        block = 1024 if "10m" in band.name else 640
        options = {"quality": 100, "reversible": "yes", "blockxsize": block, "blockysize": block}
        rasterio.shutil.copy(band, jpeg / f"{band.stem}.jp2", driver="JP2OpenJPEG", **options)
    for folder in (tiff, jpeg):
        (folder / "MTD_MSIL2A.xml").write_text(METADATA)
    return scenes


def speed(work: Path, side: int, workers: int | None) -> None:
    small_scenes = build(work, 652)  # to train on
    scenes = build(work, side)
    options = ["--overwrite", *(["--workers", str(workers)] if workers else [])]
    print(
        "| Scene | Seconds | CPU seconds | Peak MB | Million pixels a second "
        "| Of Landsat's rate | By CPU time |"
    )
    runs = {}
    for name, scene in scenes.items():
        model = work / ("landsat.model" if name == "Landsat" else "sentinel2.model")
        mapping = "--model", model, "-o", work / "map.tif", *options
        if not model.exists():
            small = small_scenes[name]
            labels = [
                "--labels",
                CLOVER / "polygons.gpkg",
                "--field",
                "id",
                "--set",
                "score.enabled=false",
            ]
            timed(*LANDCOVER, "train", small, *labels, "-o", model, *options)
            timed(*LANDCOVER, "classify", small, *mapping)  # compiles
        run = runs[name] = timed(*LANDCOVER, "classify", scene, *mapping)
        landsat = runs["Landsat"]
        print_row(
            name,
            f"{run.seconds:.1f}",
            f"{run.cpu_seconds:.1f}",
            f"{run.megabytes:.0f}",
            f"{side**2 / run.seconds / 1e6:.2f}",
            f"{landsat.seconds / run.seconds:.0%}",
            f"{landsat.cpu_seconds / run.cpu_seconds:.0%}",
        )
    decoding = seconds_to_decode(scenes["JPEG 2000"])
    ratio = runs["JPEG 2000"].seconds / (decoding + runs["GeoTIFF"].seconds)
    print(f"Decoding alone takes {decoding:.1f} s, so JPEG 2000 takes {ratio:.2f} times the sum.")


def seconds_to_decode(product: Path) -> float:
    """Read every band once, with GDAL decoding on all cores."""
    start = time.perf_counter()
    with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"):
        for band in product.glob("*.jp2"):
            with rasterio.open(band) as source:
                source.read()
    return time.perf_counter() - start


def accuracy(halves: int) -> None:
    """Half of each class's labels train, drawn anew with each seed, and the pixels under the others
    are scored.
    """
    config = lc.load_config(None, {"score.enabled": False})
    for site, file, labels in (
        ("red_clover", "2021-07-08.tif", "polygons.gpkg"),
        ("leipzig", "stack.tif", "points.gpkg"),
    ):
        scenes = [
            lc.open_scene(SITES / site / file, bands=bands) for bands in (LANDSAT_LIKE[site], None)
        ]
        places = gpd.read_file(SITES / site / labels).to_crs(scenes[0].rio.crs)
        places = gpd.GeoDataFrame(
            {"id": places["id"].factorize(sort=True)[0] + 1}, geometry=places.geometry
        )
        scores = np.zeros((halves, 2))
        for half, seed in enumerate(
            range(100, 100 + halves)
        ):  # lower seeds served to design the features
            shuffled = places.sample(frac=1, random_state=seed)
            trains = shuffled.groupby("id").cumcount() % 2 == 0
            shapes = zip(shuffled.geometry[~trains], shuffled["id"][~trains], strict=True)
            truth = rasterize(shapes, scenes[0].rio.shape, transform=scenes[0].rio.transform())
            for column, scene in enumerate(scenes):
                training = lc.train(
                    scene, shuffled[trains], field="id", seed=seed, config=config, workers=1
                )
                classes = lc.classify(scene, training, workers=1).to_numpy()
                scores[half, column] = 100 * np.mean(classes[truth > 0] == truth[truth > 0])
        gain = scores[:, 1] - scores[:, 0]
        print(
            f"{site}: {scores[:, 0].mean():.1f}% with Landsat's bands "
            f"and {scores[:, 1].mean():.1f}% with all; "
            f"the gain is {gain.mean():.1f} "
            f"+- {gain.std(ddof=1) / np.sqrt(halves):.1f} (standard error), "
            f"and by half {gain.round(1).tolist()}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("job", choices=["speed", "accuracy"])
    parser.add_argument("--side", type=int, default=10_980)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--halves", type=int, default=10)
    given = parser.parse_args()
    if given.job == "accuracy":
        accuracy(given.halves)
    else:
        speed(given.work, given.side, given.workers)
