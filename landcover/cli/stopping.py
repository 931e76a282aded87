"""Ending the process promptly after Ctrl+C, even while it waits for a server.

GDAL sleeps between its retries, for up to nine minutes in all, and nothing can wake it. Python
raises KeyboardInterrupt only once the main thread is back from GDAL, and then waits for the other
threads. So a thread of our own listens for the signal.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time

_SECONDS_TO_CLEAN_UP = 3


def end_soon_after_a_signal() -> None:
    """Give a run that has used the network a few seconds to stop by itself, and then end it."""
    receiver, sender = socket.socketpair()  # Windows takes no pipe for this
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(receiver,), daemon=True).start()


def _watch(receiver: socket.socket) -> None:
    stopping_signals = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None))
    number = receiver.recv(1)[0]
    while number not in stopping_signals:
        number = receiver.recv(1)[0]
    time.sleep(_SECONDS_TO_CLEAN_UP)

    from rich.console import Console

    from landcover.io.claims import remove_own_folders
    from landcover.io.network import gdal

    gdal.network_was_used.wait()
    try:
        remove_own_folders()
        console = Console(file=sys.__stderr__)
        console.show_cursor()  # which a progress bar hides
        console.print("Stopped without waiting for the server.")
    finally:
        os._exit(128 + number)
