import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, f1_score, recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import landcover as lc
from landcover.config import load_config
from landcover.errors import InputError, OutputError
from landcover.learning.folds import assign_folds
from landcover.study.journal import open_journal
from landcover.study.methods import CLASSIFIERS, METHODS, list_entrants
from landcover.study.tables import derive_seed
from landcover.study.trial import Trial
from landcover.workflows.compare import compare

QUICK = {"methods": "none,smote,kmfos", "classifiers": "svm,naive_bayes", "folds": 3, "repeats": 1}
OPTIONS = [
    "--target",
    "class",
    "--workers",
    1,
    *(f"--set=compare.{key}={value}" for key, value in QUICK.items()),
]


def quick(workers=1, seed=0, **settings):
    overrides = {f"compare.{key}": value for key, value in (QUICK | settings).items()}
    return load_config(overrides=overrides | {"workers": workers, "seed": seed})


def made_up(counts=(60, 15), gap=1.5, seed=0):
    y = np.repeat(np.arange(len(counts)), counts)
    table = pd.DataFrame(
        np.random.default_rng(seed).normal(size=(len(y), 3)) + gap * y[:, None], columns=list("abc")
    )
    return table.assign(**{"class": np.array(["common", "rare", "third"])[y]})


@pytest.fixture
def defect(data):
    return data / "tables" / "defect"


@pytest.mark.lowest
def test_the_command_writes_scores_and_a_report(cli, defect, tmp_path):
    tables = [defect / "softlab_ar4.csv", defect / "relink_Apache.csv"]
    result = cli.json(
        "compare", *tables, "-o", tmp_path, *OPTIONS, "--positive", "BUGGY", "--positive", "true"
    )
    assert [table["positive"] for table in result["tables"]] == ["true", "buggy"]
    assert sum(result["tests"]["svm"]["mean_ranks"].values()) == 1 + 2 + 3
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores) == [
        "table",
        "method",
        "classifier",
        "repeat",
        "recall",
        "false_alarm_rate",
        "bal",
        "kappa",
        "macro_f1",
    ]
    assert len(scores) == 2 * 3 * 2
    for row in result["ranking"]:
        own = scores[(scores["method"] == row["method"]) & (scores["classifier"] == "svm")]
        assert row["svm"] == pytest.approx(own["bal"].mean())
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 3
    assert "--overwrite" in cli.error("compare", *tables, "-o", tmp_path, *OPTIONS)


def test_scores_match_scikit_learns_cross_validation(defect):
    table = pd.read_csv(defect / "relink_Apache.csv")
    comparison = compare(table, "class", config=quick(methods="cost_sensitive", classifiers="svm"))
    assert comparison.tables["positive"].item() == "clean"  # the rarer class
    y = (table.pop("class") == "clean").to_numpy(int)
    folds = PredefinedSplit(assign_folds(y, None, 3, derive_seed(0, 0)))
    predicted = cross_val_predict(
        make_pipeline(StandardScaler(), SVC(class_weight="balanced")), table, y, cv=folds
    )
    expected = [
        recall_score(y, predicted),
        cohen_kappa_score(y, predicted),
        f1_score(y, predicted, average="macro"),
    ]
    assert comparison.standings.scores.loc[
        0, ["recall", "kappa", "macro_f1"]
    ].tolist() == pytest.approx(expected)


def test_shuffled_labels_score_at_chance_under_every_method(defect):
    table = pd.read_csv(defect / "relink_ZXing.csv")
    table["class"] = np.random.default_rng(0).permutation(table["class"])
    config = quick(methods=list(METHODS), classifiers=list(CLASSIFIERS), old_defaults=True)
    scores = compare(table, "class", config=config).standings.scores.dropna()
    assert set(scores["method"]) == set(METHODS)
    # By chance, kappa on 399 rows has a standard error of 0.05.
    assert scores["kappa"].abs().max() < 0.16
    assert abs(scores["kappa"].mean()) < 0.05


def test_groups_stay_on_one_side():
    # Each group is five near copies with a random class: it can be looked up, but not learnt.
    table = made_up((40, 20), gap=0).loc[np.repeat(range(60), 5)].reset_index(names="group")
    features = table.columns.difference(["group", "class"])
    table[features] += np.random.default_rng(0).normal(
        0, 1e-4, (300, len(features))
    )  # exact copies are grouped anyway
    config = quick(methods="none", classifiers="decision_tree")
    assert compare(table, "class", config=config).standings.scores["kappa"].item() < 0.3
    assert (
        compare(table.drop(columns="group"), "class", config=config)
        .standings.scores["kappa"]
        .item()
        > 0.9
    )


def test_a_grid_is_reported_by_setting_or_chosen_inside():
    grid = {"methods": "kmfos", "clusters": [2, 4], "filter_neighbours": 5}
    each = compare(made_up(), "class", config=quick(**grid))
    assert set(each.standings.ranking.index) == {"kmfos k=2 kn=5", "kmfos k=4 kn=5"}
    inner = compare(made_up(), "class", config=quick(**grid, grid="inner"))
    assert inner.standings.ranking.index.tolist() == ["kmfos"]
    assert inner.choices.groupby("classifier")["folds"].sum().tolist() == [3, 3]


def test_inner_folds_choose_the_setting_that_scores_best(monkeypatch):
    predict = Trial._predict

    def spoil_two_neighbours(trial, setting, classifiers):
        spoilt = (
            trial
            if setting["neighbours"] != 2
            else Trial(**vars(trial) | {"train_y": 1 - trial.train_y})
        )
        return predict(spoilt, setting, classifiers)

    monkeypatch.setattr(Trial, "_predict", spoil_two_neighbours)
    choices = compare(
        made_up(), "class", config=quick(methods="smote", neighbours=[2, 3], grid="inner")
    ).choices
    assert set(choices["setting"]) == {"neighbours = 3"}


def test_the_papers_config_has_its_grids():
    settings = load_config(Path(__file__).parents[2] / "configs" / "study.toml").compare
    entrants = [
        entrant.method
        for entrant in list_entrants(settings.methods, settings.model_dump(), choose=False)
    ]
    assert (settings.repeats, settings.folds, entrants.count("kmfos"), entrants.count("smote")) == (
        10,
        10,
        12,
        3,
    )


def test_a_failure_is_recorded_and_ranks_last(cli, tmp_path):
    made_up(gap=50).to_csv(tmp_path / "apart.csv", index=False)
    result = cli.json(
        "compare",
        tmp_path / "apart.csv",
        "-o",
        tmp_path,
        *OPTIONS,
        "--set=compare.methods=adasyn,smote",
    )
    assert result["ranking"][-1] == {
        "method": "adasyn",
        "mean_rank": 2,
        "svm": None,
        "naive_bayes": None,
    }
    assert "adasyn failed on 3 folds" in result["warnings"][0]
    assert (
        pd.read_csv(tmp_path / "failures.csv")["reason"]
        .str.contains("neighbours of another class")
        .sum()
        == 6
    )


def test_an_interrupted_run_resumes_to_the_same_scores(tmp_path, monkeypatch):
    run, calls = Trial.run, []

    def interrupt_the_fifth(trial, score):
        calls.append(trial)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return run(trial, score)

    monkeypatch.setattr(Trial, "run", interrupt_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        compare(made_up(), "class", tmp_path, quick())
    assert [path.name for path in tmp_path.iterdir()] == ["progress.sqlite"]
    resumed = compare(made_up(), "class", tmp_path, quick())
    assert (resumed.resumed, len(calls)) == (4, 10)
    assert resumed.standings.scores.equals(
        compare(made_up(), "class", config=quick(workers=2)).standings.scores
    )


def test_progress_is_reused_only_for_the_same_rows_and_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("landcover.workflows.compare._write", lambda *_: None)
    runs = [
        (made_up(), quick()),
        (made_up(seed=1), quick()),
        (made_up(), quick(seed=1)),
        (made_up(), quick(standardise=False)),
        (made_up(), quick(clusters=3)),  # which only KMFOS reads
        (made_up(), quick(repeats=2)),
    ]
    assert [compare(table, "class", tmp_path, config).resumed for table, config in runs] == [
        0,
        0,
        0,
        0,
        6,
        9,
    ]


def test_damaged_or_newer_progress_gets_a_message(tmp_path):
    with closing(sqlite3.connect(tmp_path / "progress.sqlite")) as database:
        database.executescript("PRAGMA user_version = 99; CREATE TABLE other (a)")
    with pytest.raises(OutputError, match="format 99"):
        compare(made_up(), "class", tmp_path, quick())
    (tmp_path / "progress.sqlite").write_text("not a database" * 99)
    with pytest.raises(OutputError, match="Delete it"):
        compare(made_up(), "class", tmp_path, quick())


def test_empty_cells_a_lone_row_and_odd_names(tmp_path):
    table = made_up((30, 10, 1)).replace("rare", "<b>$rare$</b>")
    table.loc[::7, "a"] = np.nan
    comparison = compare({"=1+1": table}, "class", tmp_path, quick())
    assert comparison.standings.scores["bal"].notna().all()
    assert any("only one row of 'third'" in warning for warning in comparison.warnings)
    assert "<b>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert set(pd.read_csv(tmp_path / "scores.csv")["table"]) == {"'=1+1"}


@pytest.mark.parametrize(
    ("tables", "positive", "message"),
    [
        (made_up(), "defective", "whose classes are 'common', 'rare'"),
        (made_up((9, 1)), (), "at least two rows each"),
        (made_up().assign(group=lambda table: table["class"]), (), "at least two groups each"),
        (made_up((100_001, 5)), (), "past the SVM's limit"),
        (["a.csv", "./a.csv"], (), "given twice"),
    ],
)
def test_refusals_leave_nothing(tmp_path, tables, positive, message):
    with pytest.raises(InputError, match=message):
        compare(tables, "class", tmp_path / "study", quick(), positive=positive)
    assert not list(tmp_path.iterdir())


def test_the_settings_offer_every_method_and_classifier():
    settings = load_config().compare
    assert (settings.methods, settings.classifiers) == (list(METHODS), list(CLASSIFIERS))


def test_progress_that_release_0_2_0_saved_is_resumed(tmp_path, monkeypatch):
    """The two trials are those that 0.2.0 saved for this table, with these libraries' versions."""
    monkeypatch.setattr("sklearn.__version__", "1.7.0")
    monkeypatch.setattr("imblearn.__version__", "0.14.0")
    predictions = {
        "12a6fea9bb8acf6323b569539033ac8b6ba332e19ed572ac518ffb0ce02cc8ce": [0, 1, 1, 1],
        "ac7cb2bac4d681d50681ca2688519ea97fb415bea09e731ec18f7373310f9b02": [0, 0, 0, 1],
    }
    with open_journal(tmp_path / "progress.sqlite") as journal:
        for key, classes in predictions.items():
            result = {"predictions": {"naive_bayes": classes}}
            journal.put(key, result | {"failures": {}, "chosen": {}, "notes": []})
    table = pd.DataFrame({"a": np.arange(8) + 0.5, "class": list("xxxxyyyy")})
    config = quick(methods="none", classifiers="naive_bayes", folds=2)
    assert compare(table, "class", tmp_path, config).resumed == 2


@pytest.mark.parametrize("positive", [0, 1])
def test_the_positive_class_may_be_a_number(positive):
    table = made_up().assign(**{"class": [0] * 60 + [1] * 15})
    comparison = lc.compare(table, "class", positive=positive, config=quick(methods="none"))
    assert comparison.tables["positive"].item() == str(positive)
