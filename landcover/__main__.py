"""The `landcover` process.

A library must not change these settings of its process. Here they save a third of a second at
the start, and a tenth of the time after it.
"""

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
    from landcover.cli.stopping import end_soon_after_a_signal
    from landcover.core.memory import reuse_freed_memory

    reuse_freed_memory()
    compiling.owns_process = True
    compiling.preparations.append(_skip_blas_probe)
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice is respected
            signal.signal(number, _stop)
    end_soon_after_a_signal()
    try:
        main(prog_name="landcover")
    finally:
        gc.freeze()  # or it would walk them all once more on the way out


def _stop(number: int, _: object) -> None:
    """Exit so that all clean-up runs. A second signal does not cut it short."""
    if not isinstance(sys.exception(), SystemExit):
        raise SystemExit(128 + number)


def _skip_blas_probe() -> None:
    """Keep numba from importing scipy.linalg, which takes a fifth of a second.

    It would do so only to learn whether np.convolve could use BLAS.
    """
    blas = "scipy.linalg.cython_blas"
    if blas not in sys.modules:
        sys.modules[blas] = None  # type: ignore[assignment]
        try:
            import numba.np.arraymath  # noqa: F401
        finally:
            del sys.modules[blas]


def _forget_other_installations() -> None:
    """Unset the variables that PostGIS and QGIS point at their own data.

    The PROJ and GDAL in rasterio's wheel cannot read that data.
    """
    rasterio = find_spec("rasterio")
    if rasterio and rasterio.origin and Path(rasterio.origin).with_name("proj_data").is_dir():
        for name in ("PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH"):
            os.environ.pop(name, None)


if __name__ == "__main__":
    run()
