"""Draw the manual's pictures: `python docs/picture.py`."""

from pathlib import Path

import numpy as np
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

# A second date is simulated: another brightness in each band, a drift across the scene, and noise.
part = scene.isel(y=slice(90, 350), x=slice(80, 400)).load()
rows, cols = np.indices(part.shape[1:])
gains, noise = (
    np.linspace(0.7, 1.4, 6)[:, None, None],
    np.random.default_rng(0).normal(0, 3, part.shape),
)
later = part.copy(data=gains * part.to_numpy() * (1 + cols / 1500) + 20 + noise)
gapped = part.where(((rows + cols / 7) % 32 > 7) & (np.hypot(rows - 90, (cols - 220) / 1.4) > 36))
figure, both = pyplot.subplots(1, 2, figsize=(10, 4.1), layout="compressed")
for axes, shown in zip(both, (gapped, lc.open_scene(gapped, fill_from=later)), strict=True):
    lc.plot_scene(shown, ax=axes).set_axis_off()
    axes.set_title("")
figure.savefig(DOCS / "filling.png", dpi=80, bbox_inches="tight")
