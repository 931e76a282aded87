"""The `landcover` process. What is set here would be rude in a library, and saves a third of a second."""

import gc
import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path


def run() -> None:
    # Our threads are the parallelism; those of BLAS would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Clearing huge pages for arrays that are soon freed costs more than they save.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    _forget_other_installations()
    # Imports make a million lasting objects, which the collector would walk again and again.
    gc.set_threshold(200_000, 20, 20)
    from landcover._numba import compiling
    from landcover.cli import main

    compiling.owns_process = True
    compiling.preparations.append(_skip_blas_probe)
    for name in ("SIGTERM", "SIGHUP"):
        if (
            hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL
        ):  # not under nohup
            signal.signal(getattr(signal, name), _stop)
    try:
        main(prog_name="landcover")
    finally:
        gc.freeze()  # or it would walk them all once more on the way out


def _stop(number: int, _: object) -> None:
    """Leave by way of every clean-up, which a second signal does not cut short."""
    if not isinstance(sys.exception(), SystemExit):
        raise SystemExit(128 + number)


def _skip_blas_probe() -> None:
    """Numba imports scipy.linalg, a fifth of a second, only to learn whether np.convolve could use BLAS."""
    blas = "scipy.linalg.cython_blas"
    if blas not in sys.modules:
        sys.modules[blas] = None  # type: ignore[assignment]
        try:
            import numba.np.arraymath  # noqa: F401
        finally:
            del sys.modules[blas]


def _forget_other_installations() -> None:
    """PostGIS and QGIS point these variables at their own data, which the PROJ and GDAL in a wheel cannot read."""
    rasterio = find_spec("rasterio")
    if rasterio and rasterio.origin and Path(rasterio.origin).with_name("proj_data").is_dir():
        for name in ("PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH"):
            os.environ.pop(name, None)


if __name__ == "__main__":
    run()
