"""What a second date adds to accuracy, and what it costs.

python benchmarks/dates.py accuracy FOLDER   kappa with one date and with both, on held-out polygons
python benchmarks/dates.py series FOLDER     kappa on the Flanders series, beside a random forest
python benchmarks/dates.py time FOLDER       CPU time and memory, whole scene, on one and two dates
"""

import sys
from pathlib import Path

import numpy as np
import rasterio
from accuracy_cases import SHARED, SITES, make_case
from sklearn.metrics import cohen_kappa_score
from timing import LANDCOVER, timed

import landcover as lc

_CHIAPAS = SITES / "chiapas"
_SIX = "blue,green,red,-,-,-,nir,-,swir1,swir2"
_TEN = "blue,green,red,rededge1,rededge2,rededge3,nir,nir08,swir1,swir2"
_SCENE = 7000, 8000


def masked_chiapas(day: str, folder: Path, shape: tuple[int, int] = (250, 250)) -> Path:
    """Without the cloud and shadow of its Fmask, and mirrored out to `shape`."""
    path, scene = folder / f"{day}-{shape[0]}.tif", lc.open_scene(_CHIAPAS / f"{day}.tif")
    if not path.exists():
        with rasterio.open(_CHIAPAS / f"{day}_fmask.tif") as fmask:
            values = np.where(np.isin(fmask.read(1), (2, 4)), -9999, scene.fillna(-9999)).astype(
                "int16"
            )
        profile = {
            "crs": scene.rio.crs,
            "transform": scene.rio.transform(),
            "tiled": True,
            "compress": "deflate",
        }
        with rasterio.open(
            path, "w", "GTiff", *shape[::-1], 6, dtype="int16", nodata=-9999, **profile
        ) as target:
            target.write(
                np.pad(values, [(0, 0), *((0, side - 250) for side in shape)], "symmetric")
            )
            target.descriptions = scene.band.to_numpy().tolist()
    return path


def accuracy(folder: Path, seeds: int = 3) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    wet, dry = (masked_chiapas(day, folder) for day in ("1999-11-18", "2002-04-16"))
    clover = sorted((SITES / "red_clover").glob("*.tif"), reverse=True)
    cases = [
        ("chiapas", wet, dry, None),
        ("red_clover", *clover, _SIX),
        ("red_clover", *clover, _TEN),
    ]
    for site, first, second, bands in cases:
        case = make_case(f"{site} half", 0, folder)
        with rasterio.open(case.reference) as reference:
            truth = reference.read(1)
        for others in ([], [second]):
            kappas = []
            for seed in range(seeds):
                options = {
                    "with_": others,
                    "bands": bands,
                    "seed": seed,
                    "config": {"score.enabled": False},
                }
                classes = lc.classify(
                    first, lc.train(first, case.labels, field="id", **options), **options
                ).to_numpy()
                kappas.append(cohen_kappa_score(truth[truth > 0], classes[truth > 0]))
            name = f"{site}, {'ten' if bands == _TEN else 'six'} bands, {1 + len(others)} date(s)"
            unmapped = (classes == 0).sum()
            print(f"{name}: kappa {np.mean(kappas):.3f} {np.round(kappas, 3)}, {unmapped} unmapped")


def series(folder: Path, draws: int = 3) -> None:
    """The first draw is the site's own points. Training pixels are not scored."""
    sys.path += [str(SHARED / "baseline"), str(SHARED / "tools")]
    from score_map import score
    from series_job import with_forest

    folder.mkdir(parents=True, exist_ok=True)
    output = folder / "series.tif"
    for site in sorted(SITES.glob("flanders_*")):
        reference = site / "reference.tif"
        ours = []
        forest = []
        for draw in range(draws):
            labels = site / "points.gpkg"
            if draw:
                labels = make_case(f"{site.name} random-100", draw, folder).labels
            lc.classify(
                site / "dates",
                labels=labels,
                output=output,
                field="id",
                mask=site / "masks",
                config={"score.enabled": False},
                overwrite=True,
            )
            ours.append(score(output, reference, labels)["kappa"])
            with_forest(sorted((site / "dates").glob("*.tif")), folder / "forest.tif", labels)
            forest.append(score(folder / "forest.tif", reference, labels)["kappa"])
        print(f"{site.name}: kappa {ours}, the forest {forest}", flush=True)


def timing(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    days, labels = ("1999-11-18", "2002-04-16"), _CHIAPAS / "polygons.gpkg"
    small, whole = (
        [masked_chiapas(day, folder, shape) for day in days] for shape in ((250, 250), _SCENE)
    )
    for count in (1, 2):
        model = folder / f"{count}.model"
        lc.train(small[0], labels, model, field="id", with_=small[1:count], overwrite=True)
        options = "--model", model, "-o", model.with_suffix(".tif"), "--overwrite"
        for scenes in (small, whole):  # the first run compiles the kernels
            second_date = ("--with", scenes[1]) if count == 2 else ()
            run = timed(*LANDCOVER, "classify", scenes[0], *second_date, *options)
        print(
            f"{count} date(s): {run.cpu_seconds:.1f} s of CPU, {run.seconds:.1f} s in all, "
            f"{run.megabytes:.0f} MB"
        )


if __name__ == "__main__":
    commands = {"accuracy": accuracy, "series": series, "time": timing}
    commands[sys.argv[1]](*map(Path, sys.argv[2:]))
