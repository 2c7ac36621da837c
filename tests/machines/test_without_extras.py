"""What a plain `pip install .` can do, and what it says about the rest.

`make test-light` makes such an environment, and names it in HOLDFAIR_LIGHT. Otherwise this
environment stands in, with the extras' packages hidden.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair
from holdfair.cli import main
from holdfair.extras import naming_extras

LIGHT = os.environ.get("HOLDFAIR_LIGHT")
HIDE = """
import importlib.machinery, sys

class Hiding(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        hidden = "torch transformers diffusers lightning trl sentence_transformers"
        return None if name in hidden.split() else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Hiding
"""
COMMANDS = """
import json, sys
from click.testing import CliRunner
from holdfair.cli import main

done = [CliRunner().invoke(main, line, catch_exceptions=False) for line in sys.argv[1:]]
print(json.dumps([(each.exit_code, each.stdout, each.stderr) for each in done]))
"""
DATA = "--train train.csv --holdout holdout.csv --label hired --group region"


@pytest.fixture
def python(tmp_path):
    """Run a program in `tmp_path`, without the extras."""

    def run(program, *words):
        command = [sys.executable, "-c", HIDE + program]
        if LIGHT:  # isolated, so that only what was installed there is found
            command = [Path(LIGHT).absolute() / "bin/python", "-I", "-c", program]
        done = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def commands(python):
    """Run commands, require their exit status, and give what each printed."""

    def run(*lines, status=0):
        results = json.loads(python(COMMANDS, *lines))
        for line, (code, _, error) in zip(lines, results, strict=True):
            assert code == status, f"{line}\n{error}"
        return [error if status else output for _, output, error in results]

    return run


@pytest.fixture
def files(tmp_path, make_table):
    for seed, (name, rows) in enumerate({"train": 400, "holdout": 150, "test": 200}.items()):
        table = make_table(rows, seed).assign(pid=np.arange(rows) + 1000 * seed)
        verdicts = table.hired.map({0: "a weak start", 1: "strong work"})
        table["note"] = "The " + table.sector + " saw " + verdicts + " from " + table.pid.map(str)
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        table.to_json(tmp_path / f"{name}.jsonl", orient="records", lines=True)


@pytest.mark.skipif(not LIGHT, reason="run `make test-light`")
def test_the_environment_has_no_torch_and_is_under_800_megabytes(python):
    assert python("import importlib.util as u; print(u.find_spec('torch'))") == "None\n"
    assert sum(path.lstat().st_size for path in Path(LIGHT).rglob("*")) < 800e6


@pytest.mark.parametrize("inputs", ["--ignore note", "--text note"])
def test_the_commands_on_labels_work(commands, files, tmp_path, inputs):
    data = f"{DATA} --id pid {inputs}"
    *_, labels, audit = commands(
        f"fit {data} --test test.csv --out run",
        "predict run test.csv --out predicted.csv",
        f"plan --recheck {data} --budget 30 --out checks.csv",
        f"labels {data} --json",
        f"audit {data} --json",
    )
    predicted, test = (pd.read_csv(tmp_path / name) for name in ("predicted.csv", "test.csv"))
    assert (predicted.prediction == test.hired).mean() > 0.9
    assert (tmp_path / "run/report.html").exists()
    assert len(pd.read_csv(tmp_path / "checks.csv")) == 30
    assert all(len(json.loads(each)["groups"]) == 2 for each in (labels, audit))


def test_measuring_planning_and_selecting_work(commands, files, tmp_path):
    measured, *_ = commands(
        "metrics test.csv --label hired --prediction hired --group region --json",
        "plan --pool train.csv --group region --budget 30 --out chosen.csv",
        "select --train train.jsonl --holdout holdout.jsonl --text note --keep-rows 50 "
        "--workers 1 --out kept.jsonl",
    )
    assert json.loads(measured)["accuracy"]["value"] == 1
    assert len(pd.read_csv(tmp_path / "chosen.csv")) == 30
    assert len((tmp_path / "kept.jsonl").read_text().splitlines()) == 50


def test_an_estimator_needs_no_extra(python):
    program = """
import numpy as np, holdfair
from sklearn.linear_model import LogisticRegression

X = np.random.default_rng(0).normal(size=(600, 2))
true = (X[:, 0] > 0).astype(int)
given = np.where(X[:, 1] > 0.5, 0, true)
sets = (X[:400], given[:400]), (X[400:], true[400:])
corrected = holdfair.fit_labels(LogisticRegression(), *sets).values.argmax(axis=1)
assert (corrected == true[:400]).mean() > (given == true)[:400].mean() + 0.05
for options in {}, {"repair": "auto"}, {"repair": "cross-fit"}, {"repair": "quotas"}:
    losses = holdfair.fit_reference(LogisticRegression(), *sets, **options).values
    assert losses[(given != true)[:400]].mean() > losses[(given == true)[:400]].mean()
assert holdfair.fit_reference(LogisticRegression(), *sets, by_group=True).values.shape == (400, 2)
"""
    python(program)


def test_joining_a_ray_cluster_to_select_text_needs_no_torch(python):
    program = "import sys, holdfair.study.ray_engine; print('torch' in sys.modules)"
    assert python(program).strip() == "False"


@pytest.mark.slow
def test_the_demo_runs_its_part_on_labels_and_says_how_to_get_the_rest(commands):
    (said,) = commands("demo")
    assert "Labels that are wrong by a rule" in said
    assert "pip install '.[torch]'" in said


def test_a_command_names_its_extra_before_it_reads_or_writes(commands, tmp_path):
    """None of these files exists, so reading one would give another error."""
    select = "select --train a.jsonl --holdout b.jsonl --keep 0.5"
    extras = {
        f"train {DATA} --out run": "torch",
        f"train {DATA} --model unet --out run": "diffusers",
        f"train {DATA} --model trees --reference-model mlp --out run": "torch",
        f"score {DATA} --out scores.csv": "torch",
        f"repair {DATA} --out run": "torch",
        f"fit {DATA} --model mlp --out run": "torch",
        f"fit {DATA} --text note --encoder some/encoder --out run": "encoders",
        f"audit {DATA} --forecast --out run": "torch",
        f"{select} --scorer some/model": "transformers",
        f"{select} --tokenizer some/model": "transformers",
        "sample run --count 1 --out images": "diffusers",
        "study demo --out study": "torch",
        "study faces-quick --data faces --out study": "diffusers",
    }
    for said, extra in zip(commands(*extras, status=2), extras.values(), strict=True):
        assert f"pip install '.[{extra}]'" in said
    assert not list(tmp_path.iterdir())


def test_images_inside_a_table_name_the_extra_and_leave_nothing(
    commands, tmp_path, write_images, make_bars
):
    images, directions = make_bars(40, 40, 0)
    write_images(tmp_path / "bars.parquet", images, way=directions)
    (said,) = commands("fit --train bars.parquet --split --label way --out run", status=2)
    assert "pip install '.[torch]'" in said
    assert not (tmp_path / "run").exists()


def test_every_command_has_help(commands):
    lines = [f"{name} --help" for name in ["", *main.commands]]
    assert all("Usage:" in said for said in commands(*lines))


def test_every_name_imports_and_one_that_needs_an_extra_says_so_when_used(python):
    program = """
import importlib, pydoc
import holdfair
from holdfair import *

assert set(dir(holdfair)) >= set(holdfair.__all__) and pydoc.render_doc(holdfair)
assert group_metrics([0, 1], [0, 1], ["a", "b"]).accuracy.value == 1
for use in (
    "RhoLoss([1.0])", "class Own(Guide): ...", "Holdout.of", "train_model('a.csv', out='run')",
    "select_text('a.jsonl', 'b.jsonl', keep=0.5, scorer='some/model')",
    *(f"import holdfair.integrations.{each}" for each in ADAPTERS),
):
    try:
        exec(use)
    except HoldfairError as error:
        print(str(error).rpartition(".[")[2].partition("]")[0])
"""
    adapters = ["diffusers", "lightning", "transformers", "trl"]
    named = python(f"ADAPTERS = {adapters}{program}").split()
    assert named == ["torch"] * 4 + ["transformers", *adapters]


def test_an_import_that_fails_for_another_cause_is_not_blamed_on_an_extra():
    for module in "absent_from_everywhere", "torch.absent":
        with pytest.raises(ModuleNotFoundError, match=module), naming_extras("This"):
            __import__(module)


def test_a_public_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(holdfair.group_metrics)) is holdfair.group_metrics
