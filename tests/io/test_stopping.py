"""A signal ends a command that is waiting to ask a busy server again."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import runs
from loopback import Fault, serving

MODEL = Path(__file__).parents[1] / "released" / "0.2.0" / "polygons.model"
# A shell starts background jobs with Ctrl+C ignored, and children inherit that.
PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    "from landcover.__main__ import run; run()"
)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl+C to one process")
@pytest.mark.parametrize(
    ("number", "command", "good_answers"),
    [(signal.SIGTERM, "prepare", 3), (signal.SIGINT, "batch", 3)],
    ids=["on the main thread", "on a worker thread"],
)
def test_a_signal_does_not_wait_for_a_retry(
    tmp_path_factory, tmp_path, number, command, good_answers
):
    served = tmp_path_factory.mktemp("served")
    shutil.copy(runs.STACK, served)
    with serving(served) as server:
        server.behave(Fault(503, after=good_answers))
        words = [command, f"{server.url}/stack.tif", "-o", tmp_path / "out", "--workers", "2"]
        if command == "batch":
            words += ["--model", MODEL]
        variables = os.environ | {"GDAL_HTTP_RETRY_DELAY": "1000", "TMPDIR": str(tmp_path)}
        with subprocess.Popen([sys.executable, "-c", PROGRAM, *words], env=variables) as process:
            try:
                while len(server.requests) <= good_answers:
                    assert process.poll() is None
                    time.sleep(0.05)
                time.sleep(0.3)  # for it to fall asleep
                process.send_signal(number)
                assert process.wait(timeout=120) == 128 + number
            finally:
                process.kill()
    assert not [*tmp_path.rglob(".landcover-*.claim"), *tmp_path.rglob("*.partial")]
    assert not [*tmp_path.rglob("*.temporary"), *tmp_path.rglob("*.tif")]
