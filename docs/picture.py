"""Draw the README's picture: `python docs/picture.py`."""

from pathlib import Path

from matplotlib import pyplot

import landcover as lc

DOCS = Path(__file__).parent
SITE = DOCS.parent / "sample_scenes" / "raleigh"

scene = lc.open_scene(SITE / "stack.tif")
land = lc.classify(scene, lc.train(scene, SITE / "points.gpkg", field="id"))
mapped = scene.notnull().all("band").compute()
figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.5), layout="compressed")
for axes in (lc.plot_scene(scene, ax=left), lc.plot_map(land, ax=right)):
    x, y = scene.x[mapped.any("y")], scene.y[mapped.any("x")]
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    axes.set_axis_off()
figure.savefig(DOCS / "raleigh.png", dpi=100, bbox_inches="tight")
