import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError
from holdfair.cli import main
from holdfair.core.settings import Settings
from holdfair.io.sets import Sets

from .harness import attempt, folder_of
from .strategies import as_toml, damaged, odd_values

TRAIN = main.commands["train"]
KEYS = [option.opts[0][2:] for option in TRAIN.params]
VALID = """train = "people.csv"
split = [0.1, 0.2]
group = ["age"]
band = { age = [30, 50] }
rename = { "yes." = "yes" }
steps = 2000
"""


def configured(content):
    """What `holdfair train` makes of a settings file, short of reading the data."""
    with folder_of({"holdfair.toml": content}) as folder:
        words = ["--config", str(folder / "holdfair.toml"), "--train", "a.csv", "--out", "run"]
        try:
            flags = TRAIN.make_context("train", words, click.Context(main)).params
        except click.UsageError as error:
            raise HoldfairError(error.format_message()) from None
    sets, _ = Sets.of(**flags)
    given = {name: flags[name] for name in flags.keys() & vars(Settings())}
    return sets, Settings.resolve(given, images=False)


@given(
    damaged(VALID)
    | st.builds(
        "{} = {}".format,
        st.sampled_from(KEYS) | st.sampled_from(["band", "rename", "split", "holdout", "target"]),
        odd_values("age", "age=1", "auto").map(as_toml),
    )
)
def test_any_settings_file_gives_usable_options_or_is_refused(content):
    if result := attempt(configured, content):
        sets, settings = result
        assert "\0" not in "".join(map(str, [*sets.holdouts, sets.test, sets.images, sets.target]))
        assert "inf" not in {str(v) for v in vars(settings).values() if isinstance(v, float)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (r'target = "\u0000"', "null character"),
        ("learning-rate = inf", "must be finite"),
        ("group = " + "[" * 5000, "Correct the TOML"),
    ],
    ids=["null", "infinite", "deep"],
)
def test_an_unusable_value_is_refused_with_its_cause(content, cause):
    with pytest.raises(HoldfairError, match=cause):
        configured(content)
