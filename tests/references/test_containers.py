"""The same rows in any container give the same result, or a refusal with the true cause."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch import nn

import holdfair as hf

COLUMNS = {
    "list": lambda values: values.tolist(),
    "tuple": lambda values: tuple(values.tolist()),
    "floats": lambda values: values.astype(float),
    "upright": lambda values: values[:, None],
    "series": lambda values: pd.Series(values, index=np.arange(len(values))[::-1]),
    "nullable": lambda values: pd.Series(values, dtype="Int64"),
    "category": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "tensor": torch.tensor,
    "tensors": lambda values: list(torch.tensor(values)),
    "bfloat16": lambda values: torch.tensor(values).bfloat16().requires_grad_(),
    "column": lambda values: datasets.Dataset.from_dict({"y": values})["y"],
    "torch column": lambda values: datasets.Dataset.from_dict({"y": values}).with_format("torch")[
        "y"
    ],
}
FRAMES = {
    "pandas": lambda table: table.set_axis(table.index[::-1]),
    "arrow types": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.table,
    "data set": datasets.Dataset.from_pandas,
    "torch data set": lambda table: datasets.Dataset.from_pandas(table).with_format("torch"),
    "reordered": lambda table: table.iloc[:, ::-1],
}
PLAIN_TABLES = {
    "dict": lambda table: table.to_dict("list"),
    "dict of dicts": lambda table: table.to_dict(),
    "records": lambda table: table.to_dict("records"),
    "record array": lambda table: table.to_records(index=False),
}
MATRICES = {
    "array": lambda table: table.to_numpy(),
    "lists": lambda table: table.to_numpy().tolist(),
    "rows": lambda table: list(torch.tensor(table.to_numpy())),
    "doubles": lambda table: torch.tensor(table.to_numpy()),
    "bfloat16": lambda table: torch.tensor(table.to_numpy()).bfloat16(),
}
columns = st.sampled_from(list(COLUMNS))


def table(rows, seed):
    """Eighths, which every type of float holds exactly."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(-16, 16, (2, rows)) / 8
    y, g = 1 * (a + rng.normal(0, 0.5, rows) > 0), rng.integers(2, size=rows)
    return pd.DataFrame(
        {"a": a, "b": b, "y": y, "g": g, "p": 1 * (a > 0), "city": np.where(g, "Lyon", "Nice")}
    )


TRAIN, HOLDOUT = table(60, 0), table(40, 1)


def pair(rows):
    return rows[["a", "b"]], rows["y"].to_numpy()


def losses(train, holdout, model=lambda: nn.Linear(2, 2), **options):
    options |= {} if hasattr(model, "fit") else {"steps": 8, "learning_rate": 0.1}
    return hf.fit_reference(model, train, holdout, **options).values


@given(columns, columns, columns)
def test_metrics_take_any_columns(first, second, third):
    values = [TRAIN[name].to_numpy() for name in "ypg"]
    held = [COLUMNS[kind](each) for kind, each in zip((first, second, third), values, strict=True)]
    measured = hf.group_metrics(held[0], held[1], {"g": held[2]}).to_dict()
    assert measured == hf.group_metrics(values[0], values[1], {"g": values[2]}).to_dict()
    drawn = [hf.draw_holdout(each, {0: 1, 1: 2}, 9) for each in (held[2], values[2])]
    np.testing.assert_array_equal(*drawn)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    options = {"label": "y", "group": "g", "model": "linear", "ignore": "p"}
    return hf.train_model(TRAIN, HOLDOUT, out=tmp_path_factory.mktemp("run"), **options)


@pytest.mark.parametrize("kind", FRAMES | PLAIN_TABLES)
def test_commands_take_any_table(kind, run):
    def results(hold):
        return (
            hf.audit_holdout(hold(TRAIN), TRAIN[:30], label="y", group="city").to_dict(),
            hf.group_metrics("y", "p", ["g", "city"], data=hold(TRAIN)).to_dict(),
            hf.compare_predictions("y", "p", "g", "city", data=hold(TRAIN)).to_dict(),
            hf.predict(run, hold(HOLDOUT), aligned=False).to_dict(),
        )

    assert results((FRAMES | PLAIN_TABLES)[kind]) == results(lambda rows: rows)


@given(
    st.sampled_from(
        [(a, b) for kinds in (FRAMES, MATRICES) for a in kinds for b in kinds if a != "reordered"]
    ),
    columns,
    st.sampled_from([lambda: nn.Linear(2, 2), LogisticRegression()]),
)
def test_a_reference_takes_any_inputs_and_labels(kinds, labels, model):
    sets = [
        ((FRAMES | MATRICES)[kind](x), COLUMNS[labels](y))
        for kind, (x, y) in zip(kinds, map(pair, (TRAIN, HOLDOUT)), strict=True)
    ]
    expected = losses(pair(TRAIN), pair(HOLDOUT), model)
    np.testing.assert_allclose(losses(*sets, model), expected, atol=1e-5)  # some fit in float32


@pytest.mark.parametrize("kind", ["polars", "torch data set"])
def test_the_classifier_takes_any_frame(kind):
    x, y = pair(both := pd.concat([TRAIN, HOLDOUT], ignore_index=True))
    given = y, 1 * (both.index >= 60), both["g"].to_numpy()
    fitted = [
        hf.HoldoutClassifier(LogisticRegression()).fit(rows, *rest).predict_proba(rows)
        for rows, rest in [(x, given), (FRAMES[kind](x), map(COLUMNS["bfloat16"], given))]
    ]
    np.testing.assert_allclose(*fitted)


def data_set(rows, names):
    ids = [names.index(["no", "yes"][each]) for each in rows["y"]]
    made = datasets.Dataset.from_dict({"x": rows[["a", "b"]].to_numpy(), "label": ids})
    return made.cast_column("label", datasets.ClassLabel(names=names))


@pytest.mark.parametrize("as_pair", [False, True])
def test_classes_are_matched_by_name(as_pair):
    def fitted(names):
        sets = data_set(TRAIN, ["no", "yes"]), data_set(HOLDOUT, names).with_format("torch")
        if as_pair and not hasattr(sets[0]["label"], "features"):
            pytest.skip("before datasets 4, a column is a list")
        return losses(*[(each["x"], each["label"]) if as_pair else each for each in sets])

    np.testing.assert_array_equal(fitted(["yes", "no"]), fitted(["no", "yes"]))


def test_a_class_that_training_lacks_is_refused_by_name():
    other = data_set(HOLDOUT, ["no", "yes"]).cast_column(
        "label", datasets.ClassLabel(names=["no", "si"])
    )
    with pytest.raises(hf.HoldfairError, match="has the classes 'si'"):
        losses(data_set(TRAIN, ["no", "yes"]), other)


def test_image_folders_that_number_their_classes_apart_are_refused():
    class Folder(list):
        def __init__(self, *classes):
            self.class_to_idx = {name: place for place, name in enumerate(classes)}

    with pytest.raises(hf.HoldfairError, match="number the classes 'dog' differently"):
        losses(Folder("ant", "cat", "dog"), Folder("ant", "dog"))


def test_columns_that_the_model_does_not_take_are_left_out():
    class Reader(nn.EmbeddingBag):
        def forward(self, input_ids):
            return super().forward(input_ids)

    def padded(rows):  # like a tokeniser's, which makes a tensor of every column
        pad = nn.utils.rnn.pad_sequence
        return {
            k: pad([torch.tensor(row[k]).reshape(-1) for row in rows], True).squeeze(1)
            for k in rows[0]
        }

    tokens = {"input_ids": [[1 + y, 3, 3][: 2 + g] for y, g in TRAIN[["y", "g"]].to_numpy()]}
    bare = datasets.Dataset.from_dict(tokens | {"label": TRAIN["y"]})
    whole = bare.add_column("text", TRAIN["city"].tolist()).add_column("group", TRAIN["g"].tolist())
    fitted = (losses(each, each, lambda: Reader(4, 2), collate_fn=padded) for each in (bare, whole))
    np.testing.assert_array_equal(*fitted)


X, Y = pair(TRAIN)
SPLITS = datasets.DatasetDict(train=data_set(TRAIN, ["no", "yes"]))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ((sparse.csr_array(X), Y), "is sparse"),
        ((torch.tensor(X.to_numpy()).to_sparse(), Y), "is sparse"),
        (SPLITS, r"DatasetDict, which holds the splits 'train'"),
        (SPLITS["train"].to_iterable_dataset(), "is a stream"),
        ((X, Y + 1), "class ids are '1', '2', and the model has 2 outputs"),
        ((X, np.where(X.index == 7, -1, Y)), "Row 7 of `train` has the label -1"),
        ((X, np.where(X.index == 7, -100, Y)), "marks a row without one"),
        ((X, np.where(X.index == 7, np.nan, Y)), "label is nan, which is no class id"),
        ((X, X["a"] + 0.01), "For a measurement"),
        ((TRAIN[["a", "city"]], Y), "must hold numbers"),
        ((TRAIN[["a", "b", "g"]], Y), "model cannot read a batch .* shapes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_a_network_cannot_take_is_refused_with_its_cause(rows, cause):
    with pytest.raises(hf.HoldfairError, match=cause):
        losses(rows, rows)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (sparse.csr_array(X), "is sparse"),
        (SPLITS, "DatasetDict"),
        (X.to_numpy(), "no named columns"),
        ({"a": [1, 2], "y": [0]}, "Even them"),
        (pl.DataFrame({"y": []}), "is empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_table_is_refused_with_its_cause(rows, cause):
    with pytest.raises(hf.HoldfairError, match=cause):
        hf.audit_holdout(rows, rows, label="y")


def test_an_estimator_takes_sparse_inputs_and_no_unlabelled_row():
    sets = [(sparse.csr_array(x), y) for x, y in map(pair, (TRAIN, HOLDOUT))]
    dense = losses(pair(TRAIN), pair(HOLDOUT), LogisticRegression())
    np.testing.assert_allclose(losses(*sets, LogisticRegression()), dense, atol=1e-5)
    with pytest.raises(hf.HoldfairError, match="'-100' in row 8"):
        losses((X, np.where(X.index == 7, -100, Y)), (X, Y), LogisticRegression())
    with pytest.raises(hf.HoldfairError, match="is -1 in row 8"):
        hf.HoldoutClassifier().fit(X, np.where(X.index == 7, -1, Y))


def test_groups_and_predictions_are_matched_by_name_too():
    ours, theirs = data_set(TRAIN, ["no", "yes"]), data_set(TRAIN, ["yes", "no"])
    if not hasattr(ours["label"], "features"):
        pytest.skip("before datasets 4, a column is a list")
    both = datasets.concatenate_datasets(
        [ours, theirs.rename_columns({"label": "p", "x": "z"})], axis=1
    )
    assert hf.group_metrics("label", "p", data=both).accuracy.value == 1
    assert hf.group_metrics(ours["label"], theirs["label"]).accuracy.value == 1
    rows = X.to_numpy()
    weights = hf.fit_weights(rows, rows, groups=ours["label"], holdout_groups=theirs["label"])
    np.testing.assert_allclose(weights.values, 1, atol=1e-6)


def test_a_mapping_is_never_read_as_its_keys():
    with pytest.raises(hf.HoldfairError, match="one value for each row, in order"):
        hf.group_metrics(dict(enumerate(Y)), dict(enumerate(1 - Y)))
