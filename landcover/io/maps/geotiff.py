"""Writing a Cloud-Optimised GeoTIFF window by window, with flat memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioError

from landcover.core.grid import Grid, Window
from landcover.core.tiles import count_workers
from landcover.errors import OutputError
from landcover.io.outputs import replacing
from landcover.io.qgis.styles import STYLE_MARK
from landcover.io.rasters import gdal_env

WriteWindow = Callable[[Window, np.ndarray], None]

_BLOCK = 512
INCOMPLETE = "the file could not be written in full"


def check_geotiff_name(path: Path) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"{path} will be a GeoTIFF. End its name in .tif.")


def style_file(path: Path) -> Path:
    return path.with_suffix(".qml")


def aux_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def trained_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.trained.json")


@contextmanager
def writing_raster(
    path: Path,
    grid: Grid,
    dtype: str,
    nodata: float,
    *,
    bands: Sequence[str],
    tags: Mapping[str, str] | None = None,
    palette: Mapping[int, tuple[int, ...]] | None = None,
    sidecars: Mapping[Path, str] | None = None,
    workers: int | None = None,
) -> Iterator[WriteWindow]:
    """Yield `write(window, values)`, for (rows, cols) or (bands, rows, cols). What is never written is no-data.

    `sidecars` gives the text of files that belong with the raster. They appear only if it does.
    """
    # Contexts end inside out, so the raster is renamed first, and only once every file is whole.
    with ExitStack() as after_raster, replacing(path) as scratch, gdal_env():
        # The COG driver would hold the whole raster in memory, so windows go to a plain tiled file first.
        staged = scratch.with_name("staged")
        layout = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "interleave": "band"}
        if dtype == "float32":
            # Or GDAL would skip a block that is all NaN, and lose the NaNs that stand for cloud.
            layout["@WRITE_EMPTY_TILES_SYNCHRONOUSLY"] = True
        with _as_os_errors():
            dataset = rasterio.open(
                staged,
                "w",
                "GTiff",
                count=len(bands),
                dtype=dtype,
                nodata=nodata,
                **layout,
                **grid.profile,
            )

        def write(window: Window, values: np.ndarray) -> None:
            with _as_os_errors():
                dataset.write(
                    values.astype(dtype, copy=False).reshape(len(bands), *window.shape),
                    window=window.ranges,
                )

        with dataset:
            dataset.descriptions = tuple(bands)
            dataset.update_tags(**(tags or {}))
            if palette:
                dataset.write_colormap(1, palette)
            yield write
        with _as_os_errors():
            _check_whole(staged)
            _compress(staged, scratch, workers)
            _check_whole(scratch)
        for sidecar, text in (sidecars or {}).items():
            after_raster.enter_context(replacing(sidecar)).write_text(
                text, encoding="utf-8", newline=""
            )
        after_raster.push(lambda failure, *_: None if failure else remove_sidecars(path))


def _compress(staged: Path, target: Path, workers: int | None) -> None:
    rasterio.shutil.copy(
        staged,
        target,
        driver="COG",
        blocksize=_BLOCK,
        compress="deflate",
        level=1,
        overview_resampling="nearest",
        bigtiff="if_safer",
        num_threads=count_workers(workers),
    )


def _check_whole(path: Path) -> None:
    """GDAL only logs a write that fails while it closes a file, so see that every block lies inside the file."""
    size = path.stat().st_size
    with rasterio.open(path) as dataset:
        levels = [None, *range(len(dataset.overviews(1)))]
    for level in levels:
        with rasterio.open(path, overview_level=level) as dataset:
            for band, ((row, col), _) in product(dataset.indexes, dataset.block_windows(1)):
                start, length = (
                    int(dataset.get_tag_item(f"BLOCK_{item}_{col}_{row}", "TIFF", band) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                # In a COG, four bytes follow each block.
                if not length or start + length + 4 * (dataset.compression is not None) > size:
                    raise OSError(INCOMPLETE)


def remove_sidecars(path: Path) -> None:
    """Remove what describes an earlier raster of this name. A style of the user's own stays."""
    by_others = (path.with_name(path.name + ending) for ending in (".ovr", ".msk", ".vat.dbf"))
    for stale in (aux_file(path), trained_file(path), *by_others):
        stale.unlink(missing_ok=True)
    style = style_file(path)
    if style.is_file() and style.read_bytes().startswith(STYLE_MARK.encode()):
        style.unlink()


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Give GDAL's failures the form that `replacing` reports."""
    try:
        yield
    except Exception as error:
        # rasterio has no public class for GDAL's errors, and raises SystemError where GDAL gives no reason.
        if not (
            isinstance(error, RasterioError | SystemError)
            or type(error).__name__.startswith("CPLE_")
        ):
            raise
        raise OSError(INCOMPLETE) from error
