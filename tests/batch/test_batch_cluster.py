"""A real scheduler and worker processes, started as a user would start them, all on loopback."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import dask
import numpy as np
import pytest
from batch_inputs import cut, cut_up, hazy, quick_model, read, stamps
from distributed import Client

from landcover.batch import run_batch
from landcover.config import Config
from landcover.io.model_file import save_model

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
TILES = 49


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Cluster:
    def __init__(self, stack, folder):
        self.stack, self.folder, file = stack, folder, folder / "scheduler.json"
        self.start("dask", "scheduler", "--port", "0", "--scheduler-file", file, *LOOPBACK)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client, self.workers = (
            stack.enter_context(Client(self.address, set_as_default=False)),
            [],
        )

    def start(self, *words, **options):
        options = {"stderr": subprocess.DEVNULL, "cwd": self.folder, "text": True} | options
        process = self.stack.enter_context(
            subprocess.Popen([sys.executable, "-m", *map(str, words)], **options)
        )
        self.stack.callback(process.kill)
        return process

    def with_two_workers(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < 2:
            options = ("--nthreads", "1", "--no-nanny", "--local-directory", self.folder)
            self.workers.append(self.start("dask", "worker", self.address, *options, *LOOPBACK))
        self.client.wait_for_workers(2, timeout=120)
        return self


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(scheduler):
    return scheduler.with_two_workers()


@pytest.fixture(scope="module")
def site(raleigh, tmp_path_factory):
    """Tiles, a model, and the maps of an undisturbed local run."""
    folder = tmp_path_factory.mktemp("site")
    cut_up(raleigh / "stack.tif", folder / "tiles", 7)
    save_model(quick_model(raleigh, "id"), folder / "model")
    run_batch(folder / "tiles", folder / "model", folder / "expected", Config())
    return folder


def start_batch(cluster, site, out):
    """A client in another folder than the workers', once it has made some maps."""
    words = (
        "batch",
        "tiles",
        "--model",
        "model",
        "-o",
        out,
        "--scheduler",
        cluster.address,
        "--json",
    )
    client = cluster.start("landcover", *words, cwd=site, stdout=subprocess.PIPE)
    wait_until(lambda: len(stamps(out)) >= 4 or client.poll() is not None)
    return client


def assert_same_maps(site, out):
    assert stamps(out).keys() == stamps(site / "expected").keys()
    assert all(
        np.array_equal(read(out / name), read(site / "expected" / name)) for name in stamps(out)
    )
    assert not list(out.rglob("*.partial"))


def test_workers_read_the_overlaps_and_map_through_the_matches(cluster, raleigh, site, tmp_path):
    for name, cols, haze in [("a", (60, 200), 30), ("b", (160, 300), 50)]:
        cut(raleigh / "stack.tif", tmp_path / f"in/{name}.tif", (60, 260), cols, hazy(0.8, haze))
    arguments = (tmp_path / "in", site / "model")
    run_batch(*arguments, tmp_path / "local", Config())
    for state in ("done", "skipped"):
        result = run_batch(*arguments, tmp_path / "remote", Config(), scheduler=cluster.address)
        assert [outcome.state for outcome in result.outcomes.values() if outcome.matches] == [
            state
        ] * 2
    for name in ("a.tif", "b.tif"):
        assert np.array_equal(read(tmp_path / "local" / name), read(tmp_path / "remote" / name))


def test_a_killed_worker_changes_nothing(cluster, site, tmp_path):
    client = start_batch(cluster, site, tmp_path)
    cluster.workers[0].kill()
    cluster.workers[0].wait()
    assert len(stamps(tmp_path)) < len(stamps(site / "expected"))
    result = json.loads(client.communicate(timeout=120)[0])
    assert client.returncode == 0 and len(result["done"] + result["empty"]) == TILES
    assert_same_maps(site, tmp_path)


def test_a_killed_client_is_resumed(cluster, site, tmp_path):
    client = start_batch(cluster, site, tmp_path)
    client.kill()
    client.wait()
    wait_until(
        lambda: (
            not any(cluster.client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())
        )
    )
    before = stamps(tmp_path)
    result = run_batch(
        site / "tiles", site / "model", tmp_path, Config(), scheduler=cluster.address
    )
    assert result.inputs("done") and {Path(name).name for name in result.inputs("skipped")} == set(
        before
    )
    assert before.items() <= stamps(tmp_path).items()
    assert_same_maps(site, tmp_path)


def test_a_large_input_is_shared_among_workers(cli, cluster, site, raleigh, tmp_path):
    def executed():
        return cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)

    before, common = (
        executed(),
        (raleigh / "stack.tif", "--model", site / "model", "--set", "map.tile_size=64"),
    )
    cli.json("batch", *common, "-o", tmp_path, "--scheduler", cluster.address)
    assert all(count - before[worker] >= 2 for worker, count in executed().items())
    cli.json("classify", *common, "-o", tmp_path / "alone.tif")
    assert np.array_equal(read(tmp_path / "stack.tif"), read(tmp_path / "alone.tif"))


def test_another_version_is_reported_before_work(cli, cluster, site, tmp_path):
    def set_version(version):
        import landcover

        landcover.__version__, previous = version, landcover.__version__
        return previous

    worker = next(iter(cluster.client.nthreads()))
    previous = cluster.client.run(set_version, "0.0.1", workers=[worker])[worker]
    try:
        words = (
            site / "tiles",
            "--model",
            site / "model",
            "-o",
            tmp_path,
            "--scheduler",
            cluster.address,
        )
        assert f"{worker} has 0.0.1" in cli.error("batch", *words) and not list(tmp_path.iterdir())
    finally:
        cluster.client.run(set_version, previous, workers=[worker])


def test_a_scheduler_that_is_gone_gets_a_message(cli, site, tmp_path):
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        words = (site / "tiles", "--model", site / "model", "-o", tmp_path, "--scheduler", address)
        assert f"Cannot reach a Dask scheduler at {address}" in cli.error("batch", *words)
