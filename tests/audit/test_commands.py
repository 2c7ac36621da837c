import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from holdfair.audit import audit_counts
from holdfair.audit.page import audit_page
from holdfair.metrics.estimates import Estimate

pytestmark = pytest.mark.charts


def skew(tmp_path, keep):
    holdout = pd.read_csv(tmp_path / "holdout.csv")
    holdout.query(keep).to_csv(tmp_path / "holdout.csv", index=False)


def test_a_sound_holdout_passes_the_gate_without_torch(tables):
    program = "import sys; sys.modules['torch'] = None; from holdfair.cli import main; main()"
    command = [sys.executable, "-c", program, "audit", *tables, "--check", "--json"]
    audit = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (audit["shared_rows"], audit["findings"]) == (0, [])
    assert [(g["group"], g["status"], g["forecast"]) for g in audit["groups"]] == [
        ("north", "ok", None),
        ("south", "ok", None),
    ]


def test_only_check_turns_a_finding_into_status_3(cli, tables, tmp_path):
    skew(tmp_path, "region == 'north'")
    assert "0 rows of region 'south'" in cli("audit", *tables).stdout
    assert not json.loads(cli("audit", *tables, "--check", "--json", status=3).stdout)["passed"]
    (tmp_path / "t.json").write_text('{"north": 1, "south": -1}')
    assert "0 or more" in cli("audit", *tables, "--target", tmp_path / "t.json", status=2).stderr


def test_regions_of_a_table_show_its_rows(cli, tables, tmp_path):
    skew(tmp_path, "income > 50000")
    cli("audit", *tables[:4], "--regions", "--check", "--out", tmp_path / "out", status=3)
    first = json.loads((tmp_path / "out/audit.json").read_text())["regions"][0]
    incomes = pd.read_csv(tmp_path / "train.csv").income[first["examples"]]
    assert incomes.median() < 50_000
    assert f">{incomes.iloc[0]}</td>" in (tmp_path / "out/report.html").read_text()


def test_images_are_matched_by_pixels_and_regions_show_them(
    cli, tmp_path, write_images, make_bars, monkeypatch
):
    def bar_features(split, encoder, recipe):
        brightest = [split.inputs().mean(axis=axis).max(axis=1) for axis in (1, 2)]
        return replace(split, source=np.hstack(brightest))

    monkeypatch.setattr("holdfair.model.encoders.features.embedded", bar_features)
    (train, directions), (holdout, _) = make_bars(150, 150, 0), make_bars(150, 0, 1)
    holdout[:2] = train[directions == "across"][:2]
    flags = ["--train", write_images(tmp_path / "a.parquet", train, n=range(300))]
    flags += ["--holdout", write_images(tmp_path / "b.parquet", holdout, n=range(150))]
    audit = json.loads(
        cli("audit", *flags, "--regions", "--json", "--out", tmp_path / "out").stdout
    )
    assert audit["shared_rows"] == 2
    assert set(directions[audit["regions"][0]["examples"]]) == {"down"}
    assert 'alt="Region 1' in (tmp_path / "out/report.html").read_text()


def test_the_report_shows_a_forecast():
    groups = np.repeat(["a", "b"], 20)
    changes = {"group": {"b": Estimate(-0.2, -0.3, -0.1)}}
    audit = audit_counts(groups, groups).with_forecast(changes, "From a probe.")
    page = audit_page(audit.to_dict(), None, "holdfair audit")
    (by_group,) = page.sections
    assert "'b' is forecast to fall 20.0 points" in page.verdict.affected[0]
    assert by_group.findings == ["From a probe."]
    assert [row[-1] for row in by_group.evidence[1].rows] == ["-20.0 (-30.0 to -10.0)", "n/a"]


def test_plan_writes_the_rows_that_mend_a_holdout_and_never_replaces_an_input(
    cli, tables, tmp_path
):
    skew(tmp_path, "region == 'north'")
    flags = ["plan", *tables, "--pool", tmp_path / "test.csv", "--budget", 30, "--out"]
    cli(*flags, tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert list(pd.read_csv(tmp_path / "test.csv").region[rows.row]) == ["south"] * 30
    assert "is an input" in cli(*flags, tmp_path / "test.csv", status=2).stderr
