"""Which columns become inputs, and the warnings about them."""

import numpy as np
import pandas as pd
import pytest

import holdfair as hf


def people(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "kilos": rng.normal(70, 12, rows),
            "percent": rng.uniform(0, 100, rows),
            "claims": rng.lognormal(5, 2, rows) * (rng.random(rows) < 0.2),
            "rare": 1 * (rng.random(rows) < 0.03),
        }
    )
    return table.assign(y=1 * (table["a"] > rng.normal(0, 0.5, rows)))


def trained(table, out, **options):
    options = {"model": "linear", "guide": "uniform", "split": True, **options}
    return hf.train_model(table, label="y", out=out, **options)


def test_text_is_an_input_beside_the_other_columns(tmp_path):
    table = people(400, 0).assign(notes=np.tile(["seen today", "to call back"], 200))
    both = trained(table, tmp_path / "both", text="notes")
    alone = trained(table, tmp_path / "alone", text="notes", inputs="notes")
    assert both.metrics["accuracy"]["value"] > 0.75 > alone.metrics["accuracy"]["value"]
    assert [column.name for column in alone.record.encoding.columns] == ["notes"]


@pytest.mark.parametrize("kind", ["date", "late date", "name", "text"])
def test_a_column_that_gives_the_label_away_is_named(tmp_path, caplog, kind):
    table = people(300, 0)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(table.index + 900 * table["y"], "D")
    values = days.dt.strftime("%Y-%m-%d") if "date" in kind else "by " + table["a"].astype(str)
    table["started"] = values if kind == "late date" else values.where(table["y"] == 1)
    trained(table, tmp_path, text="started" if kind == "text" else None)
    assert "'started' alone predicts the label" in caplog.text
    assert caplog.text.count("alone predicts") == 1


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(people(1000, 0), tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(
    ("name", "factor"), [("a", 1000), ("kilos", 2.2), ("percent", 0.01), ("claims", 100)]
)
def test_a_column_in_other_units_is_named(run, caplog, name, factor):
    later = people(200, 1)
    hf.predict(run, later.assign(**{name: later[name] * factor}))
    assert f"{name!r} may be in other units" in caplog.text
    assert caplog.text.count("other units") == 1


def test_like_rows_and_one_odd_row_get_no_warning(run, caplog):
    for seed in range(1, 21):
        hf.predict(run, people(25 * seed, seed))
    hf.predict(run, people(1, 1).assign(kilos=7000))
    hf.predict(run, people(100, 1).assign(kilos=[7000, *np.linspace(50, 90, 99)]))
    assert "other units" not in caplog.text
