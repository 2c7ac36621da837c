"""What a column is taken for, what the user can say about it, and values that mislead a model."""

import json

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.core import disk
from holdfair.core.settings import Settings
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.model.encoding import Encoding

CODES = ["428", "250.01", "414"] * 60 + ["V57", "E885"] * 3


def encoded(values, **layout):
    table = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2})
    rows = as_rows(table, "train", layout=Layout.of(layout))
    encoding = Encoding.fit(rows, "y", (), Settings())
    return encoding.columns[0], encoding.apply(rows)


def separable(rows, seed):
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": 1 * (x[:, 0] + 0.3 * x[:, 1] > 0)})


def trained(train, out, test=None, **options):
    options = {"guide": "uniform", "model": "linear", **options}
    return hf.train_model(
        train, test=train if test is None else test, label="y", out=out, **options
    )


@pytest.mark.parametrize("values", [CODES, pd.Categorical(CODES), pd.Categorical([428, 414] * 9)])
def test_codes_are_categories(values):
    column, _ = encoded(values)
    assert set(column.categories) == set(map(str, values))


def test_a_lone_word_among_numbers_is_settled_by_a_type_or_a_mark():
    values = ["428", "250.01"] * 10 + ["V57"]
    with pytest.raises(hf.HoldfairError, match=r"row 21 .*--missing.*--type x=category") as refusal:
        encoded(values)
    assert "empty" not in str(refusal.value)
    assert encoded(values, types={"X": "category"})[0].categories == ("250.01", "428")
    assert np.isnan(encoded(values, missing="V57")[1].columns.values[0][-1])


@pytest.mark.parametrize(
    "values", [[1, 3, -999], [1.0, 3.0, -999.0], ["1", "3", "-999,00"], ["1", "3", "-9.99e2"]]
)
def test_a_stated_mark_is_missing_however_it_is_stored(values):
    assert encoded(values * 3, missing=-999)[1].inputs().tolist() == [[-1, 0], [1, 0], [0, 1]] * 3


def test_marks_and_types_reach_a_table_on_disk_and_later_predictions(tmp_path, monkeypatch, cli):
    table = separable(80, 0).assign(zip=[1, 2, 3, 0] * 20)
    table.to_parquet(path := tmp_path / "rows.parquet")
    flags = "--label", "y", "--guide", "uniform", "--steps", 2, "--train", path, "--test", path
    for out in "held", "streamed":
        cli(
            "train",
            *flags,
            "--type",
            "zip=category",
            "--missing",
            0.5,
            "--missing",
            3,
            "--out",
            tmp_path / out,
        )
        monkeypatch.setattr(disk, "MOST_HELD_BYTES", 0)
    held, streamed = (hf.Run.open(tmp_path / out) for out in ("held", "streamed"))
    assert held.record.fingerprints == streamed.record.fingerprints
    assert held.record.encoding.columns[-1].categories == ("(blank)", "0", "1", "2")
    assert hf.predict(held, table).equals(hf.predict(held, table.replace({"zip": {3: np.nan}})))


def test_an_unknown_type_is_refused(cli, tables):
    assert (
        "Did you mean 'category'"
        in cli("audit", *tables, "--type", "noise=categry", status=2).stderr
    )


@pytest.mark.parametrize("model", ["mlp", "linear"])
def test_one_wild_value_costs_no_accuracy(tmp_path, model):
    clean, test = separable(600, 0), separable(1000, 1)
    wild = clean.copy()
    wild.loc[3, "a"] = 9999
    options = {"model": model} | ({"steps": 150} if model == "mlp" else {})
    runs = [trained(t, tmp_path / str(n), test, **options) for n, t in enumerate([clean, wild])]
    before, after = (run.metrics["accuracy"]["value"] for run in runs)
    assert after > before - 0.02 > 0.93


def test_a_heavy_tail_leaves_the_usual_values_apart_and_a_light_one_is_only_standardised():
    normal = np.random.default_rng(0).normal(size=2000)
    low, high = np.quantile(encoded(np.exp(3 * normal))[1].inputs(), [0.25, 0.75])
    assert high - low > 1
    standard = (normal - normal.mean()) / normal.std()
    np.testing.assert_allclose(encoded(normal)[1].inputs()[:, 0], standard, atol=1e-6)


def test_inputs_that_have_gone_blank_are_named(tmp_path, caplog):
    train = separable(200, 0).assign(rare=[1.0, 2.0] + [np.nan] * 198)
    run = trained(train, tmp_path / "run", separable(50, 1).assign(rare=np.nan))
    assert "blank" not in caplog.text
    hf.predict(run, separable(50, 1).assign(a=np.nan, b=None, rare=np.nan))
    assert "'a', 'b' are blank far more often than in training" in caplog.text


def test_a_measurement_is_no_label_until_it_is_cut(tmp_path):
    table = separable(300, 0).assign(y=lambda rows: np.exp(rows["a"]).round(1))
    with pytest.raises(hf.HoldfairError, match=r"is a measurement.*--band"):
        trained(table, tmp_path / "run")
    with pytest.raises(hf.HoldfairError, match="is a measurement"):
        hf.group_metrics(table["y"], table["y"])
    assert len(trained(table, tmp_path / "cut", band={"y": [1, 3]}).record.encoding.classes) == 3
    stars = table.assign(y=(table["y"].clip(0.5, 5) * 2).round() / 2)
    assert "2.5" in trained(stars, tmp_path / "stars").record.encoding.classes


@pytest.mark.parametrize("mark", ["NA", "?", -100])
@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), (0, 1, 2), ("cat", "dog")])
def test_a_mark_for_no_label_is_refused_everywhere(tmp_path, classes, mark):
    labels = np.resize(np.array(classes, object), 120)
    labels[70] = mark
    table = separable(120, 0).assign(y=labels)
    for call in (
        lambda: hf.audit_holdout(table, table[:9], label="y"),
        lambda: trained(table, tmp_path / "run"),
        lambda: hf.group_metrics(table["y"], np.resize(classes, 120), positive=classes[0]),
    ):
        with pytest.raises(hf.HoldfairError, match=r"in row 71 .* no label"):
            call()


@pytest.mark.parametrize(
    ("labels", "doubted"),
    [
        (["EU", "NA", "AS"] * 40, "'NA'"),
        ([0, 1] * 60 + [9], "'9'"),
        ([-1, 0, 1, 2] * 30, "'-1'"),
        ([-1, 0, 1] * 40, "'-1'"),
        ([0, 1, 255] * 40, "'255'"),
        ([-2, -1, 0, 1, 2] * 24, ""),
        (["none", "mild", "severe"] * 40, ""),
        (["+", "-"] * 60, ""),
        ([-100, 0, 100] * 40, ""),
    ],
)
def test_what_may_be_a_real_class_is_kept_with_a_warning(labels, doubted, caplog):
    assert len(hf.group_metrics(labels, labels).groups) == len(set(labels))
    assert not caplog.text  # what a model predicts is a class
    table = pd.DataFrame({"y": labels})
    assert len(hf.audit_holdout(table, table, label="y").groups) == len(set(labels))
    assert doubted in caplog.text and bool(doubted) == bool(caplog.text)


def test_a_stray_word_among_0_and_1_is_no_class():
    with pytest.raises(hf.HoldfairError, match="is 'tbd' in row 121"):
        hf.group_metrics([0, 1] * 60 + ["tbd"], [0] * 121)


def test_groups_of_one_row_are_refused_for_that_and_not_for_their_number():
    with pytest.raises(hf.HoldfairError, match="nearly every row is a group of its own"):
        hf.group_metrics([0, 1, 1] * 67, [0, 1, 1] * 67, range(201))


@pytest.mark.parametrize(
    "classes", [(3, 10), (False, True), ("1", "2"), ("False", "True"), ("01", "no"), (0.5, 1.0)]
)
def test_aligned_predictions_can_be_assigned_to_a_shuffled_frame(tmp_path, classes):
    table = separable(200, 0).assign(y=lambda rows: np.array(classes)[rows["y"]])
    run = trained(table, tmp_path / "run")
    shuffled = table.sample(frac=1, random_state=0)
    shuffled["guess"] = hf.predict(run, shuffled.drop(columns="y"))["prediction"]
    assert (shuffled["guess"] == shuffled["y"]).mean() > 0.95
    assert shuffled["guess"].dtype.kind == shuffled["y"].dtype.kind
    assert hf.predict(run, shuffled, aligned=False).index.tolist() == list(range(200))


def test_metrics_reads_back_a_class_that_a_spreadsheet_would_run(tmp_path, cli):
    table = separable(100, 0).assign(y=lambda rows: np.where(rows["y"], "-none", "some"))
    table.to_csv(rows := tmp_path / "rows.csv", index=False)
    run = trained(rows, tmp_path / "run")
    cli("predict", run.folder, rows, "--out", out := tmp_path / "out.csv")
    assert "'-none" in out.read_text()
    pd.read_csv(out).assign(y=table["y"]).to_csv(out, index=False)
    measured = json.loads(
        cli("metrics", out, "--label", "y", "--prediction", "prediction", "--json").stdout
    )
    assert measured["accuracy"] == run.metrics["accuracy"]


@pytest.mark.parametrize("mark", ["None", ".", "\\N", -999])
@pytest.mark.parametrize("classes", [(0, 1), ("hire", "reject")])
def test_a_common_mark_that_no_prediction_has_is_refused(classes, mark):
    with pytest.raises(hf.HoldfairError, match="which is no label"):
        hf.group_metrics([*classes, mark] * 20, classes * 30, positive=classes[1])


def test_whole_days_are_a_measurement_if_they_are_floats_and_may_be_one_otherwise(caplog):
    days = pd.DataFrame({"y": np.random.default_rng(0).exponential(15, 400).round()})
    with pytest.raises(hf.HoldfairError, match="is a measurement"):
        hf.audit_holdout(days, days, label="y")
    hf.audit_holdout(days.astype(int), days, label="y")
    assert "may be a measurement" in caplog.text


def test_a_postcode_that_lost_its_zero_is_the_same_category(tmp_path):
    table = pd.DataFrame({"zip": ["01234", "75001"] * 30, "y": [0, 1] * 30})
    run = trained(table, tmp_path / "run", types={"zip": "category"})
    assert hf.predict(run, table.astype(int)).equals(hf.predict(run, table))
