"""Both mistakes of the check on unfamiliar scenes, on every public site: `python
benchmarks/familiarity.py`.

The check needs no classifier, and here it is given no labels, so it knows less than a model's does.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from affine import Affine

from landcover.config.sections import SceneSettings
from landcover.core.grid import Window
from landcover.core.scene import Pixels
from landcover.core.tiles import tiles_of
from landcover.errors import ModelError
from landcover.io.scenes.opening import open_input
from landcover.model import LabelSites, Model
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain

SITES = Path(__file__).parents[2] / "shared" / "data" / "sites"
SCENES = {
    "chiapas": ["1999-11-18.tif", "2002-04-16.tif"],
    "dakota": ["stack.tif"],
    "gewata": ["stack.tif"],
    "leipzig": ["stack.tif"],
    "menindee": ["2010-01-16.tif", "2010-02-01.tif", "2010-05-08.tif"],
    "olinda": ["L7_ETMs.tif"],
    "para": [""],
    "raleigh": ["stack.tif"],
    "red_clover": ["2020-08-02.tif", "2021-07-08.tif"],
    "taizhou": ["2000-03-17.tif", "2003-02-06.tif"],
    "zion": ["stack.tif"],
}
BANDS = {"red_clover": ["blue", "green", "red", "rededge1", "-", "-", "nir", "-", "swir1", "swir2"]}
SLIPS = {
    "x 2": lambda values: values * 2,
    "x 1.25": lambda values: values * 1.25,
    "x 0.8": lambda values: values * 0.8,
    "bands shifted": lambda values: np.roll(values, 1, 0),
    "offset": lambda values: (
        values + np.median(values[values != 0]) * 0.75
    ),  # about 1,000 on reflectance × 10,000
}


def part(scene, window=None, change=None, striped=False, moved=False):
    """A window of a scene as a scene of its own, in memory."""
    window = window or scene.grid.window
    values, status, _ = scene.read(window)
    if striped:
        status = np.where(np.arange(len(status))[:, None] % 32 < 7, 1, status).astype(np.uint8)
    values, grid = (change(values) if change else values).astype(np.float32), scene.grid[window]
    if moved:
        grid = replace(grid, transform=grid.transform * Affine.translation(20_000.5, 0))

    def read(wanted):
        pixels = Pixels.blank(len(values), wanted)
        common = wanted.intersect(grid.window)
        if not common.empty:
            pixels.values[:, *common.within(wanted)] = values[:, *common.within(grid.window)]
            pixels.status[common.within(wanted)] = status[common.within(grid.window)]
        return pixels

    return replace(scene, grid=grid, read=read)


def judge_of(scene):
    reflective = len(Signature.of(scene, np.zeros((1, len(scene.bands)))).reflective)
    domain = TrainingDomain.of([scene], np.empty((0, reflective)), np.empty(0), 1)
    signature = Signature.of(scene, domain.values)

    # `prepare` needs none of the other parts.
    unused = dict.fromkeys(["calibration", "columns", "classifier", "smoothing", "keep_detail"])
    model = Model(signature, domain, legend=None, record={}, sites=LabelSites(), **unused)

    def judge(other):
        try:
            prepared = model.prepare(other)
        except ModelError:
            return "refused"
        return "matched" if prepared.matches else "as it is"

    return judge


def pieces(scene, across):
    windows = tiles_of(scene.grid.window, -(-max(scene.grid.window.shape) // across))
    return [window for window in windows if scene.read(window).valid.sum() >= 100]


def trials(scene, dates):
    """Each kind of input, and what became of it."""
    height, width = scene.grid.window.shape
    rows, cols = height // 2, width // 2
    quarters = [
        Window(top, left, top + rows, left + cols) for top in (0, rows) for left in (0, cols)
    ]
    whole = judge_of(scene)
    yield "good: the scene, striped, or moved", whole(scene)
    yield "good: the scene, striped, or moved", whole(part(scene, striped=True))
    yield "good: the scene, striped, or moved", whole(part(scene, moved=True))
    for window in pieces(scene, 4) + pieces(scene, 16):
        yield "good: crops", whole(part(scene, window))
    for name, slip in SLIPS.items():
        yield f"{name}: same ground", whole(part(scene, change=slip))
        yield f"{name}: moved", whole(part(scene, change=slip, moved=True))
    for date in dates:
        yield "another date: same ground", whole(date)
    for own, opposite in zip(quarters, reversed(quarters), strict=True):
        quarter = judge_of(part(scene, own))
        for window in quarters + pieces(scene, 4) + pieces(scene, 8):
            if window.intersect(own).empty:
                yield "good: other tiles", quarter(part(scene, window))
        for name, slip in SLIPS.items():
            yield f"{name}: another tile", quarter(part(scene, opposite, slip))
        for date in dates:
            yield "another date: another tile", quarter(part(date, opposite))


def main():
    results = defaultdict(lambda: defaultdict(list))
    for site, names in SCENES.items():
        settings = SceneSettings(bands=BANDS.get(site))
        scene, *dates = (part(open_input(SITES / site / name, settings)) for name in names)
        for kind, outcome in trials(scene, dates):
            results[kind][site].append(outcome)
    for kind, sites in sorted(results.items()):
        counts = Counter(outcome for outcomes in sites.values() for outcome in outcomes)
        wrong = []
        for site, outcomes in sites.items():
            # A good input must be mapped as it is, and no other input may be.
            count = sum((outcome == "as it is") != ("good" in kind) for outcome in outcomes)
            if count:
                wrong.append(f"{site} {count}/{len(outcomes)}")
        print(f"{kind:36} {dict(sorted(counts.items()))}  wrong: {', '.join(wrong) or 'none'}")


if __name__ == "__main__":
    main()
