"""What a model must not learn from has no effect on it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe


@pytest.fixture
def weights(make_table, tmp_path_factory):
    """The checksum of a model, given the seeds of its holdout and test rows."""

    def train(holdout, test, **options):
        sets = make_table(200, 0), make_table(60, holdout), make_table(60, test)
        out = tmp_path_factory.mktemp("run")
        run = hf.train_model(*sets, label="hired", steps=10, out=out, **options)
        return run.record.checksums["model.safetensors"]

    return train


def test_test_rows_change_no_weight_and_holdout_rows_do(weights):
    assert weights(holdout=1, test=2) == weights(holdout=1, test=3) != weights(holdout=4, test=2)


def test_rho_loss_learns_of_the_holdout_through_its_reference_alone(weights, tmp_path):
    hf.Reference.from_losses(np.linspace(0, 1, 200)).save(path := tmp_path / "losses.parquet")
    assert weights(holdout=1, test=2, reference=path) == weights(holdout=4, test=2, reference=path)


def test_a_split_trains_on_no_row_that_it_set_aside(make_table, tmp_path):
    run = hf.train_model(make_table(200, 0), split=True, label="hired", steps=10, out=tmp_path)
    split = pd.read_csv(run.file("split.csv"))
    assert sorted(split["row"]) == list(range(200))
    trained = pd.read_parquet(run.file("picks.parquet"))["row"]
    assert sorted(trained) == sorted(split.query("split == 'train'")["row"])


def test_no_arm_of_a_study_trains_on_its_holdout():
    jobs, _ = plan(load_recipe("demo"), partial(read_source, place=None))
    guided = [job for job in jobs.values() if job.holdout]
    assert guided
    assert not any(np.intersect1d(job.train.ids, job.holdout.ids).size for job in guided)


def test_test_rows_have_no_part_in_what_fit_chooses(make_table, tmp_path):
    def fitted(test):
        sets = make_table(200, 0), make_table(60, 1), make_table(60, test)
        run = hf.fit_model(*sets, label="hired", model="linear", out=tmp_path / str(test))
        return run.record.reference["relabelling"], run.record.checksums["model.safetensors"]

    assert fitted(test=2) == fitted(test=3)


def test_a_study_with_doubtful_labels_trains_on_no_true_one():
    wrong = 'experiments.digits.labels.balanced={group="9", true="9", given="4", share=1}'
    recipe = load_recipe("demo", ["seeds=[0]", "data.label_noise=0", wrong])
    jobs = plan(recipe, partial(read_source, place=None))[0].values()
    assert not any((job.train.labels == 9).any() for job in jobs)
    assert any(job.holdout and (job.holdout.labels == 9).any() for job in jobs)
