"""What the command line does with its words. No message shows an address with its token."""

import os
import types

import click
import pytest
import runs
from loopback import serving

import landcover as lc
from landcover.cli import main
from landcover.errors import redact


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.mark.parametrize(
    "words",
    [
        "URL",
        "change URL URL URL URL --labels a.gpkg -o a.tif",
        "areas a.tif URL",
        "info SCENE --area URL --area URL2",
        "info SCENE --seed URL",
        "info SCENE --set URL",
        "info SCENE --set seed=URL",
        "info SCENE --bands URL",
        "info SCENE --extra URL",
        "info SCENE --extra dem=URL",
        "info SCENE --config URL",
        "segment SCENE -o URL",
        "refine MAP --merge URL -o a.tif",
        "assess MAP --reference a.gpkg --design URL",
    ],
)
def test_a_misplaced_address_is_shown_without_its_token(cli, server, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    url = f"{server.url}/a.tif?se=1,SECRET&sig=SECRET".replace("://", "://user:SECRET@")
    given = {"SCENE": runs.STACK, "MAP": runs.REFERENCE}
    message = cli.error(*(given.get(word, word.replace("URL", url)) for word in words.split()))
    assert "secret" not in message.lower()


def test_only_addresses_are_redacted():
    assert redact("Is bands/B?.tif at (https://a:b@host/x.tif?sig=1), or s3://c/d?") == (
        "Is bands/B?.tif at (https://host/x.tif), or s3://c/d"
    )
    assert "SECRET" not in str(lc.LandcoverError("No /vsicurl?url=https%3A%2F%2Fh%2Fa%3FSECRET."))


def test_windows_leaves_patterns_to_us(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "match.tif").touch()
    monkeypatch.setattr(click.core, "os", types.SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("sys.argv", ["landcover", "areas", "map.tif", "*.tif"])
    with pytest.raises(SystemExit):
        main()
    assert "(*.tif)" in capsys.readouterr().err


def test_compare_expands_a_pattern_itself(cli, tmp_path):
    for name in ("a.csv", "b.csv"):
        rows = [f"{row},{row % 7},{'rare' if row < 10 else 'common'}" for row in range(40)]
        (tmp_path / name).write_text("\n".join(["red,nir,kind", *rows]))
    quick = ["--set", "compare.methods=none,random", "--set", "compare.classifiers=naive_bayes"]
    cli.json("compare", tmp_path / "*.csv", "--target", "kind", "-o", tmp_path / "out", *quick)
    scores = (tmp_path / "out" / "scores.csv").read_text().splitlines()
    assert {line.partition(",")[0] for line in scores[1:]} == {"a", "b"}
