"""Each example runs, and does what it says."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import holdfair

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))

    return run


def shares(guide):
    return guide.tally.by_group().set_index("group")["pick_share"]


def test_the_plain_loop_learns(run):
    assert run("plain_loop")["metrics"].accuracy.value > 0.92


def test_the_corrected_loop_finds_the_mislabelled_digit(run):
    assert run("corrected_labels")["recall"] > 0.75


def test_the_lightning_module_learns(run):
    assert run("lightning_module")["trainer"].callback_metrics["val/accuracy"] > 0.9


def test_the_text_classifier_learns(run, tiny_models):
    trainer = run("trainer_classifier", tiny_models["bert"], 0.003)["trainer"]
    assert trainer.state.log_history[-1]["eval_accuracy"] > 0.9


def test_the_language_model_passes_over_junk(run, tiny_models):
    assert shares(run("trainer_language_model", tiny_models["gpt2"], 0.01)["guide"])["junk"] < 0.1


def test_selecting_tokens_in_trl_passes_over_junk(run, tiny_models, monkeypatch):
    pytest.importorskip("trl")
    monkeypatch.setenv("CI", "1")  # or TRL reports each trainer to its makers
    kept = run("sft_tokens", tiny_models["gpt2"], 0.01)["guide"].tally.by_row().reshape(-1, 4)
    assert kept[:, 0].mean() < kept[:, 1:].mean() / 2


def test_the_diffusion_loop_weighs_up_the_rare_digit(run):
    names = run("diffusers_loop", 1)
    weights = holdfair.fit_weights(names["train"], names["holdout"]).values
    implied = np.average(names["train"][1], weights=weights)
    assert shares(names["guide"])["1"] == pytest.approx(implied, abs=1e-4)
    # Without labels, the weights estimate the share of ones from 100 holdout rows. That has a
    # standard error of sqrt(0.5 * 0.5 / 100) = 0.05, and the bound is two of them.
    assert implied == pytest.approx(0.5, abs=0.1)
    assert list(Path("runs/diffusion").glob("events.*"))


def test_sample_weights_help_the_scarce_group_in_both_libraries(run):
    names = run("sample_weights")
    old = names["comparison"].to_frame().query("group == 'old' and rate == 'tpr'").iloc[0]
    assert old["low"] > 0.05

    xgboost = pytest.importorskip("xgboost")
    train, test, inputs = names["train"], names["test"].query("age == 'old'"), names["inputs"]
    plain, weighted = (
        xgboost.XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1)
        .fit(train[inputs], train["repaid"], sample_weight=weights)
        .score(test[inputs], test["repaid"])
        for weights in (None, names["weights"].sample_weight())
    )
    assert weighted > plain + 0.05
