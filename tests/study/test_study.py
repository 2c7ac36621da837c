import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from holdfair import HoldfairError
from holdfair.io.rows import Rows
from holdfair.study.grid import Arm, Grid, Study
from holdfair.study.plan import Source, plan, read_source
from holdfair.study.recipe import Data, load_recipe
from holdfair.study.runner import run_recipe

SHORT = ["--set", "settings.steps=15", "--set", "seeds=[0]"]


@pytest.fixture(scope="module")
def cifar_plan():
    """The real grid, planned on a table with CIFAR-100's class structure."""
    fine = np.arange(50_000) % 100
    table = pd.DataFrame({"x": np.arange(50_000), "fine_label": fine, "coarse_label": fine // 5})
    recipe = load_recipe("cifar-paper", ["settings.model='mlp'", "seeds=[0, 1]"])
    jobs, _ = plan(recipe, lambda _: Source(Rows("pool", table), Rows("test", table[:1000])))
    return jobs


def job_of(jobs, experiment, train, holdout, seed=0):
    arm = Arm(experiment, train, holdout, "rho-loss")
    return next(job for trial, job in jobs.items() if (trial.arm, trial.seed) == (arm, seed))


def test_the_grid_is_whole_and_each_arm_has_its_run(cifar_plan):
    assert len(cifar_plan) == 2 * 2 * 3 * 4
    assert len({trial.run for trial in cifar_plan}) == len(cifar_plan)


def test_holdouts_are_of_equal_size_and_apart_from_the_training_rows(cifar_plan):
    for job in cifar_plan.values():
        if job.holdout:
            assert len(job.holdout) == 5000
            assert not np.isin(job.holdout.ids, job.train.ids).any()


def test_arms_share_training_rows_and_seeds_make_other_groups_rare(cifar_plan):
    balanced, skewed = (job_of(cifar_plan, "coarse", "balanced", h) for h in ("balanced", "100:1"))
    assert balanced.train.ids.tolist() == skewed.train.ids.tolist()
    assert set(np.bincount(balanced.holdout.ids % 100)) == {50}
    counts = skewed.holdout.groups["coarse_label"].value_counts()
    assert (counts.iloc[0], counts.iloc[-1]) == (1085, 11)
    other = job_of(cifar_plan, "coarse", "balanced", "100:1", seed=1).holdout
    assert list(other.groups["coarse_label"].value_counts().index) != list(counts.index)


def test_fine_skew_leaves_the_coarse_classes_balanced(cifar_plan):
    holdout = job_of(cifar_plan, "fine", "balanced", "100:1").holdout
    assert set(np.bincount(holdout.labels)) <= {249, 250, 251}
    assert holdout.groups["fine_label"].value_counts().iloc[[0, -1]].tolist() == [172, 2]


@pytest.mark.slow
@pytest.mark.charts
def test_the_demo_shows_the_harm_and_its_repair(cli, tmp_path):
    summary = " ".join(cli("demo", "--out", tmp_path / "demo").stdout.split())
    assert "the recall for digit '3', '5' and '8' fell" in summary
    grid = Grid.of(Study.open(tmp_path / "demo/holdouts"), "digits")
    uniform, balanced, skewed, repaired = grid.runs
    assert grid.change(uniform, balanced, "accuracy").low > 0
    assert grid.change(balanced, skewed, "max_fnr").low > 0.3
    assert grid.change(skewed, repaired, "max_fnr").high < -0.3

    accuracies = [run.metrics["accuracy"]["value"] for run in grid.runs[skewed].values()]
    assert f"{100 * np.mean(accuracies):.1f} ± {100 * pd.Series(accuracies).sem():.1f}" in summary


@pytest.mark.charts
@pytest.mark.slow
def test_a_rerun_does_only_what_is_missing(cli, tmp_path):
    cli("study", "demo", *SHORT, "--out", tmp_path)
    lost, *kept = sorted((tmp_path / "runs").iterdir())
    weights, records = (
        (lost / "model.safetensors").read_bytes(),
        [(k / "run.json").read_text() for k in kept],
    )
    shutil.rmtree(lost)
    assert "1 run still to do" in cli("report", tmp_path).stdout
    assert "4 runs, 3 of them finished" in cli("study", "demo", *SHORT, "--out", tmp_path).stderr
    assert (lost / "model.safetensors").read_bytes() == weights
    assert [(k / "run.json").read_text() for k in kept] == records

    more = cli("study", "demo", *SHORT, "--set", "seeds=[0, 1]", "--workers", 2, "--out", tmp_path)
    assert "8 runs, 4 of them finished" in more.stderr
    assert len(list(tmp_path.glob("runs/*/run.json"))) == 8
    assert "steps is 15, not 300" in cli("study", "demo", "--out", tmp_path, status=2).stderr
    assert json.loads((tmp_path / "study.json").read_text())["recipe"]["settings"]["steps"] == 15


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("data.holdout_rows=600", "rows of '0', and the pool has"),
        ("data.holdout_row=5", "holdout_row"),
        ("data.label_noise='0.2'", "label_noise"),
        ("settings.model=cnn", "text needs quotes"),
        ("settings.seed=3", "`seeds`"),
        ("seeds=[]", "one or more"),
        ("experiments.digits.skew='digits'", "Did you mean 'digit'"),
        ("experiments.digits.guides=['rho']", "Unknown guide"),
        ("experiments.digits.holdout.skewed=0.5", "must be 1 or more"),
    ],
)
def test_a_bad_recipe_is_refused_before_anything_is_written(cli, tmp_path, override, cause):
    result = cli("study", "demo", "--set", override, "--out", tmp_path / "study", status=2)
    assert cause in result.stderr
    assert not (tmp_path / "study").exists()


def test_a_recipe_states_a_format_that_can_be_read(tmp_path):
    for content, cause in {"name = 'x'": "no format version", "format = 2": "Upgrade"}.items():
        (tmp_path / "recipe.toml").write_text(content)
        with pytest.raises(HoldfairError, match=cause):
            load_recipe(str(tmp_path / "recipe.toml"))


def test_arms_that_differ_only_in_the_learner_share_a_reference(cli, tmp_path):
    variant = "experiments.digits.variants.repaired.settings={repair='none', keep=0.5}"
    quick = ["--set", "experiments.digits.audited_seeds=0", "--set", variant]
    cli("study", "demo", *SHORT, *quick, "--workers", 1, "--out", tmp_path)
    _, _, skewed, varied = Grid.of(Study.open(tmp_path), "digits").runs.values()
    assert len(list(tmp_path.glob("references/*.parquet"))) == 2
    assert varied[0].record.seconds["reference"] == 0 < skewed[0].record.seconds["reference"]
    assert varied[0].seconds > varied[0].record.seconds["train"]


@pytest.mark.charts
@pytest.mark.slow
def test_divdis_finds_the_true_cue_in_the_methods_recipe(cli, tmp_path):
    recipe = load_recipe("methods", ["seeds=[0]"])
    holdouts = {"balanced": 1.0, "100:1": recipe.experiments["cue"].holdout["100:1"]}
    guides = ("uniform", "reweight", "divdis")
    tuned = {"divdis": recipe.experiments["cue"].tuned["divdis"], "reweight": {"steps": 5}}
    cue = replace(
        recipe.experiments["cue"], guides=guides, holdout=holdouts, tuned=tuned, repaired=False
    )
    study = run_recipe(replace(recipe, experiments={"cue": cue}), None, tmp_path, "", workers=1)
    grid = Grid.of(study, "cue")
    accuracy = {(arm.guide, arm.holdout): grid.mean(arm, "accuracy").value for arm in grid.runs}
    assert accuracy["uniform", None] < 0.6 < 0.85 < accuracy["divdis", "balanced"]
    summary = " ".join(cli("report", tmp_path).stdout.split())
    assert "highest accuracy is that of divdis, with the balanced holdout" in summary


def test_a_holdout_can_be_even_in_class_and_skewed_by_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(9000), "race": rng.choice(["a", "b"], 9000)})
    table["gender"] = np.where(rng.random(9000) < 0.35, "Female", "Male")
    recipe = load_recipe("methods", ["seeds=[0]", "experiments.fairface.settings.model='mlp'"])
    recipe = replace(recipe, experiments={"faces": recipe.experiments["fairface"]})
    jobs, _ = plan(recipe, lambda _: Source(Rows("pool", table), Rows("test", table[:100])))
    holdout = next(job.holdout for trial, job in jobs.items() if trial.arm.holdout == "100:1")
    assert sorted(pd.crosstab(holdout.group, holdout.labels).values.tolist()) == [
        [6, 6],
        [594, 594],
    ]


def test_a_recipe_can_merge_groups_and_keep_only_some(tmp_path):
    for name, start in ("train", 0), ("test", 100):
        table = pd.DataFrame({"x": range(start, start + 6), "kind": list("abcabc")})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = {"train": "train.csv", "test": "test.csv", "rename": {"kind": {"b": "a"}}}
    source = read_source(Data("files", ("kind",), 1, **files, only={"kind": ("a",)}), tmp_path)
    assert source.pool.table["x"].tolist() == ["0", "1", "3", "4"]
    assert len(source.test) == 4
    with pytest.raises(HoldfairError, match="only names 'b', which 'kind'"):
        read_source(Data("files", ("kind",), 1, **files, only={"kind": ("b",)}), tmp_path)
