import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError
from holdfair.io.targets import target_shares

from .harness import attempt, folder_of
from .strategies import as_toml, damaged, odd_values

TRAIN = pd.DataFrame({"sex": ["f", "f", "m", "m"], "age": ["old", "young"] * 2})
WORDS = ["sex", "age", "f", "m", "old", "f & old", "50%"]
ODD = odd_values(*WORDS)
FILES = {
    "a.json": '{"sex": {"f": 1, "m": 3}, "age": {"old": "40%", "young": "60%"}}',
    "a.toml": '"f & old" = 1\n"f & young" = 2\n"m & old" = 0\n"m & young" = 4.5\n',
    "a.jsonl": '{"sex": "f", "share": 0.25}\n{"sex": "m", "share": 0.75}\n',
}


def shares_in(name, content):
    with folder_of({name: content}) as folder:
        return target_shares(folder / name, TRAIN)


def as_json(value):
    return json.dumps(value, default=str)


RECORDS = st.sampled_from([["sex", "share"], ["attribute", "group", "share"], ["x", "n"]]).flatmap(
    lambda names: st.lists(st.fixed_dictionaries(dict.fromkeys(names, ODD)), max_size=3)
)


@given(
    st.one_of(
        st.one_of(st.tuples(st.just(name), damaged(each)) for name, each in FILES.items()),
        st.tuples(st.just("a.json"), ODD.map(as_json)),
        st.tuples(st.just("a.toml"), st.builds("f = {}\nm = {}".format, *[ODD.map(as_toml)] * 2)),
        st.tuples(st.just("a.jsonl"), RECORDS.map(lambda rows: "\n".join(map(as_json, rows)))),
    )
)
def test_any_target_file_gives_shares_or_is_refused(file):
    shares = attempt(shares_in, *file)
    assert shares is None or (len(shares) == 4 and sum(shares.values()) == pytest.approx(1))


def test_a_list_for_a_group_is_refused():
    with pytest.raises(HoldfairError, match="lists or records"):
        shares_in("a.jsonl", '{"sex": [], "share": 1}')


@pytest.mark.parametrize("name", ["a.json", "a.toml"])
def test_endless_nesting_is_refused(name):
    with pytest.raises(HoldfairError, match="Correct the"):
        shares_in(name, "f = " * name.endswith("toml") + "[" * 100_000)
