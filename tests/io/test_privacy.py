"""A marker in each cell shows up only in the outputs that the manual says hold that column."""

import re
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.core.settings import Settings
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.model import columns
from holdfair.model.encoding import Encoding

MANUAL = Path(__file__).parents[2] / "docs/reference/outputs.md"
ROWS = 300


def marked():
    """Each person has three rows, which share an email address and a salary."""
    rng, person = np.random.default_rng(0), np.arange(ROWS) // 3
    salary = (rng.permutation(ROWS) ** 2 * 13 + 7_000_001 + rng.integers(0, 9, ROWS))[person]
    return pd.DataFrame(
        {
            "id": [f"idmark{n}x" for n in range(ROWS)],
            "person": [f"personmark{n}x" for n in person],
            "email": [f"emailmark{n}x@example.org" for n in person],
            "note": [f"seen by notemark{n}x" for n in range(ROWS)],
            "salary": salary,
            "city": rng.choice(["Lyon", "Nice"], ROWS),
            "sex": rng.choice(["f", "m"], ROWS),
            "y": 1 * (salary + rng.normal(0, 2e5, ROWS) > 7_300_000),
        }
    )


def revealed(path, table):
    """The kinds of cell that a file holds."""
    if path.suffix == ".parquet":
        text = pd.read_parquet(path).to_csv() + path.read_bytes().decode("latin-1")
    else:
        text = path.read_bytes().decode("latin-1")
    numbers = set(map(int, re.findall(r"(?<![\w.])\d{7}(?=(?:\.0)?(?![\w.]))", text)))
    has_input = re.search("(person|email|note)mark", text) or numbers & set(table["salary"])
    return {kind for kind, found in {"ids": "idmark" in text, "inputs": has_input}.items() if found}


def allowed():
    """From the manual's table: each output's pattern, and the kinds of cell that it holds."""
    rows = [line.split("|")[1:-1] for line in MANUAL.read_text().splitlines() if line[:1] == "|"]
    header = [name.strip() for name in rows[0]]
    return {
        name: {kind for kind, cell in zip(header, row, strict=True) if cell.strip() == "yes"}
        for row in rows[2:]
        for name in re.findall("`(.*?)`", row[0])
    }


def test_each_output_holds_only_what_the_manual_says(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = marked()
    table[:210].to_csv("train.csv", index=False)
    table[210:].to_csv("holdout.csv", index=False)
    data = "--train train.csv --label y --group sex --id id --entity person"
    held = f"{data} --holdout holdout.csv"
    for command in [
        f"fit {held} --out out/trees",
        f"fit {held} --text note --out out/linear",
        f"train {data} --split --steps 3 --repair none --out out/network",
        f"repair {held} --model linear --out out/repaired",
        f"audit {data} --split --out out/audited",
        "compare out/trees out/linear --out out/compared",
        "metrics train.csv --label y --prediction y --entity person --out out/measured",
        f"labels {held} --model linear --out out/labels.csv",
        f"score {held} --model linear --out out/score.csv",
        f"plan --recheck --budget 30 {data} --out out/plan.csv",
        "predict out/trees train.csv --out out/predict.csv",
    ]:
        cli(*command.split())
    stated, seen = allowed(), set()
    for path in filter(Path.is_file, Path("out").rglob("*")):
        name = f"{path.stem} --out" if path.parent.name == "out" else path.name
        name = ".holdfair" if path.parent.name == ".holdfair" else name
        patterns = [each for each in stated if fnmatch(name, each)]
        assert len(patterns) == 1, f"The manual must have one row for {path}"
        (pattern,) = patterns
        found = revealed(path, table)
        assert found <= stated[pattern], path
        seen |= found
    assert "ids" in seen and revealed(Path("train.csv"), table) == {"ids", "inputs"}
    assert "Lyon" in Path("out/trees/run.json").read_text()


def fitted(table, **layout):
    rows = as_rows(table.assign(y=np.arange(len(table)) % 2), "train", layout=Layout.of(layout))
    return Encoding.fit(rows, "y", (), Settings()).columns[0]


@pytest.mark.parametrize("spread", [0.1, 3], ids=["even", "heavy tail"])
def test_no_edge_bound_or_centre_is_one_persons_value(monkeypatch, spread):
    monkeypatch.setattr(columns, "_FEWEST_ROWS_FOR_PIECES", 0)
    values = np.random.default_rng(0).lognormal(0, spread, 161)  # each quantile falls on a row
    column = fitted(pd.DataFrame({"x": values}))
    assert len(column.edges) == 17 and bool(column.squashed) == (spread == 3)
    assert not {*column.edges, *column.bounds, column.mean} & set(values)


def test_a_value_is_stored_once_three_people_share_it():
    table = pd.DataFrame({"x": list("aaabbcddd"), "who": [1, 2, 3, 4, 5, 6, 7, 7, 8]})
    assert fitted(table, ignore="who").categories == ("a", "d")
    assert fitted(table, entity="who").categories == ("a",)
    assert fitted(pd.DataFrame({"x": [0, 0, 0, 4, 5, 9]})).bounds == (0, 6)
    assert fitted(pd.DataFrame({"x": [None, None, None, 91_234.0]})).mean == 0


@pytest.mark.parametrize("model", ["trees", "linear", "mlp"])
def test_a_table_of_nothing_but_rare_values_still_trains(tmp_path, model):
    table = marked()[["note", "y"]]
    options = {"label": "y", "guide": "uniform", "model": model, "steps": 2}
    run = hf.train_model(table, test=table, out=tmp_path, **options)
    assert hf.predict(run, table)["confidence"].nunique() == 1
