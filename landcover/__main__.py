"""The `landcover` process. What is set here would be rude in a library, and saves a third of a second."""

import gc
import os
import signal
import sys


def run() -> None:
    # Our threads are the parallelism; those of BLAS would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a million lasting objects, which the collector would walk again and again.
    gc.set_threshold(200_000, 20, 20)
    from landcover import compiling
    from landcover.cli import main

    compiling.owns_process = True
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:  # not under nohup
            signal.signal(getattr(signal, name), _stop)
    try:
        main(prog_name="landcover")
    finally:
        gc.freeze()  # or it would walk them all once more on the way out


def _stop(number: int, _: object) -> None:
    """Leave by way of every clean-up, which a second signal does not cut short."""
    if not isinstance(sys.exception(), SystemExit):
        raise SystemExit(128 + number)


if __name__ == "__main__":
    run()
