"""The public data sets as published, with flags alone."""

import json

import pandas as pd
import pytest

ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours,country,income"
)
# The files to train on and to predict, the flags, and an accuracy that a short run must reach.
CASES = {
    "adult": (
        "adult/adult.data",
        "adult/adult.test",
        f"--columns {ADULT} --label income --positive >50K --group sex --group race",
        0.82,
    ),
    "bank": (
        "bank/bank-full.csv",
        "bank/bank-full.csv",
        "--label y --positive yes --group age --band age=30,60 --group-inputs",
        0.885,
    ),
    "hatecheck": (
        "hatecheck/test_suite_cases.csv",
        "hatecheck/test_suite_cases.csv",
        "--text test_case --inputs test_case "
        "--label label_gold --positive hateful --group target_ident "
        "--entity templ_id --id case_id",
        0.6,
    ),
    "fairface": (
        "fairface32/fairface_label_val.csv",
        "fairface32/fairface_label_val.csv",
        "--label gender --positive Female --group race --id file",
        0.6,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_audit_repair_train_predict_and_report(cli, real_data, tmp_path, name):
    train, new, flags, least = CASES[name]
    data, run = ["--train", real_data / train, "--split", *flags.split()], tmp_path / "run"
    assert json.loads(cli("audit", *data, "--json").stdout)["groups"]
    cli("repair", *data, "--reference-steps", 100, "--out", tmp_path / "repaired")
    cli("train", *data, "--steps", 200, "--reference", tmp_path / "repaired", "--out", run)
    cli("predict", run, real_data / new, "--out", tmp_path / "new.csv")
    assert "Repair: " in cli("report", run).stdout
    assert json.loads((run / "metrics.json").read_text())["accuracy"]["value"] > least
    assert pd.read_csv(tmp_path / "new.csv")["prediction"].nunique() == 2
