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
from landcover.io.qgis.styles import is_users_style
from landcover.io.rasters import gdal_env

WriteWindow = Callable[[Window, np.ndarray], None]

_BLOCK = 512
INCOMPLETE = "the file could not be written in full"


def check_geotiff_name(path: Path) -> None:
    """Refuse an output whose name does not end as a GeoTIFF's does."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"{path} will be a GeoTIFF. End its name in .tif.")


def style_file(path: Path) -> Path:
    """Return the path of a raster's QGIS style."""
    return path.with_suffix(".qml")


def aux_file(path: Path) -> Path:
    """Return the path of GDAL's side file, which holds a map's class names."""
    return path.with_name(f"{path.name}.aux.xml")


def trained_file(path: Path) -> Path:
    """Return the path of the side file that says which pixels of a map were trained on."""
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
    """Open a raster, and yield `write(window, values)`. It appears when the context ends.

    The values are (rows, cols) or (bands, rows, cols), and pixels that are never written are
    no-data. `bands` has the bands' names, and `palette` a colour for each value. `sidecars` has
    the text of the files that belong with the raster; they appear only if it does.
    """
    # Contexts end inside out, so the raster is renamed first, and only once every file is whole.
    with ExitStack() as after_raster, replacing(path) as scratch, gdal_env():
        # The COG driver would hold the whole raster in memory, so a plain file comes first.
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
            sidecar_scratch = after_raster.enter_context(replacing(sidecar))
            sidecar_scratch.write_text(text, encoding="utf-8", newline="")
        after_raster.enter_context(_then_removing_sidecars(path))


def _compress(staged: Path, target: Path, workers: int | None) -> None:
    # By default GDAL packs its temporary overviews hard, which takes longer than all the rest.
    with rasterio.Env(COG_TMP_COMPRESSION="NONE"):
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
    """Check that every block lies inside the file.

    If a write fails while GDAL closes a file, as on a full disk, GDAL only logs it.
    """
    size = path.stat().st_size
    with rasterio.open(path) as dataset:
        levels = [None, *range(len(dataset.overviews(1)))]
    for level in levels:
        with rasterio.open(path, overview_level=level) as dataset:
            trailer = 4 if dataset.compression else 0  # bytes that follow each block of a COG
            for band, ((row, col), _) in product(dataset.indexes, dataset.block_windows(1)):
                start = int(dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", band) or 0)
                length = int(dataset.get_tag_item(f"BLOCK_SIZE_{col}_{row}", "TIFF", band) or 0)
                if not length or start + length + trailer > size:
                    raise OSError(INCOMPLETE)


@contextmanager
def _then_removing_sidecars(path: Path) -> Iterator[None]:
    """Remove the old side files after the block, unless it raises."""
    yield
    remove_sidecars(path)


def remove_sidecars(path: Path) -> None:
    """Remove what describes an earlier raster of this name. A style that the user saved stays."""
    by_others = (path.with_name(path.name + ending) for ending in (".ovr", ".msk", ".vat.dbf"))
    for stale in (aux_file(path), trained_file(path), *by_others):
        stale.unlink(missing_ok=True)
    style = style_file(path)
    if style.is_file() and not is_users_style(style):
        style.unlink()


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Give GDAL's failures the form that `replacing` reports."""
    try:
        yield
    except Exception as error:
        # rasterio has no public class for GDAL's errors. It raises SystemError if GDAL is silent.
        is_from_gdal = type(error).__name__.startswith("CPLE_")
        if not (is_from_gdal or isinstance(error, RasterioError | SystemError)):
            raise
        raise OSError(INCOMPLETE) from error
