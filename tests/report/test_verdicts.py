import shlex

import numpy as np

import holdfair as hf
from holdfair.core.verdict import Tone
from holdfair.report.comparison import comparison_page
from holdfair.runs.pages.provenance import train_command


def test_a_strict_failure_on_few_rows_is_not_called_harm():
    comparison = hf.compare_predictions([1] * 10, [1] * 10, [1] * 9 + [0], ["a"] * 10)
    failures = comparison.failures(strict=True)
    assert failures
    assert comparison_page("old", "new", comparison, failures, "").verdict.tone is Tone.UNCLEAR


def test_a_comparison_is_no_all_clear_for_two_models_that_find_nothing():
    labels = np.arange(4000) % 2
    comparison = hf.compare_predictions(labels, 0 * labels, 0 * labels, np.arange(4000) < 2000)
    verdict = comparison_page("old", "new", comparison, [], "").verdict
    assert (verdict.tone, verdict.headline[:27]) == (Tone.PROBLEM, "The model 'new' finds none ")


def test_a_runs_command_makes_the_run_again(cli, tables, tmp_path):
    flags = ["--steps", 10, "--guide", "uniform", "--learning-rate", 0.01, "--ignore", "noise"]
    flags += ["--group", "income", "--band", "income=50000", "--rename", "north", "far north"]
    flags += ["--recall", 0.9, "--harm", "miss", "--class-name", 1, "taken on"]
    cli("train", *tables, *flags, "--out", tmp_path / "first")
    first = hf.Run.open(tmp_path / "first")
    _, *words = shlex.split(train_command(first, str(tmp_path / "second")))
    cli(*words)
    second = hf.Run.open(tmp_path / "second")
    assert (second.record.settings, second.metrics) == (first.record.settings, first.metrics)


def test_a_command_has_a_placeholder_only_for_rows_that_came_from_no_file(make_table, tmp_path):
    options = {"label": "hired", "guide": "uniform", "steps": 2, "split": (0.2, 0.2)}
    run = hf.train_model(make_table(100, 0), out=tmp_path / "run", **options)
    assert "train --train TRAIN --split 0.2,0.2 --label hired" in train_command(run, "again")
    assert "came from no file" in (run.folder / "report.html").read_text()
