"""A model's files are those of one commit, and nothing is guessed when the Hub does not answer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from holdfair import HoldfairError
from holdfair.model.encoders.hub import pinned


@pytest.fixture
def model(tmp_path):
    def write(files):
        (folder := tmp_path / "model").mkdir(exist_ok=True)
        for name, content in {"config.json": "{}", **files}.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content, encoding="utf-8")
        return folder

    return write


def test_a_recorded_commit_outlives_a_move_of_main(hub, model):
    first = hub.push(model({"model.safetensors": "first"}))
    second = hub.push(model({"model.safetensors": "second"}))
    now, then = pinned(hub.name), pinned(hub.name, first)
    assert (now.revision, now.key, then.revision, then.key) == (second, second, first, first)
    assert [each.file("model.safetensors").read_bytes() for each in (now, then)] == [
        b"second",
        b"first",
    ]


def test_a_commit_that_is_gone_is_not_replaced_by_main(hub, model):
    hub.push(model({"model.safetensors": "first"}))
    pinned(hub.name)
    with pytest.raises(HoldfairError, match="the commit 0000"):
        pinned(hub.name, "0" * 40)


@pytest.mark.parametrize("weights", [True, False])
def test_only_what_is_needed_is_fetched(hub, model, weights):
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    others = ["model.safetensors.index.json", "pytorch_model.bin", "code.py", "onnx/config.json"]
    hub.push(model(dict.fromkeys([*shards, *others, "vocab.txt"], "x")))
    fetched = {path.name for path in pinned(hub.name, weights=weights).folder.iterdir()}
    assert fetched == {"config.json", "vocab.txt", *([*shards, others[0]] if weights else [])}


@pytest.mark.parametrize("failing", ["/", "modules.json", "model.safetensors"])
def test_a_download_that_fails_is_an_error_and_is_never_taken_for_whole(hub, model, failing):
    hub.push(model({"model.safetensors": "x", "modules.json": "[]"}))
    for hub.failing in [failing], ["/"]:
        with pytest.raises(HoldfairError, match="Cannot get"):
            pinned(hub.name)


def test_without_the_hub_a_cached_model_serves_as_far_as_it_is_known(hub, model):
    commit = hub.push(model({"model.safetensors": "x", "1_Pooling/config.json": "{}"}))
    assert pinned(hub.name).find("modules.json") is None
    hub.new_process()
    hub.failing = ["/"]
    for cached in pinned(hub.name), pinned(hub.name, commit):
        assert (cached.revision, cached.find("modules.json")) == (commit, None)
        with pytest.raises(HoldfairError, match="Cannot get 1_Pooling"):
            cached.find("1_Pooling/config.json")


def test_pickled_weights_are_refused_from_the_list_of_files(hub, model):
    hub.push(folder := model({"pytorch_model.bin": "x"}))
    for name in str(folder), hub.name:
        with pytest.raises(HoldfairError, match="Pickled weights"):
            pinned(name)
    assert hub.requests == [f"/api/models/{hub.name}"]


def test_a_local_folder_is_pinned_by_its_weights(model):
    name = str(model({"model.safetensors": "first"}))
    revision, key = pinned(name).revision, pinned(name).key
    model({"model.safetensors": "first", "vocab.txt": "x"})
    assert pinned(name, revision).key != key
    model({"model.safetensors": "another"})
    with pytest.raises(HoldfairError, match="not those that this run was made with"):
        pinned(name, revision)


def test_a_mistyped_folder_makes_no_request(hub, tmp_path):
    with pytest.raises(HoldfairError, match="No such folder"):
        pinned(str(Path(tmp_path, "absent")))
    assert not hub.requests


def test_the_clients_telemetry_is_off():
    program = "import holdfair.model.encoders.hub, huggingface_hub.constants as c; "
    program += "assert c.HF_HUB_DISABLE_TELEMETRY"
    environment = {k: v for k, v in os.environ.items() if "TELEMETRY" not in k}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
