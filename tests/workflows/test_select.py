"""`landcover select` on tables of the sample scene's objects, and on made-up ones."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from runs import POINTS, SHORT, STACK, UNSCORED

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def exported(cli, tmp_path_factory):
    """Raleigh's labelled objects, in the columns that `features` writes."""
    folder = tmp_path_factory.mktemp("objects")
    cli.json(
        "features", STACK, "--labels", POINTS, "--field", "label", "-o", folder / "all.parquet"
    )
    pd.read_parquet(folder / "all.parquet").dropna(subset="class").to_csv(
        folder / "labelled.csv", index=False
    )
    return folder / "labelled.csv"


@pytest.fixture
def objects(exported):
    """Their features and classes alone."""
    return pd.read_csv(exported).drop(columns=["object", "x", "y", "group"])


@pytest.fixture
def select(cli, tmp_path):
    def run(table, *options):
        table.to_csv(tmp_path / "table.csv", index=False)
        return cli.json("select", tmp_path / "table.csv", "--target", "class", *options)

    return run


def test_a_test_table_is_scored_but_does_not_steer_the_search(select, objects, tmp_path):
    common = objects[objects["class"].isin(["forest", "developed", "herbaceous"])]
    training, test = common[::2], common[1::2].copy()
    test.to_csv(tmp_path / "test.csv", index=False)
    found = select(training, *SHORT, "--test", tmp_path / "test.csv")
    assert found.keys() >= {"selected_features", "evaluations", "kappa", "timings"}
    assert "search" in found["timings"]
    assert min(found["kappa"], found["kappa_all_features"]) > 0.4
    test["class"] = np.random.default_rng(0).permutation(test["class"])
    test[test.columns[::-1]].to_parquet(tmp_path / "shuffled.parquet")
    shuffled = select(training, *SHORT, "--test", tmp_path / "shuffled.parquet")
    assert shuffled["selected_features"] == found["selected_features"]
    assert abs(shuffled["kappa"]) < 0.15


def test_urban_land_cover_is_scored_on_its_published_test_table(cli, data):
    training, test = (
        data / f"tables/remote_sensing/urban_land_cover_{part}.csv"
        for part in ("training", "testing")
    )
    found = cli.json("select", training, "--target", "class", "--test", test, *SHORT)
    assert min(found["kappa"], found["kappa_all_features"]) > 0.55


def test_workers_change_nothing(select, objects):
    one, three = (select(objects[::2], *SHORT, "--workers", n) | {"timings": None} for n in (1, 3))
    assert one == three


@pytest.mark.lowest
def test_the_summary_sets_the_subset_beside_all_features(cli, exported):
    done = cli.run("select", exported, "--target", "class", *SHORT)
    assert "Among the antlions" in done.stdout
    assert "with all features" in done.stdout


def test_a_group_column_keeps_near_copies_from_raising_the_score(select):
    rng, groups = np.random.default_rng(0), np.arange(400) // 8
    table = pd.DataFrame(rng.normal(rng.normal(size=(50, 8))[groups], 0.05)).add_prefix("f")
    table["class"] = np.array(["a", "b"])[groups % 2]
    assert select(table, *SHORT)["kappa"] > 0.8
    assert abs(select(table.assign(group=groups), *SHORT)["kappa"]) < 0.35


def test_the_search_cannot_score_on_noise(select):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 60))).add_prefix("f")
    assert (
        select(table.assign(**{"class": np.arange(120) % 2}), "--set", "search.iterations=15")[
            "kappa"
        ]
        < 0.25
    )


def test_junk_columns_are_named_and_change_nothing(select, objects):
    table = objects[::2].sort_values("class")
    rows = np.arange(len(table))
    junk = {
        "id": rows,
        "same": 4,
        "remark": [f"plot {row}" for row in rows],
        "x": 1.5 * rows,
        "y": -1.5 * rows,
    }
    found = select(table.assign(**junk, blank=np.nan), *UNSCORED)
    assert found["dropped"].keys() == {*junk, "blank"}
    assert found["frequency"] == select(table, *UNSCORED)["frequency"]


def test_empty_cells_are_named_and_survived(select, objects):
    table = objects.astype(dict.fromkeys(objects.columns[:70], float))
    table = table.mask(
        (np.random.default_rng(0).random(table.shape) < 0.03) & (table.columns != "class")
    )
    table.iloc[0, 0] = np.inf
    found = select(table, *SHORT)
    assert "empty" in " ".join(found["warnings"])
    assert found["kappa"] > 0.3


@pytest.mark.parametrize("method", ["smote", "kmfos"])
def test_a_class_of_three_rows_and_a_class_of_copies(select, objects, method):
    objects.loc[objects["class"] == "water"] = objects[objects["class"] == "water"].iloc[0].tolist()
    rare = objects["class"] == "agriculture"
    table = pd.concat([objects[~rare], objects[rare][:3]])
    found = select(table, *SHORT, "--set", "score.folds=3", "--set", f"balancing.method={method}")
    assert any("'agriculture' (3 rows)" in warning for warning in found["warnings"])
    assert found["kappa"] > 0.3


@pytest.mark.parametrize("rows", [3, 4, 5])
def test_a_tiny_table_of_one_feature(select, rows):
    table = pd.DataFrame({"height": [1.2, 7.5, 1.1, 7.9, 1.4], "class": list("ababa")})[:rows]
    found = select(table, *SHORT)
    assert found["selected_features"] == ["height"]
    assert (found["kappa"] is None) == (rows < 4)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_stops_the_search_cleanly(exported):
    endless = (
        "--set",
        "search.iterations=100000",
        "--set",
        "search.stall=0",
        "--workers",
        "2",
        "--json",
    )
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    program = (
        "import signal, landcover.cli as c; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    )
    command = [sys.executable, "-c", program, "select", exported, "--target", "class", *endless]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("Searching" in line for line in process.stderr)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1.5)
            process.send_signal(signal.SIGINT)
            printed, said = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, printed, said.strip()) == (1, "", "Aborted!")
