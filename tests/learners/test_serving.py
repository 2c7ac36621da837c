"""A loaded model in a service: single records, threads, scikit-learn, explanations and its card."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.utils.validation import check_is_fitted

import holdfair as hf

MARKUP = "<b>x</b> | [a](http://e.org) *y* `z`"


def people(rows=500):
    """Pay decides the label. Height says nothing more, but gives sex away."""
    rng = np.random.default_rng(0)
    sex, pay = rng.choice(["f", "m"], rows), rng.normal(50, 10, rows)
    columns = {
        "pay (€)": pay,
        "height": np.where(sex == "f", 160, 180) + rng.integers(-5, 5, rows),
        "town": rng.choice(["Lyon", "Nice", "7", None], rows),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
        "sex": sex,
    }
    return pd.DataFrame(columns).assign(
        y=1 * (pay + 6 * (sex == "m") + rng.normal(0, 2, rows) > 53)
    )


def trained(table, folder, **options):
    options = {"label": "y", "group": "sex", "guide": "uniform"} | options
    return hf.train_model(table[100:], test=table[:100], out=folder, **options)


@pytest.fixture(scope="module", params=["trees", "linear"])
def run(request, tmp_path_factory):
    return trained(people(), tmp_path_factory.mktemp("run"), model=request.param)


def test_a_record_scores_as_it_does_in_a_table(run):
    model, first = hf.load(run), people().iloc[0].to_dict()
    changes = [{"town": v} for v in ("Lyon", " nice", "Oslo", "", None, np.nan, 7, 7.0, "007")]
    changes += [{"pay (€)": v} for v in (61, "61.5", "$61", None, True, np.float32(0.1), "n/a")]
    for change in [*changes, {"day": "2020-03-01"}]:
        record = first | change
        expected = model.predict_proba([record, record])[:1]
        for given in record, [record], pd.DataFrame([record]), pd.Series(record):
            np.testing.assert_allclose(model.predict_proba(given), expected, rtol=1e-5)
    stored = pd.read_parquet(run.file("predictions.parquet"))["probability_of_1"]
    np.testing.assert_allclose(model.predict_proba(first)[0, 1], stored[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"height": "tall"}, "should hold numbers"), ({"height": np.inf}, "should hold numbers")],
)
def test_a_bad_record_is_refused(run, change, message):
    record = people().iloc[0].to_dict()
    with pytest.raises(hf.HoldfairError, match=message):
        hf.load(run).predict(record | change)
    with pytest.raises(hf.HoldfairError, match="no column 'day'"):
        hf.load(run).predict({k: v for k, v in record.items() if k != "day"})


def test_a_record_keeps_to_the_marks_for_missing_and_to_the_threshold(tmp_path):
    table = people().drop(columns="day")
    model = hf.load(trained(table, tmp_path, model="linear", missing="-99", threshold=0.99))
    marked, blank = (table.iloc[0].to_dict() | {"pay (€)": v} for v in (-99, None))
    np.testing.assert_array_equal(model.predict_proba(marked), model.predict_proba(blank))
    flagged = model.predict_proba(table[:30])[:, 1] >= 0.99
    assert [model.predict(each)[0] for each in table[:30].to_dict("records")] == flagged.tolist()


def test_threads_share_a_model(run):
    model, table = hf.load(run), people().drop(columns="y")[:40]
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack([*pool.map(model.predict_proba, table.to_dict("records"))])
    np.testing.assert_allclose(found, model.predict_proba(table), rtol=1e-5)


def test_a_network_loads_its_weights_once_and_explains_nothing(tmp_path):
    model, table = hf.load(trained(people(), tmp_path, model="mlp", steps=3)), people()[:4]
    expected = model.predict_proba(table)
    (tmp_path / "model.safetensors").unlink()
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack([*pool.map(model.predict_proba, table.to_dict("records"))])
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    with pytest.raises(hf.HoldfairError, match="train --model trees or linear"):
        model.explain(table)


def test_it_passes_for_a_fitted_classifier(run):
    model, table = hf.load(run), people()[:100]
    inputs, labels = table[["pay (€)", "height", "town", "day"]], table["y"]
    check_is_fitted(model)
    assert is_classifier(model)
    auc = roc_auc_score(labels, model.predict_proba(inputs)[:, 1])
    assert get_scorer("roc_auc")(model, inputs, labels) == auc
    assert permutation_importance(model, inputs, labels, n_repeats=1).importances.argmax() == 0
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(inputs, labels)
    assert calibrated.score(inputs, labels) > 0.85
    with pytest.raises(hf.HoldfairError, match="FrozenEstimator"):
        model.fit(inputs, labels)


@pytest.mark.parametrize("change", [{"height": 1.7}, {"height": None}, {"town": "Oslo"}])
def test_an_input_unlike_the_training_rows_is_warned_of_once(run, change, caplog):
    model, record = hf.load(run), people().iloc[0].to_dict()
    caplog.clear()
    for each in record, record | change, record | change:
        model.predict(each)
    (warning,) = (each.message for each in caplog.records if each.levelno == logging.WARNING)
    assert repr(*change) in warning


@pytest.mark.parametrize(("unknown", "warnings"), [(30, 1), (1, 0)])
def test_a_new_category_is_warned_of_where_it_is_common(run, unknown, warnings, caplog):
    model, rows = hf.load(run), people()[:60].copy()
    rows.loc[: unknown - 1, "town"] = "Metz"
    caplog.clear()
    model.predict(rows)
    assert sum(each.levelno == logging.WARNING for each in caplog.records) == warnings


def score_of(model, rows, classes):
    logs, places = np.log(model.predict_proba(rows)), model.classes_.searchsorted(classes)
    own = logs[np.arange(len(logs)), places]
    return own - (logs.sum(axis=1) - own) / (logs.shape[1] - 1)


@pytest.mark.parametrize("name", ["trees", "linear"])
@pytest.mark.parametrize("classes", [2, 3])
def test_contributions_add_up_and_name_the_cause_first(name, classes, tmp_path, monkeypatch):
    monkeypatch.setattr("holdfair.model.explanations._ROWS_AT_ONCE", 7)
    table, noise = people(), np.random.default_rng(1).normal(0, 3, 500)
    table["y"] = pd.qcut(table["pay (€)"] + noise, classes, labels=False)
    model, rows = hf.load(trained(table, tmp_path, model=name)), table.nlargest(20, "pay (€)")
    for top in None, 2:
        lines = model.explain(rows, top).groupby("row")
        expected = score_of(model, rows, lines["class"].first())
        np.testing.assert_allclose(lines["contribution"].sum(), expected, atol=1e-4)
        assert set(lines["column"].first()) == {"pay (€)"}
        assert set(lines.size()) == {5 if top is None else 4}


def test_words_are_named_beside_columns(cli, tmp_path):
    rng, table = np.random.default_rng(0), people()
    filler = [" ".join(rng.choice(["the", "late", "van", "came,", "so"], 4)) for _ in table.index]
    table["y"] = rng.integers(2, size=len(table))
    table["note"] = [f"{w} {'Superb!' * y} {w}" for w, y in zip(filler, table["y"], strict=True)]
    model = hf.load(trained(table, tmp_path / "run", model="linear", text="note"))
    rows = table[table["y"] == 1][:5].reset_index(drop=True)
    rows.loc[3:, "note"] = ["", "zzz"]
    lines = model.explain(rows).groupby("row")
    expected = score_of(model, rows, [1] * 5)
    np.testing.assert_allclose(lines["contribution"].sum(), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(rows[:1]), model.predict_proba(rows)[:1], 1e-5)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    cli("predict", tmp_path / "run", path, "--explain", 2, "--out", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["reason_1"][:3].tolist() == ["note: superb"] * 3
    parts = written[["contribution_1", "contribution_2", "rest_of_score"]]
    np.testing.assert_allclose(parts.sum(axis=1), expected, atol=1e-4)


def test_the_report_names_what_is_relied_on_and_what_stands_in_for_a_group(run):
    inputs = pd.DataFrame(run.history["inputs"]).set_index("column")
    assert inputs.index[:2].tolist() == ["pay (€)", "height"]
    assert inputs["association"].drop("height").max() < 0.15 < 0.9 < inputs["association"]["height"]
    assert "can partly tell a row" in run.file("report.html").read_text()


def test_the_card_has_the_runs_figures_and_follows_decide(tmp_path):
    run = trained(people().replace({"sex": {"f": MARKUP}}), tmp_path, model="linear")
    before = run.metrics["accuracy"]["value"]
    after = hf.decide(run, threshold=0.999).metrics["accuracy"]["value"]
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.eval_results[0].metric_value == after != before
    page = MarkdownIt("js-default", {"html": True}).render(card.text)
    assert "<td>&lt;b&gt;x&lt;/b&gt; | [a](http://e.org) *y* `z`</td>" in page
    assert not any(tag in page for tag in ("<b>", "<a ", "<em>"))
    (tmp_path / "README.md").write_text("My own notes")
    with pytest.raises(hf.HoldfairError, match="would be lost"):
        hf.decide(run, threshold=0.5)
    assert hf.Run.open(tmp_path).metrics["accuracy"]["value"] == after


@pytest.mark.parametrize("checks", [100, 0])
def test_the_card_says_what_its_figures_rest_on(checks, tmp_path):
    table, options = people().rename_axis("id").reset_index(), {"label": "y", "id": "id"}
    options |= {"holdout": table[:checks], "drawn": "random"} if checks else {}
    card = ModelCard.load(hf.fit_model(table, out=tmp_path, **options).file("README.md"))
    rows = {each.dataset_name for each in card.data.eval_results or ()}
    assert rows == ({"checked rows"} if checks else set())
    assert ("estimates for new rows" if checks else "nothing shows how well") in card.text


def test_a_blank_text_is_scored_and_explained_by_an_encoder_that_adds_no_token(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2Model, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({"<pad>": 0, "?": 1, "good": 2, "bad": 3}, unk_token="?"))
    words.pre_tokenizer, encoder = pre_tokenizers.Whitespace(), tmp_path / "encoder"
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(encoder)
    GPT2Model(GPT2Config(vocab_size=4, n_embd=16, n_layer=1, n_head=2)).save_pretrained(encoder)
    rows = pd.DataFrame({"text": [f"{word} {n}" for n in range(30) for word in ("bad", "good")]})
    flags = {"label": "y", "text": "text", "encoder": str(encoder), "out": tmp_path / "run"}
    run = hf.fit_model(rows.assign(y=[0, 1] * 30), **flags)
    assert hf.predict(run, pd.DataFrame({"text": [""]}), explain=1)["contribution_1"].tolist() == [
        0
    ]


def test_scoring_an_image_leaves_no_file_behind(tmp_path, monkeypatch):
    from PIL import Image

    for shade in range(20):
        Image.new("L", (8, 8), 12 * shade).save(tmp_path / f"{shade}.png")
    rows = pd.DataFrame(
        {"image": [f"{shade}.png" for shade in range(20)], "y": np.arange(20) // 10}
    )
    rows.to_csv(tmp_path / "all.csv", index=False)
    rows[:1].to_csv(tmp_path / "one.csv", index=False)
    flags = {"label": "y", "model": "cnn", "guide": "uniform", "steps": 2, "images": tmp_path}
    run = hf.train_model(tmp_path / "all.csv", split=0.2, out=tmp_path / "run", **flags)
    monkeypatch.setenv("HOLDFAIR_CACHE", str(tmp_path / "cache"))
    assert len(hf.predict(run, tmp_path / "one.csv", images=tmp_path)) == 1
    assert not (tmp_path / "cache").exists()
