"""`change` on real and made pairs: `python benchmarks/change.py accuracy`, or `speed` for whole
scenes.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import rasterio
from accuracy_cases import SHARED, SITES
from change_pairs import RALEIGH, hazy, in_another_season, plant, read, write
from rasterio.features import rasterize
from sklearn.metrics import cohen_kappa_score
from timing import LANDCOVER, print_header, print_machine, print_row, timed

import landcover as lc

# A scene, its labels and their field, and the class that replaces forest.
CLEARINGS = {
    "Raleigh": (RALEIGH / "stack.tif", RALEIGH / "polygons.gpkg", "label", "developed"),
    "Chiapas": (
        SITES / "chiapas" / "1999-11-18.tif",
        SITES / "chiapas" / "polygons.gpkg",
        "class",
        "barren",
    ),
    "Gewata": (
        SITES / "gewata" / "stack.tif",
        SITES / "gewata" / "polygons.gpkg",
        "Class",
        "cropland",
    ),
}
OPTIONS = {"overwrite": True, "config": {"score.enabled": False}}


def without_labels(folder: Path) -> None:
    sys.path.append(str(SHARED / "baseline"))
    import mad_change

    before, after, truth = (
        SITES / "taizhou" / f"{n}.tif" for n in ("2000-03-17", "2003-02-06", "change_reference")
    )
    reference, seconds, output = read(truth)[0], {"Taizhou": after}, folder / "change.tif"
    for name, flooded in (("its crops ripened", 0), ("and a quarter of them flooded", 0.25)):
        values = in_another_season(
            read(before), read(after), reference != 2, flooded, np.random.default_rng(0)
        )
        seconds[name] = write(folder / f"{flooded}.tif", values, after)

    def kappa() -> float:
        return cohen_kappa_score(reference[reference > 0], read(output)[0][reference > 0])

    print_header("Kappa without labels", ["Pair", "landcover, seeds 0 to 4", "IR-MAD and Otsu"])
    for name, second in seconds.items():
        ours = [
            lc.change(before, second, output, seed=seed, **OPTIONS) and kappa() for seed in range(5)
        ]
        mad_change.run(before, second, output)
        print_row(name, f"{min(ours):.3f} to {max(ours):.3f}", f"{kappa():.3f}")


def with_labels(folder: Path) -> None:
    output, random = folder / "change.tif", np.random.default_rng(0)
    print_header(
        "Clearings of 3 × 3 pixels",
        ["Scene", "Right transition", "Of the rest changed", "Noise alone"],
    )
    for name, (scene, labels, field, new) in CLEARINGS.items():
        values = read(scene)[:6]
        noise = lc.change(
            scene, write(folder / "noisy.tif", hazy(values, 0.15, random), scene), output, **OPTIONS
        )
        model = lc.train(scene, labels, field=field, config=OPTIONS["config"]).model
        with rasterio.open(scene) as dataset:
            places = geopandas.read_file(labels).to_crs(dataset.crs)
            source = rasterize(
                places.geometry[places[field] == new], dataset.shape, transform=dataset.transform
            )
        forest = (
            lc.classify(scene, model).to_numpy()
            == model.legend.codes[model.legend.names.index("forest")]
        )
        planted = plant(values, (source > 0) & np.isfinite(values).all(0), forest, [3] * 60, random)
        second = write(folder / "cleared.tif", hazy(values, 0.15, random), scene)
        found = lc.change(scene, second, output, labels=labels, field=field, **OPTIONS).transitions
        right, codes = (
            next(one.code for one in found if one.land.name == f"forest to {new}"),
            read(output)[0],
        )
        shares = (
            (codes[planted] == right).mean(),
            (codes[~planted & (codes > 0)] > 1).mean(),
            noise.changed_share,
        )
        print_row(name, *(f"{share:.2%}" for share in shares))
    dates = [SITES / "chiapas" / f"{date}.tif" for date in ("1999-11-18", "2002-04-16")]
    masks = [date.with_stem(f"{date.stem}_fmask") for date in dates]
    seasons = lc.change(*dates, output, labels=CLEARINGS["Chiapas"][1], mask=masks, **OPTIONS)
    print(
        f"\nChiapas, wet to dry season: {seasons.changed_share:.1%} "
        "of the clear ground changes class."
    )


def speed(folder: Path, shape: tuple[int, int], workers: list[str]) -> None:
    from speed_scenes import Scenes

    before, after = (
        Scenes(folder).grown(shape, RALEIGH / name) for name in ("stack.tif", "simulated_later.tif")
    )
    points, model = RALEIGH / "points.gpkg", folder / "raleigh.model"
    lc.save_model(lc.train(RALEIGH / "stack.tif", points, field="label"), model, overwrite=True)
    commands = {
        "classify --model": ["classify", before, "--model", model],
        "change": ["change", before, after],
        "change --labels": ["change", before, after, "--labels", points, "--field", "label"],
    }
    print_machine()
    print_header(f"{shape[0]:,} × {shape[1]:,} pixels", ["Command", "Seconds", "CPU seconds", "MB"])
    for name, words in commands.items():
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run = timed(*LANDCOVER, *words, *workers, "-o", folder / "map.tif", "--overwrite")
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
        print_row(f"`{name}`", f"{run.seconds:.1f}", f"{cpu:.1f}", f"{run.megabytes:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--shape", type=int, nargs=2, default=(7000, 8000))
    parser.add_argument("--workers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "speed":
            speed(
                Path(scratch),
                arguments.shape,
                ["--workers", arguments.workers] if arguments.workers else [],
            )
        else:
            without_labels(Path(scratch))
            with_labels(Path(scratch))
