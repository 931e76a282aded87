"""Filling from another date: the error in real stripes, beside GDAL's.

    python benchmarks/filling.py [WORK]

The error is the root mean square in the gaps that the other date shows, over the band's deviation
there, averaged over the bands. The gaps are those of a real SLC-off scene, mirrored to size.

With WORK, a whole scene is timed too. That needs about 1 GB there, and a quiet machine.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy_cases import SHARED, SITES
from rasterio.fill import fillnodata
from speed_scenes import RALEIGH, Scenes
from timing import LANDCOVER, print_header, print_machine, print_row, timed

import landcover as lc

STRIPED = SHARED / "data" / "products" / "LE71940552012363ASN01"
WHOLE = 7000, 8000


def stripes(shape: tuple[int, int]) -> np.ndarray:
    gaps = lc.open_scene(STRIPED).isnull().any("band").to_numpy()
    return np.pad(gaps, [(0, side) for side in shape], "symmetric")[: shape[0], : shape[1]]


def errors() -> None:
    taizhou, later = (lc.open_scene(path) for path in sorted((SITES / "taizhou").glob("200*.tif")))
    chiapas, dry = (
        lc.open_scene(
            SITES / "chiapas" / f"{date}.tif", mask=SITES / "chiapas" / f"{date}_fmask.tif"
        )
        for date in ("1999-11-18", "2002-04-16")
    )
    pairs = {
        "Taizhou, three years apart": (taizhou, later),
        "Chiapas, wet season from dry": (chiapas, dry),
        "Red Clover, a year apart": [
            lc.open_scene(path) for path in sorted((SITES / "red_clover").glob("*.tif"))
        ],
        "Taizhou from an unrelated image": (
            taizhou,
            later.copy(data=later.to_numpy()[:, ::-1, ::-1]),
        ),
    }
    print_header("Error in stripes", ("Dates", "`--fill-from`", "`fillnodata`"))
    for name, (scene, other) in pairs.items():
        truth, gaps = scene.to_numpy(), stripes(scene.shape[1:])
        ours = lc.open_scene(scene.where(~gaps), fill_from=other).to_numpy()
        seen = ~np.isnan(truth).any(0)
        gdal = np.array(
            [fillnodata(np.nan_to_num(band), (seen & ~gaps).view(np.uint8)) for band in truth]
        )
        scored = gaps & seen & ~np.isnan(ours).any(0)
        ratios = (
            np.sqrt(np.square(one - truth)[:, scored].mean(1)) / truth[:, scored].std(1)
            for one in (ours, gdal)
        )
        print_row(name, *(f"{ratio.mean():.3f}" for ratio in ratios))
    print_header("Chiapas: agreement in stripes with the unstriped map", ("Option", "Agreement"))
    model = lc.train(
        chiapas, SITES / "chiapas" / "polygons.gpkg", field="class", config={"score.enabled": False}
    )
    whole, gaps = lc.classify(chiapas, model).to_numpy(), stripes(chiapas.shape[1:])
    scored = gaps & dry.notnull().all("band").to_numpy()
    for name, options in {
        "`--fill-from`": {"fill_from": dry},
        "`--fill-gaps`": {"fill_gaps": True},
    }.items():
        mapped = lc.classify(chiapas.where(~gaps), model, **options).to_numpy()
        print_row(name, f"{(mapped == whole)[scored].mean():.1%}")


def whole_scene(work: Path) -> None:
    """The other date is the scene without its stripes, so that both maps are equal work."""
    scenes = Scenes(work)
    striped, other = scenes.striped(WHOLE), scenes.grown(WHOLE)
    print_machine()
    print_header("A whole scene", ("Scene", "Seconds", "MB"))
    with tempfile.TemporaryDirectory() as scratch:
        model, stack = Path(scratch, "raleigh.model"), RALEIGH / "stack.tif"
        timed(
            *LANDCOVER,
            "train",
            stack,
            "--labels",
            RALEIGH / "points.gpkg",
            "--field",
            "id",
            "-o",
            model,
        )
        classify = (
            *LANDCOVER,
            "classify",
            "--model",
            model,
            "-o",
            Path(scratch, "map.tif"),
            "--overwrite",
        )
        timed(*classify, stack, "--fill-from", stack)  # compiles
        runs = {
            "with no gaps": [other],
            "striped": [striped],
            "striped, filled": [striped, "--fill-from", other],
        }
        for name, words in runs.items():
            run = timed(*classify, *words)
            print_row(name, f"{run.seconds:.1f}", f"{run.megabytes:.0f}")


if __name__ == "__main__":
    errors()
    if len(sys.argv) > 1:
        whole_scene(Path(sys.argv[1]))
