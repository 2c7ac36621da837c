"""An encoder gives the features that its makers meant. sentence-transformers is the oracle."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from holdfair import HoldfairError
from holdfair.model.encoders.hub import pinned
from holdfair.model.encoders.images import load_encoder
from holdfair.model.encoders.sentences import SentenceEncoder, sentence_recipe

_WORDS = ["the", "Film", "was", "dull", "AWFUL", "superb"]
TEXTS = [" ".join(np.random.default_rng(n).choice(_WORDS, n)) for n in (0, 1, 7, 200, 400, 600)]


def ours(name, texts=TEXTS):
    return SentenceEncoder(pinned(name), sentence_recipe(pinned(name)))(texts)[0].numpy()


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
    model.append(modules.Normalize()).append(modules.Dense(16, 5))
    model.append(modules.Dropout(0.5)).append(modules.LayerNorm(5))
    model.max_seq_length = 100
    model.save(name := str(tmp_path / "saved"), create_model_card=False)
    np.testing.assert_allclose(ours(name), theirs(name), atol=1e-5)


@pytest.mark.parametrize("setting", ["truncate_dim", "max_length", "chat template"])
def test_so_are_the_settings_of_its_later_releases(with_settings, tmp_path, setting):
    usual, model = ours(with_settings()), SentenceTransformer(with_settings(), device="cpu")
    if setting == "truncate_dim":
        model.truncate_dim = 6
    elif setting == "max_length":
        model[0].processing_kwargs = {"text": {"max_length": 5}}
    else:
        model.tokenizer.chat_template = "query {{ messages[-1].content }} passage"
        text = model[0].modality_config["text"]
        model[0].modality_config = {"text": text, "message": text | {"format": "flat"}}
    model.save(name := str(tmp_path / "saved"), create_model_card=False)
    np.testing.assert_allclose(ours(name), theirs(name), atol=1e-5)
    assert usual.shape != ours(name).shape or not np.allclose(usual, ours(name), atol=1e-3)


def test_a_t5_model_is_read_by_its_encoder(bert, with_settings):
    config = transformers.T5Config(vocab_size=13, d_model=16, d_kv=8, d_ff=8, num_layers=1)
    transformers.T5EncoderModel(config).save_pretrained(name := with_settings())
    as_t5s = {"model_input_names": ["input_ids", "attention_mask"]}
    transformers.AutoTokenizer.from_pretrained(bert, **as_t5s).save_pretrained(name)
    np.testing.assert_allclose(ours(name), theirs(name), atol=1e-5)


def test_a_model_without_settings_is_averaged_over_all_that_it_can_read(bert):
    np.testing.assert_allclose(ours(str(bert)), theirs(str(bert)), atol=1e-5)


def test_a_text_that_looks_like_an_images_path_is_text(bert, tmp_path):
    (picture := tmp_path / "film.png").touch()
    texts = [str(picture), "the film"]
    tokens = transformers.AutoTokenizer.from_pretrained(bert)(texts[0], return_tensors="pt")
    mean = transformers.AutoModel.from_pretrained(bert)(**tokens)[0][0].mean(dim=0).detach()
    np.testing.assert_allclose(ours(str(bert), texts)[0], mean / mean.norm(), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "file", "cause"),
    [
        ("Custom", "model.safetensors", "Custom is not supported"),
        ("Dense", "pytorch_model.bin", "pickles are never loaded"),
        ("Dense", "model.safetensors", "activation time.time is not"),
    ],
)
def test_a_module_that_needs_code_or_a_pickle_is_refused(with_settings, kind, file, cause):
    (folder := Path(name := with_settings(more=[(kind, "2_Other")]), "2_Other")).mkdir()
    (folder / file).touch()
    (folder / "config.json").write_text('{"activation_function": "time.time"}', encoding="utf-8")
    with pytest.raises(HoldfairError, match=cause):
        ours(name)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("1_Pooling/config.json", '{"embedding_dimension": 16, "pooling_mode": "odd"}', "'odd'"),
        ("1_Pooling/config.json", "{", "is damaged"),
        ("modules.json", "[1]", "Cannot use"),
        ("sentence_bert_config.json", '{"config_args": {"hidden_act": "tanh"}}', "cannot record"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(with_settings, file, content, cause):
    Path(name := with_settings(), file).write_text(content, encoding="utf-8")
    with pytest.raises(HoldfairError, match=cause):
        ours(name)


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
