"""What the command tells a program that runs it."""

import json
import subprocess
import sys

import runs


def start(*words):
    words = [sys.executable, "-m", "landcover", "--events", *map(str, words)]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_outputs_are_declared_as_outputs(cli):
    commands = json.loads(cli.run("--describe").stdout)["commands"]
    classify = {one["name"]: one for one in commands["classify"]["parameters"]}
    kinds = {
        "SCENE": "input",
        "FIELD": "text",
        "SAVE_MODEL": "output",
        "OVERWRITE": "flag",
        "SEED": "integer",
    }
    assert {name: classify[name]["kind"] for name in kinds} == kinds
    for command in commands.values():
        for one in command["parameters"]:
            writes = one["name"] == "OUTPUT" or one["help"].startswith(
                ("Write", "Also write", "Keep the trained")
            )
            assert not (writes and one["kind"] == "input"), f"give {one['flags']} the type WRITTEN"


def test_an_error_holds_its_options_as_data_and_its_paths_as_text(tmp_path):
    (taken := tmp_path / "a --overwrite é.gpkg").touch()
    with start("segment", runs.STACK, "-o", taken) as child:
        (event,) = map(json.loads, child.stdout)
        assert child.wait() == 1
    before, option, _ = event["text"]["$parts"]
    assert (event["event"], option) == ("error", ["--overwrite"]) and before.startswith(str(taken))


def test_closing_the_input_stops_a_run_and_leaves_no_file(tmp_path):
    slow = "--set", "search.iterations=1000", "--workers", 1
    with start(
        "classify", runs.STACK, "--labels", runs.POLYGONS, "-o", tmp_path / "map.tif", *slow
    ) as child:
        first = next(
            event for event in map(json.loads, child.stdout) if event["event"] == "progress"
        )
        child.stdin.close()
        assert '"result"' not in child.stdout.read()
        assert child.wait() == 143
    assert first["done"] == 0 < first["total"] and not list(tmp_path.iterdir())
