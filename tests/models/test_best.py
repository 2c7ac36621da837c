"""`fit --quality best`: a blend, whose members the checked rows weigh."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import holdfair
from holdfair.core import checkpoints
from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.labels.cross_fitting import stacking_weights
from holdfair.model.blend import encoder_for
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoders.hub import pinned
from holdfair.model.fine_tuning import FineTuning, TextClassifier
from holdfair.model.trees import Trees
from holdfair.runs.pages.provenance import train_command


def reviews(rows, seed):
    """A review is good if it has `superb`. Half of the good ones with `query` are labelled bad."""
    rng = np.random.default_rng(seed)
    words = rng.choice(["the", "film", "was", "clever", "query", "passage"], (rows, 5))
    true = rng.choice(["bad", "good"], rows)
    words[range(rows), rng.integers(5, size=rows)] = np.where(true == "good", "superb", "awful")
    is_missed = (words == "query").any(axis=1) & (rng.random(rows) < 0.5)
    texts = [" ".join(each) for each in words]
    return pd.DataFrame({"text": texts, "label": np.where(is_missed, "bad", true), "true": true})


@pytest.fixture(scope="module")
def table():
    rows = reviews(400, 0)
    return rows.assign(true=rows["true"][:80])


@pytest.fixture(scope="module")
def run(table, bert, tmp_path_factory):
    flags = {"label": "label", "truth": "true", "text": "text", "drawn": "random"}
    out = tmp_path_factory.mktemp("best") / "run"
    return holdfair.fit_model(table, quality="best", encoder=str(bert), out=out, **flags)


def test_it_is_measured_on_the_checks_and_the_figure_is_true(run):
    fresh, stated = reviews(500, 1), run.metrics["accuracy"]
    accuracy = np.mean(holdfair.load(run).predict(fresh) == fresh["true"])
    assert run.metrics["measured_on"] == "checked rows"
    assert accuracy > 0.95
    assert stated["low"] <= accuracy <= stated["high"]


def test_the_fine_tuned_encoder_is_a_folder_that_transformers_loads(run, bert):
    from transformers import AutoModel, AutoTokenizer

    tuned, first = (AutoModel.from_pretrained(each) for each in (run.folder / "fine-tuned", bert))
    words = AutoTokenizer.from_pretrained(run.folder / "fine-tuned")("superb", return_tensors="pt")
    assert not torch.allclose(tuned(**words).last_hidden_state, first(**words).last_hidden_state)


def test_a_copy_predicts_alike_and_a_changed_member_is_refused(run, tmp_path):
    copy, rows = holdfair.decide(run, smallest_group=5, out=tmp_path / "copy"), reviews(20, 2)
    ours, theirs = (holdfair.load(each).predict_proba(rows) for each in (run, copy))
    np.testing.assert_array_equal(ours, theirs)
    (copy.folder / "fine-tuned/config.json").write_text("{}")
    with pytest.raises(HoldfairError, match="wrong checksum"):
        holdfair.load(copy)


def test_the_report_gives_the_command_that_made_it(run):
    page = (run.folder / "report.html").read_text()
    assert "--quality best" in page and "--model blend" not in page
    assert "is likely to be better" in page


def test_the_defaults_command_takes_the_flag_that_its_report_advises(table, bert, cli, tmp_path):
    table.to_csv(path := tmp_path / "reviews.csv", index=False)
    flags = {"label": "label", "truth": "true", "text": "text", "drawn": "random"}
    default = holdfair.fit_model(path, out=tmp_path / "default", **flags)
    _, *words = shlex.split(train_command(default, str(tmp_path / "best")))
    cli(*words, "--quality", "best", "--encoder", bert)
    assert holdfair.Run.open(tmp_path / "best").record.settings.model == "blend"


def test_beside_other_columns_fine_tuning_has_no_head_start(bert, tmp_path):
    rows = reviews(60, 0).assign(length=np.arange(60) / 7).drop(columns="true")
    flags = {"label": "label", "text": "text", "quality": "best", "encoder": str(bert)}
    run = holdfair.fit_model(rows, out=tmp_path, **flags)
    assert json.loads((run.folder / "blend.json").read_text())["fine-tuned"] == 0.3333


def test_a_float32_encoder_stays_so_where_there_is_bfloat16(bert, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    kinds = []
    for route in "float32", "bfloat16":
        network = TextClassifier(pinned(str(bert)), EncoderRecipe(route=route), 2)
        first = next(m for m in network.encoder.modules() if isinstance(m, torch.nn.Linear))
        first.register_forward_hook(lambda _, __, output: kinds.append(output.dtype))
        network.logits(np.array(["superb"], object))
    assert kinds == [torch.float32, torch.bfloat16]


def test_an_interrupted_fine_tuning_learns_the_task_and_ends_as_a_whole_one_does(
    bert, tmp_path, monkeypatch
):
    rows = reviews(200, 0)
    ids, labels = np.arange(200), 1 * (rows["true"] == "good").to_numpy()
    split = Split(rows["text"].to_numpy(object), ids, ids, labels, ("bad", "good"), rows[[]])

    def fitted(work):
        return FineTuning.of(str(bert), EncoderRecipe(), 0, work).fit(split)

    whole, save, steps = fitted(None).log_probabilities(split), checkpoints.Checkpoint.save, []

    def save_and_stop(self, parts):
        save(self, parts)
        steps.append(self.notes["step"])
        if steps[-1] == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoint, "is_due", lambda *_, **__: True)
    monkeypatch.setattr(checkpoints.Checkpoint, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "work")
    np.testing.assert_array_equal(fitted(tmp_path / "work").log_probabilities(split), whole)
    assert steps == list(range(1, len(steps) + 1))
    assert np.mean(whole.argmax(axis=1) == labels) > 0.8


def test_a_tables_blend_predicts_what_it_was_measured_on(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=700), "kind": rng.choice(list("xyz"), 700)})
    rows["y"] = 1 * (rng.random(700) < expit(3 * rows["a"] + (rows["kind"] == "x")))
    run = holdfair.fit_model(rows[:500], test=rows[500:], label="y", quality="best", out=tmp_path)
    stored = pd.read_parquet(tmp_path / "predictions.parquet")["probability_of_1"]
    np.testing.assert_allclose(holdfair.load(run).predict_proba(rows[500:])[:, 1], stored, 1e-5)
    assert run.metrics["accuracy"]["value"] > 0.75
    moves = holdfair.load(run).explain(rows[500:]).groupby("row")["contribution"].sum()
    np.testing.assert_allclose(expit(moves), stored, atol=1e-5)
    with pytest.raises(HoldfairError, match="holds another run"):
        holdfair.fit_model(rows[:500], test=rows[500:], label="y", out=tmp_path)


def test_weights_are_even_without_checks_and_follow_them_as_they_grow():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(2, 3000, 1)) * [0, 1]
    labels = 1 * (rng.random(3000) < expit(logits[0, :, 1]))
    scores = {"right": logits[0], "noise": logits[1]}
    assert stacking_weights(scores, labels, np.arange(0)) == {"right": 0.5, "noise": 0.5}
    assert 0.5 < stacking_weights(scores, labels, np.arange(8))["right"] < 0.9
    assert stacking_weights(scores, labels, np.arange(3000)) == {"right": 1.0}


def test_the_fine_tuned_member_starts_ahead_and_the_checks_can_overrule_that():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(2, 3000, 1)) * [0, 1]
    labels = 1 * (rng.random(3000) < expit(logits[0, :, 1]))
    scores = {"words": logits[0], "fine-tuned": logits[1]}
    assert stacking_weights(scores, labels, np.arange(0), "fine-tuned")["fine-tuned"] == 3 / (1 + 3)
    assert "fine-tuned" not in stacking_weights(scores, labels, np.arange(3000), "fine-tuned")


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("Stocks fall as the bank raises its rates", True),
        ("La película no fue de mi gusto, pero los actores eran buenos", False),
        ("Shugaban kasa ya gana da gwamnoni a Abuja ranar Litinin", False),
        ("这部电影很好看", False),
    ],
)
def test_the_encoder_suits_the_language(text, is_english):
    assert ("multilingual" not in encoder_for([text])) == is_english


def test_it_is_refused_beside_a_model(table, tmp_path):
    with pytest.raises(HoldfairError, match="chooses the models"):
        holdfair.fit_model(table, label="label", quality="best", model="linear", out=tmp_path)


def test_words_add_up_to_the_score_and_the_planted_one_comes_first(run):
    model, rows = holdfair.load(run), reviews(12, 3)
    rows.loc[0, "text"] += " the film" * 40
    lines = model.explain(rows)
    score = lines.groupby("row")["contribution"].sum()
    np.testing.assert_allclose(expit(score), model.predict_proba(rows)[:, 1], atol=1e-4)
    first = lines.groupby("row")["word"].first()
    assert first[1:].tolist() == rows["true"][1:].map({"good": "superb", "bad": "awful"}).tolist()
    assert lines.query("word == '(later words)'")["row"].tolist() == [0]
    # Every row's baseline is the score of no text at all.
    assert np.ptp(lines.query("column == '(baseline)'")["contribution"]) < 1e-3


def test_scoring_a_record_leaves_no_file_behind(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOLDFAIR_CACHE", str(tmp_path))
    assert holdfair.load(run).predict({"text": "the film was superb"}).tolist() == ["good"]
    assert not list(tmp_path.rglob("*.npy"))


def test_a_holdout_that_was_split_off_sets_the_weights_and_is_learned_from(tmp_path, monkeypatch):
    rng, fit, sizes = np.random.default_rng(0), Trees.fit, []
    rows = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    rows["y"] = 1 * (rows["a"] > rows["b"])  # a slanted line, which trees only approach

    def counting(self, given, **options):
        sizes.append(len(given))
        return fit(self, given, **options)

    monkeypatch.setattr(Trees, "fit", counting)
    holdfair.fit_model(rows, label="y", split=(0.5, 0.2), quality="best", out=tmp_path)
    assert max(sizes) == 480
    assert json.loads((tmp_path / "blend.json").read_text())["linear"] > 0.5
