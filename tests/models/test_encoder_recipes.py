"""An encoder gives the features that its makers meant. sentence-transformers is the oracle."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer, models

from holdfair import HoldfairError
from holdfair.model.encoders.images import load_encoder
from holdfair.model.encoders.sentences import SentenceEncoder, sentence_recipe

_WORDS = ["the", "Film", "was", "dull", "AWFUL", "superb"]
TEXTS = [" ".join(np.random.default_rng(n).choice(_WORDS, n)) for n in (0, 1, 7, 200, 400, 600)]


def ours(name, texts=TEXTS):
    return SentenceEncoder(name, sentence_recipe(name)).eval()(texts).numpy()


def theirs(name, texts=TEXTS):
    return SentenceTransformer(name, device="cpu").encode(texts, normalize_embeddings=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "cls_token"},
        {"pooling": "lasttoken"},
        {"pooling": "weightedmean_tokens"},
        {"pooling": "mean_sqrt_len_tokens max_tokens cls_token mean_tokens"},
        {"tokens": 128},
        {"lower": True},
        {"prompt": "query "},
        {"prompt": "the query ", "include_prompt": False},
    ],
    ids=str,
)
def test_its_own_settings_are_followed(with_settings, settings):
    usual, name = ours(with_settings()), with_settings(**settings)
    np.testing.assert_allclose(ours(name), theirs(name), atol=1e-5)
    assert usual.shape != ours(name).shape or not np.allclose(usual, ours(name), atol=1e-3)


def test_so_are_its_further_layers_as_the_installed_library_saves_them(with_settings, tmp_path):
    model = SentenceTransformer(with_settings("cls_token"), device="cpu")
    model.append(models.Normalize()).append(models.Dense(16, 5))
    model.max_seq_length = 100
    model.save(name := str(tmp_path / "saved"), create_model_card=False)
    np.testing.assert_allclose(ours(name), theirs(name), atol=1e-5)


def test_a_model_without_settings_is_averaged_over_all_that_it_can_read(bert):
    many = TEXTS * 8  # more tokens than go through the network at once
    np.testing.assert_allclose(ours(str(bert), many), theirs(str(bert), many), atol=1e-5)


@pytest.mark.parametrize("kind", ["Custom", "Dense"])
def test_a_module_that_needs_code_or_a_pickle_is_named(with_settings, caplog, kind):
    assert sentence_recipe(with_settings(more=[(kind, "2_Other")])).layers == ()
    assert f"has a {kind} module" in caplog.text


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("1_Pooling/config.json", '{"pooling_mode": "median"}', "unknown choice 'median'"),
        ("1_Pooling/config.json", "{", "is damaged"),
        ("modules.json", "[1]", "Cannot understand"),
    ],
)
def test_settings_that_make_no_sense_are_refused(with_settings, file, content, cause):
    Path(name := with_settings(), file).write_text(content, encoding="utf-8")
    with pytest.raises(HoldfairError, match=cause):
        sentence_recipe(name)


@pytest.mark.parametrize("side", [113, 125, 223])
def test_dinov2_sees_the_last_rows_of_pixels(tmp_path, side):
    config = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=14
    )
    torch.manual_seed(0)
    transformers.Dinov2Model(config).save_pretrained(tmp_path)
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling), encoding="utf-8")
    images = torch.zeros(2, 3, side, side)
    images[1, :, -1] = 1
    assert not torch.equal(*load_encoder(str(tmp_path))(images))
    assert torch.equal(*load_encoder(str(tmp_path), whole_patches=False)(images))
