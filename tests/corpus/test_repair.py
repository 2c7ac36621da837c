"""Junk goes, and no language goes with it."""

import numpy as np
import pandas as pd
import pytest

import holdfair as hf


def chosen(rows, trusted, **options):
    selection = hf.select_text(rows, trusted, **options)
    table = pd.DataFrame(rows)
    return table.assign(kept=table.index.isin(selection.kept)), selection


def good_kept(table):
    return table[table["junk"] == ""].groupby("lang")["kept"].mean()


def junk_kept(table):
    return (table.loc[table["kept"], "junk"] != "").mean()


def test_the_published_method_drops_the_languages_that_the_holdout_lacks(rows, trusted):
    table, selection = chosen(rows, trusted, keep=0.3, group="lang", repair="none")
    assert good_kept(table)["eng"] > 0.7
    assert good_kept(table)[["rus", "zho"]].max() < 0.05
    assert not selection.passed
    assert "'rus'" in selection.verdict.headline


@pytest.mark.parametrize("scorer", ["ngram", "dsir"])
@pytest.mark.parametrize("group", ["lang", ()])
def test_the_repair_keeps_every_language_and_no_junk(rows, trusted, group, scorer):
    table, selection = chosen(rows, trusted, keep=0.5, group=group, scorer=scorer)
    assert table["kept"].sum() == 200
    assert junk_kept(table) < 0.02
    assert good_kept(table).between(0.6, 0.72).all()
    assert selection.passed


def test_a_language_that_hides_in_a_named_group_keeps_its_share(rows, trusted):
    table, _ = chosen([row | {"site": "web"} for row in rows], trusted, keep=0.5, group="site")
    assert good_kept(table).min() > 0.6


def test_clean_text_is_not_doubted_and_is_drawn_by_the_seed(make_rows, trusted):
    rows = make_rows({"eng": 150, "zho": 50})
    first, again, other = (hf.select_text(rows, trusted, keep=0.5, seed=s) for s in (0, 0, 1))
    assert first.to_frame()["sound_rows"].sum() >= 196
    assert first.to_dict() == again.to_dict()
    assert 30 < len(np.intersect1d(first.kept, other.kept)) < 70


def test_more_junk_than_the_budget_drops_is_kept_last_and_reported(make_rows, trusted):
    rows = make_rows({"eng": 200, "rus": 200}, junk=0.7)
    table, selection = chosen(rows, trusted, keep=0.5, group="lang")
    assert (table["kept"].sum(), good_kept(table).min()) == (200, 1)
    assert "look like junk" in selection.verdict.headline
    assert not selection.passed


def test_a_group_that_runs_out_of_sound_rows_is_not_padded_with_junk(make_rows, trusted):
    rows = make_rows({"eng": 200, "rus": 100}, junk={"rus": 0.7})
    table, _ = chosen(rows, trusted, keep=0.5, group="lang")
    assert (table["kept"].sum(), junk_kept(table), good_kept(table)["rus"]) == (150, 0, 1)


def test_a_named_group_that_is_wholly_doubted_stays_until_someone_decides(make_rows, trusted):
    rng = np.random.default_rng(0)
    sums = [
        " ".join(f"{a}+{b}={a + b}" for a, b in rng.integers(99, size=(30, 2))) for _ in range(60)
    ]
    rows = make_rows({"eng": 140}) + [{"text": text, "lang": "sums", "junk": ""} for text in sums]
    table, selection = chosen(rows, trusted, keep=0.5, group="lang")
    assert good_kept(table)["sums"] == 0.5
    assert any("'sums', 0 look sound" in line for line in selection.verdict.affected)
    table, _ = chosen(rows, trusted, keep=0.5, group="lang", target={"eng": 1, "sums": 0})
    assert good_kept(table)["sums"] == 0
    vouching = trusted + [{"text": text, "lang": "sums"} for text in sums[:6]]
    assert chosen(rows, vouching, keep=0.5, group="lang")[1].passed


def test_shuffled_words_are_junk(make_rows, trusted):
    rows, rng = make_rows({"eng": 200, "rus": 200}), np.random.default_rng(0)
    for row in rows[:80]:
        row.update(text=" ".join(rng.permutation(row["text"].split())), junk="words")
    assert junk_kept(chosen(rows, trusted, keep=0.5)[0]) < 0.01


def test_one_of_each_set_of_copies_is_kept(make_rows, trusted):
    rows = make_rows({"eng": 100, "zho": 100})
    copies = [row | {"text": row["text"] + ending} for row in rows[:20] for ending in ("", " Ok.")]
    table, _ = chosen(rows + copies, trusted, keep_rows=195)
    assert table.loc[table["kept"], "id"].is_unique


def test_a_flood_of_near_copies_of_trusted_text_does_not_win(make_rows, trusted):
    flood = [trusted[0] | {"text": f"{trusted[0]['text']} {n}a", "junk": "copy"} for n in range(80)]
    rows = make_rows({"eng": 120}) + flood
    assert junk_kept(chosen(rows, trusted, keep=0.5)[0]) <= 0.01


@pytest.mark.parametrize("scorer", ["ngram", "dsir"])
def test_the_holdout_steers_within_its_own_language(make_rows, scorer):
    wanted = [row | {"lang": "wanted"} for row in make_rows({"eng": 100}, topic=1, seed=2)]
    rows = [row | {"site": "a"} for row in make_rows({"eng": 300, "rus": 100}) + wanted]
    holdout = [row["text"] for row in make_rows({"eng": 120}, topic=1, seed=3)]
    unnamed, _ = chosen(rows, holdout, keep=0.3, scorer=scorer)
    assert 0.6 * 0.3 < good_kept(unnamed)["eng"] < 0.3 < good_kept(unnamed)["wanted"] / 1.5
    table, selection = chosen(rows, holdout, keep=0.3, scorer=scorer, group="site")
    assert good_kept(table)["wanted"] > 0.7
    assert good_kept(table)["rus"] == pytest.approx(0.3, abs=0.03)
    assert any("are favoured" in note for note in selection.notes)


def test_targets_and_token_budgets_are_met(rows, trusted):
    selection = hf.select_text(rows, trusted, keep_tokens=12_000, group="lang", target="equal")
    tokens = [-(-len(rows[row]["text"].encode()) // 4) for row in selection.kept]
    assert 11_700 < sum(tokens) <= 12_000
    by_language = pd.Series(tokens).groupby([rows[row]["lang"] for row in selection.kept]).sum()
    np.testing.assert_allclose(by_language, 3000, atol=250)


def test_a_holdout_without_groups_is_counted_by_likeness(rows, trusted):
    selection = hf.select_text(rows, [row["text"] for row in trusted], keep=0.5, group="lang")
    assert selection.to_frame().set_index("group")["holdout_rows"]["eng"] == 60
    assert any("names no groups" in note for note in selection.notes)


@pytest.mark.parametrize("repair", ["auto", "none"])
@pytest.mark.parametrize("scorer", ["ngram", "dsir"])
@pytest.mark.parametrize("texts", [["a"], ["same"] * 30, ["1", "\x00", "😀", "é" * 30_000]])
def test_tiny_and_odd_corpora_are_selected_from(texts, scorer, repair):
    selection = hf.select_text(texts, ["b"], keep=1, scorer=scorer, repair=repair)
    assert selection.kept.tolist() == list(range(len(texts)))
