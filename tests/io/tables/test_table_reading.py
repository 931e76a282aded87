import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landcover.errors import InputError
from landcover.io.outputs import write_csv
from landcover.io.tables import limits
from landcover.io.tables.reading import read_table
from landcover.io.tables.samples import read_samples

pytestmark = pytest.mark.lowest

CLEAN = "red,area,class\n0.125,1200,forest\n-1.5,30,water\n2.25,7,forest\n"
X = [[0.125, 1200], [-1.5, 30], [2.25, 7]]
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CONTINENTAL,
    "thousands points": CONTINENTAL.replace("1200", "1.200"),
    "thousands spaces": CONTINENTAL.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "quoted decimal commas": '"' + CONTINENTAL.replace(";", '","').replace("\n", '"\n"')[:-1],
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.replace("red,area,class", "RED,Area,CLASS"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n  \n"),
    "title": "Samples, Raleigh, 2000\n\n" + CLEAN,
    "title in a continental file": "Samples, Raleigh;;\nclass;all;\n" + CONTINENTAL,
    "separator line": "sep=;\n" + CONTINENTAL,
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "leading column": "," + CLEAN.replace("\n", "\n,"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "minus sign": CLEAN.replace("-", "−"),
    "negative in brackets": CLEAN.replace("-1.5", "(1.5)"),
    "trailing minus": CONTINENTAL.replace("-1,5", "1,5-"),
    "wide characters": CLEAN.replace("30", "３０"),
    "repeated header": CLEAN.replace("2.25", "red,area,class\n2.25"),
    "footer": CLEAN + "Total,1237,\n",
    "class spellings": CLEAN.replace("7,forest", "7, FOREST"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(saved, form):
    samples = read_samples(saved(FORMS[form]), "class")
    assert samples.x.tolist() == X
    assert (samples.classes, samples.y.tolist(), samples.dropped) == (
        ["forest", "water"],
        [0, 1, 0],
        {},
    )


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1, 1)), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, separator, decimal):
    path, rows = tmp_path_factory.mktemp("numbers") / "table.csv", [(0.5, 0.25), *rows]
    with path.open("w", newline="") as file:
        cells = [[repr(value).replace(".", decimal) for value in row] for row in rows]
        csv.writer(file, delimiter=separator).writerows([["a", "b"], *cells])
    assert read_table(path).to_numpy().tolist() == [list(row) for row in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a;class\n1,234;x\n2;y\n",
            "row 2, column 'a', 1,234 could have a decimal mark or a thousands mark",
        ),
        ("a,b,class\n1,2,x\n1,5,2,y\n3,4,x\n", "Row 3 .* more cells than the header"),
        ("a,a,class\n1,2,x\n", "more than one column named 'a'"),
        ("", "no columns"),
        ("a,class\n", "no rows"),
        ('a,class\n1,"x\n2,y\n', "Cannot read .* as a table"),
        ("a,kind\n1,x\n2,y\n", "no column 'class' .* 'kind'"),
        ("a,class\n1,0.5\n2,0.7\n", "measurements such as 0.5"),
        ("a,class\n1,x\n2,X\n", "only the class"),
        ("a,class\n" + "".join(f"1,c{n}\n" for n in range(65)), "limit of 64 classes"),
        ("a,class\n1,x\n1,y\n", "No column .*a: constant"),
    ],
)
def test_mistakes_are_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_samples(saved(text), "class")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named(saved, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(saved(CLEAN.replace("forest", "forêt"), encoding))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read_table(saved(CLEAN))


def test_holes_are_missing_and_named(saved):
    text = "a,b,c,class\n1,inf,1,x\nn/a,2,2,x\n3,3,cloud,none\n#DIV/0!,5,4,none\n9,9,9,NULL\n"
    samples = read_samples(saved(text), "class")
    np.testing.assert_array_equal(
        samples.x, [[1, np.nan, 1], [np.nan, 2, 2], [3, 3, np.nan], [np.nan, 5, 4]]
    )
    assert samples.classes == ["none", "x"]
    skipped, empty, infinite, word = samples.warnings
    assert "1 row" in skipped
    assert "2 empty cells" in empty and "'a'" in empty
    assert "1 infinite or no-data value" in infinite and "'b'" in infinite
    assert "'c'" in word and "'cloud' in row 4" in word


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_only_features_are_learned_from(tmp_path, suffix):
    random = np.random.default_rng(0)
    y = np.arange(40) % 3
    table = pd.DataFrame(
        {
            "object": random.permutation(4000)[:40],
            "serial": random.permutation(40) + 100,
            "X": random.random(40),
            "Y": random.random(40),
            "area": random.permutation(4000)[:40],  # whole and never repeated, yet a feature
            "ndvi": random.random(40),
            "year": 2000,
            "site": random.choice(["north", "south"], 40),
            "code": y * 10,
            "Class": [None, *np.array(["a", "b", "c"])[y[1:]]],
            "Group": [*np.arange(38) // 2, None, None],
        }
    )
    path = tmp_path / f"table{suffix}"
    table.to_csv(path) if suffix == ".csv" else table.to_parquet(path)
    samples = read_samples(path, "class")
    np.testing.assert_array_equal(samples.x, table[["area", "ndvi"]][1:])
    assert samples.dropped == ({"unnamed column 1": "identifier"} if suffix == ".csv" else {}) | {
        "object": "identifier",
        "serial": "identifier",
        "X": "coordinate",
        "Y": "coordinate",
        "year": "constant",
        "site": "text",
        "code": "the class under another name",
    }
    assert samples.groups.tolist() == [*np.arange(1, 38) // 2, 19, 20]


def test_a_test_table_follows_the_training_table(saved):
    training = read_samples(saved(CLEAN), "class")
    test = read_samples(
        saved("Class,AREA,extra,red\nWATER,5,1,0.5\nForest,6,1,0.7\n"), "class", like=training
    )
    assert (test.x.tolist(), test.y.tolist(), test.classes) == (
        [[0.5, 5], [0.7, 6]],
        [1, 0],
        training.classes,
    )
    with pytest.raises(InputError, match="'area'"):
        read_samples(saved("red,class\n1,water\n2,forest\n"), "class", like=training)
    with pytest.raises(InputError, match="no class 'ice'"):
        read_samples(saved("red,area,class\n1,2,ice\n3,4,water\n"), "class", like=training)


def test_guarded_cells_read_back(tmp_path):
    names = ["=1+1", "@home", "-x", "'tis"]
    write_csv(tmp_path / "table.csv", ["=a", "class"], [[-1.5, name] for name in names])
    assert read_table(tmp_path / "table.csv").to_dict("list") == {"=a": [-1.5] * 4, "class": names}


def test_real_tables_lose_only_constant_columns(data):
    paths = sorted(data.glob("tables/*/*.csv"))
    assert paths
    for path in paths:
        table = pd.read_csv(path)
        features = table.iloc[:, :-1]
        samples = read_samples(path, table.columns[-1])
        np.testing.assert_allclose(samples.x, features.loc[:, features.nunique() > 1], rtol=1e-12)
        assert not samples.warnings


def test_no_data_written_as_the_largest_float_is_missing():
    table = pd.DataFrame({"class": list("abab"), "red": [0.1, -3.4028235e38, 1.797e308, 0.4]})
    samples = read_samples(table, "class")
    np.testing.assert_array_equal(samples.x[:, 0], [0.1, np.nan, np.nan, 0.4])
    assert "Read 2 infinite or no-data values" in samples.warnings[0]


def test_a_test_table_of_one_class_is_refused_since_it_has_no_kappa():
    table = pd.DataFrame({"class": list("abab"), "red": [0.1, 0.2, 0.3, 0.4]})
    with pytest.raises(InputError, match="has only the class 'a'"):
        read_samples(table[::2], "class", like=read_samples(table, "class"))
