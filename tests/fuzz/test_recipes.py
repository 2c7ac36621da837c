import json
from dataclasses import fields
from functools import cache, partial
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError
from holdfair.core.settings import Settings
from holdfair.core.structure import plain, structure
from holdfair.io.datasets import read_digits
from holdfair.io.rows import Rows
from holdfair.runs import inputs
from holdfair.study import plan as planning
from holdfair.study.recipe import Data, Experiment, Recipe, load_recipe

from .harness import attempt, folder_of
from .strategies import as_toml, damaged, odd_values

EXPERIMENT = "experiments.digits"
KEYS = st.one_of(
    st.sampled_from([each.name for each in fields(Recipe)]),
    st.sampled_from([f"data.{each.name}" for each in fields(Data)]),
    st.sampled_from([f"settings.{each.name}" for each in fields(Settings)]),
    st.sampled_from([f"{EXPERIMENT}.{each.name}" for each in fields(Experiment)]),
    st.sampled_from(
        [
            *("train.balanced", "holdout.skewed", "holdout.skewed.3", "published.skewed.accuracy"),
            *("variants.repaired.holdouts", "variants.repaired.settings", "tuned.uniform.steps"),
        ]
    ).map(f"{EXPERIMENT}.{{}}".format),
)
VALUES = odd_values("digit", "3", "pool", "uniform", "steps", "unet", "cifar100", "skewed")
OVERRIDES = st.builds("{}={}".format, KEYS, VALUES.map(as_toml))


@cache
def narrow_digits():
    """Encoding all 64 pixels would take most of each example's time."""
    return [Rows("digits", rows.table[["pixel_3_3", "digit"]]) for rows in read_digits()]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(planning, "download_cifar", lambda: None)
    monkeypatch.setattr(inputs, "as_encoded", lambda split, *_: split)
    monkeypatch.setattr(planning, "read_digits", narrow_digits)


def planned(*overrides):
    recipe = load_recipe("demo", ["seeds=[0]", *overrides])
    return recipe, planning.plan(recipe, partial(planning.read_source, place=None))[0]


def stored(recipe):
    return structure(json.loads(json.dumps(plain(recipe), allow_nan=False)), Recipe, "study.json")


@given(
    damaged((files("holdfair") / "recipes/demo.toml").read_bytes()),
    st.lists(damaged("name='a'"), max_size=1),
)
def test_a_damaged_recipe_can_be_stored_or_is_refused(content, overrides):
    overrides = [each.decode(errors="surrogateescape") for each in overrides]  # as in sys.argv
    with folder_of({"recipe.toml": content}) as folder:
        recipe = attempt(load_recipe, str(folder / "recipe.toml"), overrides)
    assert recipe is None or stored(recipe) == recipe


@given(OVERRIDES)
def test_any_override_gives_a_whole_plan_or_is_refused(override):
    if result := attempt(planned, override):
        recipe, jobs = result
        assert stored(recipe) == recipe
        assert {trial.seed for trial in jobs} == set(recipe.seeds)
        assert {len(each.holdout) for each in jobs.values() if each.holdout} <= {
            recipe.data.holdout_rows
        }


def test_an_override_that_is_not_utf_8_is_refused():
    with pytest.raises(HoldfairError, match="Correct the TOML"):
        load_recipe("demo", ["name='\udcff'"])


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("seeds=1000000000", "seeds: 1000000000 should be a list"),
        (f"seeds={list(range(2000))}", "up to 12,000 runs, and the limit is 10,000"),
        ("seeds=[4294967296]", "from 0 to 4,294,967,295"),
        (f"data.holdout_rows={10**400}", "data.holdout_rows must be finite, and at most 1e"),
        (f"data.label_noise={10**400}", "label_noise: int too large"),
        ("settings.steps=inf", "settings.steps must be finite"),
        (f"{EXPERIMENT}.published.skewed.accuracy=nan", "skewed.accuracy must be finite"),
        (f"{EXPERIMENT}.holdout.skewed.3=1e308", "skewed.3 must be finite"),
        (f"{EXPERIMENT}.audited_seeds=-1", "0 or more"),
        (f"{EXPERIMENT}.guides='uniform'", "'uniform' should be a list"),
    ],
    ids=lambda value: value[:40],
)
def test_an_unusable_value_is_refused_before_any_data_is_read(override, cause):
    with pytest.raises(HoldfairError, match=cause):
        load_recipe("demo", [override])
