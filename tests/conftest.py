import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOLDFAIR_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    if "HOLDFAIR_DATA" not in os.environ:
        pytest.skip("set HOLDFAIR_DATA to the folder that holds the real data sets")
    return Path(os.environ["HOLDFAIR_DATA"])
