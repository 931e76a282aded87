"""Rows that would flatter a held-out score, and no-data that would pass for a measurement."""

import numpy as np
import pandas as pd
import pytest

from landcover.errors import InputError
from landcover.io.tables.samples import read_samples


@pytest.fixture
def table():
    values = np.random.default_rng(0).normal(size=(60, 2))
    return pd.DataFrame(values, columns=["red", "nir"]).assign(
        cover=np.repeat(["forest", "water"], 30)
    )


def test_rows_of_one_polygon_are_a_group(table):
    polygons = np.arange(60) // 10
    assert (read_samples(table.assign(polygon_id=polygons), "cover").groups == polygons).all()
    others = table.assign(
        class_id=np.arange(60) // 30, scene_id=np.arange(60) % 4, fid=np.arange(60)
    )
    assert read_samples(others, "cover").groups is None


def test_a_repeated_row_stays_with_its_original(table):
    twice = pd.concat([table, table], ignore_index=True)
    for given, count in ((twice, 60), (twice.assign(group=np.arange(120) // 10), 6)):
        groups = read_samples(given, "cover").groups
        assert (groups[:60] == groups[60:]).all()
        assert len(set(groups)) == count
    assert read_samples(table.round(0), "cover").groups is None


def test_a_test_table_loses_the_rows_that_were_trained_on(table):
    training = read_samples(table[::2], "cover")
    assert (
        read_samples(table, "cover", training).x == table[1::2][["red", "nir"]].to_numpy()
    ).all()
    with pytest.raises(InputError, match="Every row"):
        read_samples(table[::2], "cover", training)


def test_minus_9999_is_missing_unless_values_reach_so_low(table):
    table["depth"] = np.linspace(-10_500.5, 0, 60)
    table.loc[3, ["red", "depth"]] = -9999
    assert np.isnan(read_samples(table, "cover").x[3]).tolist() == [True, False, False]


def test_a_total_and_a_note_under_the_rows_are_no_classes(table):
    footer = pd.DataFrame(
        [{"cover": "Total", **table[["red", "nir"]].sum()}, {"cover": "Source: field survey"}]
    )
    samples = read_samples(pd.concat([table, footer], ignore_index=True), "cover")
    assert (samples.classes, len(samples.y), len(samples.warnings)) == (["forest", "water"], 60, 2)
