"""The scenes of the speed benchmarks: real ones grown to any size, in the forms that users bring.

All are cached.
"""

import shutil
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from accuracy_cases import SHARED, SITES

from landcover.io.outputs import replacing

sys.path.append(str(SHARED / "tools"))
from grow_scene import grow

Shape = tuple[int, int]
# Given a block's pixels and the numbers of its rows and columns, the pixels to write in their
# place.
Change = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

RALEIGH = SITES / "raleigh"
BAND_NUMBERS = (1, 2, 3, 4, 5, 7)
_TILT = np.radians(12)
# Landsat 7's gaps recur every 32 rows, and widen from nothing along the path's middle to 14 pixels
# at its edges.
_STRIPE_PERIOD, _WIDEST_GAP = 32, 14
_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Scenes:
    folder: Path

    def grown(self, shape: Shape, source: Path = RALEIGH / "stack.tif") -> Path:
        name = f"{source.parent.name}-{source.stem}"
        return self._cached(name, shape, lambda path: grow(source, *shape, path))

    def gewata(self, shape: Shape) -> Path:
        return self.grown(shape, SITES / "gewata" / "stack.tif")

    def class_raster(self, shape: Shape) -> Path:
        """Raleigh's reference, mirrored as its scene is."""

        def make(path: Path) -> None:
            # `grow` mirrors the valid interior, which must be the scene's and not the reference's
            # own.
            with (
                rasterio.open(RALEIGH / "stack.tif") as scene,
                rasterio.open(RALEIGH / "reference.tif") as reference,
            ):
                classes = reference.read() * scene.read_masks().all(0)
                with rasterio.open(path.with_name("classes"), "w", **reference.profile) as masked:
                    masked.write(classes)
            grow(path.with_name("classes"), *shape, path)

        return self._cached("classes", shape, make)

    def striped(self, shape: Shape) -> Path:
        """Tilted, with no-data corners and SLC-off gaps."""
        sine, cosine = np.sin(_TILT), np.cos(_TILT)
        # The largest tilted rectangle whose corners touch the four edges.
        height, width = np.linalg.solve([[cosine, sine], [sine, cosine]], shape)

        def mask(pixels: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
            down, right = rows - shape[0] / 2, cols - shape[1] / 2
            along, across = (
                down * cosine - right * sine,
                np.abs(down * sine + right * cosine) / (width / 2),
            )
            return pixels * (
                (abs(along) < height / 2)
                & (across < 1)
                & (along % _STRIPE_PERIOD >= _WIDEST_GAP * across)
            )

        return self._changed("striped", shape, mask)

    def flat(self, shape: Shape) -> Path:
        means = _raleigh_pixels().mean(1).astype("uint8")[:, None, None]
        return self._changed("flat", shape, lambda pixels, *_: np.broadcast_to(means, pixels.shape))

    def noise(self, shape: Shape) -> Path:
        """Every value of every band is drawn alone, evenly from that band's usual range."""
        low, high = np.percentile(_raleigh_pixels(), [1, 99], axis=1).astype(int)[:, :, None, None]
        rng = np.random.default_rng(0)
        return self._changed(
            "noise", shape, lambda pixels, *_: rng.integers(low, high, pixels.shape, "uint8")
        )

    def strips(self, shape: Shape) -> Path:
        """In LZW, since Deflate would find the mirroring in a row and leave a tenth of a real scene
        to decode.
        """
        return self._changed(
            "strips", shape, lambda pixels, *_: pixels, tiled=False, blockysize=1, compress="lzw"
        )

    def archive(self, shape: Shape, ending: str) -> Path:
        """Band files, compressed in a `.tar` and plain in a `.tar.gz`.

        Tiles hide the mirroring from gzip.
        """
        zipped = ending == ".tar.gz"
        layout = {"compress": None} if zipped else {}
        mode: Any = {"mode": "w:gz", "compresslevel": 1} if zipped else {"mode": "w"}

        def make(path: Path) -> None:
            with rasterio.open(self.grown(shape)) as source, tarfile.open(path, **mode) as packed:
                for index, number in enumerate(BAND_NUMBERS, 1):
                    band = path.with_name(f"LE07_B{number}.TIF")
                    with rasterio.open(
                        band, "w", **{**source.profile, "count": 1, **layout}
                    ) as target:
                        target.write(source.read(index), 1)
                    packed.add(band, band.name)

        return self._cached("bands", shape, make, ending)

    def product(self, shape: Shape, source: Path) -> Path:
        """A folder of band files and their metadata."""

        def make(path: Path) -> None:
            path.mkdir()
            for band in source.glob("*.TIF"):
                grow(band, *shape, path / band.name)
            for metadata in source.glob("*_MTL.txt"):
                shutil.copyfile(metadata, path / metadata.name)

        return self._cached(source.name, shape, make, "")

    def _changed(self, name: str, shape: Shape, change: Change, **layout: Any) -> Path:
        def make(path: Path) -> None:
            with (
                rasterio.open(self.grown(shape)) as source,
                rasterio.open(path, "w", **{**source.profile, **layout}) as target,
            ):
                target.descriptions = source.descriptions
                for top in range(0, shape[0], _BLOCK_ROWS):
                    window = (top, min(top + _BLOCK_ROWS, shape[0])), (0, shape[1])
                    rows, cols = np.arange(*window[0])[:, None], np.arange(shape[1])
                    target.write(change(source.read(window=window), rows, cols), window=window)

        return self._cached(name, shape, make)

    def _cached(
        self, name: str, shape: Shape, make: Callable[[Path], None], ending: str = ".tif"
    ) -> Path:
        path = self.folder / f"{name}-{shape[0]}x{shape[1]}{ending}"
        if not path.exists():
            with replacing(path) as scratch:
                make(scratch)
        return path


def _raleigh_pixels() -> np.ndarray:
    with rasterio.open(RALEIGH / "stack.tif") as source:
        return source.read()[:, source.read_masks().all(0)]
