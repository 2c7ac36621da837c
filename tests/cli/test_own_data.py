"""From one messy file to predictions, with flags alone."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import holdfair as hf

QUICK = ["--steps", 40, "--repair", "none"]


@pytest.fixture
def staff(tmp_path, make_table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_table(600, seed=0).assign(who=[f"p{row:03}" for row in range(600)])
    table.to_csv("staff.csv", index=False)
    return table


DATA = ["--train", "staff.csv", "--split", "--label", "hired", "--group", "region", "--id", "who"]


def test_one_file_is_split_alike_by_every_command_and_outputs_carry_its_ids(cli, staff):
    cli("audit", *DATA, "--check", "--out", "audit")
    cli("repair", *DATA, *QUICK, "--out", "repaired")
    cli("score", *DATA, *QUICK, "--out", "scores.csv")
    cli("train", *DATA, *QUICK, "--reference", "repaired", "--out", "run")
    cli("predict", "run", "staff.csv", "--out", "all.csv")
    split = pd.read_csv("run/split.csv")
    assert split.equals(pd.read_csv("audit/split.csv")) and split.equals(
        pd.read_csv("repaired/split.csv")
    )
    for frame, rows in [
        (pd.read_csv("scores.csv"), split.query("split == 'train'")),
        (pd.read_parquet("run/picks.parquet"), split.query("split == 'train'")),
        (pd.read_parquet("run/predictions.parquet"), split.query("split == 'test'")),
        (pd.read_csv("all.csv"), split),
    ]:
        assert frame["row"].tolist() == rows["row"].tolist()
        assert frame["who"].tolist() == staff["who"][frame["row"]].tolist()
    tested = pd.read_parquet("run/predictions.parquet")
    assert tested["label"].astype(int).tolist() == staff["hired"][tested["row"]].tolist()

    unseen = staff[:3].drop(columns=["who", "hired"]).assign(sector="mine")
    assert list(hf.predict("run", unseen))[:2] == ["row", "prediction"]


@pytest.mark.charts
def test_python_gives_what_the_command_does(cli, staff, tmp_path):
    cli("train", *DATA, *QUICK, "--out", "command", "--tensorboard", "events")
    run = hf.train_model(
        staff,
        out="python",
        split=True,
        label="hired",
        group="region",
        id="who",
        steps=40,
        repair="none",
    )
    assert json.loads(run.to_json()) == hf.Run.open("command").to_dict()
    assert run.to_frame()["group"].tolist() == ["north", "south"]
    events = EventAccumulator("events").Reload()
    assert events.Scalars("test/tpr/region/north")[0].value == pytest.approx(
        run.to_frame()["tpr"][0]
    )
    assert [event.step for event in events.Scalars("pick_share/region/south")] == [*range(2, 41, 2)]
    with pytest.raises(hf.HoldfairError, match="stepz"):
        hf.train_model(staff, out="other", split=True, label="hired", stepz=3)


def test_a_settings_file_gives_flags_and_the_command_line_wins(cli, staff, tmp_path, monkeypatch):
    (tmp_path / "holdfair.toml").write_text(
        'train = "staff.csv"\nsplit = [0.2, 0.1]\nlabel = "hired"\ngroup = "income"\nid = "who"\n'
        'steps = 5\nlearning_rate = 0.01\nrepair = "none"\ngroup-inputs = true\n'
        'band = { income = [50000] }\nrename = { "1" = "true", "0" = "false" }\n'
    )
    monkeypatch.chdir(tmp_path.parent)
    config = ["--config", tmp_path / "holdfair.toml"]
    assert json.loads(cli("audit", *config, "--json").stdout)["holdout_rows"] == 120
    cli("train", *config, "--steps", 7, "--out", tmp_path / "run")
    assert "under 50000" in cli("compare", tmp_path / "run", tmp_path / "run", *config).stdout
    record = hf.Run.open(tmp_path / "run").record
    assert (record.settings.steps, record.settings.learning_rate) == (7, 0.01)
    assert record.encoding.classes == ("false", "true")
    assert set(record.counts["income"]["test"]) == {"under 50000", "50000 and over"}
    for line, cause in {
        "stepz = 1": "Did you mean 'steps'",
        "steps = 2.5": "'2.5'",
        "a": "TOML",
    }.items():
        (tmp_path / "bad.toml").write_text(line)
        assert (
            cause
            in cli("train", "--config", tmp_path / "bad.toml", *DATA, "--out", "x", status=2).stderr
        )


def test_text_is_learned_offline(tmp_path):
    words = np.random.default_rng(0).choice(["grim", "glad", "sad", "merry"], 300)
    rows = pd.DataFrame({"note": [f"A {word} day, no. {n}" for n, word in enumerate(words)]})
    rows["good"] = np.isin(words, ["glad", "merry"])
    run = hf.train_model(
        rows, out=tmp_path, split=True, label="good", text="note", steps=30, repair="none"
    )
    assert hf.predict(run, pd.DataFrame({"note": ["GLAD!", "so grim"]}))["prediction"].tolist() == [
        True,
        False,
    ]


def test_losses_from_elsewhere_guide_a_run(staff):
    losses = np.where(staff["region"] == "north", 50.0, 0.0)
    hf.Reference.from_losses(pd.Series(losses)).save("losses.parquet")
    options = {"label": "hired", "id": "who", "steps": 5, "reference": "losses.parquet"}
    hf.train_model(staff, staff[:50], out="run", **options)
    assert pd.read_parquet("run/picks.parquet")["picks"][losses > 0].sum() == 0
    hf.Reference.from_losses(losses[::-1]).save("losses.parquet")
    with pytest.raises(hf.HoldfairError, match="its reference is"):
        hf.train_model(staff, staff[:50], out="run", **options)
    with pytest.raises(hf.HoldfairError, match="600 rows, and there are 500"):
        hf.train_model(staff[:500], staff[500:], out="other", **options)
    with pytest.raises(hf.HoldfairError, match="one number for each"):
        hf.Reference.from_losses(np.ones((3, 2)))


def test_names_stay_text_in_notebooks(staff):
    staff["region"] = staff["region"].replace("north", "<script>")
    results = [
        hf.group_metrics("hired", "hired", "region", data=staff),
        hf.compare_predictions("hired", "hired", "hired", "region", data=staff),
        hf.audit_holdout(staff, staff.query("region == 'south'"), group="region", id="who"),
        hf.plan_holdout(staff, budget=10, group="region"),
    ]
    for result in results:
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
        assert json.loads(result.to_json()) == json.loads(json.dumps(result.to_dict()))


@pytest.mark.parametrize(
    ("module", "flags", "extra"),
    [
        ("openpyxl", ["--target", "rows.xlsx"], "excel"),
        ("torch.utils.tensorboard", ["--tensorboard", "events"], "tensorboard"),
        ("transformers", ["--text", "sector", "--encoder", "some/encoder"], "encoders"),
    ],
)
def test_a_missing_extra_is_named(cli, staff, tmp_path, monkeypatch, module, flags, extra):
    (tmp_path / "rows.xlsx").touch()
    monkeypatch.setitem(sys.modules, module, None)
    assert f"'.[{extra}]'" in cli("train", *DATA, *flags, "--out", "run", status=2).stderr


def test_help_and_completion_load_nothing_heavy():
    script = (
        "import sys; from holdfair.cli import main\n"
        "try: main(prog_name='holdfair')\n"
        "finally: assert not {'numpy', 'pandas', 'torch'} & set(sys.modules)"
    )
    asked = {
        "_HOLDFAIR_COMPLETE": "bash_complete",
        "COMP_WORDS": "holdfair train --gro",
        "COMP_CWORD": "2",
    }
    for words, variables, printed in [
        (["--help"], {}, "compare"),
        (["--version"], {}, "version"),
        ([], asked, "--group-inputs"),
    ]:
        command = [sys.executable, "-c", script, *words]
        assert printed in subprocess.check_output(command, env=variables, text=True)
